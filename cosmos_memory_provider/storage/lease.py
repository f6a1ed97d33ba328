"""The learner's lease. It only spares a second process the same model call: commits are safe without it."""

import asyncio
import secrets
from contextlib import suppress
from datetime import timedelta

from .._util import tasks
from ..errors import StoreError
from ..stores.protocol import Partition
from .head import Head, Lease
from .transactions import Change, Transactions

TERM = timedelta(seconds=15)


class Busy(Exception):
    """Another learner holds the lease."""


class LeaseKeeper:
    """One learner's hold on one user, renewed until it is given up."""

    def __init__(self, transactions: Transactions, partition: Partition) -> None:
        self._transactions, self._partition = transactions, partition
        self._owner = secrets.token_hex(8)
        self._renewing: asyncio.Task[None] | None = None

    async def take(self, known: Head) -> Head | None:
        """Hold the lease from now on. If that took a write, returns the head that it was written over."""

        async def plan(head: Head) -> Change[Head | None]:
            now = self._transactions.db.now()
            if head.lease and not self._holds(head) and head.lease.until > now:
                raise Busy
            head.lease = Lease(owner=self._owner, until=now + TERM)
            return Change(head) if head.user_id else Change(None, None)

        if self._renewing is not None:
            return None
        found = await self._transactions.change(self._partition, plan, known=known)
        self._renewing = tasks.spawn(self._renew())
        return found

    def leave(self, head: Head) -> None:
        """Give the lease up as part of a change that is being made anyway."""
        if self._holds(head):
            head.lease = None

    async def end(self, *, left: bool) -> None:
        if self._renewing is None:
            return
        await tasks.cancel([self._renewing])
        if not left:
            with suppress(StoreError, TimeoutError):  # it runs out by itself
                async with asyncio.timeout(self._transactions.policy.timeout):
                    await self._extend(None)

    def _holds(self, head: Head) -> bool:
        return head.lease is not None and head.lease.owner == self._owner

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(TERM.total_seconds() / 2)
            with suppress(StoreError):
                await self._extend(Lease(owner=self._owner, until=self._transactions.db.now() + TERM))

    async def _extend(self, lease: Lease | None) -> None:
        async def plan(head: Head) -> Change[None]:
            if not self._holds(head):
                return Change(None, None)
            head.lease = lease
            return Change(None)

        await self._transactions.change(self._partition, plan, settle=False)
