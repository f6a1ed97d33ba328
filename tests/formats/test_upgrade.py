"""The first write marks an older store, so that the release that wrote it refuses it."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from cosmos_memory_provider import Artifacts, ConfigurationError, Playbook, Turn
from cosmos_memory_provider.cli import main
from cosmos_memory_provider.storage.migrations import FORMAT
from cosmos_memory_provider.stores.protocol import Amend, Delete, Item, Partition, Put, Where
from doubles.fakes import WordEmbedder

from ..marks import on_sqlite
from ..talk import texts
from .make import HERE
from .test_formats import restore

ABOUT = Partition.of("store", "", "")
INES = Partition.of("user", "default", "ines")


@pytest.fixture
async def old(backend, open_bank):
    """A bank that does not learn, on a store that the release of format 1 wrote."""
    await restore(HERE / "1", backend, open_bank)
    return open_bank(worker=False)


@pytest.fixture
async def store(backend, old):
    store = backend.store()
    await store.open(None)
    yield store
    await store.close()


async def format_of(store):
    [about] = await store.read(ABOUT, ["about"])
    if hasattr(store, "path"):
        with closing(sqlite3.connect(store.path)) as db:
            assert db.execute("PRAGMA user_version").fetchone() == (about.body["format"],)
    return about.body["format"]


async def test_listing_and_exporting_leave_the_format_alone(old, store):
    assert await old.users() and await old.threads("ines") and await old.status() and await texts(old)
    assert [record async for record in old.export("ines")]

    assert await format_of(store) == 1


@on_sqlite
async def test_commands_that_read_leave_the_file_as_it_was(old, backend, monkeypatch, capsys):
    monkeypatch.setattr("cosmos_memory_provider.cli.opening.Services.embedder", lambda _: WordEmbedder())

    for command in (["doctor"], ["list", "--user", "ines"], ["status"]):
        assert await asyncio.to_thread(main, [*command, "--store", str(backend.path)]) == 0

    assert "Turku" in capsys.readouterr().out
    assert backend.path.read_bytes() == (HERE / "1" / "sqlite.bin").read_bytes()


@pytest.mark.parametrize(
    "write",
    [
        lambda bank: bank.record("ines", "t9", [Turn("user", "Hello.")]),
        lambda bank: bank.forget_thread("ines", "t4"),
        lambda bank: Artifacts(bank, "ines").save("note", b"x", mime_type="text/plain"),
        lambda bank: Playbook(bank, "host").add("Be brief.", task="Greet a guest"),
    ],
    ids=["record", "forget", "artifact", "guideline"],
)
async def test_the_first_write_upgrades(old, store, write):
    await write(old)

    assert await format_of(store) == FORMAT
    assert "I live in Turku." in await texts(old)


async def test_processes_raise_the_format_at_once(old, store, open_bank):
    [about] = await store.read(ABOUT, ["about"])

    await asyncio.gather(*(open_bank(worker=False).remember(f"user{n}", "I keep bees.") for n in range(3)))

    assert [item.body for item in await store.read(ABOUT, ["about"])] == [about.body | {"format": FORMAT}]


async def test_an_item_of_a_later_format_is_refused(old, store):
    [memory] = await store.scan(INES, Where(["memory"], tag="active"), limit=1)
    memory.body["format"] = FORMAT + 1
    await store.commit(INES, [Amend(memory)], now=0)

    with pytest.raises(ConfigurationError, match="Upgrade cosmos-memory-provider"):
        await old.memories("ines")


@pytest.mark.parametrize("about", [None, {"format": 2, "unclaimed": 1}])
async def test_a_write_before_any_embedding_upgrades_and_leaves_the_claim_open(old, store, open_bank, about):
    await store.commit(ABOUT, [Put(Item("about", "about", about, seq="about")) if about else Delete("about")], now=0)
    other = WordEmbedder()
    other.model = "another-model"
    late = open_bank(embedder=other, worker=False)

    await late.record("ines", "t9", [Turn("user", "Hello.")])
    assert await format_of(store) == FORMAT
    await old.search("ines", "boiler")

    assert await format_of(store) == FORMAT
    with pytest.raises(ConfigurationError, match="another-model"):
        await late.search("ines", "boiler")
