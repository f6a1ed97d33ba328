"""A second reading adds what the first one missed, and neither doubles nor undoes anything."""

import pytest

from cosmos_memory_provider import ConfigurationError, Filter, Policy, Proposal, Space, Turn
from doubles.fakes import ScriptedExtractor, homes
from doubles.stand_ins import past

from ..memory.test_restatements import DIAGNOSIS, Reader
from ..talk import by_any_route, exported, handed, say, texts

CAT = Proposal("Has a cat.", quote="I have a cat")
OBOE = Proposal("Plays the oboe.", quote="I play the oboe", subjects=["Music"])


@pytest.fixture
def relearn(open_bank):
    """Relearn in a new process whose extractor makes these proposals. Returns all that it was shown."""

    async def run(*proposals, policy=None, **options):
        extractor = ScriptedExtractor(*proposals, **options)
        bank = open_bank(extractor=extractor, policy=policy or Policy())
        await bank.relearn()
        assert await bank.flush(20)
        return " ".join(turn.text for batch in extractor.batches for turn in (*batch.before, *batch.turns))

    return run


async def test_it_adds_what_was_missed_once_and_deletion_reaches_that(open_bank, relearn, backend, clock):
    bank, said_at = open_bank(extractor=ScriptedExtractor(CAT, summary="Pets.")), clock.now
    await say(bank, "I have a cat. I play the oboe.")
    threads = await bank.threads("ines")
    clock.advance(days=3)

    for _ in range(2):
        await relearn(CAT, OBOE, summary="Other words.")

    cat, oboe = await bank.memories("ines")
    assert [(memory.text, memory.at) for memory in (cat, oboe)] == [(CAT.text, said_at), (OBOE.text, said_at)]
    assert [memory["mentions"] for memory in await exported(bank, "memory")] == [1, 1]
    assert await bank.threads("ines") == threads
    await bank.forget("ines", oboe.id)
    assert "oboe" not in backend.dump()


@pytest.mark.parametrize(
    ("said", "first", "second", "left"),
    [
        ("My sister lives in Porto", ["Lives in Porto."], ["Their sister lives in Porto."], None),
        ("I never eat meat", ["Never eats meat."], ["Is vegetarian."], ["Never eats meat."]),
        ("I have a cat and a dog", ["Has a cat."], ["Has a dog.", "Owns a cat."], ["Owns a cat.", "Has a dog."]),
        ("I have a cat and a dog", ["Has a cat and a dog."], ["Has a cat.", "Has a dog."], None),
        ("I own cats and dogs", ["Has cats.", "Has dogs."], ["Has cats and dogs."], ["Has cats.", "Has dogs."]),
        (
            "I take metformin for diabetes",
            ["Has diabetes."],
            ["Takes metformin."],
            ["Has diabetes.", "Takes metformin."],
        ),
        ("猫を飼っています", ["猫を飼っている"], ["ペットとして猫を飼っている"], None),
    ],
)
async def test_other_words_for_the_same_thing_are_no_second_memory(open_bank, relearn, said, first, second, left):
    bank = open_bank(extractor=ScriptedExtractor(*(Proposal(text, quote=said) for text in first)))
    await say(bank, said)
    pinned = await bank.pin("ines", (await bank.memories("ines"))[0].id)

    for _ in range(2):
        await relearn(*(Proposal(text, quote=said, subjects=["Life"]) for text in second))

        assert sorted(await texts(bank, status=None)) == sorted(left or second)
    assert [memory.id for memory in await bank.memories("ines") if memory.pinned] == [pinned.id]


async def test_nor_are_they_when_only_the_memory_says_which_turn_it_came_from(open_bank, relearn):
    await say(old := open_bank(extractor=ScriptedExtractor(CAT), namespace="old"), "I have a cat.")
    records = [record | {"marks": []} async for record in old.export("ines")]
    await (bank := open_bank(extractor=ScriptedExtractor())).load(records)

    await relearn(Proposal("Owns a cat.", quote="a cat"))

    assert await texts(bank) == ["Owns a cat."]


async def test_hidden_words_are_not_shown_and_what_a_person_did_stays(open_bank, relearn, clock):
    bees, debt = Proposal("Keeps bees.", quote="I keep bees"), Proposal("Owes Raj money.", quote="I owe Raj money")
    first = ScriptedExtractor(*homes("Porto"), OBOE, bees, debt, retractions={"Drop the music thing": OBOE.text})
    bank = open_bank(extractor=first)
    await say(bank, "I live in Porto. The river is near. I play the oboe. I keep bees. I owe Raj money.")
    clock.advance(days=1)
    await say(bank, "Drop the music thing.", thread="t2")
    ids = {memory.text: memory.id for memory in await bank.memories("ines")}
    await bank.correct("ines", ids["Lives in Porto"], "Lives in Braga")
    await bank.forget("ines", ids[debt.text])
    before = [(memory.text, memory.status) for memory in await bank.memories("ines", status=None)]

    guess = Proposal("Has a home by the river in Porto.", quote="The river is near", replaces=["Lives in Braga"])
    shown = await relearn(*first.proposals, guess)

    assert "I keep bees" in shown
    assert not any(word in shown for word in ("Porto", "oboe", "Raj"))
    assert [(memory.text, memory.status) for memory in await bank.memories("ines", status=None)] == before


async def test_a_missed_change_is_found_but_a_restore_is_not_undone(open_bank, relearn):
    bank = open_bank(extractor=ScriptedExtractor(*(Proposal(p.text, quote=p.quote) for p in homes("Graz", "Cork"))))
    await say(bank, "I live in Graz")
    await say(bank, "I live in Cork", thread="t2")

    await relearn(*homes("Graz", "Cork"))
    assert await texts(bank) == ["Lives in Cork"]
    assert "graz" not in await by_any_route(bank, "Graz")

    await bank.restore("ines", (await bank.memories("ines", status="superseded"))[0].id)
    await relearn(*homes("Graz", "Cork"))
    assert await texts(bank) == ["Lives in Graz", "Lives in Cork"]


async def test_among_many_memories_too(open_bank, relearn):
    bank = open_bank(
        extractor=ScriptedExtractor(CAT, *(Proposal(p.text, quote=p.quote) for p in homes("Graz", "Cork")))
    )
    for thread, said in enumerate(("I have a cat", "I live in Graz", "I live in Cork")):
        await say(bank, said, thread=f"t{thread}")
    await bank.load(past(memories=150, user="ines"))

    await relearn(Proposal("Owns a cat.", quote=CAT.quote), *homes("Graz", "Cork"))

    assert {text for text in await texts(bank) if not text.startswith("Their")} == {"Owns a cat.", "Lives in Cork"}


async def test_memories_with_no_turns_are_filed_and_tagged_with_their_text_untouched(open_bank, relearn, clock):
    asthma = Proposal("Has asthma.", quote="I have asthma")
    bank = open_bank(extractor=ScriptedExtractor(asthma, *homes("Graz", "Cork")), policy=Policy(turn_ttl=0))
    for said in ("I have asthma", "I live in Graz", "I live in Cork"):
        await say(bank, said)
    await bank.remember(Space("acme"), "Plan: Pro")
    assert await bank.flush()

    await relearn(
        Proposal("Is asthmatic.", quote="Has asthma", subjects=["Health"], tags=["health"]),
        Proposal("Is in Cork.", quote="Lives in Cork", subjects=["Home"], replaces=[asthma.text]),
        Proposal("Pays for Pro.", quote="Plan: Pro", subjects=["Billing"], tags=["health"]),
        policy=Policy(tags={"health": "Illness"}),
    )

    found = [*await bank.memories("ines", status=None), *await bank.memories(Space("acme"))]
    assert [(memory.text, memory.status, *memory.subjects, *memory.tags) for memory in found] == [
        ("Has asthma.", "active", "Health", "health"),
        ("Lives in Graz", "superseded", "Home"),
        ("Lives in Cork", "active", "Home"),
        ("Plan: Pro", "active"),  # a space's subjects are the app's
    ]
    assert [m.text for m in await bank.memories("ines", where=Filter(exclude_tags=["health"]))] == ["Lives in Cork"]


async def test_recall_works_meanwhile_and_a_deletion_during_the_model_call_holds(open_bank, embedder):
    await say(open_bank(extractor=ScriptedExtractor()), "I play the oboe.")
    extractor = ScriptedExtractor(OBOE)
    bank = open_bank(extractor=extractor)
    extractor.gate.clear()

    assert await bank.relearn("ines") == 2
    await extractor.called.wait()
    assert "oboe" in await handed(bank, "Do I play the oboe?")
    [hit] = await bank.search("ines", "I play the oboe.", mode="vector", limit=1)
    await bank.forget("ines", hit.id)
    extractor.gate.set()

    assert await bank.flush(20)
    assert await texts(bank, status=None) == []


async def waiting_deletion(bank, reader, more=""):
    """Forget a memory while `reader` fails, so that the words which may restate it are only hidden."""
    await say(bank, "I was diagnosed with depression.")
    await say(bank, "I play the oboe.", thread="t2")
    await say(bank, f"I am depressed. {more}", thread="t3")
    reader.fault = ConnectionError()
    await bank.forget("ines", (await bank.memories("ines"))[0].id)
    assert (await bank.status()).cleanups == 1


@pytest.mark.parametrize("sentences", [0, 50])  # more than can be candidates, so that some of the turn stays visible
async def test_it_waits_for_a_deletion_that_waits_for_the_model(open_bank, sentences):
    reader = Reader(DIAGNOSIS, words=["am depressed"])
    more = " ".join(f"Bus {number} is late." for number in range(sentences))
    await waiting_deletion(bank := open_bank(extractor=reader), reader, more)
    reader.proposals += [Proposal("Is depressed.", quote="I am depressed"), OBOE]

    await bank.relearn()
    await bank.sweep()
    assert await texts(bank, status=None) == []

    reader.fault = None
    assert await bank.flush(20)
    assert await texts(bank, status=None) == [OBOE.text]


async def test_it_needs_a_model_and_waits_in_the_store_for_one(open_bank, embedder):
    rules = open_bank()
    await rules.record("ines", "t1", [Turn("user", f"Is {number} odd?") for number in range(150)])
    await say(rules, "Do you know that I play the oboe?", thread="t2")
    with pytest.raises(ConfigurationError, match="needs a model"):
        await rules.relearn()

    assert await open_bank(worker=False).relearn() == 152
    await rules.sweep()
    turns, embedder.seen[:] = await exported(rules, "turn"), []
    await open_bank(extractor=ScriptedExtractor(OBOE)).sweep()

    assert OBOE.text in await texts(rules)
    assert not any("odd" in text for text in embedder.seen)
    assert [turn | {"marks": []} for turn in await exported(rules, "turn")] == [turn | {"marks": []} for turn in turns]


async def test_a_turn_that_the_model_refuses_stays_as_it_was(open_bank):
    await say(open_bank(extractor=ScriptedExtractor(CAT)), "I have a cat.")
    extractor = ScriptedExtractor()
    extractor.error, bank = ValueError(), open_bank(extractor=extractor)

    await bank.relearn()

    assert await bank.flush(20)
    assert (await texts(bank), (await bank.status()).failed) == ([CAT.text], 0)
