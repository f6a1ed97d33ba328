"""`MemoryBank.get`."""

from datetime import timedelta

from cosmos_memory_provider import Hit, Policy, Space, Turn
from doubles.fakes import ScriptedExtractor, homes

from ..console.sites import DANGEROUS


async def test_a_memory_is_found_with_its_status_until_it_expires(bank, clock):
    day = clock.now + timedelta(days=1)
    memory = await bank.remember("ana", "Is in Oslo", valid_until=day, expires_at=day + timedelta(days=1))

    assert await bank.get("ana", memory.id) == memory
    assert [await bank.get(other, memory.id) for other in ("ben", Space("ana"))] == [None, None]
    clock.advance(days=1)
    assert (await bank.get("ana", memory.id)).status == "ended"
    clock.advance(days=1)
    assert await bank.get("ana", memory.id) is None


async def test_nothing_else_is_found_but_the_words_that_may_be_recalled(open_bank):
    bank = open_bank(extractor=ScriptedExtractor(*homes("Graz")))
    turns = [Turn("user", f"I live in Graz. It rains. {DANGEROUS}"), Turn("tool", "A tool's result.")]
    await bank.record("ana", "t1", turns)
    await bank.flush()
    [home] = await bank.memories("ana")
    await bank.correct("ana", home.id, "Lives in Linz")
    ids = ["head", "../x", *[record["id"] async for record in bank.export("ana") if record["type"] != "memory"]]

    [hit] = filter(None, [await bank.get("ana", id) for id in ids])

    assert isinstance(hit, Hit) and (hit.text, hit.kind, hit.thread_id) == ("It rains.", "turn", "t1")
    assert (await bank.get("ana", home.id)).status == "superseded"
    assert await open_bank(policy=Policy(excerpts=False)).get("ana", hit.id) is None
    await bank.forget("ana", hit.id)
    assert await bank.get("ana", hit.id) is None
