"""Making one namespace equal to another, a partition at a time. A pass keeps no state, so it may stop anywhere.

Each copy is stamped with where it came from. A record with no stamp is someone else's, unless reading or background
work may have left it: the target's worker learns the pending turns that it is given.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import get_args

from .._util import retry
from .._util.batching import batched
from ..errors import ConfigurationError, MemoryProviderError, StoreError
from ..guidelines.playbook_records import GuidelineRecord, Removal
from ..guidelines.records import Contribution
from ..guidelines.similarity import embedded
from ..guidelines.transfer import new_keys, rekeyed, without_vectors
from ..memory.indexing import Indexer
from ..memory.outcomes import Action
from ..sessions.files import Files
from ..sessions.records import AppValue, FileRecord, Upload
from ..storage.database import Database
from ..storage.head import HEAD_ID, DeletionFence, Head, Lease
from ..storage.lease import TERM
from ..storage.records import Event, MemoryRecord, Record, State, SubjectRecord, ThreadRecord, TurnPart
from ..storage.transactions import Transactions
from ..stores.protocol import Conflict, Delete, Partition, Put, Where, Write, digest, in_batches
from .wiring import Engine

_AT_ONCE = 96
_OWNERS = Where([Head.type, GuidelineRecord.type, Removal.type, AppValue.type])
_READINGS = ("recall", "search", "list", "explain", "export")
_SEARCHED = (State.READY, State.UNEMBEDDED, State.REJECTED)
_HEADS_OWN = ("version", "stamps", "lease", "index_version", "stalls")

Records = Mapping[str, Record]


class Sync:
    def __init__(self, source: Engine, target: Engine) -> None:
        self._engine, self._source, self._target = source, source.transactions, target.transactions
        self._db, self._origin, self._changed = target.db, _address(source.db), 0
        if self._origin == _address(target.db):
            raise ValueError("source and target are the same namespace of the same store: there is nothing to copy")

    async def run(self, on_progress: Callable[[int, int], object] = lambda *_: None) -> int:
        """Return how many records were written or deleted. `on_progress` is told the partitions done, and all."""
        await self._engine.outbox.drain()
        await self._engine.audit.flush()
        pairs = await self._pairs()
        here = {entry.partition async for entry in self._db.find(_OWNERS)}
        for partition in here:  # all of them, before anything is written
            await self._stored(partition)
        steps = [*((partition, (None, "")) for partition in here - pairs.keys()), *pairs.items()]
        for done, (partition, (there, agent_id)) in enumerate(sorted(steps, key=lambda step: bool(step[1][1]))):
            on_progress(done, len(steps))
            await self._sync(partition, there, agent_id)  # playbooks last, as their support rests on the users
        await self._db.tidy()
        return self._changed

    async def _pairs(self) -> dict[Partition, tuple[Partition | None, str]]:
        """For each partition that the target should have, the source's, and its agent if it is a playbook's."""
        ours, theirs = self._db.namespace, self._source.db.namespace
        pairs: dict[Partition, tuple[Partition | None, str]] = {}
        async for entry in self._source.db.find(_OWNERS):
            if ours == theirs:  # the keys are then the same, even of one that has no name left
                pairs.setdefault(entry.partition, (entry.partition, ""))
                continue
            for holder in ("user", "space", "playbook", "app"):
                name = "" if holder == "app" else entry.tag
                if entry.partition == Partition.of(holder, theirs, name):
                    pairs[Partition.of(holder, ours, name)] = entry.partition, name if holder == "playbook" else ""
        return pairs

    async def _sync(self, here: Partition, there: Partition | None, agent_id: str) -> None:
        async for _ in retry.attempts(first=0.01, most=1, limit=20):
            with suppress(Conflict):
                wanted = await self._wanted(there, agent_id) if there else {}
                return await self._write(here, wanted, await self._stored(here))
        raise StoreError("One user's memory kept changing while it was copied. Run the sync again.")

    async def _wanted(self, there: Partition, agent_id: str) -> Records:
        """The source's records, stamped. Raises `Conflict` if a deletion came while they were read."""
        await self._source.catch_up(there)
        head, now = await self._source.finish_cleanup(there), self._source.db.now()
        records = [record for record in (await _read(self._source, there)).values() if not record.expired(now)]
        if (await self._source.head(there)).deletions != head.deletions:
            raise Conflict
        if agent_id:  # the digests of a guideline's runs and users depend on the namespace
            keys = await new_keys(self._target, agent_id, there.namespace)
            moved = (rekeyed(record, keys) if isinstance(record, GuidelineRecord) else record for record in records)
            records = list(filter(None, moved))
        return {record.id: self._stamped(record) for record in records if not isinstance(record, Upload)}

    async def _stored(self, here: Partition) -> Records:
        """The target's records. Raises if anything else has written one."""
        await self._target.catch_up(here)
        stored = await _read(self._target, here)
        for record in stored.values():
            if not (record.copied.startswith(self._stamp(record)) if record.copied else _is_by_product(record, stored)):
                raise ConfigurationError(
                    f"Something other than a sync from this source has written to the namespace {here.namespace!r} of"
                    f" the target (an item of type {record.type!r}), and a sync would destroy that. Sync into an empty"
                    " store or namespace, or join the two with `export` and `load`."
                )
        return stored

    def _stamp(self, record: Record) -> str:
        """It covers the fields that show an erasure, an approval or a report, which leave no audit event."""
        return digest(self._origin, *(str(getattr(record, name, "")) for name in ("erased", "approved", "success")))[:8]

    def _stamped(self, record: Record) -> Record:
        return record.replace(copied=self._stamp(record) + (record.key if isinstance(record, FileRecord) else ""))

    async def _write(self, here: Partition, wanted: Records, stored: Records) -> None:
        old, new = (records.get(HEAD_ID) or Head() for records in (stored, wanted))
        assert isinstance(old, Head) and isinstance(new, Head)
        head = self._stamped(new).replace(**{name: getattr(old, name) for name in _HEADS_OWN})
        assert isinstance(head, Head)
        is_erased = (old.erased, old.user_id) != (new.erased, new.user_id) and bool(old.user_id)
        wanted = wanted if is_erased else {**_own_readings(stored, wanted), **wanted}
        gone = [record for id, record in stored.items() if id not in wanted and id != HEAD_ID]
        changed = [
            record
            for id, record in wanted.items()
            if id != HEAD_ID and (id not in stored or _portable(record) != _portable(stored[id]))
        ]
        if not (gone or changed) and head.replace(copied=old.copied) == old.replace(state=head.state):
            return
        replaced = [stored[record.id] for record in changed if record.id in stored]
        shred = bool(gone or replaced or is_erased or old.inquiries)  # an inquiry holds what was deleted

        async def commit(writes: list[Write], lease: Lease | None) -> None:
            guard = [head.replace(lease=lease).next_version()] if here != AppValue.partition(here.namespace) else []
            if guard or writes:
                await self._db.commit(here, [*guard, *writes], shred=shred)
            head.version += 1
            self._changed += len(writes)

        async def in_order(writes: list[Write]) -> None:
            for batch in in_batches(writes):  # the lease keeps the target's learners off what is half copied
                await commit(batch, Lease(owner="sync", until=self._db.now() + TERM))

        for file in (record for record in (*gone, *replaced) if isinstance(record, FileRecord)):
            await Files(self._target, old.user_id).discard(file)
            self._changed += file.id not in wanted
        # Turns go last, as they vouch for what the target has learned from them.
        await in_order([Delete(record.id) for record in reversed(gone) if not isinstance(record, FileRecord)])
        for some in batched([record for record in changed if not isinstance(record, FileRecord)], _AT_ONCE):
            await in_order(await self._embedded(some, stored, head.version + 1))
        await commit([], None)
        fence = DeletionFence(deletions=self._target.saw(here, head).deletions)
        for file in (record for record in changed if isinstance(record, FileRecord)):
            if (data := await Files(self._source, head.user_id).read(file)) is not None:
                self._changed += bool(await Files(self._target, head.user_id).write(file, data, fence))

    async def _embedded(self, records: list[Record], stored: Records, version: int) -> list[Write]:
        """The writes for `records`. One whose text is as it was keeps the vectors that it has in the target."""
        writes: list[Write] = []
        searched = []
        for record in map(_portable, records):
            twin = stored.get(record.id)
            if isinstance(record, GuidelineRecord):
                vectors = {wording.task: wording.vector for wording in getattr(twin, "wordings", ())}
                wordings = [w.model_copy(update={"vector": vectors.get(w.task, "")}) for w in record.wordings]
                record = record.replace(wordings=tuple(await embedded(self._db.vectors, wordings)), revision=version)
            if record.state != State.UNEMBEDDED:
                writes.append(Put(record.item()))
            elif twin and twin.state == State.READY and twin.search_text == record.search_text:
                vectors = twin.model_dump(include={"sentence_vectors"})
                searched.append(record.replace(state=State.READY, **vectors))
            else:
                searched.append(record)
        writes += await Indexer(self._db).writes(searched, stored=stored)
        if any(isinstance(w, Put) and w.item.state == State.UNEMBEDDED and w.item.terms for w in writes):
            raise MemoryProviderError("The target's embedder is down. Run the sync again: it goes on from here.")
        return writes


def _address(db: Database) -> str:
    return digest(db.connection.address, db.namespace)


async def _read(transactions: Transactions, partition: Partition) -> Records:
    return {record.id: record async for record in transactions.db.walk(Record, partition, Where(), page=1000)}


def _portable(record: Record) -> Record:
    """`record` without what depends on its store or its embedder."""
    match record:
        case FileRecord():
            return record.replace(content=0, in_blob=False)
        case GuidelineRecord():
            return without_vectors(record).replace(revision=0)
        case TurnPart():
            record = record.replace(sentence_vectors=())
    return record.replace(state=State.UNEMBEDDED) if record.state in _SEARCHED else record


def _is_own_reading(record: Record) -> bool:
    return isinstance(record, Event) and not record.copied and record.action in _READINGS


def _own_readings(stored: Records, wanted: Records) -> Records:
    """The target's log of its own readings, which names only the threads that the source still knows."""
    threads = {getattr(record, "thread_id", None) for record in wanted.values()}
    events = (record for record in stored.values() if isinstance(record, Event) and _is_own_reading(record))
    return {event.id: event if event.thread_id in threads else event.replace(thread_id=None) for event in events}


def _is_by_product(record: Record, stored: Records) -> bool:
    """Whether reading a copy, or finishing the work that was pending in it, may have left this unstamped record."""
    is_in_a_copy = HEAD_ID in stored and bool(stored[HEAD_ID].copied)
    match record:
        case Head():
            return not record.erased
        case Event():
            return _is_own_reading(record) or (is_in_a_copy and record.action in get_args(Action))
        case MemoryRecord():
            return is_in_a_copy and not record.explicit and any(turn in stored for turn in record.sources)
        case GuidelineRecord():
            return not record.approved  # the runs that it was learned from are checked too
    return is_in_a_copy and isinstance(record, ThreadRecord | SubjectRecord | Contribution | Upload)
