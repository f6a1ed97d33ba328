"""When background work runs: batching, back-off and flushing."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from .._util import retry, tasks, telemetry
from ..errors import ConfigurationError, MemoryProviderError, describe
from ..stores.protocol import Partition
from .lease import Busy

logger = logging.getLogger(__name__)

BATCH_TURNS = 12
BATCH_BYTES = 12_000
AT_ONCE = 8


class HeldUp(MemoryProviderError):
    """Only part of the work failed, so new turns need not wait for its next try."""


class Work(NamedTuple):
    """One user's pending turns and clean-up or, with the key of an `agent`, their pending runs of that agent."""

    partition: Partition
    agent: str = ""


@dataclass(slots=True)
class _Job:
    """The schedule of one `Work`. `turns` counts the open batch, and `taken` the turns of unfinished passes."""

    due: float
    turns: int = 0
    taken: int = 0
    size: int = 0
    again: bool = False
    failures: int = 0
    error: BaseException | None = None
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    task: asyncio.Task[None] | None = None


class Jobs:
    """Calls `do` for each `Work` when it is due, one pass at a time, until a pass succeeds."""

    def __init__(self, do: Callable[[Work], Awaitable[None]], batch_delay: float) -> None:
        self._do, self._batch_delay = do, batch_delay
        self._jobs: dict[Work, _Job] = {}
        self._slots = tasks.PerLoop(lambda: asyncio.Semaphore(AT_ONCE))
        self._waiters = 0
        self._passed = tasks.PerLoop(asyncio.Condition)
        telemetry.watch("backlog", self, lambda me: sum(job.turns + job.taken for job in list(me._jobs.values())))

    def __contains__(self, work: Work) -> bool:
        job = self._jobs.get(work)
        return bool(job and job.task and not job.task.done())

    @property
    def last_error(self) -> str | None:
        return next((describe(job.error) for job in self._jobs.values() if job.error), None)

    def expect(self, work: Work, *, turns: int, size: int) -> None:
        """Schedule newly stored turns. Their batch closes when it is large enough, or after a quiet time."""
        job = self._job(work)
        job.turns, job.size = job.turns + turns, job.size + size
        if not job.failures or isinstance(job.error, HeldUp):
            full = job.turns >= BATCH_TURNS or job.size >= BATCH_BYTES
            self._due(job, 0 if full or self._waiters else self._batch_delay)

    def adopt(self, work: Work) -> None:
        """Schedule `work` to run now."""
        self._due(self._job(work), 0)

    async def finish(self, wanted: Iterable[Work] | None = None, *, patient: bool = True) -> None:
        """Wait until the `wanted` work, or all, is done. If not `patient`, until each has had one more try."""
        jobs = {work: self._jobs[work] for work in (self._jobs if wanted is None else wanted) if work in self._jobs}
        for work, job in jobs.items():
            job.failures = 0
            self.adopt(work)

        def over() -> bool:
            left = [job for work, job in jobs.items() if self._jobs.get(work) is job]
            for job in left:
                if job.failures and isinstance(job.error, ConfigurationError):
                    raise job.error
            return not left if patient else all(job.failures for job in left)

        self._waiters += 1
        try:
            async with self._passed():
                await self._passed().wait_for(over)
        finally:
            self._waiters -= 1

    async def close(self) -> None:
        await tasks.cancel(job.task for job in self._jobs.values())
        self._jobs.clear()

    def _job(self, work: Work) -> _Job:
        job = self._jobs.setdefault(work, _Job(due=0))
        job.again = True
        if job.task is None or job.task.done():
            job.wake, job.task = asyncio.Event(), tasks.spawn(self._run(work, job))
        return job

    def _due(self, job: _Job, seconds: float) -> None:
        job.due = asyncio.get_running_loop().time() + seconds
        job.wake.set()

    async def _run(self, work: Work, job: _Job) -> None:
        while job.again:
            while (wait := job.due - asyncio.get_running_loop().time()) > 0:
                await tasks.pause(wait, job.wake)
            async with self._slots():
                await self._pass(work, job)
            if not job.again:
                del self._jobs[work]
            async with self._passed():
                self._passed().notify_all()
            if self._jobs.get(work) is not job:
                return

    async def _pass(self, work: Work, job: _Job) -> None:
        job.taken += job.turns
        job.turns, job.size, job.again = 0, 0, False
        try:
            await self._do(work)
        except Busy:
            job.again, job.failures, job.error = True, job.failures + 1, None
            self._due(job, retry.delay(job.failures, most=1 if self._waiters else 15))
        except (Exception, asyncio.CancelledError) as error:  # the work is stored, so it is tried again
            if isinstance(error, asyncio.CancelledError) and job.task and job.task.cancelling():
                raise  # any other cancellation is one that the app's extractor or embedder let out
            job.again, job.failures, job.error = True, job.failures + 1, error
            wait = retry.delay(job.failures, most=4 if self._waiters else 300)
            logger.warning("Learning failed, and is tried again in %.1f seconds: %s", wait, describe(error))
            self._due(job, wait)
        else:
            job.taken, job.failures, job.error = 0, 0, None
