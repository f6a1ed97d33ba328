"""The unit figures behind docs/internals/scaling.md, counted on the doubles: `python -m tests.infra.sizing`.

The user has 90 days of history, at 512 dimensions. An exchange is 120 characters from the user and 600 from the agent,
and one in five states a fact. The stand-in model writes no summary, which would add about 20 request units to a batch.
"""

import asyncio
import json
import random
from collections import defaultdict
from contextlib import aclosing

from cosmos_memory_provider import CosmosStore, MemoryBank, Policy, Turn
from cosmos_memory_provider.clients.settings import Settings
from cosmos_memory_provider.engine.standalone import StandaloneWorker
from doubles.fake_cosmos import KEY, FakeCosmos
from doubles.fake_openai import FakeOpenAI

from ..talk import agent_on, session_of

THREADS, EXCHANGES = 18, 10
STEMS = "garden ticket invoice river train museum recipe lentil guitar laptop battery window report meeting budget"
WORDS = [stem + ending for stem in STEMS.split() for ending in ("", "s", "er", "ing", "ful", "less", "ish", "like")]
chance = random.Random(1)


def prose(length):
    sentences = (" ".join(chance.choices(WORDS, k=9)).capitalize() for _ in range(length // 40))
    return ". ".join(sentences)[:length] + "."


def exchange(number):
    """A short question and a longer answer. Every fifth question states a fact."""
    fact = "" if number % 5 else f" I own a {' '.join(chance.choices(WORDS, k=2))}."
    return [Turn("user", prose(120) + fact), Turn("assistant", prose(600))]


def spent(cosmos, models):
    """What was used since the last call. A token is taken to be four characters."""
    tokens = {k: [len(each.text) // 4 for each in models.requests if each.kind == k] for k in ("chat", "embeddings")}
    figures = f"{len(cosmos.requests)} requests, {sum(each.charge for each in cosmos.requests):.0f} RU, tokens {tokens}"
    cosmos.requests.clear()
    models.requests.clear()
    return figures


async def measure(cosmos, models, bank, worker):
    for thread in range(THREADS):
        await bank.record("ines", f"t{thread}", [turn for number in range(EXCHANGES) for turn in exchange(number)])
    await worker.sweep()
    spent(cosmos, models)
    for batch in (1, 5):
        session = session_of("ines")
        for question, answer in map(exchange, range(batch)):
            await agent_on(bank, answer.text)[0].run(question.text, session=session)
            print("A run:", spent(cosmos, models))
        await worker.deliver(cosmos.documents())
        print(f"Learning {batch} at once:", spent(cosmos, models))
    await worker.sweep()
    print("An idle sweep:", spent(cosmos, models))
    sizes = defaultdict(list)
    for document in cosmos.documents():
        sizes[document["type"]].append(len(json.dumps(document, separators=(",", ":"))))
    for kind, each in sizes.items():
        print(f"{kind}: {len(each)} of {sum(each) / len(each) / 1000:.1f} KB")


async def main():
    with FakeCosmos() as cosmos, FakeOpenAI() as models:
        names = {"chat_model": "chat", "embedding_model": "embedding", "embedding_dimensions": "512"}
        settings = Settings(foundry_endpoint=models.url, foundry_key="key", **names)
        store, embedder = CosmosStore(cosmos.url, credential=KEY), settings.embedder()
        async with (
            MemoryBank(store, embedder=embedder, policy=Policy(timeout=60), worker=False) as bank,
            aclosing(StandaloneWorker(store, embedder, settings.chat_client())) as worker,
        ):
            await measure(cosmos, models, bank, worker)
        await settings.close()


if __name__ == "__main__":
    asyncio.run(main())
