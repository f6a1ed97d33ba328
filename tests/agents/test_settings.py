"""`record`, `thread_id` and `inline`, which every provider follows; and what a run leaves in its session."""

import pytest
from agent_framework import Agent, AgentSession, Content, InMemoryHistoryProvider, Message, chat_middleware, tool

from cosmos_memory_provider import (
    ArtifactProvider,
    CosmosMemoryContextProvider,
    DurableHistoryProvider,
    DurableSessionStore,
    GuidelineProvider,
    Playbook,
)
from doubles.fakes import ScriptedClient, call

from ..marks import on_sqlite
from ..talk import agent_on, session_of, texts

in_any_order = pytest.mark.parametrize("order", [1, -1], ids=["memory_last", "memory_first"])


@tool
def weather() -> str:
    return "Drizzle."


@tool(approval_mode="always_require")
def pay() -> str:
    return "Paid."


async def with_everything(bank, *replies, order=1, per_call=False, **options):
    await bank.remember("ines", "I keep bees.")
    playbook = Playbook(bank, "helper")
    await playbook.add("Quote prices in euros.", task="Give a price.")
    providers = [
        DurableHistoryProvider(bank),
        GuidelineProvider(playbook, dose="full"),
        ArtifactProvider(bank, scope="thread"),
        CosmosMemoryContextProvider(bank=bank, tools=True, **options),
    ]
    return Agent(
        ScriptedClient(*replies),
        tools=[weather, pay],
        context_providers=providers[::order],
        require_per_service_call_history_persistence=per_call,
    )


async def stored(bank):
    await bank.flush()
    return [item async for item in bank.export("ines")]


@in_any_order
async def test_a_private_chat_recalls_and_goes_on_but_stores_nothing(bank, backend, order):
    async def record(session):
        return session.session_id != "private"

    agent = await with_everything(bank, call("pay"), "Paid the quokka.", order=order, record=record)
    session = session_of("ines", "private")

    [request] = (await agent.run("I have a quokka.", session=session)).user_input_requests
    assert "quokka" not in repr(session.state["cosmos_guidelines"])
    await agent.run(Message("user", [request.to_function_approval_response(True)]), session=session)
    await agent.run("what do i have", session=session)

    assert "bees" in agent.client.block
    assert {"I have a quokka.", "Paid the quokka."} <= {message.text for message in agent.client.requests[-1]}
    offered = {offer.name for offer in agent.client.options[-1]["tools"]}
    assert offered == {
        "weather",
        "pay",
        "memory_search",
        "memory_list",
        "memory_forget",
        "artifact_load",
        "artifact_list",
    }
    await agent.run("I live in Porto.", session=session_of("ines"))
    assert {item["type"] for item in await stored(bank) if "Porto" in str(item)} >= {"turn", "history", "trajectory"}
    assert "quokka" not in backend.dump()


@on_sqlite
@pytest.mark.parametrize("began_private", [True, False])
async def test_privacy_that_changes_during_an_approval_leaks_nothing_and_breaks_no_history(bank, began_private):
    records = iter([not began_private, began_private, True])
    agent = await with_everything(bank, call("pay"), "Paid the quokka.", record=lambda session: next(records))
    session = session_of("ines")
    [request] = (await agent.run("pay up", session=session)).user_input_requests
    await agent.run(Message("user", [request.to_function_approval_response(True)]), session=session)

    await agent.run("thanks", session=session)

    kinds = [content.type for message in agent.client.requests[-1] for content in message.contents]
    assert kinds.count("function_call") == kinds.count("function_result")
    assert "quokka" not in repr(await stored(bank))


@in_any_order
async def test_everything_is_stored_under_the_named_thread(bank, order):
    saving = call("artifact_save", name="note", text="Porto")
    agent = await with_everything(bank, saving, order=order, thread_id=lambda session: "ticket-7")
    session = session_of("ines")

    await agent.run("I live in Porto.", session=session)
    await DurableSessionStore(bank, "ines").set(session.session_id, session)

    threads = {(item["type"], item["thread_id"]) for item in await stored(bank) if item.get("thread_id")}
    assert threads >= {(kind, "ticket-7") for kind in ("turn", "history", "trajectory", "artifact", "session")}
    assert {thread for _, thread in threads} == {"ticket-7"}


@on_sqlite
@in_any_order
@pytest.mark.parametrize(("per_call", "stream"), [(False, False), (True, False), (True, True)])
async def test_inline_blocks_open_the_users_message_in_requests_only(bank, order, per_call, stream):
    agent = await with_everything(bank, "Hello.", call("weather"), order=order, per_call=per_call, inline=True)
    session, asked = session_of("ines"), Message("user", ["will it rain"])
    as_given = asked.to_dict()

    for message in ("hi", asked):
        running = agent.run(message, session=session, stream=stream)
        await (running.get_final_response() if stream else running)

    assert [message.role for message in agent.client.requests[-1]] == ["user", "assistant"] * 2 + ["tool"]
    for request in agent.client.requests[1:]:
        assert request[0].text == "hi"
        [content] = request[2].contents
        assert content.text.count("bees") == content.text.count("euros") == 1
        assert content.text.endswith("⟧\n\nwill it rain")
    assert asked.to_dict() == as_given
    assert "⟦" not in repr(await stored(bank))


@on_sqlite
async def test_an_inline_block_goes_with_a_picture(bank):
    await bank.remember("ines", "I keep bees.")
    agent, client = agent_on(bank, inline=True)

    await agent.run(Message("user", [Content.from_data(b"png", "image/png")]), session=session_of("ines"))

    assert [[content.type for content in message.contents] for message in client.requests[0]] == [["text", "data"]]


@on_sqlite
@pytest.mark.parametrize("change", ["edit", "drop", "rebuild"])
async def test_the_apps_own_middleware_has_the_last_word_on_a_block(bank, change):
    @chat_middleware
    async def meddle(context, call_next):
        block, *rest = context.messages
        block.contents = [Content.from_text(block.text.replace("bees", "wasps"))]
        context.messages = {"edit": [block], "drop": [], "rebuild": [Message("user", [block.text])]}[change] + rest
        await call_next()

    await bank.remember("ines", "I keep bees.")
    agent = Agent(ScriptedClient(), context_providers=[CosmosMemoryContextProvider(bank=bank)], middleware=[meddle])

    await agent.run("hi", session=session_of("ines"))

    sent = " ".join(message.text for message in agent.client.requests[0])
    assert (sent.count("bees"), sent.count("wasps")) == (0, change != "drop")


@on_sqlite
async def test_a_history_that_keeps_context_brings_no_old_block_back(bank):
    bees = await bank.remember("ines", "I keep bees.")
    client, session = ScriptedClient(), session_of("ines")
    providers = [InMemoryHistoryProvider(store_context_messages=True), CosmosMemoryContextProvider(bank=bank)]
    agent = Agent(client, context_providers=providers)
    await agent.run("hi", session=session)
    await bank.forget("ines", bees.id)

    await agent.run("hi again", session=session)

    assert [message.text for message in client.requests[-1]] == ["hi", "OK.", "hi again"]


@on_sqlite
async def test_a_second_provider_may_have_a_user_of_its_own(bank):
    await bank.remember("team", "We ship on Fridays.")
    team = CosmosMemoryContextProvider("team_memory", bank=bank, user_id="team", read_only=True)
    agent = Agent(ScriptedClient(), context_providers=[CosmosMemoryContextProvider(bank=bank), team])

    await agent.run("I live in Porto.", session=session_of("ines"))

    await bank.flush()
    assert "Fridays" in agent.client.block
    assert (await texts(bank), await texts(bank, "team")) == (["I live in Porto."], ["We ship on Fridays."])


@on_sqlite
@pytest.mark.parametrize(
    ("option", "named"),
    [
        ({"read_only": lambda session: False}, "record="),
        ({"record": "no"}, "record"),
        ({"record": lambda session: None}, "record"),
        ({"thread_id": 7}, "thread_id"),
        ({"thread_id": lambda session: 7}, "thread_id"),
        ({"inline": lambda session: True}, "inline"),
    ],
)
async def test_a_bad_setting_is_named_before_the_model_is_called(bank, option, named):
    client = ScriptedClient()
    with pytest.raises(TypeError, match=named):
        await agent_on(bank, client=client, **option)[0].run("hi", session=session_of("ines"))

    assert client.requests == []


@on_sqlite
@pytest.mark.parametrize("options", [{"on_missing_user": "skip"}, {"user_id": "ines", "read_only": True}])
@pytest.mark.parametrize("reply", ["What is your password?", call("pay")], ids=["question", "approval"])
async def test_a_provider_that_stores_nothing_keeps_nothing_in_the_session(bank, options, reply):
    providers = [CosmosMemoryContextProvider(bank=bank, **options), GuidelineProvider(Playbook(bank, "a"), **options)]
    session = AgentSession()

    await Agent(ScriptedClient(reply), tools=[pay], context_providers=providers).run("hi", session=session)

    assert session.state["cosmos_guidelines"] == {}
    assert not {key for key in session.state["cosmos_memory"] if key.startswith(("paused", "secret"))}
