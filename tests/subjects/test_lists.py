"""Messages that list things, and those that only look as if they did."""

import asyncio

import pytest

from cosmos_memory_provider import Filter, Policy, Space, StoreError, Turn
from doubles.fakes import WordEmbedder

from ..talk import agent_on, say, session_of
from .diary import load

THINGS = "Remind me: greyhound coat, piano fork, sailing knots"
TIPS = [
    *(f"Keep the greyhound warm with coat number {n} in winter." for n in range(6)),
    *(f"Tune the piano with fork number {n} in spring." for n in range(6)),
    *(f"Revise sailing knots from chapter {n} at night." for n in range(6)),
]
OTHERS = ["Bought short trousers.", "The law firm hired an intern.", "A waiter was polite at dinner."]


class HeldEmbedder(WordEmbedder):
    """Holds the text `held` until `gate` is set."""

    def __init__(self, held):
        super().__init__(512)
        self.held, self.gate = held, asyncio.Event()

    async def get_embeddings(self, values, *, options=None):
        if self.held in values:
            await self.gate.wait()
        return await super().get_embeddings(values)


@pytest.mark.parametrize(
    ("question", "last"),
    [
        ("Ordena: mudanza, examen y oferta", "oferta"),
        ("Упорядочи: переезд, экзамен и свадьба", "свадьба"),
        ("Sortiere: Umzug, Prüfung und Angebot", "Angebot"),
        ("順番に並べて:転居、試験、内定", "内定"),
    ],
)
async def test_lists_in_other_languages_get_a_search_for_each_thing(diary, embedder, question, last):
    await diary.block(question)

    assert last in embedder.seen


async def test_a_reply_about_several_things_is_shown_once_and_explained_whole(diary):
    await say(diary.bank, "Any tips?", " ".join(TIPS))
    agent, client = agent_on(diary.bank, "OK.")

    await agent.run(THINGS, session=session_of("ines", "asking"))
    assert await diary.bank.flush(10)

    [explanation] = await diary.bank.explain("ines", "asking")
    explained = " ".join(hit.text for hit in explanation.hits)
    assert [client.block.count(tip) for tip in TIPS] == [explained.count(tip) for tip in TIPS] == [1] * len(TIPS)


@pytest.mark.parametrize("subjects", [["Landlord"], []])
async def test_a_list_that_only_describes_a_request_brings_nothing_else(diary, subjects):
    points = [(f"The landlord Okafor raised point {n} about the boiler.", subjects) for n in range(5)]
    await load(diary.bank, "01-01", [*points, *((text, ["Other"]) for text in OTHERS)])
    request = "Write to my landlord Okafor about the boiler{} short, polite, firm"

    for options in {}, {"top_k": 2}:
        block = await diary.block(request.format(":"), **options)
        assert "Okafor" in block and block == await diary.block(request.format(" -"), **options)


async def test_what_was_just_said_is_not_crowded_out_by_a_list(diary):
    await load(diary.bank, "01-01", [(tip, []) for tip in TIPS])
    diary.extractor.gate.clear()
    await diary.bank.record("ines", "new", [Turn("user", "I have moved to Braga.")])

    block = await diary.block(THINGS, top_k=6)
    diary.extractor.gate.set()

    assert "Braga" in block


async def test_a_list_keeps_to_the_filter_and_reads_spaces(diary):
    await diary.bank.remember("ines", TIPS[0], tags=["home"])
    await diary.bank.remember("ines", TIPS[6], tags=["work"])
    await diary.bank.remember(Space("club"), TIPS[12], tags=["home"])

    block = await diary.block(THINGS, where=Filter(tags=["home"]), spaces=[Space("club")])

    assert TIPS[0] in block and TIPS[6] not in block and f"[from the space club] {TIPS[12]}" in block


@pytest.mark.parametrize("held", [THINGS, "sailing knots"])
async def test_what_is_forgotten_while_one_search_waits_is_not_recalled(open_bank, held):
    bank = open_bank(embedder=(embedder := HeldEmbedder(held)))
    memory, _ = await bank.remember("ines", TIPS[0]), await bank.remember("ines", TIPS[6])
    assert await bank.flush(10)

    recalling = asyncio.create_task(bank.recall("ines", THINGS))
    await asyncio.sleep(0.2)
    await bank.forget("ines", memory.id)
    embedder.gate.set()

    text = (await recalling).text
    assert TIPS[0] not in text and TIPS[6] in text


async def test_a_search_that_fails_ends_the_others(open_bank, backend, monkeypatch):
    bank = open_bank(store := backend.store())
    await bank.remember("ines", TIPS[0])
    assert await bank.flush(10)
    waiting, all_began = [], asyncio.Event()

    async def search(partition, probe):
        if len(probe.terms) > 2:
            await all_began.wait()
            raise StoreError("down")
        if probe.terms:
            waiting.append(asyncio.get_running_loop().create_future())
            if len(waiting) == 3:
                all_began.set()
            await waiting[-1]
        return await real(partition, probe)

    real = store.search
    monkeypatch.setattr(store, "search", search)
    with pytest.raises(StoreError):
        await bank.recall("ines", THINGS)

    assert [future.cancelled() for future in waiting] == [True] * 3


async def test_a_thing_that_most_memories_are_about_is_recalled_too(diary):
    clauses = [(f"The Vienna office contract has clause {n}, on signing rights.", ["Vienna office"]) for n in range(30)]
    await load(diary.bank, "01-01", [*clauses, *((tip, [tip.split()[2]]) for tip in TIPS)])

    block = await diary.block("Recap: Vienna, piano, greyhound")

    assert [word for word in ("Vienna", "piano", "greyhound") if word not in block] == []


async def test_a_follow_up_keeps_every_thing_in_the_list(diary):
    await load(diary.bank, "01-01", [(tip, [tip.split()[2]]) for tip in TIPS])
    (agent, client), session = agent_on(diary.bank, "OK.", "OK.", read_only=True), session_of("ines")

    for message in THINGS, "Tell me more":
        await agent.run(message, session=session)
        assert [word for word in ("greyhound", "piano", "knots") if word not in client.block] == []


async def test_a_slow_embedder_leaves_no_call_running_after_close(open_bank, embedder):
    bank = open_bank(policy=Policy(timeout=0.5))
    await bank.remember("ines", "Sold the piano.")
    await bank.flush()
    before, embedder.delay = asyncio.all_tasks(), 60

    await agent_on(bank, read_only=True)[0].run("Put in order: piano, exam, dog", session=session_of("ines"))
    await bank.close()

    assert [task for task in asyncio.all_tasks() - before if "Vectors" in repr(task.get_coro())] == []
