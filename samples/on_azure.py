"""An agent that remembers its user, on Azure Cosmos DB and Azure OpenAI.

Set COSMOS_ENDPOINT, FOUNDRY_ENDPOINT, CHAT_MODEL and EMBEDDING_MODEL (`azd env get-values` prints them), sign in with
`az login`, and run `python samples/on_azure.py`.
"""

import asyncio
import os

from agent_framework import Agent
from agent_framework.openai import OpenAIChatClient
from azure.identity.aio import DefaultAzureCredential

from cosmos_memory_provider import CosmosMemoryContextProvider


async def main() -> None:
    async with (
        DefaultAzureCredential() as credential,
        CosmosMemoryContextProvider(user_id="ana", credential=credential) as memory,
    ):
        endpoint, model = os.environ["FOUNDRY_ENDPOINT"], os.environ["CHAT_MODEL"]
        client = OpenAIChatClient(model, azure_endpoint=endpoint, credential=credential)
        agent = Agent(client, context_providers=[memory])

        print(await agent.run("I'm vegetarian.", session=agent.create_session()))
        await memory.flush()  # learn it now, and not after a quiet moment
        print(await agent.run("What should I cook tonight?", session=agent.create_session()))


asyncio.run(main())
