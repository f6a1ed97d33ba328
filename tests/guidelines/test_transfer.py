"""A playbook moves between stores, and deletions still reach it afterwards."""

import json

import pytest

from cosmos_memory_provider import MemoryBank, Playbook
from doubles.fakes import WordEmbedder

from .teaching import ADVICE, TASK, Reviewer, supports, teach

GIVEN, REMOVED = "Ring the guest first.", "Offer a window seat after calling book_table."


@pytest.fixture
async def old(tmp_path, clock):
    """The guidelines of a store with smaller vectors, and its records: the playbook's, then each user's."""
    async with MemoryBank(tmp_path / "old.db", embedder=WordEmbedder(16, "older"), clock=clock) as bank:
        playbook = Playbook(bank, "host", chat_client=Reviewer(ADVICE, REMOVED))
        await teach(bank, playbook, "ines", "noor", thread_id="t1")
        await playbook.remove(next(each.id for each in await playbook.guidelines() if each.text == REMOVED))
        await playbook.add(GIVEN, task="Confirm a visit")
        await playbook.consolidate()
        sources = (playbook.export(), bank.export("ines"), bank.export("noor"))
        records = [json.loads(json.dumps(record)) for source in sources async for record in source]
        return await playbook.guidelines(), records


@pytest.mark.parametrize("namespace", ["default", "another"])
async def test_it_arrives_whole_and_deletions_reach_it(open_bank, old, namespace):
    guidelines, records = old
    bank = open_bank(namespace=namespace)
    assert (await bank.load(records), await bank.load(records)) == (len(records), 0)
    playbook = Playbook(bank, "host", chat_client=Reviewer(REMOVED))
    await teach(bank, playbook, "zoe")

    assert await playbook.guidelines() == guidelines
    assert [each.text for each in await playbook.select(TASK)] == [ADVICE]
    await bank.forget_thread("ines", "t1")
    assert await supports(playbook) == {ADVICE: 1, GIVEN: 1}
    await bank.erase("noor")
    assert await supports(playbook) == {GIVEN: 1}


async def test_a_user_who_stays_behind_gives_no_support(bank, old):
    await bank.load(record for record in old[1] if record["user_id"] is None)

    assert await supports(Playbook(bank, "host")) == {GIVEN: 1}
