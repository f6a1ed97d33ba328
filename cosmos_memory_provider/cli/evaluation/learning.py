"""Learning a dataset's exchanges as if they were said on their dates."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from ...bank import MemoryBank, engine_of
from ...errors import MemoryProviderError
from ...models import Turn
from .dataset import Exchange

USER = "user"
_POLL_SECONDS = 2


@dataclass
class Clock:
    now: datetime

    def __call__(self) -> datetime:
        return self.now


async def learn(
    bank: MemoryBank, clock: Clock, exchanges: Sequence[Exchange], *, thread: str = "%Y-%m-%d", patience: float = 20
) -> None:
    """Learn one thread after another, and move `clock`, which must be the bank's, to each one's end.

    Exchanges share a thread if their dates are the same in the format `thread`. Raises `MemoryProviderError` once
    learning has failed for `patience` seconds.
    """
    jobs = engine_of(bank).background.jobs
    for thread_id, group in groupby(exchanges, lambda exchange: exchange.date.strftime(thread)):
        turns, failing = [], 0
        for exchange in group:
            clock.now = exchange.date
            turns += [Turn("user", exchange.user, at=clock.now), Turn("assistant", exchange.assistant, at=clock.now)]
        await bank.record(USER, thread_id, turns)
        while not await bank.flush(_POLL_SECONDS):
            failing = failing + _POLL_SECONDS if jobs.last_error else 0
            if failing > patience:
                raise MemoryProviderError(f"Learning keeps failing: {jobs.last_error}")
