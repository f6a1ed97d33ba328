"""A grant reaches what it names, and nothing else."""

from datetime import timedelta

import pytest

from cosmos_memory_provider import Filter, Grant, Policy, Proposal, Space, Turn
from cosmos_memory_provider.api.verbs import VERBS
from doubles.fakes import ScriptedExtractor

from ..console.sites import DANGEROUS
from ..marks import on_sqlite
from .callers import holder_of, texts

ACME = Space("acme")
CHANGES = {"record", "remember", "correct", "forget", "forget_thread", "erase", "restore", "pin", "merge"}
CHANGES |= {"rename_subject"}
READS_SPACES = {"search", "memories", "subjects", "profile", "get"}


def calls(memory_id):
    """Every verb, with the arguments that it needs apart from whose memory it is."""
    values = {"query": "tea", "text": "Likes coffee", "thread_id": "t1", "item_id": memory_id, "memory_id": memory_id}
    values |= {"turns": [{"role": "user", "text": "I like coffee."}], "from_user_id": "ben", "into_user_id": "ana"}
    values |= {"name": "Tea", "into": "Drinks"}
    for verb in VERBS:
        fields = verb.body.model_fields
        yield verb.name, fields, {name: values[name] for name, field in fields.items() if field.is_required()}


async def held(bank, owner):
    await bank.flush()
    return [record async for record in bank.export(owner) if record["type"] != "audit"]


async def test_a_users_grant_reaches_no_other_user_tenant_or_space(bank):
    others = [(bank, "ben"), (bank, ACME), (bank, Space("ana")), (bank.in_namespace("other"), "ana")]
    ways = [{"user_id": "ben"}, {"space": "acme"}, {"space": "ana"}, {"namespace": "other"}]
    ana = holder_of(Grant("ana"), bank)

    for (tenant, owner), way in zip(others, ways, strict=True):
        memory = await tenant.remember(owner, "Likes secret tea")
        before = await held(tenant, owner)
        for verb, fields, arguments in calls(memory.id):
            named = await ana.send_to(verb, **arguments, **way)
            assert named.status_code in ((403,) if way.keys() <= fields.keys() else (403, 422)), verb
            assert "secret" not in named.text + (await ana.send_to(verb, **arguments)).text, verb
        assert await held(tenant, owner) == before
    assert await ana.status_of("recall", query="tea", spaces=["acme"]) == 403


async def test_a_named_space_is_only_read_and_only_as_it_stands(bank):
    old = await bank.remember(ACME, "The tea is in Cork")
    new = await bank.correct(ACME, old.id, "The tea is in Graz")
    quarantined = await bank.remember(ACME, DANGEROUS)
    before, ana = await held(bank, ACME), holder_of(Grant("ana", spaces=[ACME]), bank)

    allowed = {verb for verb, _, given in calls(new.id) if await ana.status_of(verb, space="acme", **given) == 200}

    assert allowed == READS_SPACES
    assert texts((await ana.call("recall", query="tea", spaces=["acme"]))["hits"]) == [new.text]
    assert await ana.status_of("recall", query="tea", spaces=["acme", "other"]) == 403
    assert texts(await ana.call("memories", space="acme")) == [new.text]
    for status in (None, "quarantined", "superseded", "retracted"):
        assert await ana.status_of("memories", space="acme", status=status) == 403
    assert await ana.status_of("search", space="acme", query="tea", past=True) == 403
    assert [await ana.call("get", space="acme", item_id=memory.id) for memory in (old, quarantined)] == [None, None]
    assert await ana.call("forget", item_id=new.id) is False
    assert await held(bank, ACME) == before


@pytest.mark.parametrize("grant", [Grant("ana", read_only=True), Grant.operator(read_only=True)])
async def test_a_read_only_grant_changes_nothing(bank, grant):
    await bank.record("ana", "t1", [Turn("user", "Hello.")])
    memory = await bank.remember("ana", "Likes tea")
    before, caller = await held(bank, "ana"), holder_of(grant, bank)

    for verb, fields, arguments in calls(memory.id):
        status = await caller.status_of(verb, **arguments, **{"user_id": "ana"} if "user_id" in fields else {})
        is_operators = "user_id" not in fields and grant.user_id
        assert status == (403 if verb in CHANGES or is_operators else 200), verb
    assert await held(bank, "ana") == before


@on_sqlite
@pytest.mark.parametrize("missing", [{}, {"user_id": None}, {"user_id": ""}])
async def test_a_missing_id_never_means_everyone(bank, missing):
    memory, operator = await bank.remember("ana", "Likes tea"), holder_of(Grant.operator(), bank)

    for verb, fields, arguments in calls(memory.id):
        if "user_id" in fields:
            response = await operator.send_to(verb, **arguments, **missing)
            assert response.status_code == 422 and "user_id" in response.text, verb


@on_sqlite
@pytest.mark.parametrize(
    ("grant", "named", "reached"),
    [
        (Grant("ana"), None, "own"),
        (Grant("ana"), "own", "own"),
        (Grant("ana"), "default", 403),
        (Grant("ana", namespace="a"), None, "a"),
        (Grant("ana", namespace="a"), "own", 403),
        (Grant.operator(), None, "own"),
        (Grant.operator(), "a", 403),
        (Grant.operator(), "", 403),
        (Grant.operator(namespaces=["a"]), None, "a"),
        (Grant.operator(namespaces=["a"]), "own", 403),
        (Grant.operator(namespaces=["a", "b"]), "b", "b"),
        (Grant.operator(namespaces=["a", "b"]), None, 422),
        (Grant.operator(namespaces=["a", "own"]), None, "own"),
        (Grant.operator(namespaces=[]), None, 403),
    ],
)
async def test_a_request_is_for_a_namespace_that_its_grant_covers(open_bank, grant, named, reached):
    bank = open_bank(namespace="own")

    status = await holder_of(grant, bank).status_of("remember", user_id="ana", text="Likes tea", namespace=named)

    written = [name for name in ("own", "default", "a", "b") if await bank.in_namespace(name).users()]
    assert (status, written) == ((reached, []) if isinstance(reached, int) else (200, [reached]))


@on_sqlite
@pytest.mark.parametrize(
    "power",
    [
        {"key": "plan"},
        {"tags": ["billing"]},
        {"metadata": {}},
        {"pinned": True},
        {"confidence": 0},
        {"at": "2030-01-01T00:00:00Z"},
        {"expires_at": "2099-01-01T00:00:00Z"},
    ],
)
async def test_a_user_has_none_of_the_operators_arguments(bank, power):
    response = await holder_of(Grant("ana"), bank).send_to("remember", text="Plan: Pro", **power)

    assert response.status_code == 403 and response.json()["detail"].startswith(*power)
    assert await bank.users() == []


@on_sqlite
async def test_a_user_may_send_the_defaults_as_a_generated_client_does(bank):
    ana, turns = holder_of(Grant("ana"), bank), [{"role": "user", "text": "Hello."}]

    assert await ana.status_of("remember", text="Likes tea", key=None, tags=[], pinned=False, confidence=1) == 200
    assert await ana.status_of("record", thread_id="t1", turns=turns, tags=[]) == 200
    assert await ana.status_of("record", thread_id="t1", turns=turns, tags=["billing"]) == 403


async def test_a_user_cannot_date_a_turn_in_the_future(bank, clock):
    turns = [{"role": "user", "text": "I live in Graz.", "at": "2099-01-01T00:00:00Z"}]

    await holder_of(Grant("ana"), bank).call("record", thread_id="t1", turns=turns)

    assert [thread.at for thread in await bank.threads("ana")] == [clock.now]


async def test_only_an_operator_releases_from_quarantine(bank):
    ana = holder_of(Grant("ana"), bank)
    memory = await ana.call("remember", text=DANGEROUS, kind="procedural")

    assert await ana.status_of("restore", memory_id=memory["id"]) == 403
    assert await ana.status_of("pin", memory_id=memory["id"]) == 403
    assert await ana.status_of("correct", memory_id=memory["id"], text="Likes tea") == 422
    assert (await ana.call("remember", text=DANGEROUS))["status"] == "quarantined"
    assert (await ana.call("memories"), await ana.call("search", query=DANGEROUS, past=True)) == ([], [])
    assert texts(await ana.call("memories", status="quarantined")) == [DANGEROUS]

    released = await holder_of(Grant.operator(), bank).call("restore", user_id="ana", memory_id=memory["id"])
    assert released["status"] == "active"


async def test_a_user_cannot_change_replace_or_prolong_a_key_that_the_app_set(open_bank, clock):
    upgrade = Proposal("Plan: Pro", quote="Plan: Pro", replaces=["Plan: Trial"])
    bank = open_bank(extractor=ScriptedExtractor(upgrade))
    plan = await bank.remember("ana", "Plan: Trial", key="plan", expires_at=clock.now + timedelta(days=3))
    ana = holder_of(Grant("ana"), bank)
    clock.advance(days=1)

    assert await ana.status_of("correct", memory_id=plan.id, text="Plan: Pro") == 403
    for text in ("Plan: Pro", "plan: trial"):
        await ana.call("remember", text=text)
        await ana.call("correct", memory_id=(await ana.call("remember", text="Likes tea"))["id"], text=text)
        await bank.flush()

    kept = (await bank.profile("ana"))["plan"]
    assert (kept.id, kept.text, kept.expires_at) == (plan.id, plan.text, plan.expires_at)


async def test_what_a_user_remembers_does_not_count_as_classified_by_the_app(open_bank):
    bank = open_bank(policy=Policy(tags={"health": "illness, medicine"}))
    await holder_of(Grant("ana"), bank).call("remember", text="Has diabetes")
    await holder_of(Grant.operator(), bank).call("remember", user_id="ana", text="Likes tea")

    assert [memory.text for memory in await bank.memories("ana", where=Filter(exclude_tags=["health"]))] == [
        "Likes tea"
    ]


async def test_a_user_never_sees_the_apps_metadata(bank):
    memory = await bank.remember("ana", "Likes tea", metadata={"note": "secret"})
    await bank.remember(ACME, "The tea is free", key="type", metadata={"note": "secret"})
    ana = holder_of(Grant("ana", spaces=["acme"]), bank)

    answers = [
        await ana.call("memories"),
        await ana.call("memories", space="acme"),
        await ana.call("profile", space="acme"),
        await ana.call("get", item_id=memory.id),
        await ana.call("remember", text="Likes tea"),
        await ana.call("correct", memory_id=memory.id, text="Likes green tea"),
        await ana.call("export"),
    ]

    assert all("tea" in str(answer) and "secret" not in str(answer) for answer in answers)
    assert (await bank.memories("ana"))[0].metadata == {"note": "secret"}


@pytest.mark.parametrize(
    "make",
    [
        lambda: Grant(None),
        lambda: Grant(""),
        lambda: Grant(ACME),
        lambda: Grant("ana", namespace=""),
        lambda: Grant("ana", spaces="acme"),
        lambda: Grant.operator(namespaces="acme"),
        lambda: Grant.operator(namespaces=[None]),
    ],
)
def test_a_grant_that_makes_no_sense_is_refused(make):
    with pytest.raises((TypeError, ValueError), match="must"):
        make()
