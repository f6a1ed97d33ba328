"""SQLite as it grows: one user's turns, the number of users, and the size of a deletion.

The talk is made up, from words as unevenly common as those of real text, and a stand-in does the embedding, so
the times leave out a model's. Each size is copied aside and the copies are timed in turns, so that a busy machine
weighs on all alike.
"""

import asyncio
import random
import shutil
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from pathlib import Path

from cosmos_memory_provider import MemoryBank, Policy, Turn

from .common import PATIENCE, HashingEmbedder, Json, milliseconds, parser, progress, report, timed
from .conversations import POLICY

WORDS = [f"word{rank}" for rank in range(20_000)]
# Zipf's law, less the head that stop words would make up.
ODDS = list(accumulate(1 / (rank + 10) for rank in range(len(WORDS))))
START = datetime(2024, 1, 1, tzinfo=UTC)
SIZES = {"turns": [10_000, 100_000], "users": [100, 10_000], "deletions": [1, 10]}
THREAD = 24
TIMINGS = 100
TIMED_USER = "user-0"
TIMED_USERS_TURNS = 600
# The guards would find nothing in this talk, and double the wait. They are on for all that is timed.
LOADING = replace(POLICY, screen=lambda _: False, mask=str)


def talk(chance: random.Random, words: int) -> str:
    return " ".join(chance.choices(WORDS, cum_weights=ODDS, k=words))


def turns(chance: random.Random, count: int, first: int = 0) -> list[Turn]:
    return [
        Turn(("user", "assistant")[number % 2], talk(chance, 16), at=START + timedelta(minutes=5 * number))
        for number in range(first, first + count)
    ]


def open_bank(path: Path, policy: Policy = POLICY) -> MemoryBank:
    return MemoryBank(path, embedder=HashingEmbedder(), policy=policy)


async def add_turns(bank: MemoryBank, chance: random.Random, had: int, size: int) -> None:
    for first in range(had, size, THREAD):
        await bank.record(TIMED_USER, f"thread-{first}", turns(chance, min(THREAD, size - first), first))
        if (first - had) // THREAD % 200 == 199:
            progress(f"{first} of {size} turns")
            await bank.flush(PATIENCE)


async def add_users(bank: MemoryBank, chance: random.Random, had: int, size: int) -> None:
    if not had:
        await add_turns(bank, chance, 0, TIMED_USERS_TURNS)
    for number in range(max(had, 1), size):
        await bank.record(f"user-{number}", "thread", turns(chance, 6))
        if number % 500 == 0:
            progress(f"{number} of {size} users")
            await bank.flush(PATIENCE)


async def grow(
    folder: Path, sizes: Sequence[int], add: Callable[[MemoryBank, random.Random, int, int], Awaitable[None]]
) -> dict[int, Path]:
    """A closed file for each size."""
    chance, had, paths = random.Random(0), 0, {}
    for size in sizes:
        paths[size] = folder / f"{add.__name__}-{size}.db"
        if not paths[size].exists():
            growing = folder / "growing.db"
            growing.write_bytes(b"")
            if had:
                shutil.copy(paths[had], growing)
            async with open_bank(growing, LOADING) as bank:
                await add(bank, chance, had, size)
                await bank.flush(PATIENCE)
            growing.rename(paths[size])
        had = size
    return paths


async def measure(paths: Mapping[int, Path]) -> dict[int, Json]:
    chance = random.Random(1)
    async with AsyncExitStack() as stack:
        banks = {size: await stack.enter_async_context(open_bank(path)) for size, path in paths.items()}
        results: dict[int, Json] = {size: {"file_mb": round(path.stat().st_size / 1e6)} for size, path in paths.items()}
        for size, bank in banks.items():
            seconds, _ = await timed(bank.recall(TIMED_USER, talk(chance, 6)))
            results[size]["first_recall_ms"] = round(1000 * seconds)
        steps = {
            "recall": lambda bank: bank.recall(TIMED_USER, talk(chance, 6)),
            "write": lambda bank: bank.record(TIMED_USER, "timed", turns(chance, 2)),
        }
        for name, step in steps.items():
            timings: dict[int, list[tuple[float, float]]] = {size: [] for size in banks}
            for _ in range(TIMINGS):
                for size, bank in banks.items():
                    timings[size].append(await timed(step(bank)))
            for size, bank in banks.items():
                elapsed, cpu = zip(*timings[size], strict=True)
                results[size][name] = {"ms": milliseconds(elapsed), "cpu_ms": milliseconds(cpu)}
                await bank.flush(PATIENCE)
        for size, bank in banks.items():
            memory = await bank.remember("someone-else", talk(chance, 6))
            seconds, _ = await timed(bank.forget("someone-else", memory.id))
            results[size]["forget_ms"] = round(1000 * seconds)  # a new user's, so this is the file's rewriting alone
    return results


async def visit_everyone(path: Path, users: int) -> dict[int, int]:
    """The process's peak memory as ever more users are recalled. It levels off if every cache is bounded."""
    chance, peaks = random.Random(2), {}
    async with open_bank(path) as bank:
        for number in range(1, users + 1):
            await bank.recall(f"user-{number - 1}", talk(chance, 6))
            if number % max(users // 4, 1) == 0:
                progress(f"recalled {number} of {users} users")
                await bank.flush(PATIENCE)
                peaks[number] = peak_megabytes()
    return peaks


async def deletions(folder: Path, scales: Sequence[int]) -> Json:
    """Forget one long turn, and a thread of many memories, at each multiple of the usual size."""
    results: Json = {"long_turn": {}, "thread": {}}
    for scale in scales:
        chance = random.Random(3)
        async with open_bank(folder / f"turn-{scale}.db", LOADING) as bank:
            await bank.load(memories(chance, 50, "other"))
            await add_turns(bank, chance, 0, 200)
            pasted = " ".join(f"I like {talk(chance, 3)}." for _ in range(100 * scale))[: 3200 * scale]
            await bank.load(as_parts(pasted))
            await bank.flush(PATIENCE)
            results["long_turn"][f"{len(pasted)} characters"] = await watched(bank.forget(TIMED_USER, "tlong-0"))
        async with open_bank(folder / f"thread-{scale}.db", LOADING) as bank:
            await bank.load(memories(chance, 500 * scale, "big"))
            await add_turns(bank, chance, 0, 200)
            await bank.flush(PATIENCE)
            results["thread"][f"{500 * scale} memories"] = await watched(bank.forget_thread(TIMED_USER, "big"))
    for sizes in results.values():
        first, *_, last = [*sizes.values()] * 2
        sizes["cpu_ratio"] = round(last["cpu_ms"] / first["cpu_ms"], 1)
    return results


def exported(type: str, id: str, **fields: object) -> Json:
    return {"format": 1, "user_id": TIMED_USER, "type": type, "id": id, "at": START.isoformat(), **fields}


def memories(chance: random.Random, count: int, thread: str) -> Iterator[Json]:
    for number in range(count):
        text = f"I keep {talk(chance, 4)}."
        yield exported("memory", f"m{number:06}", text=text, quote=text, thread_ids=[thread], sources=[f"t{number}"])


def as_parts(text: str) -> Iterator[Json]:
    for part, at in enumerate(range(0, len(text), 1000)):
        fields = {"thread_id": "long", "turn": "tlong", "part": part, "role": "user"}
        yield exported("turn", f"tlong-{part}", text=text[at : at + 1000], **fields)


async def watched(deletion: Awaitable[object]) -> Json:
    """A deletion's processor time, and the most of it that the event loop's thread spent without a pause."""
    task, longest = asyncio.create_task(timed(deletion)), 0.0
    while not task.done():
        began = time.thread_time()
        await asyncio.sleep(0.001)
        longest = max(longest, time.thread_time() - began)
    return {"cpu_ms": round(1000 * task.result()[1]), "longest_hold_of_the_loop_ms": round(1000 * longest)}


def peak_megabytes() -> int:
    import resource  # not on Windows

    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))


async def run(folder: Path, what: str, sizes: Sequence[int]) -> Json:
    if what == "deletions":
        return await deletions(folder, sizes)
    paths = await grow(folder, sizes, add_turns if what == "turns" else add_users)
    results: Json = {what: await measure(paths)}
    if what == "users":
        results["peak_memory_mb_after_recalling"] = await visit_everyone(paths[sizes[-1]], sizes[-1])
    return results | {"peak_memory_mb": peak_megabytes()}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("what", choices=SIZES)
    arguments.add_argument("--sizes", nargs="+", type=int, help=f"by default {SIZES}")
    arguments.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the files here, to time them again")
    options = arguments.parse_args()
    sizes = sorted(set(options.sizes or SIZES[options.what]))
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        report(asyncio.run(run(folder, options.what, sizes)), options.output)


if __name__ == "__main__":
    main()
