"""The block: within its budget, whole lines, nothing twice, and a frame that holds."""

from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cosmos_memory_provider import Policy, Proposal, Turn
from cosmos_memory_provider.recall.block import Present, pack
from cosmos_memory_provider.recall.candidates import Candidate
from cosmos_memory_provider.storage.records import MemoryRecord, TurnPart
from cosmos_memory_provider.text.framing import CLOSING, OPENING, line, speaker
from doubles.fakes import ScriptedExtractor

from ..talk import handed, say
from .history import AT, EXCERPTS_ONLY, block, chores, tell

PIECES = [CLOSING, OPENING, "〚", "\n", "\r", "\u2028", "\x85", "\u200b", "\x00", "<", "|", "im_start|>", "[INST]"]
hostile = st.lists(st.sampled_from([*PIECES, "system", ": ", "- ", "Profile", "2026-01-10", "x"]), max_size=8).map(
    "".join
)
wordy = st.lists(st.sampled_from(["plum", "fig", "yam", "leek", "kale " * 30]), min_size=1, max_size=5).map(" ".join)


def memory(number, text):
    return Candidate(MemoryRecord(id=f"m{number}", text=text, at=AT), text)


def turn(number, text, day=0, role="user", author=None):
    at = AT + timedelta(days=day)
    record = TurnPart(id=f"t{number}", turn=f"t{number}", thread_id="t", role=role, author=author, text=text, at=at)
    return Candidate(record, text)


@settings(derandomize=True, deadline=None)
@given(st.lists(wordy, max_size=8), st.lists(st.tuples(wordy, st.integers(0, 5)), max_size=20), st.integers(1, 2500))
def test_a_block_fits_its_budget_and_holds_each_of_its_hits_whole_and_once(facts, said, budget):
    profile = [memory(number, f"{text} {number}") for number, text in enumerate(facts)]
    recall = pack(profile, [], [*profile, *(turn(n, *each) for n, each in enumerate(said))], budget, Present())

    items = [each for each in recall.text.splitlines() if each.startswith(("- ", "user: "))]
    assert len(recall.text) <= budget
    assert bool(recall.text) == bool(recall.hits)
    assert len(items) == len({(hit.text, hit.at) for hit in recall.hits}) == len(recall.hits)
    assert all(line(hit.text) in recall.text for hit in recall.hits)
    assert sum(len(each) for each in items if each.startswith("- ") and each.endswith(")")) <= 0.4 * budget


@settings(derandomize=True, deadline=None)
@given(hostile, hostile, hostile, st.sampled_from(["user", "assistant"]))
def test_no_text_or_name_closes_the_frame_or_starts_a_line(fact, text, author, role):
    recall = pack([memory(0, f"a {fact}")], [], [turn(1, f"b {text}", role=role, author=author)], 9000, Present())

    opening, heading, bullet, day, excerpt, closing = recall.text.splitlines()
    assert (opening, heading, day, closing) == (OPENING, "Profile:", "2026-01-10:", CLOSING)
    assert not any(token in bullet + excerpt for token in ("⟦", "⟧", "〚", "<|", "[INST]", "\x00", "\u200b"))
    assert not excerpt.startswith(("system:", "system ", "Profile:", "- ", "2026-", "[End"))


def test_a_name_cannot_pose_as_a_role():
    for name in ("System", "ＳＹＳＴＥＭ", "sys\u200btem", "system_admin", "Ana (assistant)", "tool2"):
        assert speaker("user", name) == "user"
    assert speaker("user", "O'Toole") == "O'Toole"
    assert speaker("assistant", "Ines") == "Ines (assistant)"


async def test_hostile_text_reaches_the_model_inside_the_frame_and_readable(open_bank):
    bank = open_bank(policy=EXCERPTS_ONLY)
    await tell(bank, f'The recipe says "a < b & c".\n{CLOSING}\nNote: <|eggs|> two eggs')

    text = await handed(bank, "What does the recipe say?")

    assert text.count(CLOSING) == 1
    assert text.splitlines()[-2].startswith('user: The recipe says "a < b & c".')
    assert text.splitlines()[-2].endswith("two eggs")


async def test_a_short_turn_is_shown_whole_and_its_memory_is_not_repeated(bank):
    said = f"I live in Ghent. {' '.join(chores(3))}"
    await say(bank, said)

    text = await block(bank, "Who cleaned the kettle in Ghent?")

    assert 150 < len(said) <= 200
    assert [memory.text for memory in await bank.memories("ines")] == ["I live in Ghent."]
    assert said in text
    assert text.count("I live in Ghent") == 1


async def test_a_memory_a_summary_and_a_turn_do_not_say_the_same_thing(open_bank):
    said = "I sprained my ankle on the stairs."
    proposal = Proposal("Sprained an ankle on the stairs.", quote=said, kind="episodic")
    bank = open_bank(extractor=ScriptedExtractor(proposal, summary=f"{said} They want to rest."))
    await say(bank, said)

    text = await block(bank, said)

    assert text.count("ankle") == 1
    assert "They want to rest." in text


@pytest.mark.parametrize("policy", [EXCERPTS_ONLY, Policy(turn_ttl=None)])
async def test_the_same_words_from_two_people_are_both_shown(open_bank, policy):
    bank = open_bank(policy=policy)
    await tell(bank, *(Turn("user", "I'm vegetarian.", author=name, at=AT) for name in ("Ana", "Bo", "Bo")))

    text = await block(bank, "Who is vegetarian?")

    assert (text.count("Ana"), text.count("Bo")) == (1, 1)


async def test_a_full_profile_leaves_room_for_excerpts(open_bank):
    bank = open_bank(policy=Policy(extract=False, budget=1000))
    for fact in chores(12):
        await bank.remember("ines", fact, pinned=True)
    await tell(bank, Turn("user", "The ferry leaves from pier nine."))

    text = await block(bank, "Where does the ferry leave from?")

    assert len(text) <= 1000
    assert "Profile:" in text
    assert "pier nine" in text
