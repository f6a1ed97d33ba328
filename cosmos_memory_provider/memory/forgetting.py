"""Deleting. A decision goes into the head in one write; the clean-up follows it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from .._util import telemetry
from ..models import Filter, Hit, Owner
from ..recall.candidates import Candidate
from ..storage import audit
from ..storage.cleaning import pages
from ..storage.cleanups import Erase, Forget
from ..storage.head import MOST_DELETED_IDS, Deletion, Head
from ..storage.records import MemoryRecord, Record, ThreadRecord, TurnPart, searched_types
from ..storage.transactions import Planned, Transactions
from ..storage.visibility import Visibility
from ..stores.protocol import Create, Partition, Where
from .outcomes import Notify, Outcome
from .provenance import Decision, Provenance

_MOST_AUDITED = 200


class Forgetter:
    """Deletes items, threads and users. It needs no model, and never waits for a learner's lease."""

    def __init__(self, transactions: Transactions, on_work: Callable[[Partition], None], notify: Notify) -> None:
        self._transactions, self._db = transactions, transactions.db
        self._on_work, self._notify = on_work, notify

    async def forget(self, user_id: Owner, item_id: str) -> bool:
        partition = self._db.user(user_id)
        return await self._delete(user_id, "forget", partial(Provenance(self._db, partition).item, item_id))

    async def forget_thread(self, user_id: Owner, thread_id: str) -> None:
        partition = self._db.user(user_id)
        await self._delete(user_id, "forget_thread", partial(Provenance(self._db, partition).thread, thread_id))

    async def preview(self, user_id: Owner, item_id: str) -> Decision | None:
        """What `forget` would take now, or None if there is no such item."""
        return await (await self._provenance(user_id)).item(item_id)

    async def preview_thread(self, user_id: Owner, thread_id: str) -> Decision:
        """What `forget_thread` would take now."""
        return await (await self._provenance(user_id)).thread(thread_id)

    async def mentions(
        self, user_id: Owner, decision: Decision | None, *, for_model: bool = False, where: Filter | None = None
    ) -> list[Hit]:
        """The items that would stay, and still share the deleted words: memories first, then the newest."""
        if decision is None:
            return []
        partition, hits = self._db.user(user_id), []
        visibility = await self._transactions.visible(partition, where=where)

        def found(records: list[Record]) -> list[Hit]:
            return [hit for record in records if (hit := _mention(record, decision.cleanup, visibility, for_model))]

        async for page in pages(self._db.walk(Record, partition, Where(searched_types()))):
            hits += await asyncio.to_thread(found, page)
        return sorted(hits, key=lambda hit: (hit.kind not in ("turn", "summary"), hit.at), reverse=True)

    async def erase(self, user_id: Owner, *, merged: bool = False, shreds: bool = True) -> None:
        async def plan(head: Head) -> Planned[None]:
            head.count_deletion(None)
            head.erased, head.erased_at = head.deletions, head.deleted_at
            head.offered_tags, head.merges, head.was_merged = (), (), merged
            head.user_id, head.passages, head.profile, head.cleanup = "", 0, [], Erase(shreds=shreds)
            return Planned(None)

        partition = self._db.user(user_id)
        with telemetry.span("delete_memory"):
            await self._transactions.change(partition, plan, finish_first=False, shred=shreds)
            telemetry.count("deletions")
            self._notify(user_id, partition.namespace, [Outcome("erased", "all of it was erased")])
            await self._finish(partition)

    async def _delete(self, user_id: Owner, action: str, decide: Callable[[], Awaitable[Decision | None]]) -> bool:
        partition = self._db.user(user_id)

        async def plan(head: Head) -> Planned[Decision | None]:
            if (decision := await decide()) is None:
                return Planned(None, None)
            named, *others = decision.item_ids
            memories = tuple(others) if len(others) <= MOST_DELETED_IDS else None
            head.count_deletion(Deletion(at=time.time(), named=named, is_thread=action != "forget", memories=memories))
            head.cleanup = decision.cleanup
            event = audit.event(action, self._db.now(), decision.item_ids[:_MOST_AUDITED])
            return Planned(decision, [Create(event.item())] if head.user_id else [])

        with telemetry.span("delete_memory"):
            # A lagging replica would say that there is nothing to delete.
            await self._transactions.catch_up(partition)
            decision = await self._transactions.change(partition, plan, shred=True)
            if decision:
                telemetry.count("deletions")
                reason = "it was forgotten" if action == "forget" else "its thread was forgotten"
                gone = [Outcome("forgotten", reason, memory) for memory in decision.memories]
                self._notify(user_id, partition.namespace, gone or [Outcome("forgotten", reason)])
            await self._finish(partition)
        return decision is not None

    async def _finish(self, partition: Partition) -> None:
        try:
            await self._transactions.finish_cleanup(partition)
            await self._db.tidy()
        finally:
            self._on_work(partition)  # to embed what was cut, or to take over from a clean-up that failed

    async def _provenance(self, user_id: Owner) -> Provenance:
        partition = self._db.user(user_id)
        await self._transactions.catch_up(partition)
        await self._transactions.finish_cleanup(partition, only_deletions=True)
        return Provenance(self._db, partition)


def _mention(record: Record, cleanup: Forget, visibility: Visibility, for_model: bool) -> Hit | None:
    current = visibility.current(record)
    left = current and cleanup.apply(current)
    if not isinstance(left, MemoryRecord | TurnPart | ThreadRecord):
        return None
    if for_model and not (isinstance(left, MemoryRecord) or (left.search_text and visibility.has_excerpts)):
        return None
    text = visibility.text(left) if for_model else left.text.strip()
    if not cleanup.matcher.mentioned(text):
        return None
    return replace(Candidate(left, text, score=1.0).hit(), why="shares its words")
