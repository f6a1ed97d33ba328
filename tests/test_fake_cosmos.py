"""The Cosmos DB double, held to its promises through the real async SDK."""

import asyncio
import math
import sys
import time
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import aiohttp
import pytest
from azure.core import MatchConditions
from azure.core.credentials import AccessToken
from azure.core.exceptions import AzureError
from azure.cosmos import PartitionKey
from azure.cosmos.aio import CosmosClient
from azure.cosmos.exceptions import CosmosBatchOperationError, CosmosHttpResponseError
from hypothesis import given, settings
from hypothesis import strategies as st

from doubles.fake_cosmos import KEY, FakeCosmos, sql_log
from doubles.fake_cosmos.policy import DEFAULT_INDEXING, Policy
from doubles.fake_cosmos.query import Query
from doubles.fake_cosmos.wire import Refusal


@pytest.fixture(autouse=True)
def _no_sql_log(monkeypatch):
    """The SQL here is not the library's, and some of it is wrong on purpose."""
    monkeypatch.delenv(sql_log.VARIABLE, raising=False)


def policies(dimensions=2, index="quantizedFlat", language="en-US"):
    embedding = {"path": "/embedding", "dataType": "float32", "distanceFunction": "cosine", "dimensions": dimensions}
    return {
        "default_ttl": -1,
        "vector_embedding_policy": {"vectorEmbeddings": [embedding]},
        "full_text_policy": {"defaultLanguage": language, "fullTextPaths": [{"path": "/text", "language": language}]},
        "indexing_policy": {
            "includedPaths": [{"path": "/*"}, {"path": "/body/version/?"}],
            "excludedPaths": [{"path": "/embedding/*"}, {"path": "/body/*"}],
            "compositeIndexes": [[{"path": "/type", "order": "ascending"}, {"path": "/n", "order": "descending"}]],
            "vectorIndexes": [{"path": "/embedding", "type": index}],
            "fullTextIndexes": [{"path": "/text"}],
        },
    }


ITEMS = [
    {"id": "a", "type": "fact", "n": 1, "text": "She loves hiking in the Alps", "embedding": [1, 0], "tags": ["x"]},
    {"id": "b", "type": "fact", "n": 2, "text": "Two cats, and a dog named Rex", "embedding": [3, 4], "tags": []},
    {"id": "c", "type": "fact", "n": 3, "text": "Cats, cats, cats", "embedding": [0, 1], "value": None},
    {"id": "d", "type": "turn", "n": "4", "text": "私は東京に住んでいます", "body": {"version": 3}},
]


@pytest.fixture
def cosmos():
    with FakeCosmos() as cosmos:
        yield cosmos


@pytest.fixture
async def database(cosmos):
    async with CosmosClient(cosmos.url, KEY) as client:
        yield await client.create_database_if_not_exists("db")


@pytest.fixture
async def container(database):
    """Holds ITEMS under the key "ana", and one item under "bo"."""
    container = await database.create_container_if_not_exists("memory", PartitionKey("/pk"), **policies())
    await batch(container, *(("create", (item | {"pk": "ana"},)) for item in ITEMS))
    await container.create_item({"id": "z", "pk": "bo", "type": "fact", "n": 0, "text": "cats", "embedding": [-1, 0]})
    return container


def batch(container, *operations):
    return container.execute_item_batch(list(operations), partition_key="ana")


async def rows(container, sql, key="ana", options=None, **parameters):
    parameters = [{"name": f"@{name}", "value": value} for name, value in parameters.items()]
    return [row async for row in container.query_items(sql, parameters=parameters, partition_key=key, **options or {})]


@contextmanager
def refused(status, substatus=None):
    with pytest.raises(CosmosHttpResponseError) as caught:
        yield
    assert (caught.value.status_code, caught.value.sub_status) == (status, substatus)


def statuses(cosmos, *kinds):
    return [request.status for request in cosmos.requests if request.kind in kinds]


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():  # noqa: ASYNC110 - the state belongs to another thread
            await asyncio.sleep(0.005)


FILTERS = {
    "c.n >= 2": "bc",
    "c.n != 1": "bc",  # "4" is a string, so the comparison is undefined
    "NOT (c.n < 2)": "bc",
    "c.missing != 1": "",
    "NOT (c.missing = 1)": "",
    "c.missing = 1 OR c.n = 1": "a",
    "NOT (c.missing = 1 AND c.n = 1)": "bc",
    "c.n = true": "",
    "c.n": "",
    "c.n = 1 OR c.n = 2 AND c.type = 'turn'": "a",
    "c.id IN ('a', \"d\", 'z')": "ad",
    "c.id NOT IN ('a', 'd')": "bc",
    "c.n BETWEEN 2 AND 1 + 2 * 1": "bc",
    "c.body.version = 3 AND c['body'][\"version\"] > -1": "d",
    'IS_NULL(c["value"])': "c",
    'c["value"] = null': "c",
    "NOT IS_DEFINED(c.tags)": "cd",
    "ARRAY_CONTAINS(c.tags, 'x')": "a",
    "NOT ARRAY_CONTAINS(c.tags, 'x')": "b",
    "ARRAY_CONTAINS(['b', 'c'], c.id)": "bc",
    "STARTSWITH(c.text, 'cats')": "",
    "startswith(c.text, 'cats', true)": "c",
    "FullTextContains(c.text, 'CAT')": "bc",
    "FullTextContains(c.text, 'loved hikes')": "a",
    "FullTextContains(c.text, 'hikes loved')": "",
    "FullTextContainsAny(c.text, 'hike', 'dogs')": "ab",
    "FullTextContainsAll(c.text, 'cat', 'dogs')": "b",
    "FullTextContainsAny(c.text, 'the', 'two', '東京', 'hi')": "",
    "VectorDistance(c.embedding, [2, 0]) > 0.5": "ab",
}


async def test_filters(container):
    found = {where: "".join(await rows(container, f"SELECT VALUE c.id FROM c WHERE {where}")) for where in FILTERS}
    assert found == FILTERS


ANSWERS = {
    "SELECT c.id AS name, c.body.version, c.missing, 1 + 1 FROM c WHERE c.id = 'd'": [
        {"name": "d", "version": 3, "$1": 2}
    ],
    "SELECT VALUE {id: m.id, 'tags': m.tags} FROM root m WHERE m.n = 1": [{"id": "a", "tags": ["x"]}],
    "SELECT VALUE c.tags FROM c": [["x"], []],
    "SELECT VALUE COUNT(1) FROM c": [4],
    "SELECT VALUE COUNT(1) FROM c WHERE false": [0],
    "SELECT MAX(c.n) AS most, SUM(c.n) AS total FROM c WHERE c.type = 'fact'": [{"most": 3, "total": 6}],
    "SELECT DISTINCT VALUE c.type FROM c": ["fact", "turn"],
    "SELECT TOP 2 VALUE c.id FROM c ORDER BY c.n DESC": ["d", "c"],
    "SELECT VALUE c.id FROM c ORDER BY c.n OFFSET 1 LIMIT 2": ["b", "c"],
    "SELECT TOP 1 VALUE c.id FROM c ORDER BY c.body.version DESC": ["d"],
    "SELECT VALUE c.id FROM c ORDER BY c.type, c.n DESC": ["c", "b", "a", "d"],
    "SELECT VALUE c.id FROM c ORDER BY c.type DESC, c.n": ["d", "a", "b", "c"],
}


@pytest.mark.parametrize("short_pages", [False, True])
async def test_projection_and_order(cosmos, container, short_pages):
    cosmos.short_pages = short_pages
    assert {sql: await rows(container, sql) for sql in ANSWERS} == ANSWERS


async def test_parameters_stay_values(container):
    sql = "SELECT TOP @n VALUE c.id FROM c WHERE c.type = @type"
    assert await rows(container, sql, n=2, type="fact") == ["a", "b"]
    assert await rows(container, sql, n=2, type="' OR true --") == []


BAD_QUERIES = [
    "SELECT FROM c",
    "SELECT * FROM c WHERE c.id = @unbound",
    "SELECT * FROM c WHERE c.id == 'a'",
    "SELECT * FROM c WHERE c.id IN ()",
    "SELECT * FROM c WHERE d.id = 'a'",
    "SELECT * FROM c WHERE NO_SUCH(c.id)",
    "SELECT * FROM c WHERE IS_NULL(c.id, 1)",
    "SELECT c.value FROM c",
    "SELECT c.id, c.body.id FROM c",
    "SELECT c.id, COUNT(1) FROM c",
    "SELECT TOP -1 * FROM c",
    "SELECT TOP 1 * FROM c OFFSET 1 LIMIT 1",
    "SELECT * FROM c LIMIT 1",
    "SELECT c.n AS number FROM c ORDER BY number",
    "SELECT * FROM c ORDER BY c.body.other",
    "SELECT * FROM c ORDER BY c.type, c.n",
    "SELECT * FROM c ORDER BY LOWER(c.id)",
    "SELECT * FROM c ORDER BY VectorDistance(c.embedding, [1, 0]) DESC",
    "SELECT VectorDistance(c.embedding, [1, 0, 0]) FROM c",
    "SELECT VectorDistance(c.other, [1, 0]) FROM c",
    "SELECT FullTextScore(c.text, 'cat') FROM c",
    "SELECT * FROM c WHERE FullTextContains(c.type, 'cat')",
    "SELECT * FROM c WHERE FullTextContainsAny(c.text)",
    "SELECT * FROM c WHERE FullTextContainsAny(c.text, ['cat'])",
    "SELECT * FROM c WHERE FullTextContainsAny(c.text" + ", 'cat'" * 31 + ")",
    "SELECT TOP @n * FROM c ORDER BY RANK FullTextScore(c.text, 'cat')",
    "SELECT TOP 1 * FROM c ORDER BY RANK RRF(FullTextScore(c.text, 'a'), FullTextScore(c.text, 'b'), [1])",
]


async def test_bad_queries_are_refused_even_with_no_items(container):
    outcomes = await asyncio.gather(*(rows(container, sql, "none", n=1) for sql in BAD_QUERIES), return_exceptions=True)
    accepted = [sql for sql, got in zip(BAD_QUERIES, outcomes, strict=True) if getattr(got, "status_code", 0) != 400]
    assert accepted == []


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sampled_from([*ANSWERS, *BAD_QUERIES]), st.integers(0, 90), st.integers(0, 9), st.text("c.@'\\()[],1 é"))
def test_damaged_sql_is_refused_or_run_but_never_crashes(sql, start, length, insert):
    policy = Policy({"partitionKey": {"paths": ["/pk"]}, "indexingPolicy": DEFAULT_INDEXING})
    try:
        query = Query({"query": sql[:start] + insert + sql[start + length :]}, policy, full_text=True)
    except Refusal as refusal:
        assert refusal.status == 400
    else:
        assert query.run([]).charge == 0


async def test_vector_order_is_best_first_and_no_vector_means_no_score(container):
    distance = "VectorDistance(c.embedding, @v)"
    found = await rows(container, f"SELECT TOP 9 c.id, {distance} AS score FROM c ORDER BY {distance}", v=[0, 2])
    scores = [("c", 1), ("b", pytest.approx(0.8)), ("a", 0)]
    assert found == [*({"id": name, "score": score} for name, score in scores), {"id": "d"}]


async def test_keyed_rank_ignores_relevance(container):
    sql = "SELECT TOP 4 VALUE c.id FROM c ORDER BY RANK FullTextScore(c.text, @term)"
    assert await rows(container, sql, term="alps") == await rows(container, sql, term="rex")
    assert [(await rows(container, sql, None, term=term))[0] for term in ("alps", "rex")] == ["a", "b"]


async def test_planned_hybrid_query_fuses_bm25_with_vectors_in_five_posts(cosmos, container):
    async def hybrid(weights):
        rank = f"RRF(VectorDistance(c.embedding, @v), FullTextScore(c.text, @t), {weights})"
        sql = f"SELECT TOP 3 VALUE c.id FROM c WHERE c.pk = @pk AND c.type = 'fact' ORDER BY RANK {rank}"
        return await rows(container, sql, None, {"full_text_score_scope": "Local"}, pk="ana", v=[1, 0], t="cat")

    assert await hybrid([9, 1]) == ["a", "b", "c"]
    assert statuses(cosmos, "query", "plan") == [400, 200, 200, 200, 200]
    cosmos.short_pages = True
    assert await hybrid([1, 9]) == ["c", "b", "a"]


@pytest.mark.parametrize("short_pages", [False, True])
async def test_cross_partition_queries(cosmos, container, short_pages):
    cosmos.short_pages = short_pages
    assert await rows(container, "SELECT VALUE c.id FROM c WHERE c.n < 2", None) == ["a", "z"]
    assert statuses(cosmos, "plan") == []
    answers = {
        "SELECT DISTINCT VALUE c.pk FROM c": ["ana", "bo"],
        "SELECT VALUE COUNT(1) FROM c": [5],
        "SELECT TOP 2 VALUE c.id FROM c ORDER BY c.n": ["z", "a"],
        "SELECT VALUE c.id FROM c ORDER BY c.n DESC OFFSET 1 LIMIT 2": ["c", "b"],
        "SELECT TOP 2 VALUE c.id FROM c ORDER BY VectorDistance(c.embedding, [-1, 0.1])": ["z", "c"],
    }
    assert {sql: await rows(container, sql, None) for sql in answers} == answers
    assert len(statuses(cosmos, "plan")) == len(answers)
    with refused(400):
        await rows(container, "SELECT COUNT(1) FROM c", None)


async def test_paging_survives_deletes(cosmos, container):
    seen = []
    async for item in container.query_items("SELECT * FROM c", partition_key="ana", max_item_count=1):
        seen.append(item["id"])
        await container.delete_item(item, "ana")
        if item["id"] == "a":
            await container.delete_item("c", "ana")
    assert seen == ["a", "b", "d"]
    assert [item["id"] for item in cosmos.documents("db", "memory")] == ["z"]
    assert cosmos.documents("db", "other") == []


async def test_short_pages_begin_with_an_empty_one(cosmos, container):
    cosmos.short_pages = True
    assert len(await rows(container, "SELECT * FROM c")) == 4
    assert len(statuses(cosmos, "query")) > 4


async def test_full_text_can_be_missing(cosmos, container):
    cosmos.full_text = False
    with refused(400):
        await rows(container, "SELECT * FROM c WHERE FullTextContains(c.text, 'cat')")
    assert await rows(container, "SELECT VALUE COUNT(1) FROM c") == [4]


async def test_point_operations(container):
    item = {"id": "é 100%", "pk": "アナ", "whole": 2.0, "huge": 2**53 + 1}
    first = await container.create_item(item)
    assert (type(first["whole"]), first["huge"]) == (int, 2**53)
    assert await container.read_item(item["id"], "アナ") == first
    with refused(404):
        await container.read_item(item["id"], "ana")
    with refused(409):
        await container.create_item(item)
    unchanged = {"etag": first["_etag"], "match_condition": MatchConditions.IfNotModified}
    assert (await container.replace_item(first, item | {"n": 1}, **unchanged))["_etag"] != first["_etag"]
    with refused(412):
        await container.upsert_item(item, **unchanged)
    with refused(412):
        await container.delete_item(item["id"], "アナ", **unchanged)
    assert not await container.upsert_item(item, no_response=True)
    await container.delete_item(item["id"], "アナ")
    with refused(404):
        await container.replace_item(item["id"], item)


async def test_bad_items_are_refused(cosmos, container):
    flaws = [{"ttl": None}, {"ttl": 0}, {"n": math.nan}, {"embedding": [1]}, {"id": "x" * 1024}, {"pk": "k" * 2049}]
    for flaw in flaws:
        with refused(400):
            await container.create_item({"id": "new", "pk": "ana"} | flaw)
    with refused(413):
        await container.create_item({"id": "new", "pk": "ana", "text": "x" * 2**21})
    assert len(cosmos.documents()) == 5


async def test_patch(container):
    operations = [
        {"op": "incr", "path": "/n", "value": 2},
        {"op": "incr", "path": "/count", "value": 1},
        {"op": "add", "path": "/tags/0", "value": "first"},
        {"op": "add", "path": "/tags/-", "value": "last"},
        {"op": "set", "path": "/embedding", "value": [0, -1]},
        {"op": "replace", "path": "/text", "value": "sailing"},
        {"op": "move", "from": "/type", "path": "/kind"},
    ]
    await container.patch_item("a", "ana", operations, filter_predicate="FROM c WHERE c.n = 1")
    sql = """SELECT VALUE [c.n, c.count, c.tags, c.type, c.kind, VectorDistance(c.embedding, [0, -1])]
             FROM c WHERE FullTextContains(c.text, 'sail')"""
    assert await rows(container, sql) == [[3, 1, ["first", "x", "last"], "fact", 1]]
    with refused(412):
        await container.patch_item("a", "ana", operations, filter_predicate="FROM c WHERE c.n = 1")
    for verb, path in [("remove", "/no"), ("replace", "/no"), ("set", "/no/x"), ("set", "/_ts"), ("incr", "/text")]:
        with refused(400):
            await container.patch_item("a", "ana", [{"op": verb, "path": path, "value": 1}])
    with refused(400):
        await container.patch_item("a", "ana", operations[:1] * 11)
    with refused(400, 1001):
        await container.patch_item("a", "ana", [{"op": "set", "path": "/pk", "value": "bo"}])


BUMP = [{"op": "incr", "path": "/body/version", "value": 1}]


async def test_later_batch_operations_see_earlier_ones(container):
    results = await batch(
        container,
        ("patch", ("d", BUMP), {"filter_predicate": "FROM c WHERE c.body.version = 3"}),
        ("read", ("d",)),
        ("delete", ("a",)),
        ("upsert", ({"id": "a", "pk": "ana"},)),
        ("replace", ("a", {"id": "a", "pk": "ana", "n": 7})),
    )
    assert [result["statusCode"] for result in results] == [200, 200, 204, 201, 200]
    assert results[1]["resourceBody"]["body"] == {"version": 4}
    assert (await container.read_item("a", "ana"))["_etag"] == results[4]["eTag"]


async def test_a_failed_batch_changes_nothing(cosmos, container):
    before = cosmos.documents()
    for status, operation in [
        (409, ("create", ({"id": "b", "pk": "ana"},))),
        (404, ("delete", ("missing",))),
        (412, ("delete", ("b",), {"if_match_etag": '"old"'})),
        (412, ("patch", ("d", BUMP), {"filter_predicate": "FROM c WHERE c.body.version = 3"})),
        (400, ("create", ({"id": "new", "pk": "bo"},))),
        (400, ("create", ({"id": "a/b", "pk": "ana"},))),
    ]:
        with pytest.raises(CosmosBatchOperationError) as caught:
            await batch(container, ("patch", ("d", BUMP)), operation, ("delete", ("a",)))
        assert [result["statusCode"] for result in caught.value.operation_responses] == [424, status, 424]
    with refused(400):
        await batch(container, *[("read", ("a",))] * 101)
    with refused(413):
        await batch(container, *[("upsert", ({"id": "big", "pk": "ana", "text": "x" * 2**20},))] * 2)
    assert cosmos.documents() == before


async def test_ttl_runs_from_the_last_write_and_only_where_enabled(cosmos, database, container):
    without_ttl = await database.create_container("other", PartitionKey("/pk"))
    for target in (container, without_ttl):
        await target.create_item({"id": "brief", "pk": "cy", "ttl": 1000})
    cosmos.advance(600)
    await container.patch_item("brief", "cy", [{"op": "set", "path": "/n", "value": 1}])
    cosmos.advance(600)
    assert await rows(container, "SELECT VALUE c.id FROM c", "cy") == ["brief"]
    cosmos.advance(600)
    assert await rows(container, "SELECT VALUE c.id FROM c", "cy") == []
    assert (len(cosmos.documents(container="memory")), len(cosmos.documents(container="other"))) == (5, 1)
    await container.create_item({"id": "brief", "pk": "cy"})


async def test_a_read_after_a_batch_is_stale_without_its_token(cosmos, container):
    cosmos.stale_reads = True
    result = await batch(container, ("delete", ("a",)), ("patch", ("d", BUMP)))
    token = {"session_token": result.get_response_headers()["x-ms-session-token"]}
    assert (await container.read_item("d", "ana"))["body"] == {"version": 3}
    assert await rows(container, "SELECT VALUE COUNT(1) FROM c") == [4]
    assert await rows(container, "SELECT VALUE COUNT(1) FROM c", options=token) == [3]
    async with CosmosClient(cosmos.url, KEY) as client:
        stranger = client.get_database_client("db").get_container_client("memory")
        assert (await stranger.read_item("d", "ana"))["body"] == {"version": 3}
        assert (await stranger.read_item("d", "ana", **token))["body"] == {"version": 4}
        with refused(404, 1002):
            await stranger.read_item("d", "ana", session_token="0:-1#999")


async def test_change_feed_has_latest_versions_and_no_deletes(container):
    async def changes(**options):
        items = [(item["id"], item["n"]) async for item in container.query_items_change_feed(**options)]
        return items, container.client_connection.last_response_headers["etag"]

    everything, position = await changes(start_time="Beginning", max_item_count=1)
    assert [name for name, _ in everything] == ["a", "b", "c", "d", "z"]
    assert (await changes(start_time="Now"))[0] == []
    assert (await changes(start_time="Beginning", partition_key="bo"))[0] == [("z", 0)]
    for n in (8, 9):
        await container.upsert_item({"id": "b", "pk": "ana", "n": n})
    await container.delete_item("a", "ana")
    assert (await changes(continuation=position))[0] == [("b", 9)]


async def test_hierarchical_keys(database):
    container = await database.create_container("threads", PartitionKey(["/user", "/thread"], kind="MultiHash"))
    for n, (user, thread) in enumerate([("ana", "t1"), ("ana", "t2"), ("bo", "t1")]):
        await container.create_item({"id": "same", "user": user, "thread": thread, "n": n})
    sql = "SELECT VALUE c.n FROM c ORDER BY c.n DESC"
    assert [await rows(container, sql, key) for key in (["ana"], ["ana", "t1"], ["cy"])] == [[1, 0], [0], []]
    assert (await container.read_item("same", ["bo", "t1"]))["n"] == 2
    with refused(400, 1001):
        await container.read_item("same", ["bo"])


async def test_deleting_by_key_needs_its_capability(cosmos, container):
    with refused(400):
        await container.delete_all_items_by_partition_key("ana")
    cosmos.partition_delete = True
    await container.delete_all_items_by_partition_key("ana")
    assert [item["id"] for item in cosmos.documents()] == ["z"]


async def test_containers_keep_their_first_policy_and_refuse_bad_ones(database, container):
    again = await database.create_container_if_not_exists("memory", PartitionKey("/pk"), **policies(8))
    assert (await again.read())["vectorEmbeddingPolicy"]["vectorEmbeddings"][0]["dimensions"] == 2
    for bad in (policies(506, "flat"), policies(4097), policies(language="ja-JP"), {"default_ttl": 0}):
        with refused(400):
            await database.create_container("bad", PartitionKey("/pk"), **bad)
    await database.delete_container("memory")
    with refused(404, 1003):
        await container.read_item("a", "ana")


async def test_charges_match_the_published_figures(cosmos, database):
    container = await database.create_container("wide", PartitionKey("/pk"), **policies(1536))
    cosmos.requests.clear()
    await container.create_item({"id": "plain", "pk": "ana"})
    await container.read_item("plain", "ana")
    await container.create_item({"id": "embedded", "pk": "ana", "embedding": [0.1] * 1536})
    assert [request.charge for request in cosmos.requests if request.kind != "meta"] == [5, 1, 35]
    assert float(container.client_connection.last_response_headers["x-ms-request-charge"]) == 35

    cosmos.requests.clear()
    await container.replace_item("plain", {"id": "plain", "pk": "ana"})
    await container.upsert_item({"id": "plain", "pk": "ana"})
    await container.patch_item("embedded", "ana", [{"op": "set", "path": "/n", "value": 1}])
    assert [request.charge for request in cosmos.requests if request.kind != "meta"] == [10, 10, 70]


async def test_a_vector_query_pays_for_its_candidates_and_not_only_for_what_it_returns(cosmos, database):
    container = await database.create_container("wide", PartitionKey("/pk"), **policies(1536))
    for number in range(100):
        await container.create_item({"id": str(number), "pk": "ana", "embedding": [1] * 1536})
    paid = []
    for top in (10, 20):
        sql = f"SELECT TOP {top} c.id FROM c ORDER BY VectorDistance(c.embedding, @v)"
        await rows(container, sql, v=[1] * 1536)
        paid.append(cosmos.requests[-1].charge)
    assert 25 < paid[0] < 40 and paid[1] > 1.7 * paid[0]


async def test_faults_strike_the_chosen_requests(cosmos, container):
    cosmos.fail(429, times=2, on="read", after=1)
    cosmos.fail(449, times=None, on=lambda request: request.kind == "write" and request.body["id"] == "unlucky")
    for _ in range(2):
        await container.read_item("a", "ana")
        with refused(449):
            await container.upsert_item({"id": "unlucky", "pk": "ana"})
    assert statuses(cosmos, "read") == [200, 429, 429, 200]
    await container.upsert_item({"id": "lucky", "pk": "ana"})
    cosmos.heal()
    await container.upsert_item({"id": "unlucky", "pk": "ana"})
    with pytest.raises(ValueError, match="one of"):
        cosmos.fail(503, on="queries")


@pytest.mark.parametrize(("fault", "resent"), [("disconnect", 200), ("commit-then-disconnect", 207)])
async def test_a_batch_is_resent_after_a_dropped_connection(cosmos, container, fault, resent):
    cosmos.requests.clear()
    cosmos.fail(fault, on="batch")
    await asyncio.gather(batch(container, ("create", ({"id": "new", "pk": "ana"},))), return_exceptions=True)
    assert statuses(cosmos, "batch") == [None, resent]
    assert len(cosmos.documents()) == 6


async def test_hung_requests_wait_for_heal_and_abandoned_ones_never_land(cosmos, container):
    cosmos.requests.clear()
    cosmos.fail("hang", times=None, on="write")
    kept, abandoned = (asyncio.create_task(container.delete_item(name, "ana")) for name in "ab")
    await until(lambda: statuses(cosmos, "write") == [None, None])
    abandoned.cancel()
    await until(lambda: any(request.ended for request in cosmos.requests if request.kind == "write"))
    assert not kept.done()
    cosmos.heal()
    await kept
    assert [item["id"] for item in cosmos.documents()] == ["b", "c", "d", "z"]


async def test_it_stops_with_a_request_hung():
    async with aiohttp.ClientSession() as http:
        with FakeCosmos() as cosmos:
            cosmos.fail("hang")
            hung = asyncio.ensure_future(http.post(cosmos.url))
            await until(lambda: cosmos.requests)
        with pytest.raises(aiohttp.ClientError):
            await hung


async def test_delay_is_added_to_each_request(cosmos, container):
    cosmos.delay = 0.05
    await container.read_item("a", "ana")
    [read] = [request for request in cosmos.requests if request.kind == "read"]
    assert read.ended - read.started > 0.04


class Token:
    async def get_token(self, *scopes, **options):
        return AccessToken("token", int(time.time()) + 3600)


async def test_entra_tokens_reach_items_but_create_nothing():
    with FakeCosmos(tls=True) as cosmos:
        async with CosmosClient(cosmos.url, KEY) as owner, CosmosClient(cosmos.url, Token()) as client:
            with refused(403, 5300):
                await client.create_database_if_not_exists("db")
            await (await owner.create_database("db")).create_container("memory", PartitionKey("/pk"))
            database = client.get_database_client("db")
            with refused(403, 5300):
                await database.create_container_if_not_exists("other", PartitionKey("/pk"))
            await database.get_container_client("memory").create_item({"id": "a", "pk": "ana"})
        assert len(cosmos.documents()) == 1


@asynccontextmanager
async def separate_process(*flags):
    process = await asyncio.create_subprocess_exec(
        sys.executable,
        "-m",
        "doubles.fake_cosmos",
        *flags,
        stdout=asyncio.subprocess.PIPE,
        cwd=Path(__file__).parents[1],
    )
    try:
        yield (await asyncio.wait_for(process.stdout.readline(), 60)).decode().strip()
    finally:
        process.terminate()
        await process.wait()


async def test_another_process_is_steered_over_http():
    async with (
        separate_process("--port", "0", "--delay", "0.001") as url,
        CosmosClient(url, "YW55IGtleQ==") as client,
        aiohttp.ClientSession(url) as http,
    ):
        container = await (await client.create_database("db")).create_container("memory", PartitionKey("/pk"))
        await http.post("/_control", json={"reset": True, "fail": {"fault": 449, "on": "write", "times": None}})
        with pytest.raises(AzureError):
            await container.create_item({"id": "a", "pk": "ana"})
        await http.post("/_control", json={"heal": True})
        await container.create_item({"id": "a", "pk": "ana"})

        status = await (await http.get("/_control")).json()
        assert (status["delay"], status["requests"]["write"], status["charge"]) == (0.001, 2, 5)
        assert [item["id"] for item in await (await http.get("/_control/documents")).json()] == ["a"]
        assert (await http.post("/_control", json={"fail": {"fault": "melt"}})).status == 400
        assert (await http.get("/dbs")).status == 401
