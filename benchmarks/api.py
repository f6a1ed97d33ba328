"""The HTTP API: what it adds to a recall, and whether 200 users at once lose or mix up anything.

`cost` runs the server in a process of its own, which also makes each recall directly. The two take turns, so that a
busy machine weighs on both alike, and only that process's processor time counts. The talk is made up. It is measured
with the default local embedder, and with a stand-in that costs nothing, as a hosted one costs this process little.

In `crowd`, every user has their own grant and connection, and all start together.
"""

import asyncio
import multiprocessing
import random
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from multiprocessing.connection import Connection

import aiohttp
from starlette.requests import Request

from cosmos_memory_provider import Grant, LocalEmbedder, MemoryBank, RuleExtractor, memory_api
from cosmos_memory_provider.cli.listening import listen, serve

from . import growth
from .common import PATIENCE, STORES, HashingEmbedder, Json, empty_store, parser, report
from .crowd import open_store

MOST_RATIO = 1.3
ROUNDS, QUERIES = 10, 30
EXCHANGES = 3


def authorize(request: Request) -> Grant:
    return Grant(request.headers["authorization"].removeprefix("Bearer "))


async def call(session: aiohttp.ClientSession, user: str, verb: str, **arguments: object) -> Json:
    async with session.post(f"/v1/{verb}", json=arguments, headers={"Authorization": f"Bearer {user}"}) as response:
        response.raise_for_status()
        return await response.json()


@asynccontextmanager
async def serving(bank: MemoryBank) -> AsyncIterator[str]:
    with listen("127.0.0.1", 0) as listener:
        server = asyncio.create_task(serve(memory_api(bank, authorize=authorize), listener, lambda: None))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.cancel()
            await asyncio.wait([server])


def timed_server(pipe: Connection, is_local: bool, turns: int) -> None:
    """Serve until it is sent None. Sent a list of queries, it recalls each, and answers with its processor time."""

    async def run() -> None:
        with empty_store("sqlite") as store:
            embedder = LocalEmbedder() if is_local else HashingEmbedder()
            async with MemoryBank(store, embedder=embedder, policy=growth.LOADING) as bank, serving(bank) as url:
                await growth.add_turns(bank, random.Random(0), 0, turns)
                await bank.flush(PATIENCE)
                pipe.send(url)
                while (queries := await asyncio.to_thread(pipe.recv)) is not None:
                    for query in queries:
                        await bank.recall(growth.TIMED_USER, query)
                    pipe.send(time.process_time())

    asyncio.run(run())


async def cost(is_local: bool, turns: int) -> Json:
    def server_seconds(queries: Sequence[str] = ()) -> float:
        pipe.send(queries)
        return pipe.recv()

    chance, direct, over_http = random.Random(1), [], []
    pipe, other_end = multiprocessing.Pipe()
    server = multiprocessing.get_context("spawn").Process(
        target=timed_server, args=(other_end, is_local, turns), daemon=True
    )
    server.start()
    other_end.close()
    async with aiohttp.ClientSession(pipe.recv()) as session:
        for _ in range(1 + ROUNDS):  # the first only warms up
            # Each query is new, so that neither finds a vector that the other has cached.
            queries = [growth.talk(chance, 6) for _ in range(2 * QUERIES)]
            began, between = server_seconds(), server_seconds(queries[:QUERIES])
            for query in queries[QUERIES:]:
                await call(session, growth.TIMED_USER, "recall", query=query)
            direct.append(between - began)
            over_http.append(server_seconds() - between)
    pipe.send(None)
    server.join()
    direct_ms, http_ms = (1000 * sum(seconds[1:]) / (ROUNDS * QUERIES) for seconds in (direct, over_http))
    return {"direct_ms": round(direct_ms, 2), "http_ms": round(http_ms, 2), "ratio": round(http_ms / direct_ms, 2)}


def statements(user: str) -> list[str]:
    return [f"I have a cat called {user}x{number}." for number in range(EXCHANGES)]


async def visit(url: str, user: str) -> list[str]:
    """Talk, and return the text of all that was recalled."""
    recalled: list[str] = []
    async with aiohttp.ClientSession(url) as session:
        for number, text in enumerate(statements(user)):
            await call(session, user, "record", thread_id=f"t{number}", turns=[{"role": "user", "text": text}])
            recalled += (hit["text"] for hit in (await call(session, user, "recall", query="my cat"))["hits"])
    return recalled


def faults(user: str, recalled: Sequence[str], records: Sequence[Json]) -> Counter[str]:
    said = Counter(statements(user))
    found = Counter(not_recalled=len(said.keys() - set(recalled)), mixed_up=len(set(recalled) - said.keys()))
    for kind in ("turn", "memory"):
        stored = Counter(record["text"] for record in records if record["type"] == kind)
        found.update(lost=(said - stored).total(), doubled_or_foreign=(stored - said).total())
    return found


async def crowd(store_name: str, size: int) -> Json:
    users, found = [f"User{number}" for number in range(size)], Counter[str]()
    with open_store(store_name) as store:
        async with MemoryBank(store, embedder=HashingEmbedder(), extractor=RuleExtractor()) as bank:
            async with serving(bank) as url:
                began = time.perf_counter()
                recalled = await asyncio.gather(*(visit(url, user) for user in users))
                seconds = time.perf_counter() - began
            await bank.flush(PATIENCE)
            for user, texts in zip(users, recalled, strict=True):
                found.update(faults(user, texts, [record async for record in bank.export(user)]))
    return {"requests": 2 * EXCHANGES * size, "seconds": round(seconds, 1), "faults": dict(found)}


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 1 if a target is missed."""
    arguments = parser(__doc__)
    arguments.add_argument("what", choices=["cost", "crowd"])
    arguments.add_argument("--turns", type=int, default=600, help="for cost, the length of the user's history")
    arguments.add_argument("--users", type=int, default=200, help="for crowd")
    options = arguments.parse_args(argv)
    if options.what == "cost":
        results = {name: asyncio.run(cost(name == "local", options.turns)) for name in ("local", "stand_in")}
    else:
        results = {name: asyncio.run(crowd(name, options.users)) for name in STORES}
    report(results, options.output)
    return any(row.get("ratio", 0) > MOST_RATIO or any(row.get("faults", {}).values()) for row in results.values())


if __name__ == "__main__":
    sys.exit(main())
