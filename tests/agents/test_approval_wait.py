"""A deletion while a tool waits for approval holds when the run resumes, for every provider."""

import json

import pytest
from agent_framework import Agent, AgentSession, Message, __version__, tool

from cosmos_memory_provider import (
    ArtifactProvider,
    CosmosMemoryContextProvider,
    DurableHistoryProvider,
    GuidelineProvider,
    Playbook,
)
from doubles.fakes import ScriptedClient, StoringClient, call

from ..talk import say, session_of


@tool(approval_mode="always_require")
def send_parcel(address: str) -> str:
    """Send a parcel."""
    return f"Sent to {address}."


async def resumed_after(bank, wait, *, per_call):
    """What is stored about Ines once a run has paused, `wait` has happened, and the call has been approved."""
    await say(bank, "I live at 9 Quince Row.", thread="t0")
    providers = [
        DurableHistoryProvider(bank),
        CosmosMemoryContextProvider(bank=bank),
        GuidelineProvider(Playbook(bank, "post")),
    ]
    client = ScriptedClient(call("send_parcel", address="9 Quince Row"), "It is on its way to 9 Quince Row.")
    agent = Agent(
        client, tools=[send_parcel], context_providers=providers, require_per_service_call_history_persistence=per_call
    )
    session = session_of("ines", "t1")
    [request] = (await agent.run("i live at 9 Quince Row. pls send it there", session=session)).user_input_requests
    await bank.flush()
    await wait()
    session = AgentSession.from_dict(json.loads(json.dumps(session.to_dict())))  # as another process would have it
    await agent.run(Message("user", [request.to_function_approval_response(True)]), session=session)
    await bank.flush()
    return [item async for item in bank.export("ines")]


pytestmark = pytest.mark.parametrize("per_call", [False, True], ids=["per_run", "per_call"])


async def test_with_no_deletion_the_whole_run_is_stored(bank, per_call):
    stored = await resumed_after(bank, bank.flush, per_call=per_call)

    assert {item["type"] for item in stored if "on its way" in str(item)} >= {"history", "trajectory", "turn"}


async def test_an_erased_user_does_not_come_back(bank, backend, per_call):
    assert await resumed_after(bank, lambda: bank.erase("ines"), per_call=per_call) == []
    assert await bank.users() == []
    assert "quince" not in backend.dump()


async def test_a_forgotten_thread_does_not_come_back(bank, per_call):
    stored = await resumed_after(bank, lambda: bank.forget_thread("ines", "t1"), per_call=per_call)

    assert {item["thread_id"] for item in stored if item.get("thread_id")} == {"t0"}


async def test_a_forgotten_memory_does_not_come_back(bank, backend, per_call):
    async def forget():
        await bank.forget("ines", (await bank.memories("ines"))[0].id)

    await resumed_after(bank, forget, per_call=per_call)

    assert "quince" not in backend.dump()


@pytest.mark.parametrize("erased", [False, True])
async def test_a_resumed_run_saves_no_artifact_for_an_erased_user(bank, per_call, erased):
    client = ScriptedClient(
        call("send_parcel", address="9 Quince Row"), call("artifact_save", name="label", text="9 Quince Row"), "Done."
    )
    agent = Agent(
        client,
        tools=[send_parcel],
        context_providers=[DurableHistoryProvider(bank), ArtifactProvider(bank)],
        require_per_service_call_history_persistence=per_call,
    )
    session = session_of("ines")
    [request] = (await agent.run("send it, and keep the label", session=session)).user_input_requests
    if erased:
        await bank.erase("ines")
    await agent.run(Message("user", [request.to_function_approval_response(True)]), session=session)

    saved = [item["name"] async for item in bank.export("ines") if item["type"] == "artifact"]
    assert saved == ([] if erased else ["label"])


@tool
def check_post(address: str) -> str:
    """Check that an address takes parcels."""
    return f"{address} takes parcels."


async def history_after(bank, wait, said, *calls, per_call, client=ScriptedClient):
    """The texts in Ines's history once a run has paused on `calls`, `wait` has happened, and they are approved."""
    history = DurableHistoryProvider(bank, user_id="ines")
    agent = Agent(
        client(*calls, "It is on its way."),
        default_options={"store": client is StoringClient},
        tools=[send_parcel, check_post],
        context_providers=[history],
        require_per_service_call_history_persistence=per_call,
    )
    session = session_of("ines", "t1")
    response = await agent.run(said, session=session)
    while response.user_input_requests:
        await wait()
        approvals = [request.to_function_approval_response(True) for request in response.user_input_requests]
        response = await agent.run(Message("user", approvals), session=session)
    return [message.text for message in await history.get_messages("t1") if message.text]


def forgetting(bank, text):
    async def forget():
        await bank.forget("ines", (await bank.remember("ines", text)).id)

    return forget


@pytest.mark.parametrize("way", ["forget", "forget_thread"])
async def test_an_unrelated_deletion_leaves_the_answer_in_the_history(bank, backend, per_call, way):
    if per_call and tuple(map(int, __version__.split(".")[:2])) < (1, 26):
        pytest.skip("the history is first read after the tool has run")
    await say(bank, "I keep a walrus.", thread="t0")
    wait = forgetting(bank, "I keep a walrus.") if way == "forget" else lambda: bank.forget_thread("ines", "t0")
    calls = call("send_parcel", address="the office"), call("send_parcel", address="the depot")

    assert await history_after(bank, wait, "send both pls", *calls, per_call=per_call) == [
        "send both pls",
        "It is on its way.",
    ]
    assert "walrus" not in backend.dump()


@pytest.mark.parametrize(
    ("said", "calls"),
    [
        ("send it home", [call("send_parcel", address="9 Quince Row")]),
        ("i live at 9 Quince Row. send it home", [call("send_parcel", address="home")]),
        ("send it home", [call("check_post", address="9 Quince Row"), call("send_parcel", address="home")]),
        ("send it home", [[call("send_parcel", address="home"), call("check_post", address="9 Quince Row")]]),
    ],
    ids=["call", "request", "earlier_call", "call_beside_it"],
)
async def test_a_forget_that_reaches_the_paused_run_leaves_the_rest_of_its_answer(bank, backend, per_call, said, calls):
    wait = forgetting(bank, "I live at 9 Quince Row.")

    assert await history_after(bank, wait, said, *calls, per_call=per_call) == ["send it home", "It is on its way."]
    assert "quince" not in backend.dump()


async def test_an_answer_from_a_service_that_still_has_the_words_is_kept_out(bank, per_call):
    wait, send = forgetting(bank, "I keep a walrus."), call("send_parcel", address="home")

    left = await history_after(bank, wait, "I keep a walrus. Send it", send, per_call=per_call, client=StoringClient)

    assert left == ["Send it", "[forgotten]"]
