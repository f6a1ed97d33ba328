"""Hiding the words of a memory that is no longer shown. They stay stored, so that it can be restored."""

from collections.abc import Sequence
from datetime import datetime
from heapq import nlargest
from typing import Any, Literal, TypeVar, cast

from pydantic import BaseModel

from ..stores.protocol import Where
from ..text.index.terms import index_terms
from ..text.sentences import Span, clauses, overlaps, phrases, sentences, without
from ..text.signatures import Signature, Survivors, copies, held, names, old_value, prose, specific, topic
from .records import ALWAYS, Mark, MemoryRecord, Moment, Record, ThreadRecord, TurnPart, id_term

R = TypeVar("R", bound=Record)

_MOST_WORDS = 25
_NO_CHANCE = 3  # terms that two sentences seldom share by chance


class HideRule(BaseModel, frozen=True):
    """Hides or reveals the spans of turns that a memory came from, to match its status.

    Attributes:
        sources: The turns that said it, and `threads` where they did.
        words: Its index terms, to find the turns that may repeat it.
        successor: If it was replaced, the terms that only its successor has.
        old_value: Then, the terms by which a mention of what it said is known.
        changed: When that was, and `changed_in` in which turns.
        until: When its words stop being visible.
        before: Hide the user's own words only up to this `order`. Later ones are a new statement.
        expires_at: When the memory itself expires.
        ends: Its `valid_until`, and `topic` the terms that say what ends then.
        tags: Its `app_tags`.
    """

    signature: Signature
    sources: tuple[str, ...] = ()
    threads: tuple[str, ...] = ()
    words: tuple[str, ...] = ()
    author: str | None = None
    successor: frozenset[str] | None = None
    old_value: frozenset[str] = frozenset()
    changed: Moment | None = None
    changed_in: tuple[str, ...] = ()
    memory: str
    until: Moment | None = None
    confidence: float = 1.0
    before: str = "~"
    expires_at: Moment | None = None
    ends: Moment | None = None
    topic: frozenset[str] = frozenset()
    tags: tuple[str, ...] = ()

    @classmethod
    def of(cls, memory: MemoryRecord, survivors: Survivors, successor: MemoryRecord | None = None) -> "HideRule":
        signature = Signature.of(memory.text, memory.quote, survivors, is_survivor=memory.status == "active")
        was_wrong = bool(memory.was_wrong)
        old = old_value(memory.text, successor.text, survivors, is_correction=was_wrong) if successor else ()
        return cls(
            signature=Signature(terms=signature.terms, statements=signature.statements),
            sources=memory.sources,
            threads=memory.thread_ids,
            words=tuple(dict.fromkeys(index_terms(f"{memory.text}\n{memory.quote}")))[:_MOST_WORDS],
            author=memory.author,
            successor=frozenset(specific(successor.text) - held(memory.text)) if successor else None,
            old_value=frozenset(old),
            changed=successor.at if successor else None,
            changed_in=successor.sources if successor else (),
            memory=memory.id,
            until=memory.expires_at if memory.status == "active" else ALWAYS,
            confidence=memory.confidence,
            before=successor.order if successor else "~",
            expires_at=memory.expires_at,
            ends=memory.valid_until,
            topic=topic(memory.text) if memory.valid_until else frozenset(),
            tags=memory.app_tags,
        )

    def hides(self, now: datetime, min_confidence: float) -> bool:
        return self.confidence < min_confidence or (self.until is not None and self.until <= now)

    def mark(self, span: Span, *, echo: bool) -> Mark:
        return Mark(start=span[0], end=span[1], memory=self.memory, echo=echo, **self.fading)

    def echo(self, text: str, span: Span) -> Mark:
        """One shared word is enough to keep a clause from a reader, but not to say that its date has passed."""
        mark, said = self.mark(span, echo=True), text[slice(*span)]
        if not self.ends or names(said) & self.signature.terms:
            return mark
        shares_many = len(set(index_terms(said)).intersection(self.words)) >= min(_NO_CHANCE, len(self.words))
        has_half = 0 < len(self.topic) <= 2 * len(self.topic & held(said))
        return mark if shares_many or has_half else mark.model_copy(update={"ends": None})

    @property
    def fading(self) -> dict[str, Any]:
        """The fields of a `Mark` that follow its memory."""
        return {"until": self.until, "confidence": self.confidence, "ends": self.ends, "tags": self.tags}

    def fades(self) -> bool:
        return bool(self.until or self.ends or self.tags or self.confidence < 1)

    def in_summary(self, summary: str, *, is_source: bool) -> list[Span]:
        """The sentences of a summary that state the memory. An old value is hidden only where it was said."""
        if self.successor is not None and not is_source:
            return []
        return [span for span in sentences(summary) if self._is_stated(summary[slice(*span)])]

    def echoes(self, part: TurnPart, terms: set[str]) -> list[Span]:
        """The words of `part`, which holds `terms`, that repeat the memory: a copy, or in a reply that heard it."""
        if part.role == "user":
            is_theirs = not (self.author and part.author) or self.author == part.author
            return copies(part.text, self.signature.statements) if is_theirs and part.order < self.before else []
        if terms.isdisjoint(self.signature.terms):
            return []
        has_heard = part.handed is None or self.memory in part.handed or part.thread_id in self.threads
        if part.reply_to not in self.sources and (self.successor is not None or not has_heard):
            return []
        spans, words = clauses(part.text), prose(part.text)
        if self.successor is not None:  # it takes as few words as it can
            spans = [phrase for clause in spans for phrase in phrases(part.text, clause)]
        return [span for span in spans if self._is_stated(words[slice(*span)])]

    def notes(self, record: TurnPart | ThreadRecord) -> list[Mark]:
        """Marks for the clauses that mention the old value. A model may do so even after the change."""
        if not self.old_value or not self.old_value <= held(record.text):
            return []
        if isinstance(record, TurnPart):
            is_new = record.role == "user" and record.order >= self.before
            if is_new or record.turn in self.changed_in or record.reply_to in self.changed_in:
                return []
        whole = [span for span in sentences(record.text) if self._has_old_value(record.text[slice(*span)])]
        within = (span for span in clauses(record.text) if any(overlaps(span, sentence) for sentence in whole))
        terms = {span: held(record.text[slice(*span)]) for span in within}
        spans = (span for span, own in terms.items() if own & self.old_value and own.isdisjoint(self.successor or ()))
        return list(map(self._note, spans))

    def likeliest(self, summary: ThreadRecord) -> list[Mark]:
        """A summary of the thread that stated the old value tells it in some words, so mark the likeliest sentence."""
        if not self.changed or summary.at >= self.changed or summary.thread_id not in self.threads:
            return []
        text = summary.text
        shared = {span: len(set(index_terms(text[slice(*span)])).intersection(self.words)) for span in sentences(text)}
        return [self._note(span) for span in nlargest(1, filter(shared.get, shared), key=shared.__getitem__)]

    def _note(self, span: Span) -> Mark:
        return Mark(start=span[0], end=span[1], memory=self.memory, echo=True, outdated=self.changed)

    def _has_old_value(self, sentence: str) -> bool:
        """Plain words may be scattered over a text by chance. Names are not."""
        terms = held(sentence) & self.old_value
        return terms == self.old_value or bool(terms and terms & names(sentence))

    def _is_stated(self, text: str) -> bool:
        terms = held(text)
        return not terms.isdisjoint(self.signature.terms) and terms.isdisjoint(self.successor or ())


def marked(part: TurnPart, rules: Sequence[HideRule]) -> TurnPart:
    """Return `part` with its marks brought into line with `rules`. Its text is read once, however many they are."""
    by_memory = {rule.memory: rule for rule in rules}
    marks = [
        mark.model_copy(update=rule.fading) if (rule := by_memory.get(mark.memory or "")) else mark
        for mark in part.marks
        if not (mark.echo and mark.memory in by_memory)
    ]
    fading = [rule for rule in by_memory.values() if rule.fades()]
    # A span that is a memory's source is hidden or shown by that memory only.
    sources, terms = [mark.span for mark in marks if mark.is_source], held(part.text if fading else "")
    for rule in fading:
        echoes = [rule.echo(part.text, span) for span in rule.echoes(part, terms)]
        echoes = [mark for mark in echoes if not any(overlaps(mark.span, source) for source in sources)]
        marks += echoes or (rule.notes(part) if rule.old_value <= terms else [])
    return part if set(marks) == set(part.marks) else part.replace(marks=tuple(marks))


class Hide(BaseModel):
    """Updates the marks on turns after a supersession, a quarantine or a restore. The words stay stored."""

    action: Literal["hide"] = "hide"
    rules: list[HideRule]
    threads: list[str] = []

    @property
    def where(self) -> Where:
        wanted = {term for rule in self.rules for term in (*map(id_term, (rule.memory, *rule.sources)), *rule.words)}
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
            is_own = is_source and (rule.successor is None or summary.thread_id in self.threads)
            spans = rule.in_summary(summary.text, is_source=is_own)
            if is_source and not spans and rule.until == ALWAYS and rule.successor is None:
                return summary.dropped()
            own = [rule.echo(summary.text, span) for span in spans] or rule.notes(summary)
            marks += own or rule.likeliest(summary)
        if not without(summary.text, [mark.span for mark in marks if mark.until == ALWAYS]):
            return summary.dropped()
        return summary if set(marks) == set(summary.marks) else summary.replace(marks=tuple(marks))
