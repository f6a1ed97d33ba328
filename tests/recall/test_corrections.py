"""A correction stands beside the words that it corrects, even when it would not be recalled by itself."""

import pytest

from cosmos_memory_provider import Proposal
from doubles.fakes import ScriptedExtractor

from ..talk import agent_on, handed, say, session_of


@pytest.fixture
async def bank(open_bank):
    """Its user has more to recall than a block holds."""
    bank = open_bank(extractor=ScriptedExtractor(Proposal("Flies to Oslo", quote="I fly to Oslo", kind="episodic")))
    for number in range(12):
        await bank.remember("ines", f"Owns gadget {number}. " + f"Cantina w{number}x. " * 30)
    return bank


async def correct(bank, texts):
    [memory] = (memory for memory in await bank.memories("ines") if "Oslo" in memory.text)
    for text in texts:
        memory = await bank.correct("ines", memory.id, text)
    await bank.flush()


CORRECTIONS = [["Flies to Bergen"], ["Flies to Tromsø", "Flies to Bergen"], ["Goes to Bergen, not Oslo"]]


@pytest.mark.parametrize("texts", CORRECTIONS)
async def test_it_is_handed_while_the_old_words_are_in_the_history(bank, texts):
    agent, client = agent_on(bank)
    session = session_of("ines")
    await agent.run("I fly to Oslo.", session=session)
    await bank.flush()
    await correct(bank, texts)
    await agent.run("Which gadget do I own?", session=session)
    assert f"{texts[-1]} [the user corrected this" in client.block and "Tromsø" not in client.block
    assert "Bergen" not in await handed(bank, "Which gadget do I own?")


@pytest.mark.parametrize("texts", CORRECTIONS)
async def test_it_is_handed_with_an_excerpt_that_has_the_old_words(bank, texts):
    await say(bank, "I fly to Oslo.")
    await say(bank, "Any good museums?", "The Munch museum in Oslo is superb.", thread="t2")
    await correct(bank, texts)
    block = await handed(bank, "Which museum was superb?")
    assert "Oslo is superb. [older than a change" in block and texts[-1] in block
