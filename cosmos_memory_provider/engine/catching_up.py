"""Loading a later export over an earlier one. The audit log says which side changed a memory last."""

from collections.abc import Collection, Iterable
from functools import partial

from .._util.batching import batched
from ..memory.repository import MemoryRepository
from ..models import Owner
from ..storage.head import Head
from ..storage.records import Event, MemoryRecord, Record, ThreadRecord, TurnPart
from ..storage.transactions import Planned
from ..stores.protocol import Where
from .wiring import Engine

_CHANGES = {"remember", "correct", "restore", "pin", "merge", "learned", "reinforced", "replaced", "retracted"}
_DELETIONS = {"forget", "forget_thread"}
# Not its words: a deletion here may have cut them since.
_STATE = {"status", "replaced_by", "replaced_at", "was_wrong", "replaces", "released", "pinned", "valid_until"}
_STATE |= {"at", "tick", "expires_at", "confidence", "mentions", "said_before", "sources", "thread_ids", "key"}
_STATE |= {"paused_until", "paused_by"}
_AT_ONCE = 12


class CatchUp:
    """Is shown one owner's records before they are loaded, and then updates what was already stored."""

    def __init__(self, engine: Engine, owner: Owner) -> None:
        self._engine, self._db, self._owner, self._partition = engine, engine.db, owner, engine.db.user(owner)
        self._events: dict[str, Event] = {}
        self._differing: dict[str, MemoryRecord] = {}
        self._kept: set[str] = set()

    async def see(self, records: Collection[Record]) -> None:
        events = (record for record in records if isinstance(record, Event) and not record.expired(self._db.now()))
        self._events |= {event.id: event for event in events if event.action in _CHANGES | _DELETIONS}
        self._kept |= {record.id for record in records if _has_words(record)}
        given = {record.id: record for record in records if isinstance(record, MemoryRecord)}
        for stored in await self._db.read(MemoryRecord, self._partition, list(given)):
            if stored.model_dump(include=_STATE) != given[stored.id].model_dump(include=_STATE):
                self._differing[stored.id] = given[stored.id]

    async def run(self) -> None:
        for event in (event for event in self._events.values() if event.action in _DELETIONS):
            gone = [id for id in event.item_ids if id not in self._kept]
            for record in filter(_has_words, await self._db.read(Record, self._partition, gone)):
                if isinstance(record, ThreadRecord):
                    await self._engine.forgetter.forget_thread(self._owner, record.thread_id)
                else:
                    await self._engine.forgetter.forget(self._owner, record.id)
        if self._differing:
            stored = self._db.walk(Event, self._partition, Where([Event.type]))
            here = _last_changes([event async for event in stored if event.id not in self._events])
            there = _last_changes(self._events.values())
            for ids in batched(list(self._differing), _AT_ONCE):
                await self._engine.transactions.change(self._partition, partial(self._plan, ids, here, there))
            await self._engine.transactions.finish_cleanup(self._partition)

    async def _plan(self, ids: list[str], here: dict[str, str], there: dict[str, str], head: Head) -> Planned[None]:
        repository, visibility = MemoryRepository(self._db, self._partition), self._engine.transactions.visibility(head)
        reconciler = await repository.reconciler(visibility, [], ids)
        for id in reconciler.stored.keys() & ids:
            old, given = reconciler.stored[id], self._differing[id]
            if given.at >= old.at and _version(given, there) > _version(old, here):
                reconciler.put(old.replace(**given.model_dump(include=_STATE)))
        return Planned(None, await repository.save(visibility, reconciler) or None)


def _has_words(record: Record) -> bool:
    return isinstance(record, ThreadRecord) or (isinstance(record, MemoryRecord | TurnPart) and bool(record.text))


def _last_changes(events: Iterable[Event]) -> dict[str, str]:
    """The id of the last event that changed each memory. Ids sort by time."""
    changes = sorted((event for event in events if event.action in _CHANGES), key=lambda event: event.id)
    return {id: event.id for event in changes for id in event.item_ids}


def _version(memory: MemoryRecord, last_changes: dict[str, str]) -> tuple[object, ...]:
    """Greater for a later state. Where the audit log has expired, the memory's own dates decide."""
    return last_changes.get(memory.id, ""), memory.replaced_at or memory.at, memory.status != "active"
