"""Short ways to hold a conversation in a test."""

from agent_framework import Agent, AgentSession

from cosmos_memory_provider import CosmosMemoryContextProvider, Turn
from doubles.fakes import ScriptedClient

PAST = ("[that date has passed]", "[no longer true", "[older than a change")


async def say(bank, text, reply="OK.", *, user="ines", thread="t1", at=None):
    """Record one exchange and learn it."""
    await bank.record(user, thread, [Turn("user", text, at=at), Turn("assistant", reply, at=at)])
    assert await bank.flush(10)


async def texts(bank, user="ines", status="active"):
    return [memory.text for memory in await bank.memories(user, status=status)]


async def exported(bank, type, user="ines"):
    return [record async for record in bank.export(user) if record["type"] == type]


def session_of(user, session_id=None):
    session = AgentSession(session_id=session_id)
    session.state["cosmos_memory"] = {"user_id": user}
    return session


def agent_on(bank, *replies, client=None, **options):
    """A real agent with a scripted model, and that model."""
    client = client or ScriptedClient(*replies)
    return Agent(client, context_providers=[CosmosMemoryContextProvider(bank=bank, **options)]), client


async def handed(bank, question, user="ines"):
    """What a model is handed for `question` in a new session. The question is not recorded."""
    agent, client = agent_on(bank, read_only=True)
    await agent.run(question, session=session_of(user))
    return client.block


async def by_any_route(bank, query, user="ines"):
    """All that recall and the three kinds of search give for `query`, in lower case."""
    hits = [
        hit for mode in ("hybrid", "vector", "keyword") for hit in await bank.search(user, query, mode=mode, limit=100)
    ]
    return "\n".join([await handed(bank, query, user), *(hit.text for hit in hits)]).lower()


async def as_current(bank, query, user="ines"):
    """What `by_any_route` gives without marking it as ended or replaced."""
    hits = [
        hit for mode in ("hybrid", "vector", "keyword") for hit in await bank.search(user, query, mode=mode, limit=100)
    ]
    lines = (await handed(bank, query, user)).splitlines()
    unmarked = [line for line in lines if not any(mark in line for mark in PAST)]
    return "\n".join([*unmarked, *(hit.text for hit in hits if hit.status == "active")]).lower()


async def answer(agent, message, session, stream):
    """The text of the agent's reply, streamed or not."""
    if not stream:
        return (await agent.run(message, session=session)).text
    return "".join([update.text async for update in agent.run(message, session=session, stream=True)])
