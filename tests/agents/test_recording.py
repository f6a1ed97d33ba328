"""What the provider records, and under which date."""

import json
from datetime import UTC, datetime, timedelta, timezone

import pytest
from agent_framework import Content, Message, tool

from doubles.fakes import ScriptedExtractor, call

from ..marks import on_sqlite
from ..talk import agent_on, handed, session_of


async def turns(bank):
    await bank.flush()
    return [(item["role"], item.get("author"), item["text"]) async for item in bank.export("ines") if "turn" in item]


async def pacific(session):
    return "America/Los_Angeles"


@pytest.mark.parametrize("zone", ["America/Los_Angeles", timezone(timedelta(hours=-8)), pacific])
async def test_turns_are_learned_in_the_users_zone(open_bank, clock, zone):
    clock.now = datetime(2026, 1, 13, 3, tzinfo=UTC)
    extractor = ScriptedExtractor()
    bank = open_bank(extractor=extractor)
    agent, _ = agent_on(bank, timezone=zone)

    await agent.run("I have my driving test tomorrow", session=session_of("ines"))

    await bank.flush()
    assert [turn.at.isoformat() for turn in extractor.batches[0].turns] == ["2026-01-12T19:00:00-08:00"] * 2


@on_sqlite
@pytest.mark.parametrize(
    "option",
    [
        {"timezone": "Pacific Time"},
        {"timezone": "America"},
        {"timezone": ""},
        {"timezone": -8},
        {"record_tools": "get_order"},
        {"record_tools": [print]},
        {"record_tools": ["get_order", "memory_search"]},
        {"record_tools": ["artifact_load"]},
    ],
)
def test_a_bad_argument_is_named(bank, option):
    with pytest.raises((TypeError, ValueError), match=next(iter(option))):
        agent_on(bank, **option)


@tool
def get_order(number: int) -> str:
    if number < 0:
        raise ValueError("no such order")
    return f"Order {number} is a blue kettle."


@tool
def weather() -> str:
    return "Drizzle."


async def test_only_the_named_tools_results_are_recorded_and_a_resend_adds_none(bank):
    script = [call("weather"), call("get_order", number=-1), call("get_order", number=7), "A kettle."]
    agent, _ = agent_on(bank, *script, *script, record_tools=["get_order"])

    for _ in range(2):
        asked = Message("user", ["what did i order"], message_id="m1")
        await agent.run(asked, session=session_of("ines", "t"), tools=[get_order, weather])

    assert await turns(bank) == [
        ("user", None, "what did i order"),
        ("tool", "get_order", "Order 7 is a blue kettle."),
        ("assistant", None, "A kettle."),
    ]


@pytest.mark.parametrize("approved", [True, False])
async def test_a_result_is_recorded_after_an_approval(bank, approved):
    tools = [tool(get_order.func, approval_mode="always_require")]
    agent, _ = agent_on(bank, call("get_order", number=7), "Done.", record_tools=["get_order"])
    session = session_of("ines")
    [request] = (await agent.run("check order 7", session=session, tools=tools)).user_input_requests

    await agent.run(Message("user", [request.to_function_approval_response(approved)]), session=session, tools=tools)
    await agent.run("thanks", session=session, tools=tools)

    assert [role for role, *_ in await turns(bank)] == ["user", *["tool"] * approved, "assistant", "user", "assistant"]


async def test_a_result_that_the_app_supplies_is_recorded(bank):
    asking = call("get_order", number=7)
    agent, _ = agent_on(bank, "A kettle.", record_tools=["get_order"])
    result = Content.from_function_result(asking.call_id, result="A blue kettle.")

    await agent.run([Message("assistant", [asking]), Message("tool", [result])], session=session_of("ines"))

    assert await turns(bank) == [("tool", "get_order", "A blue kettle."), ("assistant", None, "A kettle.")]


@pytest.mark.parametrize("wrap", [str, lambda text: json.dumps({"answer": text})])
async def test_a_block_that_a_tool_or_the_reply_repeats_is_not_recorded(bank, wrap):
    await bank.remember("ines", "I keep bees.")
    block = await handed(bank, "Hello.")
    echo = tool(lambda: wrap(f"{block} Found."), name="echo")
    agent, _ = agent_on(bank, call("echo"), f"I was told: {block}", record_tools=["echo"])

    await agent.run("Hello.", session=session_of("ines"), tools=[echo])

    stored = repr(await turns(bank))
    assert "Found." in stored
    assert "bees" not in stored


async def test_thinking_that_ends_after_a_tool_call_does_not_take_the_text_before_the_call(bank):
    agent, _ = agent_on(bank, ["I will look it up.", call("weather")], "So it rains.\n</think>\nTake a coat.")

    await agent.run("What should I wear?", session=session_of("ines"), tools=[weather])

    assert (await turns(bank))[-1] == ("assistant", None, "I will look it up.\nTake a coat.")
