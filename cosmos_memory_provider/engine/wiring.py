"""The parts behind one `MemoryBank`, wired together, and the life of their background work."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from copy import copy
from typing import Protocol

from .._util import tasks
from ..errors import MemoryProviderError, StoreError
from ..guidelines import records as _guideline_records  # noqa: F401  # `erase` and `export` must know every type
from ..memory.editor import Editor
from ..memory.forgetting import Forgetter
from ..memory.learner import Learner
from ..memory.recorder import Recorder
from ..memory.reindex import reindex
from ..models import Extractor
from ..policy import Policy
from ..preview import records as _preview_records  # noqa: F401
from ..recall.reader import Reader
from ..sessions import records as _kept_records  # noqa: F401
from ..storage.audit import AuditLog
from ..storage.database import Database
from ..storage.head import Head, outdated
from ..storage.jobs import Worker
from ..storage.outbox import Outbox
from ..storage.records import MemoryRecord, State, ThreadRecord, TurnPart
from ..storage.transactions import Transactions
from ..stores.protocol import Partition, Where

logger = logging.getLogger(__name__)

SWEEP_SECONDS = 300.0
CLOSE_SECONDS = 30.0
UNFINISHED = Where([Head.type, TurnPart.type, MemoryRecord.type, ThreadRecord.type], [State.PENDING, State.UNEMBEDDED])


class Companion(Protocol):
    """Other background work on the same bank, which its `flush`, `sweep` and `close` cover too."""

    async def finish(self, *, patient: bool) -> None: ...

    async def adopt(self) -> None: ...

    async def close(self) -> None: ...


class Engine:
    """What the facade, the providers and the other kinds of memory share. None of it is public."""

    def __init__(self, db: Database, extractor: Extractor, policy: Policy, *, learns: bool) -> None:
        self.db, self.extractor, self.policy, self.learns = db, extractor, policy, learns
        self.transactions = Transactions(db, policy)
        self.audit = AuditLog(self.transactions)
        self.outbox = Outbox(self.transactions)
        self.worker = Worker(self._work, policy.batch_delay)
        self.reader = Reader(self.transactions, self.audit)
        self.recorder = Recorder(self.transactions, self.audit, self._on_recorded)
        self.editor = Editor(self.transactions, self.worker.adopt)
        self.forgetter = Forgetter(self.transactions, self.worker.adopt)
        self.companions: list[Companion] = []
        self.closers: list[Callable[[], Awaitable[object]]] = []
        self._sweeping: asyncio.Task[None] | None = None
        self._swept = False

    @property
    def embed_seconds(self) -> float:
        """How much of a hook's time the embedder may take, leaving the rest for a keyword search."""
        return 0.6 * self.policy.timeout

    def under(self, policy: Policy) -> "Engine":
        """The same store and background work, read and recorded under another policy. Closing is left to this one."""
        if policy == self.policy:
            return self
        other, transactions = copy(self), copy(self.transactions)
        other.policy = transactions.policy = policy
        other.transactions, other.reader = transactions, Reader(transactions, self.audit)
        other.recorder = Recorder(transactions, self.audit, self._on_recorded)
        other.start = self.start  # type: ignore[method-assign]  # there is one sweep for the bank
        return other

    def start(self) -> None:
        """Begin sweeping, if this process learns. Every use calls this, so entering a bank is optional."""
        if self.learns and (self._sweeping is None or self._sweeping.done()):
            self._sweeping = tasks.spawn(self._sweep_in_time())

    async def warm(self) -> None:
        """Connect and try the embedder, so that a bad setting shows now and the first run is as quick as the rest."""
        self.start()
        try:
            await self.outbox.read(self.db.store)
            await self.db.vectors.query("memory", None if self.db.vectors.is_local else self.policy.timeout)
        except StoreError as error:
            if self.policy.on_outage == "raise":
                raise
            logger.warning("Starting without the store: %s", error)

    async def sweep(self) -> None:
        if partitions := await self._adopt(all_of_it=True):
            await self.worker.finish(partitions, patient=False)
        for companion in self.companions:
            await companion.finish(patient=False)

    async def flush(self, timeout: float, *, patient: bool = True) -> bool:
        try:
            async with asyncio.timeout(timeout):
                await self.outbox.drain()
                if self.learns and not self._swept and patient:
                    await _until_stored(self._adopt)
                await self.worker.finish(patient=patient)
                for companion in self.companions:
                    await companion.finish(patient=patient)
                await (_until_stored(self.audit.flush) if patient else self.audit.flush())
        except TimeoutError:
            return False
        return True

    async def close(self) -> None:
        try:
            # Queued writes would die with the process, so they are waited for. Stored work needs only one try.
            with suppress(MemoryProviderError):
                await self.flush(CLOSE_SECONDS, patient=False)
        finally:
            await tasks.cancel([self._sweeping])
            self._swept = False
            background = (self.outbox.close, self.worker.close, *(each.close for each in self.companions))
            for close in (*background, self.audit.close, self.db.close, *self.closers):
                await close()

    def _on_recorded(self, partition: Partition, parts: Sequence[TurnPart]) -> None:
        if self.learns:
            self.worker.expect(partition, turns=len(parts), size=sum(len(each.text.encode()) for each in parts))

    async def _work(self, partition: Partition) -> None:
        if self.learns:
            await Learner(self.transactions, self.extractor, partition).run()
        else:
            await self.transactions.finish_cleanup(partition)
        await self.db.tidy()
        if self.learns:
            await reindex(self.transactions, partition)

    async def _adopt(self, *, all_of_it: bool = False) -> set[Partition]:
        """Take on what any process left. Our own open batches are left to fill, unless `all_of_it` is wanted."""
        partitions = {entry.partition async for entry in self.db.find(UNFINISHED)}
        for partition in partitions:
            if all_of_it or partition not in self.worker:
                self.worker.adopt(partition)
        for companion in self.companions:
            await companion.adopt()
        async for entry in self.db.find(outdated(self.db.now())):
            await self.transactions.refresh(entry.partition)
        self._swept = True
        await self.db.tidy()
        return partitions

    async def _sweep_in_time(self) -> None:
        failures = 0
        while True:
            try:
                await self._adopt()
                failures = 0
            except MemoryProviderError as error:
                logger.warning("The sweep failed: %s", error)
                failures += 1
            await asyncio.sleep(
                min(2.0**failures, SWEEP_SECONDS) if 0 < failures < 10 else SWEEP_SECONDS * random.uniform(0.8, 1)
            )


def engine_of(bank: object) -> Engine:
    engine = getattr(bank, "_engine", None)
    if not isinstance(engine, Engine):
        raise TypeError(f"bank must be a MemoryBank, not {type(bank).__name__}")
    return engine


async def _until_stored(work: Callable[[], Awaitable[object]]) -> None:
    failures = 0
    while True:
        try:
            await work()
        except StoreError:
            failures += 1
            await asyncio.sleep(tasks.backoff(failures, most=2))
        else:
            return
