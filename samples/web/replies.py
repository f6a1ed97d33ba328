"""Answering each message once, however often the browser sends it."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator
from typing import NamedTuple

from agent_framework import Agent, Message

from cosmos_memory_provider import DurableHistoryProvider, DurableSessionStore, MemoryBank, StoreError

logger = logging.getLogger(__name__)


class Sent(NamedTuple):
    """A user's message. The browser makes up `id`, and repeats it when it tries again."""

    user_id: str
    thread: str
    id: str
    text: str


class Reply:
    """A reply that is being written. Any number of requests can follow it from its start."""

    def __init__(self) -> None:
        self._events: list[dict[str, str]] = []
        self._added = asyncio.Event()

    def add(self, **event: str) -> None:
        self._events.append(event)
        self._added.set()

    async def lines(self) -> AsyncIterator[str]:
        """JSON lines: a {"text": ...} for each piece, then one {"outcome": ...}, which chat.js puts into words."""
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

    async def conversation(self, user_id: str, thread: str) -> list[Message]:
        return await self._history.get_messages(thread, state={"user_id": user_id})

    def to(self, sent: Sent) -> Reply:
        if sent not in self._running:
            reply = Reply()
            self._running[sent] = reply, asyncio.create_task(self._write(sent, reply))
        return self._running[sent][0]

    async def close(self) -> None:
        await asyncio.gather(*(task for _, task in self._running.values()))

    async def _write(self, sent: Sent, reply: Reply) -> None:
        try:
            outcome = await self._answer(sent, reply)
        except Exception as error:  # noqa: BLE001  # whatever went wrong, the browser must be told
            logger.error("A reply failed: %s", type(error).__name__)  # its message may quote the user
            outcome = {TimeoutError: "timeout", StoreError: "outage"}.get(type(error), "failed")
        del self._running[sent]
        reply.add(outcome=outcome)

    async def _answer(self, sent: Sent, reply: Reply) -> str:
        if await self._stored(sent):
            return "repeated"
        # The browser names the thread, which is safe: threads are looked up within the signed-in user's own.
        sessions = DurableSessionStore(self._bank, sent.user_id, app_read_only=True)
        session = await sessions.open(sent.thread)
        session.state["cosmos_memory"] = {"user_id": sent.user_id}
        written = ""
        async with asyncio.timeout(self._timeout) as silence:
            message = Message("user", [sent.text], message_id=sent.id)
            async for update in self._agent.run(message, session=session, stream=True):
                silence.reschedule(asyncio.get_running_loop().time() + self._timeout)
                reply.add(text=update.text)
                written += update.text
        try:
            await sessions.set(sent.thread, session)
            return await self._what_became_of(sent, written)
        except StoreError:
            return "queued"  # the bank keeps a run's writes until the store is back

    async def _what_became_of(self, sent: Sent, written: str) -> str:
        for pause in (0, 0.5, 1.5):  # a slow write goes on after the run has returned
            await asyncio.sleep(pause)
            if stored := await self._stored(sent):
                as_written = sent.text in stored[0].text and written.strip() in "".join(m.text for m in stored[1:])
                return "saved" if as_written else "masked"
        # A run stores nothing if the user erases their memory, or deletes this conversation, meanwhile.
        return "queued" if (await self._bank.status()).queued else "dropped"

    async def _stored(self, sent: Sent) -> list[Message]:
        """The stored conversation from `sent` on. Empty if `sent` is not in it."""
        messages = await self.conversation(sent.user_id, sent.thread)
        return next((messages[at:] for at, each in enumerate(messages) if each.message_id == sent.id), [])
