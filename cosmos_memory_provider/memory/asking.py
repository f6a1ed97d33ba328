"""Calling the extractor, and telling from its errors whether the turns, the set-up or an outage is at fault."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime
from typing import TypeVar, cast

from ..clients.structured import is_refusal
from ..errors import MemoryProviderError, causes, describe, http_status
from ..extractors.chat import ChatExtractor
from ..models import Batch, Doubt, Extraction, Extractor, Reviewer, Turn

logger = logging.getLogger(__name__)

T = TypeVar("T")

_PERMANENT_ERRORS = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError)  # unlike an outage
_REJECTED = (400, 413, 422)


class Refused(Exception):
    """The extractor will never read this batch. The message is safe to store.

    Unless `is_certain`, the fault may lie in the set-up and not in the batch.
    """

    def __init__(self, reason: str, *, is_certain: bool = False) -> None:
        super().__init__(reason)
        self.is_certain = is_certain


class Failed(Exception):
    """The extractor raised an error that does not say whose fault it is, or whether it will pass."""


class TooSlow(TimeoutError):
    """The extractor ran out of time. A slow model may manage a smaller batch."""


class Asker:
    """Gives each call `seconds`, and raises `Refused`, `Failed` or `TooSlow`. The error of an outage passes through."""

    def __init__(self, extractor: Extractor, seconds: float) -> None:
        self._extractor, self._seconds = extractor, seconds

    async def extract(self, batch: Batch) -> Extraction:
        answer = await self._ask(lambda: self._extractor.extract(batch))
        if not isinstance(answer, Extraction) or not isinstance(answer.summary or "", str):
            raise Refused("the extractor did not return an Extraction")
        return Extraction(list(answer.proposals or ()), answer.summary or "", list(answer.retractions or ()))

    async def review(self, doubts: Sequence[Doubt]) -> object:
        """Return whatever the review answers, or None if it never will."""
        try:
            return await self._ask(lambda: cast(Reviewer, self._extractor).review(doubts))
        except Refused as error:
            logger.warning("The word rules settled %d doubts, as %s.", len(doubts), error)
            return None

    async def prove_working(self) -> None:
        """Raise unless the extractor can read a harmless turn. What fails for every input is no turn's fault."""
        try:
            await self.extract(Batch([Turn("user", "Hello.", at=datetime.now(UTC))]))
        except (Refused, Failed) as error:
            raise MemoryProviderError(
                f"Every request to the extractor fails, so turns stay pending. Check its model and settings: {error}"
            ) from error

    async def _ask(self, call: Callable[[], Awaitable[T]]) -> T:
        deadline = asyncio.timeout(self._seconds)
        try:
            async with deadline:
                return await call()
        except Exception as error:
            status = http_status(error)
            if deadline.expired():
                raise TooSlow from error
            if status is None and isinstance(error, _PERMANENT_ERRORS):
                # An app's extractor says by `ValueError` that the batch is at fault. A model may garble everything.
                is_certain = isinstance(error, ValueError) and not isinstance(self._extractor, ChatExtractor)
                raise Refused(
                    f"the model's answer could not be used: {describe(error)}", is_certain=is_certain
                ) from error
            if status in _REJECTED or is_refusal(error):
                raise Refused(f"the model refused it: {describe(error)}") from error
            if status or any(isinstance(cause, OSError | MemoryProviderError) for cause in causes(error)):
                raise
            raise Failed(f"the extractor raised {describe(error)}") from error
