"""Hiding the words of a memory that is no longer shown. They stay stored, so that it can be restored."""

from datetime import datetime
from typing import Literal, TypeVar, cast

from pydantic import BaseModel

from ..stores.protocol import Where
from ..text.index.signatures import TextSignature
from ..text.index.terms import encode
from ..text.sentences import Span, overlaps
from .records import ALWAYS, Mark, MemoryRecord, Moment, Record, ThreadRecord, TurnPart, id_term

R = TypeVar("R", bound=Record)


class HideRule(BaseModel, extra="allow", frozen=True):
    """Hides or reveals the spans of turns that a memory came from, to match its status.

    Attributes:
        trace: The memory's signature.
        sources: The turns that said it. Replies to them are matched more loosely.
        until: When its words stop being visible.
        before: Hide the user's own words only up to this `order`. Later ones are a new statement.
        expires_at: When the memory itself expires.
    """

    trace: TextSignature
    sources: tuple[str, ...] = ()
    memory: str
    until: Moment | None = None
    confidence: float = 1.0
    before: str = "~"
    expires_at: Moment | None = None

    @classmethod
    def of(cls, memory: MemoryRecord, successor: MemoryRecord | None = None) -> "HideRule":
        return cls(
            trace=TextSignature.of(memory.text, memory.quote, unless=successor.text if successor else ""),
            sources=memory.sources,
            memory=memory.id,
            until=memory.expires_at if memory.status == "active" else ALWAYS,
            confidence=memory.confidence,
            before=successor.order if successor else "~",
            expires_at=memory.expires_at,
        )

    def hides(self, now: datetime, min_confidence: float) -> bool:
        return self.confidence < min_confidence or (self.until is not None and self.until <= now)

    def mark(self, span: Span, *, echo: bool) -> Mark:
        start, end = span
        return Mark(start=start, end=end, memory=self.memory, echo=echo, until=self.until, confidence=self.confidence)

    def spans(self, part: TurnPart) -> list[Span]:
        if part.role == "user":
            return self.trace.spans(part.text, "copy")
        return self.trace.spans(part.text, "reply" if part.reply_to in self.sources else "echo")

    def over(self, part: TurnPart) -> TurnPart:
        others = [mark for mark in part.marks if mark.memory != self.memory]
        visible = {"until": self.until, "confidence": self.confidence}
        own = [m.model_copy(update=visible) for m in part.marks if m.memory == self.memory and not m.echo]
        if (self.until or self.confidence < 1) and (part.role == "assistant" or part.order < self.before):
            # A span that is a memory's source is hidden or shown by that memory only.
            taken = [mark.span for mark in (*others, *own) if mark.memory and not mark.echo]
            copies = [span for span in self.spans(part) if not any(overlaps(span, other) for other in taken)]
            own += (self.mark(span, echo=True) for span in copies)
        return part if {*others, *own} == set(part.marks) else part.replace(marks=(*others, *own))


class Hide(BaseModel, extra="allow"):
    """Updates the marks on turns after a supersession, a quarantine or a restore. The words stay stored."""

    action: Literal["hide"] = "hide"
    veils: list[HideRule]
    threads: list[str] = []

    @property
    def where(self) -> Where:
        terms = {term for rule in self.veils for term in (id_term(rule.memory), *map(encode, rule.trace.terms))}
        return Where(types=(TurnPart.type, ThreadRecord.type), terms=sorted(terms) if len(terms) <= 120 else ())

    def apply(self, record: R) -> R | None:
        if isinstance(record, TurnPart):
            part: TurnPart = record
            for rule in self.veils:
                part = rule.over(part)
            return cast(R, part)
        if isinstance(record, ThreadRecord) and record.text:
            hidden = (rule.trace for rule in self.veils if rule.until == ALWAYS)
            if record.thread_id in self.threads or any(each.spans(record.text, "mention") for each in hidden):
                return cast(R, record.dropped())
        return record

    def summary_over_change(self, summary: ThreadRecord) -> ThreadRecord:
        """Return what is left of the summary of a thread whose marks changed. It may paraphrase those words."""
        return summary.dropped()
