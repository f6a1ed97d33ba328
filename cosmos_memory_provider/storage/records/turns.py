"""Stored turns, and the marks on their words."""

from collections.abc import Sequence
from itertools import accumulate, compress
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, Field

from ...models import Role
from ...stores.protocol import digest
from ...text.index.terms import index_terms
from ...text.sentences import Span, without
from .base import Extent, Hides, Moment, State, TimedText, thread_key

if TYPE_CHECKING:
    from ..cleanups import Forget

LATER_PART = "later"  # the priority of all but the first part of a reply


class Mark(BaseModel, frozen=True):
    """A span of a part that states a `memory`, or that the screen held back. It is hidden from `until` on.

    With `echo`, the span only repeats the memory, and is not its source. From `ends` on, it is shown as past. A filter
    that excludes one of `tags` leaves out the whole record.
    With `outdated`, it only mentions a value that was replaced then, and is shown with a note.
    """

    start: int
    end: int
    memory: str | None = None
    echo: bool = False
    until: Moment | None = None
    confidence: float = 1.0
    ends: Moment | None = None
    outdated: Moment | None = None
    tags: tuple[str, ...] = ()

    @property
    def span(self) -> Span:
        return self.start, self.end

    @property
    def is_source(self) -> bool:
        """Whether a memory came from these words."""
        return bool(self.memory) and not self.echo


class TurnPart(TimedText):
    """A turn, or one part of a long one.

    Attributes:
        utc_offset: Of its speaker's clock, in minutes. It says which day "yesterday" was.
        turn: The same for every part of a turn.
        position: Its place among the thread's parts, once it is learned.
        reply_to: For an assistant's turn, the `turn` that it answers.
        handed: For an assistant's turn, the ids of the items that its run was handed or found, if a provider recorded
            it. A space's is "name:id". `extents` has one for each.
        rules: Until it is learned, where the recording app's policy differs from the default.
        failure: Why it was set aside.
        sentence_vectors: For a user's part, the start, end and packed vector of each statement in it.
    """

    type = "turn"
    origin = "words"
    searched = True

    thread_id: str
    turn: str
    part: int = 0
    role: Role
    author: str | None = None
    utc_offset: int = Field(default=0, gt=-1440, lt=1440)
    position: int | None = None
    reply_to: str | None = None
    handed: tuple[str, ...] | None = None
    extents: tuple[Extent, ...] = ()
    marks: tuple[Mark, ...] = ()
    rules: dict[str, Any] = Field(default_factory=dict)
    failure: str = ""
    sentence_vectors: tuple[tuple[int, int, str], ...] = ()

    @property
    def search_text(self) -> str:
        if self.role == "tool":  # it is evidence for learning, and is never recalled
            return ""
        return f"{self.author}: {self.text}" if self.author and self.text else self.text

    @property
    def seq(self) -> str:
        return f"{self.order}.{self.part:03}"

    @property
    def memory_ids(self) -> list[str]:
        """Of the memories that came from it."""
        return [mark.memory for mark in self.marks if mark.memory and mark.is_source]

    def visible_text(self, hides: Hides) -> str:
        hidden = [mark.span for mark in self.marks if hides(mark.confidence, mark.until)]
        return "" if self.state == State.FAILED else without(self.text, hidden).strip()

    def after(self, forget: "Forget") -> Self | None:
        if forget.takes_thread(self.thread_id):
            return None
        if self.turn in forget.ids:
            return self.blank()
        if not (spans := forget.spans(self)):
            return self
        text, marks = cut(self.text, self.marks, spans)
        return self.with_text(text, marks) if text.strip() else self.blank()

    def for_user(self) -> Self:
        own = [":" not in id for id in self.handed or ()]
        handed = self.handed and tuple(compress(self.handed, own))
        return self.replace(handed=handed, extents=tuple(compress(self.extents, own)))

    def blank(self) -> Self:
        """This part without its words. It stays stored so that a replay of its turn is not stored again."""
        return self.with_text("", ()).replace(author=None, rules={}, failure="")

    def with_text(self, text: str, marks: tuple[Mark, ...]) -> Self:
        """This part after a deletion has cut it. Whatever was computed from the old text is dropped."""
        state = State.UNEMBEDDED if self.state in (State.READY, State.REJECTED) else self.state
        return self.replace(text=text, marks=marks, state=state if text else State.RESTING, sentence_vectors=())

    def _indexed(self) -> dict[str, Any]:
        marked = sorted({id_term(id) for id in (*(mark.memory for mark in self.marks), self.reply_to) if id})
        terms = " ".join([*index_terms(self.search_text), *marked])
        fields = {"tag": thread_key(self.thread_id), "seq": self.seq, "at": self.at.timestamp(), "terms": terms}
        return fields | {"priority": LATER_PART if self.part and self.role == "assistant" else ""}


def cut(text: str, marks: Sequence[Mark], spans: Sequence[Span]) -> tuple[str, tuple[Mark, ...]]:
    """Take `spans` out of `text`, and move its `marks` to match."""
    gone = {at for start, end in spans for at in range(start, end + (text[end : end + 1] == " "))}
    stays = [at not in gone for at in range(len(text))]
    moved = [0, *accumulate(stays)]
    left = (mark.model_copy(update={"start": moved[mark.start], "end": moved[mark.end]}) for mark in marks)
    return "".join(compress(text, stays)), tuple(mark for mark in left if mark.start < mark.end)


def id_term(id: str) -> str:
    """The index term of the parts that carry a memory, or answer a turn. No word gives a term that ends in "k"."""
    return f"{digest(id)[:16]}k"
