"""Changes too large for one transaction.

Each is a pure, idempotent function from a record to what it should become (`None` deletes it). While one is in a
user's head, reads apply it to whatever they fetch; `Transactions` applies it to what is stored.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, PrivateAttr

from ..stores.protocol import Where
from ..text.sentences import Span, clauses, overlaps, without
from ..text.signatures import copies, held, prose, values
from .hiding import Hide
from .records import MemoryRecord, Moment, Record, State, TurnPart, sortable
from .restatements import Context, Matcher, Redaction, Voice

R = TypeVar("R", bound=Record)

_SHORT_VALUE = 100
_JSON = str.maketrans('"[]{}', "،" * 5)  # each ends a phrase


class SubjectLeft(BaseModel, frozen=True):
    """What a deletion leaves of a subject that keeps some memories. `lost_terms` were only in those that go."""

    lost_terms: frozenset[str] = frozenset()
    expires_at: Moment | None = None


class Forget(BaseModel):
    """Deletes items, and cuts their words out of other records.

    Attributes:
        ids: Memories and summaries to delete, and turns (by `TurnPart.turn`) to blank.
        thread: A thread to delete, with the memories that rest on it alone. What the user said elsewhere stays.
        verbatim: The fingerprint of each clause that goes. History has no turn ids or marks to find it by.
        spared: For those of them that go only in part, the spans that stay.
        kept: The same for clauses that share its words, and are known not to come from them.
        reach: What else goes, beside copies, values and the direct reply. "replies": any clause of a reply that has a
            distinctive term. "all": anyone's. "unread": every reply, for want of the words.
        walked: Every learned turn has been judged, so `reach` is only for the rest.
        since: The `order` before which nobody can have heard it.
        answered: Other turns in which the user said the same. Their replies are direct ones too.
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
    kept: frozenset[str] = frozenset()
    reach: Literal["certain", "replies", "all", "unread"] = "replies"
    walked: bool = False
    since: str = ""
    answered: frozenset[str] = frozenset()
    unquoted: frozenset[str] = frozenset()
    step: frozenset[str] = frozenset()
    more: bool = False
    threads: list[str] = []
    carried: list[Redaction] = []
    earlier: dict[str, list[str]] = {}
    later: dict[str, str] = {}
    subjects: dict[str, SubjectLeft | None] = {}
    _matcher: Matcher | None = PrivateAttr(None)
    _noted: Callable[[str, Voice, Context], None] | None = PrivateAttr(None)

    @property
    def where(self) -> Where:
        return Where()  # everything is read: a deletion does not depend on an index

    @property
    def matcher(self) -> Matcher:
        self._matcher = self._matcher or Matcher(self.carried)
        return self._matcher

    def replace(self, **changes: Any) -> "Forget":
        copy = Forget.model_construct(**dict(self) | changes)
        copy._matcher = None if "carried" in changes else self._matcher
        return copy

    def noting(self, note: Callable[[str, Voice, Context], None]) -> "Forget":
        """This deletion, telling `note` of each clause that it takes by name or by `reach`, in a record of any type."""
        copy = self.replace()
        copy._noted = note
        return copy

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
        answers = part.reply_to in self.matcher.sources or part.reply_to in self.answered
        context = Context(part.thread_id, part.order, answers, author=part.author, part=part.id)
        found = self.said(part.text, part.role, context, is_judged=self.walked and part.state != State.PENDING)
        # A mark may be a few words. The rest of its clause goes too, except for the words of a memory that stays.
        others = [mark.span for mark in part.marks if mark.is_source and mark not in marks]
        kept = [span for span in others if not any(overlaps(span, source) for source in sources)]
        around = [span for span in clauses(part.text) if any(overlaps(span, s) for s in sources)] if sources else []
        found = [span for span in found if not any(overlaps(span, clause) for clause in around)]
        return [*sources, *found, *(piece for span in around for piece in outside(part.text, span, kept))]

    def said(self, text: str, voice: Voice, context: Context, *, is_judged: bool = False) -> list[Span]:
        """The words that go from any text, such as a message of history."""
        matcher, spans = self.matcher, list[Span]()
        if self.reach == "unread" and voice != "user":
            return [(0, len(text))] if text else []
        is_theirs = voice == "user" and self.thread is not None  # then only what is named goes
        unquoted = text.translate(_JSON) if voice == "data" else text
        copied = [] if is_theirs or voice == "assistant" else copies(unquoted, matcher.said_by(context.author))
        has_term = not is_theirs and bool(self.carried) and matcher.shares(text)
        is_prose = voice == "assistant" and self.reach != "all"
        words = prose(text, with_strings=context.answers) if has_term and is_prose else text
        for start, end in clauses(text) if copied or has_term or self.verbatim else ():
            clause, key = text[start:end], context.fingerprint(voice, text[start:end])
            if has_term and not matcher.values.isdisjoint(values(clause)):
                spans.append((start, end))
            elif voice == "user" and context.by_author(clause) in self.kept:
                continue
            elif key in self.spared:
                spans += outside(text, (start, end), [(start + a, start + b) for a, b in self.spared[key]])
            elif has_term and context.answers and matcher.is_answer(words[start:end]):
                spans.append((start, end))
            elif within := [span for span in copied if overlaps(span, (start, end))]:
                spans += within
            elif key in self.verbatim or (has_term and self._reaches(words[start:end], key, voice, context, is_judged)):
                spans.append((start, end))
                if self._noted:
                    self._noted(clause, voice, context)
        return spans

    def context(self, thread_id: str | None, at: datetime, said: Sequence[str]) -> Context:
        """The context of the replies to what the user `said` at that time."""
        context = Context(thread_id, f"{sortable(at)}~")
        certain = self.replace(reach="certain", verbatim=frozenset()) if self._noted else self
        left = [without(text, certain.said(text, "user", context)) for text in said]
        return replace(context, answers=left != list(said), raised=held("\n".join(left)))

    def _reaches(self, clause: str, key: str, voice: Voice, context: Context, is_judged: bool) -> bool:
        if voice == "summary" or self.reach == "all":  # a model wrote a summary from whatever it was shown
            return any(self.matcher.repeated(clause))
        if voice in ("user", "tool") or self.reach == "certain":
            return False
        if is_judged or key in self.kept or context.order < self.since:
            return False
        # A long value is a document that a tool fetched, and not a note about the user.
        return (voice != "data" or len(clause) <= _SHORT_VALUE) and any(self.matcher.repeated(clause, context.raised))


class Inquiry(BaseModel):
    """The clauses that may restate what was deleted, while they wait for the extractor's verdict.

    Attributes:
        statements: What was deleted, with only the fields that the extractor is shown.
        withheld: Takes the candidates, by fingerprint. Reads apply it, and it is never written.
        otherwise: The fingerprints of those that go if no verdict comes.
    """

    id: str
    at: Moment
    statements: list[MemoryRecord]
    withheld: Forget
    otherwise: frozenset[str]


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


def outside(text: str, span: Span, others: Sequence[Span]) -> Iterator[Span]:
    """Yield the pieces of `span` that none of `others` covers, without the space before each."""
    start, end = span
    for other in [*sorted(other for other in others if overlaps(span, other)), (end, end)]:
        if piece := text[start : other[0]].lstrip():
            yield other[0] - len(piece), other[0]
        start = max(start, other[1])
