"""A deletion while a tool waits for approval holds when the run resumes, for every provider."""

import json

import pytest
from agent_framework import Agent, AgentSession, Message, tool

from cosmos_memory_provider import (
    ArtifactProvider,
    CosmosMemoryContextProvider,
    DurableHistoryProvider,
    GuidelineProvider,
    Playbook,
)

from ..fakes import ScriptedClient, call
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
    return [each async for each in bank.export("ines")]


pytestmark = pytest.mark.parametrize("per_call", [False, True], ids=["per_run", "per_call"])


async def test_with_no_deletion_the_whole_run_is_stored(bank, per_call):
    stored = await resumed_after(bank, bank.flush, per_call=per_call)

    assert {each["type"] for each in stored if "on its way" in str(each)} >= {"history", "trajectory", "turn"}


async def test_an_erased_user_does_not_come_back(bank, backend, per_call):
    assert await resumed_after(bank, lambda: bank.erase("ines"), per_call=per_call) == []
    assert await bank.users() == []
    assert "quince" not in backend.dump()


async def test_a_forgotten_thread_does_not_come_back(bank, per_call):
    stored = await resumed_after(bank, lambda: bank.forget_thread("ines", "t1"), per_call=per_call)

    assert {each["thread_id"] for each in stored if "thread_id" in each} == {"t0"}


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

    saved = [each["name"] async for each in bank.export("ines") if each["type"] == "artifact"]
    assert saved == ([] if erased else ["label"])
