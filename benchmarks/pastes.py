"""What a huge message costs a run, and every other run in the process: `python -m benchmarks.pastes`.

An agent with all four providers, on SQLite, is given a log as a paste or as a tool's JSON result, and then one more
question. Each provider's slowest hook is given as a share of `Policy.timeout`. A stall is the processor time that the
process used between two turns of the event loop, so other programs on the machine do not count.
"""

import asyncio
import gc
import json
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from agent_framework import Agent, ContextProvider, tool

from cosmos_memory_provider import (
    ArtifactProvider,
    CosmosMemoryContextProvider,
    DurableHistoryProvider,
    GuidelineProvider,
    MemoryBank,
    Playbook,
    Policy,
)
from doubles.fakes import ScriptedClient, WordEmbedder, call

from .common import Json, parser, report

Hook = Callable[..., Awaitable[None]]

POLICY = Policy()


def log_lines(size: int) -> list[str]:
    return [
        f"12:00:{n % 60:02} worker {n:06} finished order {n * 7:07}. It took {n % 97:02} ms." for n in range(size // 63)
    ]


def time_hooks(provider: ContextProvider, slowest: dict[str, float]) -> None:
    def timed(hook: Hook) -> Hook:
        async def run(**arguments: object) -> None:
            began = time.perf_counter()
            await hook(**arguments)
            share = round((time.perf_counter() - began) / POLICY.timeout, 2)
            slowest[provider.source_id] = max(slowest.get(provider.source_id, 0), share)

        return run

    for name in ("before_run", "after_run"):
        setattr(provider, name, timed(getattr(provider, name)))


async def watch_loop(stalls: list[float]) -> None:
    while True:
        began = time.process_time()
        await asyncio.sleep(0.001)
        stalls.append(time.process_time() - began)


async def measure(path: Path, size: int, shape: str) -> Json:
    lines = log_lines(size)
    result, paste = json.dumps({"lines": lines}), "\n".join(lines)
    read_log = tool(lambda: result, name="read_log")
    slowest: dict[str, float] = {}
    stalls: list[float] = []
    async with MemoryBank(path, embedder=WordEmbedder(), policy=POLICY, worker=False) as bank:
        providers = [
            DurableHistoryProvider(bank, user_id="ana"),
            CosmosMemoryContextProvider(bank=bank, user_id="ana", record_tools=["read_log"]),
            GuidelineProvider(Playbook(bank, "ops"), user_id="ana"),
            ArtifactProvider(bank, user_id="ana"),
        ]
        client = ScriptedClient("Hello.", *([call("read_log")] if shape == "tool_result" else []))
        agent = Agent(client, tools=[read_log], context_providers=providers)
        session = agent.create_session()
        await agent.run("Hello, I run the order workers.", session=session)
        for provider in providers:
            time_hooks(provider, slowest)
        gc.freeze()  # a full collection of the imported libraries takes 60 ms, whatever the message
        watching = asyncio.create_task(watch_loop(stalls))
        await agent.run(paste if shape == "paste" else "Read the log.", session=session)
        await agent.run("Which worker was slowest?", session=session)
        await bank.flush(300)
        await agent.run("And the quickest?", session=session)
        watching.cancel()
    return {"slowest_hook_by_timeout": slowest, "longest_stall_ms": round(1000 * max(stalls))}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--size", type=int, default=300_000, help="characters; ten times as many are measured too")
    args = options.parse_args()
    results = {}
    for size in (args.size, 10 * args.size):
        for shape in ("paste", "tool_result"):
            with tempfile.TemporaryDirectory() as folder:
                results[f"{shape}_{size}"] = asyncio.run(measure(Path(folder) / "memory.db", size, shape))
    report({"pastes": results}, args.output)


if __name__ == "__main__":
    main()
