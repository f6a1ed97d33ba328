"""200 users at once on one provider, on both stores: `python -m benchmarks.crowd`.

All start together and play three turns of the conversation, pausing between turns. Afterwards every turn must be stored
once, and every user must have exactly the right memories. A stall is how late a 5 ms timer fires. On a shared machine
that includes waiting for a core, so the longest callback is given too, in the event loop's own CPU time.
"""

import argparse
import asyncio
import gc
import logging
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np

from cosmos_memory_provider import CosmosMemoryContextProvider, CosmosStore, MemoryBank, Policy, SqliteStore
from cosmos_memory_provider._util import telemetry
from doubles.fake_cosmos import KEY
from doubles.script import CONVERSATION, COSMOS_SECONDS, Models, converse
from doubles.stand_ins import provider_on

from .common import STORES, Json, Store, milliseconds, parser, progress, report
from .contest import ROOT

SCRIPT = [CONVERSATION[n] for n in (0, 3, 11)]
EXPECTED = {"Is allergic to cashews.", "Lives in Braga."}
TICK = 0.005


@contextmanager
def open_store(name: str) -> Iterator[Store]:
    """The double gets a process of its own, so that its work is not taken for ours."""
    if name == "sqlite":
        with tempfile.TemporaryDirectory() as folder:
            yield SqliteStore(Path(folder) / "memory.db")
        return
    command = [sys.executable, "-m", "doubles.fake_cosmos", "--delay", str(COSMOS_SECONDS)]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as double:
        try:
            assert double.stdout
            yield CosmosStore(double.stdout.readline().strip(), credential=KEY)
        finally:
            double.terminate()


@contextmanager
def watching_the_loop() -> Iterator[tuple[list[float], list[float]]]:
    """Gives the timer's stalls, and the CPU seconds of each callback, as they come."""
    stalls, callbacks, run = [], [], asyncio.Handle._run

    def timed(handle: asyncio.Handle) -> None:
        began = time.thread_time()
        run(handle)
        callbacks.append(time.thread_time() - began)

    async def tick() -> None:
        while True:
            began = time.monotonic()
            await asyncio.sleep(TICK)
            stalls.append(time.monotonic() - began - TICK)

    ticking = asyncio.create_task(tick())
    with patch.object(asyncio.Handle, "_run", timed):
        yield stalls, callbacks
    ticking.cancel()


class Complaints(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.count = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.count += 1


async def visit(provider: CosmosMemoryContextProvider, user: str, pause: float) -> Json:
    rng = random.Random(user)
    return await converse(provider, SCRIPT, user, lambda: asyncio.sleep(rng.uniform(0, 2 * pause)))


async def faults(bank: MemoryBank, user: str) -> tuple[int, bool]:
    turns = sum(thread.turns for thread in await bank.threads(user))
    return abs(2 * len(SCRIPT) - turns), {memory.text for memory in await bank.memories(user)} != EXPECTED


async def measure(store: Store, args: argparse.Namespace) -> Json:
    users = [f"user-{n}" for n in range(args.users)]
    complaints = Complaints()
    logging.getLogger("cosmos_memory_provider").addHandler(complaints)
    async with provider_on(store, Models(dimensions=args.dimensions), timeout=args.timeout) as provider:
        await visit(provider, "warm-up", 0)
        await provider.flush()
        gc.freeze()  # or the longest callback is a collection of the imported modules
        before, began = telemetry.totals.copy(), time.monotonic()
        with watching_the_loop() as (stalls, callbacks):
            visits = await asyncio.gather(*(visit(provider, u, args.pause) for u in users), return_exceptions=True)
            learned = await provider.flush(900)
        seconds, counted = time.monotonic() - began, telemetry.totals - before
        miscounted, wrong = zip(*[await faults(provider.bank, user) for user in users], strict=True)
    runs = [ended - began for outcome in visits if isinstance(outcome, dict) for began, ended in outcome["runs"]]
    return {
        "runs": len(runs),
        "errors": sum(isinstance(outcome, BaseException) for outcome in visits) + complaints.count,
        "turns_lost_or_doubled": sum(miscounted),
        "users_with_wrong_memories": sum(wrong),
        "degraded_runs": counted["degraded_runs"],
        "all_learned": learned,
        "seconds": round(seconds, 1),
        "run_ms": milliseconds(runs),
        "stall_ms": milliseconds(stalls) | {"longest": round(1000 * max(stalls), 1)},
        "callback_cpu_ms": {
            "p99.9": round(1000 * float(np.percentile(callbacks, 99.9)), 1),
            "longest": round(1000 * max(callbacks), 1),
        },
        "loop_cpu_ms_per_run": round(1000 * sum(callbacks) / len(runs), 1),
    }


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--stores", nargs="+", choices=STORES, default=STORES)
    options.add_argument("--users", type=int, default=200)
    options.add_argument("--pause", type=float, default=5, help="the mean seconds between a user's turns")
    options.add_argument("--dimensions", type=int, default=512)
    options.add_argument("--timeout", type=float, default=Policy().timeout, help="as in Policy")
    args = options.parse_args()
    results = {}
    for name in args.stores:
        progress(f"{name}: {args.users} users, {len(SCRIPT)} turns each")
        with open_store(name) as store:
            results[name] = asyncio.run(measure(store, args))
    settings = {name: getattr(args, name) for name in ("users", "pause", "dimensions", "timeout")}
    report(settings | results, args.output)


if __name__ == "__main__":
    main()
