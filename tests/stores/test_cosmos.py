"""What only Cosmos DB can get wrong."""

import logging
import re
import time
from contextlib import suppress
from datetime import timedelta
from types import SimpleNamespace

import pytest
from azure.cosmos.aio import CosmosClient

from cosmos_memory_provider import ConfigurationError, CosmosStore, MemoryBank, Policy, StoreError, Turn
from cosmos_memory_provider.stores.cosmos import refusals
from cosmos_memory_provider.stores.cosmos.container import definition
from cosmos_memory_provider.stores.cosmos.settings import CosmosSettings
from cosmos_memory_provider.stores.protocol import Item, Partition, Put, Where
from doubles.fake_cosmos import KEY, FakeCosmos
from doubles.fakes import WordEmbedder

from ..azure_account import Account
from ..marks import on_cosmos
from ..talk import agent_on, say, session_of, texts

pytestmark = on_cosmos


async def test_a_turn_waits_for_one_embedding_and_two_round_trips(open_bank, cosmos, embedder):
    bank = open_bank()
    await say(bank, "I keep bees.")
    agent, client = agent_on(bank)
    cosmos.requests.clear()
    embedder.seen.clear()

    await agent.run("What do bees need?", session=session_of("ines"))

    assert "I keep bees" in client.block
    assert len(embedder.seen) == 1
    *reads, write = [request for request in cosmos.requests if request.kind != "meta"]
    assert {request.kind for request in reads} == {"query"}
    assert all("x-ms-documentdb-partitionkey" in {name.lower() for name in each.headers} for each in reads)
    assert len(reads) <= 4
    assert write.kind == "batch"


async def test_a_bank_reads_its_own_writes_from_lagging_replicas(bank, cosmos):
    cosmos.stale_reads = True
    await say(bank, "I live in Ghent.")
    await say(bank, "I live in Turku.")
    [memory] = await bank.memories("ines")
    assert "Turku" in (await bank.recall("ines", "Where do I live?")).text

    await bank.forget("ines", memory.id)

    assert "Turku" not in (await bank.recall("ines", "Do I live in Turku?")).text


async def test_a_second_process_on_lagging_replicas_does_not_duplicate_a_memory(open_bank, cosmos):
    cosmos.stale_reads = True
    for _ in range(3):
        last = open_bank()
        await last.remember("ines", "I keep bees.")

    assert await texts(last) == ["I keep bees."]


async def test_short_and_empty_pages_lose_nothing(open_bank, cosmos):
    app = open_bank(worker=False)
    for number in range(7):
        await app.record(f"user{number}", "t", [Turn("user", "I keep bees."), Turn("user", "I own a canoe.")])
    cosmos.short_pages = True
    worker = open_bank()

    await worker.sweep()

    assert [len(await worker.memories(user)) for user in await worker.users()] == [2] * 7


async def test_the_servers_own_hybrid_ranking_stays_within_one_user(open_bank, backend, cosmos):
    bank = open_bank(backend.store(hybrid="server"), policy=Policy(extract=False))
    await say(bank, "The boiler code is on the fridge.")
    await say(bank, "The boiler of the other flat leaks.", user="tomas")

    hits = await bank.search("ines", "boiler")

    assert hits[0].text == "The boiler code is on the fridge."
    assert not any("leaks" in hit.text for hit in hits)
    assert any(request.kind == "plan" for request in cosmos.requests)


async def test_without_full_text_search_everything_works_and_it_is_said_once(bank, cosmos, caplog):
    cosmos.full_text = False
    await say(bank, "I live in Ghent.", "Ghent is lovely.")
    await say(bank, "I live in Turku.", thread="t2")
    with caplog.at_level(logging.WARNING):
        blocks = [(await bank.recall("ines", "Do I live somewhere lovely?")).text for _ in range(3)]

    assert all("Turku" in block and "Ghent" not in block for block in blocks)
    assert caplog.messages
    assert len(caplog.messages) == len(set(caplog.messages))


async def test_ttl_follows_expiry_and_pending_turns_have_none(open_bank, backend, cosmos, clock):
    def ttls():
        return [each["ttl"] for each in cosmos.documents(backend.database) if each["type"] == "turn"]

    policy = Policy(turn_ttl=timedelta(days=10))
    await open_bank(policy=policy, worker=False).record("ines", "t", [Turn("user", "I live in Ghent.")])
    assert ttls() == [-1]
    bank = open_bank(policy=policy)
    await bank.sweep()
    assert ttls() == [10 * 86_400]

    clock.advance(days=4)
    await bank.remember("ines", "I live in Turku.")  # which rewrites the turn, and so restarts its TTL
    await bank.flush()

    assert ttls() == [6 * 86_400]


@pytest.mark.parametrize("fault", [429, 449, "disconnect", "commit-then-disconnect"])
async def test_each_write_survives_a_passing_fault_and_lands_once(bank, cosmos, fault):
    await say(bank, "Hello.")

    async def troubled(work):
        cosmos.fail(fault, on="batch")
        return await work

    await troubled(bank.record("ines", "t1", [Turn("user", "I live in Ghent.")]))
    assert await troubled(bank.flush(10))
    [ghent] = await bank.memories("ines")
    turku = await troubled(bank.correct("ines", ghent.id, "I live in Turku."))
    assert await texts(bank, status=None) == ["I live in Ghent.", "I live in Turku."]
    assert await bank.flush(10)
    assert await troubled(bank.forget("ines", turku.id))

    assert await texts(bank, status=None) == []
    assert [thread.turns for thread in await bank.threads("ines")] == [3]
    assert [event.action for event in await bank.audit("ines")] == ["learned", "correct", "forget"]


async def test_a_lagging_replica_is_not_taken_for_an_empty_memory(bank, cosmos):
    await bank.remember("ines", "I keep bees.")
    await bank.flush()
    cosmos.fail(404, substatus=1002, times=None, on="read")

    with pytest.raises(StoreError):
        await bank.memories("ines")


async def test_a_container_of_another_vector_size_is_refused(open_bank):
    await open_bank(worker=False).record("ines", "t", [Turn("user", "Hello.")])

    with pytest.raises(ConfigurationError, match=r"64-dimension.*32 dimensions"):
        await open_bank(embedder=WordEmbedder(32), worker=False).recall("ines", "Hello")


async def test_a_store_that_may_not_create_says_what_is_missing(open_bank, backend, cosmos):
    with pytest.raises(ConfigurationError, match=backend.database):
        await open_bank(backend.store(create=False), worker=False).users()


def test_cosmos_db_needs_an_embedder_and_a_real_key(backend):
    with pytest.raises(ConfigurationError, match="embedder"):
        MemoryBank(backend.store())
    with pytest.raises(ValueError, match="credential"):
        CosmosStore(backend.cosmos.url, credential=f"AccountKey={KEY};")


def queries(cosmos, part=""):
    return [r.body["query"] for r in cosmos.requests if r.kind == "query" and part in r.body["query"]]


async def test_a_reply_waits_for_no_sorted_scan(open_bank, cosmos):
    await say(open_bank(), "I keep bees.")
    app = open_bank(worker=False)
    await app.record("ines", "t2", [Turn("user", "The bees swarmed.")])
    agent, client = agent_on(app)
    cosmos.requests.clear()

    await agent.run("What about my bees?", session=session_of("ines"))

    assert "I keep bees" in client.block and "swarmed" in client.block
    assert queries(cosmos, "ORDER BY c.") == []


@pytest.mark.parametrize("container", ["indexed", "format 1", "still indexing"])
async def test_a_large_set_is_sorted_by_the_service_with_the_index_that_it_has(backend, cosmos, container):
    body = definition("memory", 64)
    if container == "format 1":
        del body["indexingPolicy"]["compositeIndexes"]
    elif container == "still indexing":
        cosmos.fail(400, times=None, on=lambda request: b"ORDER BY c.pk" in request.raw)
    await Account(cosmos, None, []).deploy(body, backend.database)
    store, partition = backend.store(create=False), Partition.of("user", "", "ines")
    await store.open(None)
    await store.commit(partition, [Put(Item(id, "turn", {}, seq=id)) for id in "cadb"], now=time.time())

    async def newest(limit):
        cosmos.requests.clear()
        items = await store.scan(partition, Where(), limit=limit, descending=True)
        return "".join(item.id for item in items), [text.partition("ORDER BY ")[2] for text in queries(cosmos)]

    answers = [await newest(limit) for limit in (4, 3, 3, 3)]
    await store.close()

    order = "c.pk DESC, c.seq DESC" if container == "indexed" else "c.seq DESC"
    assert answers[0] == ("dcba", [""])
    assert [found for found, _ in answers[1:]] == ["dcb"] * 3
    assert answers[-1][1] == [order]  # by now it knows that the set is large, and what is refused


async def test_a_refused_query_is_paused_only_if_that_repeats_and_only_for_a_while(bank, cosmos, monkeypatch):
    await say(bank, "I keep bees.")

    async def asks_for_keywords():
        cosmos.requests.clear()
        assert await bank.search("ines", "bees")
        return any("VectorDistance" in text for text in queries(cosmos, "FullText"))

    def refuse(times):
        cosmos.fail(400, times=times, on=lambda r: b"FullText" in r.raw and b"VectorDistance" in r.raw)

    refuse(1)
    assert [await asks_for_keywords() for _ in range(2)] == [True, True]
    refuse(2)
    assert [await asks_for_keywords() for _ in range(3)] == [True, True, False]
    monkeypatch.setattr(refusals, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 61))
    assert await asks_for_keywords()


async def test_a_service_that_fails_every_search_is_not_taken_for_an_empty_memory(open_bank, backend, cosmos):
    await say(open_bank(), "I keep bees.")
    cosmos.fail(500, times=None, on=lambda request: b"ORDER BY" in request.raw)

    with pytest.raises(StoreError, match="HTTP 500"):
        await open_bank(worker=False).search("ines", "bees swarm", mode="keyword")


async def test_a_bank_recovers_when_its_container_is_made_anew(open_bank, backend, cosmos):
    bank = open_bank()
    for text in ("I keep bees.", "I own a canoe."):
        await say(bank, text)
    async with CosmosClient(cosmos.url, KEY) as client:
        await client.delete_database(backend.database)
    await open_bank().remember("ines", "I live in Turku.")

    with suppress(StoreError):
        await texts(bank)

    assert await texts(bank) == ["I live in Turku."]


@pytest.mark.parametrize(("substatus", "advice"), [(5301, "Data Contributor"), (1014, "20 GB")])
async def test_an_error_names_its_code_substatus_and_activity_but_not_its_message(open_bank, cosmos, substatus, advice):
    bank = open_bank(worker=False)
    await bank.users()
    cosmos.fail(403, substatus=substatus, times=None, on="batch")

    with pytest.raises(StoreError) as raised:
        await bank.remember("ines", "I keep bees.")

    said = str(raised.value)
    assert re.search(rf"HTTP 403, code Forbidden, substatus {substatus}, activity id [-0-9a-f]{{36}}", said)
    assert advice in said and "injected" not in said


@pytest.mark.parametrize("given_by", ["argument", "variable"])
async def test_reads_go_to_the_preferred_region_and_writes_to_the_first(open_bank, backend, monkeypatch, given_by):
    cosmos = backend.cosmos
    await open_bank(worker=False).remember("ines", "I keep bees.")
    monkeypatch.setenv("COSMOS_PREFERRED_LOCATIONS", "Mars Central, West Europe")
    settings = CosmosSettings(KEY, cosmos_endpoint=cosmos.url, cosmos_database=backend.database)
    store = settings.store() if given_by == "variable" else backend.store(preferred_locations=["West Europe"])

    with FakeCosmos() as west:
        west._account, cosmos.regions = cosmos._account, {"West Europe": west.url}
        cosmos.counts.clear()
        async with open_bank(store, worker=False) as bank:
            await bank.remember("ines", "I own a canoe.")

    assert set(west.counts) - {"meta"} == {"read", "query"} and set(cosmos.counts) - {"meta"} == {"batch"}
    with pytest.raises(TypeError, match="list of regions"):
        backend.store(preferred_locations="West Europe")
