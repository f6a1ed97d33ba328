"""Changes too large for one transaction.

Each is a pure, idempotent function from a record to what it should become (`None` deletes it). While one is in a
user's head, reads apply it to whatever they fetch; `Transactions` applies it to what is stored.
"""

from itertools import chain
from typing import Literal, Self, TypeVar, cast

from pydantic import BaseModel

from ..stores.protocol import Where, digest
from ..text.index.signatures import TextSignature
from ..text.sentences import Span, without
from .hiding import Hide
from .records import MemoryRecord, Record, State, ThreadRecord, TurnPart, UnknownRecord

R = TypeVar("R", bound=Record)


class Redaction(BaseModel, extra="allow", frozen=True):
    """Finds a statement in turns by its signature, `trace`. Replies to the `sources` turns are matched more loosely."""

    trace: TextSignature
    sources: tuple[str, ...] = ()

    def spans(self, part: TurnPart) -> list[Span]:
        if part.role == "user":
            return self.trace.spans(part.text, "copy")
        return self.trace.spans(part.text, "reply" if part.reply_to in self.sources else "echo")


class Forget(BaseModel, extra="allow"):
    """Deletes items, and cuts their words out of every other record.

    Attributes:
        ids: Memories and summaries to delete, and turns (by `TurnPart.turn`) to blank.
        thread: A thread to delete whole. What the user said in other threads is then left alone.
        threads: Threads whose summaries may repeat what is deleted.
        carried: The statements to cut out of other records.
        earlier: What the deleted memories had replaced. Their successors inherit it, for a later `forget`.
        verbatim: The `fingerprint` of each deleted clause. History has no turn ids or marks to find it by.
    """

    action: Literal["forget"] = "forget"
    ids: frozenset[str] = frozenset()
    thread: str | None = None
    threads: list[str] = []
    carried: list[Redaction] = []
    earlier: dict[str, list[str]] = {}
    verbatim: frozenset[str] = frozenset()

    @property
    def where(self) -> Where:
        return Where()  # everything is read: a deletion does not depend on an index

    def apply(self, record: R) -> R | None:
        left: Record | None
        match record:
            case TurnPart():
                left = self._part(record)
            case MemoryRecord():
                left = self._memory(record)
            case ThreadRecord():
                left = self._summary(record)
            case ThreadScoped():
                left = record.after(self)
            case UnknownRecord() if self.takes_thread(record.body.get("thread_id")):
                left = None
            case _:
                left = record
        return cast(R | None, left.without_unknown_fields() if left and left != record else left)

    def takes_thread(self, thread_id: str | None) -> bool:
        return self.thread is not None and self.thread == thread_id

    def spans(self, text: str, reach: Literal["copy", "echo", "reply"]) -> list[Span]:
        return [span for each in self.carried for span in each.trace.spans(text, reach)]

    def _part(self, part: TurnPart) -> TurnPart | None:
        if part.thread_id == self.thread:
            return None
        if part.turn in self.ids:
            return blank(part)
        spans = [mark.span for mark in part.marks if mark.memory in self.ids]
        if part.role == "assistant" or self.thread is None:
            spans += (span for each in self.carried for span in each.spans(part))
        return _cut(part, spans) if spans else part

    def _memory(self, memory: MemoryRecord) -> MemoryRecord | None:
        if memory.id in self.ids:
            return None
        kept = (self.earlier.get(id, []) if id in self.ids else [id] for id in memory.replaces)
        memory = memory.replace(replaces=tuple(dict.fromkeys(chain.from_iterable(kept))))
        if self.thread is not None:
            quote = "" if memory.thread_ids[:1] == (self.thread,) else memory.quote
            return memory.replace(quote=quote, thread_ids=tuple(id for id in memory.thread_ids if id != self.thread))
        memory = memory.replace(quote=without(memory.quote, self.spans(memory.quote, "copy")))
        if (text := without(memory.text, self.spans(memory.text, "copy"))) == memory.text:
            return memory
        return memory.replace(text=text, state=_without_vector(memory.state)) if text else None

    def _summary(self, summary: ThreadRecord) -> ThreadRecord | None:
        if summary.thread_id == self.thread:
            return None
        if summary.id in self.ids:
            return summary.replace(text="", stale_at=None, rebuild=False, state=State.RESTING)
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


class ThreadScoped(Record):
    """A record that is deleted with its thread, if it has one. One that holds conversation overrides `after`."""

    thread_id: str | None = None

    def after(self, forget: Forget) -> Self | None:
        """Return what `forget` leaves of this record."""
        return None if forget.takes_thread(self.thread_id) else self


def fingerprint(thread_id: str, role: str, clause: str) -> str:
    return digest(thread_id, role, clause)[:16]


def blank(part: TurnPart) -> TurnPart:
    """Return `part` without its words. It stays stored so that a replay of its turn is not stored again."""
    return part.with_text("", ()).replace(author=None, rules={}, failure="")


def _cut(part: TurnPart, spans: list[Span]) -> TurnPart:
    gone = {at for start, end in spans for at in range(start, end + (part.text[end : end + 1] == " "))}
    text, moved = "", []
    for at, character in enumerate(part.text):
        moved.append(len(text))
        text += "" if at in gone else character
    moved.append(len(text))
    if not text.strip():
        return blank(part)
    marks = (mark.model_copy(update={"start": moved[mark.start], "end": moved[mark.end]}) for mark in part.marks)
    kept = tuple(mark for mark in marks if mark.start < mark.end)
    return part.with_text(text, kept)


def _without_vector(state: State) -> State:
    return State.UNEMBEDDED if state == State.READY else state
