"""From a real agent's runs to the guidelines in a later request, on both stores."""

import asyncio
import json
from datetime import timedelta

import pytest
from agent_framework import Agent, Message, tool

from cosmos_memory_provider import (
    CosmosMemoryContextProvider,
    GuidelineProvider,
    MissingUserError,
    Playbook,
    Policy,
    StoreError,
)
from doubles.fakes import ScriptedClient, StoringClient, call

from ..marks import on_cosmos, on_sqlite
from ..talk import session_of, texts
from .teaching import (
    ADVICE,
    TASK,
    Reviewer,
    agent_with,
    book_table,
    booking,
    handed,
    lines,
    messages_of,
    supports,
    teach,
    trajectories,
)


async def test_runs_of_two_users_teach_a_third(bank):
    reviewer = Reviewer(ADVICE)
    playbook = Playbook(bank, "host", chat_client=reviewer)
    for user in ("ines", "omar"):
        agent, _, provider = agent_with(playbook, *booking())
        session = session_of(user)
        await agent.run("Book a table for Friday.", session=session)
        assert await provider.report(session, success=True, feedback="It took two tries.")
    assert not reviewer.runs
    assert await bank.flush(10)

    for part in ("Book a table for Friday.", "must be in ISO format", "2026-03-06", "It is booked.", "success", "two"):
        assert part in reviewer.runs[0]
    [guideline] = await playbook.guidelines()
    assert (guideline.text, guideline.task, guideline.kind) == (ADVICE, TASK, "mistake")
    assert (guideline.support, guideline.users, guideline.shared, guideline.approved) == (2, 2, True, False)
    assert await handed(playbook) == [ADVICE]
    assert await Playbook.agent_ids(bank) == ["host"]
    assert await bank.users() == ["ines", "omar"]


async def test_a_streamed_run_is_captured(bank):
    agent, _, _ = agent_with(Playbook(bank, "host"), *booking())
    async for _ in agent.run("Book a table for Friday.", session=session_of("ines"), stream=True):
        pass
    await bank.flush(10)

    [run] = await trajectories(bank)
    assert [(bool(step["error"]), step["result"]) for step in run["steps"]] == [(True, ""), (False, "Booked.")]
    assert run["answer"] == "It is booked."


@pytest.mark.parametrize("client_type", [ScriptedClient, StoringClient])
async def test_a_run_with_an_approval_is_one_trajectory(bank, client_type):
    playbook = Playbook(bank, "host")
    await playbook.add(ADVICE, task=TASK)
    client = client_type(call("book_table", date="2026-03-06"), "It is booked.")
    agent, _, _ = agent_with(playbook, client=client, tools=[tool(book_table, approval_mode="always_require")])
    session = session_of("ines")
    [request] = (await agent.run("Book a table for a date.", session=session)).user_input_requests
    await agent.run(Message("user", [request.to_function_approval_response(True)]), session=session)
    await bank.flush(10)

    [run] = await trajectories(bank)
    assert (run["task"], [step["result"] for step in run["steps"]]) == ("Book a table for a date.", ["Booked."])
    if client_type is ScriptedClient:
        assert lines(client.requests[-1]) == [ADVICE]
        assert [message.role for message in client.requests[-1]] == ["user", "user", "assistant", "tool"]


async def test_a_crashed_run_can_be_handed_over(bank):
    reviewer = Reviewer(ADVICE)
    playbook = Playbook(bank, "host", chat_client=reviewer)
    agent, _, provider = agent_with(playbook, "Hello.", RuntimeError("the context is too long"))
    session = session_of("ines")
    await agent.run("Hi.", session=session)
    with pytest.raises(RuntimeError) as crash:
        await agent.run("Book a table.", session=session)

    assert not await provider.report(session, success=False)
    await playbook.learn("ines", ["Book a table."], error=crash.value)
    await bank.flush(10)

    [shown] = reviewer.runs  # the greeting cost no model call
    assert "RuntimeError: the context is too long" in shown
    assert "Outcome: failure" in shown


async def test_a_late_report_replaces_what_the_run_taught(bank):
    reviewer = Reviewer()
    reviewer.lessons = lambda run: [ADVICE, "Check the hours first." if "failure" in run else "Book without delay."]
    playbook = Playbook(bank, "host", chat_client=reviewer)
    await teach(bank, playbook, "ines", run_id="first")

    assert not await playbook.report("omar", "first", success=False)
    assert not await Playbook(bank, "other").report("ines", "first", success=False)
    assert await playbook.report("ines", "first", success=False)
    await bank.flush(10)

    assert await supports(playbook) == {ADVICE: 1, "Check the hours first.": 1}


async def test_a_report_during_learning_is_not_lost(bank):
    reviewer = Reviewer()
    reviewer.lessons = lambda run: ["Check the hours first." if "failure" in run else "Book without delay."]
    reviewer.gate.clear()
    playbook = Playbook(bank, "host", chat_client=reviewer)
    run_id = await playbook.learn("ines", messages_of())
    flushing = asyncio.create_task(bank.flush(10))
    await reviewer.called.wait()

    await playbook.report("ines", run_id, success=False)
    reviewer.gate.set()

    assert await flushing
    assert await supports(playbook) == {"Check the hours first.": 1}


async def test_support_counts_distinct_runs(bank):
    playbook = Playbook(bank, "host", chat_client=Reviewer(ADVICE, ADVICE.lower(), f"Always {ADVICE.lower()}"))
    await teach(bank, playbook, "ines", "ines", run_id="same")
    await teach(bank, playbook, "ines")
    await playbook.consolidate()

    assert list((await supports(playbook)).values()) == [2]


async def test_other_processes_learn_what_one_stored_and_each_run_once(open_bank):
    web, idle = open_bank(worker=False), Reviewer(ADVICE)
    await teach(web, Playbook(web, "host", chat_client=idle), "ines", "omar", "zoe")
    await web.close()
    reviewer, workers = Reviewer(ADVICE), [open_bank(), open_bank()]
    playbooks = [Playbook(each, "host", chat_client=reviewer) for each in workers]

    assert all(await asyncio.gather(*(each.flush(10) for each in workers)))

    assert (len(idle.runs), len(reviewer.runs)) == (0, 3)
    assert await supports(playbooks[0]) == {ADVICE: 3}


async def test_the_claim_of_a_learner_that_stalled_runs_out(open_bank, clock):
    stalled, first, second = Reviewer(ADVICE), open_bank(), open_bank()
    stalled.gate.clear()
    await Playbook(first, "host", chat_client=stalled).learn("ines", messages_of())
    assert not await first.flush(0.01)
    await stalled.called.wait()

    clock.advance(minutes=1)
    playbook = Playbook(second, "host", chat_client=Reviewer("Check the hours first."))
    assert await second.flush(10)
    stalled.gate.set()
    assert await first.flush(10)

    assert await supports(playbook) == {"Check the hours first.": 1}


async def test_a_model_outage_is_retried_and_a_garbled_answer_is_not(bank):
    reviewer = Reviewer(ADVICE)
    playbook = Playbook(bank, "host", chat_client=reviewer)
    reviewer.error = ConnectionError()
    await playbook.learn("ines", messages_of())
    await bank.sweep()
    assert not await playbook.guidelines()

    reviewer.error = None
    assert await bank.flush(10)
    reviewer.error = "I have no idea."
    await teach(bank, playbook, "omar")

    assert await supports(playbook) == {ADVICE: 1}


async def test_closing_learns_what_is_pending(open_bank):
    async with open_bank() as bank:
        agent, _, _ = agent_with(Playbook(bank, "host", chat_client=Reviewer(ADVICE)), *booking())
        await agent.run("Book a table.", session=session_of("ines"))

    assert await supports(Playbook(open_bank(), "host")) == {ADVICE: 1}


async def test_agents_and_namespaces_have_their_own_playbooks(open_bank):
    bank, elsewhere = open_bank(), open_bank(namespace="other")
    reviewer = Reviewer(ADVICE)
    Playbook(elsewhere, "host", chat_client=reviewer)
    Playbook(bank, "cook", chat_client=reviewer)
    await Playbook(bank, "host").add(ADVICE, task=TASK, support=3)
    await teach(bank, Playbook(bank, "host"), "ines")
    await elsewhere.flush(10)

    assert not reviewer.runs
    assert await handed(Playbook(bank, "cook")) == await handed(Playbook(elsewhere, "host")) == []
    assert await Playbook.agent_ids(elsewhere) == []


async def test_trajectories_expire_like_turns(open_bank, clock):
    bank = open_bank(policy=Policy(turn_ttl=timedelta(days=1)))
    playbook = Playbook(bank, "host", chat_client=Reviewer(ADVICE))
    await teach(bank, playbook, "ines", run_id="first")
    clock.advance(days=2)

    assert await trajectories(bank) == []
    assert not await playbook.report("ines", "first", success=True)
    assert await supports(playbook) == {ADVICE: 1}


async def test_a_huge_run_keeps_its_start_and_end(bank):
    steps = [part for n in range(200) for part in messages_of(arguments={"n": n}, result="é\ud800 " * 9000)[1:]]
    await Playbook(bank, "host").learn("ines", ["Start " + "x " * 50_000 + "end", *steps])

    [run] = await trajectories(bank)
    assert (run["task"][:5], run["task"][-3:]) == ("Start", "end")
    assert [run["steps"][at]["arguments"] for at in (0, -1)] == ['{"n": 0}', '{"n": 199}']
    assert len(str(run)) < 60_000


async def test_exported_trajectories_load_and_are_learned(open_bank):
    source, target = open_bank(), open_bank(namespace="new")
    await teach(source, Playbook(source, "host"), "ines")

    await target.load(source.export("ines"))
    playbook = Playbook(target, "host", chat_client=Reviewer(ADVICE))
    await target.flush(10)

    assert await supports(playbook) == {ADVICE: 1}


async def test_users_are_found_by_the_common_rule(bank):
    playbook = Playbook(bank, "host")
    await playbook.add(ADVICE, task=TASK, support=3)
    agent, client, _ = agent_with(playbook)
    with pytest.raises(MissingUserError):
        await agent.run("Hello.")
    assert not client.requests

    agent, client, _ = agent_with(playbook, on_missing_user="skip")
    await agent.run("Hello.")
    await bank.flush(10)
    assert lines(client.requests[0]) == [ADVICE]
    assert await bank.users() == []


async def test_memory_never_takes_a_guideline_for_the_users_words(bank):
    playbook = Playbook(bank, "host")
    await playbook.add("I prefer window seats.", task=TASK, support=3)
    client = ScriptedClient()
    agent = Agent(client, context_providers=[GuidelineProvider(playbook), CosmosMemoryContextProvider(bank=bank)])
    await agent.run("Hello.", session=session_of("ines"))
    await agent.run([client.requests[0][0].text, "Hello again."], session=session_of("ines"))
    await bank.flush(10)

    assert await texts(bank) == []
    assert {run["task"] for run in await trajectories(bank)} == {"Hello.", "Hello again."}


@on_cosmos
async def test_an_outage_costs_the_guidelines_but_neither_the_answer_nor_the_run(open_bank, backend):
    bank = open_bank(policy=Policy(timeout=0.3))
    playbook = Playbook(bank, "host")
    await playbook.add(ADVICE, task=TASK, support=3)
    strict, _, _ = agent_with(Playbook(open_bank(policy=Policy(timeout=0.3, on_outage="raise")), "host"))
    agent, client, _ = agent_with(playbook, "Hello.")
    backend.cosmos.fail(503, times=None)

    assert (await agent.run("Hi.", session=session_of("ines"))).text == "Hello."
    assert lines(client.requests[0]) == []
    with pytest.raises(StoreError):
        await strict.run("Hi.", session=session_of("ines"))

    backend.cosmos.heal()
    assert await bank.flush(20)
    assert len(await trajectories(bank)) == 1


@on_sqlite
@pytest.mark.parametrize(
    ("name", "attempt"),
    [
        ("bank", lambda bank, _: Playbook("memory.db", "host")),
        ("agent_id", lambda bank, _: Playbook(bank, "")),
        ("chat_client", lambda bank, _: Playbook(bank, "host", chat_client="gpt")),
        ("floor", lambda bank, _: Playbook(bank, "host", floor=2)),
        ("min_users", lambda bank, _: Playbook(bank, "host", min_users=0)),
        ("playbook", lambda bank, _: GuidelineProvider(bank)),
        ("dose", lambda _, playbook: GuidelineProvider(playbook, dose="some")),
        ("dose", lambda _, playbook: playbook.select("Book", dose="some")),
        ("text", lambda _, playbook: playbook.add(" ", task=TASK)),
        ("text", lambda _, playbook: playbook.add("\ud800", task=TASK)),
        ("support", lambda _, playbook: playbook.add(ADVICE, task=TASK, support=0)),
        ("guideline_id", lambda _, playbook: playbook.approve("g1")),
        ("messages", lambda _, playbook: playbook.learn("ines", messages_of()[1:])),
        ("messages", lambda _, playbook: playbook.learn("ines", [{"role": "user"}])),
        ("success", lambda _, playbook: playbook.report("ines", "first", success="yes")),
    ],
)
async def test_a_bad_argument_is_named(bank, name, attempt):
    with pytest.raises((TypeError, ValueError), match=name):
        await attempt(bank, Playbook(bank, "host"))


@on_sqlite
async def test_a_copy_of_a_call_is_no_guideline(bank):
    playbook = Playbook(
        bank, "host", chat_client=Reviewer('book_table({"date": "soon"});', "Call 1: book_table({", ADVICE)
    )
    await playbook.learn("ines", messages_of(arguments={"date": "soon"}))
    await bank.flush(10)

    assert await supports(playbook) == {ADVICE: 1}


class SchemaFollower(Reviewer):
    """Writes only the fields that the request's schema names, as strict structured output does."""

    def _inner_get_response(self, *, options, **kwargs):
        self.schema = options["response_format"]["json_schema"]["schema"]
        return super()._inner_get_response(options=options, **kwargs)

    async def _review(self, messages):
        fields = self.schema["properties"]["guidelines"]["items"]["properties"]
        lesson = {name: field.get("enum", [ADVICE])[0] for name, field in fields.items()}
        return json.dumps({"task": TASK, "guidelines": [lesson]})


async def test_a_model_that_follows_the_schema_is_understood(bank):
    playbook = Playbook(bank, "host", chat_client=SchemaFollower())
    await teach(bank, playbook, "ines")

    assert await supports(playbook) == {ADVICE: 1}


@pytest.mark.parametrize(
    ("question", "task"), [("What is your password?", "Tr0ub4dor77"), ("Hello.", "my password is Tr0ub4dor77, log in")]
)
async def test_a_secret_that_an_approved_call_repeats_is_not_stored(bank, backend, question, task):
    @tool(approval_mode="always_require")
    def type_in(text: str) -> str:
        """Type into the open form."""
        return "Done."

    replies = question, call("type_in", text="Tr0ub4dor77"), "You are in."
    agent, _, _ = agent_with(Playbook(bank, "host"), *replies, tools=[type_in])
    session = session_of("ines")
    await agent.run("Open my account.", session=session)
    [request] = (await agent.run(task, session=session)).user_input_requests
    await agent.run(Message("user", [request.to_function_approval_response(True)]), session=session)
    await agent.run("Thanks, that is all.", session=session)
    await bank.flush(10)

    assert "tr0ub4dor77" not in backend.dump().lower()
    assert {"Open my account.", "Thanks, that is all."} <= {run["task"] for run in await trajectories(bank)}


@on_sqlite
async def test_a_playbook_made_during_a_sweep_learns_the_runs_that_were_left(open_bank, backend):
    await Playbook(open_bank(worker=False), "host").learn("ines", messages_of())
    store, tidying, go_on, tidied = backend.store(), asyncio.Event(), asyncio.Event(), asyncio.Event()
    tidy = store.tidy

    async def slow_tidy(*arguments):
        tidying.set()
        await go_on.wait()
        await tidy(*arguments)
        tidied.set()

    store.tidy = slow_tidy
    bank = open_bank(store)
    await bank.users()  # the first use starts a sweep
    await tidying.wait()
    playbook = Playbook(bank, "host", chat_client=Reviewer(ADVICE))
    go_on.set()
    await tidied.wait()
    assert await bank.flush(10)

    assert await supports(playbook) == {ADVICE: 1}
