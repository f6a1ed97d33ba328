"""Giving what is stored the lifetimes that it would get today. Each step is a whole change, so it may stop anywhere."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

from .._util.batching import batched
from ..guidelines.records import Trajectory
from ..memory.admission import usual_expiry
from ..memory.repository import MemoryRepository
from ..storage import audit
from ..storage.carried_policy import rules_of
from ..storage.head import Head
from ..storage.records import MemoryRecord, Record, State, SubjectRecord, ThreadRecord, TurnPart, expiry
from ..storage.transactions import Planned
from ..stores.protocol import Amend, Create, Delete, Partition, Put, Where, Write, in_batches
from .listing import HEADS
from .wiring import Engine

LIFETIMES = ("fact_ttl", "episodic_ttl", "turn_ttl")
_AT_ONCE = 48
_MOST_SUBJECTS = 24
_DATED = Where([MemoryRecord.type, TurnPart.type, ThreadRecord.type, Trajectory.type])


class Retention:
    """Applies those of the policy's lifetimes that are `named`.

    Attributes:
        changed: How many items got another expiry, or would. `removed` is how many of them it ends at once.
    """

    def __init__(self, engine: Engine, named: Collection[str], *, dry_run: bool) -> None:
        self._transactions, self._db, self._policy = engine.transactions, engine.db, engine.policy
        self._named, self._dry_run = set(named), dry_run
        if engine.turn_ttl != engine.policy.turn_ttl:
            self._named.discard("turn_ttl")  # it is not set, and its default depends on who learned each turn
        self.changed = self.removed = 0

    async def run(self, on_progress: Callable[[int, int], object] = lambda *_: None) -> "Retention":
        partitions = [head.partition async for head in self._db.find(HEADS) if head.tag]
        for done, partition in enumerate(partitions):
            on_progress(done, len(partitions))
            await self._transactions.catch_up(partition)
            head = await self._transactions.head(partition)
            visible = self._transactions.visibility(head.replace(inquiries=()))  # what those hide may well stay
            current = [visible.current(record) async for record in self._db.walk(Record, partition, _DATED)]
            changed = [new for old in current if old and (new := self._dated(old)) != old]
            self.changed += len(changed)
            self.removed += sum(record.expired(visible.now) for record in changed)
            if changed and not self._dry_run:
                await self._apply(partition, changed)
        if not self._dry_run:
            await self._db.tidy()
        return self

    def _dated(self, record: Record) -> Record:
        if isinstance(record, MemoryRecord):
            if record.has_own_expiry or ("episodic_ttl" if record.is_episode else "fact_ttl") not in self._named:
                return record
            return record.replace(expires_at=usual_expiry(record, self._policy))
        assert isinstance(record, TurnPart | ThreadRecord | Trajectory)
        if record.state in (State.PENDING, State.FAILED) and not isinstance(record, ThreadRecord):
            kept = {name: value for name, value in record.rules.items() if name not in self._named}
            given = {name: value for name, value in rules_of(self._policy).items() if name in self._named}
            return record.replace(rules=kept | given)  # it is dated when it is learned
        if "turn_ttl" not in self._named or (isinstance(record, TurnPart) and not record.text):
            return record
        return record.replace(expires_at=expiry(record.at, self._policy.turn_ttl))

    async def _apply(self, partition: Partition, changed: Sequence[Record]) -> None:
        """Turns come first, so that fewer are left to mark for the memories."""
        for writes in in_batches(Put(record.item()) for record in changed if not isinstance(record, MemoryRecord)):
            ids = [write.item.id for write in writes]
            await self._transactions.change(partition, partial(self._date_others, partition, ids), shred=True)
        for memories in _few_subjects([record for record in changed if isinstance(record, MemoryRecord)]):
            await self._transactions.change(partition, partial(self._date_memories, partition, memories), shred=True)
        await self._transactions.refresh(partition)

        async def remove(expired: Sequence[Record], head: Head) -> Planned[None]:
            fresh = await self._db.read(Record, partition, [record.id for record in expired])
            return Planned(None, [Delete(record.id) for record in fresh if record.expired(self._db.now())] or None)

        stored = self._db.walk(Record, partition, Where([MemoryRecord.type, SubjectRecord.type]))
        for some in batched([record async for record in stored if record.expired(self._db.now())], _AT_ONCE):
            await self._transactions.change(partition, partial(remove, some), shred=True)
        await self._transactions.append(partition, "", self._note)

    async def _note(self, head: Head) -> list[Write]:
        return [Create(audit.event("retention", self._db.now()).item())] if head.user_id else []

    async def _date_others(self, partition: Partition, ids: Sequence[str], head: Head) -> Planned[None]:
        writes: list[Write] = []
        for record in map(self._dated, await self._db.read(Record, partition, ids)):
            if record.expired(self._db.now()):
                writes.append(Delete(record.id))
            elif isinstance(record, Trajectory):  # its learner does not raise the head's version
                writes.append(Amend(record.item(), {"revision": record.revision}))
            else:
                writes.append(Amend(record.item()))
        return Planned(None, writes or None)

    async def _date_memories(self, partition: Partition, some: Sequence[MemoryRecord], head: Head) -> Planned[None]:
        visibility, repository = self._transactions.visibility(head), MemoryRepository(self._db, partition)
        reconciler = await repository.reconciler(visibility, [], [memory.id for memory in some])
        for memory in filter(None, (reconciler.memories.get(memory.id) for memory in some)):
            reconciler.put(memory.replace(expires_at=self._dated(memory).expires_at))
        return Planned(None, await repository.save(visibility, reconciler, marking=reconciler.changed) or None)


def _few_subjects(memories: Sequence[MemoryRecord]) -> Iterator[list[MemoryRecord]]:
    """Split `memories` into lists that fit one transaction with their subjects."""
    some: list[MemoryRecord] = []
    for memory in sorted(memories, key=lambda memory: memory.subject_ids):
        if len(some) == _AT_ONCE or len({id for m in (*some, memory) for id in m.subject_ids}) > _MOST_SUBJECTS:
            yield some
            some = []
        some.append(memory)
    if some:
        yield some
