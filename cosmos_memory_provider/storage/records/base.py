"""What every record has, the ids that records use, and the two that hold no text: audit events and receipts."""

import secrets
import threading
import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from itertools import compress
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field

from ...models import AuditEvent
from ...stores.protocol import Item, Vector, digest
from ...text.index.terms import INDEX_VERSION
from ..migrations import FORMAT, migrated

if TYPE_CHECKING:
    from ..cleanups import Forget

ALWAYS = datetime(1970, 1, 1, tzinfo=UTC)

Moment = Annotated[AwareDatetime, AfterValidator(lambda moment: moment.astimezone(UTC))]
Hides = Callable[[float, datetime | None], bool]
"""Whether words of this confidence, which are visible until this time, are hidden from a reader."""
Extent = tuple[int, ...]
"""How much of an item a model was shown: the length of its visible text, and unless it was all, which sentences."""
Origin = Literal["words", "thread", "owner", "none"]

RECORD_TYPES: dict[str, type["Record"]] = {}


class State(StrEnum):
    """What an item is waiting for, and so which queries find it."""

    RESTING = ""  # not searched, and no work is pending
    PENDING = "pending"  # waits to be learned
    UNEMBEDDED = "unembedded"  # waits for a vector; until then only keywords find it
    READY = "ready"  # has a vector, and is searched
    REJECTED = "rejected"  # the embedder refuses its text, so only keywords find it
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


def last_expiry(ends: Iterable[datetime | None]) -> datetime | None:
    listed = list(ends)
    return None if None in listed else max(filter(None, listed))


def sortable(at: datetime) -> str:
    """The start of every sort key that holds a time."""
    return at.isoformat(timespec="microseconds")[:26]


class Record(BaseModel):
    """The body of an item. A subclass that names a `type` is registered in `RECORD_TYPES`, and declares the rest.

    Attributes:
        origin: Where its contents come from, and so how a deletion reaches it. Every type must state this itself.
            "words": from what was said, so it overrides `after`. "thread": the app's data, which goes with its
            thread, so it is a `ThreadScoped`. "owner": from another record, whose `release` deletes it. "none": it
            holds nothing that `forget` could be about.
        searched: It has keywords and a vector, so it overrides `search_text` and `visible_text`.
        queued: It may wait for background work, which a sweep must find. What is searched always may.
        exported: An export holds it. With `merged` too, it moves when a guest is merged into a user.
        copied: The stamp of the sync that put it here. It is stored, but never exported.
    """

    type: ClassVar[str]
    origin: ClassVar[Origin]
    searched: ClassVar[bool] = False
    queued: ClassVar[bool] = False
    exported: ClassVar[bool] = True
    merged: ClassVar[bool] = True

    id: str
    state: State = State.RESTING
    expires_at: Moment | None = None
    copied: str = Field(default="", exclude=True)

    @classmethod
    def __pydantic_init_subclass__(cls, **_: Any) -> None:
        if "type" not in vars(cls):
            return
        needs = ["origin", *(["after"] if getattr(cls, "origin", None) == "words" else [])]
        needs += ["search_text", "visible_text"] if cls.searched else []
        if missing := [name for name in needs if name not in vars(cls)]:
            raise TypeError(f"{cls.__name__} must define {' and '.join(missing)}. See `Record`.")
        if cls.origin == "thread" and cls.after is Record.after:
            raise TypeError(f"{cls.__name__} must derive from ThreadScoped, or it would outlive its thread.")
        if RECORD_TYPES.setdefault(cls.type, cls) is not cls:
            raise TypeError(f"{cls.__name__} must have a type of its own: {cls.type!r} is taken.")

    @classmethod
    def of(cls, item: Item) -> Self:
        return cls.model_validate({**migrated(item.type, item.body), "id": item.id, "state": item.state})

    @property
    def search_text(self) -> str:
        """What is embedded and indexed."""
        return ""

    def visible_text(self, hides: Hides) -> str:
        """The words that may be recalled, which may be none."""
        return ""

    def after(self, forget: "Forget") -> Self | None:
        """Return what `forget` leaves of this record. None deletes it."""
        return self

    def for_user(self) -> Self:
        """This record as an end user may see it: without the app's metadata, or any trace of a space."""
        return self

    def expired(self, now: datetime) -> bool:
        return self.expires_at is not None and self.expires_at <= now

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def item(self, vector: Vector | None = None) -> Item:
        body = self.model_dump(mode="json", exclude={"id", "state"}, exclude_defaults=True)
        body |= {"format": FORMAT, "index_version": INDEX_VERSION} if self.searched else {"format": FORMAT}
        body |= {"copied": self.copied} if self.copied else {}
        expires = self.expires_at.timestamp() if self.expires_at else None
        fields: dict[str, Any] = {"seq": self.id, **self._indexed()}
        return Item(self.id, self.type, body, state=self.state.value, expires=expires, vector=vector, **fields)

    def _indexed(self) -> dict[str, Any]:
        """The fields of its `Item` that a store filters and sorts by."""
        return {}


def searched_types() -> list[str]:
    return [name for name, kind in RECORD_TYPES.items() if kind.searched]


def has_old_terms(item: Item) -> bool:
    """Whether an item of a searched type was indexed by an earlier release."""
    return item.body.get("index_version") != INDEX_VERSION


class ThreadScoped(Record):
    """A record that is deleted with its thread, if it has one."""

    thread_id: str | None = None

    def after(self, forget: "Forget") -> Self | None:
        return None if forget.takes_thread(self.thread_id) else self


class TimedText(Record):
    """A record with a text and the time when it was said. `tick` orders records with the same `at`.

    `closed_tags` is set on a copy for another partition: the tags that the extractor assigned where it came from.
    """

    text: str
    at: Moment
    tick: str = Field(default_factory=tick)
    tags: tuple[str, ...] = ()
    closed_tags: tuple[str, ...] = ()

    @property
    def order(self) -> str:
        return f"{sortable(self.at)}.{self.tick}"


class Event(Record):
    """An audit event. `spaces` names the space of each item that has one. A thread's recall has their `extents`."""

    type = "audit"
    origin = "thread"

    action: str
    at: Moment
    item_ids: tuple[str, ...] = ()
    thread_id: str | None = None
    caller: str = ""
    spaces: dict[str, str] = Field(default_factory=dict)
    extents: tuple[Extent, ...] = ()

    @property
    def tick(self) -> str:
        return self.id[1:17]

    @property
    def handed(self) -> list[str]:
        """Its ids as a reply lists them."""
        return [f"{self.spaces[id]}:{id}" if id in self.spaces else id for id in self.item_ids]

    def after(self, forget: "Forget") -> Self:
        return self.replace(thread_id=None) if forget.takes_thread(self.thread_id) else self

    def for_user(self) -> Self:
        own = [id not in self.spaces for id in self.item_ids]
        ids, extents = tuple(compress(self.item_ids, own)), tuple(compress(self.extents, own))
        return self.replace(item_ids=ids, extents=extents, spaces={})

    def public(self) -> AuditEvent:
        return AuditEvent(**{name: getattr(self, name) for name in AuditEvent.__slots__})

    def _indexed(self) -> dict[str, Any]:
        return {"tag": thread_key(self.thread_id)} if self.thread_id else {}


class Receipt(Record):
    """Lists what was imported from another product, so that none of it is imported again once forgotten.

    `keys` are digests of that product's ids, or of the text of a memory or of a message that has none.
    """

    type = "receipt"
    origin = "none"

    keys: tuple[str, ...]


def thread_key(thread_id: str) -> str:
    """The id of a thread's summary, and the tag of its parts."""
    return f"s{digest(thread_id)}"
