"""Tags and filters: what an agent may see, by every route, and what it must still see."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest

from cosmos_memory_provider import ChatExtractor, Filter, Policy, Proposal, RuleExtractor, Turn
from cosmos_memory_provider._util.warning import warn_once
from doubles.fakes import ScriptedClient, ScriptedExtractor, call

from ..marks import on_sqlite
from ..talk import agent_on, say, session_of

TAGS = {"health": "illness, medicine, disability"}
NO_HEALTH = Filter(exclude_tags=["health"])
SAID = "i have epilepsy btw. and we pay by direct debit"
EPILEPSY = Proposal("Has epilepsy.", quote="i have epilepsy", tags=["Health", "made-up"], essential=True)
DEBIT = Proposal("Pays by direct debit.", quote="we pay by direct debit")


@pytest.fixture
def desk(open_bank):
    extractor = ScriptedExtractor(EPILEPSY, DEBIT, summary="The user has epilepsy and pays by direct debit.")
    return open_bank(extractor=extractor, policy=Policy(tags=TAGS))


async def seen(bank, where, query="epilepsy direct debit"):
    """All that an agent with this filter gets: its block, and what its search tool finds."""
    agent, client = agent_on(
        bank, call("memory_search", query=query, past=True), where=where, tools=True, read_only=True
    )
    response = await agent.run(query, session=session_of("ines"))
    results = [str(content.result) for message in response.messages for content in message.contents]
    hits = [
        hit.text for mode in ("vector", "keyword") for hit in await bank.search("ines", query, mode=mode, where=where)
    ]
    listed = [memory.text for memory in await bank.memories("ines", status=None, where=where)]
    return "\n".join([client.block, *results, *hits, *listed]).lower()


async def test_an_excluded_tag_hides_the_memory_its_turn_and_its_summary(desk):
    await say(desk, SAID, "Noted: epilepsy, and direct debit.")

    assert [(each.text, each.tags) for each in await desk.memories("ines")] == [
        ("Has epilepsy.", ("health",)),
        ("Pays by direct debit.", ()),
    ]
    assert "epilepsy" in await seen(desk, Filter())
    assert "pays by direct debit" in (billing := await seen(desk, NO_HEALTH))
    assert "epilepsy" not in billing


@pytest.mark.parametrize("learned", [True, False], ids=["learned", "pending"])
async def test_it_fails_closed_for_a_reader_whose_policy_lacks_the_tag(open_bank, learned):
    await say(open_bank(), "I take lamotrigine for my epilepsy.", thread="before the tag existed")
    app = open_bank(extractor=ScriptedExtractor(EPILEPSY, DEBIT), policy=Policy(tags=TAGS), worker=learned)
    await app.record("ines", "t2", [Turn("user", SAID)])
    await app.flush()
    await app.remember("ines", "Invoices go to the Leeds office.")
    reader = open_bank(worker=False)

    block = (await reader.recall("ines", "epilepsy lamotrigine debit invoices", where=NO_HEALTH)).text
    assert "epilepsy" not in block
    assert "Leeds" in block
    assert ("direct debit" in block) == learned


async def test_an_extractor_that_cannot_classify_vouches_for_nothing(open_bank):
    bank = open_bank(policy=Policy(tags=TAGS))
    await say(bank, "I have epilepsy.")
    [memory] = await bank.memories("ines")
    await bank.correct("ines", memory.id, "I have focal epilepsy.")

    assert "epilepsy" not in await seen(bank, NO_HEALTH)


async def test_a_correction_inherits_its_tags_and_the_past_obeys_the_filter(desk):
    await say(desk, SAID)
    corrected = await desk.correct("ines", (await desk.memories("ines"))[0].id, "Has focal epilepsy.")
    await desk.remember("ines", "Epilepsy nurse: Ola", key="nurse", tags=["health"])
    await desk.remember("ines", "Epilepsy nurse: Bea", key="nurse", tags=["health"])

    assert corrected.tags == ("health",)
    assert "ola" in await seen(desk, Filter(), "who was my epilepsy nurse before?")
    assert "epilepsy" not in await seen(desk, NO_HEALTH, "who was my epilepsy nurse before?")


async def test_the_forget_tool_reaches_only_what_the_agent_may_see(desk):
    await say(desk, SAID)
    hidden, _ = await desk.memories("ines")
    agent, _ = agent_on(desk, call("memory_forget", item_id=hidden.id), where=NO_HEALTH, tools=True)
    session = session_of("ines")
    [request] = (await agent.run("drop that one", session=session)).user_input_requests
    response = await agent.run(request.to_function_approval_response(True), session=session)

    assert "no such item" in response.messages[0].contents[0].result
    assert hidden in await desk.memories("ines")


async def test_the_remember_tool_cannot_confirm_a_guess_about_hidden_turns(desk):
    await say(desk, SAID)
    agent, _ = agent_on(desk, call("memory_remember", text="i have epilepsy"), where=NO_HEALTH, tools=True)
    response = await agent.run("about my bill", session=session_of("ines", "t1"))

    assert response.messages[1].contents[0].result.startswith("Not kept")


async def test_the_apps_tags_follow_a_run_and_leave_other_excerpts_alone(open_bank):
    bank = open_bank(extractor=ScriptedExtractor(Proposal("Deploys on Fridays.", quote="we deploy on fridays")))
    agent, _ = agent_on(bank, record_tags=lambda session: [session.state["project"]])
    session = session_of("ines", "t1")
    for project, text in (("atlas", "we deploy on fridays, sadly"), ("borealis", "the deploy script is in bash")):
        session.state["project"] = project
        await agent.run(text, session=session)
    await bank.flush()

    atlas, other = (
        await seen(bank, Filter(tags=["atlas"]), "deploy"),
        await seen(bank, Filter(exclude_tags=["atlas"]), "deploy"),
    )
    assert ("fridays" in atlas, "bash" in atlas) == (True, False)
    assert ("fridays" in other, "bash" in other) == (False, True)


async def test_a_summary_needs_the_tag_on_every_turn_of_its_thread(open_bank):
    bank = open_bank(extractor=ScriptedExtractor(summary=lambda batch: f"They talked about {batch.turns[0].text}."))
    await bank.record("ines", "whole", [Turn("user", "kilns")], tags=["atlas"])
    await bank.record("ines", "mixed", [Turn("user", "glazes")])
    await bank.record("ines", "mixed", [Turn("user", "clay")], tags=["atlas"])
    await bank.flush()

    hits = await bank.search("ines", "talked about", where=Filter(tags=["atlas"], kinds=["summary"]))
    assert [hit.thread_id for hit in hits] == ["whole"]


async def test_a_filter_is_applied_before_any_limit(bank):
    await bank.remember("ines", "The invoice is paid from the Oslo account.", tags=["billing"])
    rows = [each async for each in bank.export("ines") if each["type"] == "memory"]
    crowd = [rows[0] | {"id": f"mz{n}", "text": f"Invoice {n} query.", "tags": [], "mentions": 9} for n in range(250)]
    await bank.load(crowd)
    where = Filter(tags=["billing"])

    assert [hit.text for hit in await bank.search("ines", "invoice query", limit=1, where=where)] == [rows[0]["text"]]
    assert "Oslo" in (await bank.recall("ines", "hello", where=where)).text
    assert len(await bank.memories("ines", limit=1, newest_first=True, where=where)) == 1


async def test_kinds_and_dates(bank, clock):
    began = clock.now
    await bank.remember("ines", "Tea, no sugar.")
    clock.advance(days=2)
    await bank.remember("ines", "Keep answers about tea short.", kind="procedural")
    await say(bank, "which tea keeps best?")

    async def found(**fields):
        return {hit.kind for hit in await bank.search("ines", "tea", where=Filter(**fields))}

    assert await found(kinds=["fact"]) == await found(until=clock.now) == {"fact"}
    assert await found(kinds=["procedural", "turn"]) == {"procedural", "turn"}
    assert await found(since=began + timedelta(days=2), kinds=["fact", "procedural"]) == {"procedural"}


async def test_a_chat_model_is_offered_the_tags_and_must_use_the_field(open_bank):
    item = {"quote": "i have epilepsy", "text": "Has epilepsy.", "kind": "fact"}
    answers = [json.dumps({"memories": [each], "summary": ""}) for each in (item, item | {"tags": ["health"]})]
    client = ScriptedClient(*answers, json.dumps({"verdicts": [{"id": 1, "keep": True}]}))
    await say(open_bank(extractor=ChatExtractor(client), policy=Policy(tags=TAGS)), SAID)

    assert TAGS["health"] in client.requests[0][0].text
    assert "tags" in json.dumps(client.options[0]["response_format"])
    assert [each.tags for each in await open_bank().memories("ines")] == [("health",)]


async def test_another_process_classifies_as_the_app_would(open_bank):
    await open_bank(policy=Policy(tags=TAGS), worker=False).record("ines", "t1", [Turn("user", SAID)])
    worker = open_bank(extractor=ScriptedExtractor(EPILEPSY, DEBIT))
    await worker.sweep()

    assert [each.text for each in await worker.memories("ines", where=NO_HEALTH)] == [DEBIT.text]


@on_sqlite
@pytest.mark.parametrize("where", [lambda session: None, lambda session: "health", lambda session: 1 / 0])
async def test_a_where_function_that_gives_no_filter_stops_the_run(bank, where):
    agent, client = agent_on(bank, where=where)

    with pytest.raises(Exception, match=r"where|division"):
        await agent.run("hi", session=session_of("ines"))
    assert client.requests == []


@pytest.mark.parametrize(
    ("make", "fix"),
    [
        (lambda: Filter(tags="billing"), "must be a list"),
        (lambda: Filter(exclude_tags=["health "]), "no space"),
        (lambda: Filter(tags=map(str, range(10**9))), "at most 32"),
        (lambda: Filter(kinds=["facts"]), "'fact'"),
        (lambda: Policy(tags=["health"]), "names and descriptions"),
    ],
)
def test_a_bad_argument_names_the_fix(make, fix):
    with pytest.raises((TypeError, ValueError), match=fix):
        make()


@pytest.mark.parametrize("move", ["merge", "load"])
async def test_words_that_were_never_classified_stay_closed_when_they_move(open_bank, move):
    app = open_bank(extractor=ScriptedExtractor(summary="They asked about epilepsy."), policy=Policy(tags=TAGS))
    await say(app, "does my epilepsy get me a discount? i had a seizure on monday", user="guest")
    reader = open_bank(worker=False)
    if move == "merge":
        await reader.merge("guest", "ines")
    else:
        await reader.load([each | {"user_id": "ines"} async for each in app.export("guest")])

    assert "epilepsy" in await seen(reader, Filter())
    assert "epilepsy" not in await seen(reader, NO_HEALTH)


@pytest.mark.parametrize("question", ["and what about that?", "where did we leave off?", "what did i use to have?"])
async def test_a_session_that_triage_began_gives_billing_nothing_more(desk, question):
    await say(desk, SAID, "Noted: epilepsy.")
    triage, told = agent_on(desk, call("memory_remember", text="My epilepsy is worse at night."), tools=True)
    await triage.run("remember my epilepsy is worse at night", session=(began := session_of("ines")))
    (session := session_of("ines")).state["cosmos_memory"] = began.state["cosmos_memory"]
    billing, client = agent_on(desk, where=NO_HEALTH)
    await billing.run(question, session=session)

    assert "epilepsy" in told.block
    assert "direct debit" in client.block
    assert "epilepsy" not in client.block


@pytest.mark.parametrize(
    ("tags", "warnings"), [(["Health"], 1), (["helth"], 1), (["legal"], 0), (["health", "wealth"], 0)]
)
async def test_a_misspelt_exclusion_is_warned_of_once(desk, caplog, tags, warnings):
    warn_once.cache_clear()
    for _ in range(2):
        await desk.recall("ines", "hi", where=Filter(exclude_tags=tags))

    assert caplog.text.count("does not hide 'health'") == warnings


@pytest.mark.parametrize("tagged", [False, True])
async def test_only_an_extractor_that_says_it_has_tagged_is_trusted_to_have(open_bank, tagged):
    class Wrapper:
        async def extract(self, batch):
            return replace(await RuleExtractor().extract(batch), tagged=tagged)

    bank = open_bank(extractor=Wrapper(), policy=Policy(tags=TAGS))
    await say(bank, "I have diabetes.")

    assert ("diabetes" in (await bank.recall("ines", "diabetes", where=Filter(exclude_tags=["health"]))).text) == tagged
