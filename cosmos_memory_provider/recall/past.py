"""Replaced memories: showing them when the past is asked about."""

from collections.abc import Iterable

from ..storage.database import Database
from ..storage.records import MemoryRecord, State
from ..storage.visibility import Visibility
from ..stores.protocol import Partition, Probe, Where
from ..text.index.terms import index_terms
from .candidates import Candidate, Pool
from .intent import admits_a_mistake
from .query import Query

_MOST_VERSIONS = 5
_MOST_READ = 50


async def replaced_memories(db: Database, partition: Partition, pool: Pool, query: Query) -> list[Candidate]:
    """Find replaced memories, by keyword and through their successors, whose similarity each one borrows.

    Successors that `pool` lacks come too.
    """
    memories = {memory.id: memory for memory in pool.visibility.head.profile}
    memories |= {
        candidate.record.id: candidate.record
        for candidate in pool.candidates
        if isinstance(candidate.record, MemoryRecord)
    }
    similarity = {candidate.record.id: candidate.similarity for candidate in pool.candidates}
    if query.terms:
        where, wanted = Where([MemoryRecord.type], [State.HIDDEN]), pool.visibility.filter
        probe = Probe(wanted.narrowed(where) if wanted else where, terms=list(query.terms))
        memories |= {
            item.id: MemoryRecord.of(item) for item in (await (await db.store()).search(partition, probe)).items
        }
    asked = set(memories)
    for _ in range(_MOST_VERSIONS):
        linked = (id for memory in memories.values() for id in (*memory.replaces, memory.replaced_by) if id)
        ids = [id for id in dict.fromkeys(linked) if id not in asked][:_MOST_READ]
        asked.update(ids)
        memories |= {memory.id: memory for memory in await db.read(MemoryRecord, partition, ids)}
    lines = with_history(memories.values(), pool.visibility, orphans=True)
    for line in sorted(lines, key=lambda line: line.record.at, reverse=True):
        line.similarity = line.successor.similarity if line.successor else similarity.get(line.record.id)
    return [line for line in lines if line.record.id not in similarity]


def with_history(memories: Iterable[MemoryRecord], visibility: Visibility, *, orphans: bool = False) -> list[Candidate]:
    """Those of `memories` that may be seen, with each that was once true and whose successor is among them.

    With `orphans`, also those whose successor is not. A mistake, or what was retracted or has expired, is never one.
    """
    by_id = {memory.id: memory.as_history(visibility.now) for memory in memories}
    lines: dict[str, Candidate] = {}
    for memory in sorted(by_id.values(), key=lambda memory: memory.order, reverse=True):
        later = by_id.get(memory.replaced_by or "")
        if memory.status != "superseded":
            text = visibility.text(memory)
        else:
            text = "" if _was_wrong(memory, later) else visibility.text(memory.replace(status="active"))
            memory = memory.replace(replaced_at=memory.replaced_at or (later and later.at))
        for _ in by_id:  # past any version that may not be shown
            if later is None or later.id in lines:
                break
            later = by_id.get(later.replaced_by or "")
        successor = lines.get(later.id) if later else None
        if text and (memory.status == "active" or successor or orphans):
            lines[memory.id] = Candidate.of(memory, text, visibility, terms=index_terms(text), successor=successor)
    return list(lines.values())


def _was_wrong(memory: MemoryRecord, successor: MemoryRecord | None) -> bool:
    was_wrong = (not successor or successor.explicit) if memory.was_wrong is None else memory.was_wrong
    return was_wrong or (successor is not None and admits_a_mistake(successor.quote))
