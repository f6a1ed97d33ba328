"""Learning one user's pending turns: show a batch to the extractor, admit its answer, and commit it once."""

import asyncio
import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from .._util import telemetry
from .._util.batching import batched
from ..models import Batch, Extractor
from ..policy import Policy, for_learning
from ..storage.carried_policy import under_rules
from ..storage.filtered import Filtered
from ..storage.head import Head, Overtaken
from ..storage.jobs import HeldUp
from ..storage.lease import HeadLease
from ..storage.records import (
    Comparison,
    Filing,
    MemoryRecord,
    Record,
    Rereading,
    State,
    ThreadRecord,
    TurnPart,
    expiry,
    thread_key,
)
from ..storage.transactions import Planned, Transactions
from ..storage.visibility import Visibility
from ..stores.protocol import Create, Delete, Partition, Put, Where, Write, in_batches
from . import outcomes
from .admission import Admission
from .asking import EXTRACT_SECONDS, Failed, Refused, TooSlow
from .batch_result import BatchResult
from .comparing import COMPARED_AT_ONCE, Comparer
from .content_filter import FilteredAsker
from .evidence import Utterance
from .filing import other_words
from .outcomes import Outcome
from .reconcile import Reconciler
from .reindex import reindex
from .repository import MemoryRepository
from .review import Decisions, decide
from .summaries import admitted_summary

logger = logging.getLogger(__name__)

BATCH_PARTS = 24
BATCH_BYTES = 16_000
SET_ASIDE_FOR = timedelta(days=30)
_MOST_PROPOSALS = 48
_PAGE = 4 * BATCH_PARTS
_AGAIN = (Rereading.type, Filing.type)  # these sort last
_PENDING = Where([TurnPart.type, Comparison.type, *_AGAIN], [State.PENDING])


class TooLarge(Exception):
    """What the batch changes does not fit one transaction. It should fit in this many `pieces`."""

    def __init__(self, pieces: int = 2) -> None:
        super().__init__("it gave more memories than one transaction holds")
        self.pieces = pieces


@dataclass(slots=True)
class Extracted:
    """What was decided about a batch, its admitted summary, and the records that were read for it."""

    thread: ThreadRecord
    decisions: Decisions = field(default_factory=Decisions)
    related: Sequence[MemoryRecord] = ()
    summary: str = ""
    builds_on: str = ""
    words: Mapping[str, Sequence[str]] = field(default_factory=dict)


class Learner:
    """One pass over one user's backlog. Raises `Busy` if another process is on it."""

    def __init__(
        self,
        transactions: Transactions,
        extractor: Extractor,
        partition: Partition,
        notify: outcomes.Notify,
        filtered: Filtered,
        *,
        has_extractor: bool,
    ) -> None:
        self._transactions, self._db, self._notify = transactions, transactions.db, notify
        self._partition, self._has_extractor = partition, has_extractor
        self._asker = FilteredAsker(extractor, EXTRACT_SECONDS, filtered, lambda: self._head.user_id)
        self._held_up: Failed | None = None
        self._lease = HeadLease(transactions, partition)
        self._head = Head()
        self._version = 0  # the head's version, unless another writer has come since the backlog was read
        self._last_id = ""
        self._lease_cleared = False

    async def run(self) -> bool:
        """Learn what is pending now. Turns that arrive meanwhile are left to fill a batch of their own.

        If the extractor fails on some turns only, the rest are learned, and then its error is raised. Returns whether
        `relearn` has queued anything, which is left to a `Relearner`.
        """
        try:
            more, after, waiting = True, None, set[str]()
            while more:
                self._head = await self._transactions.finish_cleanup(self._partition)
                self._version = self._head.version
                found = await self._db.scan(Record, self._partition, _PENDING, limit=_PAGE, after=after)
                pending = [record for record in found if record.type not in _AGAIN]
                parts = [part for part in pending if isinstance(part, TurnPart)]
                # What may restate a deleted memory would be learned again, so its thread waits for the verdict.
                waiting |= {part.thread_id for part in parts if self._head.withholds(part)}
                batches = list(in_threads([part for part in parts if part.thread_id not in waiting]))
                comparisons, more = [c for c in pending if isinstance(c, Comparison)], len(pending) == _PAGE
                self._last_id = batches[-1][-1].id if batches and not (more or comparisons) else ""
                try:
                    for batch in batches:
                        await self._learn(batch)
                    for some in batched(comparisons, COMPARED_AT_ONCE):
                        await self._compare(some)
                    after = pending[-1].item().seq if (self._held_up or waiting) and pending else None
                except Overtaken:
                    more = True
        finally:
            await self._lease.release(stored=self._lease_cleared)
        if self._held_up:
            await reindex(self._transactions, self._partition)  # the caller stops at the error
            raise HeldUp(f"Some turns stay pending, as {self._held_up}.") from self._held_up
        return len(pending) < len(found)

    async def _learn(self, parts: Sequence[TurnPart], *, without_context: bool = False) -> None:
        policy = for_learning(under_rules(self._transactions.policy, parts[0].rules), has_extractor=self._has_extractor)
        visibility = self._transactions.visibility(self._head, policy)
        repository = MemoryRepository(self._db, self._partition)
        try:
            with self._db.span("upsert_memory") as span:
                extracted = await self._read(visibility, repository, parts, without_context)
                happened = await self._commit(visibility, repository, parts, extracted)
                written = {outcome.memory.id for outcome in happened if outcome.memory}
                span.set_attribute("gen_ai.memory.record.count", len(written))
                telemetry.count("learned_turns", sum(part.part == 0 for part in parts))
        except Failed as error:
            if starts := [at for at, part in enumerate(parts) if at and part.role == "user" and not part.part]:
                middle = starts[len(starts) // 2]  # split between exchanges, so that only the one at fault waits
                await self._learn(parts[:middle])
                await self._learn(parts[middle:])
            else:
                if self._held_up:  # a second failure may mean that everything fails
                    await self._asker.prove_working()
                self._held_up = error
        except (Refused, TooLarge, TooSlow) as error:
            if len(parts) > 1:
                pieces = error.pieces if isinstance(error, TooLarge) else 2
                for some in batched(parts, math.ceil(len(parts) / pieces)):
                    await self._learn(some)
            elif isinstance(error, TooSlow):
                raise  # it may be an outage, which sets nothing aside
            elif not without_context:
                await self._learn(parts, without_context=True)  # the context may be at fault
            else:
                if isinstance(error, Refused) and not error.is_certain:
                    await self._asker.prove_working()
                await self._set_aside(visibility, parts[0], str(error))

    async def _compare(self, comparisons: Sequence[Comparison]) -> None:
        await self._lease.take(self._head)
        comparer = Comparer(self._transactions, self._partition, self._asker, self._notify)
        try:
            await comparer.run(comparisons)
        except Failed as error:
            self._held_up = error

    async def _read(
        self, visibility: Visibility, repository: MemoryRepository, parts: Sequence[TurnPart], without_context: bool
    ) -> Extracted:
        if not visibility.policy.extract:
            return Extracted(await repository.thread(parts[0].thread_id, parts[0].at))
        if head := await self._lease.take(self._head):
            if head.version != self._version:
                await self._still_pending(head, parts)  # the lease's last owner may have just learned them
            self._head = head.replace(version=head.version + 1)
            self._version += 1
        utterances, policy = Utterance.all_in(parts), visibility.policy
        said = [u.text for u in utterances if u.first.role == "user"] or [u.text for u in utterances]
        thread, before, related, keyed = await asyncio.gather(
            repository.thread(parts[0].thread_id, parts[0].at),
            self._before(visibility, parts[0]),
            repository.about("\n".join(said), self._head.profile),
            self._always_known(repository, parts, policy),
        )
        related = list({memory.id: memory for memory in (*keyed, *related)}.values())
        unexpired = [memory for memory in related if not memory.expired(visibility.now)]
        known = [memory for memory in unexpired if memory.status_at(visibility.now) in ("active", "ended")][
            : repository.most_known + len(keyed)
        ]
        batch = Batch(
            turns=[utterance.turn for utterance in utterances],
            before=[] if without_context else [utterance.turn for utterance in before],
            summary="" if without_context else visibility.text(thread),
            topics=policy.topics,
            known=[] if without_context else [memory.for_extractor(visibility.now) for memory in known],
            tags=dict(policy.tags),
            keys=dict(policy.keys),
            subjects={} if without_context else {subject.name: subject.words for subject in repository.subjects},
        )
        extraction = await self._asker.extract(batch)
        if len(extraction.proposals) > _MOST_PROPOSALS and len(parts) > 1:
            raise TooLarge(len(extraction.proposals) // _MOST_PROPOSALS + 1)  # before it is reviewed
        admission = Admission(utterances, policy, before=before, known=unexpired, tagged=extraction.tagged is True)
        decisions = await decide(extraction, admission, self._asker)
        if not policy.topics:
            decisions.drafts += await asyncio.to_thread(list, admission.unclaimed(decisions.drafts))
        summary = await asyncio.to_thread(admitted_summary, extraction.summary, batch, policy)
        return Extracted(thread, decisions, related, summary, batch.summary, other_words(extraction.subjects, policy))

    async def _always_known(
        self, repository: MemoryRepository, parts: Sequence[TurnPart], policy: Policy
    ) -> list[MemoryRecord]:
        return await repository.with_keys(policy.keys)

    async def _commit(
        self, seen: Visibility, repository: MemoryRepository, parts: Sequence[TurnPart], extracted: Extracted
    ) -> Sequence[Outcome]:
        asked = await self._asked_before(parts[0])

        async def plan(head: Head) -> Planned[tuple[Head, list[Outcome]]]:
            visibility = self._transactions.visibility(head, seen.policy)
            # Whatever changes turns, summaries or memories raises the version, so it says whether to read them again.
            reread = head.version != self._version or extracted.thread.expired(visibility.now)
            fresh, thread = parts, extracted.thread
            if reread:
                fresh, thread = await asyncio.gather(
                    self._still_pending(head, parts), repository.thread(parts[0].thread_id, parts[0].at)
                )
            fresh = list(_with_replies_linked(fresh, asked))
            texts = [draft.memory.text for draft in extracted.decisions.drafts]
            ids = [memory.id for memory in extracted.related]
            reconciler = await repository.reconciler(visibility, texts, ids, keys=seen.policy.keys, reread=reread)
            learned, happened = await asyncio.to_thread(_learned, visibility, reconciler, fresh, thread, extracted)
            saved = await repository.save(visibility, reconciler, learned, words=extracted.words)
            writes = list(_with_turns_recreated(saved))
            writes += outcomes.events(happened, visibility.now, thread.thread_id)
            if len(list(in_batches(writes))) > 1:
                raise TooLarge
            head.passages += len(parts)
            if parts[-1].id == self._last_id:
                self._lease.leave(head)
            return Planned((head.replace(version=head.version + 1), happened), writes)

        known = self._head if self._head.version == self._version else None
        self._head, happened = await self._transactions.change(self._partition, plan, known=known)
        outcomes.report(happened)
        self._notify(self._head.user_id, self._partition.namespace, happened)
        self._version += 1
        self._lease_cleared = parts[-1].id == self._last_id
        if self._head.cleanup:
            cleaned = await self._transactions.finish_cleanup(self._partition, known=self._head)
            self._head = self._head.replace(cleanup=None, version=cleaned.version)
        return happened

    async def _set_aside(self, visibility: Visibility, part: TurnPart, reason: str) -> None:
        async def plan(head: Head) -> Planned[None]:
            [fresh] = await self._still_pending(head, [part])
            ttl = visibility.policy.turn_ttl
            expires_at = expiry(visibility.now, None if ttl is None else max(ttl, SET_ASIDE_FOR))
            return Planned(None, [Put(fresh.replace(state=State.FAILED, failure=reason, expires_at=expires_at).item())])

        await self._transactions.change(self._partition, plan)
        telemetry.count("failed_turns")
        logger.error("Turn %s was set aside, as %s. `MemoryBank.retry` queues it again.", part.id, reason)

    async def _still_pending(self, head: Head, parts: Sequence[TurnPart]) -> list[TurnPart]:
        stored = {part.id: part for part in await self._db.read(TurnPart, self._partition, [p.id for p in parts])}
        fresh = [stored[part.id] for part in parts if part.id in stored and stored[part.id].state == State.PENDING]
        if head.deletions != self._head.deletions or len(fresh) != len(parts):
            raise Overtaken
        return fresh

    async def _earlier(self, part: TurnPart, limit: int) -> list[TurnPart]:
        """The parts before `part` in its thread, latest first."""
        where = Where(types=[TurnPart.type], tag=thread_key(part.thread_id))
        return await self._db.scan(TurnPart, self._partition, where, limit=limit, descending=True, after=part.seq)

    async def _asked_before(self, first: TurnPart) -> str | None:
        """The user's turn that a batch goes on answering, unless it opens with a new one."""
        if first.role == "user" or first.reply_to:
            return first.reply_to
        return next((part.turn for part in await self._earlier(first, BATCH_PARTS) if part.role == "user"), None)

    async def _before(self, visibility: Visibility, first: TurnPart) -> list[Utterance]:
        earlier = await self._earlier(first, 2)
        return Utterance.all_in(
            [part.replace(text=text) for part in reversed(earlier) if (text := visibility.text(part))]
        )


def _learned(
    visibility: Visibility,
    reconciler: Reconciler,
    parts: Sequence[TurnPart],
    thread: ThreadRecord,
    extracted: Extracted,
) -> tuple[list[Record], list[Outcome]]:
    """Return the batch's parts and thread as they are to be stored, and its outcomes. Memories go into `reconciler`."""
    result = BatchResult(visibility, reconciler, parts, extracted.decisions)
    # The new summary builds on the one that the extractor was shown, which may have been dropped or run out since.
    summary = extracted.summary if extracted.builds_on in ("", visibility.text(thread)) else ""
    return [*result.parts(thread), result.thread(thread, summary)], result.outcomes


def _with_replies_linked(parts: Sequence[TurnPart], asked: str | None) -> Iterator[TurnPart]:
    """Set `reply_to` on each reply that was recorded apart from its question, so that deletions follow it."""
    for part in parts:
        asked = part.turn if part.role == "user" else asked
        yield part.replace(reply_to=asked) if part.role == "assistant" and not part.reply_to else part


def _with_turns_recreated(writes: Sequence[Write]) -> Iterator[Write]:
    """Delete and create each turn that gains its vector. Cosmos DB prices a replace at two inserts of the new item."""
    for write in writes:
        if isinstance(write, Put) and write.item.type == TurnPart.type and write.item.vector is not None:
            yield from (Delete(write.item.id), Create(write.item))
        else:
            yield write


def in_threads(pending: Sequence[TurnPart]) -> Iterator[list[TurnPart]]:
    """Split each thread's parts, in order, into batches that fit one model call and one transaction."""
    threads: dict[str, list[TurnPart]] = {}
    for part in pending:
        threads.setdefault(part.thread_id, []).append(part)
    for parts in threads.values():
        batch: list[TurnPart] = []
        size = 0
        for part in parts:
            size += len(part.text.encode())
            if batch and (len(batch) == BATCH_PARTS or size > BATCH_BYTES or part.rules != batch[0].rules):
                yield batch
                batch, size = [], len(part.text.encode())
            batch.append(part)
        yield batch
