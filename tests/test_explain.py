"""What each reply was handed, and who the audit log says was calling."""

from cosmos_memory_provider import Grant, Space, Turn
from doubles.fakes import call

from .api.callers import holder_of
from .console.sites import Visitor, operator_of, product_of
from .talk import agent_on, say, session_of

ACME = Space("acme: north")
LONG = (
    "The garden needs a lot of work before the summer comes around again. The kayak hangs in the boathouse by the lake."
    " Yesterday the neighbours painted their fence a very bright green. Nobody has fixed the squeaky gate for ages."
)


def shown(explanation):
    return {hit.id: (hit.text, hit.status, hit.why) for hit in explanation.hits}


async def test_a_reply_shows_what_it_was_handed_as_that_stands_now(bank, open_bank):
    texts = ["Lives in Porto", "Keeps bees", "Plays the oboe"]
    home, bees, oboe = [await bank.remember("ines", text) for text in texts]
    plan = await bank.remember(ACME, "The plan is Enterprise")
    agent, _ = agent_on(bank, "Hello.", spaces=[ACME])
    await agent.run("What is the plan?", session=session_of("ines", "chat"))
    await bank.correct("ines", home.id, "Lives in Braga")
    await bank.forget("ines", bees.id)

    [reply] = await open_bank().explain("ines", "chat")
    assert (await bank.get("ines", reply.turn_id)).text == "Hello."
    assert shown(reply) == {
        home.id: ("Lives in Porto", "superseded", "corrected"),
        bees.id: ("", "retracted", "gone: it was forgotten or has expired"),
        oboe.id: ("Plays the oboe", "active", ""),
        plan.id: ("The plan is Enterprise", "active", "space acme: north"),
    }
    assert await bank.explain("omar", "chat") == await bank.explain("ines", "other") == []


async def test_what_a_tool_found_counts(bank):
    async def after_the_recall(messages):
        await bank.remember("ines", "Hiked in Tyrol", subjects=["Trips"])
        return call("memory_list", subject="Trips")

    agent, _ = agent_on(bank, after_the_recall, "Once.", tools=True)
    await agent.run("How often did I travel?", session=session_of("ines", "chat"))
    assert [hit.text for hit in (await bank.explain("ines", "chat"))[0].hits] == ["Hiked in Tyrol"]
    assert {(e.caller, e.thread_id) for e in await bank.audit("ines") if e.action == "list"} == {("agent", "chat")}


async def test_an_excerpt_has_only_the_sentences_that_were_shown_until_it_changes(bank, open_bank):
    await say(bank, f"{LONG} I live in Lisbon.")
    agent, client = agent_on(bank)
    await agent.run("Where does the kayak hang, in the boathouse?", session=session_of("ines", "chat"))
    [excerpt] = (hit for hit in (await bank.explain("ines", "chat"))[0].hits if "kayak" in hit.text)
    assert excerpt.text in client.block and "squeaky" not in excerpt.text and not excerpt.why

    [home] = (memory for memory in await bank.memories("ines") if "Lisbon" in memory.text)
    await bank.forget("ines", home.id)
    text, _, why = shown((await bank.explain("ines", "chat"))[0])[excerpt.id]
    assert "Lisbon" not in text and why.startswith("changed since")


async def test_a_recorded_reply_was_handed_what_was_recalled_for_its_thread(bank, open_bank):
    bees, plan = await bank.remember("ines", "Keeps bees"), await bank.remember(ACME, "The plan is Enterprise")
    async with holder_of(Grant.operator(), open_bank()) as elsewhere:
        await bank.recall("ines", "plan", thread_id="chat", spaces=[ACME])
        await bank.flush()
        turns = [{"role": "user", "text": "Plan?"}, {"role": "assistant", "text": "A big one."}]
        await elsewhere.call("record", user_id="ines", thread_id="chat", turns=turns)
        await bank.recall("ines", "bees", thread_id="another")
        await bank.record("ines", "chat", [Turn("user", "Thanks"), Turn("assistant", "Welcome.")])
        first, second = await elsewhere.call("explain", user_id="ines", thread_id="chat")
    assert {hit["id"] for hit in first["hits"]} == {bees.id, plan.id} and second["hits"] == []


async def test_an_end_user_never_sees_a_space_through_it(bank):
    await bank.remember("ines", "Keeps bees")
    await bank.remember(ACME, "The plan is Enterprise")
    await agent_on(bank, spaces=[ACME])[0].run("What is the plan?", session=session_of("ines", "chat"))
    over_http = await holder_of(Grant("ines", spaces=[ACME]), bank).send_to("explain", thread_id="chat")
    user, operator = Visitor(product_of(bank), user="ines"), await operator_of(bank)
    for response in (over_http, await user.get("/me/why?thread=chat"), await user.get("/me/thread?id=chat")):
        assert "Keeps bees" in response.text and "Enterprise" not in response.text and "acme" not in response.text
    assert "Enterprise" in (await operator.get("/users/ines/why?thread=chat")).text
    assert (await Visitor(product_of(bank), user="omar").get("/me/why?thread=chat")).status_code == 404
    assert (await user.get("/me/why?thread=chat&turn=t0")).status_code == 404


async def test_nor_its_name_or_ids_in_their_export_or_audit_log(bank):
    own, shared = await bank.remember("ines", "Keeps bees"), await bank.remember(ACME, "The plan is Enterprise")
    agent, _ = agent_on(bank, call("memory_search", query="plan"), "OK.", spaces=[ACME], tools=True)
    await agent.run("What is the plan?", session=session_of("ines", "chat"))
    await bank.explain("ines", "chat")
    caller, user = holder_of(Grant("ines"), bank), Visitor(product_of(bank), user="ines")
    for page in ("export", "audit"):
        for response in (await caller.send_to(page), await user.get(f"/me/{page}")):
            assert own.id in response.text and shared.id not in response.text and "acme" not in response.text
        assert shared.id in (await holder_of(Grant.operator(), bank).send_to(page, user_id="ines")).text

    copy = bank.in_namespace("copy")
    await copy.load(await caller.call("export"))
    assert [(hit.id, hit.why) for hit in (await copy.explain("ines", "chat"))[0].hits] == [(own.id, "")]


async def test_events_name_their_caller_and_their_thread_unless_it_is_private(bank):
    await say(bank, "I live in Lisbon.")
    await agent_on(bank)[0].run("Hello", session=session_of("ines", "chat"))
    await agent_on(bank, record=False)[0].run("Hello", session=session_of("ines", "private"))
    await bank.recall("ines", "home", thread_id="own")
    await holder_of(Grant("ines"), bank).call("search", query="Lisbon")
    await (await operator_of(bank)).submit("/users/ines/recall", query="Lisbon")
    await Visitor(product_of(bank), user="ines").submit("/me/search", query="Lisbon")
    assert [(event.action, event.caller, event.thread_id) for event in await bank.audit("ines")] == [
        ("learned", "background", "t1"),
        ("recall", "agent", "chat"),
        ("recall", "agent", None),
        ("recall", "app", "own"),
        ("search", "http", None),
        ("recall", "console", None),
        ("search", "pages", None),
    ]


async def test_a_forgotten_thread_leaves_the_audit_log(bank, open_bank, backend):
    await bank.remember("ines", "Keeps bees")
    await agent_on(bank)[0].run("I live in Lisbon.", session=session_of("ines", "my-divorce"))
    await bank.flush()
    await bank.explain("ines", "my-divorce")  # its event still waits in this process
    await open_bank().forget_thread("ines", "my-divorce")
    await bank.explain("ines", "my-divorce")
    assert {"recall", "explain"} <= {event.action for event in await bank.audit("ines")}
    assert "divorce" not in backend.dump()
