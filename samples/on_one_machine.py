"""An agent that remembers its user in a SQLite file, memory.db. It needs the extra `local`, and no Azure account.

Set OPENAI_CHAT_MODEL and OPENAI_API_KEY, and OPENAI_BASE_URL for a server of your own. Then run
`python samples/on_one_machine.py`.
"""

import asyncio
import os

from agent_framework import Agent
from agent_framework.openai import OpenAIChatCompletionClient

from cosmos_memory_provider import ChatExtractor, CosmosMemoryContextProvider, MemoryBank


async def main() -> None:
    client = OpenAIChatCompletionClient(os.environ["OPENAI_CHAT_MODEL"])
    bank = MemoryBank("memory.db", extractor=ChatExtractor(client))
    async with CosmosMemoryContextProvider(bank=bank, user_id="ana") as memory:
        agent = Agent(client, context_providers=[memory])

        print(await agent.run("I'm vegetarian.", session=agent.create_session()))
        await memory.flush()  # learn it now, and not after a quiet moment
        print(await agent.run("What should I cook tonight?", session=agent.create_session()))


asyncio.run(main())
