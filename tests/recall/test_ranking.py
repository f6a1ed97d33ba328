"""What comes first, on both stores."""

from datetime import UTC, datetime

import pytest

from cosmos_memory_provider import Policy, Turn

from ..marks import on_cosmos
from .history import AT, EXCERPTS_ONLY, ScaledEmbedder, block, chores, found, tell


@pytest.fixture
def bank(open_bank):
    return open_bank(policy=EXCERPTS_ONLY, embedder=ScaledEmbedder())


@pytest.mark.parametrize("floor", [0.0, 0.75])
async def test_meaning_beats_a_stray_shared_word_on_any_scale_of_cosines(open_bank, floor):
    synonyms = {"automobile": "car", "purchase": "bought"}
    bank = open_bank(policy=EXCERPTS_ONLY, embedder=ScaledEmbedder(floor, synonyms))
    await tell(bank, *chores(20), "We bought the car .", *chores(20, seed=1))
    await tell(bank, *chores(5, seed=2), "The lid is finally back on the jar of flour in the pantry.", thread="t2")

    query = "Which automobile did we finally, eventually, really decide to purchase?"

    assert (await found(bank, query))[0] == "We bought the car ."
    assert "We bought the car ." not in await found(bank, query, mode="keyword")


async def test_a_match_outranks_the_reply_to_it(bank):
    await tell(bank, "Jazz trumpet is the thing.", Turn("assistant", "Noted.", at=AT))

    assert await found(bank, "trumpet") == ["Jazz trumpet is the thing.", "Noted."]


async def test_an_answer_is_found_by_the_question_before_it(bank):
    asked = Turn("assistant", "What is your parrot called?", at=AT)
    await tell(bank, *chores(20), asked, "Admiral.", *chores(20, seed=1))

    assert "Admiral." in await found(bank, "What is my parrot called?", limit=3)


async def test_a_rare_word_is_found_among_hundreds_of_turns_with_a_name(open_bank):
    embedder = ScaledEmbedder(synonyms={"kumquat": ""})
    bank = open_bank(policy=EXCERPTS_ONLY, embedder=embedder)
    await tell(bank, "One kumquat tree came today, wrapped in a great deal of straw and brown paper.", author="Runa")
    await tell(bank, *chores(200), thread="t2", author="Runa")

    assert "kumquat" in (await found(bank, "Does Runa have a kumquat ?"))[0]


async def test_the_speaker_that_a_query_names_comes_first(bank):
    await tell(bank, "The cello needs new strings.", author="Runa")
    await tell(bank, "Runa, the cello needs tuning.", author="Tomas", thread="t2")

    assert (await found(bank, "What did Runa say about the cello?"))[0] == "The cello needs new strings."
    assert (await found(bank, "What did Tomas say about the cello?"))[0] == "Runa, the cello needs tuning."


async def test_a_named_date_finds_what_was_said_then(bank):
    await tell(bank, "Went rowing.", at=datetime(2025, 6, 14, tzinfo=UTC))
    await tell(bank, *chores(150), thread="t2")

    assert (await found(bank, "What happened on 14 June 2025?"))[0] == "Went rowing."
    assert "Went rowing." in await block(bank, "What happened on 14 June 2025?")


async def test_a_question_about_when_prefers_the_turn_that_says_when(bank):
    await tell(bank, "The boiler broke yesterday evening.")
    await tell(bank, "The boiler broke again, sadly.", thread="t2")

    assert "yesterday" in (await found(bank, "When did the boiler break?"))[0]
    assert "sadly" in (await found(bank, "Did the boiler break?"))[0]


async def test_a_long_turn_is_found_by_its_passage(bank):
    await tell(bank, " ".join([*chores(150), "The spare key is under the zinc gnome.", *chores(150, seed=1)]))

    [best, *_] = await found(bank, "Where is the spare key?")

    assert "zinc gnome" in best
    assert len(best) <= 1000
    assert "zinc gnome" in await block(bank, "Where is the spare key?")


async def test_a_memory_is_found_behind_hundreds_of_nearer_turns(open_bank):
    writer = open_bank(policy=EXCERPTS_ONLY)
    await writer.remember("ines", "Once sold a kettle at a fair in a small town far up north.", kind="episodic")
    await tell(writer, *(f"The kettle, job{n}." for n in range(150)))

    [only] = await found(open_bank(policy=Policy(excerpts=False)), "the kettle")

    assert "fair" in only


async def test_other_threads_are_recalled_however_long_the_current_one_is(bank):
    await tell(bank, "A kettle was among the many presents from the neighbours downstairs.")
    await tell(bank, *(f"The kettle, job{n}." for n in range(200)), thread="now")

    text = await block(bank, "the kettle", thread_id="now")

    assert "neighbours" in text
    assert "job" not in text


async def test_a_warm_cache_notices_what_another_process_forgets_and_adds(open_bank):
    reader, writer = open_bank(policy=EXCERPTS_ONLY), open_bank(policy=EXCERPTS_ONLY)
    await tell(writer, *chores(5), "The safe is behind the tapestry.", *chores(5, seed=1))
    [hit] = await reader.search("ines", "safe tapestry", mode="vector", limit=1)

    await writer.forget("ines", hit.id)
    await tell(writer, "Pelicans nest on the pier.", thread="t2")

    assert "tapestry" in hit.text
    assert not [text for text in await found(reader, "safe tapestry", mode="vector", limit=50) if "tapestry" in text]
    for text in (*chores(5), *chores(5, seed=1), "Pelicans nest on the pier."):
        assert await found(reader, text, mode="vector", limit=1) == [text]


@on_cosmos
@pytest.mark.parametrize("embedder_is_down", [False, True])
@pytest.mark.parametrize(
    "query", ["kettle", "Did Runa mend the kettle?", "Did Runa mend a kettle on 3 May?", "猫のもち"]
)
async def test_a_recall_takes_at_most_four_requests(open_bank, backend, embedder, query, embedder_is_down):
    bank = open_bank(policy=EXCERPTS_ONLY)
    await tell(bank, *chores(5))
    await block(bank, query)
    embedder.error = RuntimeError() if embedder_is_down else None
    before = backend.cosmos.counts.total()

    await block(bank, query)

    assert 2 <= backend.cosmos.counts.total() - before <= 4


@pytest.mark.parametrize("query", ["What is it?", "?", "Runa"])
async def test_a_query_with_no_keywords_of_its_own_still_ranks(bank, query):
    await tell(bank, *chores(3), author="Runa")

    assert len(await found(bank, query)) == 3
