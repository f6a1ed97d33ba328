"""`DurableHistoryProvider`: the framework's history, kept in a bank."""

import asyncio
import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from agent_framework import AgentSession, CompactionProvider, HistoryProvider, Message, SessionContext, SupportsAgentRun

from .._util import checks, tasks
from ..bank import MemoryBank, engine_of
from ..guards.apply import masked_dialogue
from ..sessions.history import History, Past, Prepared, Unsaved, mask
from ..sessions.message_text import Stored
from ..storage.head import DeletionFence
from ..text.framing import without_blocks
from . import compaction, transcripts
from .messages import ends_asking_for_secret
from .runs import Run, Runs, is_paused
from .tools import FORGET
from .transcripts import COMPARED, Line, Replay
from .users import UserId

_LOOK_BACK = 10


@dataclass(slots=True)
class _Run(Run):
    """A run, and the history that it has read.

    Attributes:
        past: None until the history has been read for the coming model call.
        private: The messages of the session's private runs.
        compactor: Compacts the history once the run is stored.
    """

    session_id: str = ""
    agent_name: str | None = None
    input: Sequence[Message] = ()
    past: Past | None = None
    loaded: list[Message] = field(default_factory=list)
    private: list[Unsaved] = field(default_factory=list)
    compactor: CompactionProvider | None = None


class _Waiting(list[Unsaved]):
    """One session's messages that wait to be stored. Only their writes hold it, so a write that is lost frees it."""


# The framework's hooks, which ours build on, tell `get_messages` and `save_messages` nothing of the run.
_current_run: ContextVar[_Run | None] = ContextVar("history_run", default=None)


class DurableHistoryProvider(HistoryProvider):
    """Keeps each session's messages, so that a conversation resumes in any process. List it before other providers.

    Secrets are masked, and `forget`, `forget_thread` and `erase` reach what is kept. The bank stays yours to close.

    Args:
        user_id: As for `CosmosMemoryContextProvider`. Two users never share a history, whatever their session ids.
        max_messages: Load at most this many of the last messages. The window moves in steps of about half that, to
            suit a prompt cache. A tool's result never comes without its call.
        retention: How long each run's messages are kept. None keeps them.
    """

    def __init__(
        self,
        bank: MemoryBank,
        *,
        user_id: UserId = None,
        source_id: str = "cosmos_history",
        max_messages: int | None = None,
        retention: timedelta | None = timedelta(days=90),
    ) -> None:
        super().__init__(checks.identifier("source_id", source_id))
        if max_messages is not None:
            checks.integer("max_messages", max_messages)
        checks.instance("retention", retention, timedelta | None, "a timedelta or None")
        if retention is not None and retention <= timedelta(0):
            raise ValueError("retention must be more than zero; pass None to keep history for ever")
        self._engine = engine_of(bank)
        self._runs = Runs(_Run, self._engine, "history", source_id, user_id)
        self._most, self._retention = max_messages, retention
        self._unsaved: WeakValueDictionary[tuple[str, str], _Waiting] = WeakValueDictionary()
        # A private chat still needs its earlier messages. They last as long as the session object.
        self._private: WeakKeyDictionary[AgentSession, dict[str, list[Unsaved]]] = WeakKeyDictionary()

    async def before_run(
        self, *, agent: SupportsAgentRun, session: AgentSession, context: SessionContext, state: dict[str, Any]
    ) -> None:
        # With per-call persistence, the hooks come once for each model call of a run.
        run = self._runs.started(context) or await self._runs.start(agent, session, context, state)
        self._attach(run, agent, session, context)
        began = time.monotonic()
        loading = context.service_session_id is None  # a service that keeps the conversation has it already
        run.past, run.loaded = await self._read_in_time(run, self._most if loading else 0, may_raise=True), []
        if loading:
            matching = asyncio.to_thread(self._replay, run, run.past, run.input)
            try:
                replay = await asyncio.wait_for(matching, began + self._engine.policy.timeout - time.monotonic())
            except TimeoutError:
                replay = Replay(0, 0)  # only a very long transcript takes so long, and it needs no history
            stored = [Message.from_dict(message) for _, message in compaction.compacted(run.past, replay.start)]
            most = self._most
            if most is not None and len(stored) > most:
                most = transcripts.in_steps(most, run.past.total - len(run.past.messages) + replay.start)
            run.loaded = transcripts.window(stored, most, run.input)
        with _as_current_run(run):
            await super().before_run(agent=agent, session=session, context=context, state=state)

    async def after_run(
        self, *, agent: SupportsAgentRun, session: AgentSession, context: SessionContext, state: dict[str, Any]
    ) -> None:
        save = partial(super().after_run, agent=agent, session=session, context=context, state=state)

        async def store(run: _Run) -> None:
            self._attach(run, agent, session, context)
            run.compactor = None if is_paused(context) else run.compactor
            with _as_current_run(run):
                await save()

        await self._runs.end(agent, session, context, state, store)

    async def get_messages(
        self, session_id: str | None, *, state: dict[str, Any] | None = None, **kwargs: Any
    ) -> list[Message]:
        """Return a session's messages, oldest first. Without a `user_id`, pass `state={"user_id": ...}`."""
        if run := _current_run.get():
            return run.loaded
        run = await self._outside_a_run(session_id, state)
        past = await self._history(run).read(run.fence, self._most)
        return transcripts.window([Message.from_dict(message) for message in past.messages], self._most, ())

    async def save_messages(
        self, session_id: str | None, messages: Sequence[Message], *, state: dict[str, Any] | None = None, **kwargs: Any
    ) -> None:
        """Add `messages`, less any at their start that repeat the stored ones. Raises `StoreError` if it cannot."""
        if run := _current_run.get():
            await self._save_in_time(run, messages)
            return
        for message in messages:
            checks.instance("each of messages", message, Message, "a Message")
        run = await self._outside_a_run(session_id, state)
        past = await self._history(run).read(run.fence, len(messages) + _LOOK_BACK)
        unsaved = Unsaved(past.next_order(), run.fence)
        prepared = await asyncio.to_thread(self._prepare, run, past, messages, messages, unsaved)
        await self._history(run).write(prepared, run.fence)

    def _attach(self, run: _Run, agent: SupportsAgentRun, session: AgentSession, context: SessionContext) -> None:
        run.session_id, run.agent_name, run.input = session.session_id, agent.name, context.input_messages
        run.compactor = compaction.compactor_of(agent, self.source_id)
        if not run.record:
            run.private = self._private.setdefault(session, {}).setdefault(run.engine.address(run.user_id), [])

    async def _save_in_time(self, run: _Run, messages: Sequence[Message]) -> None:
        """Store `messages`, in the background if masking is slow. Until then, this provider's runs are given them."""
        seconds, outbox = self._engine.policy.timeout, self._engine.outbox
        deadline = time.monotonic() + 0.9 * seconds
        past, run.past = run.past or await self._read_in_time(run, 0, may_raise=False), None
        if not run.record:
            run.private.append(Unsaved(past.next_order(), None))
            await asyncio.to_thread(self._find_new, run, past, run.input, messages, run.private[-1])
            return
        key, unsaved = (run.engine.address(run.user_id), run.session_id), Unsaved(past.next_order(), run.fence)
        prepare = partial(self._prepare, run, past, run.input, messages, unsaved)
        preparing = tasks.spawn(asyncio.to_thread(prepare))
        waiting = self._unsaved[key] = self._unsaved.get(key) or _Waiting()
        waiting.append(unsaved)

        async def write() -> None:
            prepared = await (asyncio.to_thread(prepare) if preparing.cancelled() else preparing)  # its loop ended
            await self._history(run).write(prepared, run.fence)
            waiting[:] = (other for other in waiting if other is not unsaved)

        prepared_in_time, _ = await asyncio.wait([preparing], timeout=seconds / 2)
        await outbox.write(write, wait=bool(prepared_in_time))
        if run.compactor and not waiting:
            done = asyncio.Event()
            await outbox.write(partial(self._compact, run, run.compactor, done), wait=False)
            await tasks.pause(deadline - time.monotonic(), done)

    async def _compact(self, run: _Run, compactor: CompactionProvider, done: asyncio.Event) -> None:
        try:
            history, fence = self._history(run), DeletionFence()
            past = await history.read(fence, None, compacted=True)
            if past.messages and (kept := await compaction.compact(past, compactor)) is not None:
                await history.write_compaction(await asyncio.to_thread(self._masked_summaries, kept), past, fence)
        finally:
            done.set()

    def _masked_summaries(self, kept: Sequence[str | Message]) -> list[str | Stored]:
        policy = self._engine.policy
        return [
            entry if isinstance(entry, str) else mask([entry.to_dict()], policy, secret_asked=False)[0]
            for entry in kept
        ]

    async def _outside_a_run(self, session_id: str | None, state: dict[str, Any] | None) -> _Run:
        if not checks.string("session_id", session_id):
            raise ValueError("session_id must not be empty")
        session = AgentSession(session_id=session_id)
        session.state[self.source_id] = state or {}
        run = await self._runs.start(None, session, SessionContext(input_messages=[]), {})
        run.session_id = session.session_id
        return run

    def _history(self, run: _Run) -> History:
        return History(run.engine.transactions, run.user_id, run.session_id, run.thread_id, self._retention)

    async def _read_in_time(self, run: _Run, wanted: int | None, *, may_raise: bool) -> Past:
        at_least = None if wanted is None else wanted + len(run.input) + _LOOK_BACK
        unsaved = [*self._unsaved.get((run.engine.address(run.user_id), run.session_id), ()), *run.private]
        read = partial(self._history(run).read, run.fence, at_least, unsaved, compacted=bool(run.compactor))
        return await self._runs.read(run, read, may_raise=may_raise) or Past()

    def _replay(self, run: _Run, past: Past, sent: Sequence[Message]) -> Replay:
        if not any(message.role == "assistant" or message.message_id for message in sent):
            return Replay(0, len(past.messages))
        stored = [Message.from_dict(message) for message in past.messages]
        old = [Line(m.role, m.text.strip(), m.message_id, at in past.cut) for at, m in enumerate(stored)]
        texts = [without_blocks(message.text)[: 4 * COMPARED] for message in sent]
        # Stored messages are masked, and unsaved ones are not yet.
        unmasked = {line.text[:COMPARED] for line in old}
        masked = masked_dialogue(texts, self._engine.policy)
        texts = [raw if raw.strip()[:COMPARED] in unmasked else text for raw, text in zip(texts, masked, strict=True)]
        new = [Line(m.role, text.strip(), m.message_id) for m, text in zip(sent, texts, strict=True)]
        # In a workflow, what other agents have said since is input too.
        own = (
            at for at, m in enumerate(run.input, 1) if m.role == "assistant" and m.author_name in (None, run.agent_name)
        )
        return transcripts.replay(old, new, max(own, default=0), complete=past.deletions == 0)

    def _find_new(
        self, run: _Run, past: Past, sent: Sequence[Message], messages: Sequence[Message], unsaved: Unsaved
    ) -> int:
        """Give `unsaved` the new ones of `messages`, which begin with `sent`. Returns how many were stored before."""
        end = self._replay(run, past, sent).end
        unsaved.messages = [stored for message in messages[end:] if (stored := _stored(message))]
        return end

    def _prepare(
        self, run: _Run, past: Past, sent: Sequence[Message], messages: Sequence[Message], unsaved: Unsaved
    ) -> Prepared:
        end = self._find_new(run, past, sent, messages, unsaved)
        before = messages[:end] or [Message.from_dict(message) for message in past.messages[-1:]]
        new = mask(unsaved.messages, self._engine.policy, secret_asked=ends_asking_for_secret(before[-1:]))
        about_forgetting = any(content.get("name") == FORGET for message in new for content in message["contents"])
        return self._history(run).prepare(new, unsaved.order, past.total, about_forgetting=about_forgetting)


@contextmanager
def _as_current_run(run: _Run) -> Iterator[None]:
    token = _current_run.set(run)
    try:
        yield
    finally:
        _current_run.reset(token)


def _stored(message: Message) -> Stored | None:
    """`message` as plain JSON, without any recalled block that a host sent back. None if nothing else is in it."""
    stored: Stored = json.loads(json.dumps(message.to_dict(), default=str))
    kept = []
    for content in stored.get("contents", ()):
        if content["type"] != "text" or (text := without_blocks(content["text"])) == content["text"]:
            kept.append(content)
        elif text.strip():
            kept.append(content | {"text": text.strip()})
    return stored | {"contents": kept} if kept else None
