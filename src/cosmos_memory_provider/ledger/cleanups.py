"""Changes too large for one transaction.

Each is a pure, idempotent function from a record to what it should become (`None` deletes it). While one is in a
user's head, reads apply it to whatever they fetch; the ledger applies the same function to what is stored.
"""

from datetime import datetime
from itertools import chain
from typing import Literal, TypeVar, cast

from pydantic import BaseModel

from ..stores.protocol import Where, digest
from ..text.sentences import Span, overlaps, without
from ..text.terms import encode
from ..text.traces import Trace
from .records import ALWAYS, Mark, Moment, Note, Passage, Record, State, Summary, id_term

R = TypeVar("R", bound=Record)


class Carried(BaseModel, extra="allow", frozen=True):
    """How to find the words that carry a statement: its trace, and the turns whose replies may echo it loosely."""

    trace: Trace
    sources: tuple[str, ...] = ()

    def spans(self, passage: Passage) -> list[Span]:
        if passage.role == "user":
            return self.trace.spans(passage.text, "copy")
        return self.trace.spans(passage.text, "reply" if passage.reply_to in self.sources else "echo")


class Veil(Carried, frozen=True):
    """Brings the marks for one memory into line with that memory.

    Attributes:
        until: When its words stop being visible.
        before: The user's own copies count only up to this `order`. After it, they are saying it anew.
        expires_at: When the memory itself expires.
    """

    memory: str
    until: Moment | None = None
    confidence: float = 1.0
    before: str = "~"
    expires_at: Moment | None = None

    @classmethod
    def of(cls, note: Note, successor: Note | None = None) -> "Veil":
        return cls(
            trace=Trace.of(note.text, note.quote, unless=successor.text if successor else ""),
            sources=note.sources,
            memory=note.id,
            until=note.expires_at if note.status == "active" else ALWAYS,
            confidence=note.confidence,
            before=successor.order if successor else "~",
            expires_at=note.expires_at,
        )

    def hides(self, now: datetime, min_confidence: float) -> bool:
        return self.confidence < min_confidence or (self.until is not None and self.until <= now)

    def mark(self, span: Span, *, echo: bool) -> Mark:
        start, end = span
        return Mark(start=start, end=end, memory=self.memory, echo=echo, until=self.until, confidence=self.confidence)

    def over(self, passage: Passage) -> Passage:
        others = [mark for mark in passage.marks if mark.memory != self.memory]
        visible = {"until": self.until, "confidence": self.confidence}
        own = [m.model_copy(update=visible) for m in passage.marks if m.memory == self.memory and not m.echo]
        if (self.until or self.confidence < 1) and (passage.role == "assistant" or passage.order < self.before):
            # Words that another memory rests on answer to that memory alone.
            taken = [mark.span for mark in (*others, *own) if mark.memory and not mark.echo]
            copies = [span for span in self.spans(passage) if not any(overlaps(span, other) for other in taken)]
            own += (self.mark(span, echo=True) for span in copies)
        return passage if {*others, *own} == set(passage.marks) else passage.but(marks=(*others, *own))


class Hide(BaseModel, extra="allow"):
    """Follows a supersession, a quarantine or a restore: the words stay stored, and their marks change."""

    action: Literal["hide"] = "hide"
    veils: list[Veil]
    threads: list[str] = []

    @property
    def where(self) -> Where:
        terms = {term for veil in self.veils for term in (id_term(veil.memory), *map(encode, veil.trace.terms))}
        return Where(types=(Passage.type, Summary.type), terms=sorted(terms) if len(terms) <= 120 else ())

    def apply(self, record: R) -> R | None:
        if isinstance(record, Passage):
            passage: Passage = record
            for veil in self.veils:
                passage = veil.over(passage)
            return cast(R, passage)
        if isinstance(record, Summary) and record.text:
            hidden = (veil.trace for veil in self.veils if veil.until == ALWAYS)
            if record.thread_id in self.threads or any(trace.spans(record.text, "mention") for trace in hidden):
                return cast(R, record.dropped())
        return record


class Forget(BaseModel, extra="allow"):
    """Removes items, and the words that carried them from everything else.

    Attributes:
        ids: Memories and summaries that go, and turns (by `Passage.turn`) that are left blank.
        thread: A thread that goes whole. What the user said in other threads is then left alone.
        threads: Threads whose summaries rest on what goes.
        earlier: What the memories that go had replaced. Their successors inherit it, for a later `forget`.
        verbatim: The `fingerprint` of each clause that goes by id or by mark, for history, which has neither.
    """

    action: Literal["forget"] = "forget"
    ids: frozenset[str] = frozenset()
    thread: str | None = None
    threads: list[str] = []
    carried: list[Carried] = []
    earlier: dict[str, list[str]] = {}
    verbatim: frozenset[str] = frozenset()

    @property
    def where(self) -> Where:
        return Where()  # everything is read: a deletion does not depend on an index

    def apply(self, record: R) -> R | None:
        left: Record | None
        match record:
            case Passage():
                left = self._passage(record)
            case Note():
                left = self._note(record)
            case Summary():
                left = self._summary(record)
            case _:
                left = record.forgetting(self)
        return cast(R | None, left.without_unknown_fields() if left and left != record else left)

    def spans(self, text: str, reach: Literal["copy", "echo", "reply"]) -> list[Span]:
        return [span for each in self.carried for span in each.trace.spans(text, reach)]

    def _passage(self, passage: Passage) -> Passage | None:
        if passage.thread_id == self.thread:
            return None
        if passage.turn in self.ids:
            return blank(passage)
        spans = [mark.span for mark in passage.marks if mark.memory in self.ids]
        if passage.role == "assistant" or self.thread is None:
            spans += (span for each in self.carried for span in each.spans(passage))
        return _cut(passage, spans) if spans else passage

    def _note(self, note: Note) -> Note | None:
        if note.id in self.ids:
            return None
        kept = (self.earlier.get(id, []) if id in self.ids else [id] for id in note.replaces)
        note = note.but(replaces=tuple(dict.fromkeys(chain.from_iterable(kept))))
        if self.thread is not None:
            quote = "" if note.thread_ids[:1] == (self.thread,) else note.quote
            return note.but(quote=quote, thread_ids=tuple(id for id in note.thread_ids if id != self.thread))
        note = note.but(quote=without(note.quote, self.spans(note.quote, "copy")))
        if (text := without(note.text, self.spans(note.text, "copy"))) == note.text:
            return note
        return note.but(text=text, state=_without_vector(note.state)) if text else None

    def _summary(self, summary: Summary) -> Summary | None:
        if summary.thread_id == self.thread:
            return None
        if summary.id in self.ids:
            return summary.but(text="", stale_at=None, rebuild=False, state=State.RESTING)
        stale = summary.text and (summary.thread_id in self.threads or self.spans(summary.text, "echo"))
        return summary.dropped() if stale else summary


class Erase(BaseModel, extra="allow"):
    """Removes everything."""

    action: Literal["erase"] = "erase"

    @property
    def where(self) -> Where:
        return Where()

    def apply(self, record: R) -> R | None:
        return None


Cleanup = Hide | Forget | Erase


def fingerprint(thread_id: str, role: str, clause: str) -> str:
    return digest(thread_id, role, clause)[:16]


def blank(passage: Passage) -> Passage:
    """A passage with no words. It stays so that a replay of its turn is not stored again."""
    return passage.but(text="", author=None, marks=(), rules={}, failure="", state=State.RESTING)


def _cut(passage: Passage, spans: list[Span]) -> Passage:
    gone = {at for start, end in spans for at in range(start, end + (passage.text[end : end + 1] == " "))}
    text, moved = "", []
    for at, character in enumerate(passage.text):
        moved.append(len(text))
        text += "" if at in gone else character
    moved.append(len(text))
    if not text.strip():
        return blank(passage)
    marks = (mark.model_copy(update={"start": moved[mark.start], "end": moved[mark.end]}) for mark in passage.marks)
    kept = tuple(mark for mark in marks if mark.start < mark.end)
    return passage.but(text=text, marks=kept, state=_without_vector(passage.state))


def _without_vector(state: State) -> State:
    return State.UNEMBEDDED if state == State.READY else state
