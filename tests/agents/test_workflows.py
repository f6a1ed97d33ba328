"""In each workflow and host, the person's words are recorded once, and a request carries one block."""

import asyncio
import contextvars
import json

import httpx
import pytest
from agent_framework import (
    Agent,
    AgentLoopMiddleware,
    Content,
    ContextProvider,
    InMemoryCheckpointStorage,
    Message,
    agent_middleware,
)
from agent_framework.exceptions import AgentException
from agent_framework.openai import OpenAIChatCompletionClient
from agent_framework.orchestrations import (
    ConcurrentBuilder,
    GroupChatBuilder,
    HandoffBuilder,
    MagenticBuilder,
    SequentialBuilder,
)
from opentelemetry.sdk.trace import TracerProvider

from cosmos_memory_provider import CosmosMemoryContextProvider, DurableHistoryProvider, MemoryBank
from cosmos_memory_provider._util.warning import warn_once
from doubles.fake_openai import FakeOpenAI
from doubles.fakes import ScriptedClient, call

from ..marks import on_sqlite
from ..talk import texts

pytestmark = on_sqlite


def memory(bank, **options):
    return CosmosMemoryContextProvider(bank=bank, user_id="ines", **options)


def member(name, providers, *replies, **options):
    client = ScriptedClient(*replies)
    return Agent(
        client, name=name, context_providers=providers, require_per_service_call_history_persistence=True, **options
    )


def moving(move):
    """Middleware that gives the rest of the run to `move`. The framework itself fails if a stream is moved."""

    @agent_middleware
    async def moved(context, call_next):
        await move(call_next())

    return [moved]


MOVES = {
    "no middleware": None,
    "wait_for": moving(lambda run: asyncio.wait_for(run, 30)),
    "create_task": moving(asyncio.create_task),
    "gather": moving(asyncio.gather),
    "shield": moving(asyncio.shield),
}
in_any_task = pytest.mark.parametrize("middleware", [None, MOVES["create_task"]], ids=["same task", "another task"])


async def recorded(bank, role="user"):
    await bank.flush()
    turns = [item async for item in bank.export("ines") if item["type"] == "turn" and item["role"] == role]
    return sorted(turn["text"] for turn in turns if turn["text"])


def blocks(*agents):
    """How many blocks each request had."""
    return [sum(m.text.count("⟦Memory") for m in request) for agent in agents for request in agent.client.requests]


async def converse(workflow, first, *later, stream=False):
    async def step(**input):
        return [event async for event in workflow.run(stream=True, **input)] if stream else await workflow.run(**input)

    events = await step(message=first)
    for text in later:
        [question] = (event for event in events if event.type == "request_info")
        events = await step(responses={question.request_id: [Message("user", [text])]})


def handoff(desk, refunds, **options):
    return HandoffBuilder(participants=[desk, refunds], **options).with_start_agent(desk)


SAID = ["I live in Porto.", "ok", "ok", "can i get a refund?"]


@pytest.mark.parametrize(("stream", "move"), [(False, "no middleware"), (True, "no middleware"), (False, "shield")])
@pytest.mark.parametrize("desk_has", ["memory", "another bank", "nothing"])
async def test_a_handoff_there_and_back(bank, open_bank, desk_has, stream, move):
    await bank.remember("ines", "I keep bees.")
    desks_bank = open_bank() if desk_has == "another bank" else bank
    desk = member("desk", [] if desk_has == "nothing" else [memory(desks_bank)], "Hello.", call("handoff_to_refunds"))
    refunds = member(
        "refunds", [memory(bank)], "I am refunds.", "And?", call("handoff_to_desk"), middleware=MOVES[move]
    )

    await converse(handoff(desk, refunds).build(), *SAID, stream=stream)

    await desks_bank.flush()
    assert await recorded(bank) == sorted(SAID)
    assert await texts(bank) == ["I keep bees.", "I live in Porto."]
    assert blocks(refunds) == [1, 1, 1]
    assert blocks(desk) == [desk_has != "nothing"] * 3
    kinds = [content.type for message in desk.client.requests[-1] for content in message.contents]
    assert kinds[kinds.index("function_call") + 1] == "function_result"


async def test_agents_with_stores_of_their_own_each_learn(bank, embedder, tmp_path):
    async with MemoryBank(tmp_path / "other.db", embedder=embedder) as other:
        desk, refunds = member("desk", [memory(bank)], call("handoff_to_refunds")), member("refunds", [memory(other)])
        await converse(handoff(desk, refunds).build(), "I live in Porto.")

        assert await recorded(bank) == await recorded(other) == ["I live in Porto."]


async def test_a_restored_handoff_does_not_bring_back_what_was_forgotten(bank):
    storage = InMemoryCheckpointStorage()

    def build(reply):
        desk, refunds = member("desk", [memory(bank)], reply), member("refunds", [memory(bank)])
        return handoff(desk, refunds, name="shop", checkpoint_storage=storage).build()

    [question] = (await build("Hello.").run("I live in Porto.")).get_request_info_events()
    await bank.flush()
    await bank.forget("ines", (await bank.memories("ines"))[0].id)

    checkpoint = await storage.get_latest(workflow_name="shop")
    answer = {question.request_id: [Message("user", ["refund pls"])]}
    await build(call("handoff_to_refunds")).run(checkpoint_id=checkpoint.checkpoint_id, responses=answer)

    assert await recorded(bank) == ["refund pls"]


async def test_a_password_given_to_an_agent_without_memory_is_masked(bank):
    desk = member("desk", [], "What is your password?", "Thanks.", call("handoff_to_refunds"))

    await converse(handoff(desk, member("refunds", [memory(bank)])).build(), "hi", "hunter2xyz", "refund pls")

    assert await recorded(bank) == ["[secret]", "hi", "refund pls"]


async def test_a_named_thread_holds_every_agents_turns_and_history(bank):
    providers = [DurableHistoryProvider(bank, user_id="ines"), memory(bank, thread_id="ticket-7")]
    desk, refunds = member("desk", providers[:], call("handoff_to_refunds")), member("refunds", providers[:])
    await converse(handoff(desk, refunds).build(), "I live in Porto.", "thanks")
    await bank.flush()
    assert {item["thread_id"] async for item in bank.export("ines") if "thread_id" in item} == {"ticket-7"}

    await bank.forget_thread("ines", "ticket-7")

    assert "Porto" not in repr([item async for item in bank.export("ines")])


def autonomous(desk, prompts=None):
    return handoff(desk, member("refunds", [])).with_autonomous_mode(prompts=prompts, turn_limits={"desk": 2}).build()


@pytest.mark.parametrize(("stream", "move"), [(True, "no middleware"), *((False, move) for move in MOVES)])
@pytest.mark.parametrize("prompts", [None, {"desk": "I am away. Carry on."}])
async def test_an_autonomous_prompt_is_not_the_persons(bank, prompts, stream, move):
    desk = member("desk", [memory(bank)], middleware=MOVES[move])

    await converse(autonomous(desk, prompts), "I live in Porto.", "thanks", stream=stream)

    assert len(desk.client.requests) == 6
    assert await recorded(bank) == ["I live in Porto.", "thanks"]


async def test_nor_is_one_that_middleware_has_reworded(bank):
    @agent_middleware
    async def shouting(context, call_next):
        context.messages = [Message(message.role, [message.text.upper()]) for message in context.messages]
        await call_next()

    await converse(autonomous(member("desk", [memory(bank)], middleware=[shouting])), "hi", "thanks")

    assert await recorded(bank) == ["HI", "THANKS"]


async def test_a_handoff_that_middleware_hides_records_nothing_and_says_so(bank, caplog):
    warn_once.cache_clear()
    await bank.remember("ines", "I keep bees.")
    hiding = moving(lambda run: asyncio.create_task(run, context=contextvars.Context()))
    desk = member("desk", [memory(bank)], middleware=hiding)

    await converse(autonomous(desk), "hi")

    assert await recorded(bank) == []
    assert blocks(desk) == [1, 1, 1]
    assert caplog.text.count("contextvars") == 1


async def test_a_chat_beside_an_autonomous_workflow_is_recorded(bank):
    async def wait_for_the_chat(request):
        waiting.set()
        await chatted.wait()
        return "OK."

    waiting, chatted = asyncio.Event(), asyncio.Event()
    desk = member("desk", [memory(bank)], "Hello.", wait_for_the_chat, middleware=MOVES["create_task"])
    workflow = asyncio.create_task(converse(autonomous(desk, {"desk": "Go on."}), "hi"))
    await waiting.wait()

    await desk.run("Go on.", session=desk.create_session())
    chatted.set()
    await workflow

    assert await recorded(bank) == ["Go on.", "hi"]


def group(participants):
    return GroupChatBuilder(participants=participants, selection_func=lambda s: "ab"[s.current_round % 2], max_rounds=4)


@in_any_task
@pytest.mark.parametrize("first_remembers", [True, False])
@pytest.mark.parametrize("builder", [SequentialBuilder, ConcurrentBuilder, group])
async def test_agents_that_all_hear_the_person_and_a_resent_transcript(bank, builder, first_remembers, middleware):
    await bank.remember("ines", "I keep bees.")
    a = member("a", [memory(bank)] * first_remembers, "I am a writer.", middleware=middleware)
    b = member("b", [memory(bank)], "I am an editor.", middleware=middleware)
    workflow = builder(participants=[a, b]).build()

    earlier = [Message("user", ["I live in Faro."]), Message("assistant", ["Nice."], author_name="someone")]
    await workflow.run([*earlier, Message("user", ["I live in Porto."])])

    assert await recorded(bank) == ["I live in Porto."]
    assert await texts(bank) == ["I keep bees.", "I live in Porto."]
    assert set(blocks(b)) == {1}


@in_any_task
@pytest.mark.parametrize("nested", [False, True])
async def test_a_sequences_own_nudge_is_not_the_persons(bank, middleware, nested):
    a, b = member(None, []), member(None, [memory(bank)], middleware=middleware)
    second = SequentialBuilder(participants=[b]).build().as_agent() if nested else b

    await SequentialBuilder(participants=[a, second], ensure_trailing_user_turn=True).build().run("I live in Porto.")

    assert b.client.requests[0][-1].text == "please continue."
    assert await recorded(bank) == ["I live in Porto."]


def magentic(participant, providers, **options):
    """A workflow whose manager, which has `providers`, gives one order to `participant`, named "a"."""

    def ledger(done):
        answers = {"is_request_satisfied": done, "is_in_loop": False, "is_progress_being_made": True}
        answers |= {"next_speaker": "a", "instruction_or_question": "I am the manager. I want a poem."}
        return json.dumps({key: {"reason": "", "answer": answer} for key, answer in answers.items()})

    manager = member("manager", providers, "Facts.", "Plan.", ledger(False), ledger(True), "Here it is.", **options)
    return MagenticBuilder(participants=[participant], manager_agent=manager).build()


@in_any_task
@pytest.mark.parametrize("nested", [False, True])
async def test_a_magentic_managers_orders_are_not_the_persons(bank, caplog, middleware, nested):
    warn_once.cache_clear()
    a = member("a", [memory(bank)], middleware=middleware)
    participant = SequentialBuilder(participants=[a]).build().as_agent(name="a") if nested else a
    workflow = magentic(participant, [memory(bank)], middleware=middleware)

    await workflow.as_agent(context_providers=[memory(bank)]).run("I live in Porto.")

    assert len(a.client.requests) == 1
    assert await recorded(bank) == ["I live in Porto."]
    assert caplog.text.count("workflow.as_agent()") == 1


@in_any_task
async def test_an_agent_used_as_a_tool_in_a_workflow(bank, middleware):
    await bank.remember("ines", "I keep bees.")
    helper = member("helper", [memory(bank, read_only=True)], middleware=middleware)
    replies = call("helper", task="I want a poem."), "Done."
    desk = member("desk", [memory(bank)], *replies, tools=[helper.as_tool()], middleware=middleware)

    await converse(handoff(desk, member("refunds", [])).build(), "I live in Porto.")

    assert blocks(helper) == [1]
    assert await recorded(bank) == ["I live in Porto."]


@in_any_task
@pytest.mark.filterwarnings("ignore::FutureWarning")
async def test_an_agent_loop_in_a_workflow(bank, middleware):
    loop = AgentLoopMiddleware(lambda **_: True, max_iterations=3)
    a = member("a", [memory(bank)], middleware=[loop, *(middleware or [])])

    await SequentialBuilder(participants=[a]).build().run("I live in Porto.")

    assert len(a.client.requests) == 3
    assert await recorded(bank) == ["I live in Porto."]


@in_any_task
@pytest.mark.parametrize("inner_memory", [False, True])
async def test_a_workflow_as_an_agent_has_one_block_and_obeys_forget(bank, inner_memory, middleware):
    bees = await bank.remember("ines", "I keep bees.")
    said = ["I live in Porto.", "ok", "what now", "and then"]
    with FakeOpenAI(*["OK."] * 4) as model:
        async with OpenAIChatCompletionClient("model", api_key="key", base_url=model.base_url) as client:
            inner = Agent(client, name="a", context_providers=[memory(bank)] * inner_memory, middleware=middleware)
            agent = SequentialBuilder(participants=[inner]).build().as_agent(context_providers=[memory(bank)])
            session = agent.create_session()
            for text in said[:3]:
                await agent.run(text, session=session)
            await bank.forget("ines", bees.id)
            await agent.run(said[3], session=session)

    assert [request.text.count("bees") for request in model.requests] == [1, 1, 1, 0]
    assert all(request.text.count("⟦Memory") <= 1 for request in model.requests)
    assert all(message["content"] for message in model.requests[-1].body["messages"])
    assert await recorded(bank) == sorted(said)
    assert await recorded(bank, "assistant") == ["OK."] * 4


async def test_a_workflow_keeps_no_block_of_a_run_that_failed(bank):
    class Failing(ContextProvider):
        async def after_run(self, **_):
            raise ConnectionError

    bees, a = await bank.remember("ines", "I keep bees."), member("a", [])
    agent = SequentialBuilder(participants=[a]).build().as_agent(context_providers=[memory(bank), Failing("failing")])
    for _ in range(2):
        with pytest.raises(ConnectionError):
            await agent.run("hi")
        await bank.forget("ines", bees.id)

    assert "bees" not in repr([message.text for message in a.client.requests[1]])


async def test_a_busy_workflow_refuses_a_second_run_and_keeps_its_block(bank):
    async def interrupted(request):
        with pytest.raises(AgentException):
            await agent.run("hi")
        return request[0].text

    await bank.remember("ines", "I keep bees.")
    a = member("a", [], interrupted)
    agent = SequentialBuilder(participants=[a]).build().as_agent(context_providers=[memory(bank)])

    assert "bees" in (await agent.run("hi")).text
    assert blocks(a) == [0]  # emptied since


async def test_what_a_workflow_agent_cannot_do_is_said_once(bank, caplog):
    warn_once.cache_clear()
    await bank.remember("ines", "I keep bees.")
    workflow = SequentialBuilder(participants=[member("a", [])], checkpoint_storage=InMemoryCheckpointStorage()).build()
    agent = workflow.as_agent(context_providers=[memory(bank, inline=True)])

    await agent.run("hi")
    await agent.run("hi")

    assert caplog.text.count("set it on each agent") == caplog.text.count("checkpoints keep its blocks") == 1


async def test_through_ag_ui(bank):
    from agent_framework_ag_ui import AgentFrameworkAgent

    await bank.remember("ines", "I keep bees.")
    agent, transcript = Agent(ScriptedClient(), context_providers=[memory(bank)]), []
    for number, text in enumerate(SAID):
        transcript.append({"id": f"m{number}", "role": "user", "content": text})
        async for event in AgentFrameworkAgent(agent).run({"thread_id": "s1", "messages": transcript}):
            if event.type == "MESSAGES_SNAPSHOT":
                transcript = [message.model_dump(by_alias=True, exclude_none=True) for message in event.messages]

    assert await recorded(bank) == sorted(SAID)
    assert blocks(agent) == [1] * 4
    assert "bees" not in repr(transcript)


async def test_through_devui(bank, monkeypatch):
    from agent_framework_devui import DevServer

    # DevUI would set up tracing for the whole process, and so for every later test.
    own_tracing = TracerProvider()
    monkeypatch.setattr("opentelemetry.trace.get_tracer_provider", lambda: own_tracing)
    monkeypatch.setattr("agent_framework.observability.configure_otel_providers", lambda **_: None)

    await bank.remember("ines", "I keep bees.")
    agent = Agent(ScriptedClient(), name="helper", context_providers=[memory(bank)])
    server = DevServer(ui_enabled=False, auth_token="token")
    server.register_entities([agent])
    transport, signed_in = httpx.ASGITransport(server.get_app()), {"Authorization": "Bearer token"}
    async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1:8080", headers=signed_in) as http:
        [entity] = (await http.get("/v1/entities")).json()["entities"]
        conversation = (await http.post("/v1/conversations", json={"metadata": {"agent_id": entity["id"]}})).json()
        for text in SAID:
            asked = {"input": text, "conversation": conversation["id"], "metadata": {"entity_id": entity["id"]}}
            (await http.post("/v1/responses", json=asked | {"stream": True})).raise_for_status()

    assert await recorded(bank) == sorted(SAID)
    assert blocks(agent) == [1] * 4
    assert len(await bank.threads("ines")) == 1


async def test_a_handoff_as_an_agent_says_where_memory_belongs(bank, caplog):
    warn_once.cache_clear()
    agent = handoff(member("desk", []), member("refunds", [])).build().as_agent(context_providers=[memory(bank)])
    [question] = (c for m in (await agent.run("hi")).messages for c in m.contents if c.type == "function_call")
    answer = Content("function_result", call_id=question.call_id, result=[Message("user", ["refund pls"])])

    await agent.run(Message("tool", [answer]))

    assert caplog.text.count("Give memory to each of its agents") == 1
