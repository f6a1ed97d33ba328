"""Reading the memories that a change may touch, and writing back what it did to them."""

import asyncio
import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import zip_longest

from .._util.batching import batched
from ..storage import profile
from ..storage.database import Database
from ..storage.hiding import Hide
from ..storage.records import (
    MemoryRecord,
    Record,
    State,
    SubjectRecord,
    ThreadRecord,
    key_term,
    subject_id,
    thread_key,
    wording_term,
)
from ..storage.subjects import subjects_for
from ..storage.visibility import Visibility
from ..stores.protocol import MAX_TERMS, Partition, Probe, Where, Write
from ..text.index.terms import index_terms
from ..text.sentences import clauses, phrases
from .filing import shown_subjects, touched_memories
from .indexing import Indexer
from .reconcile import Reconciler

KNOWN = 30
KNOWN_BY_SUBJECT = 40
_LATEST = 10
_FEW = 60
_COMMON = 5
_MOST_STATEMENTS = 100
_NEXT_MATCH = 0.8  # how much less each further match of one statement counts, so that every statement is served
_RECENT_RULES = 4
_RECENT_CORRECTIONS = 20
_MEMORIES = Where(types=[MemoryRecord.type])


class MemoryRepository:
    """One user's memories, for the length of one change. Its cost does not grow with their number."""

    def __init__(self, db: Database, partition: Partition) -> None:
        self._db, self._partition = db, partition
        self._indexer = Indexer(db)
        self.subjects: Sequence[SubjectRecord] = ()
        self.most_known = KNOWN
        self._is_large = False
        self._last_read: Sequence[MemoryRecord] | None = None

    async def about(self, text: str, profile: Sequence[MemoryRecord] = ()) -> list[MemoryRecord]:
        """Read every memory if there are few, or else those that `text` may replace or repeat, of any status.

        They come best first, and `subjects` is set to those that an extractor is shown with them.
        """
        newest = self._last_read = await self._newest()
        if not self._is_large and sum(memory.status == "active" for memory in newest) <= KNOWN:
            if any(memory.subjects for memory in newest):
                self.subjects = await shown_subjects(self._db, self._partition, [], None)
            return newest
        statements = await asyncio.to_thread(_statements, text)
        terms = await asyncio.to_thread(_rare_terms, statements, newest)
        vector = await self._db.vectors.query(text, None) if text.strip() else None
        found, unsearchable, self.subjects = await asyncio.gather(
            (await self._db.store()).search(
                self._partition, Probe(replace(_MEMORIES, states=[State.READY]), vector, terms, limit=KNOWN)
            ),
            self._matching(terms, states=[State.HIDDEN, State.UNEMBEDDED, State.REJECTED], limit=KNOWN),
            shown_subjects(self._db, self._partition, terms, vector),
        )
        touched = await touched_memories(self._db, self._partition, self.subjects, text)
        memories = {
            memory.id: memory for memory in (*map(MemoryRecord.of, found.items), *unsearchable, *touched, *newest)
        }
        # A new home or diet may replace the old one with no word in common.
        core = [memory.id for memory in profile if memory.core or memory.essential][:_LATEST]
        missing = [id for id in core if id not in memories]
        memories |= {memory.id: memory for memory in await self._db.read(MemoryRecord, self._partition, missing)}
        if self._is_large:
            self._last_read = list(memories.values())
        by_words = await asyncio.to_thread(_best_matches, statements, memories)
        nearest = sorted(memories, key=lambda id: found.similarity.get(id, 0), reverse=True)
        places = {id: place for place, id in enumerate(_in_turn([by_words, nearest[: len(found.items)]]))}
        # What is planned or promised is the likeliest to be moved or kept.
        plans = [memory.id for memory in memories.values() if memory.valid_until and memory.status == "active"]
        filed = sorted((memory.id for memory in touched), key=lambda id: (id not in plans, places.get(id, len(places))))
        # One vector stands for the whole batch, so it may miss what one statement replaces. So the best matches of each
        # get a double share, beside the latest memories.
        latest = [memory.id for memory in newest[:_LATEST]]
        ranked = _in_turn([by_words[::2], by_words[1::2], nearest, latest])
        self.most_known = KNOWN + min(len(touched), KNOWN_BY_SUBJECT) + len(core)
        first = _in_turn([ranked[:KNOWN], filed[:KNOWN_BY_SUBJECT], core])
        return [memories[id] for id in dict.fromkeys((*first, *ranked)) if id in memories]

    async def with_keys(self, keys: Collection[str]) -> list[MemoryRecord]:
        """Read the active memories that have one of `keys`."""
        terms, found = sorted(map(key_term, keys)), []
        for some in batched(terms, MAX_TERMS):
            where = replace(_MEMORIES, tag="active", terms=some)
            found += [held async for held in self._db.walk(MemoryRecord, self._partition, where) if held.key in keys]
        return found

    async def thread(self, thread_id: str, at: datetime) -> ThreadRecord:
        """Read a thread's record. If it has none that is unexpired, return a new one that begins `at`."""
        key = thread_key(thread_id)
        for stored in await self._db.read(ThreadRecord, self._partition, [key]):
            if not stored.expired(self._db.now()):
                return stored
        return ThreadRecord(id=key, thread_id=thread_id, at=at)

    async def reconciler(
        self,
        visibility: Visibility,
        texts: Iterable[str],
        ids: Iterable[str] = (),
        *,
        keys: Collection[str] = (),
        reread: bool = True,
    ) -> Reconciler:
        """Load a reconciler with the memories `ids` and `keys`, and all that `texts` repeat.

        Without `reread`, the caller knows that nothing has changed since `about` gave it those `ids`.
        """
        memories = await self._named(ids) if reread or self._last_read is None else list(self._last_read)
        if self._is_large:
            terms = sorted(set(map(wording_term, texts)))
            for some in batched(terms, MAX_TERMS):
                memories += await self._matching(some, limit=200)
            memories += await self.with_keys(keys)
            successors = {memory.replaced_by for memory in memories if memory.replaced_by}
            successors -= {memory.id for memory in memories}
            memories += await self._db.read(MemoryRecord, self._partition, sorted(successors))
        unexpired = [memory for memory in memories if not memory.expired(visibility.now)]
        return await asyncio.to_thread(Reconciler, unexpired, visibility.policy, visibility.now)

    async def save(
        self,
        visibility: Visibility,
        reconciler: Reconciler,
        others: Sequence[Record] = (),
        *,
        marking: Sequence[MemoryRecord] = (),
        words: Mapping[str, Sequence[str]] | None = None,
    ) -> list[Write]:
        """Return the writes for the changed memories and for `others`, and update `visibility.head` to match.

        Stored turns are marked anew for the memories whose status or tags changed, and for `marking`, which end
        sooner than they did. `words` are the other words of new subjects, by id.
        """
        shortened = {id for memory in marking for id in memory.subject_ids}
        subjects, new = await subjects_for(self._db, self._partition, reconciler.changed, words or {}, shortened)
        for memory in reconciler.changed:  # spelled as they were first
            reconciler.put(memory.filed(subjects[subject_id(name)].name for name in memory.subjects))
        head, changed = visibility.head, reconciler.changed
        before = {memory.id: reconciler.stored.get(memory.id, memory) for memory in changed}
        moved = [
            new for new in changed if (new.status, new.app_tags) != (before[new.id].status, before[new.id].app_tags)
        ]
        moved += (memory for memory in marking if memory not in moved)
        if moved:
            threads = {id for memory in moved if memory.status != "active" for id in memory.thread_ids}
            head.cleanup = Hide(rules=[reconciler.hide_rule(memory) for memory in moved], threads=sorted(threads))
            # Apply it to summaries now, so that none is embedded and written only to be dropped.
            others = [head.cleanup.apply(one) or one if isinstance(one, ThreadRecord) else one for one in others]
        wrong = {old.id: list(map(thread_key, old.thread_ids[-3:])) for old in moved if old.was_wrong}
        head.corrected = dict([*(head.corrected | wrong).items()][-_RECENT_CORRECTIONS:])
        head.has_subjects |= bool(subjects)
        offered = {tag for memory in changed for tag in memory.offered_tags or ()}
        head.offered_tags = tuple(sorted({*head.offered_tags, *offered, *visibility.policy.tags}))
        if changed:
            head.profile = (
                await profile.compute(self._db, self._partition, visibility, changed)
                if self._is_large
                else profile.chosen(visibility, reconciler.memories.values())
            )
            rules = [rule for rule in head.hide_rules if rule.memory not in {memory.id for memory in changed}]
            rules += (
                reconciler.hide_rule(memory) for memory in changed if memory.status in ("superseded", "retracted")
            )
            head.hide_rules = [rule for rule in rules if not _outdated(rule.memory, reconciler)][-_RECENT_RULES:]
        return await self._indexer.writes([*changed, *new, *others], stored={*reconciler.stored, *subjects})

    async def _named(self, ids: Iterable[str]) -> list[MemoryRecord]:
        """Read every memory if there are few, or else those with these `ids`."""
        memories = [] if self._is_large else await self._newest()
        return await self._db.read(MemoryRecord, self._partition, sorted(set(ids))) if self._is_large else memories

    async def _newest(self) -> list[MemoryRecord]:
        memories = await self._db.scan(MemoryRecord, self._partition, _MEMORIES, limit=_FEW + 1, descending=True)
        self._is_large = len(memories) > _FEW
        return memories

    async def _matching(self, terms: Sequence[str], *, limit: int, states: Sequence[str] = ()) -> list[MemoryRecord]:
        where = replace(_MEMORIES, states=states, terms=terms)
        return await self._db.scan(MemoryRecord, self._partition, where, limit=limit, descending=True) if terms else []


def _statements(text: str) -> list[set[str]]:
    """The index terms of each phrase of `text`."""
    spans = [span for clause in clauses(text) for span in phrases(text, clause)]
    return [set(index_terms(text[slice(*span)])) for span in spans[-_MOST_STATEMENTS:]]


def _rare_terms(statements: Sequence[set[str]], sample: Sequence[MemoryRecord]) -> list[str]:
    """Choose search terms from each statement in turn: those that few of `sample` hold, the longest first."""
    holders = Counter(term for memory in sample for term in set(index_terms(memory.text)))
    rare = ({term for term in said if holders[term] < _COMMON} for said in statements)
    return _in_turn(sorted(terms, key=lambda term: (-len(term), term)) for terms in rare)[:MAX_TERMS]


def _best_matches(statements: Sequence[set[str]], memories: Mapping[str, MemoryRecord]) -> list[str]:
    """The ids of the memories that share rare terms with some statement, the likest first."""
    held = {id: set(index_terms(memory.text)) for id, memory in memories.items()}
    holders = Counter(term for terms in held.values() for term in terms)
    rarity = {term: math.log(1 + len(held) / count) for term, count in holders.items()}
    best: dict[str, float] = {}
    for said in statements:
        likeness = {
            id: sum(rarity[term] for term in said & terms) / math.sqrt(len(said) * len(terms))
            for id, terms in held.items()
            if said & terms
        }
        for place, id in enumerate(sorted(likeness, key=likeness.__getitem__, reverse=True)):
            best[id] = max(best.get(id, 0), likeness[id] * _NEXT_MATCH**place)
    return sorted(best, key=best.__getitem__, reverse=True)


def _in_turn(lists: Iterable[Sequence[str]]) -> list[str]:
    """Take the first of each list, then the second of each, and so on, without repeats."""
    return list(dict.fromkeys(entry for row in zip_longest(*lists) for entry in row if entry))


def _outdated(memory_id: str, reconciler: Reconciler) -> bool:
    return memory_id in reconciler.memories and reconciler.is_said_again(reconciler.memories[memory_id])
