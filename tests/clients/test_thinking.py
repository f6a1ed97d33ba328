"""Only a model's final answer is read or recorded, however it marks its thinking."""

import json

import pytest
from agent_framework import Agent, Content, Message
from hypothesis import given, settings
from hypothesis import strategies as st

from cosmos_memory_provider import CosmosMemoryContextProvider, Playbook, Turn
from cosmos_memory_provider.clients.structured import ask_for_json
from cosmos_memory_provider.text.thinking import final_answer
from doubles.fakes import ScriptedClient, call

from ..talk import exported, session_of

WAYS = [
    *("<think>\nTHOUGHT\n</think>\n\nANSWER", " <THINK>THOUGHT</THINK> ANSWER", "<thinking>THOUGHT</thinking>ANSWER"),
    *("<thought>THOUGHT</thought>ANSWER", "<reasoning>THOUGHT</reasoning>\n<answer>\nANSWER\n</answer>"),
    *("THOUGHT\n</think>\n\nANSWER", "THOUGHT</think>ANSWER", "THOUGHT </think> ANSWER", "THOUGHT[/THINK]ANSWER"),
    *("[THINK]THOUGHT[/THINK]ANSWER", "◁think▷THOUGHT◁/think▷ANSWER", "<seed:think>THOUGHT</seed:think>ANSWER"),
    "<think> so THOUGHT </think> ANSWER",
    "<think>THOUGHT</think><think>THOUGHT</think>\n<think>THOUGHT</think>ANSWER",
    "<think>I end with `</think>` as ever. THOUGHT</think>ANSWER",
    "<|channel>thought\nTHOUGHT<channel|>ANSWER<turn|>",
    "<|channel|>analysis<|message|>THOUGHT<|end|><|start|>assistant<|channel|>final<|message|>ANSWER<|return|>",
    "<|start|>assistant<|channel|>analysis<|message|>THOUGHT<|channel|>final <|constrain|>json<|message|>ANSWER",
    "<|channel|>final<|message|>ANSWER",
    "analysisTHOUGHTassistantfinalANSWER",
    "<|START_THINKING|>THOUGHT<|END_THINKING|><|START_RESPONSE|>ANSWER<|END_RESPONSE|>",
    "<|open|>think<|sep|>THOUGHT<|close|>think<|sep|><|open|>response<|sep|>ANSWER<|close|>response<|sep|>",
    "<|begin_of_thought|>THOUGHT<|end_of_thought|>\n<|begin_of_solution|>ANSWER<|end_of_solution|>",
    "Here is my thought process:\nTHOUGHT\nHere is my response:\nANSWER",
    "Here are my reasoning steps:\nTHOUGHT\n[BEGIN FINAL RESPONSE]\nANSWER\n[END FINAL RESPONSE]<|end|>",
]
TALK = [
    "Qwen wraps it in <think> and </think>, so strip both.",
    "The block ends at </think> and the answer follows.",
    "It ends with </think>",
    "<think> opens the block, and </think> closes it.",
    "<think> is not an HTML tag.",
    "</think> is what you split on.",
    "Split on `</think>`. Then trim.",
    "Use text.split('</think>')[1] for that.",
    "For example:\n```\n<think>\nHmm.\n</think>\nHello\n```\nThat is all.",
    "For example:\n\n    <think>Hmm.</think>\n    </think>\n\nThat is all.",
    "It prints <think>Hmm.</think>Hello in one line.",
    '{"quote": "It said \\"done.</think>Hello\\" to me"}',
    "思考は</think>で終わります。",
    "Here is my thought process: buy the cheaper one.",
    "<answer>42</answer>",
]
DRAFT, FINAL = json.dumps({"home": "Linz"}), json.dumps({"home": "Graz"})


def written(way, thought, answer):
    return way.replace("THOUGHT", thought).replace("ANSWER", answer)


async def ask(*replies):
    client = ScriptedClient(*replies)
    return await ask_for_json(client, [Message("user", ["Where?"])], name="home", schema={}, read=dict), client


async def recorded(bank):
    return sorted((turn["role"], turn["text"]) for turn in await exported(bank, "turn"))


@pytest.mark.parametrize("way", [*WAYS, "Thinking process: THOUGHT\nSo: ANSWER", "ANSWER\nI first had THOUGHT"])
async def test_a_draft_is_never_the_answer(way):
    assert (await ask(written(way, f"Perhaps {DRAFT}. No.", FINAL)))[0] == {"home": "Graz"}


@pytest.mark.parametrize("opening", ["<think>", "[THINK]", "<|channel|>analysis<|message|>", "<|channel>thought\n"])
async def test_thinking_that_never_ends_is_a_cut_off_even_if_the_server_does_not_say_so(opening):
    answer, client = await ask(opening + DRAFT, FINAL)
    assert answer == {"home": "Graz"} and [options["max_tokens"] for options in client.options] == [4096, 8192]


async def test_only_the_assistants_thinking_is_left_out_of_a_record(open_bank):
    bank = open_bank(worker=False)
    texts = [written(way, "She may be lying.", "Try the lake.") for way in WAYS]
    await bank.record("ines", "t", [Turn("assistant", text) for text in [*texts, *TALK, "<think>She may be"]])
    await bank.record("ines", "t", [Turn(role, texts[0]) for role in ("user", "tool")])
    replies = [("assistant", text) for text in [*TALK, *["Try the lake."] * len(WAYS)]]
    assert await recorded(bank) == sorted([*replies, ("user", texts[0]), ("tool", texts[0])])


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("way", [WAYS[0], "THOUGHT\n</think>\n\nANSWER", "[THINK]THOUGHT[/THINK]ANSWER"])
async def test_an_agents_thinking_is_not_recorded_before_or_after_a_tool_call(open_bank, way, stream):
    def weather() -> str:
        return "Sun."

    bank = open_bank(worker=False)
    first = [Content.from_text_reasoning(text="Unseen."), written(way, "I should look.", ""), call("weather")]
    client = ScriptedClient(first, written(way, "She may be lying.", "Try the lake."))
    agent = Agent(client, tools=[weather], context_providers=[CosmosMemoryContextProvider(bank=bank)])
    running = agent.run("Where to?", session=session_of("ines"), stream=stream)
    await (running.get_final_response() if stream else running)
    assert await recorded(bank) == [("assistant", "Try the lake."), ("user", "Where to?")]


async def test_a_run_for_a_playbook_holds_no_thinking(open_bank):
    bank = open_bank(worker=False)
    reply = Message("assistant", [Content.from_text_reasoning(text="Unseen."), "<think>Hmm.</think>Try the lake."])
    await Playbook(bank, "host").learn("ines", [Message("user", ["Where to?"]), reply])
    assert [run["answer"] for run in await exported(bank, "trajectory")] == ["Try the lake."]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.sampled_from(WAYS), st.text("ab 東.,\n{}'"), st.sampled_from([*TALK[:3], *TALK[6:-1], FINAL, "はい。"]))
def test_an_answer_comes_out_whole_whatever_was_thought(way, thought, answer):
    assert final_answer(written(way, f"So {thought}.", answer)) == answer


@pytest.mark.parametrize(
    "reply",
    [
        "Your ticket is T-7. Your entry reads <Thought id=1>Buy milk.</Thought> Anything else?",
        "Your ticket is T-8. Close the file with:\n</reasoning>\nThen save it.",
        "Your ticket is T-9. The tags:\n<thinking>\nOpens the block.\n\nYour refund of 40 EUR is booked.",
        "終了タグは次のとおりです。</think>を最後に付けてください。",
    ],
)
def test_markup_in_an_ordinary_reply_costs_it_nothing(reply):
    assert final_answer(reply) == reply


def test_thinking_in_lower_case_is_still_thinking():
    assert final_answer("<think> the user wants tea</think> sure, here it is") == "sure, here it is"
