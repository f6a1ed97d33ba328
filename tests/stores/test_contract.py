"""What every store must do. A difference between the stores is a bug."""

import asyncio
import secrets
import time

import numpy as np
import pytest

from cosmos_memory_provider.stores.protocol import (
    MAX_WRITES,
    Amend,
    Conflict,
    Create,
    Delete,
    Item,
    Partition,
    Probe,
    Put,
    Require,
    Where,
    in_batches,
)
from cosmos_memory_provider.text.index.terms import index_terms

from ..real_cosmos import DIMENSIONS as SIZE
from ..real_cosmos import REAL

pytestmark = pytest.mark.parametrize("backend", ["sqlite", "cosmos", *REAL], indirect=True)

EVERYTHING = Where()


@pytest.fixture
async def store(backend):
    async def dimensions():
        return SIZE

    store = backend.store()
    await store.open(dimensions)
    yield store
    await store.close()


@pytest.fixture
def mine():
    return Partition.of("user", secrets.token_hex(4), "ana")


@pytest.fixture
def theirs(mine):
    return Partition.of("user", mine.namespace, "ben")


def towards(*weights):
    vector = np.zeros(SIZE, np.float32)
    vector[: len(weights)] = weights
    return vector / np.linalg.norm(vector)


def item(id, text="", **fields):
    return Item(
        id, **{"type": "turn", "body": {"text": text}, "seq": id, "terms": " ".join(index_terms(text)), **fields}
    )


async def put(store, partition, *items):
    for writes in in_batches(map(Put, items)):
        await store.commit(partition, writes, now=time.time())


def ids(items):
    return [each.id for each in items]


async def test_an_item_comes_back_as_it_was_written(store, mine):
    body = {"text": 'it\'s "quoted" \\ 日本語 \x00 🙂', "nested": {"list": [1, 2.5, None, True]}}
    written = item("a", "cats", body=body, state="ready", tag="x' OR 1=1 --", priority="7", at=12.5)
    await put(store, mine, written, item("b"))

    assert await store.read(mine, ["a"]) == [written]
    assert sorted(ids(await store.read(mine, ["a", "b", "missing"]))) == ["a", "b"]
    assert await store.read(mine, ["missing"]) == []
    assert await store.scan(mine, Where(tag=written.tag), limit=5) == [written]


async def test_partitions_share_nothing(store, mine, theirs):
    await put(store, mine, item("a", "cats", vector=towards(1)))
    await put(store, theirs, item("b", "dogs", vector=towards(0, 1)))

    assert await store.read(theirs, ["a"]) == []
    assert ids(await store.scan(theirs, EVERYTHING, limit=9)) == ["b"]
    assert ids((await store.search(theirs, Probe(EVERYTHING, towards(1), index_terms("cats")))).items) == ["b"]


@pytest.mark.needs_atomic_batches
@pytest.mark.parametrize(
    "failing",
    [
        Create(item("a")),
        Amend(item("missing")),
        Amend(item("a"), {"version": 2}),
        Require("a", {"version": 2}),
        Require("missing", {"version": 1}),
        Delete("missing"),
    ],
    ids=lambda write: type(write).__name__,
)
async def test_a_commit_whose_condition_fails_changes_nothing(store, mine, failing):
    await put(store, mine, item("a", body={"version": 1}))

    with pytest.raises(Conflict):
        await store.commit(mine, [Put(item("new")), failing], now=time.time())

    assert [(each.id, each.body) for each in await store.scan(mine, EVERYTHING, limit=9)] == [("a", {"version": 1})]


@pytest.mark.needs_atomic_batches
async def test_of_several_writers_that_expect_one_version_one_wins(store, mine):
    await put(store, mine, item("head", body={"version": 1}))

    def write(number):
        writes = [Amend(item("head", body={"version": 2}), {"version": 1}), Create(item(f"by{number}"))]
        return store.commit(mine, writes, now=time.time())

    results = await asyncio.gather(*map(write, range(6)), return_exceptions=True)

    assert sorted(type(result).__name__ for result in results) == ["Conflict"] * 5 + ["NoneType"]
    assert len(await store.scan(mine, EVERYTHING, limit=9)) == 2


async def test_amend_keeps_the_vector_and_put_replaces_it(store, mine):
    async def similarity():
        return (await store.search(mine, Probe(EVERYTHING, towards(1)))).similarity.get("a")

    await put(store, mine, item("a", vector=towards(1)))
    await store.commit(mine, [Amend(item("a", "edited"))], now=time.time())
    assert await similarity() == pytest.approx(1, abs=1e-3)
    await put(store, mine, item("a", vector=towards(3, 4)))
    assert await similarity() == pytest.approx(0.6, abs=1e-3)
    await put(store, mine, item("a"))
    assert await similarity() is None


async def test_scans_filter_sort_and_page(store, mine):
    items = [
        item(f"i{n}", type="ab"[n % 2], state="pending" * (n < 3), priority=str(9 - n) * (n > 5)) for n in range(9)
    ]
    await put(store, mine, *reversed(items))

    async def scan(where=EVERYTHING, **options):
        return ids(await store.scan(mine, where, **{"limit": 9, **options}))

    assert await scan(limit=2, after="i3") == ["i4", "i5"]
    assert await scan(limit=2, after="i3", descending=True) == ["i2", "i1"]
    assert await scan(Where(types=["a"], states=["pending", "failed"])) == ["i0", "i2"]
    assert await scan(by="priority") == ["i8", "i7", "i6"]


@pytest.mark.needs_full_text
@pytest.mark.parametrize("word", ["name", "running", "7", "東京", "größe"])
async def test_any_word_can_be_found_and_a_replaced_one_cannot(store, mine, word):
    await put(store, mine, item("a", word), item("b", word), item("c", "other"))
    await put(store, mine, item("b", "changed"))
    many = [*index_terms(" ".join(f"filler{n}" for n in range(40))), *index_terms(word)]

    assert ids(await store.scan(mine, Where(terms=many), limit=9)) == ["a"]
    assert ids((await store.search(mine, Probe(EVERYTHING, terms=index_terms(word)))).items) == ["a"]


@pytest.mark.needs_full_text
async def test_search_finds_the_near_the_matching_and_the_dated_in_a_crowd(store, mine):
    crowd = [item(f"c{n:03}", "filler", state="ready", vector=towards(1, 1 + n / 100)) for n in range(4 * MAX_WRITES)]
    wanted = [
        item("near", state="ready", vector=towards(1)),
        item("matching", "zebra", state="ready", vector=towards(0, 0, 1)),
        item("dated", state="ready", at=500, vector=towards(0, 0, 1)),
    ]
    unwanted = [
        item("hidden", "zebra", state="hidden", vector=towards(1)),
        item("skipped", "zebra", state="ready", tag="here", vector=towards(1)),
    ]
    await put(store, mine, *crowd, *wanted, *unwanted)

    probe = Probe(Where(states=["ready"]), towards(1), index_terms("zebra"), period=(400, 600), skip_tag="here")
    found = await store.search(mine, probe)

    assert set(ids(wanted)) <= set(ids(found.items))
    assert not set(ids(unwanted)) & set(ids(found.items))
    assert found.similarity["near"] == pytest.approx(1, abs=1e-3)


async def test_find_crosses_partitions_but_not_namespaces(store, mine, theirs):
    elsewhere = Partition.of("user", f"not-{mine.namespace}", "ana")
    for partition in (mine, theirs, elsewhere):
        await put(store, partition, item("waiting", state="pending"), item("done", state="ready"))

    found = [entry async for entry in store.find(mine.namespace, Where(states=["pending"]))]

    assert sorted((entry.partition, entry.id) for entry in found) == sorted([(mine, "waiting"), (theirs, "waiting")])


async def test_whatever_transactions_yields_fits_a_commit(store, mine):
    await put(store, mine, *(item(f"i{n:03}", body={"text": "語" * 9000}, vector=towards(1, n)) for n in range(110)))

    assert len(await store.scan(mine, EVERYTHING, limit=200)) == 110
