"""The audit log. A change writes its own event; the event for a read is saved with the user's next write."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

from .._util import tasks
from .._util.strings import counted
from ..errors import MemoryProviderError
from ..stores.protocol import Create, Partition
from .head import DeletionFence, Head
from .records import Event, expiry, new_id
from .transactions import Transactions

logger = logging.getLogger(__name__)

RETENTION = timedelta(days=90)
WAIT_SECONDS = 30.0
MOST_WAITING = 10_000
_AT_ONCE = 25


class Caller(NamedTuple):
    """Who reads or changes memory, and for which thread."""

    kind: Literal["agent", "app", "http", "mcp", "command", "console", "pages", "background"]
    thread_id: str | None = None

    @contextmanager
    def calling(self) -> Iterator[None]:
        """Put this caller in the events of whatever is done within."""
        token = _caller.set(self)
        try:
            yield
        finally:
            _caller.reset(token)


_APP = Caller("app")
_caller = ContextVar("caller", default=_APP)


def event(
    action: str, now: datetime, item_ids: Iterable[str] = (), thread_id: str | None = None, **fields: Any
) -> Event:
    kind, own_thread = _caller.get()
    fields |= {"caller": kind, "thread_id": own_thread if kind == "agent" else thread_id}  # a private chat names none
    fields["expires_at"] = expiry(now, RETENTION)
    return Event(id=new_id("a"), action=action, at=now, item_ids=tuple(item_ids), **fields)


class AuditedOwner(NamedTuple):
    """Whose memory was read: the partition, and the user's id or the space's name."""

    partition: Partition
    name: str


class AuditLog:
    """Buffers the events of reads until they can be stored."""

    def __init__(self, transactions: Transactions) -> None:
        self._transactions = transactions
        self._waiting: dict[AuditedOwner, dict[str, tuple[Event, DeletionFence]]] = {}
        self._count = 0
        self._nearly_full = tasks.PerLoop(asyncio.Event)
        self._timer: asyncio.Task[None] | None = None

    def add(
        self,
        owner: AuditedOwner,
        action: str,
        item_ids: Iterable[str],
        fence: DeletionFence,
        thread_id: str | None = None,
        **fields: Any,
    ) -> str:
        """Return the event's id."""
        entry = event(action, self._transactions.db.now(), item_ids, thread_id, **fields)
        if self._count >= MOST_WAITING:
            logger.error("An audit event was lost: %d already wait for the store.", self._count)
            return entry.id
        self._waiting.setdefault(owner, {})[entry.id] = entry, fence
        self._count += 1
        if self._count % (MOST_WAITING // 10) == 0:
            self._nearly_full().set()
        if self._timer is None or self._timer.done():
            self._timer = tasks.spawn(self._flush_periodically())
        return entry.id

    @contextmanager
    def pending_writes(self, owner: AuditedOwner) -> Iterator[Callable[[Head], Sequence[Create]]]:
        """Yield a builder of the writes for some buffered events. They leave the buffer unless the block raises."""
        taken = list(self._waiting.get(owner, {}).values())[:_AT_ONCE]
        yield lambda head: [
            Create((entry.replace(thread_id=None) if fence.is_gone(head, entry.thread_id) else entry).item())
            for entry, fence in taken
            if not fence.erased_since(head)
        ]
        waiting = self._waiting.get(owner, {})
        self._count -= sum(waiting.pop(entry.id, None) is not None for entry, _ in taken)
        if not waiting:
            self._waiting.pop(owner, None)

    async def flush(self, owner: AuditedOwner | None = None) -> None:
        for audited in list(self._waiting) if owner is None else [owner]:
            while audited in self._waiting:
                await self._write(audited)

    async def close(self) -> None:
        await tasks.cancel([self._timer])
        if self._count:
            logger.error(
                "%s lost: the store was down at closing.", counted(self._count, "audit event was", "audit events were")
            )
        self._waiting, self._count = {}, 0

    async def _write(self, owner: AuditedOwner) -> None:
        # A read that found nothing must not create a user, or add anything to an erased one.
        found = any(entry.item_ids for entry, _ in self._waiting[owner].values())
        with self.pending_writes(owner) as writes:
            await self._transactions.create(
                owner.partition,
                owner.name if found else "",
                lambda head: writes(head) if found or head.user_id or not head.erased else [],
            )

    async def _flush_periodically(self) -> None:
        while self._waiting:
            await tasks.pause(WAIT_SECONDS, self._nearly_full())
            try:
                await self.flush()
            except MemoryProviderError as error:
                logger.warning("Audit events wait for the store: %s", error)
