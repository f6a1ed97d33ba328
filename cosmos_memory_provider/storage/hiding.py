"""Hiding the words of a memory that is no longer shown. They stay stored, so that it can be restored."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, TypeVar, cast

from pydantic import BaseModel

from ..stores.protocol import Where
from ..text.index.signatures import Reach, TextSignature
from ..text.index.terms import encode, terms
from ..text.sentences import Span, clauses, overlaps, phrases, sentences, without
from .records import ALWAYS, Mark, MemoryRecord, Moment, Record, ThreadRecord, TurnPart, id_term

R = TypeVar("R", bound=Record)


class HideRule(BaseModel, frozen=True):
    """Hides or reveals the spans of turns that a memory came from, to match its status.

    Attributes:
        sources: The turns that said it. Replies to them are matched more loosely.
        until: When its words stop being visible.
        before: Hide the user's own words only up to this `order`. Later ones are a new statement.
        expires_at: When the memory itself expires.
        ends: Its `valid_until`.
        tags: Its `app_tags`.
    """

    signature: TextSignature
    sources: tuple[str, ...] = ()
    memory: str
    until: Moment | None = None
    confidence: float = 1.0
    before: str = "~"
    expires_at: Moment | None = None
    ends: Moment | None = None
    tags: tuple[str, ...] = ()

    @classmethod
    def of(cls, memory: MemoryRecord, successor: MemoryRecord | None = None) -> "HideRule":
        return cls(
            signature=TextSignature.of(memory.text, memory.quote, unless=successor.text if successor else ""),
            sources=memory.sources,
            memory=memory.id,
            until=memory.expires_at if memory.status == "active" else ALWAYS,
            confidence=memory.confidence,
            before=successor.order if successor else "~",
            expires_at=memory.expires_at,
            ends=memory.valid_until,
            tags=memory.app_tags,
        )

    def hides(self, now: datetime, min_confidence: float) -> bool:
        return self.confidence < min_confidence or (self.until is not None and self.until <= now)

    def mark(self, span: Span, *, echo: bool) -> Mark:
        return Mark(start=span[0], end=span[1], memory=self.memory, echo=echo, **self.fading)

    @property
    def fading(self) -> dict[str, Any]:
        """The fields of a `Mark` that follow its memory."""
        return {"until": self.until, "confidence": self.confidence, "ends": self.ends, "tags": self.tags}

    @property
    def is_supersession(self) -> bool:
        return self.until == ALWAYS and bool(self.signature.successor)

    def fades(self) -> bool:
        return bool(self.until or self.ends or self.tags or self.confidence < 1)

    def in_summary(self, summary: str, *, loosely: bool) -> list[Span]:
        """The sentences of `summary` that mention the memory or, `loosely`, share a word with it."""
        found = [
            *self.signature.spans(summary, "mention"),
            *(self.signature.spans(summary, "reply") if loosely else ()),
        ]
        return [sentence for sentence in sentences(summary) if any(overlaps(sentence, span) for span in found)]

    def copies(self, part: TurnPart, clause: Span) -> list[Span]:
        """Find the words of one clause that repeat the memory. What was only superseded takes as few as it can."""
        reach: Reach = "copy" if part.role == "user" else "reply" if part.reply_to in self.sources else "echo"
        if not self.signature.spans(part.text[slice(*clause)], reach):
            return []
        pieces = phrases(part.text, clause) if self.is_supersession else []
        if not any(self.signature.spans(part.text[slice(*piece)], reach) for piece in pieces):
            return [clause]
        return [piece for piece in pieces if self.signature.spans(part.text[slice(*piece)], "reply")]


def marked(part: TurnPart, rules: Sequence[HideRule]) -> TurnPart:
    """Return `part` with its marks brought into line with `rules`. Its text is read once, however many they are."""
    by_memory = {rule.memory: rule for rule in rules}
    marks = [
        mark.model_copy(update=rule.fading) if (rule := by_memory.get(mark.memory or "")) else mark
        for mark in part.marks
        if not (mark.echo and mark.memory in by_memory)
    ]
    fading = [rule for rule in by_memory.values() if rule.fades() and (part.role != "user" or part.order < rule.before)]
    # A span that is a memory's source is hidden or shown by that memory only.
    sources = [mark.span for mark in marks if mark.memory and not mark.echo]
    for clause in clauses(part.text) if fading else ():
        taken = [span for span in sources if overlaps(span, clause)]
        if any(start <= clause[0] and clause[1] <= end for start, end in taken):
            continue
        words = set(terms(part.text[slice(*clause)]))
        for rule in (rule for rule in fading if not words.isdisjoint(rule.signature.terms)):
            copies = (span for span in rule.copies(part, clause) if not any(overlaps(span, source) for source in taken))
            marks += (rule.mark(span, echo=True) for span in copies)
    return part if set(marks) == set(part.marks) else part.replace(marks=tuple(marks))


class Hide(BaseModel):
    """Updates the marks on turns after a supersession, a quarantine or a restore. The words stay stored."""

    action: Literal["hide"] = "hide"
    rules: list[HideRule]
    threads: list[str] = []

    @property
    def where(self) -> Where:
        wanted = {term for rule in self.rules for term in (id_term(rule.memory), *map(encode, rule.signature.terms))}
        return Where(types=(TurnPart.type, ThreadRecord.type), terms=sorted(wanted) if len(wanted) <= 120 else ())

    def apply(self, record: R) -> R | None:
        if isinstance(record, TurnPart):
            return cast(R, marked(record, self.rules))
        if isinstance(record, ThreadRecord) and record.text:
            return cast(R, self._summary(record, is_source=record.thread_id in self.threads))
        return record

    def summary_over_change(self, summary: ThreadRecord) -> ThreadRecord:
        """Return what is left of the summary of a thread whose marks changed. It may paraphrase those words."""
        return self._summary(summary, is_source=True)

    def _summary(self, summary: ThreadRecord, *, is_source: bool) -> ThreadRecord:
        """Mark the sentences that rest on each memory. If none shows one that was taken back, any may, so all go."""
        memories = {rule.memory for rule in self.rules}
        marks = [mark for mark in summary.marks if mark.memory not in memories]
        for rule in filter(HideRule.fades, self.rules):
            spans = rule.in_summary(summary.text, loosely=is_source)
            if is_source and not spans and rule.until == ALWAYS and not rule.is_supersession:
                return summary.dropped()
            marks += (rule.mark(span, echo=True) for span in spans)
        if not without(summary.text, [mark.span for mark in marks if mark.until == ALWAYS]):
            return summary.dropped()
        return summary if set(marks) == set(summary.marks) else summary.replace(marks=tuple(marks))
