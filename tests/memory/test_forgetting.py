"""Promise 5: forgetting is complete, and nothing in flight brings it back."""

import asyncio
import dataclasses

import pytest
from agent_framework import Message, tool

from cosmos_memory_provider import Policy, Proposal, StoreError, Turn
from cosmos_memory_provider.stores.protocol import Require
from doubles.fakes import ScriptedExtractor, WordEmbedder, call

from ..marks import on_cosmos
from ..talk import agent_on, by_any_route, handed, say, session_of, texts

ADDRESS = "My address is 14 Zinnia Quay."


async def find(bank, word, status="active"):
    [memory] = [memory for memory in await bank.memories("ines", status=status) if word in memory.text]
    return memory


class DiesInCleanup:
    """A store that fails once a deletion is decided and `batches` of its clean-up are done."""

    def __init__(self, store, batches):
        self.batches, commit = batches, store.commit

        async def failing(partition, writes, *, shred=False, **options):
            if shred and isinstance(writes[0], Require):
                if not self.batches:
                    raise StoreError("The process died here.")
                self.batches -= 1
            await commit(partition, writes, shred=shred, **options)

        store.commit, self.store = failing, store


async def test_a_forgotten_fact_is_in_no_stored_byte_and_its_neighbour_stays(open_bank, backend, embedder):
    bank = open_bank()
    await say(bank, "I have a debt of 9,400 euros and I work as a nurse.", "Sorry about the debt. Nurses are needed.")
    await say(bank, "Any holiday ideas?", "Given your debt, try camping.", thread="t2")
    await bank.record("ines", "t3", [Turn("user", "As I said, I have a debt of 9,400 euros.")])
    assert "debt" in backend.dump()
    embedder.error = ConnectionError()

    assert await bank.forget("ines", (await find(bank, "debt")).id)

    assert "debt" not in backend.dump()
    assert "9,400" not in backend.dump()
    embedder.error = None
    await bank.close()
    restarted = open_bank()
    await restarted.sweep()
    assert await texts(restarted, status=None) == ["I work as a nurse."]
    assert "nurses are needed" in await by_any_route(restarted, "nurses")
    assert "debt" not in backend.dump()


async def test_a_cut_turn_gets_a_new_vector(bank, embedder):
    await say(bank, "I keep bees. The boiler is broken.")
    embedder.seen.clear()

    await bank.forget("ines", (await find(bank, "bees")).id)
    await bank.flush()

    assert "The boiler is broken." in embedder.seen


async def test_a_quote_that_carries_two_facts_loses_only_one(open_bank, backend):
    said = "I owe Birchwood 9400 euros. I work as a nurse."
    bank = open_bank(
        extractor=ScriptedExtractor(Proposal("Owes 9400 euros", quote=said), Proposal("Is a nurse", quote=said))
    )
    await say(bank, said)

    await bank.forget("ines", (await find(bank, "Owes")).id)

    assert await texts(bank) == ["Is a nurse"]
    assert "birchwood" not in backend.dump()


async def test_earlier_versions_go_too(bank, backend):
    for city in ("Ghent", "Turku", "Zagreb"):
        await say(bank, f"I live in {city}.", f"{city} is lovely.")

    await bank.forget("ines", (await find(bank, "Zagreb")).id)

    assert not [city for city in ("ghent", "turku", "zagreb") if city in backend.dump()]


async def test_forgetting_history_spares_the_present(bank):
    for city in ("Ghent", "Turku", "Ghent"):
        await say(bank, f"I live in {city}.")

    await bank.forget("ines", (await find(bank, "Turku", "superseded")).id)

    assert await texts(bank, status=None) == ["I live in Ghent."]


@pytest.mark.parametrize("learned", [True, False])
async def test_forgetting_a_turn_takes_what_rests_on_it_and_a_replay_brings_nothing_back(bank, backend, learned):
    turns = [Turn("user", ADDRESS, id="1"), Turn("assistant", "Zinnia Quay is central. Anything else?", id="2")]
    await bank.record("ines", "t", turns)
    if learned:
        await bank.flush()
    [hit] = [hit for hit in await bank.search("ines", "address") if hit.kind == "turn" and hit.text == ADDRESS]

    await bank.forget("ines", hit.id)
    await bank.record("ines", "t", turns)
    await bank.flush()

    assert "zinnia" not in backend.dump()
    assert await texts(bank, status=None) == []


async def test_a_summary_can_be_forgotten(open_bank, backend):
    bank = open_bank(extractor=ScriptedExtractor(summary="They fretted over plumbing."))
    await say(bank, "The boiler is broken.")
    [hit] = [hit for hit in await bank.search("ines", "plumbing") if hit.kind == "summary"]

    await bank.forget("ines", hit.id)
    await bank.flush()

    assert "fretted" not in backend.dump()


@pytest.mark.parametrize("item_id", ["head", "nothing", "a/b?c#d", "' OR 1=1 --"])
async def test_forgetting_what_is_not_there_does_nothing(bank, item_id):
    await say(bank, "I keep bees.")

    assert not await bank.forget("ines", item_id)
    assert "bees" in await handed(bank, "Hello")


async def test_it_can_be_said_again_after_it_was_forgotten(bank):
    await say(bank, ADDRESS)
    await bank.forget("ines", (await find(bank, "Zinnia")).id)

    await say(bank, ADDRESS)

    assert await texts(bank) == [ADDRESS]


async def test_a_thread_takes_with_it_what_rests_on_it_alone(bank, backend):
    await say(bank, f"{ADDRESS} I keep bees. Is the boiler broken?", thread="private")
    await say(bank, "I keep bees.", "Is there room for hives at 14 Zinnia Quay?", thread="other")

    await bank.forget_thread("ines", "private")

    [bees] = await bank.memories("ines", status=None)
    assert (bees.text, bees.thread_ids) == ("I keep bees.", ("other",))
    assert [thread.id for thread in await bank.threads("ines")] == ["other"]
    assert not [word for word in ("zinnia", "boiler", "private") if word in backend.dump()]


async def test_erase_takes_pending_work_and_the_id_itself(open_bank, backend):
    app = open_bank(worker=False)
    await app.remember("ines", "I keep bees.")
    await app.recall("ines", "bees")
    await app.record("ines", "t", [Turn("user", ADDRESS)])
    await app.recall("ines", "address")

    await open_bank(worker=False).erase("ines")
    await app.flush()

    assert not [word for word in ("zinnia", "bees", "ines") if word in backend.dump()]
    assert (await app.users(), await app.audit("ines"), [r async for r in app.export("ines")]) == ([], [], [])
    bank = open_bank()
    await say(bank, "Hello.")
    assert await bank.users() == ["ines"]
    assert "zinnia" not in backend.dump()


@pytest.mark.parametrize("how", ["forget", "erase"])
async def test_a_reply_in_progress_cannot_put_it_back(open_bank, backend, how):
    bank, elsewhere = open_bank(), open_bank(worker=False)
    memory = await bank.remember("ines", ADDRESS)

    async def reply(messages):
        await (elsewhere.erase("ines") if how == "erase" else elsewhere.forget("ines", memory.id))
        return "You are at 14 Zinnia Quay."

    agent, _ = agent_on(bank, reply)
    await agent.run("What is my address?", session=session_of("ines"))
    await bank.flush()

    assert "zinnia" not in backend.dump()


@pytest.mark.parametrize("how", ["forget_thread", "erase"])
async def test_an_extraction_in_progress_neither_delays_nor_undoes_it(open_bank, backend, how):
    extractor = ScriptedExtractor(Proposal("Is at 14 Zinnia Quay", quote=ADDRESS), summary=ADDRESS)
    extractor.gate.clear()
    bank, elsewhere = open_bank(extractor=extractor, policy=Policy(batch_delay=0)), open_bank(worker=False)
    await bank.record("ines", "t", [Turn("user", ADDRESS)])
    await extractor.called.wait()

    await asyncio.wait_for(elsewhere.erase("ines") if how == "erase" else elsewhere.forget_thread("ines", "t"), 10)
    extractor.gate.set()

    assert await bank.flush(10)
    assert "zinnia" not in backend.dump()


@pytest.mark.parametrize("how", ["forget", "erase"])
async def test_a_fact_in_300_turns_is_hidden_at_once_and_gone_after_an_interruption(open_bank, backend, how):
    bank = open_bank()
    echoes = [Turn("assistant", f"Parcel {1000 + n} is sorted. It goes to 14 Zinnia Quay.") for n in range(300)]
    await bank.record("ines", "t", [Turn("user", ADDRESS), *echoes])
    assert await bank.flush()
    memory = await find(bank, "Zinnia")
    await bank.close()
    dying = DiesInCleanup(backend.store(), batches=1)
    doomed = open_bank(dying.store, worker=False)

    with pytest.raises(StoreError):
        await (doomed.erase("ines") if how == "erase" else doomed.forget("ines", memory.id))
    await doomed.close()

    reader = open_bank(worker=False)
    assert "zinnia" in backend.dump()
    assert "zinnia" not in await by_any_route(reader, "Does my parcel go to Zinnia Quay?")
    assert await reader.memories("ines") == []
    assert (await reader.status()).cleanups == 1
    await open_bank().sweep()
    assert "zinnia" not in backend.dump()
    assert ("parcel 1299 is sorted" in backend.dump()) == (how == "forget")


async def test_what_is_said_during_an_unfinished_erase_is_kept(open_bank, backend):
    await say(open_bank(), ADDRESS)
    doomed = open_bank(DiesInCleanup(backend.store(), batches=0).store, worker=False)
    with pytest.raises(StoreError):
        await doomed.erase("ines")
    await doomed.close()

    bank = open_bank()
    await say(bank, "I keep bees.")

    assert await texts(bank) == ["I keep bees."]


async def test_the_audit_log_has_every_action_and_no_text(bank, clock):
    old = await bank.remember("ines", "I keep bees.")
    agent, _ = agent_on(bank)
    await agent.run("What do I keep?", session=session_of("ines"))
    new = await bank.correct("ines", old.id, "I keep wasps.")
    await bank.restore("ines", old.id)
    await bank.search("ines", "wasps")
    await bank.forget("ines", new.id)
    await bank.forget_thread("ines", "t")

    events = await bank.audit("ines")

    actions = ["remember", "recall", "correct", "restore", "search", "forget", "forget_thread"]
    assert [event.action for event in events] == actions
    assert events[1].item_ids == (old.id,)
    assert "keep" not in repr([dataclasses.asdict(event) for event in events])
    assert await bank.audit("ines", limit=2, after=events[2].id) == events[3:5]
    clock.advance(days=91)
    assert await bank.audit("ines") == []


@on_cosmos
async def test_a_lagging_replica_does_not_hide_what_is_to_be_forgotten(open_bank, cosmos):
    await open_bank().remember("ines", "I keep bees.")
    memory = await open_bank().remember("ines", ADDRESS)
    cosmos.stale_reads = True

    assert await open_bank(worker=False).forget("ines", memory.id)


async def test_earlier_versions_are_found_across_a_forgotten_thread(bank, backend):
    for city in ("Ghent", "Turku", "Porto"):
        await say(bank, f"I live in {city}.", thread=city[0])
    await bank.forget_thread("ines", "T")

    await bank.forget("ines", (await find(bank, "Porto")).id)

    assert "ghent" not in backend.dump()


async def test_a_japanese_echo_of_part_of_an_address_goes(bank, backend):
    await say(bank, "私の住所は京都市左京区岡崎町5-12です。", "岡崎町ですね。承知しました。")

    await bank.forget("ines", (await find(bank, "岡崎")).id)

    assert ("岡崎" in backend.dump(), "承知" in backend.dump()) == (False, True)


class Gated(WordEmbedder):
    def __init__(self):
        super().__init__()
        self.asked, self.gate = asyncio.Event(), asyncio.Event()

    async def get_embeddings(self, values, *, options=None):
        if values != ["memory"]:
            self.asked.set()
            await self.gate.wait()
        return await super().get_embeddings(values)


async def test_a_remember_in_flight_does_not_survive_an_erase(bank, open_bank):
    await bank.remember("ines", "I keep bees.")
    slow = Gated()
    remembering = asyncio.create_task(open_bank(embedder=slow).remember("ines", ADDRESS))
    await slow.asked.wait()

    await bank.erase("ines")
    slow.gate.set()
    await remembering

    assert await bank.users() == []


async def test_a_recall_in_flight_does_not_return_what_was_forgotten_meanwhile(bank, open_bank):
    memory, slow = await bank.remember("ines", ADDRESS), Gated()
    bank = open_bank(embedder=slow)
    recalling = asyncio.create_task(bank.recall("ines", "Hello"))
    await slow.asked.wait()

    await bank.forget("ines", memory.id)
    slow.gate.set()

    assert (await recalling).text == ""


async def test_an_erase_while_the_user_is_being_identified_drops_the_run(bank, backend):
    async def who(session):
        await bank.erase("ines")
        return "ines"

    await agent_on(bank, user_id=who)[0].run(ADDRESS)

    assert "zinnia" not in backend.dump()


async def test_an_erase_while_an_approval_is_awaited_drops_the_resumed_run(bank, backend):
    ship = tool(lambda: "Shipped.", name="ship", approval_mode="always_require")
    agent, session = agent_on(bank, call("ship"), "It went to 14 Zinnia Quay.")[0], session_of("ines")
    [request] = (await agent.run(ADDRESS, session=session, tools=[ship])).user_input_requests
    await bank.erase("ines")

    approval = Message("user", [request.to_function_approval_response(True)])
    assert "Zinnia" in (await agent.run(approval, session=session, tools=[ship])).text

    assert "zinnia" not in backend.dump()


@pytest.mark.parametrize("learned_between", [False, True])
async def test_a_reply_that_was_recorded_by_itself_is_still_a_reply(open_bank, backend, learned_between):
    bank = open_bank(extractor=ScriptedExtractor(Proposal("Is allergic to peanuts", quote="I'm allergic to peanuts")))
    await bank.record("ines", "t1", [Turn("user", "I'm allergic to peanuts")])
    if learned_between:
        assert await bank.flush()
    await bank.record("ines", "t1", [Turn("assistant", "Got it. An allergy like that is serious.")])
    assert await bank.flush()

    await bank.forget("ines", (await find(bank, "peanuts")).id)

    assert "allergy" not in backend.dump()
    assert "got it" in backend.dump()
