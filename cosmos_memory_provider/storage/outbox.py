"""Keeping a run from waiting on a store that is down: deadlines, and a bounded queue for its writes."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from typing import TypeVar

from .._util import retry, tasks, telemetry
from ..errors import ConfigurationError, MemoryProviderError, StoreError, describe
from .connection import ABOUT
from .transactions import Transactions

logger = logging.getLogger(__name__)

T = TypeVar("T")
Writing = Callable[[], Awaitable[object]]

MOST_QUEUED = 1000


class Outbox:
    """Bounds what a hook waits for by `Policy.timeout`.

    Once the store has let a deadline pass, hooks stop waiting for it until a probe in the background is answered.
    Reads and writes are probed apart: while SQLite is locked, runs still recall, and their writes are queued.
    """

    def __init__(self, transactions: Transactions) -> None:
        self._transactions = transactions
        self._queue: deque[Writing] = deque()
        self._first_tries: set[asyncio.Task[None]] = set()
        self._overdue: set[asyncio.Task[None]] = set()
        self._retrying: asyncio.Task[None] | None = None
        self._probing: asyncio.Task[None] | None = None
        self._reads_are_down = False
        self._retry_now = tasks.PerLoop(asyncio.Event)
        telemetry.watch("queued_writes", self, len)

    def __len__(self) -> int:
        return len(self._queue) + len(self._overdue)

    @property
    def _is_down(self) -> bool:
        return self._probing is not None and not self._probing.done()

    async def read(self, work: Callable[[], Awaitable[T]]) -> T:
        """Return the result of `work`, or raise `StoreError` at the deadline."""
        if self._is_down and self._reads_are_down:
            raise StoreError("The store has not answered since it last ran out of time.")
        try:
            async with asyncio.timeout(self._transactions.policy.timeout):
                return await work()
        except TimeoutError:
            self._went_down()
            self._reads_are_down = True
            raise StoreError(
                f"The store did not answer within {self._transactions.policy.timeout:g} seconds."
            ) from None

    async def write(self, work: Writing, *, wait: bool = True) -> None:
        """Run `work`, which must be idempotent, now or once the store is back. This never raises."""
        if len(self) >= MOST_QUEUED:
            self._lost(f"{len(self)} already wait for the store")
        elif self._is_down:
            self._enqueue(work)
        else:
            task = tasks.spawn(self._try(work))
            self._first_tries.add(task)
            task.add_done_callback(self._first_tries.discard)
            if wait and not (await asyncio.wait([task], timeout=self._transactions.policy.timeout))[0]:
                logger.warning("The store did not take a write in time. It is kept, and tried in the background.")
                self._overdue.add(task)
                task.add_done_callback(self._overdue.discard)
                self._went_down()

    async def drain(self) -> None:
        """Wait until every write so far is stored."""
        while self._first_tries or self._queue:
            self._retry_now().set()
            await asyncio.wait([*self._first_tries, *([self._retry()] if self._queue else [])], timeout=1)

    async def close(self) -> None:
        for _ in range(len(self._queue) + len(self._first_tries)):
            self._lost("the store was down at closing")
        await tasks.cancel([*self._first_tries, self._retrying, self._probing])
        self._queue.clear()

    async def _try(self, work: Writing) -> None:
        if not await self._attempt(work):
            self._enqueue(work)

    async def _attempt(self, work: Writing) -> bool:
        try:
            await work()
        except StoreError as error:
            logger.warning("A write waits for the store: %s", error)
            return False
        except Exception as error:  # noqa: BLE001  # the reply must not be lost, and trying again would not help
            self._lost(describe(error))
        if self._probing:
            self._probing.cancel()
            self._probing = None
        return True

    def _enqueue(self, work: Writing) -> None:
        self._queue.append(work)
        self._retry()

    def _retry(self) -> asyncio.Task[None]:
        if self._retrying is None or self._retrying.done():
            self._retrying = tasks.spawn(self._retry_all())
        return self._retrying

    async def _retry_all(self) -> None:
        while self._queue:
            async for _ in retry.attempts(most=5, wake=self._retry_now()):
                if await self._attempt(self._queue[0]):
                    break
                self._queue.rotate(-1)  # one user's failing partition must not hold up the rest
            self._queue.popleft()

    def _went_down(self) -> None:
        if not self._is_down:
            self._reads_are_down = False
            self._probing = tasks.spawn(self._probe())

    async def _probe(self) -> None:
        async for _ in retry.attempts(most=1):
            try:
                async with asyncio.timeout(self._transactions.policy.timeout):
                    await self._transactions.head(ABOUT)
                    self._reads_are_down = False
                    await self._transactions.catch_up(ABOUT)  # waits like any write, and stores nothing
            except ConfigurationError:
                return  # let the next run raise this to its caller
            except (TimeoutError, MemoryProviderError):
                continue
            else:
                self._retry_now().set()
                return

    def _lost(self, reason: str) -> None:
        telemetry.count("lost_writes")
        logger.error("A run's write was lost: %s.", reason)
