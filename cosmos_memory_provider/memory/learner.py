"""Learning one user's pending turns: show a batch to the extractor, admit its answer, and commit it once."""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from .._util import telemetry
from ..clients.structured import is_refusal
from ..errors import describe, http_status
from ..extractors.rule_based import RuleExtractor
from ..models import Batch, Extraction, Extractor
from ..policy import Policy
from ..storage.carried_policy import under_rules
from ..storage.head import Head, Overtaken
from ..storage.lease import HeadLease
from ..storage.records import MemoryRecord, Record, State, ThreadRecord, TurnPart, expiry, thread_key
from ..storage.transactions import Change, Transactions
from ..storage.visibility import Visibility
from ..stores.protocol import Partition, Put, Where, in_batches
from .admission import Admission, Draft, Utterance
from .batch_result import BatchResult
from .reconcile import Reconciler
from .repository import KNOWN, MemoryRepository
from .summaries import admitted_summary

logger = logging.getLogger(__name__)

BATCH_PARTS = 24
BATCH_BYTES = 16_000
EXTRACT_SECONDS = 300.0
SET_ASIDE_FOR = timedelta(days=30)
_PAGE = 4 * BATCH_PARTS
_PERMANENT_ERRORS = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError)  # unlike an outage


class _Refused(Exception):
    """The extractor will never read this batch. The message is safe to store."""


class _TooLarge(Exception):
    """What the batch changes does not fit one transaction."""


class _TooSlow(TimeoutError):
    """The extractor ran out of time. A slow model may manage a smaller batch."""


@dataclass(slots=True)
class _Extracted:
    """The admitted drafts and summary of a batch, and the records that were read for it."""

    thread: ThreadRecord
    drafts: list[Draft] = field(default_factory=list)
    related: Sequence[MemoryRecord] = ()
    summary: str = ""
    builds_on: str = ""


class Learner:
    """One pass over one user's backlog. Raises `Busy` if another process is on it."""

    def __init__(self, transactions: Transactions, extractor: Extractor, partition: Partition) -> None:
        self._transactions, self._db = transactions, transactions.db
        self._extractor, self._partition = extractor, partition
        self._lease = HeadLease(transactions, partition)
        self._head = Head()
        self._version = 0  # the head's version, unless another writer has come since the backlog was read
        self._last_id = ""
        self._lease_cleared = False

    async def run(self) -> None:
        """Learn what is pending now. Turns that arrive meanwhile are left to fill a batch of their own."""
        try:
            more = True
            while more:
                self._head = await self._transactions.finish_cleanup(self._partition)
                self._version = self._head.version
                pending = await self._db.scan(
                    TurnPart, self._partition, Where([TurnPart.type], [State.PENDING]), limit=_PAGE
                )
                batches, more = list(_batches(pending)), len(pending) == _PAGE
                self._last_id = batches[-1][-1].id if batches and not more else ""
                try:
                    for batch in batches:
                        await self._learn(batch)
                except Overtaken:
                    more = True
        finally:
            await self._lease.release(stored=self._lease_cleared)

    async def _learn(self, parts: Sequence[TurnPart], *, without_context: bool = False) -> None:
        visibility = self._transactions.visibility(self._head, under_rules(self._transactions.policy, parts[0].rules))
        repository = MemoryRepository(self._db, self._partition)
        try:
            with telemetry.span("upsert_memory") as span:
                span.set_attribute("gen_ai.memory.record.count", len(parts))
                extracted = await self._read(visibility, repository, parts, without_context)
                await self._commit(visibility, repository, parts, extracted)
                telemetry.count("learned_turns", sum(part.part == 0 for part in parts))
        except (_Refused, _TooLarge, _TooSlow) as error:
            if len(parts) > 1:
                await self._learn(parts[: len(parts) // 2])
                await self._learn(parts[len(parts) // 2 :])
            elif isinstance(error, _TooSlow):
                raise  # it may be an outage, which sets nothing aside
            elif not without_context:
                await self._learn(parts, without_context=True)  # the context may be at fault
            else:
                await self._set_aside(visibility, parts[0], str(error))

    async def _read(
        self, visibility: Visibility, repository: MemoryRepository, parts: Sequence[TurnPart], without_context: bool
    ) -> _Extracted:
        if not visibility.policy.extract:
            return _Extracted(await self._thread(parts[0]))
        if not isinstance(self._extractor, RuleExtractor) and (head := await self._lease.take(self._head)):
            if head.version != self._version:
                await self._still_pending(head, parts)  # the lease's last owner may have just learned them
            self._head = head.replace(version=head.version + 1)
            self._version += 1
        utterances = Utterance.all_in(parts)
        thread, before, related = await asyncio.gather(
            self._thread(parts[0]),
            self._before(visibility, parts[0]),
            repository.about("\n".join(each.text for each in sorted(utterances, key=lambda u: u.first.role != "user"))),
        )
        active = [memory for memory in related if memory.status == "active" and not memory.expired(visibility.now)]
        known = active[:KNOWN]
        turns = [each.turn() for each in utterances]
        batch = Batch(
            turns=turns,
            before=[] if without_context else [each.turn() for each in before],
            summary="" if without_context else visibility.text(thread),
            topics=visibility.policy.topics,
            known=[] if without_context else [memory.public() for memory in known],
        )
        extraction = await self._extract(batch)
        drafts = await asyncio.to_thread(_admitted, extraction, utterances, before, known, visibility.policy)
        summary = await asyncio.to_thread(admitted_summary, extraction.summary, batch, visibility.policy)
        return _Extracted(thread, drafts, related, summary, batch.summary)

    async def _extract(self, batch: Batch) -> Extraction:
        deadline = asyncio.timeout(EXTRACT_SECONDS)
        try:
            async with deadline:
                extraction = await self._extractor.extract(batch)
        except Exception as error:
            if deadline.expired():
                raise _TooSlow from error
            if http_status(error) is None and isinstance(error, _PERMANENT_ERRORS):
                raise _Refused(f"the model's answer could not be used: {describe(error)}") from error
            if is_refusal(error):
                raise _Refused(f"the model refused it: {describe(error)}") from error
            raise
        if not isinstance(extraction, Extraction) or not isinstance(extraction.summary or "", str):
            raise _Refused("the extractor did not return an Extraction")
        return Extraction(list(extraction.proposals or ()), extraction.summary or "")

    async def _commit(
        self, seen: Visibility, repository: MemoryRepository, parts: Sequence[TurnPart], extracted: _Extracted
    ) -> None:
        async def plan(head: Head) -> Change[Head]:
            visibility = self._transactions.visibility(head, seen.policy)
            # Whatever changes turns, summaries or memories raises the version, so it says whether to read them again.
            reread = head.version != self._version or extracted.thread.expired(visibility.now)
            fresh, thread = parts, extracted.thread
            if reread:
                fresh, thread = await asyncio.gather(self._still_pending(head, parts), self._thread(parts[0]))
            texts, ids = [draft.memory.text for draft in extracted.drafts], [memory.id for memory in extracted.related]
            reconciler = await repository.reconciler(visibility, texts, ids, reread=reread)
            learned = await asyncio.to_thread(_learned, visibility, reconciler, fresh, thread, extracted)
            writes = await repository.save(visibility, reconciler, learned)
            if len(list(in_batches(writes))) > 1:
                raise _TooLarge("it gave more memories than one transaction holds")
            head.passages += len(parts)
            if parts[-1].id == self._last_id:
                self._lease.leave(head)
            return Change(head.replace(version=head.version + 1), writes)

        known = self._head if self._head.version == self._version else None
        self._head = await self._transactions.change(self._partition, plan, known=known)
        self._version += 1
        self._lease_cleared = parts[-1].id == self._last_id
        if self._head.cleanup:
            cleaned = await self._transactions.finish_cleanup(self._partition, known=self._head)
            self._head = self._head.replace(cleanup=None, version=cleaned.version)

    async def _set_aside(self, visibility: Visibility, part: TurnPart, reason: str) -> None:
        async def plan(head: Head) -> Change[None]:
            [fresh] = await self._still_pending(head, [part])
            ttl = visibility.policy.turn_ttl
            expires_at = expiry(visibility.now, None if ttl is None else max(ttl, SET_ASIDE_FOR))
            return Change(None, [Put(fresh.replace(state=State.FAILED, failure=reason, expires_at=expires_at).item())])

        await self._transactions.change(self._partition, plan)
        telemetry.count("failed_turns")
        logger.error("Turn %s was set aside, as %s. `MemoryBank.retry` queues it again.", part.id, reason)

    async def _still_pending(self, head: Head, parts: Sequence[TurnPart]) -> list[TurnPart]:
        stored = {each.id: each for each in await self._db.read(TurnPart, self._partition, [p.id for p in parts])}
        fresh = [stored[each.id] for each in parts if each.id in stored and stored[each.id].state == State.PENDING]
        if head.deletions != self._head.deletions or len(fresh) != len(parts):
            raise Overtaken
        return fresh

    async def _thread(self, part: TurnPart) -> ThreadRecord:
        key = thread_key(part.thread_id)
        stored = [
            each
            for each in await self._db.read(ThreadRecord, self._partition, [key])
            if not each.expired(self._db.now())
        ]
        return stored[0] if stored else ThreadRecord(id=key, thread_id=part.thread_id, at=part.at)

    async def _before(self, visibility: Visibility, first: TurnPart) -> list[Utterance]:
        where = Where(types=[TurnPart.type], tag=thread_key(first.thread_id))
        earlier = await self._db.scan(TurnPart, self._partition, where, limit=2, descending=True, after=first.seq)
        return Utterance.all_in(
            [each.replace(text=text) for each in reversed(earlier) if (text := visibility.text(each))]
        )


def _admitted(
    extraction: Extraction,
    utterances: Sequence[Utterance],
    before: Sequence[Utterance],
    known: Sequence[MemoryRecord],
    policy: Policy,
) -> list[Draft]:
    admission = Admission(
        utterances,
        policy,
        question=before[-1].text if before and before[-1].first.role == "assistant" else "",
        context="\n".join([*(memory.text for memory in known), *(u.text for u in before if u.first.role == "user")]),
    )
    drafts = [draft for proposal in extraction.proposals if (draft := admission.admit(proposal))]
    logger.debug("Admitted %d of %d proposals.", len(drafts), len(extraction.proposals))
    return drafts if policy.topics else [*drafts, *admission.unclaimed(drafts)]


def _learned(
    visibility: Visibility,
    reconciler: Reconciler,
    parts: Sequence[TurnPart],
    thread: ThreadRecord,
    extracted: _Extracted,
) -> list[Record]:
    """Return the batch's parts and its thread as they are to be stored. Its memories go into `reconciler`."""
    result = BatchResult(visibility, reconciler, parts, extracted.drafts)
    # The new summary builds on the one that the extractor was shown, which may have been dropped since.
    summary = extracted.summary if extracted.builds_on in ("", thread.text) else ""
    return [*result.parts(thread), result.thread(thread, summary)]


def _batches(pending: Sequence[TurnPart]) -> Iterator[list[TurnPart]]:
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
