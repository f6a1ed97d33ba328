"""The head: one item in each partition. Writes are conditional on it, which decides every race."""

import time
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from ..stores.protocol import Amend, Create, Item, Vector, Where, Write
from .cleanups import Cleanup
from .hiding import HideRule
from .records import MemoryRecord, Moment, Record, State

HEAD_ID = "head"


class Lease(BaseModel, extra="allow"):
    owner: str
    until: Moment


class Head(Record, validate_by_name=True, serialize_by_alias=True):
    """One per user. After `erase` it holds counters only.

    Attributes:
        version: Raised by every write of the head, and so by every change to memories. 0 until it is first stored.
        deletions: Raised by `forget` and `erase`; `erased` is its value after the last `erase`.
        deleted_at: Real time, like `erased_at`, for writes that began while the head could not be read.
        merged: The last `erase` ended a merge, so the data lives on under another id.
        stamps: Random ids of the last few changes, so that a writer whose response was lost can see that it committed.
        passages: How many turn parts have been learned, which tells the ranker how rare a term is.
        offered_tags: Every tag that an extractor has had on offer for this user, for readers whose policy lacks it.
        hide_rules: Those of the last few supersessions. Reads apply them to turns that are not yet learned.
    """

    type = "head"

    id: str = HEAD_ID
    user_id: str = ""
    version: int = 0
    deletions: int = 0
    deleted_at: float = 0
    erased: int = 0
    erased_at: float = 0
    merged: bool = False
    stamps: list[str] = Field(default_factory=list)
    lease: Lease | None = None
    cleanup: Cleanup | None = None
    passages: int = 0
    offered_tags: tuple[str, ...] = ()
    profile: list[MemoryRecord] = Field(default_factory=list)
    hide_rules: list[HideRule] = Field(default_factory=list, validation_alias="veils", serialization_alias="veils")

    def next_version(self, stamp: str = "") -> Write:
        """Return the write that stores this head as the next version. It conflicts if another writer came first."""
        item = self.replace(
            version=self.version + 1, stamps=[*self.stamps[-5:], stamp] if stamp else self.stamps
        ).item()
        return Amend(item, {"version": self.version}) if self.version else Create(item)

    def item(self, vector: Vector | None = None) -> Item:
        item = super().item()
        item.state = (State.PENDING if self.cleanup else State.HEAD).value
        # Conditions name `deletions`, and `action` tells the clean-ups apart, so neither is left out as a default.
        item.body["deletions"] = self.deletions
        if self.cleanup:
            item.body["cleanup"]["action"] = self.cleanup.action
        return item

    def _indexed(self) -> dict[str, Any]:
        ends = [end for end in (*(n.expires_at for n in self.profile), *(v.expires_at for v in self.hide_rules)) if end]
        return {"tag": self.user_id, "seq": "~", "at": min(ends).timestamp() if ends else 0.0}


def outdated(now: datetime) -> Where:
    """Match the heads that still hold a copy of an expired memory. The store's TTL cannot remove such a copy."""
    return Where([Head.type], [State.HEAD], due=now.timestamp())


class Overtaken(Exception):
    """A deletion or another writer came first, so what was read for this write no longer holds. Nothing was stored."""


@dataclass(slots=True)
class DeletionFence:
    """When a run began, so that its writes can be dropped if a deletion has come since."""

    began: float = field(default_factory=time.time)
    deletions: int | None = None

    def saw(self, head: Head) -> None:
        """Switch from the clock to the count of deletions in `head`, unless it already includes one since `began`."""
        if self.deletions is None and not self.spans(head.deleted_at):
            self.deletions = head.deletions

    def spans(self, moment: float) -> bool:
        """Whether `moment` lies between `began` and now. One in the future comes from a clock that runs ahead."""
        return self.began < moment <= time.time()

    def deleted_since(self, head: Head) -> bool:
        return head.deleted_at >= self.began if self.deletions is None else head.deletions > self.deletions

    def erased_since(self, head: Head) -> bool:
        return head.erased_at >= self.began if self.deletions is None else head.erased > self.deletions
