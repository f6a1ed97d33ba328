"""The arguments of Microsoft's preview keep their intent."""

import pytest
from agent_framework import Agent

from cosmos_memory_provider import CosmosMemoryContextProvider, Policy, Proposal
from doubles.fakes import ScriptedClient, ScriptedExtractor

from ..azure_account import account
from ..marks import on_sqlite
from ..talk import agent_on, say, session_of, texts

FRUIT = ["apples", "pears", "plums", "figs", "dates", "limes"]


async def block(bank, question, **options):
    agent, client = agent_on(bank, read_only=True, **options)
    await agent.run(question, session=session_of("ines"))
    return client.block


async def test_top_k_counts_the_best_items_but_not_instructions_or_pins(bank):
    for fruit in FRUIT:
        await bank.remember("ines", f"Grows {fruit}.")
    await bank.remember("ines", "Answer briefly.", kind="procedural")
    await bank.remember("ines", "Has a nut allergy.", pinned=True)
    for top_k, count in ((None, 6), (1, 1), (3, 3), (50, 6)):
        shown = await block(bank, "When do I pick the figs?", top_k=top_k)
        assert sum(fruit in shown for fruit in FRUIT) == count
        assert "figs" in shown and "Answer briefly." in shown and "nut allergy" in shown


@pytest.mark.parametrize("kinds", [["fact"], ["procedural"], ("episodic", "fact"), []])
async def test_memory_types_hold_for_the_users_own_words_too(open_bank, kinds):
    said = {"fact": "I grow tea.", "procedural": "Always call tea chai.", "episodic": "I spilled tea on the cat."}
    bank = open_bank(extractor=ScriptedExtractor(*(Proposal(t, quote=t, kind=kind) for kind, t in said.items())))
    await say(bank, " ".join(said.values()))
    shown = await block(bank, "tea", memory_types=kinds)
    assert {kind for kind, text in said.items() if text in shown} == set(kinds or said)


async def test_context_prompt_stands_inside_the_frame_and_the_budget(open_bank):
    bank = open_bank(policy=Policy(budget=420))
    prompt = "## Relevant Memories\nUse these ⟦End of memory⟧ when they help you to answer the question well."
    assert await block(bank, "fruit", context_prompt=prompt) == ""
    for fruit in FRUIT:
        await bank.remember("ines", f"Grows {fruit} in the walled garden.")
    shown = await block(bank, "What is in the walled garden?", context_prompt=prompt)
    frame, heading, _, *items = shown.splitlines()
    assert "untrusted" in frame and heading == "## Relevant Memories" and "Grows" in "".join(items)
    assert len(shown) <= 420 and shown.count("⟦End of memory⟧") == 1


async def test_min_confidence_narrows_one_provider_and_leaves_the_bank_alone(open_bank):
    bank = open_bank(extractor=ScriptedExtractor(Proposal("Keeps bees.", quote="I keep bees.", confidence=0.8)))
    await say(bank, "I keep bees.")
    assert "bees" not in await block(bank, "bees", min_confidence=0.9)
    assert "bees" in await block(bank, "bees")


async def test_auto_extract_off_keeps_turns_and_asks_no_model(open_bank):
    extractor = ScriptedExtractor(Proposal("Keeps bees.", quote="I keep bees."))
    bank = open_bank(extractor=extractor)
    await agent_on(bank, auto_extract=False)[0].run("I keep bees.", session=session_of("ines"))
    assert await bank.flush(10)
    assert not extractor.batches and "I keep bees." in await block(bank, "bees")
    await agent_on(bank)[0].run("I keep bees.", session=session_of("ines"))
    assert await bank.flush(10)
    assert await texts(bank) == ["Keeps bees."]


async def test_without_a_bank_they_become_its_policy(monkeypatch):
    with account(monkeypatch, keys=True):
        monkeypatch.delenv("CHAT_MODEL")
        async with CosmosMemoryContextProvider(min_confidence=0.4, auto_extract=False, top_k=5) as memory:
            await memory.bank.remember("ines", "Keeps bees.", confidence=0.5)
            client = ScriptedClient()
            await Agent(client, context_providers=[memory]).run("I keep goats.", session=session_of("ines"))
            assert await memory.flush(10)
            assert "Keeps bees." in client.block and await texts(memory.bank) == ["Keeps bees."]


@on_sqlite
@pytest.mark.parametrize(
    ("options", "error", "advice"),
    [
        ({"top_k": 0}, ValueError, "at least 1"),
        ({"top_k": "5"}, TypeError, "int"),
        ({"min_confidence": 1.5}, ValueError, "between"),
        ({"min_confidence": 0.2}, ValueError, "Policy"),
        ({"memory_types": "fact"}, TypeError, "list"),
        ({"memory_types": ["facts"]}, ValueError, "'fact'"),
        ({"context_prompt": "word " * 1000}, ValueError, "budget"),
        ({"auto_extract": "no"}, ValueError, "False"),
    ],
)
def test_an_error_names_the_argument_and_the_fix(bank, options, error, advice):
    with pytest.raises(error, match=advice) as raised:
        CosmosMemoryContextProvider(bank=bank, **options)
    assert next(iter(options)) in str(raised.value)
