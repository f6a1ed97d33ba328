"""One stored item that a content filter refuses stops neither runs nor learning."""

import re

import pytest
from agent_framework import Agent, MessageInjectionMiddleware, enqueue_messages, tool
from agent_framework.exceptions import ChatClientContentFilterException
from agent_framework.openai import OpenAIChatClient, OpenAIChatCompletionClient

from cosmos_memory_provider import ChatExtractor, CosmosMemoryContextProvider, GuidelineProvider, Playbook
from doubles.fake_openai import FakeOpenAI, ToolCall, extract_first_person

from ..marks import on_sqlite
from ..talk import answer, exported, say, texts


@pytest.fixture
def model():
    with FakeOpenAI() as double:
        double.refuse = lambda request: (400, "content_filter", "Filtered.") if "wasps" in request.text else None
        yield double


@pytest.fixture(params=[OpenAIChatClient, OpenAIChatCompletionClient])
async def client(model, request):
    async with request.param("gpt", api_key="key", base_url=model.base_url) as opened:
        yield opened


def agent_of(client, bank, *others, **options):
    memory = CosmosMemoryContextProvider(bank=bank, user_id="ines", read_only=True, **options)
    return Agent(client, context_providers=[*others, memory])


@pytest.mark.parametrize(("stream", "inline"), [(False, False), (True, False), (True, True)])
async def test_runs_are_answered_and_later_ones_lack_only_the_refused_line(bank, model, client, stream, inline):
    refused = await bank.remember("ines", "I keep wasps.")
    others = [await bank.remember("ines", text) for text in ("I keep bees.", "I own a canoe.")]
    agent = agent_of(client, bank, inline=inline)

    assert await answer(agent, "What do I keep?", agent.create_session(), stream) == "OK."
    assert "What do I keep?" in model.requests[1].text
    await bank.flush()
    error = (await bank.status()).last_error
    assert "content filter" in error and refused.id in error and others[0].id not in error and "wasps" not in error

    model.requests.clear()
    assert await answer(agent, "What do I keep?", agent.create_session(), stream) == "OK."
    [request] = model.requests
    assert all(memory.text in request.text for memory in others)

    await bank.forget("ines", refused.id)
    await answer(agent, "What do I keep?", agent.create_session(), stream)
    assert (await bank.status()).last_error is None


@on_sqlite
async def test_so_is_a_run_whose_search_or_guideline_is_refused(bank, model, client):
    await bank.remember("ines", "I keep wasps.")
    playbook = Playbook(bank, "host")
    await playbook.add("Mind the wasps.", task="Help", support=3)
    agent = agent_of(client, bank, GuidelineProvider(playbook, user_id="ines", read_only=True), tools=True)
    model.reply = lambda sent: (
        "Nothing." if "tool" in dict(sent.messages) else ToolCall("memory_search", {"query": "keep"})
    )
    session = agent.create_session()

    for _ in range(2):
        assert (await agent.run("What do I keep?", session=session)).text == "Nothing."


@on_sqlite
async def test_the_users_own_refused_message_still_raises_and_no_memory_is_blamed(bank, client):
    await bank.remember("ines", "I keep bees.")

    with pytest.raises(ChatClientContentFilterException):
        await agent_of(client, bank).run("Should I keep wasps?")

    assert (await bank.status()).last_error is None


@on_sqlite
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("source", ["message", "injection", "tool"])
async def test_only_the_words_that_the_filter_refused_go_unstored(bank, model, client, stream, source):
    def look() -> str:
        enqueue_messages(session, "And wasps?" if source == "injection" else [])
        return "Try wasps." if source == "tool" else "Try bees."

    memory = CosmosMemoryContextProvider(bank=bank, user_id="ines")
    agent = Agent(client, context_providers=[memory], tools=[tool(look)], middleware=[MessageInjectionMiddleware()])
    model.replies, session = [ToolCall("look")], agent.create_session()

    with pytest.raises(ChatClientContentFilterException):
        await answer(agent, "I keep wasps." if source == "message" else "What can I keep?", session, stream)

    await bank.flush()
    assert [turn["text"] for turn in await exported(bank, "turn")] == ["What can I keep?"] * (source != "message")


def moving(request):
    """An extraction in which each new home replaces the homes that the model was shown."""
    extraction = extract_first_person(request)
    homes = re.findall(r'"(I live in \w+\.)"', request.text)
    for memory in extraction["memories"]:
        memory["replaces"] = [home for home in homes if home != memory["text"]]
    return extraction


@pytest.mark.parametrize("way", ["said", "remembered"])
async def test_changes_are_still_learned(open_bank, model, client, way):
    model.extraction, refuse, model.refuse = moving, model.refuse, lambda _: None
    bank = open_bank(extractor=ChatExtractor(client))
    await say(bank, "I live in Graz.")
    await say(bank, "I keep wasps.")
    model.refuse = refuse

    for home in ("I live in Cork.", "I live in Oslo."):
        model.requests.clear()
        await (say(bank, home) if way == "said" else bank.remember("ines", home))
        assert await bank.flush(10)
        assert sorted(await texts(bank)) == ["I keep wasps.", home]

    assert [request.schema for request in model.requests] == ["extraction", "review"]
    [refused] = [memory for memory in await bank.memories("ines") if "wasps" in memory.text]
    status = await bank.status()
    assert refused.id in status.last_error and not status.failed
