"""Calling the app's `on_change`, so that its errors and its slowness reach neither a run nor the learner."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Sequence

from .._util import tasks
from .._util.strings import counted
from ..errors import describe
from ..memory.outcomes import Outcome
from ..models import Change, Memory, Owner

logger = logging.getLogger(__name__)

MOST_WAITING = 10_000


class Notifier:
    """Delivers changes in order, one at a time. A sync function runs on a thread."""

    def __init__(self, on_change: Callable[[Change], object] | None) -> None:
        self._on_change = on_change
        self._waiting: deque[Change] = deque()
        self._delivering: asyncio.Task[None] | None = None

    def notify(self, owner: Owner, namespace: str, outcomes: Sequence[Outcome]) -> None:
        if self._on_change is None:
            return
        changes = [
            Change(
                action=outcome.action, user_id=owner, namespace=namespace, memory=_shown(outcome), reason=outcome.reason
            )
            for outcome in outcomes
            if outcome.action != "reinforced"
        ]
        if len(self._waiting) >= MOST_WAITING:
            logger.error("%s not reported: %d already wait for on_change.", _lost(len(changes)), MOST_WAITING)
        elif changes:
            self._waiting += changes
            self._deliver()

    async def drain(self) -> None:
        while self._waiting and asyncio.current_task() is not self._delivering:  # `on_change` may itself flush
            await asyncio.wait([self._deliver()])

    async def close(self) -> None:
        await tasks.cancel([self._delivering])
        if self._waiting:
            logger.error("%s not reported: on_change was too slow for closing.", _lost(len(self._waiting)))
        self._waiting.clear()

    def _deliver(self) -> asyncio.Task[None]:
        if self._delivering is None or self._delivering.done():
            self._delivering = tasks.spawn(self._deliver_all())
        return self._delivering

    async def _deliver_all(self) -> None:
        assert self._on_change
        while self._waiting:
            try:
                await tasks.resolved(await asyncio.to_thread(self._on_change, self._waiting[0]))
            except (Exception, asyncio.CancelledError) as error:  # the change is committed, whatever the app does
                if isinstance(error, asyncio.CancelledError) and self._delivering and self._delivering.cancelling():
                    raise
                logger.error("on_change raised %s.", describe(error))
            self._waiting.popleft()


def _shown(outcome: Outcome) -> Memory | None:
    if (memory := outcome.memory) is None:
        return None
    if outcome.action == "forgotten":
        return Memory(id=memory.id, text="", at=memory.at, kind=memory.kind, key=memory.key)
    return memory.public(memory.at)


def _lost(count: int) -> str:
    return counted(count, "change was", "changes were")
