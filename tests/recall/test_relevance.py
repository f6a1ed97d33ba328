"""A question that needs no memory gets little of it, and one that does is not starved."""

import pytest

from cosmos_memory_provider import Turn

from .history import AT, EXCERPTS_ONLY, ScaledEmbedder, block, chores, found, tell

LESSONS = [f"Violin lesson {n} went well." for n in range(101, 113)]


@pytest.mark.parametrize("floor", [0.0, 0.4, 0.75])
async def test_only_a_question_on_topic_fills_the_block(open_bank, floor):
    synonyms = {"fiddle": "violin", "class": "lesson"}
    bank = open_bank(policy=EXCERPTS_ONLY, embedder=ScaledEmbedder(floor, synonyms))
    await bank.remember("ines", "Is left-handed.")
    await tell(bank, *chores(150), "Bus 17 was late, and then it took the long way round the harbour.")
    await tell(bank, *LESSONS, thread="t2")

    off_topic = await bank.recall("ines", "What is 17 x 23?")
    on_topic = await block(bank, "How was fiddle class ?")

    assert "Is left-handed." in off_topic.text
    assert len(off_topic.hits) <= 5
    assert all(lesson in on_topic for lesson in LESSONS)


async def test_keywords_alone_tell_on_topic_from_off(open_bank, embedder):
    bank = open_bank(policy=EXCERPTS_ONLY)
    await tell(bank, *chores(30), *LESSONS)
    embedder.error = RuntimeError()

    on_topic = await block(bank, "Remind me how the violin lessons have been going")

    assert all(lesson in on_topic for lesson in LESSONS)
    assert await block(bank, "What is 17 x 23?") == ""


async def test_a_few_long_turns_do_not_fill_the_block_off_topic(open_bank):
    bank = open_bank(policy=EXCERPTS_ONLY, embedder=ScaledEmbedder())
    await tell(bank, *(" ".join(chores(16, seed)) for seed in range(8)))

    assert len(await block(bank, "What is 17 x 23?")) < 1300


async def test_what_was_just_said_is_shown_before_it_is_learned(open_bank):
    await tell(open_bank(policy=EXCERPTS_ONLY), *chores(30))
    bank = open_bank(worker=False)
    await bank.record("ines", "t2", [Turn("user", "I have moved to Turku.")])

    assert "Turku" in await block(bank, "Plan a weekend near home.")


async def test_the_users_words_outrank_the_assistants_unless_it_is_asked_about(open_bank):
    bank = open_bank(policy=EXCERPTS_ONLY, embedder=ScaledEmbedder())
    await tell(bank, *chores(5), thread="t0")
    await tell(bank, "A walnut desk with brass handles and deep oak drawers suits the study.")
    await tell(
        bank, Turn("assistant", "A walnut desk with brass handles and deep oak drawers suits.", at=AT), thread="t2"
    )

    assert "study" in (await found(bank, "walnut desk"))[0]
    assert "study" in (await found(bank, "You said walnut desk"))[1]
