"""The stored format: what each type of item holds, and how it is indexed. See docs/stored-format.md."""

import secrets
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field

from ..models import AuditEvent, Kind, Memory, MemoryStatus, Role
from ..stores.protocol import Item, Vector, digest
from ..text.index.slots import slots
from ..text.index.statements import gist
from ..text.index.terms import index_terms
from ..text.sentences import Span

FORMAT = 1
ALWAYS = datetime(1970, 1, 1, tzinfo=UTC)

Moment = Annotated[AwareDatetime, AfterValidator(lambda moment: moment.astimezone(UTC))]


class State(StrEnum):
    """What an item is waiting for, and so which queries find it."""

    RESTING = ""  # not searched, and no work is pending
    PENDING = "pending"  # waits to be learned
    UNEMBEDDED = "unembedded"  # waits for a vector; until then only keywords find it
    READY = "ready"  # has a vector, and is searched
    HIDDEN = "hidden"  # a superseded or quarantined memory, which recall skips
    FAILED = "failed"  # set aside until `retry` is called
    HEAD = "head"  # a head with no clean-up; having a state lets one query fetch it with the pending turns


class _Ticks:
    def __init__(self) -> None:
        self._last, self._lock = 0, threading.Lock()

    def __call__(self) -> str:
        with self._lock:
            self._last = max(self._last + 1, time.time_ns())
            return f"{self._last:016x}"


tick: Callable[[], str] = _Ticks()
"""A string that sorts after every earlier one of this process, whatever a bank's clock says."""


def new_id(prefix: str) -> str:
    """An id that sorts by creation, so that it can serve as the cursor of a page."""
    return f"{prefix}{tick()}{secrets.token_hex(3)}"


def is_id(text: str) -> bool:
    return text.isascii() and text.replace("-", "").isalnum() and len(text) <= 200


def expiry(at: datetime, ttl: timedelta | None) -> datetime | None:
    return None if ttl is None or ttl > datetime.max.replace(tzinfo=UTC) - at else at + ttl


class Record(BaseModel, extra="allow"):
    """The body of an item. A subclass names its `type` and says how it is indexed.

    Every stored model allows extra fields, so that those of a later release are kept when an item is rewritten.
    """

    type: ClassVar[str]

    id: str
    state: State = State.RESTING
    expires_at: Moment | None = None

    @classmethod
    def of(cls, item: Item) -> Self:
        return cls.model_validate({**item.body, "id": item.id, "state": item.state})

    @property
    def search_text(self) -> str:
        """What is embedded and indexed."""
        return ""

    def expired(self, now: datetime) -> bool:
        return self.expires_at is not None and self.expires_at <= now

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def without_unknown_fields(self) -> Self:
        """Drop the fields of a later release. A deletion does this, as they may hold the deleted words."""
        return self.model_validate({name: getattr(self, name) for name in type(self).model_fields})

    def item(self, vector: Vector | None = None) -> Item:
        body = self.model_dump(mode="json", exclude={"id", "state"}, exclude_defaults=True)
        expires = self.expires_at.timestamp() if self.expires_at else None
        fields: dict[str, Any] = {"seq": self.id, **self._indexed()}
        return Item(self.id, self.type, body, state=self.state.value, expires=expires, vector=vector, **fields)

    def _indexed(self) -> dict[str, Any]:
        """The fields of its `Item` that a store filters and sorts by."""
        return {}


class UnknownRecord(Record):
    """An item of a type that a later release has added. It is exported and deleted, but never rewritten."""

    stored_type: str
    body: dict[str, Any]

    @classmethod
    def of(cls, item: Item) -> Self:
        return cls(id=item.id, stored_type=item.type, body=item.body)


class TimedText(Record):
    """A record with a text and the time when it was said. `tick` orders records with the same `at`."""

    text: str
    at: Moment
    tick: str = Field(default_factory=tick)

    @property
    def order(self) -> str:
        return f"{self.at.isoformat(timespec='microseconds')[:26]}.{self.tick}"


class Mark(BaseModel, extra="allow", frozen=True):
    """A span of a part that states a `memory`, or that the screen held back. It is hidden from `until` on.

    With `echo`, the span only repeats the memory, and is not its source.
    """

    start: int
    end: int
    memory: str | None = None
    echo: bool = False
    until: Moment | None = None
    confidence: float = 1.0

    @property
    def span(self) -> Span:
        return self.start, self.end


class TurnPart(TimedText):
    """A turn, or one part of a long one.

    Attributes:
        utc_offset: Of its speaker's clock, in minutes. It says which day "yesterday" was.
        turn: The same for every part of a turn.
        position: Its place among the thread's parts, once it is learned.
        reply_to: For an assistant's turn, the `turn` that it answers.
        rules: Until it is learned, where the recording app's policy differs from the default.
        failure: Why it was set aside.
    """

    type = "turn"

    thread_id: str
    turn: str
    part: int = 0
    role: Role
    author: str | None = None
    utc_offset: int = Field(default=0, gt=-1440, lt=1440)
    position: int | None = None
    reply_to: str | None = None
    marks: tuple[Mark, ...] = ()
    rules: dict[str, Any] = Field(default_factory=dict)
    failure: str = ""

    @property
    def search_text(self) -> str:
        return f"{self.author}: {self.text}" if self.author and self.text else self.text

    @property
    def seq(self) -> str:
        return f"{self.order}.{self.part:03}"

    def _indexed(self) -> dict[str, Any]:
        marked = sorted({id_term(mark.memory) for mark in self.marks if mark.memory})
        terms = " ".join([*index_terms(self.search_text), *marked])
        return {"tag": thread_key(self.thread_id), "seq": self.seq, "at": self.at.timestamp(), "terms": terms}


class MemoryRecord(TimedText):
    """A memory.

    Attributes:
        sources: The latest turns that said it.
        explicit: It was given to `remember` or `correct`, so it does not rest on a thread alone.
        released: Someone took it out of quarantine, so it does not go back.
    """

    type = "memory"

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

    @property
    def search_text(self) -> str:
        return self.text

    @property
    def priority(self) -> str:
        """The sort key for the profile, highest first; empty if it does not belong there."""
        if self.status != "active" or not (self.pinned or self.kind in ("fact", "procedural")):
            return ""
        return f"{self.pinned:d}{self.kind == 'procedural':d}{min(self.mentions, 999):03}{self.order}"

    def public(self) -> Memory:
        return Memory(**{name: getattr(self, name) for name in Memory.__slots__})

    def _indexed(self) -> dict[str, Any]:
        terms = " ".join([*index_terms(self.text), *lookup_terms(self.text)])
        return {"tag": self.status, "priority": self.priority, "at": self.at.timestamp(), "terms": terms}


class ThreadRecord(Record):
    """A thread: how far it has been learned, and its summary if it has one.

    Attributes:
        stale_at: When a sentence under the summary stops being visible, and the summary with it.
        confidence: The lowest of the memories under it.
        rebuild: The summary was dropped, and a new one is due.
        topical: The thread was learned under a policy with topics.
    """

    type = "summary"

    thread_id: str
    at: Moment
    turns: int = 0
    passages: int = 0
    text: str = ""
    stale_at: Moment | None = None
    confidence: float = 1.0
    rebuild: bool = False
    topical: bool = False

    @property
    def search_text(self) -> str:
        return self.text

    def dropped(self) -> "ThreadRecord":
        return self.replace(text="", stale_at=None, confidence=1.0, rebuild=True, state=State.UNEMBEDDED)

    def _indexed(self) -> dict[str, Any]:
        return {"tag": self.id, "at": self.at.timestamp(), "terms": " ".join(index_terms(self.text))}


class Event(Record):
    type = "audit"

    action: str
    at: Moment
    item_ids: tuple[str, ...] = ()

    def public(self) -> AuditEvent:
        return AuditEvent(id=self.id, action=self.action, at=self.at, item_ids=self.item_ids)


class Receipt(Record):
    """Lists the preview's documents that one transaction imported, so that none is imported again once forgotten.

    `keys` are digests of the service's own resource ids, and say nothing of any text.
    """

    type = "receipt"

    keys: tuple[str, ...]


def thread_key(thread_id: str) -> str:
    """The id of a thread's summary, and the tag of its parts."""
    return f"s{digest(thread_id)}"


def id_term(memory_id: str) -> str:
    """The index term of the parts that carry a memory. No word gives a term that ends in "k"."""
    return f"{digest(memory_id)[:16]}k"


def lookup_terms(text: str) -> list[str]:
    """Index terms that find, among thousands of memories, those that `text` repeats or may contradict."""
    return [f"{digest(gist(text))[:16]}k", *(f"{slot}k" for slot in slots(text))]
