"""Kill processes at random moments, two on one store, and count what was lost or doubled.

Both record exchanges for the same users and learn in the background. Each replacement repeats the one exchange that
its predecessor had begun and not acknowledged, as a host would. Exits with 1 if any count is not zero. POSIX only.

The extractor and embedder are stand-ins. The banks' clock runs 100 times too fast, so that leases run out under live
processes as well as dead ones.
"""

import asyncio
import itertools
import multiprocessing
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path

from cosmos_memory_provider import Batch, CosmosStore, Extraction, MemoryBank, Policy, Proposal, SqliteStore, Turn

from . import common
from .common import Json, Store

MakeStore = Callable[[], Store]
Tell = Callable[[tuple[str, int]], None]

# The banks' clock runs fast, so that a dead process's lease ends in 0.15 s, and a live one's often ends too soon.
SPEED = 100
EXCHANGES_PER_USER = 10
SHARED_FACT = "I keep bees."
CITIES = ("Oslo", "Lima", "Graz", "Perth", "Quito")


def user_of(number: int) -> str:
    return f"user-{number // EXCHANGES_PER_USER}"


def exchange(slot: int, number: int) -> list[Turn]:
    """A fact of its own, one that every exchange repeats, and a move that supersedes the last."""
    said = f"{own_fact(slot, number)} {SHARED_FACT} I live in {CITIES[(slot + number) % len(CITIES)]}."
    return [Turn("user", said, id=f"{number}"), Turn("assistant", f"Reply {slot}{number:05}.", id=f"{number}-reply")]


def own_fact(slot: int, number: int) -> str:
    return f"I own hive {slot + 1}{number:05}."


class SlowExtractor:
    """Proposes each sentence of the user's after a pause, in which a model call would be in flight."""

    def __init__(self, tell: Tell) -> None:
        self._tell = tell

    async def extract(self, batch: Batch) -> Extraction:
        self._tell(("extracting", 1))
        await asyncio.sleep(random.uniform(0, 0.05))
        self._tell(("extracting", -1))
        said = [part for turn in batch.turns if turn.role == "user" for part in turn.text.removesuffix(".").split(". ")]
        homes = [memory.id for memory in batch.known if memory.text.startswith("I live in")]
        proposals = []
        for sentence in said:
            is_home = sentence.startswith("I live in")
            proposals.append(Proposal(f"{sentence}.", quote=sentence, replaces=tuple(homes) if is_home else ()))
            homes += [f"{sentence}."] * is_home
        return Extraction(proposals)


def open_bank(make_store: MakeStore, began: float, tell: Tell = lambda _: None) -> MemoryBank:
    return MemoryBank(
        make_store(),
        embedder=common.HashingEmbedder(32),
        extractor=SlowExtractor(tell),
        policy=Policy(batch_delay=0.03),
        clock=lambda: datetime.fromtimestamp(began + SPEED * (time.time() - began), UTC),
    )


def serve(make_store: MakeStore, began: float, slot: int, again: Sequence[int], first: int, pipe: Connection) -> None:
    """A child's whole life."""

    async def work() -> None:
        bank = open_bank(make_store, began, pipe.send)
        for number in itertools.chain(again, itertools.count(first)):
            pipe.send(("begun", number))
            await bank.record(user_of(number), f"thread-{slot}", exchange(slot, number))
            pipe.send(("acknowledged", number))
            await asyncio.sleep(random.uniform(0, 0.15))

    asyncio.run(work())


class Slot:
    """One of the two places for a process, and what its processes have reported."""

    def __init__(self, index: int, spawn: Callable[..., BaseProcess]) -> None:
        self.index, self._spawn = index, spawn
        self.acknowledged: set[int] = set()
        self.begun: set[int] = set()
        self.start(0)

    def start(self, first: int) -> None:
        self._pipe, theirs = multiprocessing.Pipe(duplex=False)
        self.process = self._spawn(self.index, sorted(self.begun - self.acknowledged), first, theirs)
        self.extracting = 0
        theirs.close()

    def listen(self) -> None:
        try:
            while self._pipe.poll():
                event, number = self._pipe.recv()
                if event == "extracting":
                    self.extracting += number
                else:
                    (self.begun if event == "begun" else self.acknowledged).add(number)
        except EOFError:
            pass

    def kill(self) -> None:
        self.process.kill()
        self.process.join()
        self.listen()
        self._pipe.close()


def crash(
    make_store: MakeStore, began: float, kills: int, rng: random.Random
) -> tuple[set[tuple[int, int]], Counter[str]]:
    """Returns the exchanges that were acknowledged, and what the kills interrupted."""
    # Children are forked from a server that has done the imports and has no threads.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.common", "azure.cosmos.aio", "aiohttp"])

    def spawn(*arguments: object) -> BaseProcess:
        process = context.Process(target=serve, args=(make_store, began, *arguments), daemon=True)
        process.start()
        return process

    slots: list[Slot] = []
    seen: Counter[str] = Counter()

    def progress() -> int:
        for slot in slots:
            slot.listen()
        return sum(len(slot.acknowledged) for slot in slots)

    try:
        for index in range(2):
            slots.append(Slot(index, spawn))
        for done in range(1, kills + 1):
            # On a busy machine every kill would otherwise land in a start-up.
            before, deadline = progress(), time.monotonic() + 60
            while progress() == before:
                if time.monotonic() > deadline or not any(slot.process.is_alive() for slot in slots):
                    raise RuntimeError("The processes have stopped acknowledging turns.")
                time.sleep(0.01)
            time.sleep(rng.uniform(0, 0.4))
            victim = rng.choice(slots)
            victim.kill()
            seen["died_unkilled"] += victim.process.exitcode != -signal.SIGKILL
            seen["while_recording"] += bool(victim.begun - victim.acknowledged)
            seen["while_extracting"] += bool(victim.extracting)
            victim.start(1 + max(max(slot.begun, default=-1) for slot in slots))
            if done % 20 == 0:
                common.progress(f"{done} of {kills} kills")
    finally:
        for slot in slots:
            slot.kill()
    return {(slot.index, number) for slot in slots for number in slot.acknowledged}, seen


def faults(acknowledged: set[tuple[int, int]], records: Sequence[Json]) -> dict[str, int]:
    """What is wrong with the exported `records` of all users, given the exchanges that were acknowledged."""
    turns = Counter((record["user_id"], record["text"]) for record in records if record["type"] == "turn")
    memories = [record for record in records if record["type"] == "memory"]
    active = Counter((record["user_id"], record["text"]) for record in memories if record["status"] == "active")
    homes = Counter(user for user, text in active.elements() if text.startswith("I live in"))
    learned = sum(record["turns"] for record in records if record["type"] == "summary")
    return {
        "lost_turns": sum(
            (user_of(number), turn.text) not in turns
            for slot, number in acknowledged
            for turn in exchange(slot, number)
        ),
        "lost_memories": sum((user_of(number), own_fact(slot, number)) not in active for slot, number in acknowledged),
        "duplicated_turns": turns.total() - len(turns),
        "duplicated_memories": active.total() - len(active),
        "turns_not_learned_once": abs(learned - turns.total()),
        "users_without_exactly_one_home": sum(homes[user] != 1 for user in {user for user, _ in turns}),
    }


async def recover(make_store: MakeStore, began: float) -> list[Json]:
    """Finish what the dead left, as the next process would, and export it all."""
    async with open_bank(make_store, began) as bank:
        await bank.flush(600)
        return [record for user in await bank.users() async for record in bank.export(user)]


@contextmanager
def shared_store(name: str) -> Iterator[MakeStore]:
    """A function that opens one throwaway store, in any process."""
    if name == "sqlite":
        with tempfile.TemporaryDirectory() as folder:
            yield partial(SqliteStore, Path(folder) / "memory.db")
    else:
        from doubles.fake_cosmos import KEY, FakeCosmos

        with FakeCosmos() as double:
            yield partial(CosmosStore, double.url, credential=KEY)


def measure(store: str, kills: int, seed: int) -> Json:
    began = time.time()
    with shared_store(store) as make_store:
        acknowledged, seen = crash(make_store, began, kills, random.Random(seed))
        records = asyncio.run(recover(make_store, began))
    return {
        "kills": kills,
        "kills_while_recording": seen["while_recording"],
        "kills_while_extracting": seen["while_extracting"],
        "acknowledged_turns": 2 * len(acknowledged),
        "memories": sum(record["type"] == "memory" for record in records),
        "faults": {**faults(acknowledged, records), "processes_that_died_unkilled": seen["died_unkilled"]},
        "seconds": round(time.time() - began, 1),
    }


def main(argv: Sequence[str] | None = None) -> int:
    parser = common.parser(__doc__)
    parser.add_argument("--kills", type=int, default=200, help="on each store (default: 200)")
    parser.add_argument("--store", choices=common.STORES, help="only this one")
    parser.add_argument("--seed", type=int, default=0, help="fixes the pauses and victims, but not the scheduling")
    args = parser.parse_args(argv)
    if args.kills < 1:
        parser.error("--kills must be at least 1")
    results = {name: measure(name, args.kills, args.seed) for name in ([args.store] if args.store else common.STORES)}
    common.report(results, args.output)
    return int(any(count for result in results.values() for count in result["faults"].values()))


if __name__ == "__main__":
    sys.exit(main())
