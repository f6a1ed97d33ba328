"""A bank's background work: learning, sweeping, and the writes that wait for the store."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from agent_framework import SupportsChatGetResponse

from .._util import retry, tasks
from ..errors import MemoryProviderError, StoreError, describe
from ..extractors.rule_based import RuleExtractor
from ..guidelines.learner import GuidelineLearner
from ..guidelines.records import agent_key
from ..guidelines.repository import GuidelineRepository
from ..memory.asking import Asker
from ..memory.forgetting import Forgetter
from ..memory.inquiry import Judge
from ..memory.learner import Learner
from ..memory.reindex import reindex, renew_terms
from ..memory.relearning import Relearner
from ..models import Change, Extractor
from ..storage.audit import AuditLog, Caller
from ..storage.filtered import Filtered
from ..storage.jobs import HeldUp, Jobs, Work
from ..storage.lease import Busy
from ..storage.outbox import Outbox
from ..storage.records import TurnPart
from ..storage.transactions import Transactions
from ..stores.protocol import Partition
from . import sweep
from .notifier import Notifier

logger = logging.getLogger(__name__)

SWEEP_SECONDS = 300.0
CLOSE_SECONDS = 30.0


class Background:
    """Runs one bank's background work. Unless it `learns`, it only finishes its own clean-ups and renews keywords.

    Attributes:
        closers: Called last by `close`, for the clients that the bank made itself.
    """

    def __init__(
        self,
        transactions: Transactions,
        extractor: Extractor | None,
        *,
        learns: bool,
        on_change: Callable[[Change], object] | None = None,
    ) -> None:
        self.transactions, self._connection = transactions, transactions.db.connection
        transactions.on_old_terms = self.adopt
        self.notifier = Notifier(on_change)
        self._namespaces = {transactions.db.namespace}
        self.extractor, self.has_extractor, self._learns = extractor or RuleExtractor(), extractor is not None, learns
        self.audit, self.outbox = AuditLog(transactions), Outbox(transactions)
        self.filtered, self._judge = Filtered(), Judge(Asker(self.extractor))
        self.jobs = Jobs(self._do_in_background, transactions.policy.batch_delay)
        self.closers: list[Callable[[], Awaitable[object]]] = []
        self._guideline_learners: dict[tuple[str, str], GuidelineLearner] = {}
        self._sweeping: asyncio.Task[None] | None = None
        self._swept = False

    @property
    def may_relearn(self) -> bool:
        """False if this process learns with word rules. It then leaves what `relearn` queues to one with a model."""
        return not (self._learns and isinstance(self.extractor, RuleExtractor))

    def start(self) -> None:
        self._connection.check_thread()
        if self._learns and (self._sweeping is None or self._sweeping.done()):
            self._sweeping = tasks.spawn(self._sweep_periodically())

    def serving(self, namespace: str) -> Transactions:
        """Give access to a namespace under the bank's policy, and cover it in every sweep from now on."""
        if namespace not in self._namespaces:
            self._namespaces.add(namespace)
            self._swept = False
        return self.transactions.under(self.transactions.policy, namespace)

    def forgetter(self, namespace: str) -> Forgetter:
        return Forgetter(self.serving(namespace), self._judge, self.adopt, self.notifier.notify)

    def learn_guidelines(self, repository: GuidelineRepository, client: SupportsChatGetResponse[Any]) -> None:
        """From now on, also learn from the runs of this playbook's agent."""
        namespace = repository.partition.namespace
        if learner := self._guideline_learners.get(key := (namespace, agent_key(repository.agent_id))):
            learner.client = client
        elif self._learns:
            self._guideline_learners[key] = GuidelineLearner(self.serving(namespace), repository, client)
            self._swept = False  # earlier sweeps skipped its runs

    def expect_turns(self, partition: Partition, parts: Sequence[TurnPart]) -> None:
        if self._learns:
            self.jobs.expect(Work(partition), turns=len(parts), size=sum(len(part.text.encode()) for part in parts))

    def expect_run(self, partition: Partition, agent_id: str) -> None:
        """Schedule a stored run. The wait for a quiet time also gives the app time to report its outcome."""
        if (partition.namespace, key := agent_key(agent_id)) in self._guideline_learners:
            self.jobs.expect(Work(partition, key), turns=1, size=0)

    def adopt(self, partition: Partition) -> None:
        """Start at once on a user's pending turns, clean-up and missing vectors."""
        self.jobs.adopt(Work(partition))

    def expect_leftovers(self) -> None:
        """Make the next `flush` look for work that was stored without being scheduled."""
        self._swept = False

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
                await self.notifier.drain()
                await (_until_stored(self.audit.flush) if patient else self.audit.flush())
        except TimeoutError:
            return False
        return True

    async def flush_for_closing(self) -> None:
        """Wait for the queued writes, which would die with the process. Stored work needs only one try."""
        with suppress(MemoryProviderError):
            await self.flush(CLOSE_SECONDS, patient=False)

    async def close(self) -> None:
        self._connection.check_thread()
        try:
            await self.flush_for_closing()
        finally:
            await tasks.cancel([self._sweeping])
            self._swept = False
            for part in (self.outbox, self.jobs, self.notifier, self.audit, self._connection):
                await part.close()
            for close in self.closers:
                await close()

    async def _do_in_background(self, work: Work) -> None:
        """Do `work`. Why it failed is stored, for `status` in any process."""
        note = partial(self.transactions.note_stall, work.partition, work.agent)
        try:
            with Caller("background").calling():
                await self._do(work)
        except Exception as error:
            if self._learns and not isinstance(error, Busy | StoreError):
                with suppress(MemoryProviderError):
                    await note(describe(error))
            raise
        if self._learns:
            await note(None)

    async def _do(self, work: Work) -> None:
        partition = work.partition
        if work.agent:
            await self._guideline_learners[partition.namespace, work.agent].run(partition)
            return
        transactions = self.serving(partition.namespace)
        await renew_terms(transactions, partition)  # first, if it is known to be due: it needs no model
        forgetter = self.forgetter(partition.namespace)
        await forgetter.settle(partition, asks=False)
        if self._learns:
            arguments = (transactions, self.extractor, partition, self.notifier.notify, self.filtered)
            while await Learner(*arguments, has_extractor=self.has_extractor).run() and self.may_relearn:
                if not await forgetter.settle(partition, asks=True):
                    break  # or the words that wait for its verdict would be passed over
                await Relearner(*arguments, has_extractor=True).run()
        else:
            await transactions.finish_cleanup(partition)
        is_settled = await forgetter.settle(partition, asks=True)
        if self._connection.awaits_tidy(partition):  # other users' work neither waits for a wipe nor fails with it
            await transactions.db.tidy()
        await renew_terms(transactions, partition)
        if self._learns:
            await reindex(transactions, partition)
        if not is_settled:
            raise HeldUp("A deletion waits for the extractor to say what restates it. Its candidates are hidden.")

    def _doable(self, found: Iterable[Work]) -> set[Work]:
        ours = (work for work in found if work.partition.namespace in self._namespaces)
        return {w for w in ours if not w.agent or (w.partition.namespace, w.agent) in self._guideline_learners}

    async def _adopt_leftovers(self) -> set[Work]:
        """Start on what any process left, and return it. This bank's own open batches are left to fill."""
        # One query serves any number of namespaces.
        namespace = self.transactions.db.namespace if len(self._namespaces) == 1 else None
        found = await sweep.unfinished(self.transactions, namespace)
        for work in self._doable(found):
            if work not in self.jobs:
                self.jobs.adopt(work)
        # Set before the next wait, during which a new playbook or namespace may clear it.
        self._swept = namespace is None or len(self._namespaces) == 1
        await sweep.remove_expired(self.transactions, namespace)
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
