"""On SQLite a deletion rewrites the file. That must not stall the other users, or be done more than is needed."""

import asyncio
import shutil
import sqlite3
import threading
from contextlib import closing, contextmanager

import pytest

from cosmos_memory_provider import Policy, SqliteStore, StoreError, Turn
from cosmos_memory_provider.stores.sqlite import schema, wiping

from ..marks import on_sqlite
from ..talk import agent_on, by_any_route, say, session_of, texts

pytestmark = on_sqlite


class Rewrites:
    """Counts each VACUUM, and calls `before` on its thread."""

    def __init__(self):
        self.count, self.before = 0, lambda: None


@pytest.fixture(autouse=True)
def rewrites(monkeypatch):
    seen, connect = Rewrites(), sqlite3.connect

    class Watched(sqlite3.Connection):
        def execute(self, statement, *values):
            if statement == "VACUUM":
                seen.count += 1
                seen.before()
            return super().execute(statement, *values)

    monkeypatch.setattr(sqlite3, "connect", lambda *path, **options: connect(*path, factory=Watched, **options))
    return seen


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(schema, "BUSY_SECONDS", 0.2)


@pytest.fixture
async def llamas(bank):
    await say(bank, "I keep bees.", user="omar")
    return (await bank.remember("ines", "I keep llamas.")).id


@contextmanager
def other_program(path):
    with closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False)) as db:
        yield db


def start_backup(db):
    db.execute("BEGIN")
    db.execute("SELECT count(*) FROM items").fetchall()


async def test_deletions_close_together_share_one_rewrite(bank, backend, rewrites, monkeypatch):
    monkeypatch.setattr(wiping, "GATHER_SECONDS_PER_BYTE", 1)  # as in a large file
    monkeypatch.setattr(wiping, "MOST_GATHER_SECONDS", 1)
    memories = [await bank.remember(f"user{n}", f"I keep llamas{n}.") for n in range(6)]

    async def forget(n):
        await asyncio.sleep(0.02 * n)
        assert await bank.forget(f"user{n}", memories[n].id)
        assert f"llamas{n}" not in backend.dump()

    await asyncio.gather(*map(forget, range(6)))

    assert await bank.flush(10)
    assert rewrites.count == 1


async def test_during_a_rewrite_runs_wait_once_and_still_recall(open_bank, backend, llamas, rewrites, caplog):
    bank = open_bank(policy=Policy(timeout=0.5))
    agent, client = agent_on(bank)
    began, go_on = threading.Event(), threading.Event()
    rewrites.before = lambda: (began.set(), go_on.wait(20))
    forgetting = asyncio.create_task(bank.forget("ines", llamas))
    await asyncio.to_thread(began.wait, 20)

    for number in range(6):
        await agent.run(f"My locker is number {number}.", session=session_of("omar"))
        assert "I keep bees" in client.block
    go_on.set()

    assert caplog.text.count("did not take a write in time") == 1
    assert await forgetting
    assert "llamas" not in backend.dump()
    assert await bank.flush(20)
    assert sum(thread.turns for thread in await bank.threads("omar")) == 14


@pytest.mark.usefixtures("impatient")
async def test_another_banks_record_outwaits_a_rewrite_of_a_large_file(bank, backend, llamas, monkeypatch):
    monkeypatch.setattr(schema, "SLOWEST_REWRITE", 5000)  # so that this file counts as large
    with other_program(backend.path) as rewriter:
        rewriter.execute("BEGIN IMMEDIATE")
        asyncio.get_running_loop().call_later(0.6, rewriter.rollback)

        await bank.record("omar", "t2", [Turn("user", "I own a canoe.")])

    assert await bank.flush(10)
    assert await texts(bank, "omar") == ["I keep bees.", "I own a canoe."]


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("starts", ["before", "during"])
async def test_a_backup_causes_no_futile_rewrite_and_stops_nobody(bank, open_bank, backend, llamas, rewrites, starts):
    with other_program(backend.path) as backup:
        if starts == "before":
            start_backup(backup)
        else:
            rewrites.before = lambda: start_backup(backup)
        with pytest.raises(StoreError, match="backup"):
            await bank.forget("ines", llamas)
        rewrites.before = lambda: None
        assert "llamas" not in await by_any_route(bank, "llamas")

        await bank.record("omar", "t2", [Turn("user", "I own a canoe.")])
        assert not await bank.flush(1)
        with pytest.raises(StoreError, match="backup"):
            await open_bank().sweep()

        assert (await bank.search("omar", "canoe", mode="vector"))[0].text == "I own a canoe."
        assert rewrites.count == (starts == "during")

    await bank.sweep()
    assert "llamas" not in backend.dump()
    assert rewrites.count == 1


async def test_no_rewrite_starts_on_a_disk_without_room(bank, backend, llamas, rewrites, monkeypatch):
    nearly_full = shutil.disk_usage(backend.path)._replace(free=10_000)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: nearly_full)
        with pytest.raises(StoreError, match="no room"):
            await bank.forget("ines", llamas)
        assert rewrites.count == 0

    await bank.sweep()
    assert "llamas" not in backend.dump()


async def test_a_rewrite_that_failed_is_not_repeated_at_once(bank, open_bank, backend, llamas, rewrites):
    def fail():
        raise sqlite3.OperationalError("database or disk is full")

    rewrites.before = fail
    for attempt in (bank.forget("ines", llamas), bank.sweep(), bank.sweep()):
        with pytest.raises(StoreError, match="disk is full"):
            await attempt
    assert rewrites.count == 1

    rewrites.before = lambda: None
    await open_bank().sweep()
    assert "llamas" not in backend.dump()


async def test_a_deferred_wipe_is_left_to_a_store_without_the_setting(open_bank, backend, rewrites):
    bank = open_bank(SqliteStore(backend.path, defer_wipe=True))
    await say(bank, "I keep llamas. I keep bees.")

    assert await bank.forget("ines", (await bank.memories("ines"))[0].id)
    await bank.sweep()

    assert "llamas" not in await by_any_route(bank, "llamas")
    assert rewrites.count == 0
    await open_bank(namespace="nightly").sweep()
    assert ("llamas" in backend.dump(), "bees" in backend.dump(), rewrites.count) == (False, True, 1)


def test_defer_wipe_is_not_a_time(backend):
    with pytest.raises(TypeError, match="defer_wipe"):
        SqliteStore(backend.path, defer_wipe=3600)


@pytest.mark.parametrize("turns", [20, 50])
async def test_a_keyword_index_that_grew_and_shrank_keeps_no_deleted_word(open_bank, backend, turns):
    bank = open_bank(worker=False)
    parcels = [Turn("user", " ".join(f"parcel{n}x{k}" for k in range(50))) for n in range(turns)]
    await bank.record("omar", "t", parcels)

    async def come_and_go(*animals):
        for animal in animals:
            await bank.remember("ines", f"Keeps a {animal}")
            await bank.erase("ines")
            assert animal not in backend.dump()

    await come_and_go("walrus", "beaver", "otter")
    assert [hit.text for hit in await bank.search("omar", "parcel7x7", mode="keyword")][:1] == [parcels[7].text]
    await bank.erase("omar")
    assert "parcel" not in backend.dump()
    await come_and_go("walrus", "beaver")


async def test_merging_a_guest_who_has_nothing_rewrites_nothing(bank, rewrites):
    await say(bank, "I keep bees.")
    await bank.recall("visitor", "Hello")
    assert await bank.flush()
    for guest in ("stranger", "stranger", "visitor"):
        await bank.merge(guest, "ines")
    await bank.sweep()
    assert rewrites.count == 0 and await bank.users() == ["ines"]

    await say(bank, "I keep goats.", user="guest")
    await bank.merge("guest", "ines")
    assert rewrites.count == 1
