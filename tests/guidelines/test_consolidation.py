"""Merging: what says the same becomes one, and nothing is lost whatever the model answers."""

import asyncio
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cosmos_memory_provider import MemoryBank, Playbook
from doubles.fakes import WordEmbedder

from .teaching import ADVICE, TASK, Reviewer, handed, supports, teach

LONGER = "Pass the date to book_table in the ISO format only."


async def taught(bank, reviewer, *lessons):
    playbook = Playbook(bank, "host", chat_client=reviewer)
    for number, lesson in enumerate(lessons):
        reviewer.lessons = [lesson]
        await teach(bank, playbook, f"user{number}")
    return playbook


async def test_paraphrases_merge_under_the_shorter_wording_and_keep_both_tasks(bank):
    reviewer = Reviewer()
    playbook = await taught(bank, reviewer, LONGER)
    reviewer.lessons, reviewer.task = [ADVICE], "move dinner plans"
    await teach(bank, playbook, "omar")
    assert await handed(playbook) == []

    assert await playbook.consolidate() == 1

    [merged] = await playbook.guidelines()
    assert (merged.text, merged.support, set(merged.tasks)) == (ADVICE, 2, {TASK, "move dinner plans"})
    assert await handed(playbook, TASK) == await handed(playbook, "move dinner plans") == [ADVICE]


async def test_one_user_cannot_reword_what_several_have_taught(bank):
    playbook = await taught(bank, Reviewer(), LONGER, LONGER, ADVICE)

    await playbook.consolidate()

    assert await supports(playbook) == {LONGER: 3}


@pytest.mark.parametrize("same", [False, {"same": "all"}, {"other": [1]}])
async def test_what_the_model_does_not_confirm_stays_apart_and_is_asked_once(bank, same):
    reviewer = Reviewer(same=same)
    playbook = await taught(bank, reviewer, ADVICE, LONGER)

    assert await playbook.consolidate() == 0
    asked = len(reviewer.pairs)
    await playbook.consolidate()

    assert await supports(playbook) == {ADVICE: 1, LONGER: 1}
    assert len(reviewer.pairs) == asked > 0


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (ADVICE, "Never pass the date to book_table in ISO format."),
        (ADVICE, "Pass the date to move_table in ISO format."),
        ("Ask book_table for at most 8 seats at once.", "Ask book_table for at most 12 seats at once."),
        ("Call find_table before book_table.", "Call book_table before find_table."),
    ],
)
async def test_code_overrules_a_model_that_would_merge_different_advice(bank, first, second):
    playbook = await taught(bank, Reviewer(same=True), first, second)

    assert await playbook.consolidate() == 0


async def test_an_operators_words_are_kept(bank):
    playbook = await taught(bank, Reviewer(), ADVICE)
    await playbook.add(LONGER, task=TASK, support=2)
    await playbook.add(LONGER, task="move dinner plans")
    await playbook.add(f"{LONGER} Really.", task=TASK)

    await playbook.consolidate()

    assert await supports(playbook) == {LONGER: 4, f"{LONGER} Really.": 1}


async def test_a_playbook_consolidates_by_itself_now_and_then(bank):
    playbook = Playbook(bank, "host", chat_client=Reviewer(ADVICE, "Check the hours first.", "Confirm the seats."))
    await teach(bank, playbook, *["ines", "omar"] * 4)
    assert await handed(playbook, "Tell me one joke") == []

    await teach(bank, playbook, "zoe")

    assert len(await handed(playbook, "Tell me one joke")) == 3


async def test_two_consolidations_at_once_count_nothing_twice(open_bank):
    playbooks = [Playbook(open_bank(), "host") for _ in range(2)]
    for support in (1, 2, 3, 4, 5):
        await playbooks[0].add(ADVICE, task=TASK, support=support)

    await asyncio.gather(*(each.consolidate() for each in playbooks))

    assert await supports(playbooks[1]) == {ADVICE: 15}


async def test_a_removed_guideline_is_not_learned_again(bank, backend):
    playbook = await taught(bank, Reviewer(), ADVICE)
    [guideline] = await playbook.guidelines()

    assert await playbook.remove(guideline.id)
    assert not await playbook.remove(guideline.id)
    assert ADVICE.lower() not in backend.dump()
    await teach(bank, playbook, "ines")

    assert await playbook.guidelines() == []


WORDINGS = [ADVICE, LONGER, f"{LONGER} Check it.", "Never pass the date to book_table in ISO format.", "Confirm seats."]


@settings(derandomize=True, deadline=None, max_examples=15)
@given(
    runs=st.lists(st.tuples(st.sampled_from(["ines", "omar", "zoe"]), st.sampled_from(WORDINGS)), max_size=8),
    same=st.lists(st.integers(-1, 9)),
)
def test_support_is_conserved_by_any_merge_and_taken_back_exactly(runs, same):
    async def play(path):
        async with MemoryBank(path, embedder=WordEmbedder()) as bank:
            reviewer = Reviewer(same={"same": same})
            playbook = Playbook(bank, "host", chat_client=reviewer)
            for user, lesson in runs:
                reviewer.lessons = [lesson]
                await teach(bank, playbook, user)
            await playbook.consolidate()
            assert sum(each.support for each in await playbook.guidelines()) == len(runs)
            await bank.erase("ines")
            assert sum(each.support for each in await playbook.guidelines()) == sum(user != "ines" for user, _ in runs)

    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(play(Path(folder) / "memory.db"))
