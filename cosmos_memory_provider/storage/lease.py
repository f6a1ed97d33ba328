"""Leases, which keep two processes from making the same model call. Commits are safe without one."""

import asyncio
import secrets
from abc import ABC, abstractmethod
from contextlib import suppress
from datetime import datetime, timedelta

from .._util import tasks
from ..errors import StoreError
from ..stores.protocol import Partition
from .head import Head, Lease, Overtaken
from .transactions import Planned, Transactions

TERM = timedelta(seconds=15)


class Busy(Exception):
    """Another learner holds the lease."""


class LeaseKeeper(ABC):
    """Renews a lease until it is released. A subclass says where it is stored, and calls `keep` once it has it."""

    def __init__(self, transactions: Transactions, partition: Partition) -> None:
        self.transactions, self.partition = transactions, partition
        self._renewing: asyncio.Task[None] | None = None

    @property
    def is_held(self) -> bool:
        return self._renewing is not None

    def next_expiry(self) -> datetime:
        return self.transactions.db.now() + TERM

    def keep(self) -> None:
        self._renewing = tasks.spawn(self._renew())

    async def release(self, *, stored: bool = False) -> None:
        """Stop renewing, and clear the lease. With `stored`, another write of the caller's clears it."""
        renewing, self._renewing = self._renewing, None
        await tasks.cancel([renewing])
        if renewing and not stored:
            with suppress(StoreError, Overtaken, TimeoutError):  # it runs out by itself
                async with asyncio.timeout(self.transactions.policy.timeout):
                    await self.store(None)

    @abstractmethod
    async def store(self, until: datetime | None) -> None:
        """Move the end of the lease, or clear it, provided that it is still ours."""

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(TERM.total_seconds() / 2)
            with suppress(StoreError, Overtaken):
                await self.store(self.next_expiry())


class HeadLease(LeaseKeeper):
    """The lease on one user's pending turns, which is stored in their head."""

    def __init__(self, transactions: Transactions, partition: Partition) -> None:
        super().__init__(transactions, partition)
        self._owner = secrets.token_hex(8)

    async def take(self, known: Head) -> Head | None:
        """Hold the lease from now on, or raise `Busy`. If that took a write, returns the head as it was written."""

        async def plan(head: Head) -> Planned[Head | None]:
            if head.lease and not self._owns(head) and head.lease.until > self.transactions.db.now():
                raise Busy
            head.lease = Lease(owner=self._owner, until=self.next_expiry())
            return Planned(head) if head.user_id else Planned(None, None)

        if self.is_held:
            return None
        written = await self.transactions.change(self.partition, plan, known=known)
        self.keep()
        return written

    def leave(self, head: Head) -> None:
        """Clear the lease as part of a change that is being made anyway."""
        if self._owns(head):
            head.lease = None

    async def store(self, until: datetime | None) -> None:
        async def plan(head: Head) -> Planned[None]:
            if not self._owns(head):
                return Planned(None, None)
            head.lease = Lease(owner=self._owner, until=until) if until else None
            return Planned(None)

        await self.transactions.change(self.partition, plan, finish_first=False)

    def _owns(self, head: Head) -> bool:
        return head.lease is not None and head.lease.owner == self._owner
