"""Doing without a kind of query for a while, when the service keeps refusing it."""

import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import TypeVar

from ...errors import StoreError, http_status

logger = logging.getLogger(__name__)

T = TypeVar("T")

PAUSE_SECONDS = 60.0


def is_refusal(error: BaseException) -> bool:
    """Whether the service may lack what was asked of it. The emulator says so with a 500."""
    return http_status(error) in (400, 500)


class Refusals:
    """One refusal may be down to one user's words, so it takes two in a row to pause a kind of query."""

    def __init__(self) -> None:
        self._in_a_row: Counter[str] = Counter()
        self._paused_until: dict[str, float] = {}
        self._warned: set[str] = set()

    async def attempt(self, name: str, query: Callable[[], Awaitable[T]], fallback: Callable[[], Awaitable[T]]) -> T:
        """Return the result of `query`, or of `fallback` if that kind of query is refused or paused."""
        if time.monotonic() < self._paused_until.get(name, 0):
            return await fallback()
        try:
            result = await query()
        except StoreError as error:
            if not is_refusal(error):
                raise
            result = await fallback()  # if this fails too, the kind of query was not the cause
            self._in_a_row[name] += 1
            if self._in_a_row[name] > 1:
                self._paused_until[name] = time.monotonic() + PAUSE_SECONDS
            advice = f"We do without the {name} query while it is refused. Run `cosmos-memory doctor`."
            self.warn_once(name, f"{advice} {error}")
        else:
            del self._in_a_row[name]
        return result

    def warn_once(self, name: str, message: str) -> None:
        if name not in self._warned:
            self._warned.add(name)
            logger.warning(message)
