"""Compaction never absorbs a block, and works on a durable history."""

import pytest
from agent_framework import (
    Agent,
    CompactionProvider,
    InMemoryHistoryProvider,
    SlidingWindowStrategy,
    SummarizationStrategy,
    tool,
)

from cosmos_memory_provider import CosmosMemoryContextProvider, DurableHistoryProvider, GuidelineProvider, Playbook
from doubles.fakes import ScriptedClient, call

from ..marks import on_sqlite
from ..talk import session_of


def summarizing(summary=lambda messages: f"Summary: {messages[-1].text}"):
    return SummarizationStrategy(client=ScriptedClient(*[summary] * 50), target_count=2, threshold=1)


@tool
def look(page: int) -> str:
    return f"Page {page}."


def assert_one_framed_copy(request, word):
    [message] = (message for message in request if word in message.text)
    assert (message.role, message.text[0], message.text.count(word)) == ("user", "⟦", 1)


@on_sqlite
@pytest.mark.parametrize("inline", [False, True])
@pytest.mark.parametrize("where", ["agent", "client", "per_call"])
async def test_a_block_keeps_its_role_and_frame_through_a_long_tool_loop(bank, where, inline, caplog):
    await bank.remember("ines", "I keep bees.")
    client, strategy = ScriptedClient(*(call("look", page=page) for page in range(5))), summarizing()
    client.compaction_strategy = strategy if where == "client" else None
    agent = Agent(
        client,
        tools=[look],
        context_providers=[CosmosMemoryContextProvider(bank=bank, inline=inline)],
        compaction_strategy=None if where == "client" else strategy,
        require_per_service_call_history_persistence=where == "per_call",
    )
    session = session_of("ines")

    await agent.run("read it all", session=session)

    assert len(client.requests[-1]) < 8
    assert any(message.text.startswith("Summary") for message in client.requests[-1])
    for request in client.requests:
        assert_one_framed_copy(request, "bees")
    assert "bees" not in repr(session.to_dict())
    assert len(strategy.client.requests) <= 4
    assert "Rejected" not in caplog.text or where == "per_call"  # there, any middleware causes it


@on_sqlite
async def test_a_compaction_before_the_run_leaves_the_blocks_alone(bank):
    await bank.remember("ines", "I keep bees.")
    playbook = Playbook(bank, "helper")
    await playbook.add("Quote prices in euros.", task="Give a price.")
    providers = [CosmosMemoryContextProvider(bank=bank), GuidelineProvider(playbook, dose="full")]
    agent = Agent(ScriptedClient(), context_providers=[*providers, CompactionProvider(before_strategy=summarizing())])
    session = session_of("ines")

    for number in range(4):
        await agent.run(f"question {number}", session=session)

    assert any(message.text.startswith("Summary") for message in agent.client.requests[-1])
    assert_one_framed_copy(agent.client.requests[-1], "bees")
    assert_one_framed_copy(agent.client.requests[-1], "euros")


def compacting(history, strategy, *others):
    compactor = CompactionProvider(after_strategy=strategy, history_source_id=history.source_id)
    return Agent(ScriptedClient(), context_providers=[compactor, history, *others])


@pytest.mark.parametrize("strategy", [lambda: SlidingWindowStrategy(keep_last_groups=4), summarizing])
async def test_a_durable_history_is_compacted_as_one_in_memory_is(bank, open_bank, strategy):
    in_memory, session = compacting(InMemoryHistoryProvider(skip_excluded=True), strategy()), session_of("ines")
    for number in range(6):
        durable = compacting(DurableHistoryProvider(bank), strategy())
        await in_memory.run(f"question {number}", session=session)
        await durable.run(f"question {number}", session=session_of("ines", "s1"))

        assert [m.text for m in durable.client.requests[-1]] == [m.text for m in in_memory.client.requests[-1]]
    assert len(durable.client.requests[-1]) <= 5


@pytest.mark.parametrize(
    "summary", ["The user lives at 9 Quince Row.", "Their home is the ninth house of a fruity lane."]
)
async def test_forget_reaches_a_summary(bank, backend, summary):
    def summarize(messages):
        return summary if "Quince" in messages[-1].text else "Small talk."

    agent = compacting(DurableHistoryProvider(bank), summarizing(summarize), CosmosMemoryContextProvider(bank=bank))
    session = session_of("ines")
    for text in ("I live at 9 Quince Row.", "nice day", "any news"):
        await agent.run(text, session=session)
    assert summary in [message.text for message in agent.client.requests[-1]]
    await bank.flush()

    await bank.forget("ines", (await bank.memories("ines"))[0].id)

    assert summary.lower() not in backend.dump()
    for text in ("hello", "hello again"):
        await agent.run(text, session=session)
        assert not [
            message for message in agent.client.requests[-1] if "Quince" in message.text or summary in message.text
        ]
        assert len(agent.client.requests[-1]) <= 5
    assert "Small talk." in [message.text for message in agent.client.requests[-1]]
    assert "quince" not in backend.dump()
