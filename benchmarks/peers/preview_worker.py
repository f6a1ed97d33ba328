"""Runs in the environment of Microsoft's preview: plays the script through its provider, with its default settings."""

import re
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from doubles.script import FACTS, USER, Models, facts_in, serve, summary_of


class Embedder:
    def __init__(self, models: Models) -> None:
        self.generate_batch = models.embed

    async def generate(self, text: str) -> list[float]:
        return (await self.generate_batch([text]))[0]


class Chat:
    """Finds the same facts and contradictions as our stand-in. It finds no episode or procedure, which costs less."""

    def __init__(self, models: Models) -> None:
        self._models = models

    async def generate(
        self, messages: Sequence[dict[str, str]], *, response_format: dict[str, Any], **params: object
    ) -> str:
        prompt = [message["content"] for message in messages]
        schema = response_format["json_schema"]
        empty: dict[str, Any] = {name: [] for name in schema["schema"]["properties"]}
        return await self._models.chat(prompt, response_format, empty | answer(schema["name"], prompt[-1]))


def answer(step: str, shown: str) -> dict[str, Any]:
    if step == "ExtractMemoriesOutput":
        usual = {"category": "other", "source": "user", "confidence": 0.9, "salience": 0.8, "temporal_context": None}
        return {"facts": [usual | {"text": fact.text, "tags": []} for fact in facts_in(shown)]}
    if step == "DedupOutput":
        ids = {text: id for id, text in re.findall(r'ID: (\S+) \| Content: "(.*?)" \|', shown)}
        pairs = [(ids[fact.text], ids[fact.replaces]) for fact in FACTS if {fact.text, fact.replaces} <= ids.keys()]
        return {
            "contradicted_pairs": [{"winner_id": new, "loser_id": old, "reason": "Newer."} for new, old in pairs],
            "kept_ids": [id for id in ids.values() if not any(id in pair for pair in pairs)],
        }
    if step.startswith("Summarize"):
        return {"overview": summary_of(shown)}
    if step.startswith("UserSummary"):
        return {"key_facts": [fact.text for fact in FACTS if fact.text in shown]}
    return {}


@asynccontextmanager
async def open_provider(url: str, key: str, models: Models) -> AsyncIterator[Any]:
    # It would download a vocabulary, and the toolkit does without it.
    sys.modules["tiktoken"] = None  # type: ignore[assignment]
    from agent_framework_azure_cosmos_memory import CosmosMemoryContextProvider
    from azure.cosmos.agent_memory.aio import AsyncCosmosMemoryClient

    client = AsyncCosmosMemoryClient(
        cosmos_endpoint=url,
        cosmos_key=key,
        use_default_credential=False,
        embeddings_client=Embedder(models),
        chat_client=Chat(models),
    )
    try:
        async with CosmosMemoryContextProvider(memory_client=client) as provider:
            yield provider
    finally:
        await client.close()


async def memories(provider: Any) -> list[str]:
    return [
        memory["content"] for memory in await provider.memory_client.get_memories(user_id=USER, memory_types=["fact"])
    ]


if __name__ == "__main__":
    serve(open_provider, memories)
