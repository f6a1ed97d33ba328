"""A store of format 1 becomes one of format 2 on its first write, and not before."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from cosmos_memory_provider import Artifacts, ConfigurationError, Playbook, Turn
from cosmos_memory_provider.cli import main
from cosmos_memory_provider.stores.protocol import Delete, Partition

from ..fakes import WordEmbedder
from ..marks import on_sqlite
from ..talk import by_any_route, handed, texts
from .make import HERE
from .test_formats import restore

ABOUT = Partition.of("store", "", "")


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


async def test_reads_leave_the_format_alone_and_are_still_audited(old, store):
    before = len(await old.audit("ines"))

    async with old:
        assert "turku" in await by_any_route(old, "Where do I live?")
        assert await handed(old, "Hello", user="nobody") == ""
        assert await old.users() and await old.threads("ines") and await old.status()
        assert [each async for each in old.export("ines")]
        assert not await old.forget("ines", "m0")

    assert len(await old.audit("ines")) > before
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

    assert await format_of(store) == 2
    assert "I live in Turku." in await texts(old)


async def test_processes_upgrade_at_once_and_nothing_else_is_rewritten(old, store, open_bank):
    before = [each async for each in old.export("ines")]
    [about] = await store.read(ABOUT, ["about"])

    await asyncio.gather(*(open_bank(worker=False).remember(f"user{n}", "I keep bees.") for n in range(3)))

    assert [each.body for each in await store.read(ABOUT, ["about"])] == [about.body | {"format": 2}]
    assert [each async for each in old.export("ines")] == before


async def test_a_search_that_claims_the_store_does_not_upgrade_it(old, store):
    await store.commit(ABOUT, [Delete("about")], now=0)  # as if nothing had been embedded yet

    await old.search("ines", "boiler")

    assert await format_of(store) == 1


async def test_a_write_before_any_embedding_upgrades_and_leaves_the_claim_open(old, store, open_bank):
    await store.commit(ABOUT, [Delete("about")], now=0)
    other = WordEmbedder()
    other.model = "another-model"
    late = open_bank(embedder=other, worker=False)

    await late.record("ines", "t9", [Turn("user", "Hello.")])
    assert await format_of(store) == 2
    await old.search("ines", "boiler")

    assert await format_of(store) == 2
    with pytest.raises(ConfigurationError, match="another-model"):
        await late.search("ines", "boiler")
