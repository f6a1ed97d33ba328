"""Loading two exports of one store, in either order: the newer state wins."""

import pytest

from doubles.fakes import ScriptedExtractor, homes

from ..talk import by_any_route, say, texts


@pytest.fixture
def source(open_bank):
    return open_bank(namespace="source", extractor=ScriptedExtractor(*homes("Vienna", "Graz")))


async def exported(bank):
    return [record async for record in bank.export("ines")]


@pytest.mark.parametrize("days", [0, 100], ids=["with the audit log", "after it has expired"])
@pytest.mark.parametrize("order", [1, -1])
async def test_a_replaced_memory_stays_replaced(source, bank, clock, order, days):
    await say(source, "I live in Vienna.")
    monday = await exported(source)
    clock.advance(days=4)
    await say(source, "I live in Graz.", thread="t2")
    friday = await exported(source)
    clock.advance(days=days)
    for records in [monday, friday][::order]:
        await bank.load(records)

    assert await texts(bank) == ["Lives in Graz"]
    assert "vienna" not in await by_any_route(bank, "live Vienna Graz")


@pytest.mark.parametrize("order", [1, -1])
async def test_restoring_and_pinning_arrive(source, bank, order):
    old = await source.remember("ines", "Likes tea")
    new = await source.correct("ines", old.id, "Likes coffee")
    monday = await exported(source)
    await source.restore("ines", old.id)
    await source.pin("ines", new.id)
    for records in [monday, await exported(source)][::order]:
        await bank.load(records)

    assert [(m.text, m.pinned) for m in await bank.memories("ines")] == [("Likes tea", False), ("Likes coffee", True)]


async def test_what_was_forgotten_between_them_goes(source, bank):
    await say(source, "I live in Vienna.")
    await say(source, "Xenon boils early.", thread="t2")
    await source.remember("ines", "Likes tea")
    await bank.load(await exported(source))
    await source.forget("ines", (await source.memories("ines"))[0].id)
    await source.forget_thread("ines", "t2")
    await bank.load(await exported(source))

    seen = await by_any_route(bank, "live Vienna xenon boils")
    assert await texts(bank) == ["Likes tea"] and "vienna" not in seen and "xenon" not in seen


async def test_a_later_change_here_is_not_undone(source, bank):
    memory = await source.remember("ines", "Likes tea")
    await bank.load(records := await exported(source))
    await bank.correct("ines", memory.id, "Likes coffee")
    await bank.load(records)

    assert await texts(bank) == ["Likes coffee"]
