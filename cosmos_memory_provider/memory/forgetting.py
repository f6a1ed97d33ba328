"""Deciding what a deletion reaches. The decision goes into the head in one write; the clean-up follows it."""

import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import NamedTuple

from .._util import telemetry
from ..storage import audit
from ..storage.cleanups import Erase, Forget, Redaction, fingerprint
from ..storage.head import Head
from ..storage.records import MemoryRecord, Record, ThreadRecord, TurnPart, id_term, thread_key
from ..storage.transactions import Change, Transactions
from ..stores.protocol import Create, Partition, Where
from ..text.index.signatures import TextSignature
from ..text.index.statements import gist
from ..text.index.terms import terms
from ..text.sentences import clauses, overlaps, without

_MOST_AUDITED = 200


class _Decision(NamedTuple):
    cleanup: Forget
    item_ids: Sequence[str]


class Forgetter:
    """Deletes items, threads and users. It needs no model, and never waits for a learner's lease."""

    def __init__(self, transactions: Transactions, on_work: Callable[[Partition], None]) -> None:
        self._transactions, self._db, self._on_work = transactions, transactions.db, on_work

    async def forget(self, user_id: str, item_id: str) -> bool:
        partition = self._db.user(user_id)

        async def decide() -> _Decision | None:
            match await self._db.read(Record, partition, [item_id]):
                case [MemoryRecord() as memory]:
                    return _with_versions_and_copies(await self._memories(partition), {memory.id})
                case [TurnPart() as part] if part.text:
                    return await self._turn(partition, part)
                case [ThreadRecord() as summary] if summary.text:
                    return _Decision(Forget(ids=frozenset([summary.id])), [summary.id])
            return None

        return await self._delete(partition, "forget", decide)

    async def forget_thread(self, user_id: str, thread_id: str) -> None:
        partition = self._db.user(user_id)

        async def decide() -> _Decision:
            memories = await self._memories(partition)
            alone = [
                memory for memory in memories.values() if memory.thread_ids == (thread_id,) and not memory.explicit
            ]
            ids = [memory.id for memory in alone]
            cleanup = Forget(ids=frozenset(ids), thread=thread_id, carried=_redactions(alone, memories))
            cleanup.earlier = _earlier(alone)
            return _Decision(cleanup, [thread_key(thread_id), *ids])

        await self._delete(partition, "forget_thread", decide)

    async def erase(self, user_id: str) -> None:
        async def plan(head: Head) -> Change[None]:
            _count_deletion(head)
            head.erased, head.erased_at = head.deletions, head.deleted_at
            head.user_id, head.passages, head.profile, head.cleanup = "", 0, [], Erase()
            (head.model_extra or {}).clear()  # a later release's fields may hold text
            return Change(None)

        partition = self._db.user(user_id)
        with telemetry.span("delete_memory"):
            await self._transactions.change(partition, plan, finish_first=False, shred=True)
            telemetry.count("deletions")
            await self._finish(partition)

    async def _delete(
        self, partition: Partition, action: str, decide: Callable[[], Awaitable[_Decision | None]]
    ) -> bool:
        async def plan(head: Head) -> Change[bool]:
            if (decision := await decide()) is None:
                return Change(False, None)
            _count_deletion(head)
            head.cleanup = decision.cleanup
            if decision.cleanup.thread is None:
                decision.cleanup.verbatim |= await self._marked_clauses(partition, decision.cleanup.ids)
            event = audit.event(action, self._db.now(), decision.item_ids[:_MOST_AUDITED])
            return Change(True, [Create(event.item())] if head.user_id else [])

        with telemetry.span("delete_memory"):
            # A lagging replica would say that there is nothing to delete.
            await self._transactions.catch_up(partition)
            found = await self._transactions.change(partition, plan, shred=True)
            telemetry.count("deletions", int(found))
            await self._finish(partition)
        return found

    async def _finish(self, partition: Partition) -> None:
        try:
            await self._transactions.finish_cleanup(partition)
            await self._db.tidy()
        finally:
            self._on_work(partition)  # to embed what was cut, or to take over from a clean-up that failed

    async def _memories(self, partition: Partition) -> dict[str, MemoryRecord]:
        return {
            memory.id: memory
            async for memory in self._db.walk(MemoryRecord, partition, Where(types=[MemoryRecord.type]))
        }

    async def _marked_clauses(self, partition: Partition, ids: frozenset[str]) -> set[str]:
        """Return the fingerprints of the clauses that are marked as stating the memories `ids`."""
        where = Where(types=[TurnPart.type], terms=sorted(map(id_term, ids)))
        return {
            fingerprint(part.thread_id, part.role, part.text[slice(*span)])
            async for part in self._db.walk(TurnPart, partition, where)
            for mark in part.marks
            if mark.memory in ids
            for span in clauses(part.text)
            if overlaps(span, mark.span)
        }

    async def _turn(self, partition: Partition, named: TurnPart) -> _Decision:
        where = Where(types=[TurnPart.type], tag=thread_key(named.thread_id))
        parts = [each async for each in self._db.walk(TurnPart, partition, where) if each.turn == named.turn]
        memories = await self._memories(partition)
        derived = {mark.memory for part in parts for mark in part.marks if mark.memory in memories and not mark.echo}
        derived |= {memory.id for memory in memories.values() if named.turn in memory.sources}
        said = [part.text[slice(*span)] for part in parts for span in clauses(part.text)]
        # An assistant's words are no evidence about the user, so they take nothing else with them.
        statements = [text for text in said if terms(text)] if named.role == "user" else []
        words = [Redaction(trace=TextSignature.of(text), sources=(named.turn,)) for text in statements]
        cleanup, ids = _with_versions_and_copies(memories, set(filter(None, derived)), words, earlier=False)
        cleanup.ids |= {named.turn}
        cleanup.verbatim = frozenset(fingerprint(named.thread_id, named.role, text) for text in said)
        return _Decision(cleanup, [named.id, *ids])


def _with_versions_and_copies(
    memories: dict[str, MemoryRecord], ids: set[str], words: Sequence[Redaction] = (), *, earlier: bool = True
) -> _Decision:
    """Forget the memories `ids` with their earlier versions, and any other memory that is only a copy of one."""
    deleted = [memories[id] for id in ids]
    for memory in deleted if earlier else ():
        deleted += (memories[id] for id in memory.replaces if id in memories and memories[id] not in deleted)
    cleanup = Forget(carried=[*words, *_redactions(deleted, memories)])
    others = memories.keys() - {memory.id for memory in deleted}
    deleted += (
        memories[id] for id in others if not without(memories[id].text, cleanup.spans(memories[id].text, "copy"))
    )
    cleanup.ids = frozenset(memory.id for memory in deleted)
    cleanup.earlier = _earlier(deleted)
    cleanup.threads = sorted({id for memory in deleted for id in memory.thread_ids})
    return _Decision(cleanup, [memory.id for memory in deleted])


def _redactions(deleted: Iterable[MemoryRecord], memories: dict[str, MemoryRecord]) -> list[Redaction]:
    """Return a redaction for each of `deleted`, except an inactive one whose statement an active memory repeats."""
    gone = {memory.id: memory for memory in deleted}
    any_inactive = any(memory.status != "active" for memory in gone.values())
    live = {
        gist(memory.text)
        for memory in memories.values()
        if any_inactive and memory.status == "active" and memory.id not in gone
    }
    redacted = (memory for memory in gone.values() if memory.status == "active" or gist(memory.text) not in live)
    return [Redaction(trace=TextSignature.of(memory.text, memory.quote), sources=memory.sources) for memory in redacted]


def _earlier(deleted: Iterable[MemoryRecord]) -> dict[str, list[str]]:
    """For each of `deleted` that replaced anything, the nearest earlier versions that stay."""
    replaced = {memory.id: memory.replaces for memory in deleted}
    staying = {}
    for id, older in replaced.items():
        reached = list(older)
        for each in reached:
            reached += (further for further in replaced.get(each, ()) if further not in reached)
        staying[id] = [each for each in reached if each not in replaced]
    return {id: older for id, older in staying.items() if older}


def _count_deletion(head: Head) -> None:
    head.deletions += 1
    head.deleted_at = time.time()
    head.lease, head.veils = None, []
