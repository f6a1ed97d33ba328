"""Changes too large for one transaction.

Each is a pure, idempotent function from a record to what it should become (`None` deletes it). While one is in a
user's head, reads apply it to whatever they fetch; `Transactions` applies it to what is stored.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, TypeVar

from pydantic import BaseModel, PrivateAttr

from ..stores.protocol import Where, digest
from ..text.restatements import ELSEWHERE, Context, Matcher, Redaction, Voice
from ..text.sentences import Span, clauses, overlaps, without
from .hiding import Hide
from .records import MemoryRecord, Moment, Record, TurnPart

R = TypeVar("R", bound=Record)


class SubjectLeft(BaseModel, frozen=True):
    """What a deletion leaves of a subject that keeps some memories. `lost_terms` were only in those that go."""

    lost_terms: frozenset[str] = frozenset()
    expires_at: Moment | None = None


class Forget(BaseModel):
    """Deletes items, and cuts their words out of other records.

    Attributes:
        ids: Memories and summaries to delete, and turns (by `TurnPart.turn`) to blank.
        thread: A thread to delete, with the memories that rest on it alone. What the user said elsewhere stays.
        verbatim: The `fingerprint` of each deleted clause. History has no turn ids or marks to find it by.
        spared: For those of them that go only in part, the spans that stay.
        answered: Other turns in which the user restated it. Their replies are treated like those to its sources.
        asked: Turns that stay although they mention it, and so explain the mentions in their replies.
        earlier_questions: The `fingerprint` of what the assistant said about it before the user did.
        unquoted: Memories that stay, but rest on words that go.
        step: The memories that the fields below are about.
        more: Another step follows. Until then its memories stay stored, but no read returns them.
        threads: Threads whose summaries may repeat what is deleted.
        carried: The statements to cut out of other records.
        earlier: What the deleted memories had replaced. Their successors inherit it, for a later `forget`.
        later: What had replaced them.
        subjects: Their subjects, by id. None for one that goes with them.
    """

    action: Literal["forget"] = "forget"
    ids: frozenset[str] = frozenset()
    thread: str | None = None
    verbatim: frozenset[str] = frozenset()
    spared: dict[str, list[Span]] = {}
    answered: frozenset[str] = frozenset()
    asked: frozenset[str] = frozenset()
    earlier_questions: frozenset[str] = frozenset()
    unquoted: frozenset[str] = frozenset()
    step: frozenset[str] = frozenset()
    more: bool = False
    threads: list[str] = []
    carried: list[Redaction] = []
    earlier: dict[str, list[str]] = {}
    later: dict[str, str] = {}
    subjects: dict[str, SubjectLeft | None] = {}
    _matcher: Matcher | None = PrivateAttr(None)

    @property
    def where(self) -> Where:
        return Where()  # everything is read: a deletion does not depend on an index

    @property
    def matcher(self) -> Matcher:
        self._matcher = self._matcher or Matcher(self.carried)
        return self._matcher

    def apply(self, record: R) -> R | None:
        """What reads see of `record`. Unlike its `after`, this also takes the memories of the later steps."""
        return None if isinstance(record, MemoryRecord) and self.takes(record) else record.after(self)

    def takes(self, memory: MemoryRecord) -> bool:
        return memory.id in self.ids or (memory.thread_ids == (self.thread,) and not memory.explicit)

    def takes_thread(self, thread_id: str | None) -> bool:
        return self.thread is not None and self.thread == thread_id

    def spans(self, part: TurnPart) -> list[Span]:
        """The words of `part` that go: the clauses that the deleted memories came from, and restatements."""
        if part.thread_id == self.thread or part.turn in self.ids:
            return [(0, len(part.text))]
        marks = [mark for mark in part.marks if mark.memory in self.ids or mark.memory in self.step]
        sources = [mark.span for mark in marks if not mark.echo]
        if part.role == "user" and self.thread is not None:
            return sources

        def answers(redaction: Redaction) -> bool:
            return part.role != "user" and (part.reply_to in redaction.sources or part.reply_to in self.answered)

        context = Context(part.thread_id, answers, part.reply_to in self.asked)
        found = self._restatements(part.text, part.thread_id, part.role, context)
        if not sources:
            return found
        # A mark may be a few words. The rest of its clause goes too, except for the words of a memory that stays.
        others = [mark.span for mark in part.marks if mark.memory and not mark.echo and mark not in marks]
        kept = [span for span in others if not any(overlaps(span, source) for source in sources)]
        found += (span for span in clauses(part.text) if any(overlaps(span, source) for source in sources))
        return [*sources, *(piece for span in found for piece in outside(part.text, span, kept))]

    def said(self, text: str, thread_id: str | None, voice: Voice, context: Context = ELSEWHERE) -> list[Span]:
        """The words that go from a text that has no marks, such as a message of history."""
        cuts: dict[Span, list[Span]] = {span: [] for span in self._restatements(text, thread_id, voice, context)}
        cuts |= self._verbatim(text, thread_id, voice)
        return [piece for span, kept in cuts.items() for piece in outside(text, span, kept)]

    def context(self, thread_id: str | None, said: Sequence[str]) -> Context:
        """The context of the replies to what the user `said`."""
        restated = (
            {id(redaction) for text in said for redaction in self.matcher.restated(text)}
            if self.thread is None
            else set()
        )
        source = any(self._verbatim(text, thread_id, "user") for text in said)
        left = (without(text, self.said(text, thread_id, "user")) for text in said)
        return Context(
            thread_id,
            lambda redaction: id(redaction) in restated or (source and thread_id in redaction.threads),
            prompted=any(map(self.matcher.mentioned, left)),
        )

    def _restatements(self, text: str, thread_id: str | None, voice: Voice, context: Context) -> list[Span]:
        if voice == "user" and self.thread is not None:
            return []
        spans, earlier = self.matcher.spans(text, voice, context), self.earlier_questions
        return [span for span in spans if fingerprint(thread_id or "", voice, text[slice(*span)]) not in earlier]

    def _verbatim(self, text: str, thread_id: str | None, voice: Voice) -> dict[Span, list[Span]]:
        role = "tool" if voice == "data" else voice
        return {
            (start, end): [(start + a, start + b) for a, b in self.spared.get(key, ())]
            for start, end in (clauses(text) if self.verbatim else [])
            if (key := fingerprint(thread_id or "", role, text[start:end])) in self.verbatim
        }


class Erase(BaseModel):
    """Removes everything. Unless it `shreds`, there was no text, so the store's files need no wiping."""

    action: Literal["erase"] = "erase"
    shreds: bool = True

    @property
    def where(self) -> Where:
        return Where()

    def apply(self, record: R) -> R | None:
        return None


Cleanup = Hide | Forget | Erase


def fingerprint(thread_id: str, role: str, clause: str) -> str:
    return digest(thread_id, role, clause)[:16]


def outside(text: str, span: Span, others: Sequence[Span]) -> Iterator[Span]:
    """Yield the pieces of `span` that none of `others` covers, without the space before each."""
    start, end = span
    for other in [*sorted(other for other in others if overlaps(span, other)), (end, end)]:
        if piece := text[start : other[0]].lstrip():
            yield other[0] - len(piece), other[0]
        start = max(start, other[1])
