"""The one visibility rule. Whatever reaches a model, by any route, comes through here."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeVar, cast

from ..policy import Policy
from ..stores.protocol import Partition, Where
from ..text.sentences import Span
from .database import PAGE, Database
from .filtering import RecordFilter
from .head import Head
from .hiding import marked
from .records import Mark, Record, State, ThreadRecord, TurnPart

R = TypeVar("R", bound=Record)


@dataclass(frozen=True, slots=True)
class Visibility:
    """One user's records as they stand at one moment."""

    head: Head
    policy: Policy
    now: datetime
    filter: RecordFilter | None = field(default=None, kw_only=True)

    @property
    def has_excerpts(self) -> bool:
        return not self.policy.topics if self.policy.excerpts is None else self.policy.excerpts

    def current(self, record: R) -> R | None:
        """`record` as it will be after any pending clean-up, or None if it is deleted, expired or filtered out."""
        if record.expired(self.now) or (self.filter and not self.filter.admits(record)):
            return None
        left: R | None = record
        for cleanup in (self.head.cleanup, *(inquiry.withheld for inquiry in self.head.inquiries)):
            left = cleanup.apply(left) if cleanup and left else left
        return left

    def text(self, record: Record) -> str:
        """The words of `record` that may be recalled, which may be none."""
        return current.visible_text(self._hides) if (current := self._seen(record)) else ""

    def marked_words(self, record: TurnPart | ThreadRecord) -> list[tuple[Mark, str]]:
        """Each mark that `record` has now, with its words."""
        current = self._seen(record) if record.marks or self.head.cleanup or record.state == State.PENDING else None
        return [(mark, current.text[slice(*mark.span)]) for mark in current.marks] if current else []

    def _seen(self, record: R) -> R | None:
        current = self.current(record)
        return cast(R, self._marked(current)) if isinstance(current, TurnPart) else current

    def hidden(self, part: TurnPart) -> list[Span]:
        withheld = (span for inquiry in self.head.inquiries for span in inquiry.withheld.spans(part))
        return [*withheld, *(mark.span for mark in self._marked(part).marks if self.hides(mark))]

    def _marked(self, part: TurnPart) -> TurnPart:
        return marked(part, self.head.hide_rules) if part.state == State.PENDING else part

    def hides(self, mark: Mark) -> bool:
        return self._hides(mark.confidence, mark.until)

    def _hides(self, confidence: float, until: datetime | None) -> bool:
        return confidence < self.policy.min_confidence or (until is not None and until <= self.now)


@dataclass(frozen=True, slots=True)
class VisibleRecords(Visibility):
    """Reads one partition's records through `current`, so that a deletion in progress is obeyed."""

    db: Database
    partition: Partition

    async def read(self, kind: type[R], ids: Sequence[str]) -> list[R]:
        return [record for stored in await self.db.read(kind, self.partition, ids) if (record := self.current(stored))]

    async def walk(
        self,
        kind: type[R],
        tag: str | None = None,
        *,
        page: int = PAGE,
        descending: bool = False,
        after: str | None = None,
    ) -> AsyncIterator[R]:
        where = Where([kind.type], tag=tag)
        where = self.filter.narrowed(where) if self.filter else where
        async for stored in self.db.walk(kind, self.partition, where, page=page, descending=descending, after=after):
            if record := self.current(stored):
                yield record
