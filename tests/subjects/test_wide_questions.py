"""Questions that reach across a life: lists of things, and overviews."""

import pytest

from ..talk import say
from .diary import ENDED, day, load

VIENNA = [(f"The Vienna office contract has clause {n}, on signing rights.", ["Vienna office"]) for n in range(90)]
EVENTS = {"02-03": "Adopted a greyhound.", "03-09": "Passed the sailing exam.", "04-11": "Sold the piano."}


@pytest.mark.parametrize(
    "question",
    [
        "Put in order: signing the Vienna office contract, the piano, my sailing exam, the greyhound.",
        "Which came first, the greyhound, the piano, my sailing exam or signing the Vienna office contract?",
        "Ordena esto: Vienna office contract; piano; sailing exam; greyhound",
    ],
)
async def test_each_thing_in_a_list_is_recalled_beside_a_large_subject(diary, question):
    await load(diary.bank, "01-01", VIENNA)
    for on, text in EVENTS.items():
        await diary.tell(on, text, text.split()[-1][:-1].title())
    diary.clock.now = day("12-01")

    block = await diary.block(question)

    assert [text for text in EVENTS.values() if text not in block] == []
    assert "Vienna office (only" in block


async def test_an_overview_has_each_days_news_before_any_days_details(open_diary):
    diary = open_diary(budget=2600)
    diary.clock.now, news = day("12-01"), []
    for month in range(1, 10):
        news.append(f"The builders reached stage {month}, and were paid for it that same afternoon.")
        details = [f"The loft needed part {month}{n}." for n in range(5)]
        for minute, text in enumerate([news[-1], *details]):
            await diary.bank.remember("ines", text, subjects=["Loft"], at=day(f"0{month}-05").replace(minute=minute))

    block = await diary.block("Give me a recap of the loft")

    assert "Loft (only" in block and [text for text in news if text not in block] == []


async def test_an_overview_takes_in_subjects_that_are_named_after_it(diary):
    await load(diary.bank, "01-01", [(f"Looked for a house on portal {n}.", ["House hunt"]) for n in range(80)])
    await diary.tell("05-01", "Ended the house hunt with a bid on Elm Row.", "House offers")
    diary.clock.now = day("12-01")

    assert "House offers (the only memory" in await diary.block("Summarise my house hunt")


async def test_advice_that_shares_a_word_with_a_past_plan_is_not_marked(diary, clock):
    text = "Promised Morag a door code pilot by 31 July."
    reply = "Check the fee before you promise anything else. The door code pilot for Morag is tight."
    await diary.tell("06-01", text, said=text, reply=reply, valid_until=day("08-01"))
    clock.now = day("08-10")

    [hit] = [hit for hit in await diary.bank.search("ines", "check the fee") if "fee" in hit.text]
    block = await diary.block("What did you say about checking the fee?")

    assert hit.status == "ended" and f'{ENDED} (of "The door code pilot for Morag is tight.")' in block


async def test_advice_that_shares_a_word_with_a_replaced_plan_is_not_marked(diary):
    plan = "Plans to build a nightly payments check for the ledger."
    await diary.tell("02-01", plan)
    await say(diary.bank, "Why is my index slow?", "If the build fails, drop the index.", thread="other")
    await diary.tell("02-12", "The nightly payments check for the ledger ran, as planned.", replaces=[plan])

    assert "If the build fails, drop the index.\n" in await diary.block("What did you say about a slow index?")
