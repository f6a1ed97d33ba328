"""The head: one item in each partition. Writes are conditional on it, which decides every race."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self

from pydantic import BaseModel, Field

from ..stores.protocol import Amend, Create, Item, Vector, Where, Write
from ..text.index.terms import INDEX_VERSION
from ..text.sentences import sentences
from .cleanups import Cleanup, Inquiry
from .hiding import HideRule
from .records import MemoryRecord, Moment, Record, State, thread_key
from .records.base import Extent

HEAD_ID = "head"
MOST_DELETIONS = 50
MOST_DELETED_IDS = 8


class Lease(BaseModel):
    owner: str
    until: Moment


class Stall(BaseModel):
    """Work that keeps failing. `reason` quotes nothing."""

    since: Moment
    reason: str


class Deletion(BaseModel, frozen=True):
    """A `forget` or `forget_thread`, in ids alone.

    Attributes:
        named: The id of the item, or with `is_thread` the `thread_key`.
        memories: The other memories that went with it. None if they are too many to list.
        threads: The `thread_key` of each thread that lost words, likewise.
    """

    at: float
    named: str
    is_thread: bool = False
    memories: tuple[str, ...] | None = ()
    threads: tuple[str, ...] | None = None


class Head(Record):
    """One per user. After `erase` it holds counters only.

    Attributes:
        version: Raised by every write of the head, and so by every change to memories. 0 until it is first stored.
        deletions: Raised by `forget` and `erase`; `erased` is its value after the last `erase`.
        deleted_at: Real time, like `erased_at`, for writes that began while the head could not be read.
        recent_deletions: The last few since any `erase`, oldest first. `unlisted_at` is the time of the one before.
        was_merged: The last `erase` ended a merge, so the data lives on under another id.
        merges: A digest for each of the last few guests that were merged into this user.
        index_version: No item of the partition has keywords of an earlier version.
        stamps: Random ids of the last few changes, so that a writer whose response was lost can see that it committed.
        inquiries: Deletions that wait for the extractor to say what restates them.
        passages: How many turn parts have been learned, which tells the ranker how rare a term is.
        has_subjects: A memory has been filed. Until then a recall saves the searches for subjects.
        offered_tags: Every tag that an extractor has had on offer for this user, for readers whose policy lacks it.
        hide_rules: Those of the last few supersessions. Reads apply them to turns that are not yet learned.
        corrected: The last few memories that were corrected, by id, with the `thread_key` of where each was said.
        stalls: Why background work is failing, if it is: under "" for memory, and under an agent's key for its runs.
    """

    type = "head"
    origin = "none"
    queued = True
    exported = False

    id: str = HEAD_ID
    user_id: str = ""
    version: int = 0
    deletions: int = 0
    deleted_at: float = 0
    erased: int = 0
    erased_at: float = 0
    recent_deletions: tuple[Deletion, ...] = ()
    unlisted_at: float = 0
    was_merged: bool = False
    merges: tuple[str, ...] = ()
    index_version: int = INDEX_VERSION
    stamps: list[str] = Field(default_factory=list)
    lease: Lease | None = None
    cleanup: Cleanup | None = None
    inquiries: tuple[Inquiry, ...] = ()
    passages: int = 0
    has_subjects: bool = False
    offered_tags: tuple[str, ...] = ()
    profile: list[MemoryRecord] = Field(default_factory=list)
    hide_rules: list[HideRule] = Field(default_factory=list)
    corrected: dict[str, list[str]] = Field(default_factory=dict)
    stalls: dict[str, Stall] = Field(default_factory=dict)

    @property
    def has_old_terms(self) -> bool:
        return self.index_version < INDEX_VERSION

    def withholds(self, record: Record) -> bool:
        """Whether `record` has words that wait for the extractor's verdict."""
        return any(inquiry.withheld.apply(record) != record for inquiry in self.inquiries)

    def unanswered(self) -> Self:
        """This head with each inquiry hiding only what goes if no answer comes. A copy must not lack the rest."""
        ended = (
            old.model_copy(update={"withheld": old.withheld.replace(verbatim=old.otherwise)}) for old in self.inquiries
        )
        return self.replace(inquiries=tuple(ended))

    def counters(self) -> Self:
        """This head without what is large or holds a user's words, for a cache."""
        return self.replace(profile=[], hide_rules=[], cleanup=None, inquiries=())

    def count_deletion(self, deletion: Deletion | None) -> None:
        """Note a deletion that is about to be made. None is an `erase`, which empties the list."""
        self.deletions += 1
        self.deleted_at = deletion.at if deletion else time.time()
        self.lease, self.hide_rules = None, []
        listed = (*self.recent_deletions, deletion) if deletion else ()
        if not deletion or len(listed) > MOST_DELETIONS:
            self.unlisted_at = listed[0].at if listed else self.deleted_at
        self.recent_deletions = listed[-MOST_DELETIONS:]

    def next_version(self, stamp: str = "") -> Write:
        """Return the write that stores this head as the next version. It conflicts if another writer came first."""
        item = self.replace(
            version=self.version + 1, stamps=[*self.stamps[-5:], stamp] if stamp else self.stamps
        ).item()
        return Amend(item, {"version": self.version}) if self.version else Create(item)

    def item(self, vector: Vector | None = None) -> Item:
        item = super().item()
        item.state = (State.PENDING if self.cleanup or self.inquiries else State.HEAD).value
        # Not left out as defaults: conditions name `deletions`, the current version of the index changes, and
        # `action` tells the clean-ups apart.
        item.body |= {"deletions": self.deletions, "index_version": self.index_version}
        if self.cleanup:
            item.body["cleanup"]["action"] = self.cleanup.action
        return item

    def _indexed(self) -> dict[str, Any]:
        ends = [end for end in (*(n.expires_at for n in self.profile), *(v.expires_at for v in self.hide_rules)) if end]
        at = min(ends).timestamp() if ends else 0.0
        return {"tag": self.user_id, "seq": "~", "at": at, "priority": f"{self.index_version:04}"}


WITH_OLD_TERMS = Where([Head.type], [State.HEAD, State.PENDING], below=f"{INDEX_VERSION:04}")


def outdated(now: datetime) -> Where:
    """Match the heads that still hold a copy of an expired memory. The store's TTL cannot remove such a copy."""
    return Where([Head.type], [State.HEAD], due=now.timestamp())


class Overtaken(Exception):
    """A deletion or another writer came first, so what was read for this write no longer holds. Nothing was stored."""


@dataclass(slots=True)
class DeletionFence:
    """When a run began and what it heard, so that a deletion that has come since can be applied to its writes.

    Attributes:
        handed: The text of each item that it was handed, by id. None if that was in another process.
        earlier: The texts of the conversation before it, likewise.
        extents: How much it was shown of those items.
    """

    began: float = field(default_factory=time.time)
    deletions: int | None = None
    handed: dict[str, str | None] = field(default_factory=dict, repr=False)
    earlier: set[str] | None = field(default_factory=set, repr=False)
    extents: dict[str, Extent] = field(default_factory=dict, repr=False)

    def hand(self, id: str, shown: str, whole: str) -> None:
        """Note that the run was `shown` these words of an item's `whole` visible text."""
        spans, seen = sentences(whole), f"{self.handed.get(id) or ''}\n{shown}"
        numbers = [number for number, span in enumerate(spans) if whole[slice(*span)] in seen]
        self.handed[id], self.extents[id] = shown, (len(whole), *(numbers if len(numbers) < len(spans) else ()))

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

    def deletions_since(self, head: Head) -> Sequence[Deletion] | None:
        """The deletions since this fence was set. None if the head does not list them all, so anything may be gone."""
        listed = head.recent_deletions
        if self.deletions is None:
            return None if head.unlisted_at >= self.began else [late for late in listed if late.at >= self.began]
        count = head.deletions - self.deletions
        return None if count > len(listed) else listed[len(listed) - count :]

    def is_gone(self, head: Head, thread_id: str | None) -> bool:
        """Whether the user was erased, or this thread may have been forgotten, since this fence was set."""
        if thread_id is None or self.erased_since(head):
            return self.erased_since(head)
        since = self.deletions_since(head)
        return since is None or any(late.is_thread and late.named == thread_key(thread_id) for late in since)
