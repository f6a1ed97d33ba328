"""What the app writes with no subject is filed in the background."""

from cosmos_memory_provider import Filter, Proposal, Space
from doubles.fakes import ScriptedExtractor

from ..talk import exported, texts

FALL = Proposal("Their mother had a fall.", quote="Mum fell", subjects=["Mum"], core=False, kind="episodic")


async def test_a_memory_with_no_subject_is_filed_and_is_otherwise_as_it_was(open_bank):
    bank = open_bank(extractor=ScriptedExtractor(FALL, subjects={"Mum": ["mother"]}))
    given = await bank.remember("ines", "Mum fell in the garden.", tags=["care"])
    await bank.remember(Space("family"), "Mum fell in the garden.")
    assert await bank.flush()

    [memory] = await bank.memories("ines", where=Filter(subjects=["Mum"]))
    assert (memory.id, memory.text, memory.kind, memory.core) == (given.id, given.text, "fact", None)
    assert list(memory.tags) == ["care"]
    assert [subject["words"] for subject in await exported(bank, "subject")] == [["mother"]]
    assert await bank.subjects(Space("family")) == []  # those are the app's to give


async def test_the_apps_own_subjects_stay_and_the_extractor_is_shown_them(open_bank):
    extractor = ScriptedExtractor(FALL)
    bank = open_bank(extractor=extractor)
    await bank.remember("ines", "Mum fell on the stairs.", subjects=["Falls"])
    await bank.remember("ines", "Likes tea.")
    assert await bank.flush()

    assert [list(memory.subjects) for memory in await bank.memories("ines")] == [["Falls"], []]
    assert list(extractor.batches[-1].subjects) == ["Falls"]


async def test_one_answer_both_files_and_replaces(open_bank):
    moved = Proposal("Lives in Cork.", quote="in Cork", subjects=["Home"], replaces=["Lives in Graz."])
    bank = open_bank(extractor=ScriptedExtractor(moved))
    await bank.remember("ines", "Lives in Graz.")
    await bank.remember("ines", "Has a flat in Cork now.")
    assert await bank.flush()

    assert await texts(bank) == ["Has a flat in Cork now."]
    assert [(subject.name, subject.count) for subject in await bank.subjects("ines")] == [("Home", 1)]
