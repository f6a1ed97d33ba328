"""A front desk hands a customer to refunds. Both agents share one memory, which learns each message once.

It needs the extra `local`, and `pip install agent-framework-orchestrations`. Set OPENAI_CHAT_MODEL and OPENAI_API_KEY,
and OPENAI_BASE_URL for a server of your own. Then run `python samples/handoff.py`.
"""

import asyncio
import os
import uuid

from agent_framework import Agent, Message
from agent_framework.openai import OpenAIChatCompletionClient
from agent_framework.orchestrations import HandoffBuilder

from cosmos_memory_provider import ChatExtractor, CosmosMemoryContextProvider, MemoryBank

ROLES = {"desk": "Greet the customer. Hand any refund to the refunds agent.", "refunds": "Arrange refunds."}


async def main() -> None:
    client = OpenAIChatCompletionClient(os.environ["OPENAI_CHAT_MODEL"])
    bank = MemoryBank("memory.db", extractor=ChatExtractor(client))
    # Each agent has a session of its own. With one thread id, `forget_thread` takes the whole conversation.
    async with CosmosMemoryContextProvider(bank=bank, user_id="ana", thread_id=str(uuid.uuid4())) as memory:
        desk, refunds = (
            Agent(
                client,
                instructions,
                name=name,
                context_providers=[memory],
                require_per_service_call_history_persistence=True,  # a handoff needs it
            )
            for name, instructions in ROLES.items()
        )
        workflow = HandoffBuilder(participants=[desk, refunds]).with_start_agent(desk).build()

        first = await workflow.run("I live in Porto. My kettle arrived broken, and I want a refund.")
        [question] = first.get_request_info_events()
        second = await workflow.run(responses={question.request_id: [Message("user", ["I prefer store credit."])]})
        for response in (*first.get_outputs(), *second.get_outputs()):
            if response.text:
                print(f"{response.messages[0].author_name}: {response.text}")

        await memory.flush()
        for learned in await bank.memories("ana"):
            print(f"Learned: {learned.text}")


asyncio.run(main())
