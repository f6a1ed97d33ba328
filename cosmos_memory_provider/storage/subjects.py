"""Reading a subject's memories, and keeping its record in step with them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from ..stores.protocol import Holds, Partition, Where
from .database import Database
from .records import MemoryRecord, Record, State, SubjectRecord, last_expiry, subject_id, subject_term

MOST_READ = 500


def filed_under(ids: Collection[str], where: Where | None = None) -> Where:
    """Match the memories of any of these subjects. The terms use an index, which a store may lack."""
    where = where or Where([MemoryRecord.type])
    required = [*where.required, [Holds("subject_ids", list(ids))]]
    return replace(where, terms=list(map(subject_term, ids)), required=required)


async def respelled(db: Database, partition: Partition, records: Sequence[Record]) -> list[Record]:
    """`records`, with each memory's subjects spelled as this partition spells them."""
    ids = {id for record in records if isinstance(record, MemoryRecord) for id in record.subject_ids}
    names = {subject.id: subject.name for subject in await db.read(SubjectRecord, partition, sorted(ids))}
    return [
        record.filed(map(names.get, record.subject_ids, record.subjects))
        if isinstance(record, MemoryRecord)
        else record
        for record in records
    ]


async def subjects_for(
    db: Database,
    partition: Partition,
    memories: Sequence[MemoryRecord],
    words: Mapping[str, Sequence[str]],
    shortened: Collection[str] = (),
) -> tuple[dict[str, SubjectRecord], list[SubjectRecord]]:
    """Return the subjects of `memories` by id, as they must be once those are stored, and those that differ from now.

    Args:
        words: The other words for subjects that have none, by id.
        shortened: The ids of subjects that may now expire sooner, so that their other memories must be read.
    """
    members: dict[str, dict[str, MemoryRecord]] = {id: {} for memory in memories for id in memory.subject_ids}
    others = [old async for old in db.walk(MemoryRecord, partition, filed_under(shortened))] if shortened else []
    for memory in (*others, *memories):
        for id in members.keys() & memory.subject_ids:
            members[id][memory.id] = memory
    stored = {
        old.id: old for old in await db.read(SubjectRecord, partition, list(members)) if not old.expired(db.now())
    }
    subjects = {}
    for name in (name for memory in memories for name in memory.subjects):
        if (id := subject_id(name)) not in subjects:
            subject = stored.get(id) or SubjectRecord(id=id, name=name, state=State.UNEMBEDDED)
            ends = [memory.expires_at for memory in members[id].values()]
            ends += [subject.expires_at] if id in stored and id not in shortened else []
            if words.get(id) and not subject.words:
                subject = subject.replace(words=tuple(words[id]), state=State.UNEMBEDDED)
            subjects[id] = subject.replace(expires_at=last_expiry(ends))
    return subjects, [subject for id, subject in subjects.items() if subject != stored.get(id)]
