"""Learning stored turns again. They stay as they are, and recallable, while a `Rereading` waits for each batch."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from functools import partial

from .._util.batching import batched
from ..policy import Policy
from ..storage import audit
from ..storage.carried_policy import rules_of
from ..storage.head import Head, Overtaken
from ..storage.jobs import HeldUp
from ..storage.records import Filing, MemoryRecord, Record, Rereading, State, TurnPart
from ..storage.transactions import Planned, Transactions
from ..storage.visibility import Visibility
from ..stores.protocol import MAX_WRITES, Delete, Partition, Put, Where, Write, in_batches
from . import outcomes
from .batch_result import BatchResult
from .comparing import COMPARED_AT_ONCE
from .filing import needs_filing
from .indexing import Indexer
from .learner import Extracted, Learner, TooLarge, in_threads
from .repository import MemoryRepository
from .twins import fitted

logger = logging.getLogger(__name__)

QUEUED = Where([Rereading.type, Filing.type], [State.PENDING])
_IN_A_ROW = 4  # model calls, after which new turns go first again


async def queue(transactions: Transactions, partition: Partition) -> int:
    """Queue one owner's learned turns and unfiled memories, and return how many. What is still queued is replaced."""
    await transactions.catch_up(partition)
    visible, rules = await transactions.visible(partition), rules_of(transactions.policy)
    visible = replace(visible, head=visible.head.replace(inquiries=()))  # what those hide may be free by its turn
    parts = [part async for part in visible.walk(TurnPart) if _readable(visible, part)]
    memories = [memory async for memory in visible.walk(MemoryRecord)]
    unfiled = [memory for memory in memories if visible.text(memory) and needs_filing(memory, transactions.policy)]
    history = [memory for memory in memories if memory.replaced_by and not memory.subjects]  # follows its successor
    queued: list[Record] = [
        Rereading(id=f"r{number:08}", parts=tuple(part.id for part in batch), rules=rules)
        for number, batch in enumerate(sorted(in_threads(parts), key=lambda batch: batch[0].seq))
    ]
    for prefix, group in (("u", unfiled), ("v", history)):
        queued += (Filing(id=f"{prefix}{memory.id}", memory_id=memory.id, rules=rules) for memory in group)

    async def plan(records: Sequence[Record], head: Head) -> Planned[None]:
        return Planned(None, [Put(record.item()) for record in records] if head.user_id else None)

    for some in batched([*queued, audit.event("relearn", visible.now)] if queued else [], MAX_WRITES):
        await transactions.change(partition, partial(plan, some))
    return len({part.turn for part in parts}) + len(unfiled)


class Relearner(Learner):
    """Reads a few of one user's queued batches. Their summaries, dates and positions stay as they are."""

    async def run(self) -> bool:
        db, done = self._db, 0
        try:
            async for queued in self._queued():
                self._head = await self._transactions.finish_cleanup(self._partition)
                self._version, held_up = self._head.version, self._held_up
                if isinstance(rereading := queued[0], Rereading):
                    visibility = self._transactions.visibility(self._head)
                    stored = await db.read(TurnPart, self._partition, rereading.parts)
                    shown = (_shown(visibility, part) for part in stored if _readable(visibility, part))
                    if parts := sorted((part.replace(rules=rereading.rules) for part in shown), key=lambda p: p.seq):
                        await self._learn(parts)
                    if self._held_up is held_up:
                        await self._transactions.change(self._partition, partial(self._strike_off, rereading))
                else:
                    await self._compare([filing for filing in queued if isinstance(filing, Filing)])
                if (done := done + 1) >= _IN_A_ROW and not self._held_up:
                    break
        except Overtaken:
            pass
        finally:
            await self._lease.release()
        if self._held_up:
            raise HeldUp(f"Some turns wait to be learned again, as {self._held_up}.") from self._held_up
        return True

    async def _queued(self) -> AsyncIterator[Sequence[Record]]:
        """The work of each model call. Memories come last, as reading their turns will have filed most of them."""
        async for rereading in self._db.walk(Rereading, self._partition, Where([Rereading.type]), page=_IN_A_ROW):
            yield [rereading]
        filings = await self._db.scan(Filing, self._partition, Where([Filing.type]), limit=_IN_A_ROW * COMPARED_AT_ONCE)
        for some in batched(filings, COMPARED_AT_ONCE):
            yield some

    async def _strike_off(self, rereading: Rereading, head: Head) -> Planned[None]:
        is_same = await self._db.read(Rereading, self._partition, [rereading.id]) == [rereading]
        return Planned(None, [Delete(rereading.id)] if is_same else None)

    async def _always_known(
        self, repository: MemoryRepository, parts: Sequence[TurnPart], policy: Policy
    ) -> list[MemoryRecord]:
        """Also what was learned from `parts`, so that the extractor can repeat it in the same words."""
        ids = sorted({id for part in parts for id in part.memory_ids})
        learned = await self._db.read(MemoryRecord, self._partition, ids)
        return [*learned, *await super()._always_known(repository, parts, policy)]

    async def _commit(
        self, seen: Visibility, repository: MemoryRepository, parts: Sequence[TurnPart], extracted: Extracted
    ) -> Sequence[outcomes.Outcome]:
        drafts, turns = extracted.decisions.drafts, {part.turn for part in parts}
        texts = [draft.memory.text for draft in drafts]
        ids = [
            *(id for part in parts for id in part.memory_ids),
            *(old.id for old in extracted.related if old.status != "active" or not turns.isdisjoint(old.sources)),
            *(id for draft in drafts for id in draft.replaces),
            *(withdrawal.memory_id for withdrawal in extracted.decisions.withdrawals),
        ]

        async def plan(head: Head) -> Planned[list[outcomes.Outcome]]:
            visibility = self._transactions.visibility(head, seen.policy)
            stored = await self._still_pending(head, parts)
            reconciler = await repository.reconciler(visibility, texts, ids, keys=seen.policy.keys)
            decisions = await asyncio.to_thread(fitted, extracted.decisions, reconciler, visibility)
            result = await asyncio.to_thread(BatchResult, visibility, reconciler, stored, decisions)
            marked = [
                old.replace(marks=tuple(dict.fromkeys((*old.marks, *new.marks))))
                for old, new in zip(stored, result.marked, strict=True)
                if not set(new.marks) <= set(old.marks)
            ]
            ending = [m for m in reconciler.changed if m.valid_until != reconciler.stored.get(m.id, m).valid_until]
            happened = [outcome for outcome in result.outcomes if outcome.action != "reinforced"]
            writes: list[Write] = [
                *await repository.save(visibility, reconciler, marking=ending, words=extracted.words),
                *await Indexer(self._db).writes(marked, stored={part.id for part in marked}),
                *outcomes.events(happened, visibility.now),
            ]
            if len(list(in_batches(writes))) > 1:
                raise TooLarge
            return Planned(happened, writes or None)

        happened = await self._transactions.change(self._partition, plan)
        outcomes.report(happened)
        self._notify(self._head.user_id, self._partition.namespace, happened)
        return happened

    async def _set_aside(self, visibility: Visibility, part: TurnPart, reason: str) -> None:
        logger.error("Turn %s was not learned again, as %s. What it gave before stays.", part.id, reason)

    async def _still_pending(self, head: Head, parts: Sequence[TurnPart]) -> list[TurnPart]:
        """Read `parts` as they are stored. Raises `Overtaken` if any words that the extractor is shown have gone."""
        visibility = self._transactions.visibility(head)
        stored = sorted(await self._db.read(TurnPart, self._partition, [p.id for p in parts]), key=lambda p: p.seq)
        texts = [_shown(visibility, part).text for part in stored if _readable(visibility, part)]
        if head.deletions != self._head.deletions or texts != [part.text for part in parts]:
            raise Overtaken
        return stored


def _readable(visibility: Visibility, part: TurnPart) -> bool:
    return part.state != State.PENDING and bool(visibility.text(part))


def _shown(visibility: Visibility, part: TurnPart) -> TurnPart:
    """`part` with spaces for its hidden words, so that a quote is found at the place that it has in the store."""
    text = part.text
    for start, end in visibility.hidden(part):
        text = text[:start] + " " * (end - start) + text[end:]
    return part.replace(text=text, marks=tuple(mark for mark in part.marks if mark.memory))
