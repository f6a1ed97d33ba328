"""Replies that rest on what has since ended or changed."""

import pytest

from cosmos_memory_provider import Proposal

from ..talk import say
from .diary import ENDED, day


@pytest.mark.parametrize(
    ("old", "new", "reply"),
    [
        ("Takes oat milk in their morning coffee.", "Now takes soy milk in their morning coffee.", "Buy oat milk."),
        (
            "Is on sertraline tablets every morning for anxiety.",
            "Is on citalopram tablets every morning for anxiety.",
            "Avoid grapefruit with your sertraline.",
        ),
        ("Sees Dr Silva in Porto.", "Sees Dr Costa in Braga.", "Call Dr Silva today. The clinic in Porto shuts early."),
    ],
)
async def test_a_mention_of_a_swapped_value_is_marked(diary, old, new, reply):
    await diary.tell("02-01", old)
    await say(diary.bank, "What next?", reply, thread="other")
    await diary.tell("02-12", new, replaces=[old])

    assert f"{reply} [older than a change" in await diary.block(f"What did you say? {reply}")


@pytest.mark.parametrize(
    ("plan", "reply", "is_marked"),
    [
        ("Has a dentist appointment on 5 June 2026.", "Remember that you see the dentist on Friday.", True),
        ("Is on crutches until 30 June 2026.", "As you are on crutches, always take the lift.", True),
        ("Is taking antibiotics until 10 June 2026.", "Avoid alcohol because of the antibiotics.", True),
        ("6月5日に歯医者の予約がある。", "歯医者を忘れないでください。", True),
        ("Is on crutches until 30 June 2026.", "Stir the sauce until it thickens.", False),
    ],
)
async def test_a_reply_about_a_short_plan_ends_with_it(diary, clock, plan, reply, is_marked):
    await diary.tell("06-01", plan, reply=reply, valid_until=day("07-01"))
    clock.now = day("08-10")

    block = await diary.block(f"What did you say? {reply}")

    assert reply in block and (f"{reply} {ENDED}" in block) == is_marked


@pytest.mark.parametrize(
    ("old", "new", "summary"),
    [
        ("Takes lisinopril 10 mg.", "Takes losartan 50 mg.", "The user takes metformin and lisinopril."),
        ("Is vegetarian.", "Eats fish again.", "The user eats vegetarian."),
        ("コメントは日本語で書く。", "コメントは英語で書く。", "コメントは日本語、変数名は英語を希望。"),
    ],
)
async def test_a_summary_of_the_thread_that_gave_an_old_value_is_marked(diary, old, new, summary):
    diary.extractor.summary = f"They asked about gardening. {summary}"
    await diary.tell("02-01", old, said=f"{old} I take metformin, and lisinopril upset me. Gardening tips?")
    diary.extractor.summary = ""
    await diary.tell("02-12", new, replaces=[old])

    [hit] = [hit for hit in await diary.bank.search("ines", "asked about gardening") if hit.kind == "summary"]

    assert hit.status == "superseded" or summary not in hit.text


async def test_a_reply_that_another_memory_came_from_is_marked_too(diary):
    reply = "Für Graz empfehle ich das KTM Life Tour."
    advice = Proposal("Der Assistent empfahl das KTM Life Tour.", quote=reply, source="assistant")
    diary.extractor.proposals = [Proposal("Wohnt in Graz.", quote="Ich wohne in Graz"), advice]
    await say(diary.bank, "Ich wohne in Graz. Welches Rad?", reply)
    await diary.tell("04-12", "Wohnt in Linz.", replaces=["Wohnt in Graz."])

    [hit] = [hit for hit in await diary.bank.search("ines", "KTM Graz") if hit.text == reply]

    assert hit.status == "superseded"
