"""Answering each message once, however often the browser sends it."""

import asyncio
import json
import logging
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from itertools import cycle
from typing import Any, NamedTuple

from agent_framework import Agent, AgentSession, ContextProvider, Message, SessionContext
from agent_framework.openai import OpenAIContentFilterException

from cosmos_memory_provider import DurableHistoryProvider, DurableSessionStore, MemoryBank, StoreError

logger = logging.getLogger(__name__)

FAILURES = {TimeoutError: "timeout", StoreError: "outage", OpenAIContentFilterException: "refused"}


class Sent(NamedTuple):
    """A user's message. The browser makes up `id`, and repeats it when it tries again.

    A private chat has no `thread`. Only its page keeps it, and sends the `earlier` messages and replies each time.
    """

    user_id: str
    thread: str | None
    id: str
    text: str
    earlier: tuple[str, ...] = ()


@dataclass
class Exchange:
    """A stored message and its reply, with when and why the model stopped writing."""

    id: str | None
    text: str = ""
    reply: str = ""
    ended_at: float = 0
    finish_reason: str | None = None


class NoteEnding(ContextProvider):
    """Notes when and why a reply ended. List it last, so that it runs before the other providers store the exchange."""

    async def after_run(self, *, context: SessionContext, **_: Any) -> None:
        ending = {"ended_at": time.time(), "finish_reason": context.response and context.response.finish_reason}
        # On the user's message, as a filtered reply may have no message of its own.
        context.input_messages[-1].additional_properties["ending"] = ending


class Reply:
    """A reply that is being written. Any number of requests can follow it from its start."""

    def __init__(self) -> None:
        self._events: list[dict[str, str]] = []
        self._added = asyncio.Event()

    def add(self, **event: str) -> None:
        self._events.append(event)
        self._added.set()

    async def lines(self) -> AsyncIterator[str]:
        """JSON lines: a {"text", "finish_reason"} for each piece, then an {"outcome"}, which chat.js puts in words."""
        seen = 0
        while seen == 0 or "outcome" not in self._events[seen - 1]:
            while seen == len(self._events):
                self._added.clear()
                await self._added.wait()
            yield json.dumps(self._events[seen]) + "\n"
            seen += 1


class Replies:
    """Runs the agent in tasks of their own, so that a reply is finished and stored even if its tab is closed."""

    def __init__(self, agent: Agent, bank: MemoryBank, *, timeout: float) -> None:
        self._agent, self._bank, self._timeout = agent, bank, timeout
        self._history = DurableHistoryProvider(bank)  # reads what the agent's own stores, without `max_messages`
        self._running: dict[Sent, tuple[Reply, asyncio.Task[None]]] = {}

    async def conversation(self, user_id: str, thread: str) -> list[Exchange]:
        exchanges: list[Exchange] = []
        for message in await self._history.get_messages(thread, state={"user_id": user_id}):
            if message.role == "user":
                ending = message.additional_properties.get("ending", {})
                exchanges.append(Exchange(message.message_id, message.text, **ending))
            elif exchanges:
                exchanges[-1].reply += message.text
        return exchanges

    async def last_failure(self, user_id: str, thread: str) -> str | None:
        """Why the thread's last message got no reply, for a user who had left the page."""
        return (await DurableSessionStore(self._bank, user_id).open(thread)).state.get("failure")

    def waiting(self, user_id: str) -> dict[str, Sent]:
        """By thread, the user's messages whose reply is being written. They are not stored yet."""
        return {sent.thread: sent for sent in self._running if sent.user_id == user_id and sent.thread}

    def to(self, sent: Sent) -> Reply:
        if sent not in self._running:
            reply = Reply()
            self._running[sent] = reply, asyncio.create_task(self._write(sent, reply))
        return self._running[sent][0]

    def drop(self, user_id: str, thread: str | None = None) -> None:
        """Stop showing the replies of a deleted thread, or of an erased user. The bank will store nothing of them."""
        for sent in [sent for sent in self._running if sent.user_id == user_id and thread in (None, sent.thread)]:
            reply, task = self._running.pop(sent)
            reply.add(outcome="deleted")
            task.cancel()

    async def close(self) -> None:
        await asyncio.gather(*(task for _, task in self._running.values()))

    async def _write(self, sent: Sent, reply: Reply) -> None:
        try:
            outcome = await self._answer(sent, reply)
        except Exception as error:  # noqa: BLE001  # whatever went wrong, the browser must be told
            logger.error("A reply failed: %s", type(error).__name__)  # its message may quote the user
            outcome = FAILURES.get(type(error), "failed")
        self._running.pop(sent, None)
        reply.add(outcome=outcome)

    async def _answer(self, sent: Sent, reply: Reply) -> str:
        if sent.thread is None:
            session = self._agent.create_session()
            session.state["private"] = True  # the memory provider's `record` reads it
            await self._run(sent, session, reply)
            return "private"
        if await self._stored(sent.thread, sent):
            return "repeated"
        # The browser names the thread, which is safe: threads are looked up within the signed-in user's own.
        sessions = DurableSessionStore(self._bank, sent.user_id)
        session = await sessions.open(sent.thread)
        try:
            written = await self._run(sent, session, reply)
        except Exception as error:
            session.state["failure"] = FAILURES.get(type(error), "failed")
            await sessions.set(sent.thread, session)
            raise
        try:
            session.state.pop("failure", None)
            await sessions.set(sent.thread, session)
            return await self._what_became_of(sent.thread, sent, written)
        except StoreError:
            return "queued"  # the bank keeps a run's writes until the store is back

    async def _run(self, sent: Sent, session: AgentSession, reply: Reply) -> str:
        session.state["cosmos_memory"] = {"user_id": sent.user_id}
        earlier = [Message(role, [text]) for role, text in zip(cycle(["user", "assistant"]), sent.earlier)]
        message = Message("user", [sent.text], message_id=sent.id)
        written = ""
        async with asyncio.timeout(self._timeout) as silence:
            async for update in self._agent.run([*earlier, message], session=session, stream=True):
                silence.reschedule(asyncio.get_running_loop().time() + self._timeout)
                written += update.text
                reply.add(text=update.text, finish_reason=update.finish_reason or "")
        return written

    async def _what_became_of(self, thread: str, sent: Sent, written: str) -> str:
        for pause in (0, 0.5, 1.5):  # a slow write goes on after the run has returned
            await asyncio.sleep(pause)
            if stored := await self._stored(thread, sent):
                return "saved" if sent.text in stored.text and written.strip() in stored.reply else "changed"
        return "queued" if (await self._bank.status()).queued else "deleted"  # by another process

    async def _stored(self, thread: str, sent: Sent) -> Exchange | None:
        exchanges = await self.conversation(sent.user_id, thread)
        return next((exchange for exchange in exchanges if exchange.id == sent.id), None)
