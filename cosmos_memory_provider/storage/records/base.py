"""What every record has, the ids that records use, and the two that hold no text: audit events and receipts."""

import secrets
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field

from ...models import AuditEvent
from ...stores.protocol import Item, Vector, digest

FORMAT = 2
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
        return f"{self.at.isoformat(timespec='microseconds')[:26]}.{self.tick}"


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
