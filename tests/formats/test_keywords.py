"""Format 2 had a stemmer of its own. What it indexed is indexed anew, and what it began is finished."""

import asyncio
import sys

import pytest

from cosmos_memory_provider import Playbook, Turn
from cosmos_memory_provider.engine.standalone import StandaloneWorker
from cosmos_memory_provider.stores.protocol import Partition, Where
from cosmos_memory_provider.text.index.terms import INDEX_VERSION

from ..guidelines.teaching import ADVICE, Reviewer, supports, teach
from ..talk import by_any_route, say, texts
from .make import HERE, REMOVED
from .test_formats import restore

INES = Partition.of("user", "default", "ines")
DYING = """
import asyncio, os, sys
from cosmos_memory_provider import CosmosStore, SqliteStore
from cosmos_memory_provider.memory import reindex
from doubles.fake_cosmos import KEY
from tests.formats.make import bank_on

place, database = sys.argv[1:]
store = CosmosStore(place, credential=KEY, database=database) if database else SqliteStore(place)
commit, reindex.PAGE = store.commit, 10

async def die_after_rewriting(partition, writes, **options):
    await commit(partition, writes, **options)
    if len(writes) > 10:
        os._exit(9)

async def main():
    async with bank_on(store, worker=False) as bank:
        await bank.search("ines", "movie")
        await bank.flush()

store.commit = die_after_rewriting
asyncio.run(main())
"""


@pytest.fixture(autouse=True)
async def store(backend, open_bank):
    await restore(HERE / "2", backend, open_bank, "-stems")
    store = backend.store()
    await store.open(None)
    yield store
    await store.close()


async def renewed(store):
    """For each of Ines's searched items, whether its keywords are today's."""
    items = await store.scan(INES, Where(["turn", "memory", "summary"]), limit=1000)
    return {item.body.get("index_version") == INDEX_VERSION for item in items}


async def records(bank):
    return {record["id"]: record async for record in bank.export("ines") if record["type"] != "audit"}


async def found(bank, query, mode="keyword"):
    return [hit.text for hit in await bank.search("ines", query, mode=mode)]


async def test_a_first_search_finds_old_items_and_has_them_renewed_without_a_worker(open_bank, store, embedder):
    bank = open_bank(worker=False)
    before = await records(bank)

    assert "I collect vintage movies." in await found(bank, "movie")
    assert await bank.flush()

    assert await renewed(store) == {True}
    assert await records(bank) == before
    assert "I collect vintage movies." in await found(bank, "movie")
    assert (await found(bank, "collect vintage movies", "vector"))[0] == "I collect vintage movies."
    assert not any("Locker" in text for text in embedder.seen)


async def test_the_separate_worker_renews_users_who_do_nothing(backend, store, embedder):
    worker = StandaloneWorker(backend.store(), embedder, None)
    await worker.sweep()

    assert await renewed(store) == {True}
    assert (await worker.sweep()).users == 0
    await worker.aclose()


async def test_several_processes_carry_on_after_one_is_killed(open_bank, backend, store):
    before = await records(open_bank(worker=False))
    place = (str(backend.path), "") if backend.name == "sqlite" else (backend.cosmos.url, backend.database)
    child = await asyncio.create_subprocess_exec(sys.executable, "-c", DYING, *place, cwd=HERE.parent.parent)
    assert await child.wait() == 9
    assert await renewed(store) == {True, False}

    banks = [open_bank() for _ in range(3)]
    await asyncio.gather(*(bank.sweep() for bank in banks))

    assert await renewed(store) == {True}
    assert await records(banks[0]) == before


@pytest.mark.parametrize("deletion", ["forget", "erase"])
async def test_a_deletion_between_reading_and_rewriting_is_not_undone(open_bank, backend, store, deletion):
    slow, other = backend.store(), open_bank(worker=False)
    await other.erase("forget")
    [movies] = (memory for memory in await other.memories("ines") if "movies" in memory.text)
    commit = slow.commit

    async def overtaken(partition, writes, **options):
        if partition == INES and len(writes) > 10:
            slow.commit = commit
            await (other.forget("ines", movies.id) if deletion == "forget" else other.erase("ines"))
        await commit(partition, writes, **options)

    slow.commit = overtaken
    bank = open_bank(slow, worker=False)
    await found(bank, "locker")
    assert await bank.flush()

    assert slow.commit == commit
    assert "vintage" not in backend.dump()
    assert False not in await renewed(store)


async def test_a_repeat_and_a_correction_reach_items_that_are_not_renewed_yet(open_bank):
    bank = open_bank(worker=False)
    [scooter] = (memory for memory in await bank.memories("ines") if "scooter" in memory.text)

    assert (await bank.remember("ines", scooter.text)).id == scooter.id
    [home] = (memory for memory in await bank.memories("ines") if "Nice" in memory.text)
    await bank.correct("ines", home.id, "I live in Turku.")
    assert await bank.flush()

    assert "nice" not in await by_any_route(bank, "living in Nice")


async def test_a_deletion_that_was_left_half_done_is_finished_whole(open_bank, backend):
    reader = open_bank(worker=False)
    await reader.erase("ines")
    assert "scooter" in backend.dump()
    assert "scooter" not in await by_any_route(reader, "lime scooter", "forget")

    await open_bank().sweep()

    assert [word for word in ("scooter", "lime", "universit") if word in backend.dump()] == []
    assert "the boiler broke" in await by_any_route(reader, "boiler", "forget")


async def test_a_pending_turn_is_learned_against_old_memories(open_bank, store):
    await open_bank(worker=False).record("ines", "t9", [Turn("user", "I live in Turku.")])
    await say(bank := open_bank(), "Hello.", user="zoe")

    assert await texts(bank, status="superseded") == ["I live in Nice."]
    assert await renewed(store) == {True}


async def test_a_removed_guideline_is_not_learned_again(bank):
    playbook = Playbook(bank, "host", chat_client=Reviewer(*REMOVED, ADVICE))
    await teach(bank, playbook, "zoe")

    assert await supports(playbook) == {ADVICE: 1}
