"""The main job, through a real agent."""

from ..talk import agent_on, handed, session_of, texts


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
    for text in ("I live in Ghent.", "I moved to Turku."):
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
