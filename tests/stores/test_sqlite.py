"""What only the SQLite store can get wrong."""

import random
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from cosmos_memory_provider import ConfigurationError, MemoryBank, Policy, SqliteStore, StoreError, Turn
from cosmos_memory_provider.stores.protocol import Delete, Item, Partition, Put
from cosmos_memory_provider.stores.sqlite import schema

from ..marks import on_sqlite
from ..talk import agent_on, say, session_of, texts

pytestmark = on_sqlite


async def test_another_programs_file_is_refused_and_left_alone(open_bank, tmp_path):
    notes, database = tmp_path / "notes.txt", tmp_path / "other.db"
    notes.write_text("Not a database. " * 20)
    with closing(sqlite3.connect(database)) as db:
        db.execute("CREATE TABLE items (name)")

    for path in (notes, database):
        before = path.read_bytes()
        with pytest.raises(ConfigurationError, match="another path"):
            await open_bank(path, worker=False).users()
        assert path.read_bytes() == before


async def test_a_file_from_a_later_release_is_refused(open_bank, backend):
    await say(open_bank(), "Hello.")
    with closing(sqlite3.connect(backend.path)) as db:
        db.execute("PRAGMA user_version = 99")

    with pytest.raises(ConfigurationError, match="Upgrade"):
        await open_bank(worker=False).users()


async def test_a_store_that_may_not_create_leaves_no_file(open_bank, backend):
    with pytest.raises(ConfigurationError, match="no store"):
        await open_bank(SqliteStore(backend.path, create=False), worker=False).users()

    assert not backend.path.parent.exists()


async def test_a_store_that_may_not_create_leaves_an_empty_file_empty(open_bank, tmp_path):
    (path := tmp_path / "empty.db").touch()

    with pytest.raises(ConfigurationError, match="no store"):
        await open_bank(SqliteStore(path, create=False), worker=False).users()

    assert path.read_bytes() == b""


@pytest.mark.parametrize("path", ["", ":memory:", "https://account.documents.azure.com"])
def test_what_is_not_a_file_is_refused(backend, path):
    with pytest.raises(ValueError, match="path"):
        MemoryBank(path)


async def test_a_locked_database_delays_a_write_but_not_the_answer(open_bank, backend):
    bank = open_bank(policy=Policy(timeout=0.3))
    await say(bank, "I keep bees.")
    agent, client = agent_on(bank)
    with closing(sqlite3.connect(backend.path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        await agent.run("I own a canoe.", session=session_of("ines"))
        assert "I keep bees" in client.block
        assert (await bank.status()).queued == 1

    assert await bank.flush(10)
    assert await texts(bank) == ["I keep bees.", "I own a canoe."]


async def test_a_full_disk_is_an_error_that_damages_nothing(open_bank, monkeypatch):
    await say(open_bank(), "I keep bees.")
    connect = schema.connect

    def with_no_room(path, **options):
        db = connect(path, **options)
        db.execute("PRAGMA max_page_count = 1")  # SQLite keeps what the file has, and refuses to grow it
        return db

    monkeypatch.setattr(schema, "connect", with_no_room)
    with pytest.raises(StoreError, match="full"):
        await open_bank(worker=False).record("ines", "t2", [Turn("user", "Many words. " * 2000)])
    monkeypatch.undo()

    bank = open_bank()
    await say(bank, "I own a canoe.")
    assert await texts(bank) == ["I keep bees.", "I own a canoe."]
    assert [thread.id for thread in await bank.threads("ines")] == ["t1"]


async def test_rows_that_moved_between_pages_leave_no_copy(backend):
    store, partition, chance = backend.store(), Partition.of("user", "default", "ines"), random.Random(0)
    words = ["walrus", "beaver"] * 40
    await store.open(None)
    for _ in range(5):
        rows = [Item(str(n), "turn", {"text": word * chance.randrange(1, 200)}) for n, word in enumerate(words)]
        await store.commit(partition, [Put(row) for row in chance.sample(rows, len(rows))], now=0)

    await store.commit(partition, [Delete(row.id) for row in rows[::2]], now=0, shred=True)
    await store.tidy("default", 0)

    assert ("walrus" in backend.dump(), "beaver" in backend.dump()) == (False, True)
    await store.close()


async def test_a_sweep_reclaims_what_has_expired(open_bank, backend, clock):
    bank = open_bank(policy=Policy(turn_ttl=timedelta(days=90)))
    await say(bank, "What is the capital of Zanzibar?")
    clock.advance(days=91)

    await bank.sweep()

    with closing(sqlite3.connect(backend.path)) as db:
        assert {type for (type,) in db.execute("SELECT type FROM items")} == {"about", "head"}
