"""Stored memories and threads."""

import json
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import chain
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, field_validator

from ...models import Kind, Memory, MemoryStatus, Role
from ...stores.protocol import Item, Vector, digest
from ...text.index.terms import index_terms
from ...text.quotes import wording
from ...text.sentences import without
from ...text.signatures import values
from ..restatements import Context
from .base import Hides, Moment, Record, State, TimedText, sortable
from .subjects import subject_id, subject_term
from .turns import Mark, cut

if TYPE_CHECKING:
    from ..cleanups import Forget


class MemoryRecord(TimedText):
    """A memory.

    Attributes:
        sources: The latest turns that said it.
        explicit: It was given to `remember` or `correct`, so it does not rest on a thread alone.
        released: Someone took it out of quarantine, so it does not go back.
        restored: Someone made it active again, which `relearn` does not undo.
        has_own_expiry: The app chose its `expires_at`, which `apply_retention` leaves alone.
        source: Whose turn holds its quote.
        author: The name of who said it, if turns have authors, or of the tool that returned it.
        essential: It must never drop out of the profile.
        replaced_at: When the memory that replaced it, or the request that retracted it, was said.
        was_wrong: It was replaced by a correction, so it was never true. None if it is not known.
        corrected_at: When it was given as a correction of an earlier memory.
        by_operator: An operator added it, or gave it as a correction.
        offered_tags: The tags that were on offer when it was classified. None if no extractor made it.
        metadata: The app's JSON, as text, since Cosmos DB would round large integers.
        valid_until: When it stops being true. Its stored `status` stays "active", so ending takes no write.
        paused_by: A value with an end that holds its key for now. Its stored `status` stays "active", so that it
            returns at `paused_until` with no write.
        said_before: The last few other days on which it was said.
        uncompared: Set only in an export: its `Comparison` was still pending.
    """

    type = "memory"
    origin = "words"
    searched = True

    kind: Kind = "fact"
    status: MemoryStatus = "active"
    confidence: float = Field(default=1.0, ge=0, le=1)
    quote: str = ""
    pinned: bool = False
    mentions: int = 1
    thread_ids: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    replaces: tuple[str, ...] = ()
    replaced_by: str | None = None
    explicit: bool = False
    released: bool = False
    restored: bool = False
    has_own_expiry: bool = False
    source: Role = "user"
    author: str | None = None
    essential: bool = False
    replaced_at: Moment | None = None
    was_wrong: bool | None = None
    corrected_at: Moment | None = None
    by_operator: bool = False
    offered_tags: tuple[str, ...] | None = None
    key: str | None = None
    metadata: str | None = None
    subjects: tuple[str, ...] = ()
    core: bool | None = None
    valid_until: Moment | None = None
    paused_by: str | None = None
    paused_until: Moment | None = None
    said_before: tuple[Moment, ...] = ()
    uncompared: bool = False

    @field_validator("status")
    @classmethod
    def _is_stored(cls, status: MemoryStatus) -> MemoryStatus:
        return "active" if status == "ended" else status

    @field_validator("metadata")
    @classmethod
    def _is_an_object(cls, text: str | None) -> str | None:
        if text is not None and not isinstance(json.loads(text), dict):
            raise ValueError("is not a JSON object")
        return text

    @property
    def is_lasting(self) -> bool:
        """Whether it is a fact or a standing instruction, with no end."""
        return not self.is_episode and self.valid_until is None

    @property
    def is_episode(self) -> bool:
        return self.kind not in ("fact", "procedural")

    @property
    def own_expiry(self) -> datetime | None:
        return self.expires_at if self.has_own_expiry else None

    @property
    def subject_ids(self) -> list[str]:
        return list(map(subject_id, self.subjects))

    def filed(self, subjects: Iterable[str]) -> Self:
        """This memory under `subjects` instead, each once."""
        names = {subject_id(name): name for name in reversed(list(subjects))}
        return self.replace(subjects=tuple(reversed(names.values())))

    def status_at(self, now: datetime) -> MemoryStatus:
        if self.is_paused(now):
            return "superseded"
        return "ended" if self.status == "active" and self.valid_until and self.valid_until <= now else self.status

    def is_paused(self, now: datetime) -> bool:
        return self.status == "active" and self.paused_until is not None and self.paused_until > now

    def as_history(self, now: datetime) -> Self:
        """While it is paused, this memory as if it were superseded."""
        replaced = self.unpaused().replace(status="superseded", replaced_by=self.paused_by, was_wrong=False)
        return replaced if self.is_paused(now) else self

    def unpaused(self) -> Self:
        return self.replace(paused_by=None, paused_until=None)

    @property
    def is_app_key(self) -> bool:
        """Whether it is the value that the app set for a key. Nothing that is learned may change it."""
        return bool(self.key) and self.explicit

    @property
    def is_from_app(self) -> bool:
        """Whether the app gave it, and so answers for its tags. A correction of a learned memory does not count."""
        return self.explicit and self.offered_tags is None

    @property
    def app_tags(self) -> tuple[str, ...]:
        """Its tags that no extractor assigns. Only these can tell a filter to leave out the words that state it."""
        return tuple(tag for tag in self.tags if tag not in (self.offered_tags or ()))

    def as_update_of(self, old: "MemoryRecord") -> Self:
        """This memory with the tags that the app gave `old`, unless the app answers for its own."""
        return self if self.is_from_app else self.replace(tags=tuple(dict.fromkeys((*self.tags, *old.app_tags))))

    @property
    def search_text(self) -> str:
        return self.text

    @property
    def priority(self) -> str:
        """The sort key for the profile, highest first; empty if it does not belong there."""
        is_standing = self.pinned or self.essential or self.kind == "procedural" or (self.key and not self.is_episode)
        is_who_they_are = self.core or (self.is_lasting and self.core is None)
        if self.status != "active" or self.source != "user" or not (is_standing or is_who_they_are):
            return ""
        rank = 2 if self.essential else int(self.kind == "procedural")
        mentions = 999 if self.key else 998 if self.core else min(self.mentions, 997)
        return f"{self.pinned:d}{rank}{mentions:03}{self.order}"

    def public(self, now: datetime) -> Memory:
        fields = {name: getattr(self, name) for name in Memory.__slots__}
        fields["metadata"], fields["status"] = self.metadata and json.loads(self.metadata), self.status_at(now)
        return Memory(**fields)

    def visible_text(self, hides: Hides) -> str:
        is_paused = self.paused_until and not hides(1.0, self.paused_until)
        return self.text if self.status == "active" and not (is_paused or hides(self.confidence, None)) else ""

    def after(self, forget: "Forget") -> Self | None:
        """One that a later step takes is left for that step."""
        if self.id in forget.step:
            return None
        kept = (forget.earlier.get(id, []) if id in forget.step else [id] for id in self.replaces)
        memory = self.replace(replaces=tuple(dict.fromkeys(chain.from_iterable(kept))))
        if self.replaced_by in forget.step:
            memory = memory.replace(replaced_by=forget.later.get(self.replaced_by))
        if self.paused_by in forget.step:
            memory = memory.unpaused()
        if forget.takes(self):
            return memory
        if forget.thread is not None:
            quote = "" if self.thread_ids[:1] == (forget.thread,) else self.quote
            return memory.replace(quote=quote, thread_ids=tuple(id for id in self.thread_ids if id != forget.thread))
        loses_quote = self.id in forget.unquoted or not forget.matcher.values.isdisjoint(values(self.quote))
        return memory.replace(quote="") if loses_quote else memory

    def for_user(self) -> Self:
        return self.replace(metadata=None)

    def for_extractor(self, now: datetime) -> Memory:
        return self.replace(metadata=None).public(now)

    def item(self, vector: Vector | None = None) -> Item:
        item = super().item(vector)
        item.body |= {"subject_ids": self.subject_ids} if self.subjects else {}  # for a store to filter by
        return item

    def _indexed(self) -> dict[str, Any]:
        keys = [
            wording_term(self.text),
            *map(subject_term, self.subject_ids),
            *([key_term(self.key), KEYED] if self.key else []),
        ]
        terms = " ".join([*index_terms(self.text), *keys])
        return {"tag": self.status, "priority": self.priority, "at": self.at.timestamp(), "terms": terms}


class Comparison(Record):
    """A memory that was remembered or merged, until the extractor has said what it replaces, and filed it.

    `rules` are as for a pending turn.
    """

    type = "comparison"
    origin = "none"
    queued = True
    exported = False

    state: State = State.PENDING
    memory_id: str
    rules: dict[str, Any] = Field(default_factory=dict)


class Filing(Comparison):
    """A memory that `relearn` has queued for its subjects and tags. It replaces nothing."""

    type = "filing"
    origin = "none"


class Rereading(Record):
    """One batch of learned turn `parts` that `relearn` has queued. `rules` are as for a pending turn."""

    type = "rereading"
    origin = "none"
    queued = True
    exported = False

    state: State = State.PENDING
    parts: tuple[str, ...]
    rules: dict[str, Any] = Field(default_factory=dict)


class ThreadRecord(Record):
    """A thread: how far it has been learned, and its summary if it has one.

    Attributes:
        marks: On each sentence of the summary that rests on words which are hidden, or will be.
        rebuild: The summary was dropped, and a new one is due.
        topical: The thread was learned under a policy with topics.
        tags: Those that any of its turns has. `common_tags` are those that all have.
        closed_tags: As for `TimedText`.
    """

    type = "summary"
    origin = "words"
    searched = True

    thread_id: str
    at: Moment
    turns: int = 0
    passages: int = 0
    text: str = ""
    marks: tuple[Mark, ...] = ()
    rebuild: bool = False
    topical: bool = False
    tags: tuple[str, ...] = ()
    common_tags: tuple[str, ...] = ()
    closed_tags: tuple[str, ...] = ()

    @property
    def search_text(self) -> str:
        return self.text

    def visible_text(self, hides: Hides) -> str:
        return without(self.text, [mark.span for mark in self.marks if hides(mark.confidence, mark.until)])

    def after(self, forget: "Forget") -> Self | None:
        if forget.takes_thread(self.thread_id):
            return None
        if self.id in forget.ids:
            return self.replace(text="", marks=(), rebuild=False, state=State.RESTING)
        if self.text and self.thread_id in forget.threads:
            return self.dropped()
        if not (spans := forget.said(self.text, "summary", Context(self.thread_id))):
            return self
        text, marks = cut(self.text, self.marks, spans)
        return self.replace(text=text, marks=marks, state=State.UNEMBEDDED) if text.strip() else self.dropped()

    def with_tags_of(self, others: Sequence["ThreadRecord | TimedText"]) -> "ThreadRecord":
        """This thread once `others`, which are new turns or another copy of it, have joined it."""
        every = [self, *others] if self.turns else list(others)
        shared = (set(member.common_tags if isinstance(member, ThreadRecord) else member.tags) for member in every)
        tags = {tag for member in every for tag in every_tag(member)}
        return self.replace(tags=tuple(sorted(tags)), common_tags=tuple(sorted(tags.intersection(*shared))))

    def dropped(self) -> Self:
        return self.replace(text="", marks=(), rebuild=True, state=State.UNEMBEDDED)

    @property
    def seq(self) -> str:
        """Sorts threads by when they were last used, and then by their ids."""
        return f"{sortable(self.at)}.{self.thread_id.encode()[:64].hex()}.{self.id}"

    def _indexed(self) -> dict[str, Any]:
        return {"tag": self.id, "seq": self.seq, "at": self.at.timestamp(), "terms": " ".join(index_terms(self.text))}


def every_tag(record: ThreadRecord | TimedText) -> set[str]:
    """The tags of a record, and of the memories whose words it holds."""
    return {*record.tags, *(tag for mark in getattr(record, "marks", ()) for tag in mark.tags)}


def wording_term(text: str) -> str:
    """The index term that finds, among thousands of memories, those that `text` repeats."""
    return f"{digest(wording(text))[:16]}k"


def key_term(key: str) -> str:
    """The index term of the memories with this key."""
    return f"{digest('key', key)[:16]}k"


KEYED = key_term("")  # the index term of every memory that has a key
