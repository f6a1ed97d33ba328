"""Going on learning although a content filter refuses some of what the extractor is shown beside the turns."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from .._util.halving import at_fault
from ..clients.structured import is_filtered
from ..models import Batch, Extraction, Extractor, Turn
from ..storage.filtered import Filtered
from .asking import Asker, Refused


class FilteredAsker(Asker):
    """Finds the context that is refused, and asks with the rest, so that the other memories can still be replaced."""

    def __init__(self, extractor: Extractor, seconds: float, filtered: Filtered, user_id: Callable[[], str]) -> None:
        super().__init__(extractor, seconds)
        self._filtered, self._user_id = filtered, user_id

    async def extract(self, batch: Batch) -> Extraction:
        allowed = [text for text in _context(batch) if not self._filtered.refuses(text)]
        try:
            extraction = await super().extract(_with_only(batch, allowed))
        except Refused as error:
            if not is_filtered(error) or not (found := await self._at_fault(batch, allowed)):
                raise
            self._filtered.add(found)
            return await self.extract(batch)
        if batch.known:
            left_out = [memory.id for memory in batch.known if memory.text not in allowed]
            self._filtered.note("Learning", self._user_id(), left_out or None)
        return extraction

    async def _at_fault(self, batch: Batch, texts: Sequence[str]) -> list[str]:
        """Those of `texts` that are refused beside a harmless turn, unless that turn is refused alone."""
        harmless, extract = replace(batch, turns=[Turn("user", "Hello.", at=datetime.now(UTC))]), super().extract

        async def is_refused(some: Sequence[str]) -> bool:
            try:
                await extract(_with_only(harmless, some))
            except Refused as error:
                return is_filtered(error)
            return False

        return [] if not texts or await is_refused([]) else await at_fault(texts, is_refused)


def _context(batch: Batch) -> list[str]:
    known, before = (memory.text for memory in batch.known), (turn.text for turn in batch.before)
    return [text for text in (*known, *before, batch.summary, *batch.subjects) if text]


def _with_only(batch: Batch, texts: Collection[str]) -> Batch:
    return replace(
        batch,
        known=[memory for memory in batch.known if memory.text in texts],
        before=[turn for turn in batch.before if turn.text in texts],
        summary=batch.summary if batch.summary in texts else "",
        subjects={name: words for name, words in batch.subjects.items() if name in texts},
    )
