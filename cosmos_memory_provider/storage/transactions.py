"""The three ways to change a partition: add to it, change it under its version, and finish a clean-up."""

import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, Self, TypeVar

from .._util import retry, tasks
from .._util.lru import Lru
from ..errors import StoreError
from ..models import Filter
from ..policy import Policy
from ..stores.protocol import Conflict, Create, Partition, Require, Write
from . import cleaning, profile
from .cleanups import Erase, Forget
from .database import Database
from .filtering import RecordFilter
from .head import HEAD_ID, DeletionFence, Head, Stall
from .hiding import Hide
from .records import Record
from .visibility import Visibility, VisibleRecords

T = TypeVar("T")

_ATTEMPTS = 60


@dataclass(slots=True)
class Planned(Generic[T]):
    """What a plan decided. `writes` of None means that nothing is stored, not even the head."""

    result: T
    writes: Sequence[Write] | None = field(default_factory=list)


class Transactions:
    """Every write to a partition that has a head goes through here.

    `release` deletes what a record holds outside its own item, before a clean-up deletes the record. A reader calls
    `on_old_terms` for a partition whose keywords it found out of date.
    """

    def __init__(
        self, db: Database, policy: Policy, release: Callable[["Transactions", Partition, Record], Awaitable[None]]
    ) -> None:
        self.db, self.policy, self._release = db, policy, release
        self.on_old_terms: Callable[[Partition], None] = lambda _: None
        # Each head's counters as last seen. They save a read, and may be stale: writes are conditional on them.
        self._seen: Lru[Partition, Head] = Lru(10_000)
        self._offered_tags: Lru[Partition, Sequence[str]] = Lru(10_000)
        self._inquiring: Lru[Partition, bool] = Lru(10_000)

    def under(self, policy: Policy, namespace: str) -> Self:
        """The same connection and cache of counters, under another policy or in another namespace."""
        other = copy(self)
        other.policy, other.db = policy, self.db.in_namespace(namespace)
        return other

    async def head(self, partition: Partition) -> Head:
        [head] = await self.db.read(Head, partition, [HEAD_ID]) or [Head()]
        return self.saw(partition, head)

    def saw(self, partition: Partition, head: Head) -> Head:
        """Cache the counters and tags of a head that was just read or written, and return it."""
        self._offered_tags[partition], self._inquiring[partition] = head.offered_tags, bool(head.inquiries)
        self.db.connection.has_old_terms[partition] = head.has_old_terms
        if isinstance(head.cleanup, Forget | Erase):
            self._seen.pop(partition, None)
        else:
            self._seen[partition] = head.counters()
        return head

    async def catch_up(self, partition: Partition) -> None:
        """Make later reads see all that any process has written. A write that always conflicts does this."""
        with suppress(Conflict):
            await self.db.commit(partition, [Require(HEAD_ID, {"deletions": -1})])

    def knows_later_deletion(self, partition: Partition, head: Head) -> bool:
        return self._seen.get(partition, head).deletions > head.deletions

    def has_inquiries(self, partition: Partition) -> bool:
        return self._inquiring.get(partition, False)

    def has_subjects(self, partition: Partition) -> bool | None:
        """As the head said when it was last seen, if it was."""
        return self._seen[partition].has_subjects if partition in self._seen else None

    async def note_stall(self, partition: Partition, work: str, reason: str | None) -> None:
        """Store why some `work` fails, or with None that it no longer does. Only a difference costs a request."""

        def differs(head: Head) -> bool:
            return reason != (head.stalls[work].reason if work in head.stalls else None)

        async def plan(head: Head) -> Planned[None]:
            if not (head.user_id and differs(head)):
                return Planned(None, None)
            head.stalls = dict(head.stalls)
            old = head.stalls.pop(work, None)
            if reason:
                head.stalls[work] = Stall(since=old.since if old else self.db.now(), reason=reason)
            return Planned(None)

        if differs(self._seen.get(partition, Head())):
            await self.change(partition, plan, finish_first=False)

    def visibility(self, head: Head, policy: Policy | None = None) -> Visibility:
        return Visibility(head, policy or self.policy, self.db.now())

    def filter(
        self, partition: Partition, where: Filter | None, offered_tags: Iterable[str] = ()
    ) -> RecordFilter | None:
        """Prepare `where`. The policy, the head as last seen and `offered_tags` say which tags extractors assign."""
        if where is None:
            return None
        assigned = frozenset([*self.policy.tags, *self._offered_tags.get(partition, ()), *offered_tags])
        return RecordFilter.of(where, assigned)

    async def visible(
        self, partition: Partition, fence: DeletionFence | None = None, *, where: Filter | None = None
    ) -> VisibleRecords:
        """Read the head, and return a reader that obeys it. A `fence` takes its count of deletions from that head."""
        head = await self.head(partition)
        if fence:
            fence.saw(head)
        return VisibleRecords(
            head, self.policy, self.db.now(), self.db, partition, filter=self.filter(partition, where)
        )

    async def append(
        self, partition: Partition, user_id: str, plan: Callable[[Head], Awaitable[Sequence[Write]]]
    ) -> bool:
        """Commit the writes that `plan` returns, unless a deletion comes between. Returns False if there were none.

        `plan` is asked again after any conflict, so it can drop what a deletion has made obsolete. The head's version
        is left alone, so a busy user cannot starve learning, and a write usually takes one request.
        """
        head = self._seen.get(partition)
        async for _ in _attempts():
            # Finish a pending deletion first, or its clean-up would also delete what is added now.
            head = head or await self.finish_cleanup(partition, only_deletions=True)
            if not (writes := await plan(head)):
                break
            named = head.replace(user_id=head.user_id or user_id)
            guard = Require(HEAD_ID, {"deletions": head.deletions}) if head.user_id else named.next_version()
            try:
                await self.db.commit(partition, [guard, *writes])
            except Conflict:
                head = None
            else:
                self._seen[partition] = named.counters()
                return True
        return False

    async def create(
        self,
        partition: Partition,
        user_id: str,
        build: Callable[[Head], Sequence[Create] | Awaitable[Sequence[Create]]],
    ) -> None:
        """`append` new items, skipping those whose ids are already stored. So it is safe to repeat."""
        tried: list[str] = []

        async def plan(head: Head) -> Sequence[Write]:
            stored = {record.id for record in await self.db.read(Record, partition, tried)}
            writes = await tasks.resolved(build(head))
            tried[:] = (write.item.id for write in writes)
            return [write for write in writes if write.item.id not in stored]

        await self.append(partition, user_id, plan)

    async def change(
        self,
        partition: Partition,
        plan: Callable[[Head], Awaitable[Planned[T]]],
        *,
        finish_first: bool = True,
        shred: bool = False,
        known: Head | None = None,
    ) -> T:
        """Let `plan` read what it needs and edit the head, then commit both if no other change came between.

        `plan` runs again after a conflict, so it must have no other effect. Any pending clean-up is finished first.
        A `known` head saves the first read, and costs a conflict if it is out of date.
        """
        stamp = secrets.token_hex(4)
        planned: Planned[T] | None = None
        async for _ in _attempts():
            head = await (self.finish_cleanup(partition, known=known) if finish_first else self.head(partition))
            known = None
            if planned and stamp in head.stamps:
                break
            planned = await plan(head)
            if planned.writes is None:
                break
            try:
                await self.db.commit(partition, [head.next_version(stamp), *planned.writes], shred=shred)
            except Conflict:
                continue
            self.saw(partition, head.replace(version=head.version + 1))
            break
        assert planned
        return planned.result

    async def finish_cleanup(
        self, partition: Partition, *, only_deletions: bool = False, known: Head | None = None
    ) -> Head:
        """Finish any pending clean-up, and return the head. Several processes may do this at once."""
        head = known.replace() if known else await self.head(partition)
        async for _ in _attempts():
            if not head.cleanup or (only_deletions and isinstance(head.cleanup, Hide)):
                break
            try:
                head = await self._clean(partition, head)
                while head.cleanup:  # a large deletion has several steps
                    head = await self._clean(partition, head)
            except Conflict:
                head = await self.head(partition)
        return head

    async def refresh(self, partition: Partition) -> None:
        """Remove expired memories and hide rules from the head."""

        async def plan(head: Head) -> Planned[None]:
            now = self.db.now()
            head.profile = [memory for memory in head.profile if not memory.expired(now)]
            head.hide_rules = [rule for rule in head.hide_rules if not rule.expires_at or rule.expires_at > now]
            return Planned(None)

        await self.change(partition, plan, shred=True)

    async def _clean(self, partition: Partition, head: Head) -> Head:
        assert head.cleanup
        shred = head.cleanup.shreds if isinstance(head.cleanup, Erase) else not isinstance(head.cleanup, Hide)
        async for writes in cleaning.batches(self.db, partition, head.cleanup, partial(self._release, self, partition)):
            await self.db.commit(partition, [Require(HEAD_ID, {"version": head.version}), *writes], shred=shred)
        head = head.replace(cleanup=await cleaning.following(self.db, partition, head.cleanup))
        if shred:
            head.profile = await profile.compute(self.db, partition, self.visibility(head))
        await self.db.commit(partition, [head.next_version()], shred=shred)
        return self.saw(partition, head.replace(version=head.version + 1))


async def _attempts() -> AsyncIterator[int]:
    async for attempt in retry.attempts(first=0.004, most=0.2, limit=_ATTEMPTS):
        yield attempt
    raise StoreError("Too many changes to one user's memory at once. Try again.")
