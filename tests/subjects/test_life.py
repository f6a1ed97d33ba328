"""What an agent is handed about a long life: whole records, marked history, and who the user is."""

import re
from datetime import timedelta

import pytest

from cosmos_memory_provider import Filter, Policy, Proposal
from doubles.fakes import ScriptedExtractor

from ..talk import agent_on, as_current, session_of, texts
from .diary import ENDED, REPLACED, day, ids_in, load, use

CHORES = [(f"Bought gadget{n} for room{n % 7}.", ["Purchases"]) for n in range(70)]


def dated(block):
    return re.findall(r"^2026-(\d\d-\d\d): (.+)$", block, re.MULTILINE)


async def test_a_promise_past_its_date_is_history_and_no_longer_current(diary, clock):
    said, text = "I promised Noor the seating chart by 26 June.", "Promised Noor the seating chart by 26 June."
    await diary.tell("06-20", text, "Promises", said=said, valid_until=day("06-27"), core=True)
    assert text in await diary.block("Good morning") and ENDED not in await diary.block("What did I promise Noor?")

    clock.now = day("06-28")

    assert f"{text} {ENDED}" in await diary.block("What did I promise Noor?")
    assert f"{text} {ENDED}" in await use(diary.bank, "search", {"query": "Noor"})
    assert "Profile:" not in await diary.block("Good morning") and "seating" not in await as_current(diary.bank, said)
    assert said in [hit.text for hit in await diary.bank.search("ines", "Noor")]
    assert (await texts(diary.bank), await texts(diary.bank, status="ended")) == ([], [text])

    await diary.tell("06-29", "Sent Noor the seating chart.", "Promises", replaces=[text])
    assert await texts(diary.bank, status="superseded") == [text]


async def test_what_has_ended_lasts_as_long_as_its_kind(diary, clock):
    await diary.tell("01-01", "Owes Bo a ladder.", "Plans", valid_until=day("03-01"))
    await diary.tell("01-02", "Has a cold.", "Plans", valid_until=day("03-01"), kind="episodic")

    clock.now = day("03-01") + timedelta(days=89)
    assert await texts(diary.bank, status="ended") == ["Owes Bo a ladder.", "Has a cold."]
    clock.advance(days=2)
    assert dated(await diary.block("Which plans?")) == [("01-01", f"Owes Bo a ladder. {ENDED}")]


@pytest.mark.parametrize(
    ("subject", "word", "question", "text"),
    [
        ("Travel", "trips", "How many trips did I take this year?", "Went to {}."),
        ("Stürze", "gestürzt", "Wie oft ist Mama gestürzt?", "Fiel in {} hin."),
        ("旅行", "出張", "今年は何回出張しましたか？", "{}へ行った。"),
        ("السفر", "رحلات", "كم عدد رحلات هذا العام؟", "ذهب إلى {}."),
    ],
)
async def test_a_count_gets_every_event_and_little_else(open_diary, subject, word, question, text):
    diary = open_diary({subject: [word]})
    await load(diary.bank, "01-01", CHORES[:35])
    events = [(f"0{n}-11", text.format(city)) for n, city in enumerate(["Lima", "Oslo", "Kobe", "Fez", "Riga"], 1)]
    for on, event in events:
        await diary.tell(on, event, subject)
    diary.clock.now = day("12-01")  # when the turns have expired

    block = await diary.block(question)

    assert f"{subject} (all 5 memories, oldest first):" in block and dated(block) == events
    assert block.count("gadget") < len(events)


@pytest.mark.parametrize("question", ["What was the Orion budget in March?", "¿Cómo ha cambiado el Orion budget?"])
async def test_each_value_comes_with_its_dates(diary, question):
    values = [f"The Orion budget is {amount}." for amount in ("£200k", "£150k", "£175k")]
    for on, value, old in zip(("01-12", "02-09", "05-04"), values, ["", *values], strict=False):
        await diary.tell(on, value, "Orion budget", replaces=[old], reply=f"Noted: {value}")

    block = await diary.block(question)

    assert dated(block) == [
        ("01-12", f"{values[0]} {REPLACED} 2026-02-09]"),
        ("02-09", f"{values[1]} {REPLACED} 2026-05-04]"),
        ("05-04", values[2]),
    ]
    assert (block.count("£200k"), block.count("£150k")) == (1, 1)


async def test_mistakes_retractions_and_expired_values_are_not_history(diary, clock):
    bank = diary.bank
    wrong = await diary.tell("03-01", "The boat is called Marlin.", "Boat")
    await bank.correct("ines", wrong.id, "The boat is called Merlin.")
    await diary.tell("03-02", "The boat is nine metres.", "Boat")
    diary.extractor.retractions = {"Eso era falso": "The boat is nine metres.", "Scrap that": "The boat leaks."}
    await diary.tell(
        "03-03",
        "The boat is seven metres.",
        "Boat",
        said="Eso era falso: seven metres.",
        replaces=["The boat is nine metres."],
    )
    await diary.tell("03-04", "The boat leaks.", "Boat")
    await diary.tell("03-05", "The boat is blue.", "Boat", said="Scrap that. The boat is blue.")
    await bank.remember("ines", "The boat is moored at Hull.", key="berth", subjects=["Boat"], expires_at=day("04-01"))
    clock.now = day("03-06")
    await bank.remember("ines", "The boat is moored at Whitby.", key="berth")
    clock.now = day("04-02")

    question = "What was the boat like before: Marlin, nine metres, leaks, Hull?"
    for seen in [
        await diary.block(question),
        await use(bank, "list", {"subject": "Boat"}),
        await use(bank, "search", {"query": question, "past": True}),
    ]:
        assert all(word in seen for word in ("Merlin", "seven", "blue", "Whitby"))
        assert [word for word in ("Marlin", "nine", "leaks", "Hull") if word in seen] == []


async def test_an_old_value_is_not_shown_without_its_successor(diary, clock):
    await diary.tell("03-01", "The desk is on floor two.", "Desk")
    await diary.tell("03-02", "The desk is oak.", "Desk")
    old = ["The desk is on floor two."]
    await diary.tell("03-03", "The desk is in the clinic.", "Desk", replaces=old)
    await diary.bank.remember("ines", "The desk is in the clinic.", tags=["private"])

    where = Filter(exclude_tags=["private"], kinds=["fact"])
    assert dated(await diary.block("About my desk", where=where)) == [("03-02", "The desk is oak.")]
    assert len(ids_in(await use(diary.bank, "list", {"subject": "Desk"}, where=where))) == 1


@pytest.mark.parametrize("budget", [700, 1500])
async def test_a_record_that_does_not_fit_says_so_and_covers_the_whole_span(open_diary, budget):
    diary = open_diary(budget=budget)
    diary.clock.now = day("08-01")
    for week in range(30):
        text, at = (
            f"Finished stage {week} of the work, as the builder had planned.",
            day("01-01") + timedelta(weeks=week),
        )
        await diary.bank.remember("ines", text, subjects=["Loft"], at=at, kind="episodic", expires_at=day("12-31"))

    block = await diary.block("Summarise the loft")

    stages = [int(re.search(r"\d+", text)[0]) for _, text in dated(block)]
    assert f"Loft (only {len(stages)} of 30 memories, oldest first):" in block and len(block) <= budget
    assert stages == sorted(stages) and (stages[0], stages[-1]) == (0, 29) and any(9 < n < 20 for n in stages)


@pytest.mark.parametrize("follow_up", ["And which was first?", "¿Y luego?", "それで？"])
async def test_a_follow_up_keeps_its_subject_until_the_talk_moves_on(open_diary, follow_up):
    diary = open_diary({"Concerts": ["gigs"]})
    await load(diary.bank, "01-01", CHORES[:20])
    for on, band in [("02-01", "Sault"), ("03-01", "Tinariwen"), ("04-01", "Khruangbin")]:
        await diary.tell(on, f"Saw {band}.", "Concerts")
    (agent, client), session = agent_on(diary.bank, read_only=True), session_of("ines")

    for message in ("How many gigs have I been to?", follow_up, "Go on."):
        await agent.run(message, session=session)
        assert "Concerts (all 3 memories" in client.block
    await agent.run("Now list all of my purchases for each room, please.", session=session)

    assert "Purchases (" in client.block and "Concerts" not in client.block
    assert "concerts" not in str(session.state["cosmos_memory"]).lower()


async def test_the_profile_is_who_the_user_is_in_order(diary):
    await diary.tell("01-01", "Is vegetarian.", "Food", core=True)
    await diary.tell("01-02", "Wants short answers.", kind="procedural")
    await diary.tell("01-03", "Carries an EpiPen.", essential=True)
    await diary.bank.remember("ines", "Plan: Gold", key="plan")
    await diary.bank.remember("ines", "Goes by Nes.", pinned=True)
    await diary.tell("01-04", "Owns a canoe.", core=None)
    await diary.tell("01-05", "Is in Rome.", core=True, valid_until=day("01-06"))
    await load(diary.bank, "02-01", [(f"Colleague{n} was born in May.", ["Birthdays"]) for n in range(280)])
    await diary.tell("03-01", "Omar likes golf.", "Omar")

    block = await diary.block("Book me a table for dinner")

    profile = re.findall(r"^- (.+) \(2026-\d\d-\d\d\)$", block, re.MULTILINE)
    assert profile == [
        "Goes by Nes.",
        "Carries an EpiPen.",
        "Wants short answers.",
        "Plan: Gold",
        "Is vegetarian.",
        "Owns a canoe.",
    ]
    assert len(block) < 1000


async def test_a_hedge_and_both_sides_of_a_clash_are_kept(diary):
    hedge = "Thinks that she may be allergic to penicillin."
    await diary.tell("01-05", hedge, "Health", said="I think I'm allergic to penicillin", essential=True)
    meetings = [
        ("02-01", "Had lunch with Kelly."),
        ("02-08", "Met Kelly about hiring."),
        ("03-01", "Has never met Kelly."),
    ]
    for on, text in meetings:
        await diary.tell(on, text, "Kelly")

    block = await diary.block("Do I know Kelly?")

    assert hedge in block and dated(block) == meetings


@pytest.mark.parametrize("kind", ["fact", "episodic"])
@pytest.mark.parametrize("text", ["Mum fell in the kitchen.", "母が台所で転んだ。", "Мама упала на кухне."])
async def test_the_same_words_on_five_days_are_five_events(diary, text, kind):
    days = [f"03-{n:02}" for n in (1, 4, 9, 16, 25)]
    for on in days:
        await diary.tell(on, text, "Falls", kind=kind)

    for seen in (await diary.block("How many falls?"), await use(diary.bank, "list", {"subject": "Falls"})):
        assert [on for on in days if f"2026-{on}" in seen] == days
    assert text in await use(diary.bank, "list", {"subject": "Falls", "since": "2026-03-04", "until": "2026-03-04"})


async def test_a_summary_lasts_and_one_hidden_sentence_costs_only_itself(open_bank, clock):
    """The extractor adds a sentence of its own wording for each batch, as a model would."""
    said = {n: f"Chapter{n} needs trimming." for n in range(14)}
    said |= {2: "I reside in Tromsø.", 4: "Perhaps I own llamas.", 6: "I am visiting Quito.", 9: "I reside in Bergen."}
    written = {text: f"They discussed chapter{n}." for n, text in said.items()}
    written |= {said[2]: "Their home is Tromsø.", said[4]: "They own llamas.", said[6]: "They are visiting Quito."}
    written |= {said[9]: "Their home is Bergen."}
    extractor = ScriptedExtractor(
        Proposal("Resides in Tromsø.", quote=said[2]),
        Proposal("Owns llamas.", quote=said[4], confidence=0.4),
        Proposal("Is visiting Quito.", quote=said[6], valid_until=clock.now + timedelta(days=8)),
        Proposal("Resides in Bergen.", quote=said[9], replaces=["Resides in Tromsø."]),
        summary=lambda batch: f"{batch.summary} {written[batch.turns[0].text]}",
    )
    bank = open_bank(extractor=extractor, policy=Policy(timeout=60))
    (agent, _), session = agent_on(bank), session_of("ines", "book")

    for text in said.values():
        await agent.run(text, session=session)
        assert await bank.flush(20)
        clock.advance(days=1)

    [thread] = await bank.threads("ines")
    assert thread.summary == " ".join(written[text] for n, text in said.items() if n not in (2, 4))
    shown = [batch.summary for batch in extractor.batches]
    assert all(summary.startswith("They discussed chapter0.") for summary in shown[1:])
    assert "llamas" not in str(shown) and "Tromsø" not in str(shown[10:])
    assert "quito" not in await as_current(bank, "Am I visiting Quito?")
