"""Subjects, ends, what a reply was handed and work that waits, which came with format 3, still mean what they meant."""

import pytest

from cosmos_memory_provider import DurableHistoryProvider, Playbook, Proposal
from cosmos_memory_provider.storage.migrations import FORMAT
from doubles.fakes import ScriptedExtractor

from ..guidelines import teaching
from ..guidelines.teaching import ADVICE, Reviewer, supports, teach
from ..memory.test_restatements import Reader
from ..talk import by_any_route, exported, handed, texts
from .make import REMOVED, SPECIMENS
from .test_formats import fields_of, read, restore

pytestmark = pytest.mark.parametrize("specimen", SPECIMENS[2:], ids=lambda p: p.name)


@pytest.fixture
async def opened(specimen, backend, open_bank):
    """A bank that does not learn, on the specimen's store."""
    await restore(specimen, backend, open_bank, "-subjects")
    return open_bank(worker=False)


@pytest.fixture(params=["opened", "imported"])
async def mias(request, specimen, backend, open_bank):
    """A bank that does not learn, with Mia's records."""
    if request.param == "opened":
        await restore(specimen, backend, open_bank, "-subjects")
    bank = open_bank(worker=False)
    if request.param == "imported":
        await bank.load(read(specimen / f"{backend.name}-subjects-export.jsonl"))
    return bank


async def test_every_record_is_there(opened, specimen, backend):
    then = [record | {"format": FORMAT} for record in read(specimen / f"{backend.name}-subjects-export.jsonl")]

    assert fields_of(then, [record async for record in opened.export("mia")]) == then


async def test_subjects_keep_their_records_and_other_words(mias):
    assert {subject.name for subject in await mias.subjects("mia")} == {"Work", "Trips", "Atlas budget"}
    assert "Trips (all 3 memories" in await handed(mias, "Which holiday?", "mia")
    assert "200k. [no longer true: replaced on 2026-02-21]\n2026-02-21: The Atlas budget is 150k." in await handed(
        mias, "How has the Atlas budget changed?", "mia"
    )


async def test_what_ended_is_history_and_a_paused_value_returns(mias, clock):
    assert await texts(mias, "mia", "ended") == ["Is in Riga."]
    assert (await mias.profile("mia"))["desk"].text == "Desk: 9"

    clock.advance(days=4)

    assert (await mias.profile("mia"))["desk"].text == "Desk: 4"


async def test_a_reply_is_explained_and_loses_what_it_was_handed(mias):
    reply, _ = await mias.explain("mia", "dinner")
    [allergy] = (hit for hit in reply.hits if hit.text == "Is allergic to peanuts.")

    await mias.forget("mia", allergy.id)

    messages = await DurableHistoryProvider(mias, user_id="mia").get_messages("dinner")
    assert [message.text.strip() for message in messages[:2]] == ["What should I order?", "The laksa is good."]


async def test_a_deletion_that_waited_for_the_model_hides_its_candidates_and_then_ends(opened, open_bank, backend):
    assert "depress" not in await by_any_route(opened, "depressed depression", "forget")
    assert (await opened.status()).cleanups == 1

    bank = open_bank(extractor=Reader(words=["am depressed"]))
    await bank.sweep()
    assert await bank.flush(10)

    assert "The boiler is broken." in [turn["text"].strip() for turn in await exported(bank, "turn", "forget")]
    assert "depress" not in backend.dump()


async def test_a_guideline_that_was_found_personal_stays_unshared(opened):
    playbook = Playbook(opened, "host")

    assert await supports(playbook) == {ADVICE: 2}
    assert await teaching.handed(playbook, user="omar") == []


async def test_work_that_was_queued_for_the_extractor_is_done(opened, open_bank):
    extractor = ScriptedExtractor(
        Proposal("Drives a Volvo.", quote="Drives a Volvo", replaces=["Drives a Fiat."]),
        Proposal("Plays the oboe.", quote="I play the oboe", subjects=["Music"]),
        Proposal("Owns a kayak.", quote="Owns a kayak", subjects=["Boats"]),
    )
    bank = open_bank(extractor=extractor)
    await bank.sweep()
    assert await bank.flush(10)

    assert await texts(bank, "compare") == ["Drives a Volvo."]
    assert {subject.name for subject in await bank.subjects("relearn")} == {"Music", "Boats"}


async def test_keywords_a_half_done_deletion_and_removed_guidelines_still_match(specimen, backend, open_bank):
    await restore(specimen, backend, open_bank, "-stems")
    bank = open_bank()
    playbook = Playbook(bank, "host", chat_client=Reviewer(*REMOVED, ADVICE))
    await teach(bank, playbook, "zoe")

    assert await supports(playbook) == {ADVICE: 1}
    assert "I collect vintage movies." in [hit.text for hit in await bank.search("ines", "movie", mode="keyword")]
    await bank.erase("ines")
    assert "scooter" not in backend.dump()
