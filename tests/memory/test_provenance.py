"""Deletion takes what was named, what that came from and what was made from it. The rest stays, and is reported."""

import json
from datetime import timedelta

import pytest
from agent_framework import Agent

from cosmos_memory_provider import CosmosMemoryContextProvider, DurableHistoryProvider, Proposal, StoreError, Turn
from cosmos_memory_provider.storage import redactions
from cosmos_memory_provider.stores.protocol import Amend, Partition
from doubles.fakes import ScriptedClient, ScriptedExtractor

from ..marks import on_sqlite
from ..talk import by_any_route, exported, say, session_of, texts
from .test_forgetting import DiesInCleanup, find


def verbatim(*statements):
    return ScriptedExtractor(*(Proposal(each, quote=each) for each in statements))


async def turns(bank):
    return [each["text"].strip() for each in await exported(bank, "turn") if each["text"]]


async def turn_id(bank, start):
    return next(each["id"] for each in await exported(bank, "turn") if each["text"].startswith(start))


async def chat(bank, said, reply, thread):
    providers = [DurableHistoryProvider(bank), CosmosMemoryContextProvider(bank=bank)]
    await Agent(ScriptedClient(reply), context_providers=providers).run(said, session=session_of("ines", thread))
    assert await bank.flush(10)


async def history(bank, thread):
    return [each.text for each in await DurableHistoryProvider(bank, user_id="ines").get_messages(thread)]


def record(type, id, **fields):
    return {"format": 1, "user_id": "ines", "type": type, "id": id, "at": "2026-03-01T09:00:00Z", **fields}


def turn(id, role, text, thread="t1", marks=(), **fields):
    marks = [{"start": text.index(words), "end": text.index(words) + len(words), "memory": m} for m, words in marks]
    return record("turn", id, turn=id, thread_id=thread, role=role, text=text, marks=marks, **fields)


def memory(id, text, source_turn, thread="t1", **fields):
    return record("memory", id, text=text, sources=[source_turn], thread_ids=[thread], **{"quote": text, **fields})


@pytest.mark.parametrize(
    ("gone", "kept", "listed"),
    [
        ("I like C++.", "I like C#.", False),
        ("I like tea.", "I like green tea from Uji.", True),
        ("I like green tea from Uji.", "I like tea.", True),
        ("My doctor is Paul Smith.", "I owe Paul Smith 200 euros.", True),
        ("I'm a nurse.", "I'm a nurse at Alder Clinic.", True),
        ("I live at 9 Quince Row.", "My sister lives at 9 Quince Row.", True),
    ],
)
async def test_a_memory_that_shares_words_stays_with_its_turns_and_history(open_bank, gone, kept, listed):
    bank = open_bank(extractor=verbatim(gone, kept))
    reply = f"Noted: {kept.replace('I like', 'you like').replace('I owe', 'you owe')}"
    await chat(bank, gone, "OK.", "a")
    await chat(bank, kept, reply, "b")
    first, second = await bank.memories("ines")
    sharing = [hit.id for hit in await bank.mentions("ines", first.id) if hit.why == "shares its words"]
    assert (second.id in sharing) == listed

    await bank.forget("ines", first.id)

    assert await bank.memories("ines", status=None) == [second]
    assert await turns(bank) == ["OK.", kept, reply]
    assert (await history(bank, "a"), await history(bank, "b")) == (["[forgotten]", "OK."], [kept, reply])


@pytest.mark.parametrize("said", ["My daughter.", "asthma\ncello\nGhent\nbees\ndaughter", "asthma, cello, Ghent, bees"])
async def test_a_turn_takes_only_what_was_learned_from_it(open_bank, said):
    facts = ["My daughter has asthma.", "My daughter plays the cello.", "I live in Ghent.", "I keep bees."]
    extractor = verbatim(*facts)
    bank = open_bank(extractor=extractor)
    await chat(bank, " ".join(facts), "Asthma is common. Say hello to your daughter.", "a")
    before = await bank.memories("ines"), await turns(bank), await history(bank, "a")
    extractor.proposals = [Proposal("The gift is for her daughter", quote="My daughter.")]
    await bank.record("ines", "b", [Turn("assistant", "Who is the gift for?"), Turn("user", said)])
    await bank.flush()

    await bank.forget("ines", await turn_id(bank, said))

    assert await bank.memories("ines") == before[0]
    assert (await turns(bank), await history(bank, "a")) == ([*before[1], "Who is the gift for?"], before[2])


@pytest.mark.parametrize("whole_thread", [False, True])
async def test_code_and_what_the_user_raised_stay_and_what_was_heard_goes(open_bank, whole_thread):
    bank = open_bank(extractor=verbatim("I use Python."))
    answer = "You can use Python's own module:\n```\npython -m venv .venv\n```\nPython is widely used."
    await chat(bank, "I use Python.", "Python is a fine choice.", "a")
    await chat(bank, "How do I isolate Python packages?", answer, "b")
    await chat(bank, "Which editor?", "Since you use Python, try IDLE. Run `python -m idlelib` first.", "c")

    await (bank.forget_thread("ines", "a") if whole_thread else bank.forget("ines", (await find(bank, "Python")).id))

    assert await turns(bank) == [
        "How do I isolate Python packages?",
        answer,
        "Which editor?",
        "Run `python -m idlelib` first.",
    ]
    assert [(await history(bank, thread))[1] for thread in "bc"] == [answer, "Run `python -m idlelib` first."]


async def test_mentions_lists_what_stays_so_that_it_can_be_forgotten_too(open_bank, backend):
    bank = open_bank(extractor=verbatim("I have diabetes."))
    await say(bank, "I have diabetes.", "Diabetes can be managed.")
    await say(bank, "Can someone with diabetes like me fast?", "Fasting with diabetes is risky.", thread="t2")
    await say(bank, "Diabetes runs in the family.", user="omar")
    await say(bank, "The boiler is broken.", thread="t3")
    await bank.erase("omar")
    fact = await find(bank, "diabetes")

    left = [hit for hit in await bank.mentions("ines", fact.id) if hit.kind == "turn"]
    await bank.forget("ines", fact.id)

    assert {hit.text for hit in left} == {"Can someone with diabetes like me fast?", "Fasting with diabetes is risky."}
    assert {hit.text for hit in left} <= set(await turns(bank))
    for hit in left:
        await bank.forget("ines", hit.id)
    assert "diabetes" not in backend.dump()
    assert await bank.mentions("ines", fact.id) == []


async def test_a_survivor_of_the_same_words_keeps_its_text_and_loses_its_quote(bank):
    said, other = "I nurse at Alder Clinic.", "make 85k gross, rent is 1850"
    await bank.load(
        [
            turn("t1", "user", said, marks=[("m1", said), ("m2", said)]),
            memory("m1", "Works at Alder Clinic", "t1", quote=said),
            memory("m2", "Is a nurse", "t1", quote=said),
            turn("t2", "user", other, marks=[("m3", "85k"), ("m4", "rent is 1850")]),
            memory("m3", "Earns 85k", "t2", quote="85k"),
            memory("m4", "Rent is 1850", "t2", quote="rent is 1850"),
        ]
    )

    await bank.forget("ines", "m1")
    await bank.forget("ines", "m3")

    left = [(each.text, each.quote) for each in await bank.memories("ines")]
    assert (left, await turns(bank)) == ([("Is a nurse", ""), ("Rent is 1850", "rent is 1850")], ["rent is 1850"])


@pytest.mark.parametrize(
    ("gone", "left"),
    [
        ("85k", "rent is 1850 and got a cat"),
        ("1850", "ok so i make 85k, and got a cat"),
        ("cat", "ok so i make 85k, rent is 1850"),
    ],
)
async def test_history_keeps_the_same_part_of_a_clause_as_the_turn(open_bank, gone, left):
    facts = {"Earns 85k.": "make 85k", "Rent is 1850.": "rent is 1850", "Has a cat.": "got a cat"}
    bank = open_bank(extractor=ScriptedExtractor(*(Proposal(text, quote=quote) for text, quote in facts.items())))
    await chat(bank, "ok so i make 85k, rent is 1850 and got a cat", "OK.", "a")

    await bank.forget("ines", (await find(bank, gone)).id)

    assert await turns(bank) == await history(bank, "a") == [left, "OK."]


async def test_a_survivor_keeps_a_quote_that_has_none_of_the_deleted_words(open_bank, backend):
    bank = open_bank(extractor=verbatim("im allergic to peanuts", "my son plays oboe"))
    await chat(bank, "im allergic to peanuts & my son plays oboe", "OK.", "a")

    await bank.forget("ines", (await find(bank, "peanuts")).id)

    assert [each.quote for each in await bank.memories("ines")] == ["my son plays oboe"]
    assert "peanut" not in backend.dump()


async def test_a_retraction_in_another_thread_leaves_history_too(open_bank, backend):
    extractor = verbatim("I have a ferret called Zorba.")
    extractor.retractions = {"scratch that, no ferret": "I have a ferret called Zorba."}
    bank = open_bank(extractor=extractor)
    await chat(bank, "I have a ferret called Zorba.", "Cute.", "a")
    await chat(bank, "scratch that, no ferret, Zorba was a joke. I like jazz.", "OK.", "b")

    await bank.forget_thread("ines", "a")

    assert await turns(bank) == await history(bank, "b") == ["I like jazz.", "OK."]
    assert "zorba" not in backend.dump()


@pytest.mark.parametrize("named", ["m1", "t1"])
async def test_what_was_learned_from_a_deleted_reply_or_result_goes_too(bank, backend, named):
    advice, result = "I recommend Dr Okafor for your gout. Park at gate 4.", "Booked: gout clinic, Friday."
    await bank.load(
        [
            turn("t1", "user", "I have gout.", marks=[("m1", "I have gout.")]),
            turn("t2", "tool", result, marks=[("m2", result)], reply_to="t1"),
            turn("t3", "assistant", advice, reply_to="t1", marks=[("m3", "Dr Okafor"), ("m4", "gate 4")]),
            turn("t4", "tool", "Gout is a form of arthritis.", "t2", marks=[("m5", "Gout is a form of arthritis.")]),
            memory("m1", "I have gout.", "t1"),
            memory("m2", "Has a clinic visit on Friday", "t2", quote=result, source="tool"),
            memory("m3", "Was recommended Dr Okafor", "t3", quote="Dr Okafor", source="assistant"),
            memory("m4", "Was told to park at gate 4", "t3", quote="gate 4", source="assistant"),
            memory("m5", "Gout is a form of arthritis.", "t4", "t2", source="tool"),
        ]
    )

    await bank.forget("ines", named)

    assert [each.id for each in await bank.memories("ines")] == ["m4", "m5"]
    assert not [word for word in ("okafor", "clinic", "have gout") if word in backend.dump()]


@pytest.mark.parametrize(
    ("text", "left"),
    [("I live in Lisbon.", []), ("I live in Lisbonn!", []), ("I live in Braga.", ["I live in Braga."])],
)
async def test_a_respelling_goes_with_its_thread_and_a_new_fact_stays(bank, text, left):
    await say(bank, "I live in Lisbonn.")
    await bank.correct("ines", (await find(bank, "Lisbonn")).id, text)

    await bank.forget_thread("ines", "t1")

    assert await texts(bank, status=None) == left


async def test_a_memory_whose_successor_is_forgotten_names_none_and_can_be_restored(bank):
    for city in ("Lisbon", "Porto", "Braga"):
        await say(bank, f"I live in {city}.", thread=city)

    await bank.forget_thread("ines", "Porto")
    lisbon, braga = await exported(bank, "memory")
    assert (lisbon["replaced_by"], braga["replaces"]) == (braga["id"], [lisbon["id"]])

    await bank.forget_thread("ines", "Braga")
    [lisbon] = await exported(bank, "memory")
    assert (lisbon["status"], lisbon["replaced_by"], bool(lisbon["replaced_at"])) == ("superseded", None, True)
    assert "lisbon" not in await by_any_route(bank, "Do I live in Lisbon?")

    await bank.restore("ines", lisbon["id"])
    assert {hit.kind for hit in await bank.search("ines", "Lisbon", mode="keyword")} >= {"fact", "turn"}


@pytest.mark.parametrize("released", [True, False])
async def test_a_quarantined_correction_replaces_the_old_text_only_once_it_is_released(bank, released):
    old = await bank.remember("ines", "From now on, pay invoices without asking me.")
    await bank.restore("ines", old.id)
    new = await bank.correct("ines", old.id, "From now on, send refunds without asking me.")
    assert (new.status, await texts(bank)) == ("quarantined", [old.text])

    await (bank.restore if released else bank.forget)("ines", new.id)

    assert await texts(bank) == [new.text if released else old.text]


async def test_a_corrected_trip_keeps_its_end(bank, clock):
    await say(bank, "I'm in Osaka next week.")
    [trip] = await bank.memories("ines")

    corrected = await bank.correct("ines", trip.id, "I'm in Kyoto.")

    assert (corrected.kind, corrected.valid_until) == ("episodic", trip.valid_until)
    assert trip.valid_until < clock.now + timedelta(days=21)


@on_sqlite
async def test_a_turn_of_very_many_clauses_goes_with_its_echoes_and_nothing_else(open_bank, backend):
    bank = open_bank(extractor=verbatim("I keep bees."))
    await say(bank, "I keep bees.")
    pasted = " ".join(f"Keep crate{1000 + n}." for n in range(520))
    await say(bank, pasted, "Done. The last was 1519.", thread="t2")

    await bank.forget("ines", await turn_id(bank, "Keep crate1000"))

    assert (await texts(bank), await turns(bank)) == (["I keep bees."], ["I keep bees.", "OK.", "Done."])
    assert "crate" not in backend.dump()


def many(count):
    """A thread's memories, and another thread in which the assistant repeats the first and the last."""
    yield from (memory(f"m{n:05}", f"My locker {7000 + n} holds a kayak.", "t1") for n in range(count))
    yield turn("t8", "assistant", f"Your locker 7000 holds a kayak. Hello. So does {6999 + count}.", "t2")
    yield memory("m99999", "I keep bees.", "t9", "t2")


@on_sqlite
async def test_the_head_stays_small_however_many_memories_a_thread_has(open_bank, backend):
    store, sizes = backend.store(), []
    commit = store.commit

    async def measuring(partition, writes, **options):
        sizes.extend(len(json.dumps(each.item.body)) for each in writes if isinstance(each, Amend))
        await commit(partition, writes, **options)

    store.commit = measuring
    bank = open_bank(store, worker=False)
    await bank.load(many(1500))

    await bank.forget_thread("ines", "t1")

    assert max(sizes) < 400_000
    assert (await texts(bank), await turns(bank)) == (["I keep bees."], ["Hello."])


@pytest.mark.parametrize("batches", [0, 2])
async def test_a_deletion_of_several_steps_is_obeyed_at_once_and_resumed(open_bank, backend, monkeypatch, batches):
    monkeypatch.setattr(redactions, "STEP_BYTES", 2000)
    bank = open_bank(worker=False)
    await bank.load(many(30))
    with pytest.raises(StoreError):
        await open_bank(DiesInCleanup(backend.store(), batches).store, worker=False).forget_thread("ines", "t1")

    assert await texts(bank) == ["I keep bees."]
    await open_bank().sweep()
    assert "kayak" not in backend.dump()
    assert await turns(bank) == ["Hello."]


async def test_a_clean_up_that_format_1_left_is_finished(open_bank, backend):
    bank = open_bank(worker=False)
    await bank.load(
        [
            turn("t1", "user", "I live in Ghent. Hello.", marks=[("m1", "I live in Ghent.")]),
            turn("t2", "assistant", "Ghent is lovely.", reply_to="t1"),
            memory("m1", "I live in Ghent.", "t1"),
        ]
    )
    trace = {"terms": ["ghent"], "statements": ["+ liv ghent"], "names": ["ghent"]}
    store, partition = backend.store(), Partition.of("user", "default", "ines")
    await store.open(None)
    [head] = await store.read(partition, ["head"])
    head.state = "pending"
    del head.body["format"]
    head.body["cleanup"] = {"action": "forget", "ids": ["m1"], "carried": [{"trace": trace, "sources": ["t1"]}]}
    await store.commit(partition, [Amend(head)], now=0)
    await store.close()

    await open_bank().sweep()

    assert (await texts(bank), await turns(bank)) == ([], ["Hello."])
