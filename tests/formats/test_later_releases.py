"""A store that a later release has also written to: its fields are kept, and its types exported and erased."""

import pytest

from cosmos_memory_provider.stores.protocol import Amend, Item, Partition, Put, Where

from ..talk import exported, say, texts

INES = Partition.of("user", "default", "ines")


@pytest.fixture
async def store(backend, bank):
    """A second connection to a store in which Ines has said two things."""
    await say(bank, "I live in Ghent. I keep llamas.")
    store = backend.store()
    await store.open(None)
    yield store
    await store.close()


async def add_field(store, type):
    for item in await store.scan(INES, Where([type]), limit=10):
        item.body["mood"] = "sunny in Ghent"
        for mark in item.body.get("marks", ()):
            mark["colour"] = "teal"
        await store.commit(INES, [Amend(item)], now=0)


async def add_type(store, **body):
    item = Item("z1", "daydream", {"text": "zeppelins", **body}, state="dozing", seq="z1")
    await store.commit(INES, [Put(item)], now=0)


async def test_an_unknown_field_survives_a_rewrite(bank, store):
    for type in ("memory", "turn", "head"):
        await add_field(store, type)
    await say(bank, "I've moved to Turku.", thread="t2")

    [old] = (each for each in await exported(bank, "memory") if each["status"] == "superseded")
    [turn] = (each for each in await exported(bank, "turn") if "llamas" in each["text"])
    [head] = await store.read(INES, ["head"])
    assert old["mood"] == turn["mood"] == head.body["mood"] == "sunny in Ghent"
    assert [mark["colour"] for mark in turn["marks"] if not mark["echo"]] == ["teal", "teal"]


async def test_an_unknown_field_survives_export_and_load(bank, store, open_bank):
    await add_field(store, "memory")
    other = open_bank(namespace="other")
    await other.load(await exported(bank, "memory"))

    assert [each["mood"] for each in await exported(other, "memory")] == ["sunny in Ghent"] * 2


async def test_a_deletion_takes_the_unknown_fields_of_what_it_cuts(bank, store, backend):
    await add_field(store, "turn")
    await bank.forget("ines", (await bank.memories("ines"))[0].id)

    [cut] = (each for each in await exported(bank, "turn") if each["role"] == "user")
    assert cut["text"] == "I keep llamas."
    assert "mood" not in cut


async def test_an_unknown_type_is_exported_and_outlasts_other_changes(bank, store):
    await add_type(store, thread_id="t9")
    await bank.forget("ines", (await bank.memories("ines"))[0].id)
    await bank.forget_thread("ines", "t1")

    assert [(each["id"], each["text"]) for each in await exported(bank, "daydream")] == [("z1", "zeppelins")]
    await bank.forget_thread("ines", "t9")
    assert await exported(bank, "daydream") == []


async def test_erase_takes_unknown_types_and_fields(bank, store, backend):
    await add_type(store)
    await add_field(store, "head")
    await bank.erase("ines")

    assert "zeppelins" not in backend.dump()
    assert "ghent" not in backend.dump()
    await say(bank, "I live in Porto.")
    assert await texts(bank) == ["I live in Porto."]
