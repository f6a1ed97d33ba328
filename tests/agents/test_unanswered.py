"""The user's words are stored when a run fails, is cancelled, or gets more of them on its way."""

import asyncio
import gc

import pytest
from agent_framework import AgentSession, Message, MessageInjectionMiddleware, chat_middleware, enqueue_messages, tool

from doubles.fakes import call

from ..marks import on_sqlite
from ..talk import agent_on, answer, exported, session_of

streamed_or_not = pytest.mark.parametrize("stream", [False, True])


async def turns(bank):
    await bank.flush()
    return [turn["text"] for turn in sorted(await exported(bank, "turn"), key=lambda turn: turn["tick"])]


@streamed_or_not
@pytest.mark.parametrize("resent_in", ["the same session", "a new session", "another process"])
async def test_a_message_is_stored_once_however_often_the_model_fails(open_bank, stream, resent_in):
    bank, session = open_bank(), session_of("ines", "t1")
    agent, _ = agent_on(bank, "Hi.", ConnectionError(), ConnectionError(), "Noted.", "I know.")
    await answer(agent, "Hello.", session, stream)
    saved = session.to_dict()
    for _ in range(2):
        with pytest.raises(ConnectionError):
            await answer(agent, "I keep bees.", session, stream)
        assert await turns(bank) == ["Hello.", "Hi.", "I keep bees."]

    if resent_in == "another process":
        session, (agent, _) = AgentSession.from_dict(saved), agent_on(open_bank(), "Noted.", "I know.")
    for _ in range(2):
        session = session_of("ines", "t1") if resent_in == "a new session" else session
        await answer(agent, "I keep bees.", session, stream)

    assert await turns(bank) == ["Hello.", "Hi.", "I keep bees.", "Noted.", "I keep bees.", "I know."]


@streamed_or_not
@pytest.mark.parametrize("during", ["recall", "the model", "a tool"])
async def test_a_cancelled_run_stores_the_message(bank, embedder, stream, during):
    reached = asyncio.Event()

    async def hang(*_, **__):
        reached.set()
        await asyncio.Event().wait()

    async def wait() -> None:
        await hang()

    await bank.remember("ines", "I own a canoe.")
    agent, _ = agent_on(bank, hang if during == "the model" else call("wait"))
    agent.default_options["tools"], embed = [tool(wait)], embedder.get_embeddings
    embedder.get_embeddings = hang if during == "recall" else embed
    running = asyncio.create_task(answer(agent, "I keep bees.", session_of("ines"), stream))
    await reached.wait()
    embedder.get_embeddings = embed

    running.cancel()

    with pytest.raises(asyncio.CancelledError):
        await running
    assert await turns(bank) == ["I keep bees."]


@on_sqlite
async def test_a_host_may_send_it_again_under_a_new_id(bank):
    agent, _ = agent_on(bank, ConnectionError(), "Noted.")
    for id in ("m1", "m2"):
        message = Message("user", ["I keep bees."], message_id=id)
        await asyncio.gather(agent.run(message, session=session_of("ines", "t1")), return_exceptions=True)

    assert await turns(bank) == ["I keep bees.", "Noted."]


@on_sqlite
async def test_a_stream_that_is_dropped_stores_the_message(bank):
    agent, _ = agent_on(bank, "A long reply.")
    async for _ in agent.run("I keep bees.", session=session_of("ines"), stream=True):
        break

    async with asyncio.timeout(10):
        while not await turns(bank):
            gc.collect()
    assert await turns(bank) == ["I keep bees."]


@on_sqlite
@pytest.mark.parametrize("option", [{"record": False}, {"read_only": True}])
async def test_a_failed_run_that_may_not_record_stores_nothing(bank, option):
    agent, _ = agent_on(bank, ConnectionError(), **option)
    with pytest.raises(ConnectionError):
        await agent.run("I keep bees.", session=session_of("ines"))

    assert await turns(bank) == []


@streamed_or_not
@pytest.mark.parametrize("last", ["Booked.", ConnectionError()])
async def test_what_the_user_types_during_a_run_is_recorded_and_what_middleware_adds_is_not(bank, stream, last):
    session = session_of("ines")

    @chat_middleware
    async def retrieve(context, call_next):
        context.messages = [*context.messages, Message("user", ["I am a retrieved document."])]
        await call_next()

    agent, _ = agent_on(bank, call("look"), last)
    agent.middleware = [MessageInjectionMiddleware(), retrieve]
    agent.default_options["tools"] = [tool(lambda: enqueue_messages(session, "I'm vegan."), name="look")]
    enqueue_messages(session, ["For two.", Message("system", ["Be brief."])])

    [reply] = await asyncio.gather(answer(agent, "Book a table.", session, stream), return_exceptions=True)

    assert await turns(bank) == ["Book a table.", "For two.", "I'm vegan.", *[reply] * (last == "Booked.")]


@on_sqlite
async def test_a_password_that_is_typed_during_the_run_that_asks_for_it_is_masked(bank, backend):
    session = session_of("ines")

    def ask(_):
        enqueue_messages(session, "Hunter-7731x")
        return "What is your password?"

    agent, _ = agent_on(bank, ask)
    agent.middleware = [MessageInjectionMiddleware()]
    await agent.run("Sign me in.", session=session)

    assert (await turns(bank))[1] == "[secret]"
