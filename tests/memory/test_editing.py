"""What an app adds and corrects by hand."""

from datetime import UTC, datetime, timedelta, timezone

import pytest

from cosmos_memory_provider import Policy, Proposal, Space, Turn
from doubles.fakes import ReviewingExtractor, ScriptedExtractor, homes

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


async def test_a_memory_is_dated_when_it_was_said(bank):
    evening = datetime(2026, 3, 2, 20, tzinfo=timezone(timedelta(hours=-8)))

    memory = await bank.remember("ines", "Adopted a cat yesterday", at=evening)

    assert memory.text == "Adopted a cat yesterday"
    assert (memory.at, memory.at.tzinfo) == (evening, UTC)


async def test_a_correction_is_still_about_the_same_speaker(open_bank):
    bank = open_bank(extractor=ScriptedExtractor(*homes("Graz", "Oslo", "Linz", "Cork")))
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


async def test_what_the_app_writes_is_kept_as_given(bank, clock):
    deadline = await bank.remember("ines", "The deadline is 30 June.")
    home = await bank.remember("ines", "Lives in Porto.")
    home = await bank.correct("ines", home.id, "Lives in Braga (confirmed by phone today).")
    assert await bank.flush()

    clock.advance(days=400)

    assert await bank.memories("ines") == [deadline, home]
    assert [(m.text, m.kind) for m in (deadline, home)] == [
        ("The deadline is 30 June.", "fact"),
        ("Lives in Braga (confirmed by phone today).", "fact"),
    ]


TEA = Proposal("Drinks tea", quote="Trinkt jetzt Tee", replaces=["Trinkt Kaffee"])


@pytest.mark.parametrize("owner", ["ines", Space("team")])
@pytest.mark.parametrize("together", [True, False])
async def test_the_extractor_says_what_a_remembered_statement_replaces_and_adds_nothing(open_bank, owner, together):
    changes = []
    extractor = ReviewingExtractor(TEA, Proposal("Likes hot drinks", quote="Trinkt"), summary="Drinks.")
    bank = open_bank(extractor=extractor, on_change=changes.append)
    await bank.remember(owner, "Trinkt Kaffee")
    assert together or await bank.flush()

    await bank.remember(owner, "Trinkt jetzt Tee")
    assert await bank.flush()

    memories = await bank.memories(owner, status=None)
    assert [(m.text, m.status) for m in memories] == [("Trinkt Kaffee", "superseded"), ("Trinkt jetzt Tee", "active")]
    assert [(change.action, change.user_id) for change in changes] == [
        (a, owner) for a in ("learned", "learned", "replaced")
    ]
    assert (len(extractor.batches), len(extractor.reviews)) == (1 if together or owner != "ines" else 2, 1)


@pytest.mark.parametrize("fields", [{"kind": "episodic"}, {"expires_at": datetime(2026, 4, 1, tzinfo=UTC)}, {}])
async def test_a_remembered_statement_that_ends_or_fails_its_review_replaces_nothing(open_bank, fields):
    bank = open_bank(extractor=ReviewingExtractor(TEA, verdicts=[bool(fields)]))
    await bank.remember("ines", "Trinkt Kaffee")
    await bank.remember("ines", "Trinkt jetzt Tee", **fields)

    assert await bank.flush() and len(await texts(bank)) == 2


async def test_a_remembered_statement_waits_in_the_store_for_an_extractor_that_works(open_bank):
    app, extractor = open_bank(worker=False), ScriptedExtractor(TEA)
    for text in ("Trinkt Kaffee", "Trinkt jetzt Tee"):
        await app.remember("ines", text)
    worker, extractor.error = open_bank(extractor=extractor), ConnectionError()
    await worker.sweep()
    assert len(await texts(app)) == 2

    extractor.error = None

    assert await worker.flush() and await texts(app) == ["Trinkt jetzt Tee"]


async def test_a_statement_that_is_forgotten_while_the_extractor_reads_it_replaces_nothing(open_bank):
    extractor = ScriptedExtractor(TEA)
    extractor.gate.clear()
    bank = open_bank(extractor=extractor)
    await bank.remember("ines", "Trinkt Kaffee")
    tea = await bank.remember("ines", "Trinkt jetzt Tee")
    await bank.flush(0.01)
    await extractor.called.wait()

    await bank.forget("ines", tea.id)
    extractor.gate.set()

    assert await bank.flush() and await texts(bank, status=None) == ["Trinkt Kaffee"] == await texts(bank)


async def test_a_statement_with_no_author_replaces_nothing_of_several_speakers(bank):
    said = {"Ana": "I live in Porto.", "Bo": "I live in Oslo."}
    await bank.record("ines", "t", [Turn("user", text, author=name) for name, text in said.items()])
    assert await bank.flush()

    await bank.remember("ines", "I live in Braga.")

    assert await bank.flush() and len(await texts(bank)) == 3


@pytest.mark.parametrize("meanwhile", ["corrected", "exported"])
async def test_a_statement_is_still_compared_after_a_correction_or_a_move(open_bank, meanwhile):
    app, bank = (
        open_bank(worker=False, namespace="old"),
        open_bank(namespace="old" if meanwhile == "corrected" else "new"),
    )
    await app.remember("ines", "I live in Porto.")
    new = await app.remember("ines", "I live in Bragga." if meanwhile == "corrected" else "I live in Braga.")

    await (
        bank.correct("ines", new.id, "I live in Braga.") if meanwhile == "corrected" else bank.load(app.export("ines"))
    )

    assert await bank.flush() and await texts(bank) == ["I live in Braga."]
