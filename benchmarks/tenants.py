"""Threads, file handles and connections when one bank serves 1 namespace, and then 100.

Each tenant has one user, who says something, is learned from and is recalled. Tenants take turns: connections follow
how many requests are in flight, and that is not what is measured here. It reads /proc, so it needs Linux.
Cosmos DB is the double, in this process, so both ends of each connection count, and so does the double's thread.
"""

import asyncio
import os
import threading
from contextlib import suppress
from pathlib import Path

from cosmos_memory_provider import MemoryBank, RuleExtractor, Turn

from .common import STORES, HashingEmbedder, Json, Store, empty_store, parser, report


def in_use() -> dict[str, int]:
    targets = []
    for handle in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):  # the listing's own handle
            targets.append(os.readlink(handle))
    sockets = sum(target.startswith("socket:") for target in targets)
    return {"threads": threading.active_count(), "files": len(targets) - sockets, "sockets": sockets}


async def serve(tenant: MemoryBank, number: int) -> None:
    await tenant.record("ana", "t1", [Turn("user", f"I have a cat called Cat{number}.")])
    await tenant.flush()
    [memory] = await tenant.memories("ana")
    assert f"Cat{number}." in memory.text
    assert memory.text in (await tenant.recall("ana", "my cat")).text


async def measure(store: Store, tenants: int) -> dict[int, Json]:
    """What is in use beyond what the process had before the bank was opened."""
    before, results, held = in_use(), {}, []
    async with MemoryBank(store, embedder=HashingEmbedder(), extractor=RuleExtractor()) as bank:
        for number in range(1, tenants + 1):
            held.append(bank.in_namespace(f"tenant-{number}"))
            await serve(held[-1], number)
            if number in (1, tenants):
                results[number] = {name: count - before[name] for name, count in in_use().items()}
    return results


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--tenants", type=int, default=100)
    given, results = options.parse_args(), {}
    for name in STORES:
        with empty_store(name) as store:
            results[name] = asyncio.run(measure(store, given.tenants))
    report(results, given.output)


if __name__ == "__main__":
    main()
