"""What was recalled stays out of the threads that a model's service keeps, unless the app asks for one."""

import pytest
from agent_framework import (
    Agent,
    AgentSession,
    InMemoryHistoryProvider,
    Message,
    MessageInjectionMiddleware,
    enqueue_messages,
    tool,
)
from agent_framework.openai import OpenAIChatClient

from cosmos_memory_provider import CosmosMemoryContextProvider, DurableHistoryProvider
from cosmos_memory_provider._util.warning import warn_once
from doubles.fake_openai import FakeOpenAI, ToolCall

from ..marks import on_sqlite
from ..talk import answer


@pytest.fixture
def model():
    with FakeOpenAI() as double:
        yield double


@pytest.fixture
async def client(model):
    async with OpenAIChatClient("gpt", api_key="key", base_url=model.base_url) as opened:
        yield opened


def remembering(client, bank, *before, **options):
    return Agent(client, context_providers=[*before, CosmosMemoryContextProvider(bank=bank, user_id="ines")], **options)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("history", ["none", "durable", "per call"])
async def test_a_forgotten_fact_is_not_sent_again_and_the_conversation_goes_on(bank, model, client, history, stream):
    memory = await bank.remember("ines", "I have diabetes.")
    before = {"none": [], "durable": [DurableHistoryProvider(bank, user_id="ines")]}.get(history)
    per_call = {} if before is not None else {"require_per_service_call_history_persistence": True}
    before = [InMemoryHistoryProvider()] if per_call else before
    agent = remembering(client, bank, *before, tools=[tool(lambda: "Drizzle.", name="weather")], **per_call)
    model.replies, session = [ToolCall("weather"), "Take a coat."], agent.create_session()
    await answer(agent, "What shall I wear?", session, stream)
    assert "diabetes" in model.requests[-1].text

    await bank.forget("ines", memory.id)
    await answer(agent, "And shoes?", AgentSession.from_dict(session.to_dict()), stream)

    assert all(sent.body["store"] is False and "previous_response_id" not in sent.body for sent in model.requests)
    said = [text for _, text in model.requests[-1].messages if text]
    assert said == ["What shall I wear?", "Drizzle.", "Take a coat.", "And shoes?"]


@on_sqlite
async def test_an_approval_is_resumed_without_the_services_thread(bank, model, client):
    agent = remembering(client, bank, tools=[tool(lambda: "Paid.", name="pay", approval_mode="always_require")])
    model.replies, session = [ToolCall("pay"), "Done."], agent.create_session()
    [request] = (await agent.run("Pay the bill.", session=session)).user_input_requests

    await agent.run(Message("user", [request.to_function_approval_response(True)]), session=session)

    assert [text for _, text in model.requests[-1].messages if text] == ["Pay the bill.", "Paid."]


@on_sqlite
@pytest.mark.parametrize("choice", ["agent", "run", "session"])
async def test_an_app_that_asks_for_the_services_thread_gets_it_and_is_warned(bank, model, client, choice, caplog):
    warn_once.cache_clear()
    agent = remembering(client, bank, default_options={"store": True} if choice == "agent" else None)
    if choice == "session":
        await agent.run("Another conversation.", session=agent.create_session())
    session = AgentSession(service_session_id="resp_0" if choice == "session" else None)

    for text in ("Hello.", "Again."):
        await agent.run(text, session=session, options={"store": True} if choice == "run" else None)

    assert model.requests[-1].body["previous_response_id"]
    assert ("user", "Hello.") not in model.requests[-1].messages
    assert caplog.text.count("forget and erase cannot reach") == 1


@on_sqlite
async def test_an_agent_without_our_providers_is_left_alone(bank, model, client):
    remembering(client, bank)

    await Agent(client).run("Hello.")

    assert "store" not in model.requests[0].body
    assert not hasattr(Agent(client), "create_conversation")


@on_sqlite
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("given_to", ["agent", "agent with a durable history", "run", "client"])
async def test_a_message_that_is_injected_after_a_reply_joins_the_conversation(bank, model, stream, given_to):
    def injection(owner):
        return {"middleware": [MessageInjectionMiddleware()]} if given_to.startswith(owner) else {}

    def reply(_):
        if len(model.requests) == 1:
            enqueue_messages(session, "For two.")
        return ["When?", ToolCall("book"), "Done.", "Welcome."][len(model.requests) - 1]

    await bank.remember("ines", "I have diabetes.")
    history = [DurableHistoryProvider(bank, user_id="ines")] if "durable" in given_to else []
    async with OpenAIChatClient("gpt", api_key="key", base_url=model.base_url, **injection("client")) as client:
        agent = remembering(client, bank, *history, tools=[tool(lambda: "Booked.", name="book")], **injection("agent"))
        model.reply, session = reply, agent.create_session()
        for text in ("Book a table.", "Thanks."):
            running = agent.run(text, session=session, stream=stream, **injection("run"))
            await (running.get_final_response() if stream else running)

    whole = ["Book a table.", "When?", "For two.", "Booked.", "Done.", "Thanks."]
    said = [[text for _, text in sent.messages if text and "⟦" not in text] for sent in model.requests]
    assert said == [whole[:1], whole[:3], whole[:4], whole]
    assert all(sent.body["store"] is False and sent.text.count("diabetes") == 1 for sent in model.requests)


@on_sqlite
@pytest.mark.parametrize("on_service", [False, True])
async def test_ag_ui_uses_the_services_thread_only_if_it_is_told_to(bank, model, client, on_service):
    from agent_framework_ag_ui import AgentFrameworkAgent, InMemoryAGUIThreadSnapshotStore

    snapshots, transcript = InMemoryAGUIThreadSnapshotStore(), []
    host = AgentFrameworkAgent(remembering(client, bank), use_service_session=on_service, snapshot_store=snapshots)
    request = {"thread_id": "t1", "state": {"cart": 1}, "forwardedProps": {"tab": 2}, "__ag_ui_snapshot_scope": "ines"}
    for text in ("Hello.", "Again."):
        transcript.append({"id": text, "role": "user", "content": text})
        async for event in host.run({**request, "messages": list(transcript)}):
            if event.type == "TEXT_MESSAGE_START":
                transcript.append({"id": event.message_id, "role": "assistant", "content": "OK."})

    last = model.requests[-1]
    assert ("previous_response_id" in last.body) == on_service
    assert (last.body.get("store") is False) == (("user", "Hello.") in last.messages) == (not on_service)
