"""One support desk serves two shops. Triage sees all of a customer's memory, and billing never sees their health.

It needs the extra `local`, and `pip install agent-framework-orchestrations`. Set OPENAI_CHAT_MODEL and OPENAI_API_KEY,
and OPENAI_BASE_URL for a server of your own. Then run `python samples/support_desk.py`.
"""

import asyncio
import os
import uuid

from agent_framework import Agent
from agent_framework.openai import OpenAIChatCompletionClient
from agent_framework.orchestrations import HandoffBuilder

from cosmos_memory_provider import ChatExtractor, CosmosMemoryContextProvider, Filter, MemoryBank, Policy, Space

POLICY = Policy(tags={"health": "illness, medicine, disability"})
ROLES = {
    "triage": ("Greet the customer. Hand any question about money to billing.", None),
    "billing": ("Answer questions about plans and invoices.", Filter(exclude_tags=["health"])),
}


async def chat(client: OpenAIChatCompletionClient, shop: MemoryBank, user: str, account: Space, text: str) -> None:
    """A handoff passes on the whole live conversation. A filter binds only what comes from memory."""
    thread = str(uuid.uuid4())
    triage, billing = (
        Agent(
            client,
            instructions,
            name=name,
            context_providers=[
                CosmosMemoryContextProvider(
                    bank=shop, user_id=user, thread_id=thread, spaces=[account], where=where, tools=True
                )
            ],
            require_per_service_call_history_persistence=True,  # a handoff needs it
        )
        for name, (instructions, where) in ROLES.items()
    )
    workflow = HandoffBuilder(participants=[triage, billing]).with_start_agent(triage).build()
    for response in (await workflow.run(text)).get_outputs():
        if response.text:
            print(f"{response.messages[0].author_name}: {response.text}")
    await shop.flush()


async def main() -> None:
    client = OpenAIChatCompletionClient(os.environ["OPENAI_CHAT_MODEL"])
    async with MemoryBank("memory.db", extractor=ChatExtractor(client), policy=POLICY) as bank:
        north, south, acme = bank.in_namespace("north"), bank.in_namespace("south"), Space("acme")
        await north.remember(acme, "Plan: Pro", key="plan")
        await north.remember(acme, "Plan: Enterprise", key="plan")

        await chat(client, north, "ana", acme, "I have epilepsy. I pay by direct debit.")
        await chat(client, north, "ana", acme, "Why has the invoice gone up?")
        await chat(client, south, "ana", acme, "Which plan is this?")  # another shop: another Ana, another Acme


asyncio.run(main())
