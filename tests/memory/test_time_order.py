"""Wrong clocks, values that the app gives an end, and how long turns stay."""

from dataclasses import replace
from datetime import timedelta

import pytest

from cosmos_memory_provider import Policy, Proposal, Turn
from doubles.fakes import ScriptedExtractor, homes
from doubles.stand_ins import past

from ..talk import as_current, exported, handed, say, texts

WEEK, YEAR = timedelta(days=7), timedelta(days=365)
NUTS = "Allergic to nuts, so keep that in mind."
PLAN = Policy(keys={"plan": "the plan that they pay for"})
each_end = pytest.mark.parametrize("end", ["expires_at", "valid_until"])


async def plan(bank, user="ines"):
    """The value of the key, which must be the only plan that is listed or handed to a model as current."""
    value = (await bank.profile(user))["plan"].text
    assert [text for text in await texts(bank, user) if text.startswith("Plan")] == [value]
    shown = await as_current(bank, "Which plan?", user)
    assert {name for name in ("basic", "pro", "max", "team") if f"plan: {name}" in shown} == {value[6:].lower()}
    return value


@pytest.mark.parametrize(
    ("options", "stays"),
    [
        ({}, True),
        ({"policy": replace(Policy(), budget=2000)}, True),
        ({"policy": Policy(extract=False), "extractor": ScriptedExtractor()}, True),
        ({"policy": Policy(turn_ttl=timedelta(days=90))}, False),
        ({"extractor": ScriptedExtractor()}, False),
    ],
)
async def test_with_no_extractor_turns_stay_unless_the_app_sets_their_lifetime(open_bank, clock, options, stays):
    bank = open_bank(**options)
    await say(bank, NUTS)
    clock.advance(days=91)
    await bank.sweep()
    assert ("nuts" in await handed(bank, "Am I allergic to nuts?")) == stays
    assert len(await bank.threads("ines")) == stays


async def test_the_process_that_learns_a_turn_decides_how_long_it_stays(open_bank, clock):
    app, strict = open_bank(worker=False), open_bank(worker=False, policy=Policy(turn_ttl=timedelta(days=90)))
    for recorder, extractor, word in ((app, ScriptedExtractor(), "figs"), (app, None, "nuts"), (strict, None, "kiwi")):
        await recorder.record("ines", word, [Turn("user", f"Allergic to {word}, so keep that in mind.")])
        worker = open_bank(extractor=extractor)
        await worker.sweep()
        await worker.close()
    clock.advance(days=91)
    assert [thread.id for thread in await app.threads("ines")] == ["nuts"]


@pytest.mark.parametrize("ahead", [timedelta(seconds=2), YEAR])
async def test_a_later_write_wins_over_a_fast_clock(open_bank, clock, ahead):
    extractor = ScriptedExtractor(*homes("Porto", "Braga"))
    bank, fast = open_bank(extractor=extractor), open_bank(extractor=extractor, clock=lambda: clock() + ahead)
    await fast.remember("ines", "Plan: Basic", key="plan")
    await fast.remember("ines", "Plan: Pro", key="plan")
    tea = await fast.remember("ines", "Likes tea")
    await say(fast, "I live in Porto")
    clock.advance(seconds=1)

    assert (await bank.remember("ines", "Plan: Basic", key="plan")).status == "active"
    assert (await bank.correct("ines", tea.id, "Likes coffee")).at == clock.now
    await say(bank, "I live in Braga")
    assert set(await texts(bank)) == {"Plan: Basic", "Likes coffee", "Lives in Braga"}


async def test_no_time_is_trusted_beyond_now(open_bank, clock):
    bank, began = open_bank(extractor=ScriptedExtractor(*homes("Porto", "Braga"))), clock.now
    await say(bank, "I live in Porto", at=began + YEAR)
    await bank.remember("ines", "Plan: Basic", key="plan", at=began + YEAR)
    [record, *_] = await exported(bank, "memory")
    await bank.load([record | {"user_id": "kai", "at": (began + YEAR).isoformat()}])
    assert {item.at for item in (*await bank.memories("ines"), *await bank.threads("ines"))} == {began}
    assert [memory.at for memory in await bank.memories("kai")] == [began]

    clock.advance(days=1)
    await say(bank, "I live in Braga")
    await bank.remember("ines", "Plan: Pro", key="plan")
    assert await texts(bank) == ["Lives in Braga", "Plan: Pro"]


@each_end
@pytest.mark.parametrize("others", [0, 70])
async def test_a_lasting_value_returns_after_one_with_an_end(open_bank, clock, end, others):
    changes = []
    bank = open_bank(on_change=changes.append)
    await bank.load(past(memories=others, user="ines"))
    basic = await bank.remember("ines", "Plan: Basic", key="plan")
    await bank.remember("ines", "Plan: Pro", key="plan", **{end: clock.now + WEEK})
    assert await plan(bank) == "Plan: Pro"
    assert await texts(bank, status="superseded") == ["Plan: Basic"]
    assert (basic.id, "superseded") in [(hit.id, hit.status) for hit in await bank.search("ines", "plan", past=True)]
    assert await bank.flush()
    assert [change.memory.id for change in changes if change.action == "replaced"] == [basic.id]

    clock.advance(days=8)
    assert await plan(bank) == "Plan: Basic"
    assert "Plan: Basic" in await handed(bank, "Hello")
    await bank.remember("ines", "Plan: Max", key="plan")
    assert await plan(bank) == "Plan: Max"


@each_end
@pytest.mark.parametrize(
    ("change", "values"),
    [
        ("extend", ["Pro", "Pro", "Basic"]),
        ("shorten", ["Basic", "Basic", "Basic"]),
        ("keep", ["Pro", "Pro", "Pro"]),
        ("another trial", ["Max", "Max", "Basic"]),
        ("upgrade", ["Max", "Max", "Max"]),
        ("go back", ["Basic", "Basic", "Basic"]),
        ("backfill", ["Pro", "Team", "Team"]),
        ("correct", ["Max", "Basic", "Basic"]),
        ("restore", ["Basic", "Basic", "Basic"]),
        ("forget", ["Basic", "Basic", "Basic"]),
        ("copy", ["Pro", "Basic", "Basic"]),
    ],
)
async def test_what_returns_follows_each_change_to_the_value_with_an_end(bank, clock, end, change, values):
    began, user = clock.now, "kai" if change == "copy" else "ines"
    basic = await bank.remember("ines", "Plan: Basic", key="plan", at=began - 2 * WEEK)
    trial = await bank.remember("ines", "Plan: Pro", key="plan", **{end: began + WEEK})
    clock.advance(days=1)

    def remember(name, lasts=None, **options):
        return bank.remember("ines", f"Plan: {name}", key="plan", **{end: lasts and began + lasts}, **options)

    await {
        "extend": lambda: remember("Pro", 2 * WEEK),
        "shorten": lambda: remember("Pro", timedelta(days=2)),
        "keep": lambda: remember("Pro"),
        "another trial": lambda: remember("Max", 2 * WEEK),
        "upgrade": lambda: remember("Max"),
        "go back": lambda: remember("Basic"),
        "backfill": lambda: remember("Team", at=began - WEEK),
        "correct": lambda: bank.correct("ines", trial.id, "Plan: Max"),
        "restore": lambda: bank.restore("ines", basic.id),
        "forget": lambda: bank.forget("ines", trial.id),
        "copy": lambda: bank.merge("ines", "kai"),
    }[change]()
    for day, value in zip((3, 8, 15), values, strict=True):
        clock.now = began + timedelta(days=day)
        assert await plan(bank, user) == f"Plan: {value}", day


@each_end
async def test_the_apps_value_stops_outranking_the_users_at_its_end(open_bank, clock, end):
    said = [Proposal(f"Plan: {name}", quote=f"I pay for {name}", key="plan") for name in ("Basic", "Max")]
    bank = open_bank(policy=PLAN, extractor=ScriptedExtractor(*said))
    await say(bank, "I pay for Basic")
    await bank.remember("ines", "Plan: Pro", key="plan", **{end: clock.now + WEEK})
    await say(bank, "I pay for Max")
    assert await plan(bank) == "Plan: Pro"
    clock.advance(days=8)
    assert await plan(bank) == "Plan: Basic"
    await say(bank, "I pay for Max")
    assert await plan(bank) == "Plan: Max"


@each_end
async def test_without_a_key_a_memory_with_an_end_leaves_the_lasting_one(bank, clock, end):
    await say(bank, "I live in Porto.")
    await bank.remember("ines", "I live in Braga.", **{end: clock.now + WEEK})
    assert await bank.flush()
    clock.advance(days=8)
    assert await texts(bank) == ["I live in Porto."]


@each_end
@pytest.mark.parametrize("key", [None, "access"])
async def test_a_user_who_repeats_a_memory_does_not_remove_its_end(open_bank, clock, end, key):
    bank = open_bank(extractor=ScriptedExtractor(Proposal("Has a guest pass", quote="I have a guest pass")))
    given = await bank.remember("ines", "Has a guest pass", key=key, **{end: clock.now + WEEK})
    clock.advance(days=1)
    await say(bank, "I have a guest pass")
    [memory] = await bank.memories("ines")
    assert (memory.id, getattr(memory, end)) == (given.id, getattr(given, end))
    clock.advance(days=7)
    assert "guest pass" not in await as_current(bank, "Do I have a guest pass?")


async def test_a_restored_value_is_dated_at_the_restore(open_bank, clock):
    bank = open_bank(policy=Policy(fact_ttl=YEAR))
    basic = await bank.remember("ines", "Plan: Basic", key="plan")
    clock.advance(days=10)
    pro = await bank.remember("ines", "Plan: Pro", key="plan")
    clock.advance(days=10)
    restored = await bank.restore("ines", basic.id)

    assert (restored.at, restored.expires_at) == (clock.now, clock.now + YEAR)
    hits = await bank.search("ines", "plan", past=True)
    assert {hit.id: hit.replaced_at for hit in hits} == {basic.id: None, pro.id: clock.now}
    await bank.remember("ines", "Plan: Max", key="plan", at=clock.now - WEEK)
    assert await plan(bank) == "Plan: Basic"
