"""A guest signs in."""

import asyncio

import pytest
from agent_framework import Agent

from cosmos_memory_provider import Artifacts, DurableHistoryProvider, Proposal, Space, StoreError, Turn
from doubles.fakes import ScriptedClient, ScriptedExtractor

from ..marks import on_sqlite
from ..talk import by_any_route, say, session_of, texts


@pytest.fixture
async def both(bank, clock):
    await say(bank, "I live in Ghent. I keep llamas.", thread="old")
    await say(bank, "hello again", thread="chat")
    await Artifacts(bank, "ines").save("cv", b"hers", mime_type="text/plain")
    clock.advance(days=1)
    await say(bank, "I live in Turku. I keep llamas. I play the oboe.", user="guest", thread="chat")
    await Artifacts(bank, "guest").save("cv", b"newer", mime_type="text/plain")
    agent = Agent(ScriptedClient(), context_providers=[DurableHistoryProvider(bank)])
    await agent.run("is the oboe hard?", session=session_of("guest", "chat"))
    return bank


def before_embedding(embedder, action):
    """Do `action` once, in the middle of a merge."""
    embed = embedder.get_embeddings

    async def interrupted(values, **options):
        embedder.get_embeddings = embed
        await action()
        return await embed(values, **options)

    embedder.get_embeddings = interrupted


async def assert_merged(bank):
    assert sorted(await texts(bank)) == ["I keep llamas.", "I live in Turku.", "I play the oboe."]
    assert "ghent" not in await by_any_route(bank, "live in Ghent")
    assert await bank.users() == ["ines"]
    assert [(await Artifacts(bank, "ines").load("cv", version=n)).data for n in (0, 1)] == [b"hers", b"newer"]
    assert await Artifacts(bank, "ines").versions("cv") == [0, 1]
    assert (await DurableHistoryProvider(bank, user_id="ines").get_messages("chat"))[0].text == "is the oboe hard?"
    assert {thread.id: thread.turns for thread in await bank.threads("ines")} == {"old": 2, "chat": 4}


async def test_everything_moves_and_is_reconciled(both, backend):
    await both.merge("guest", "ines")
    await both.merge("guest", "ines")
    await both.flush()

    await assert_merged(both)
    await both.forget("ines", next(each.id for each in await both.memories("ines") if "llamas" in each.text))
    assert "llamas" not in backend.dump()


async def test_pending_turns_are_learned_for_the_user(open_bank):
    await open_bank(worker=False).record("guest", "t1", [Turn("user", "I work at Acme.")], tags=["web"])
    await open_bank(worker=False).merge("guest", "ines")
    await (bank := open_bank()).flush()

    assert [(each.text, each.tags) for each in await bank.memories("ines")] == [("I work at Acme.", ("web",))]


async def test_an_interrupted_merge_is_finished_by_another(both, embedder):
    async def stop():
        merging.cancel()
        await asyncio.sleep(0)

    before_embedding(embedder, stop)
    merging = asyncio.create_task(both.merge("guest", "ines"))
    await asyncio.wait([merging])
    assert merging.cancelled()
    assert "I play the oboe." in await texts(both, "guest")

    await both.merge("guest", "ines")
    await both.flush()
    await assert_merged(both)


@pytest.mark.parametrize("erased", ["guest", "ines"])
async def test_erasing_either_meanwhile_wins(both, open_bank, embedder, backend, erased):
    before_embedding(embedder, lambda: open_bank(worker=False).erase(erased))
    await both.merge("guest", "ines")
    await both.flush()

    assert [word for word in ("turku", "oboe") if word in backend.dump()] == []
    assert await texts(both) == (["I live in Ghent.", "I keep llamas."] if erased == "guest" else [])
    assert await Artifacts(both, "ines").versions("cv") == ([0] if erased == "guest" else [])


async def test_a_guest_keeps_their_data_if_the_user_is_merged_away_meanwhile(both, open_bank, embedder):
    before_embedding(embedder, lambda: open_bank(worker=False).merge("ines", "her other account"))

    with pytest.raises(StoreError, match="Merge the guest into that one"):
        await both.merge("guest", "ines")
    assert "I play the oboe." in await texts(both, "guest")


async def test_what_the_guest_forgets_meanwhile_stays_forgotten(both, open_bank, embedder, backend):
    turku = next(each for each in await both.memories("guest") if "Turku" in each.text)
    before_embedding(embedder, lambda: open_bank(worker=False).forget("guest", turku.id))
    await both.merge("guest", "ines")

    assert "turku" not in backend.dump()
    assert sorted(await texts(both)) == ["I keep llamas.", "I live in Ghent.", "I play the oboe."]


@on_sqlite
@pytest.mark.parametrize("ids", [("ines", "ines"), (Space("acme"), "ines"), ("ines", Space("acme"))])
async def test_equal_ids_and_spaces_are_refused(bank, ids):
    await bank.remember("ines", "Keeps bees.")

    with pytest.raises((TypeError, ValueError), match="user_id"):
        await bank.merge(*ids)
    assert await texts(bank) == ["Keeps bees."]


async def stopped_merge(bank, monkeypatch, backend, commits):
    """Cancel a merge before one of its commits. Returns False if it needed fewer."""
    store, left = type(backend.store()), iter(range(commits))
    commit = store.commit

    async def counted(*args, **options):
        if asyncio.current_task() is merging and next(left, None) is None:
            raise asyncio.CancelledError
        return await commit(*args, **options)

    with monkeypatch.context() as patch:
        patch.setattr(store, "commit", counted)
        merging = asyncio.create_task(bank.merge("guest", "ines"))
        await asyncio.wait([merging])
    return merging.cancelled()


async def test_a_merge_may_be_stopped_again_and_again_a_little_later_each_time(both, monkeypatch, backend):
    await both.remember("guest", "Plan: Pro", key="plan")
    commits = 0
    while await stopped_merge(both, monkeypatch, backend, commits):
        commits += 1
    await both.flush()

    assert commits > 5
    [plan] = [each async for each in both.export("ines") if each.get("key") == "plan"]
    assert plan.get("mentions") == 1
    await both.forget("ines", plan["id"])
    await assert_merged(both)


@pytest.mark.parametrize("who", ["guest", "ines"])
async def test_what_is_forgotten_or_corrected_before_a_merge_is_resumed_stays_so(bank, monkeypatch, backend, who):
    await say(bank, "I play the oboe. I keep llamas.", user="guest")
    oboe, llamas = await bank.memories("guest")
    commits = 0
    while not await texts(bank):
        assert await stopped_merge(bank, monkeypatch, backend, commits := commits + 1)
    await bank.forget(who, oboe.id)
    await bank.correct(who, llamas.id, "Breeds alpacas.")
    await bank.merge("guest", "ines")
    await bank.flush()

    assert await texts(bank) == ["Breeds alpacas."]
    assert "oboe" not in backend.dump()


async def test_signing_in_twice_at_once_loses_nothing(both, open_bank, embedder):
    before_embedding(embedder, lambda: open_bank(worker=False).merge("guest", "ines"))
    await both.merge("guest", "ines")
    await both.flush()

    await assert_merged(both)


async def test_a_memory_that_both_had_keeps_the_guests_earlier_versions(bank, clock, backend):
    await say(bank, "I live in Turku.")
    for town in ("Ghent", "Turku"):
        clock.advance(days=1)
        await say(bank, f"I live in {town}.", user="guest")
    await bank.merge("guest", "ines")
    [home] = await bank.memories("ines")
    await bank.forget("ines", home.id)

    assert "ghent" not in backend.dump()


@pytest.fixture
def driver(open_bank):
    volvo = Proposal("Drives a Volvo", quote="I drive a Volvo")
    saab = Proposal("Drives a Saab", quote="I drive a Saab", replaces=[volvo.text])
    return open_bank(extractor=ScriptedExtractor(volvo, saab, retractions={"forget my car": volvo.text}))


@pytest.mark.parametrize(("first", "second"), [("ines", "guest"), ("guest", "ines")])
@pytest.mark.parametrize(("ending", "left"), [("forget my car", []), ("I drive a Saab now", ["Drives a Saab"])])
async def test_what_one_of_the_two_has_since_ended_is_over_for_both(driver, clock, first, second, ending, left):
    for user, text in [(first, "I drive a Volvo"), (second, "I drive a Volvo"), (second, ending)]:
        await say(driver, text, user=user, thread=user)
        clock.advance(hours=1)

    await driver.merge("guest", "ines")

    assert await texts(driver) == left
    assert "volvo" not in await by_any_route(driver, "Which car do I drive?")


@pytest.mark.parametrize("last", ["ines", "guest"])
async def test_what_was_said_again_after_it_ended_survives_a_merge(driver, clock, last):
    for user, text in [("ines", "I drive a Volvo"), ("guest", "I drive a Volvo"), ("guest", "forget my car")]:
        await say(driver, text, user=user, thread=user)
        clock.advance(hours=1)
    await say(driver, "I drive a Volvo", user=last, thread=last)

    await driver.merge("guest", "ines")

    assert await texts(driver) == ["Drives a Volvo"]


async def test_a_key_holds_exactly_the_later_value(bank):
    await bank.remember("ines", "Code: ab", key="code")
    await bank.remember("guest", "Code: AB", key="code")

    await bank.merge("guest", "ines")

    assert await texts(bank) == ["Code: AB"]


async def test_two_users_who_are_merged_into_each_other_at_once_lose_nothing(open_bank):
    one, other = open_bank(), open_bank()
    await one.remember("ines", "Keeps bees.")
    await one.remember("omar", "Keeps goats.")
    outcomes = await asyncio.gather(one.merge("ines", "omar"), other.merge("omar", "ines"), return_exceptions=True)

    assert any(isinstance(outcome, StoreError) for outcome in outcomes)
    await one.merge("omar", "ines")
    assert sorted(await texts(one)) == ["Keeps bees.", "Keeps goats."]
