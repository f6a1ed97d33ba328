"""The main job, through a real agent."""

import pytest

from cosmos_memory_provider import Proposal
from doubles.fakes import ScriptedExtractor

from ..talk import agent_on, by_any_route, handed, say, session_of, texts


async def test_an_agent_remembers_its_user_after_a_restart(open_bank):
    first = open_bank()
    agent, _ = agent_on(first, "Hello, Ana.")
    await agent.run("My name is Ana. I live in Ghent. Always answer in bullet points.", session=session_of("ana"))
    await first.close()

    block = await handed(open_bank(), "Plan my weekend.", "ana")

    assert "My name is Ana" in block
    assert block.count("I live in Ghent") == 1
    assert "Always answer in bullet points" in block


async def test_a_move_replaces_the_old_city(bank):
    agent, _ = agent_on(bank, "Ghent is lovely.", "Enjoy Turku.")
    for text in ("I live in Ghent.", "I live in Turku now."):
        await agent.run(text, session=session_of("ana"))
        assert await bank.flush()

    block = await handed(bank, "Where do I live? Is it lovely?", "ana")

    assert "Turku" in block
    assert "Ghent" not in block
    assert await texts(bank, "ana", "superseded") == ["I live in Ghent."]


async def test_a_second_user_is_handed_nothing(bank):
    agent, client = agent_on(bank)
    await agent.run("I live in Ghent.", session=session_of("ana"))
    assert await bank.flush()

    await agent.run("Where do I live?", session=session_of("ben"))

    assert [message.text for message in client.requests[-1]] == ["Where do I live?"]


@pytest.mark.parametrize(
    ("old", "new"),
    [("ana.silva@example.com", "ana-silva@example.com"), ("ana_silva", "ana.silva"), ("git/ana-s", "git/ana.s")],
)
async def test_an_address_that_differs_only_in_punctuation_is_no_repeat(open_bank, old, new):
    first = Proposal(f"Login is {old}", quote=f"my login is {old}")
    second = Proposal(f"Login is {new}", quote=f"my login is {new}", replaces=[first.text])
    bank = open_bank(extractor=ScriptedExtractor(first, second))
    await say(bank, f"my login is {old}")
    await say(bank, f"sorry, typo! my login is {new}")

    found = await by_any_route(bank, "What is my login?")

    assert await texts(bank) == [second.text]
    assert old not in found
