"""Deleting. A decision goes into the head in one write; the clean-up follows it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import islice, takewhile

from .._util import telemetry
from ..models import Filter, Hit, Owner
from ..recall.candidates import Candidate
from ..storage import audit
from ..storage.cleaning import pages
from ..storage.cleanups import Erase, Forget, Inquiry
from ..storage.head import MOST_DELETED_IDS, Deletion, DeletionFence, Head, Overtaken
from ..storage.records import MemoryRecord, Record, ThreadRecord, TurnPart, new_id, searched_types
from ..storage.transactions import Planned, Transactions
from ..storage.visibility import Visibility
from ..stores.protocol import Create, Partition, Where
from .asking import EXTRACT_SECONDS
from .inquiry import Clauses, Judge, candidates, nearest, taken_by
from .outcomes import Notify, Outcome
from .provenance import Decision, Provenance

ASK_SECONDS = 20.0
GIVE_UP_AFTER = timedelta(days=1)
MOST_INQUIRIES = 8
_MOST_AUDITED = 200
_NEAR, _MOST_NEAR = 0.3, 30  # the lead in meaning at which a clause is listed, though it shares no term

_Decide = Callable[[Provenance], Awaitable[Decision | None]]


class Forgetter:
    """Deletes items, threads and users. It works with no model, and never waits for a learner's lease."""

    def __init__(
        self, transactions: Transactions, judge: Judge, on_work: Callable[[Partition], None], notify: Notify
    ) -> None:
        self._transactions, self._db, self._judge = transactions, transactions.db, judge
        self._on_work, self._notify = on_work, notify

    async def forget(self, user_id: Owner, item_id: str) -> Decision | None:
        """Return what it took for certain, or None if there is no such item."""
        return await self._delete(user_id, "forget", lambda provenance: provenance.item(item_id))

    async def forget_thread(self, user_id: Owner, thread_id: str) -> None:
        await self._delete(user_id, "forget_thread", lambda provenance: provenance.thread(thread_id))

    async def preview(self, user_id: Owner, item_id: str, *, asks: bool = True) -> Decision | None:
        """What `forget` would take now, or None if there is no such item. Unless it `asks`, as if with no model."""
        provenance = await self._provenance(user_id)
        decision = await provenance.item(item_id)
        asked, otherwise = await self._candidates(self._db.user(user_id), decision if asks else None, provenance)
        if decision and asked:
            going = await self._judge.restating(decision.statements, asked, otherwise, self._db.now(), ASK_SECONDS)
            await provenance.redecide(decision, asked, otherwise if going is None else going)
        return decision

    async def preview_thread(self, user_id: Owner, thread_id: str) -> Decision:
        """What `forget_thread` would take now."""
        return await (await self._provenance(user_id)).thread(thread_id)

    async def mentions(
        self, user_id: Owner, decision: Decision | None, *, for_model: bool = False, where: Filter | None = None
    ) -> list[Hit]:
        """What stays and shares the deleted words, or else their meaning: memories first, then the newest."""
        if decision is None:
            return []
        partition, hits = self._db.user(user_id), []
        visibility, near = await self._transactions.visible(partition, where=where), dict[str, list[str]]()
        every = sorted(await nearest(self._db, partition, decision.statements), key=lambda found: -found.lead)
        # The vector of a text that loses words says nothing of the rest.
        staying = (found for found in every if found.is_alone or decision.cleanup.apply(found.record) == found.record)
        for found in islice(takewhile(lambda found: found.lead >= _NEAR, staying), _MOST_NEAR):
            near.setdefault(found.record.id, []).append(found.text)

        def mentioning(records: list[Record]) -> list[Hit]:
            mention = partial(_mention, decision.cleanup, visibility, for_model)
            return [hit for record in records if (hit := mention(record, near.get(record.id, ())))]

        async for page in pages(self._db.walk(Record, partition, Where(searched_types()))):
            hits += await asyncio.to_thread(mentioning, page)
        return sorted(hits, key=lambda hit: (hit.kind not in ("turn", "summary"), hit.score, hit.at), reverse=True)

    async def settle(self, partition: Partition, *, asks: bool) -> bool:
        """End the deletions that have waited a day for the extractor, and if it `asks`, those that it now answers.

        Returns False if this process should try again.
        """
        if not self._transactions.has_inquiries(partition):
            return True
        inquiries, is_done = (await self._transactions.head(partition)).inquiries, True
        for waiting, inquiry in reversed(list(enumerate(reversed(inquiries)))):
            if waiting >= MOST_INQUIRIES or self._db.now() - inquiry.at >= GIVE_UP_AFTER:
                await self._end(partition, inquiry, None)
            elif asks and self._judge.asker.finds_restatements:
                is_done = is_done and await self._ask(partition, inquiry, EXTRACT_SECONDS)
        return is_done

    async def conclude(self, partition: Partition) -> None:
        """End every deletion that waits for the extractor, with its answer if one comes as fast as for `forget`."""
        asks = self._judge.asker.finds_restatements
        for inquiry in (await self._transactions.finish_cleanup(partition)).inquiries:
            if not (asks := asks and await self._ask(partition, inquiry, ASK_SECONDS)):
                await self._end(partition, inquiry, None)

    async def erase(
        self, user_id: Owner, *, merged: bool = False, shreds: bool = True, unless: DeletionFence | None = None
    ) -> None:
        """Raises `Overtaken`, and erases nothing, if some of it has been deleted since `unless`."""

        async def plan(head: Head) -> Planned[None]:
            if unless and unless.deleted_since(head) and not unless.erased_since(head):
                raise Overtaken
            head.count_deletion(None)
            head.erased, head.erased_at = head.deletions, head.deleted_at
            head.offered_tags, head.merges, head.was_merged, head.inquiries = (), (), merged, ()
            head.user_id, head.passages, head.profile, head.cleanup = "", 0, [], Erase(shreds=shreds)
            head.corrected, head.stalls = {}, {}
            return Planned(None)

        partition = self._db.user(user_id)
        with self._db.span("delete_memory"):
            await self._transactions.change(partition, plan, finish_first=False, shred=shreds)
            telemetry.count("deletions")
            self._notify(user_id, partition.namespace, [Outcome("erased", "all of it was erased")])
            await self._finish(partition)

    async def _delete(self, user_id: Owner, action: str, decide: _Decide) -> Decision | None:
        partition, inquiry_id = self._db.user(user_id), new_id("q")

        async def plan(head: Head) -> Planned[tuple[Decision | None, Inquiry | None]]:
            provenance = Provenance(self._db, partition)
            if (decision := await decide(provenance)) is None:
                return Planned((None, None), None)
            asked, otherwise = await self._candidates(partition, decision, provenance)
            if asked:
                await provenance.redecide(decision, asked, frozenset())
                shown = {"id", "text", "quote", "at", "kind"}
                inquiry = Inquiry(
                    id=inquiry_id,
                    at=self._db.now(),
                    statements=[MemoryRecord(**memory.model_dump(include=shown)) for memory in decision.statements],
                    withheld=Forget(verbatim=frozenset[str]().union(*asked.values()), reach="certain"),
                    otherwise=otherwise,
                )
                head.inquiries += (inquiry,)
            await _note(head, decision, provenance, is_thread=action != "forget")
            event = audit.event(action, self._db.now(), decision.item_ids[:_MOST_AUDITED])
            writes = [Create(event.item())] if head.user_id else []
            return Planned((decision, head.inquiries[-1] if asked else None), writes)

        with self._db.span("delete_memory"):
            # A lagging replica would say that there is nothing to delete.
            await self._transactions.catch_up(partition)
            decision, inquiry = await self._transactions.change(partition, plan, shred=True)
            if decision:
                telemetry.count("deletions")
                reason = "it was forgotten" if action == "forget" else "its thread was forgotten"
                gone = [Outcome("forgotten", reason, memory) for memory in decision.memories]
                self._notify(user_id, partition.namespace, gone or [Outcome("forgotten", reason)])
            await self._finish(partition, inquiry)
        return decision

    async def _candidates(
        self, partition: Partition, decision: Decision | None, provenance: Provenance
    ) -> tuple[Clauses, frozenset[str]]:
        if not (decision and decision.statements and self._judge.asker.finds_restatements):
            return {}, frozenset()
        return await candidates(decision, await nearest(self._db, partition, decision.statements), provenance)

    async def _ask(self, partition: Partition, inquiry: Inquiry, seconds: float) -> bool:
        """Ask about the candidates as they are stored now, and end the `inquiry` unless no answer comes."""
        provenance = Provenance(self._db, partition)
        await provenance.load()
        asked = await taken_by(inquiry.withheld, provenance)
        going = await self._judge.restating(inquiry.statements, asked, inquiry.otherwise, self._db.now(), seconds)
        if going is not None:
            await self._end(partition, inquiry, going)
        return going is not None

    async def _end(self, partition: Partition, inquiry: Inquiry, verdict: frozenset[str] | None) -> None:
        """Delete the clauses that the `verdict` names, or with none, those that go if no answer comes."""

        async def plan(head: Head) -> Planned[None]:
            if not (stored := next((waiting for waiting in head.inquiries if waiting.id == inquiry.id), None)):
                return Planned(None, None)
            if verdict is not None and stored.withheld.verbatim != inquiry.withheld.verbatim:
                return Planned(None, None)  # another deletion has cut its candidates since, so it is asked again
            head.inquiries = tuple(waiting for waiting in head.inquiries if waiting is not stored)
            if going := stored.otherwise if verdict is None else verdict:
                provenance = Provenance(self._db, partition)
                await _note(head, await provenance.clauses(inquiry.statements[0].id, going), provenance)
            return Planned(None)

        await self._transactions.change(partition, plan, shred=True)
        await self._transactions.finish_cleanup(partition)
        self._on_work(partition)  # to learn the turns that waited, or to ask again

    async def _finish(self, partition: Partition, inquiry: Inquiry | None = None) -> None:
        try:
            await self._transactions.finish_cleanup(partition)
            if inquiry and not await self._ask(partition, inquiry, ASK_SECONDS):
                await self.settle(partition, asks=False)
            await self._db.tidy()
        finally:
            self._on_work(partition)  # to embed what was cut, or to take over from a clean-up that failed

    async def _provenance(self, user_id: Owner) -> Provenance:
        partition = self._db.user(user_id)
        await self._transactions.catch_up(partition)
        await self._transactions.finish_cleanup(partition, only_deletions=True)
        return Provenance(self._db, partition)


async def _note(head: Head, decision: Decision, provenance: Provenance, *, is_thread: bool = False) -> None:
    """Put `decision` into `head`, and list it there for the runs that are under way."""

    def listed(ids: Collection[str]) -> tuple[str, ...] | None:
        return tuple(ids) if len(ids) <= MOST_DELETED_IDS else None

    named, *others = decision.item_ids
    head.count_deletion(
        Deletion(
            at=time.time(), named=named, is_thread=is_thread, memories=listed(others), threads=listed(decision.threads)
        )
    )
    head.cleanup = decision.cleanup
    head.inquiries = tuple([await asyncio.to_thread(provenance.recut, old, head.cleanup) for old in head.inquiries])


def _mention(
    cleanup: Forget, visibility: Visibility, for_model: bool, record: Record, near: Sequence[str]
) -> Hit | None:
    current = visibility.current(record)
    left = current and cleanup.apply(current)
    if not isinstance(left, MemoryRecord | TurnPart | ThreadRecord):
        return None
    if for_model and not (isinstance(left, MemoryRecord) or (left.search_text and visibility.has_excerpts)):
        return None
    text = visibility.text(left) if for_model else left.text.strip()
    if cleanup.matcher.shares("\n".join([text, *getattr(left, "subjects", ())])):
        return replace(Candidate(left, text, score=1.0).hit(), why="shares its words")
    return (
        replace(Candidate(left, text, score=0.5).hit(), why="near in meaning") if any(map(text.count, near)) else None
    )
