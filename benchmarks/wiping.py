"""What a deletion on SQLite costs everyone else, in a file of the usual size and in one ten times as large.

Times are given as multiples of a bare VACUUM and checkpoint of the same file, measured in the same run.
"""

import asyncio
import logging
import sqlite3
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

from agent_framework import Agent

from cosmos_memory_provider import CosmosMemoryContextProvider, MemoryBank, Policy, SqliteStore, StoreError, Turn
from doubles.fakes import ScriptedClient
from doubles.stand_ins import past

from .common import HashingEmbedder, Json, parser, progress, report, timed

USERS = 12


def bank_on(store: SqliteStore | Path, **options: Any) -> MemoryBank:
    return MemoryBank(store, embedder=HashingEmbedder(), **options)


def bare_rewrite(path: Path) -> float:
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        began = time.perf_counter()
        db.execute("VACUUM")
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return time.perf_counter() - began


def rewrites(path: Path) -> int:
    """A count that every VACUUM raises by one."""
    with closing(sqlite3.connect(path)) as db:
        return db.execute("PRAGMA schema_version").fetchone()[0]


def log_to_file(path: Path) -> float:
    return round(Path(f"{path}-wal").stat().st_size / path.stat().st_size, 2)


async def deletions(store: SqliteStore, count: int) -> tuple[float, int]:
    """Seconds and rewrites for `count` users to forget one memory each, at once."""
    async with bank_on(store) as bank:
        memories = {f"user{n}": await bank.remember(f"user{n}", "I keep llamas.") for n in range(count)}
        before = rewrites(store.path)
        seconds, _ = await timed(asyncio.gather(*(bank.forget(user, memory.id) for user, memory in memories.items())))
    return seconds, rewrites(store.path) - before


async def bystanders(path: Path, timeout: float) -> Json:
    """Other users' runs, one after another for as long as a deletion takes, and another bank's writes."""
    async with bank_on(path, policy=Policy(timeout=timeout)) as bank, bank_on(path, worker=False) as other:
        memory = await bank.remember("ines", "I keep llamas.")
        forgetting = asyncio.create_task(bank.forget("ines", memory.id))

        async def repeat(work: Callable[[], Awaitable[object]]) -> list[object]:
            results = []
            while not forgetting.done():
                results.append(await work())
                await asyncio.sleep(0.05)
            return results

        async def record() -> bool:
            with suppress(StoreError):
                await other.record("zoe", "t", [Turn("user", "Hello.")])
                return True
            return False

        agent = Agent(ScriptedClient(), context_providers=[CosmosMemoryContextProvider(bank=bank, user_id="omar")])
        logging.getLogger("cosmos_memory_provider.storage.outbox").addHandler(log := BufferingHandler(10_000))
        runs, stored = await asyncio.gather(repeat(lambda: agent.run("Hello.")), repeat(record))
        await forgetting
    return {
        "runs": len(runs),
        "runs_that_waited_out_the_timeout": sum("in time" in entry.getMessage() for entry in log.buffer),
        "failed_records": stored.count(False),
    }


async def during_a_backup(path: Path) -> Json:
    """A deletion is tried while a backup reads, and other users go on talking."""
    async with bank_on(path) as bank:
        memory = await bank.remember("ines", "I keep llamas.")
        before = rewrites(path)
        with closing(sqlite3.connect(path, isolation_level=None)) as backup:
            backup.execute("BEGIN")
            backup.execute("SELECT count(*) FROM items").fetchall()
            with suppress(StoreError):
                await bank.forget("ines", memory.id)
            for number in range(3):
                await bank.record(f"user{number}", "t", [Turn("user", "I own a canoe.")])
                await bank.flush(1)
            return {"rewrites": rewrites(path) - before, "log_to_file": log_to_file(path)}


async def measure(path: Path, turns: int, timeout: float) -> Json:
    progress(f"{turns} turns")
    async with bank_on(path) as bank:
        await bank.load(past(memories=0, turns=turns))
    bare = sorted(bare_rewrite(path) for _ in range(3))[1]
    size = (await asyncio.to_thread(path.stat)).st_size
    results: Json = {"file_mb": round(size / 1e6), "bare_rewrite_seconds": round(bare, 2)}
    results |= {"bystanders": await bystanders(path, timeout)}  # first, as a deferred deletion leaves a rewrite to do
    for name, count, options in (("one", 1, {}), ("twelve", USERS, {}), ("one_deferred", 1, {"defer_wipe": True})):
        seconds, made = await deletions(SqliteStore(path, **options), count)
        results[name] = {"time": round(seconds / bare, 2), "rewrites": made}
    return results | {"backup": await during_a_backup(path)}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--turns", type=int, default=2000, help="in the smaller file")
    options.add_argument("--timeout", type=float, default=0.2, help="Policy.timeout; below a large rewrite's time")
    args = options.parse_args()
    logging.getLogger().addHandler(logging.NullHandler())
    results = {}
    for times in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            results[f"{times}x"] = asyncio.run(measure(Path(folder) / "memory.db", times * args.turns, args.timeout))
    report(results, args.output)


if __name__ == "__main__":
    main()
