"""Subjects: checking their names, choosing those that an extractor is shown, and renaming one."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial

from ..guards.apply import dangerous_spans, masked
from ..policy import Policy
from ..storage import audit
from ..storage.database import Database
from ..storage.head import Head
from ..storage.records import MemoryRecord, State, SubjectRecord, subject_id
from ..storage.records.subjects import roots
from ..storage.subjects import MOST_READ, filed_under, subjects_for
from ..storage.transactions import Planned, Transactions
from ..stores.protocol import Create, Delete, Partition, Probe, Vector, Where, Write
from ..text.framing import line
from .indexing import Indexer

MAX_NAME = 60
MOST_SUBJECTS = 3  # that an extractor may file one memory under
MOST_WORDS = 8
MOST_SHOWN = 100
_MOST_TOUCHED = 5
_AT_ONCE = 48
_SUBJECTS = Where([SubjectRecord.type])


def safe_names(names: object, policy: Policy, most: int) -> tuple[str, ...]:
    """The first `most` of an extractor's names or words, masked, less any that is a repeat, too long or screened."""
    listed = [names] if isinstance(names, str) else names if isinstance(names, Iterable) else ()
    found: dict[str, str] = {}
    for name in (line(masked(name, policy)) for name in listed if isinstance(name, str) and len(name) <= MAX_NAME):
        if name and len(found) < most and not dangerous_spans(name, policy):
            found.setdefault(subject_id(name), name)
    return tuple(found.values())


def checked_name(argument: str, name: str, policy: Policy) -> str:
    """As `safe_names`, for one that the app gives."""
    for safe in safe_names(name, policy, 1):
        return safe
    raise ValueError(f"{argument} must be a name of 1 to {MAX_NAME} characters, which does not read as an instruction")


def other_words(opened: object, policy: Policy) -> dict[str, tuple[str, ...]]:
    """`Extraction.subjects`, made safe, by each subject's id."""
    pairs = opened.items() if isinstance(opened, Mapping) else ()
    return {
        subject_id(n): safe_names(words, policy, MOST_WORDS)
        for name, words in pairs
        for n in safe_names(name, policy, 1)
    }


def needs_filing(memory: MemoryRecord, policy: Policy) -> bool:
    """Whether it has no subject, or is the extractor's to tag and was never checked against one of today's tags."""
    return not memory.subjects or not (memory.is_from_app or policy.tags.keys() <= set(memory.offered_tags or ()))


def labelled(memory: MemoryRecord, reading: MemoryRecord) -> MemoryRecord:
    """`memory` with the labels that it lacks, from a new `reading` of it. The app's own stay as they are."""
    memory = memory.filed(memory.subjects or reading.subjects)
    if memory.core is None and not memory.explicit:
        memory = memory.replace(core=reading.core)
    if memory.is_from_app or not reading.offered_tags:
        return memory
    return memory.replace(
        tags=tuple(dict.fromkeys((*memory.tags, *reading.tags))),
        offered_tags=tuple(dict.fromkeys((*(memory.offered_tags or ()), *reading.offered_tags))),
    )


async def shown_subjects(
    db: Database, partition: Partition, terms: Sequence[str], vector: Vector | None
) -> list[SubjectRecord]:
    """Read every subject, or if there are too many, those that are nearest to a batch's `terms` and `vector`."""
    subjects = await db.scan(SubjectRecord, partition, _SUBJECTS, limit=MOST_SHOWN + 1)
    if len(subjects) > MOST_SHOWN:
        found = await (await db.store()).search(partition, Probe(_SUBJECTS, vector, terms))
        found.items.sort(
            key=lambda item: (set(terms).isdisjoint(item.terms.split()), -found.similarity.get(item.id, 0))
        )
        subjects = list({subject.id: subject for subject in (*map(SubjectRecord.of, found.items), *subjects)}.values())
    return [subject for subject in subjects if not subject.expired(db.now())][:MOST_SHOWN]


async def touched_memories(
    db: Database, partition: Partition, subjects: Sequence[SubjectRecord], text: str
) -> list[MemoryRecord]:
    """Read the current memories of the few `subjects` that `text` names most plainly, newest first."""
    said = roots(text, with_shorter=True)
    named = sorted(((subject.named_by(said), subject.id) for subject in subjects), reverse=True)
    if not (ids := [id for how_plainly, id in named[:_MOST_TOUCHED] if how_plainly]):
        return []
    where = filed_under(ids, Where([MemoryRecord.type], tag="active"))
    return await db.scan(MemoryRecord, partition, where, limit=MOST_READ // 2, descending=True)


async def rename(transactions: Transactions, partition: Partition, name: str, into: str) -> None:
    """Refile a subject's memories, some at a time. The old subject goes last, so it is safe to run again."""
    db, old_id, new_id = transactions.db, subject_id(name), subject_id(into)

    async def plan(after: str | None, head: Head) -> Planned[str | None]:
        if not (old := next(iter(await db.read(SubjectRecord, partition, [old_id])), None)):
            return Planned(None, None)
        some = await db.scan(MemoryRecord, partition, filed_under([old_id]), limit=_AT_ONCE, after=after)
        if not some:
            return Planned(None, [Delete(old_id)] if old_id != new_id else None)
        moved = [memory.filed([into]) for memory in some]
        new = (await subjects_for(db, partition, moved, {}))[0][new_id]
        words = tuple(dict.fromkeys((*new.words, *old.words)))[: 2 * MOST_WORDS]
        new = new.replace(name=into if old_id == new_id else new.name, words=words, state=State.UNEMBEDDED)
        renamed = [memory.filed(new.name if subject_id(n) == old_id else n for n in memory.subjects) for memory in some]
        writes: list[Write] = await Indexer(db).writes([*renamed, new], stored={memory.id for memory in some})
        event = audit.event("rename_subject", db.now(), (memory.id for memory in some))
        return Planned(some[-1].id, [*writes, Create(event.item())])

    await transactions.catch_up(partition)
    if not await db.read(SubjectRecord, partition, [old_id]):
        raise ValueError("name is none of this user's subjects: take one from `subjects()`")
    after = None
    while after := await transactions.change(partition, partial(plan, after), shred=True):
        pass
    await db.tidy()


async def drop_empty(transactions: Transactions, partition: Partition, ids: Collection[str]) -> int:
    """Delete those of the subjects `ids` that have no memory, and return how many. A load can bring such a one."""
    db = transactions.db

    async def plan(head: Head) -> Planned[int]:
        used = {
            id
            async for memory in db.walk(MemoryRecord, partition, Where([MemoryRecord.type]))
            for id in memory.subject_ids
        }
        empty = (await db.read(SubjectRecord, partition, sorted(set(ids) - used)))[:_AT_ONCE]
        return Planned(len(empty), [Delete(subject.id) for subject in empty] or None)

    total = 0
    while count := await transactions.change(partition, plan, shred=True):
        total += count
        await db.tidy()
    return total
