"""What an app adds and corrects by hand."""

from datetime import UTC, datetime, timedelta, timezone

import pytest

from cosmos_memory_provider import Policy, Proposal, Turn

from ..fakes import ScriptedExtractor
from ..talk import by_any_route, say, texts


@pytest.mark.parametrize("key", [None, "offer"])
@pytest.mark.parametrize("text", ["Has a discount of 25%", "has a discount of 20%."])
async def test_a_correction_keeps_the_end_that_the_app_set(bank, clock, text, key):
    end = clock.now + timedelta(days=7)
    memory = await bank.remember("ines", "Has a discount of 20%", expires_at=end, key=key)

    corrected = await bank.correct("ines", memory.id, text)

    assert (corrected.text, corrected.expires_at) == (text, end)


async def test_a_correction_renews_the_policys_lifetime(open_bank, clock):
    bank = open_bank(policy=Policy(fact_ttl=timedelta(days=30)))
    memory = await bank.remember("ines", "Drives a Volvo")
    clock.advance(days=20)

    corrected = await bank.correct("ines", memory.id, "Drives a Saab")

    assert corrected.expires_at == clock.now + timedelta(days=30)


async def test_an_end_given_to_a_learned_memory_covers_the_turn_that_said_it(open_bank, clock):
    bank = open_bank(extractor=ScriptedExtractor(Proposal("Has a discount code", quote="I have a discount code")))
    await say(bank, "I have a discount code")

    await bank.remember("ines", "Has a discount code", expires_at=clock.now + timedelta(days=7))
    clock.advance(days=8)

    assert "discount" not in await by_any_route(bank, "discount code")


async def test_a_memory_is_dated_by_the_clock_of_whoever_said_it(bank):
    evening = datetime(2026, 3, 2, 20, tzinfo=timezone(timedelta(hours=-8)))

    memory = await bank.remember("ines", "Adopted a cat yesterday", at=evening)

    assert memory.text == "Adopted a cat yesterday (1 March 2026)"
    assert (memory.at, memory.at.tzinfo) == (evening, UTC)


async def test_a_correction_is_still_about_the_same_speaker(open_bank):
    homes = [Proposal(f"Lives in {town}", quote=f"I live in {town}") for town in ("Graz", "Oslo", "Cork")]
    bank = open_bank(extractor=ScriptedExtractor(*homes))
    both = [Turn("user", "I live in Graz", author="Ana"), Turn("user", "I live in Oslo", author="Bo")]
    await bank.record("ines", "t1", both)
    assert await bank.flush()

    await bank.correct("ines", (await bank.memories("ines"))[0].id, "Lives in Linz")
    assert "[from Ana] Lives in Linz" in (await bank.recall("ines", "home")).text

    await bank.record("ines", "t1", [Turn("user", "I live in Cork", author="Ana")])
    assert await bank.flush()
    assert await texts(bank) == ["Lives in Oslo", "Lives in Cork"]


async def test_two_speakers_who_say_the_same_each_get_a_memory(bank):
    await bank.record("ines", "t1", [Turn("user", "I'm vegetarian.", author=name) for name in ("Ana", "Bo")])
    assert await bank.flush()

    block = (await bank.recall("ines", "dinner")).text
    assert "[from Ana] I'm vegetarian." in block and "[from Bo] I'm vegetarian." in block
