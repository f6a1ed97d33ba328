"""Whether the console's pages slow down as a user's memories grow: `python -m benchmarks.console`.

Each figure is the least processor time of a few requests, in milliseconds. The memories are spread over 20 subjects.
`growth` is the time at 5,000 memories over that at 500: 1 for a page that does not grow, and 10 for a linear one.
"""

import asyncio

import httpx
from agent_framework import Agent, AgentSession

from cosmos_memory_provider import CosmosMemoryContextProvider, MemoryBank, Policy
from cosmos_memory_provider.console.apps import for_operator
from cosmos_memory_provider.storage.records import subject_id
from doubles.fakes import ScriptedClient
from doubles.stand_ins import past

from .common import PATIENCE, HashingEmbedder, empty_store, parser, progress, report, timed

USER, SIZES = "ines", (500, 5000)
PAGES = {
    "first": "",
    "subjects": "subjects",
    "timeline": f"subject?id={subject_id('Subject 0')}",
    "memories": "memories",
    "ended": "memories?show=ended",
    "replaced": "memories?show=superseded",
    "memory": "memory?id=m0000001",
    "threads": "threads",
    "thread": "thread?id=chat",
    "why": "why?thread=chat",
    "audit": "audit",
    "every_subject": "subjects?all=yes",
    "forgetting": "forgetting?id=m0000001",
}


async def measure(store: str, memories: int, repeats: int = 7) -> dict[str, float]:
    with empty_store(store) as opened:
        async with MemoryBank(opened, embedder=HashingEmbedder(), policy=Policy(timeout=60)) as bank:
            records = enumerate(past(memories=memories, user=USER))
            await bank.load(record | {"subjects": [f"Subject {n % 20}"]} for n, record in records)
            agent = Agent(ScriptedClient(), context_providers=[CosmosMemoryContextProvider(bank=bank, user_id=USER)])
            await agent.run("What does my sister like?", session=AgentSession(session_id="chat"))
            assert await bank.flush(PATIENCE)
            console = httpx.ASGITransport(for_operator(bank, namespace="default", token="token", port=1))
            async with httpx.AsyncClient(transport=console, base_url="http://127.0.0.1") as client:
                await client.get("/?token=token")

                async def visit(path: str) -> None:
                    (await client.get(f"/users/{USER}/{path}")).raise_for_status()

                times = {name: [(await timed(visit(path)))[1] for _ in range(repeats)] for name, path in PAGES.items()}
    return {name: round(1000 * min(seconds), 1) for name, seconds in times.items()}


async def main() -> None:
    options = parser(__doc__)
    options.add_argument("--store", choices=["sqlite", "cosmos"], default="sqlite")
    args, results = options.parse_args(), {}
    for memories in SIZES:
        progress(f"{memories} memories")
        results[str(memories)] = await measure(args.store, memories)
    small, large = results.values()
    report({"ms": results, "growth": {name: round(large[name] / small[name], 1) for name in small}}, args.output)


if __name__ == "__main__":
    asyncio.run(main())
