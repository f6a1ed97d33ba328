"""New lifetimes reach what is stored, and expired text leaves the store's files."""

from datetime import timedelta

from cosmos_memory_provider import Playbook, Policy, Proposal, Space, Turn
from doubles.fakes import ScriptedExtractor

from ..guidelines.teaching import ADVICE, Reviewer, supports, teach
from ..marks import on_sqlite
from ..memory.test_restatements import DIAGNOSIS, Reader
from ..talk import by_any_route, exported, say, texts
from .test_relearn import waiting_deletion

MONTH = timedelta(days=30)
SHORT = Policy(fact_ttl=MONTH, episodic_ttl=MONTH, turn_ttl=MONTH)
LLAMAS = Proposal("Keeps llamas.", quote="I keep llamas", subjects=["Herd"])
BEES = Proposal("Keeps bees.", quote="I keep bees", kind="episodic")


async def test_a_cut_removes_the_old_dates_the_rest_and_spares_what_the_app_dated(open_bank, backend, clock):
    old = open_bank(extractor=ScriptedExtractor(LLAMAS, BEES, summary=lambda batch: batch.turns[0].text))
    await say(old, "I keep llamas.")
    await old.remember(Space("acme"), "Uses a zeppelin.")
    await old.remember("ines", "Has a permit.", expires_at=clock.now + 12 * MONTH)
    await teach(old, playbook := Playbook(old, "host", chat_client=Reviewer(ADVICE)), "ines")
    clock.advance(days=40)
    await say(old, "I keep bees.", thread="t2")
    await say(old.in_namespace("other"), "I play the oboe.", at=clock.now - 2 * MONTH)
    bank = open_bank(policy=SHORT, extractor=ScriptedExtractor())

    expected = await bank.apply_retention(dry_run=True)
    assert LLAMAS.text in await texts(bank)
    assert (await bank.apply_retention(), await bank.apply_retention()) == (expected, 0)

    assert await texts(bank) == ["Has a permit.", BEES.text]
    assert not any(word in backend.dump() for word in ("llama", "herd", "zeppelin"))
    assert (await exported(bank, "trajectory"), await supports(playbook)) == ([], {ADVICE: 1})
    assert "oboe" in await by_any_route(bank.in_namespace("other"), "oboe")
    assert "bees" in await by_any_route(bank, "bees")
    clock.advance(days=31)
    assert "bees" not in await by_any_route(bank, "bees")


async def test_a_memorys_words_go_with_it_though_its_turn_stays(open_bank, clock):
    await say(open_bank(extractor=ScriptedExtractor(LLAMAS)), "I keep llamas. The weather is fine.")
    clock.advance(days=40)
    bank = open_bank(policy=Policy(fact_ttl=MONTH), extractor=ScriptedExtractor())

    assert await bank.apply_retention() == 1

    found = await by_any_route(bank, "llamas weather")
    assert "weather" in found and "llamas" not in found


async def test_a_longer_lifetime_keeps_what_is_still_there(open_bank, clock):
    await say(open_bank(extractor=ScriptedExtractor(BEES), policy=SHORT), "I keep bees.")
    bank = open_bank(policy=Policy(turn_ttl=None, episodic_ttl=None))

    await bank.apply_retention()
    clock.advance(days=400)

    assert {hit.text for hit in await bank.search("ines", "bees")} >= {BEES.text, "I keep bees."}


async def test_only_a_date_that_the_app_gave_counts_as_its_own(open_bank, clock):
    old = open_bank(policy=Policy(fact_ttl=MONTH + timedelta(hours=12)))
    await old.remember("ines", "Keeps bees.")
    tea = await old.remember("ines", "Likes tea.")
    permit = await old.remember("ines", "Has a permit.", expires_at=clock.now + MONTH)
    await old.remember("ines", "Has a boat.", expires_at=clock.now + timedelta(days=1))
    await old.remember("ines", "Has a boat.")
    bank = open_bank(policy=Policy(fact_ttl=None))

    assert (await bank.correct("ines", tea.id, "Likes coffee.")).expires_at is None
    await bank.correct("ines", permit.id, "Has a licence.")
    await bank.apply_retention()

    dated = {memory.text: memory.expires_at for memory in await bank.memories("ines") if memory.expires_at}
    assert dated == {"Has a licence.": permit.expires_at}


async def test_a_date_from_an_earlier_release_is_told_from_its_policys(open_bank, clock):
    def stored(id, text, lifetime, **fields):
        times = {"at": clock.now.isoformat(), "expires_at": (clock.now + lifetime).isoformat()}
        return {"format": 2, "type": "memory", "user_id": "ines", "id": id, "text": text} | times | fields

    bank = open_bank(policy=Policy(fact_ttl=MONTH, episodic_ttl=None))
    chosen, trip = 12 * MONTH + timedelta(seconds=1), timedelta(days=3, hours=5)
    await bank.load(
        [
            stored("m1", "Has a permit.", chosen, explicit=True),
            stored("m2", "Keeps bees.", 12 * MONTH, explicit=True),
            stored("m3", "Is in Osaka until Friday.", trip, kind="episodic"),
        ]
    )

    await bank.apply_retention()

    assert [memory.expires_at - clock.now for memory in await bank.memories("ines")] == [chosen, MONTH, MONTH]
    clock.advance(days=4)
    assert await texts(bank, status="ended") == ["Is in Osaka until Friday."]


async def test_turns_that_are_the_only_memory_are_not_cut_by_a_default(bank, clock):
    await say(bank, "The llamas got out again.")
    clock.advance(days=400)

    assert await bank.apply_retention() == 0
    assert "llamas" in await by_any_route(bank, "llamas")


async def test_a_pending_turn_is_still_learned_and_gets_the_new_lifetime(open_bank, clock):
    await open_bank(worker=False).record("ines", "t1", [Turn("user", "I keep llamas.", at=clock.now - 2 * MONTH)])
    await open_bank(worker=False, policy=Policy(turn_ttl=MONTH)).apply_retention()

    await (bank := open_bank(extractor=ScriptedExtractor(LLAMAS))).sweep()

    assert [hit.text for hit in await bank.search("ines", "llamas")] == [LLAMAS.text]


async def test_it_reaches_a_turn_that_a_waiting_deletion_hides(open_bank, clock):
    reader = Reader(DIAGNOSIS)
    await waiting_deletion(bank := open_bank(extractor=reader), reader)

    await open_bank(worker=False, policy=Policy(turn_ttl=MONTH)).apply_retention()
    reader.fault = None
    assert await bank.flush()

    assert "oboe" in await by_any_route(bank, "oboe")
    clock.advance(days=31)
    assert "oboe" not in await by_any_route(bank, "oboe")


async def test_many_memories_with_many_subjects(open_bank, clock):
    old = open_bank(policy=Policy(extract=False))
    for number in range(20):
        await old.remember("ines", f"Fact {number}.", subjects=[f"Subject {number}-{n}" for n in range(8)])
    clock.advance(days=40)

    assert await open_bank(policy=SHORT).apply_retention() == 20
    assert await exported(old, "subject") == []


@on_sqlite
async def test_a_sweep_wipes_what_has_expired(open_bank, backend, clock):
    bank = open_bank(extractor=ScriptedExtractor(LLAMAS), policy=SHORT)
    await say(bank, "I keep llamas.")
    clock.advance(days=31)

    await bank.sweep()

    assert "llama" not in backend.dump()


async def test_namespaces_are_those_that_hold_anything(bank):
    assert await bank.namespaces() == []
    await bank.in_namespace("shop").remember(Space("acme"), "Plan: Pro")
    await Playbook(bank.in_namespace("desk"), "host").add("Ring first.", task="Confirm a visit")
    await bank.in_namespace("gone").remember("ines", "Likes tea.")
    await bank.in_namespace("gone").erase("ines")
    await bank.recall("nobody", "Anything?")

    assert await bank.flush()
    assert await bank.namespaces() == ["desk", "shop"]
