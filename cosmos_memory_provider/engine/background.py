"""A bank's background work: learning, sweeping, and the writes that wait for the store."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from agent_framework import SupportsChatGetResponse

from .._util import retry, tasks
from ..errors import MemoryProviderError, StoreError
from ..guidelines.learner import GuidelineLearner
from ..guidelines.records import agent_key
from ..guidelines.repository import GuidelineRepository
from ..memory.learner import Learner
from ..memory.reindex import reindex
from ..models import Extractor
from ..storage.audit import AuditLog
from ..storage.jobs import Jobs, Work
from ..storage.outbox import Outbox
from ..storage.records import TurnPart
from ..storage.transactions import Transactions
from ..stores.protocol import Partition
from . import sweep

logger = logging.getLogger(__name__)

SWEEP_SECONDS = 300.0
CLOSE_SECONDS = 30.0


class Background:
    """Runs one bank's background work. Unless it `learns`, it only finishes the clean-ups that this process began.

    Attributes:
        closers: Called last by `close`, for the clients that the bank made itself.
    """

    def __init__(self, transactions: Transactions, extractor: Extractor, *, learns: bool) -> None:
        self.transactions, self._db = transactions, transactions.db
        self._extractor, self._learns = extractor, learns
        self.audit, self.outbox = AuditLog(transactions), Outbox(transactions)
        self.jobs = Jobs(self._do, transactions.policy.batch_delay)
        self.closers: list[Callable[[], Awaitable[object]]] = []
        self._guideline_learners: dict[str, GuidelineLearner] = {}
        self._sweeping: asyncio.Task[None] | None = None
        self._swept = False

    def start(self) -> None:
        self._db.check_thread()
        if self._learns and (self._sweeping is None or self._sweeping.done()):
            self._sweeping = tasks.spawn(self._sweep_periodically())

    def learn_guidelines(self, repository: GuidelineRepository, client: SupportsChatGetResponse[Any]) -> None:
        """From now on, also learn from the runs of this playbook's agent."""
        if learner := self._guideline_learners.get(key := agent_key(repository.agent_id)):
            learner.client = client
        elif self._learns:
            self._guideline_learners[key] = GuidelineLearner(self.transactions, repository, client)
            self._swept = False  # earlier sweeps skipped its runs

    def expect_turns(self, partition: Partition, parts: Sequence[TurnPart]) -> None:
        if self._learns:
            self.jobs.expect(Work(partition), turns=len(parts), size=sum(len(each.text.encode()) for each in parts))

    def expect_run(self, partition: Partition, agent_id: str) -> None:
        """Schedule a stored run. The wait for a quiet time also gives the app time to report its outcome."""
        if (key := agent_key(agent_id)) in self._guideline_learners:
            self.jobs.expect(Work(partition, key), turns=1, size=0)

    def adopt(self, partition: Partition) -> None:
        """Start at once on a user's pending turns, clean-up and missing vectors."""
        self.jobs.adopt(Work(partition))

    async def try_once(self, found: Iterable[Work]) -> set[Work]:
        """Give each piece of work that this bank can do one try, and return those that need another."""
        ours = self._doable(found)
        for work in ours:
            self.jobs.adopt(work)
        await self.jobs.finish(ours, patient=False)
        return {work for work in ours if work in self.jobs}

    async def sweep(self) -> None:
        await self.try_once(await self._adopt_leftovers())

    async def flush(self, timeout: float, *, patient: bool = True) -> bool:
        """Wait for all the work. Unless `patient`, stored work gets one try. False if time ran out."""
        try:
            async with asyncio.timeout(timeout):
                await self.outbox.drain()
                if self._learns and not self._swept and patient:
                    await _until_stored(self._adopt_leftovers)
                await self.jobs.finish(patient=patient)
                await (_until_stored(self.audit.flush) if patient else self.audit.flush())
        except TimeoutError:
            return False
        return True

    async def close(self) -> None:
        self._db.check_thread()
        try:
            # Queued writes would die with the process, so they are waited for. Stored work needs only one try.
            with suppress(MemoryProviderError):
                await self.flush(CLOSE_SECONDS, patient=False)
        finally:
            await tasks.cancel([self._sweeping])
            self._swept = False
            for close in (self.outbox.close, self.jobs.close, self.audit.close, self._db.close, *self.closers):
                await close()

    async def _do(self, work: Work) -> None:
        if work.agent:
            await self._guideline_learners[work.agent].run(work.partition)
            return
        if self._learns:
            await Learner(self.transactions, self._extractor, work.partition).run()
        else:
            await self.transactions.finish_cleanup(work.partition)
        if self._db.awaits_tidy(work.partition):  # other users' work neither waits for a wipe nor fails with it
            await self._db.tidy()
        if self._learns:
            await reindex(self.transactions, work.partition)

    def _doable(self, found: Iterable[Work]) -> set[Work]:
        return {work for work in found if not work.agent or work.agent in self._guideline_learners}

    async def _adopt_leftovers(self) -> set[Work]:
        """Start on what any process left, and return it. This bank's own open batches are left to fill."""
        found = await sweep.unfinished(self.transactions, self._db.namespace)
        for work in self._doable(found):
            if work not in self.jobs:
                self.jobs.adopt(work)
        self._swept = True  # before the next wait, during which a new playbook may clear it
        await sweep.remove_expired(self.transactions, self._db.namespace)
        return found

    async def _sweep_periodically(self) -> None:
        while True:
            async for _ in retry.attempts(first=2, most=SWEEP_SECONDS):
                try:
                    await self._adopt_leftovers()
                    break
                except MemoryProviderError as error:
                    logger.warning("The sweep failed: %s", error)
            await asyncio.sleep(SWEEP_SECONDS * random.uniform(0.8, 1))


async def _until_stored(work: Callable[[], Awaitable[object]]) -> None:
    async for _ in retry.attempts(most=2):
        with suppress(StoreError):
            await work()
            return
