"""One user's kept records: reads that obey a deletion in progress, and writes that cannot slip past one."""

import asyncio
import random
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import TypeVar

from ..errors import StoreError
from ..storage.head import HEAD_ID, DeletionFence, Head
from ..storage.records import Event, Record, thread_key
from ..storage.transactions import Transactions
from ..storage.visibility import Visibility
from ..stores.protocol import Conflict, Require, Where, Write

R = TypeVar("R", bound=Record)

_ATTEMPTS = 60


class Shelf:
    def __init__(self, transactions: Transactions, user_id: str) -> None:
        self.transactions, self.db, self.user_id = transactions, transactions.db, user_id
        self.partition = transactions.db.user(user_id)

    async def visibility(self, fence: DeletionFence | None = None) -> Visibility:
        head = await self.transactions.head(self.partition)
        if fence:
            fence.saw(head)
        return self.transactions.visibility(head)

    async def read(self, visibility: Visibility, kind: type[R], ids: Sequence[str]) -> list[R]:
        return [
            record for stored in await self.db.read(kind, self.partition, ids) if (record := visibility.current(stored))
        ]

    async def walk(
        self,
        visibility: Visibility,
        kind: type[R],
        tag: str | None = None,
        *,
        page: int = 200,
        descending: bool = False,
    ) -> AsyncIterator[R]:
        where = Where([kind.type], tag=tag)
        async for stored in self.db.walk(kind, self.partition, where, page=page, descending=descending):
            if record := visibility.current(stored):
                yield record

    async def write(self, plan: Callable[[Head], Awaitable[Sequence[Write]]], *, shred: bool = False) -> bool:
        """Commit what `plan` returns, and say whether that was anything.

        Like `Transactions.append`, this leaves the head's version alone. Unlike there, `plan` may read, and is asked
        again after any conflict.
        """
        for attempt in range(_ATTEMPTS):
            head = await self.transactions.finish_cleanup(self.partition, only_deletions=True)
            if not (writes := await plan(head)):
                return False
            named = head.replace(user_id=self.user_id)
            guard = Require(HEAD_ID, {"deletions": head.deletions}) if head.user_id else named.raised()
            try:
                await self.db.commit(self.partition, [guard, *writes], shred=shred)
            except Conflict:
                await asyncio.sleep(random.uniform(0, min(0.25, 0.002 * attempt**2)))
            else:
                return True
        raise StoreError("Too many changes to one user's memory at once. Try again.")

    async def gone(self, head: Head, fence: DeletionFence, thread_id: str | None) -> bool:
        """Whether the user was erased, or this thread forgotten, since `fence` was taken."""
        if fence.erased_since(head):
            return True
        if thread_id is None or not fence.deleted_since(head):
            return False
        # The head only counts deletions. The audit log says what they were of; where it does not, assume the worst.
        since = f"a{int(fence.began * 1e9):016x}"
        expected = None if fence.deletions is None else head.deletions - fence.deletions
        found = 0
        async for event in self.walk(self.transactions.visibility(head), Event, descending=True):
            if found == expected or (expected is None and event.id < since):
                break
            if event.action == "forget_thread" and thread_key(thread_id) in event.item_ids:
                return True
            found += event.action in ("forget", "forget_thread")
        return found < (expected or 1)
