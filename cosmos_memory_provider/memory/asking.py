"""Calling the extractor, and telling from its errors whether the turns, the set-up or an outage is at fault."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import TypeVar, cast

from ..clients.structured import is_refusal
from ..errors import MemoryProviderError, UnusableAnswer, causes, describe, http_status
from ..models import Batch, Doubt, Extraction, Extractor, Memory, Proposal, RestatementFinder, Reviewer, Turn

T = TypeVar("T")

EXTRACT_SECONDS = 300.0
_PERMANENT_ERRORS = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError)  # unlike an outage
_REJECTED = (400, 413, 422)
_REVIEWS = 3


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

    def __init__(self, extractor: Extractor, seconds: float = EXTRACT_SECONDS) -> None:
        self._extractor, self._seconds = extractor, seconds
        self._review_failed = False

    async def extract(self, batch: Batch) -> Extraction:
        answer = await self._ask(lambda: self._extractor.extract(batch))
        if not isinstance(answer, Extraction) or not isinstance(answer.summary or "", str):
            raise Refused("the extractor did not return an Extraction")
        proposals, retractions = list(answer.proposals or ()), list(answer.retractions or ())
        return replace(answer, proposals=proposals, summary=answer.summary or "", retractions=retractions)

    async def review(self, doubts: Sequence[Doubt]) -> Sequence[bool]:
        """A verdict for each doubt. An extractor with no review is the app's own code, and is believed."""
        if not isinstance(reviewer := self._extractor, Reviewer) or not doubts:
            return [True] * len(doubts)
        self._review_failed = True
        try:
            verdicts = await self._verdicts(lambda: reviewer.review(doubts), len(doubts))
        except Refused as error:
            if not (half := len(doubts) // 2):
                raise Refused(f"its review failed, as {error}") from error
            verdicts = [*await self.review(doubts[:half]), *await self.review(doubts[half:])]  # fewer may be easier
        self._review_failed = False
        return verdicts

    @property
    def finds_restatements(self) -> bool:
        return isinstance(self._extractor, RestatementFinder)

    async def restatements(self, memory: Memory, sentences: Sequence[Turn]) -> Sequence[bool]:
        ask = cast("RestatementFinder", self._extractor).restatements
        return await self._verdicts(lambda: ask(memory, sentences), len(sentences))

    async def _verdicts(self, call: Callable[[], Awaitable[Sequence[bool]]], count: int) -> Sequence[bool]:
        for _ in range(_REVIEWS):
            verdicts = await self._ask(call)
            if isinstance(verdicts, Sequence) and list(map(type, verdicts)) == [bool] * count:
                return verdicts
        raise Refused("it did not give True or False for each proposal or sentence")

    async def prove_working(self) -> None:
        """Raise unless the extractor can handle a harmless turn. What fails for every input is no turn's fault."""
        hello = Turn("user", "Hello.", at=datetime.now(UTC))
        try:
            await self.extract(Batch([hello]))
            if self._review_failed:
                await self.review([Doubt(Proposal("Said hello.", quote=hello.text), "adds", [hello])])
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
                is_certain = isinstance(error, ValueError) and not isinstance(error, UnusableAnswer)
                raise Refused(
                    f"the model's answer could not be used: {describe(error)}", is_certain=is_certain
                ) from error
            if status in _REJECTED or is_refusal(error):
                raise Refused(f"the model refused it: {describe(error)}") from error
            if status or any(isinstance(cause, OSError | MemoryProviderError) for cause in causes(error)):
                raise
            raise Failed(f"the extractor raised {describe(error)}") from error
