"""A tag that only the app sets follows its memory into updates, and into the turns that state it."""

import pytest

from cosmos_memory_provider import Filter, Policy, Proposal, Turn
from doubles.fakes import ScriptedExtractor

from ..talk import agent_on, say, session_of

NO_HEALTH = Filter(exclude_tags=["health"])
OLD = "Takes metformin"


async def seen(bank, where):
    """All that an agent with this filter, a search and a listing give."""
    agent, client = agent_on(bank, where=where, read_only=True)
    await agent.run("Do I take metformin or insulin? Do I like tea?", session=session_of("ines"))
    found = await bank.search("ines", "metformin insulin tea", where=where, past=True, limit=50)
    listed = await bank.memories("ines", status=None, where=where)
    return "\n".join([client.block, *(item.text for item in (*found, *listed))]).lower()


@pytest.mark.parametrize(
    "update",
    [
        Proposal("Takes insulin", quote="I take insulin now", replaces=[OLD]),
        Proposal("Takes insulin", quote="I take insulin now", replaces=[OLD], kind="episodic"),
        Proposal(OLD, quote="I take metformin"),
    ],
)
async def test_a_learned_update_its_turn_reply_and_summary_are_filtered(open_bank, clock, update):
    bank = open_bank(extractor=ScriptedExtractor(update, summary=lambda batch: batch.turns[0].text))
    await bank.remember("ines", OLD, tags=["health"])
    await say(bank, "Tea is lovely", thread="tea")
    clock.advance(days=1)
    medicine = update.text.split()[-1]
    await say(bank, update.quote, f"Noted, {medicine} it is.")
    await say(bank, "Any tips?", f"As you take {medicine}, eat first.", thread="later")

    assert medicine in await seen(bank, None)
    left = await seen(bank, NO_HEALTH)
    assert "tea is lovely" in left and "insulin" not in left and "metformin" not in left


async def test_tags_follow_a_key_from_one_value_to_the_next(open_bank, clock):
    values = [Proposal(f"Takes {name}", quote=f"I take {name}", key="medicine") for name in ("metformin", "insulin")]
    bank = open_bank(extractor=ScriptedExtractor(*values), policy=Policy(keys={"medicine": "what they take"}))
    await bank.record("ines", "clinic", [Turn("user", "I take metformin")], tags=["health"])
    assert await bank.flush()
    clock.advance(days=1)
    await say(bank, "I take insulin")
    assert (await bank.profile("ines"))["medicine"].tags == ("health",)
    assert "insulin" not in await seen(bank, NO_HEALTH)


async def test_tagging_a_learned_memory_filters_the_turn_that_it_came_from(open_bank):
    bank = open_bank(extractor=ScriptedExtractor(Proposal(OLD, quote="I take metformin")))
    await say(bank, "I take metformin")
    await bank.remember("ines", OLD, tags=["health"])
    assert await bank.flush()
    assert "metformin" not in await seen(bank, NO_HEALTH)


async def test_a_turn_does_not_join_a_filter_that_asks_for_its_memorys_tag(open_bank):
    update = Proposal("Takes insulin", quote="I take insulin", replaces=[OLD])
    bank = open_bank(extractor=ScriptedExtractor(update))
    await bank.remember("ines", OLD, tags=["health"])
    await say(bank, "I take insulin. Tea is my secret vice.")
    only = await seen(bank, Filter(tags=["health"]))
    assert "takes insulin" in only and "vice" not in only
