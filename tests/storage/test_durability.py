"""Promise 6: nothing acknowledged is lost, and nothing blocks."""

import asyncio
import logging

import pytest
from agent_framework.exceptions import ChatClientException

from cosmos_memory_provider import ChatExtractor, Policy, Proposal, RuleExtractor, StoreError, Turn
from cosmos_memory_provider.storage import outbox
from doubles.fakes import ScriptedClient, ScriptedExtractor

from ..marks import on_cosmos
from ..talk import agent_on, by_any_route, handed, say, session_of, texts

BEES = Proposal("Keeps bees", quote="I keep bees")


def http_error(status, code=None):
    """As the framework wraps an error of the OpenAI SDK."""
    cause = Exception("The service quotes the user here: confidential")
    cause.status_code, cause.code = status, code
    error = ChatClientException(str(cause))
    error.__cause__ = cause
    return error


class Squeamish:
    """Refuses any batch in which it can see the word "forbidden"."""

    def __init__(self, error):
        self.error, self.calls = error, 0

    async def extract(self, batch):
        self.calls += 1
        if self.error and "forbidden" in repr(batch):
            raise self.error
        return await RuleExtractor().extract(batch)


async def test_a_replay_is_stored_once_and_the_same_id_in_another_thread_is_not_a_replay(bank):
    first, second = Turn("user", "I keep bees.", id="1"), Turn("user", "I own a canoe.", id="2")
    await asyncio.gather(*(bank.record("ines", "t", [first]) for _ in range(4)))
    await bank.flush()
    await bank.record("ines", "t", [first, second, second])
    await bank.record("ines", "other", [Turn("user", "Hello.", id="1")])
    await bank.flush()

    assert {thread.id: thread.turns for thread in await bank.threads("ines")} == {"t": 2, "other": 1}


async def test_pending_turns_are_recalled_and_then_learned_by_any_process(open_bank):
    app = open_bank(worker=False)
    await app.record("ines", "t", [Turn("user", "The boiler code is 7731.")])
    await app.record("ines", "t", [Turn("user", f"Remark number {n}.") for n in range(100)])
    await app.record("ines", "t", [Turn("user", "I'm vegetarian.")])
    assert await app.flush()
    assert (await app.status()).pending == 102
    assert "7731" in await handed(app, "What is the boiler code?")
    assert "vegetarian" in await handed(app, "Suggest a dinner.")

    assert await open_bank().flush()

    assert (await app.status()).pending == 0
    assert "I'm vegetarian." in await texts(app)


async def test_a_worker_learns_under_the_apps_policy(open_bank):
    await open_bank(worker=False, policy=Policy(topics=["hobbies"])).record("ines", "t", [Turn("user", "I keep bees.")])
    await open_bank(worker=False, policy=Policy(extract=False)).record("tomas", "t", [Turn("user", "I keep bees.")])
    extractor = ScriptedExtractor(BEES)

    await open_bank(extractor=extractor).sweep()

    assert [list(batch.topics) for batch in extractor.batches] == [["hobbies"]]


async def test_learning_starts_by_itself_after_a_quiet_time_or_a_full_batch(open_bank):
    for delay, turns in ((0.01, 1), (3600, 12)):
        extractor = ScriptedExtractor()
        bank = open_bank(extractor=extractor, policy=Policy(batch_delay=delay), namespace=str(turns))
        await bank.flush()
        for _ in range(turns):
            await bank.record("ines", "t", [Turn("user", "Hello.")])

        await asyncio.wait_for(extractor.called.wait(), 20)

        assert len(extractor.batches[0].turns) == turns


async def test_replicas_share_one_model_call(open_bank):
    await open_bank(worker=False).record("ines", "t", [Turn("user", "I keep bees.")])
    extractor = ScriptedExtractor(BEES)
    replicas = [open_bank(extractor=extractor) for _ in range(3)]

    assert all(await asyncio.gather(*(bank.flush(20) for bank in replicas)))

    assert await texts(replicas[0]) == ["Keeps bees"]
    assert len(extractor.batches) == 1


async def test_replicas_cannot_each_create_a_home(open_bank):
    replicas = [open_bank() for _ in range(4)]
    cities = ["Ghent", "Turku", "Graz", "Porto"]

    await asyncio.gather(
        *(bank.remember("ines", f"I live in {city}.") for bank, city in zip(replicas, cities, strict=True))
    )

    assert all([await bank.flush() for bank in replicas])

    assert len(await texts(replicas[0])) == 1
    assert len(await texts(replicas[0], status="superseded")) == 3


async def test_a_stuck_learners_lease_runs_out_and_its_late_answer_is_dropped(open_bank, clock):
    stuck = ScriptedExtractor(Proposal("Has beehives", quote="I keep bees"))
    stuck.gate.clear()
    first = open_bank(extractor=stuck, policy=Policy(batch_delay=0))
    await first.record("ines", "t", [Turn("user", "I keep bees.")])
    await stuck.called.wait()
    second = open_bank(extractor=ScriptedExtractor(BEES))
    assert not await second.flush(0.5)

    clock.advance(minutes=1)
    assert await second.flush(10)
    stuck.gate.set()

    assert await first.flush(10)
    assert await texts(first, status=None) == ["Keeps bees"]


async def test_a_change_during_extraction_costs_no_second_call(open_bank):
    extractor = ScriptedExtractor(BEES)
    extractor.gate.clear()
    bank = open_bank(extractor=extractor, policy=Policy(batch_delay=0))
    await bank.record("ines", "t", [Turn("user", "I keep bees.")])
    await extractor.called.wait()

    await bank.remember("ines", BEES.text, subjects=["Bees"])
    extractor.gate.set()

    assert await bank.flush(10)
    assert (len(extractor.batches), len(await texts(bank))) == (1, 1)


@pytest.mark.parametrize("error", [http_error(429), http_error(503), http_error(401), ConnectionError("confidential")])
async def test_a_models_outage_sets_nothing_aside(open_bank, caplog, error):
    extractor = ScriptedExtractor(BEES)
    extractor.error = error
    bank = open_bank(extractor=extractor)
    await bank.record("ines", "t", [Turn("user", "I keep bees.")])
    for _ in range(5):
        await bank.sweep()
    status = await bank.status()
    assert (status.pending, status.failed) == (1, 0)
    assert type(error).__name__ in status.last_error
    assert "confidential" not in caplog.text + status.last_error

    extractor.error = None

    assert await bank.flush(10)
    assert await texts(bank) == ["Keeps bees"]


@pytest.mark.parametrize("error", [http_error(400, "content_filter"), ValueError("confidential")])
async def test_a_turn_that_the_model_refuses_is_set_aside_and_can_be_retried(open_bank, error):
    extractor = Squeamish(error)
    bank = open_bank(extractor=extractor)
    said = ["I keep bees.", "Hello.", "I own a forbidden canoe.", "I play the oboe.", "Thanks."]
    await bank.record("ines", "t", [Turn("user", text) for text in said])

    assert await bank.flush(10)

    assert await texts(bank) == ["I keep bees.", "I play the oboe."]
    assert "canoe" not in await by_any_route(bank, "canoe")
    [failure] = (await bank.status()).failures
    assert (failure.user_id, failure.thread_id) == ("ines", "t")
    assert "confidential" not in failure.reason
    calls = extractor.calls
    await bank.sweep()
    assert extractor.calls == calls
    extractor.error = None
    assert await bank.retry() == 1
    await bank.flush(10)
    assert "I own a forbidden canoe." in await texts(bank)


@pytest.mark.parametrize("reply", ['{"memories": [{"text": "Keeps', ""])
async def test_a_garbling_model_is_asked_a_bounded_number_of_times_and_the_turn_is_kept(open_bank, reply):
    client = ScriptedClient(*[lambda messages: reply if "bees" in messages[-1].text else '{"memories": []}'] * 50)
    bank = open_bank(extractor=ChatExtractor(client))
    await bank.record("ines", "t", [Turn("user", "I keep bees.")])

    assert await bank.flush(20)

    assert 1 < len(client.requests) <= 7
    [failure] = (await bank.status()).failures
    assert "no usable answer in 3 attempts: the last was" in failure.reason and "bees" not in failure.reason
    assert "I keep bees." in [record.get("text") async for record in bank.export("ines")]


async def test_with_the_embedder_down_keywords_do_and_vectors_follow(open_bank, embedder):
    bank = open_bank()
    await say(bank, "The boiler code is 7731.")
    embedder.error = ConnectionError()
    await bank.record("ines", "t", [Turn("user", "The bus is number 5512. I keep bees.")])
    await bank.sweep()
    await bank.remember("ines", "I own a canoe.")

    assert "7731" in await handed(bank, "What is the boiler code?")
    assert "5512" in await handed(bank, "Which is the bus?")
    assert await texts(bank) == ["I keep bees.", "I own a canoe."]
    assert (await bank.status()).unembedded
    embedder.error = None
    assert await bank.flush(10)
    assert (await bank.search("ines", "canoe", mode="vector"))[0].text == "I own a canoe."


async def test_a_hanging_embedder_is_waited_for_once(open_bank, embedder, caplog):
    bank = open_bank(policy=Policy(timeout=1.5))
    await say(bank, "The boiler code is 7731.")
    embedder.delay = 3600

    blocks = [await handed(bank, "What is the boiler code?") for _ in range(3)]

    assert all("7731" in block for block in blocks)
    assert caplog.text.count("The embedder took over") == 1


@on_cosmos
@pytest.mark.parametrize("fault", ["hang", 503])
async def test_in_an_outage_the_agent_answers_and_its_turns_wait(open_bank, cosmos, caplog, fault):
    bank = open_bank(policy=Policy(timeout=0.5))
    await say(bank, "I keep bees.")
    agent, client = agent_on(bank)
    cosmos.fail(fault, times=None)

    for number in range(5):
        assert (await agent.run(f"My locker is number {number}.", session=session_of("ines"))).text == "OK."
        assert client.block == ""

    assert caplog.text.count("Answering without memory") == 5
    assert fault != "hang" or caplog.text.count("did not answer within") == 1
    assert not await bank.flush(0.2)
    cosmos.heal()
    assert await bank.flush(20)
    assert sum(thread.turns for thread in await bank.threads("ines")) == 12
    assert "bees" in await handed(open_bank(), "Hello")


@on_cosmos
async def test_an_outage_can_fail_the_run_instead(open_bank, cosmos):
    agent, client = agent_on(open_bank(policy=Policy(timeout=0.2, on_outage="raise")))
    cosmos.fail("hang", times=None)

    with pytest.raises(StoreError):
        await agent.run("Hello", session=session_of("ines"))

    assert client.requests == []


@on_cosmos
async def test_connecting_carries_on_past_a_runs_deadline(open_bank, cosmos):
    await say(open_bank(), "I keep bees.")
    bank = open_bank(policy=Policy(timeout=0.5), worker=False)
    cosmos.fail("hang", times=None)
    assert await handed(bank, "Hello") == ""

    cosmos.heal()

    async with asyncio.timeout(20):
        while "bees" not in await handed(bank, "Hello"):  # noqa: ASYNC110
            await asyncio.sleep(0.05)


@on_cosmos
async def test_the_queue_is_bounded_and_an_erase_elsewhere_empties_it(open_bank, backend, cosmos, caplog, monkeypatch):
    monkeypatch.setattr(outbox, "MOST_QUEUED", 3)
    store = backend.store()
    bank = open_bank(store, policy=Policy(timeout=0.3))
    await say(bank, "Hello.")

    async def unreachable(*arguments, **options):
        raise StoreError("No route to the store.")

    with monkeypatch.context() as outage, caplog.at_level(logging.ERROR):
        for verb in ("read", "scan", "search", "commit"):
            outage.setattr(store, verb, unreachable)
        agent, _ = agent_on(bank)
        for _ in range(5):
            await agent.run("My address is 14 Zinnia Quay.", session=session_of("ines"))
        assert caplog.text.count("write was lost") == 2
        await open_bank().erase("ines")

    assert await bank.flush(20)
    assert "zinnia" not in backend.dump()


async def test_a_turn_that_trips_the_extractor_does_not_block_the_others(open_bank):
    class Brittle(RuleExtractor):
        async def extract(self, batch):
            return await super().extract(batch) if "figs" not in batch.turns[0].text else {}["facts"]

    bank = open_bank(extractor=Brittle())
    await bank.record("ines", "t0", [Turn("user", "I like figs.")])

    await say(bank, "I keep bees.")

    assert (await texts(bank), (await bank.status()).failed) == (["I keep bees."], 1)


@pytest.mark.parametrize("day", ["0001-01-01", "9999-12-30"])
async def test_a_day_at_the_calendars_edge_does_not_fail_the_run(bank, day):
    await say(bank, "I keep bees.")

    assert "bees" in await handed(bank, f"Why does my column default to {day}?")


async def test_a_batch_that_takes_a_slow_model_too_long_is_halved(open_bank, monkeypatch):
    class Slow(RuleExtractor):
        async def extract(self, batch):
            await asyncio.sleep(60 if len(batch.turns) > 1 else 0)
            return await super().extract(batch)

    monkeypatch.setattr("cosmos_memory_provider.memory.learner.EXTRACT_SECONDS", 0.3)
    bank = open_bank(extractor=Slow())

    await say(bank, "I keep bees.")

    assert await texts(bank) == ["I keep bees."]


async def test_an_extractor_that_raises_a_cancellation_is_asked_again(open_bank, caplog):
    class CancelledOnce(RuleExtractor):
        calls = 0

        async def extract(self, batch):
            self.calls += 1
            if self.calls == 1:
                raise asyncio.CancelledError
            return await super().extract(batch)

    bank = open_bank(extractor=CancelledOnce())
    await bank.record("ines", "t1", [Turn("user", "I keep bees.")])

    assert await bank.flush(10)
    assert await texts(bank) == ["I keep bees."] and "CancelledError" in caplog.text
