"""What a turn costs, in calls, tokens and requests. Nothing here is timed."""

import asyncio
import threading
from collections import Counter

import pytest

from cosmos_memory_provider import Policy, Proposal, Turn
from doubles.fakes import ScriptedExtractor
from doubles.script import CONVERSATION, FACTS, HALF_THANKS, Models, converse, play
from doubles.stand_ins import past, provider_on

from .marks import on_cosmos
from .talk import agent_on, say, session_of, texts

PORTO = Proposal("Lives in Porto.", quote="I live in Porto")
BRAGA = Proposal("Lives in Braga.", quote="I moved to Braga", replaces=[PORTO.text])


@pytest.fixture
def models():
    return Models(dimensions=32, embed_seconds=0, chat_seconds=0)


@pytest.fixture
async def provider(backend, models):
    """With ChatExtractor. Its deadlines are so long that a slow machine changes no count."""
    async with provider_on(backend.store(), models, timeout=60, batch_delay=600) as provider:
        yield provider


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110  # the double has no event to wait for
            await asyncio.sleep(0.01)


def prompt_tokens(models):
    return sum(chat["input"] for chat in models.chats)


def embedded_writes(cosmos):
    """How many times each item was written with a vector."""
    documents = (step.get("resourceBody", {}) for r in cosmos.requests if r.kind == "batch" for step in r.body)
    return Counter(document["id"] for document in documents if "embedding" in document)


async def test_twenty_turns_back_to_back_stay_within_budget(backend, provider, models):
    if backend.name == "cosmos":
        await provider.flush()
        backend.cosmos.counts.clear()  # creating the database and the container is no part of a conversation
    await play(provider, CONVERSATION)

    assert set(await texts(provider.bank)) == {fact.text for fact in FACTS} - {fact.replaces for fact in FACTS}
    assert len(await texts(provider.bank, status="superseded")) == 3
    assert len(models.chats) <= 8 and prompt_tokens(models) <= 15_000
    if backend.name == "cosmos":
        assert backend.cosmos.counts.total() <= 160


async def test_twenty_turns_cost_about_the_same_with_5000_memories_as_with_10(backend, provider, models):
    costs = []
    requests = backend.cosmos.counts if backend.name == "cosmos" else Counter()
    for count in (10, 5000):
        await provider.bank.load(past(memories=count, user=f"has-{count}"))
        await provider.flush(60)
        for used in (models.chats, models.embeddings, requests):
            used.clear()
        recalled = 0
        for start in range(0, 20, 5):  # the same four batches for both
            played = await play(provider, HALF_THANKS[start : start + 5], user=f"has-{count}")
            recalled += played["recalled_tokens"]
        assert recalled <= 20 * Policy().budget / 4
        assert len(await texts(provider.bank, f"has-{count}", "superseded")) == 3
        costs.append((len(models.chats), prompt_tokens(models), len(models.embeddings), requests.total()))

    few, many = costs
    assert few[0] == many[0] == 8
    assert all(more <= 1.25 * less for less, more in zip(few, many, strict=True)), costs


@on_cosmos
async def test_a_turn_waits_for_one_embedding_and_two_round_trips(open_bank, cosmos, embedder):
    bank = open_bank(policy=Policy(timeout=60, batch_delay=600))
    await say(bank, "I live in Porto.")
    embedder.seen.clear()
    cosmos.counts.clear()
    cosmos.fail("hang", times=None, on="query")

    running = asyncio.create_task(agent_on(bank)[0].run("Which city is nearest?", session=session_of("ines")))
    await until(lambda: cosmos.counts["query"] >= 3)
    cosmos.heal()
    await running

    # All three queries were out before any was answered, and the audit event rode on the turns' write.
    assert cosmos.counts == {"query": 3, "batch": 1}
    assert len(embedder.seen) == 1


@on_cosmos
async def test_a_batch_reads_nothing_twice_but_the_head(open_bank, cosmos):
    bank = open_bank(extractor=ScriptedExtractor(PORTO))
    await say(bank, "Hello.")
    cosmos.requests.clear()
    await say(bank, "I live in Porto.")

    reads = Counter((r.path, r.raw) for r in cosmos.requests if r.kind in ("read", "query") and "head" not in r.path)
    assert set(reads.values()) == {1} and len(cosmos.requests) <= 10


@on_cosmos
async def test_a_supersession_embeds_each_item_once(open_bank, cosmos):
    bank = open_bank(extractor=ScriptedExtractor(PORTO, BRAGA, summary="The user talked about their home."))
    await say(bank, "I live in Porto.")
    cosmos.requests.clear()
    await say(bank, "I moved to Braga.")

    assert await texts(bank) == [BRAGA.text]
    assert set(embedded_writes(cosmos).values()) == {1}


@on_cosmos
async def test_a_turn_gains_its_vector_at_the_price_of_an_insert(open_bank, cosmos):
    await say(open_bank(extractor=ScriptedExtractor(PORTO)), "I live in Porto.")

    steps = Counter(name for request in cosmos.requests for name, _ in request.steps or () if name.endswith(" turn"))
    assert steps == {"create turn": 4}
    assert ["embedding" in each for each in cosmos.documents() if each["type"] == "turn"] == [True, True]


async def test_a_memory_that_is_added_during_extraction_is_still_reconciled(open_bank, clock):
    faro = Proposal("Lives in Faro.", quote="Lives in Faro.", replaces=[BRAGA.text])
    extractor = ScriptedExtractor(Proposal(BRAGA.text, quote=BRAGA.quote), faro)
    extractor.gate.clear()
    bank = open_bank(extractor=extractor)
    await bank.record("ines", "t1", [Turn("user", "I moved to Braga.")])
    flushing = asyncio.create_task(bank.flush())
    await extractor.called.wait()
    clock.advance(seconds=1)
    await open_bank(worker=False).remember("ines", "Lives in Faro.")
    extractor.gate.set()

    assert await flushing
    await bank.sweep()

    assert await texts(bank) == ["Lives in Faro."]


@on_cosmos
async def test_a_learner_that_is_late_for_the_lease_makes_no_model_call(open_bank, cosmos):
    extractor = ScriptedExtractor(PORTO)
    await open_bank(worker=False).record("ines", "t1", [Turn("user", "I live in Porto.")])
    late, early = open_bank(extractor=extractor), open_bank(extractor=extractor)
    cosmos.counts.clear()
    cosmos.fail("hang", on=lambda request: b'"lease"' in request.raw)

    flushing = asyncio.create_task(late.flush())
    await until(lambda: cosmos.counts["batch"])
    assert await early.flush()
    cosmos.heal()

    assert await flushing and len(extractor.batches) == 1


@on_cosmos
async def test_an_idle_bank_sweeps_with_two_queries(bank, cosmos):
    await say(bank, "I live in Porto.")
    cosmos.counts.clear()
    await bank.flush()
    await bank.sweep()
    assert cosmos.counts == {"query": 2}  # for unfinished work, and for outdated heads


async def test_proposals_are_judged_off_the_event_loop(open_bank):
    threads = set()
    bank = open_bank(
        extractor=ScriptedExtractor(PORTO), policy=Policy(screen=lambda _: threads.add(threading.get_ident()))
    )
    await bank.record("ines", "t1", [Turn("user", "I live in Porto.")])
    threads.clear()
    await bank.flush()
    assert threads and threading.get_ident() not in threads


async def test_a_crowd_on_one_provider_loses_no_turn(provider):
    users, script = [f"user-{n}" for n in range(20)], [CONVERSATION[0], CONVERSATION[11]]
    await asyncio.gather(*(converse(provider, script, user, lambda: asyncio.sleep(0)) for user in users))
    assert await provider.flush(120)
    for user in users:
        assert [thread.turns for thread in await provider.bank.threads(user)] == [4]
        assert await texts(provider.bank, user) == [BRAGA.text]
