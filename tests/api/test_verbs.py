"""The bank's verbs over HTTP: their results, errors and limits."""

import json
from datetime import timedelta

import pytest
from fastapi import FastAPI, HTTPException

from cosmos_memory_provider import ConfigurationError, Grant, Space, StoreError, Turn, memory_api
from doubles.fakes import ScriptedExtractor, homes

from ..marks import on_sqlite
from .callers import caller_of, holder_of, texts

MEGABYTE = 1024 * 1024
JSON = {"content-type": "application/json"}


@pytest.fixture
def operator(bank):
    return holder_of(Grant.operator(), bank)


async def test_a_user_is_learned_recalled_corrected_and_forgotten(open_bank, clock):
    bank = open_bank(extractor=ScriptedExtractor(*homes("Graz")))
    ana = holder_of(Grant("ana"), bank)
    turns = [{"role": "user", "text": "I live in Graz.", "at": "2026-03-03T09:30:00+01:00", "id": "1"}]

    for _ in range(2):
        assert await ana.call("record", user_id="ana", thread_id="t1", turns=turns) is None
    assert await holder_of(Grant.operator(), bank).call("flush") is True
    [home] = await ana.call("memories")
    assert (home["text"], home["at"], home["status"]) == ("Lives in Graz", "2026-03-03T08:30:00Z", "active")
    assert [(thread["id"], thread["turns"]) for thread in await ana.call("threads")] == [("t1", 1)]
    recalled = await ana.call("recall", query="Where do I live?")
    assert recalled["text"] == (await bank.recall("ana", "Where do I live?")).text
    assert home["id"] in [hit["id"] for hit in recalled["hits"]]
    assert texts(await ana.call("search", query="Graz", where={"kinds": ["turn"]})) == ["I live in Graz."]

    new = await ana.call("correct", memory_id=home["id"], text="Lives in Linz")
    assert await ana.call("get", item_id=new["id"]) == new
    assert texts(await ana.call("memories", status=None)) == ["Lives in Graz", "Lives in Linz"]
    assert await ana.call("mentions", item_id=new["id"]) == []
    assert [await ana.call("forget", item_id=new["id"]) for _ in range(2)] == [True, False]
    assert await ana.call("get", item_id=new["id"]) is None

    await ana.call("remember", text="Flew to Oslo", subjects=["Trips"])
    assert await ana.call("subjects") == [{"name": "Trips", "count": 1, "at": "2026-03-03T09:00:00Z"}]
    await ana.call("erase")
    assert await bank.users() == []


async def test_an_operator_has_every_argument_of_remember(operator, bank, clock):
    given = {"key": "plan", "tags": ["billing"], "pinned": True, "confidence": 0.9, "metadata": {"row": 2**60}}
    end = clock.now + timedelta(days=3)

    sent = await operator.call("remember", user_id="ana", text="Plan: Pro", expires_at=end.isoformat(), **given)
    await operator.call("remember", space="acme", text="The office is in Cork")

    assert {name: sent[name] for name in given} == given
    assert (await bank.profile("ana"))["plan"].expires_at == end
    assert [memory.text for memory in await bank.memories(Space("acme"))] == ["The office is in Cork"]
    assert (await operator.call("users"), await operator.call("spaces")) == (["ana"], [{"name": "acme"}])
    assert (await operator.call("status"))["failed"] == 0


async def test_an_export_is_audited_and_loads_again(operator, bank):
    await bank.remember("ana", "Likes tea\u2028and 寿司", metadata={"row": 1})

    records = await operator.call("export", user_id="ana")

    assert records == [record async for record in bank.export("ana")]
    assert (await operator.call("audit", user_id="ana"))[-1]["action"] == "export"
    assert await bank.in_namespace("copy").load(records) == len(records)
    assert await operator.call("export", user_id="nobody") == []
    assert await bank.users() == ["ana"]


@on_sqlite
@pytest.mark.parametrize(
    ("verb", "arguments", "advice"),
    [
        ("recall", {}, "query: Field required"),
        ("recall", {"query": "secret", "limit": 3}, "recall takes user_id, query, thread_id, budget"),
        ("recall", {"query": "secret", "where": {"tag": ["a"]}}, "where.tag"),
        ("search", {"query": "secret", "mode": "secret"}, "'hybrid', 'vector' or 'keyword'"),
        ("search", {"query": "secret", "limit": "3"}, "limit: Input should be a valid integer"),
        ("search", {"query": "secret", "limit": 10**30}, "10000"),
        ("search", {"query": "secret", "space": "acme"}, "not both"),
        ("remember", {"text": "secret " * 500}, "1 to 2000 characters"),
        ("remember", {"text": "secret", "valid_until": "2027-01-01T00:00:00"}, "end it with Z"),
        ("remember", {"text": "secret", "user_id": ""}, "user_id must have 1 to 256"),
        ("record", {"thread_id": "t", "turns": [{"role": "system", "text": "secret"}]}, "turns.0.role"),
        ("record", {"thread_id": "t", "turns": [{"role": "user", "text": "secret"}] * 1001}, "at most 1000"),
        ("correct", {"memory_id": "m1", "text": "secret"}, "names none of this user's memories"),
        ("forget", {"item_id": "m1", "dry_run": True}, "dry_run: Extra inputs are not permitted"),
    ],
)
async def test_an_error_names_the_fix_and_quotes_nothing(operator, bank, verb, arguments, advice):
    response = await operator.send_to(verb, **{"user_id": "ana"} | arguments)

    assert response.status_code == 422
    assert advice in response.json()["detail"] and "secret" not in response.text
    assert await bank.users() == []


@on_sqlite
@pytest.mark.parametrize(
    "body",
    [b"{", b"[]", b"null", b"\xff", b'{"text": "\\ud800"}', b'{"text": "a", "metadata": ' + b'{"a":' * 20_000],
    ids=range(6),
)
async def test_a_body_that_is_no_json_object_is_refused(bank, body):
    response = await holder_of(Grant("ana"), bank).post("/v1/remember", content=body, headers=JSON)

    assert response.status_code == 422


@on_sqlite
async def test_a_body_has_a_limit_whatever_length_it_declares(operator, bank):
    body = json.dumps({"user_id": "ana", "text": "Likes tea"}).encode().ljust(MEGABYTE)
    sent = []

    async def endless():
        while True:
            sent.append(b" " * 65_536)
            yield sent[-1]

    for content in (body + b" ", endless()):
        response = await operator.post("/v1/remember", content=content, headers=JSON)
        assert response.status_code == 413 and str(MEGABYTE) in response.json()["detail"]
    assert len(sent) == 17
    assert (await operator.post("/v1/remember", content=body, headers=JSON)).status_code == 200


@on_sqlite
@pytest.mark.parametrize("sent", [{}, {"content": "{}", "headers": {"content-type": "text/plain"}}])
async def test_what_another_site_can_post_changes_nothing(bank, sent):
    await bank.remember("ana", "Likes tea")

    assert (await holder_of(Grant("ana"), bank).post("/v1/erase", **sent)).status_code == 415
    assert await bank.users() == ["ana"]


@on_sqlite
async def test_it_is_mounted_under_a_prefix_and_an_async_authorize_may_read_the_body(bank):
    async def authorize(request):
        return Grant((await request.json())["user_id"])

    app = FastAPI()
    app.mount("/a/memory", memory_api(bank, authorize=authorize))
    caller = caller_of(app, "/a/memory")

    response = await caller.send_to("remember", user_id="ana", text="Likes tea")

    assert (response.json()["text"], response.headers["cache-control"]) == ("Likes tea", "no-store")
    assert (await caller.get("/openapi.json")).json()["servers"] == [{"url": "/a/memory"}]
    for wrong in (await caller.post("/v1/list"), await caller.get("/v1/recall")):
        assert wrong.status_code in (404, 405) and "POST /v1/VERB" in wrong.json()["detail"]
    assert (await caller.get("/healthz")).json() == {"status": "ok"}


def raising(error):
    def authorize(request):
        raise error

    return authorize


@on_sqlite
@pytest.mark.parametrize(
    ("authorize", "status"),
    [
        (lambda request: None, 401),
        (lambda request: "", 401),
        (lambda request: True, 500),
        (lambda request: "ana", 500),
        (lambda request: Grant, 500),
        (lambda request: Grant(request.headers.get("user")), 500),
        (lambda request: Grant(request.headers.get("user", "")), 500),
        (raising(ValueError("secret")), 500),
        (raising(HTTPException(429)), 429),
    ],
)
async def test_no_verb_works_without_a_grant(bank, caplog, authorize, status):
    await bank.record("ana", "t1", [Turn("user", "I like tea.")])
    caller = caller_of(memory_api(bank, authorize=authorize))
    paths = [path for path in (await caller.get("/openapi.json")).json()["paths"] if path != "/healthz"]

    responses = [await caller.post(path, json={"user_id": "ana"}) for path in paths]

    assert {response.status_code for response in responses} == {status}
    assert "secret" not in caplog.text + "".join(response.text for response in responses)
    assert await bank.users() == ["ana"]


@on_sqlite
@pytest.mark.parametrize("verb", ["memories", "export"])
async def test_an_outage_is_a_503_whose_reason_is_only_logged(open_bank, backend, monkeypatch, caplog, verb):
    async def down(*_, **__):
        raise StoreError("/srv/memory.db is locked")

    store = backend.store()
    bank = open_bank(store, worker=False)
    await bank.remember("ana", "Likes tea")
    with monkeypatch.context() as outage:
        for name in ("read", "scan", "commit"):
            outage.setattr(store, name, down)
        response = await holder_of(Grant("ana"), bank).send_to(verb)

    assert (response.status_code, "/srv" in response.text, "/srv" in caplog.text) == (503, False, True)


@on_sqlite
async def test_the_document_has_the_banks_arguments_and_words(operator):
    document = (await operator.get("/openapi.json")).json()
    recall, schemas = document["paths"]["/v1/recall"]["post"], document["components"]["schemas"]

    assert recall["description"].startswith("The block that a run would be handed")
    assert (recall["operationId"], recall["security"]) == ("recall", [{"HTTPBearer": []}])
    assert recall["requestBody"]["content"]["application/json"]["schema"]["$ref"].endswith("/RecallRequest")
    assert schemas["RecallRequest"]["required"] == ["query"]
    assert schemas["SearchRequest"]["properties"]["limit"]["default"] == 10


@on_sqlite
async def test_a_wrong_set_up_names_the_fix(bank, monkeypatch):
    with pytest.raises(TypeError, match="authorize must be a function"):
        memory_api(bank, authorize=Grant.operator())
    monkeypatch.setattr("cosmos_memory_provider.errors.find_spec", lambda name: None)
    with pytest.raises(ConfigurationError, match=r"cosmos-memory-provider\[api\]"):
        memory_api(bank, authorize=lambda request: None)
