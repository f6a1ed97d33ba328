"""The past, corrections, the latest thread, and the user's own day."""

from datetime import UTC, datetime, timedelta, timezone

import pytest

from cosmos_memory_provider import Policy, Turn
from cosmos_memory_provider.recall.intent import asks_about_the_past
from doubles.fakes import call

from ..talk import agent_on, handed, say, session_of
from .history import AT, EXCERPTS_ONLY, block, chores, tell


async def moved(bank, clock, *towns):
    for town in towns:
        await say(bank, f"I live in {town}.", thread=town)
        clock.advance(days=2)


async def past(bank, query):
    return {hit.text: hit.why for hit in await bank.search("ines", query, past=True)}


async def test_only_a_question_about_the_past_gets_replaced_memories(bank, clock):
    await moved(bank, clock, "Graz", "Cork", "Turku")

    for question in ("Where did I live before?", "What was my old address?"):
        text = await handed(bank, question)
        assert "2026-03-03:\n- I live in Graz. [no longer true: replaced on 2026-03-05]" in text
        assert "Turku" in text
    assert "Graz" not in await handed(bank, "Where do I live?")
    assert (await past(bank, "Wo habe ich früher gewohnt?"))["I live in Graz."].startswith("replaced on 2026-03-05")


async def test_a_hit_says_whether_and_when_it_was_replaced(bank, clock):
    await moved(bank, clock, "Graz", "Cork")

    hits = {hit.text: hit for hit in await bank.search("ines", "live", past=True) if hit.kind == "fact"}

    old, new = hits["I live in Graz."], hits["I live in Cork."]
    assert (old.status, old.replaced_at) == ("superseded", new.at)
    assert (new.status, new.replaced_at) == ("active", None)


@pytest.mark.parametrize("asked", [False, True])
async def test_the_search_tool_reaches_the_past_when_it_asks(bank, clock, asked):
    await moved(bank, clock, "Graz", "Cork")
    agent, client = agent_on(bank, call("memory_search", query="Wohnort", past=asked), tools=True)

    await agent.run("Wo habe ich früher gewohnt?", session=session_of("ines"))

    result = str(client.requests[-1][-1].contents[0].result)
    assert ("I live in Graz. [no longer true: replaced on 2026-03-05]" in result) == ("Graz" in result) == asked


def test_the_past_is_told_from_words_that_only_look_like_it():
    asked = ["Where did I use to work?", "What's my previous address?", "前はどこに住んでいましたか？"]
    others = ["What should I eat before a run?", "How do I get used to it?", "My old laptop is slow, what now?"]
    others += ["Did I pack it before the trip?", "名前は何でしたっけ？", "I used to smoke."]
    others += ["I had a coffee an hour ago, where do I work?", "When was the tower originally built?"]

    assert [text for text in [*asked, *others] if asks_about_the_past(text)] == asked


@pytest.mark.parametrize(("explicit", "shown"), [(False, True), (True, False)])
async def test_in_format_1_what_an_explicit_memory_replaced_counts_as_corrected(bank, clock, explicit, shown):
    await moved(bank, clock, "Graz", "Cork")
    records = [{**record} async for record in bank.export("ines")]
    await bank.erase("ines")
    for record in records:
        if record["type"] == "memory":
            record.update(was_wrong=None, replaced_at=None, explicit=explicit)
    await bank.load(records)

    assert ("I live in Graz." in await past(bank, "live")) == shown


async def test_the_past_leaves_out_what_was_unsure(bank, clock):
    await bank.remember("ines", "I live in Graz.", confidence=0.3)
    clock.advance(days=1)
    await moved(bank, clock, "Cork")

    assert await bank.memories("ines", status="superseded")
    assert "I live in Graz." not in await past(bank, "live in Graz")


async def test_the_past_leaves_out_what_the_user_called_a_mistake(bank, clock):
    await moved(bank, clock, "Tartu")
    await say(bank, "Sorry, I misspoke, I live in Narva.")

    assert await bank.memories("ines", status="superseded")
    assert "I live in Tartu." not in await past(bank, "live in Tartu")


async def test_a_correction_says_so_and_marks_older_mentions(bank, clock):
    memory = await bank.remember("ines", "Lives in Porto.")
    await say(bank, "Find a gym near my flat in Porto")
    await say(bank, "The gym must have a pool", thread="t2")
    clock.advance(days=1)
    await bank.correct("ines", memory.id, "Lives in Braga.")
    await say(bank, "Is the gym at Porto airport any good", thread="t3")

    text = await handed(bank, "Where did I live before, and which gym?")

    assert "- Lives in Braga. [the user corrected this on 2026-03-04]" in text
    assert "my flat in Porto [older than a change on 2026-03-04]\n" in text
    assert "a pool\n" in text
    assert "any good\n" in text
    assert "Lives in Porto" not in text


async def test_where_we_left_off_is_the_latest_thread(open_bank):
    bank = open_bank(policy=EXCERPTS_ONLY)
    await tell(bank, "The tiles are ordered.", "Grout comes next.", thread="new", at=AT + timedelta(days=9))
    await tell(bank, "Last time we did leave the lights off.", *chores(70), thread="old")

    text = await handed(bank, "Where did we leave off last time?")

    assert text.splitlines()[2:-1] == ["user: The tiles are ordered.", "user: Grout comes next."]


async def test_days_are_the_users_own(open_bank, clock):
    bank, zone = open_bank(policy=Policy()), timezone(timedelta(hours=-8))
    clock.now = datetime(2026, 1, 13, 3, tzinfo=UTC)
    agent, client = agent_on(bank, timezone=zone)
    await agent.run("I have my driving test tomorrow", session=session_of("ines"))
    await bank.record("ines", "t2", [Turn("user", "The driving school rang.", at=clock.now.astimezone(zone))])
    await bank.flush(10)

    await agent.run("When is the driving test?", session=session_of("ines"))

    for text in (client.block, await block(bank, "When is the driving test?")):
        assert "2026-01-12" in text
        assert "2026-01-13:" not in text
        assert "14 January" not in text
