"""Recall by subject: choosing the subjects that a query is about, and reading the dated record of each."""

import asyncio
from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from ..storage.database import Database
from ..storage.records import MemoryRecord
from ..storage.subjects import MOST_READ, filed_under
from ..stores.protocol import Where
from ..text.index.terms import index_terms
from .candidates import Candidate, FoundSubject, Pool
from .intent import FILLER
from .past import with_history
from .query import Query
from .relevance import RELATED, interleaved, nearness

# A subject's score is its nearness to the query, plus this much if the query names it, and for each of the nearest
# memories that is filed under it.
NAMED, PER_NEAR_MEMORY, NEAR_MEMORIES = 0.35, 0.04, 5
LEAST_SCORE, LEAST_SHARE_OF_BEST = 0.35, 0.7
MOST_SUBJECTS = 2


@dataclass(slots=True)
class Timeline:
    """The memories of one subject that the reader may see. `is_whole` is False if there were too many to read."""

    id: str
    name: str
    lines: list[Candidate]
    is_whole: bool


def choose(pool: Pool, query: Query, kept: Collection[str]) -> list[FoundSubject]:
    """The subjects that `query` is about, best first. A follow-up has `kept` those of the last block, by id."""
    said, near = set(index_terms(query.text)) - FILLER, nearness(pool.candidates)
    memories = [line for line in pool.candidates if isinstance(line.record, MemoryRecord) and line.similarity]
    nearest = sorted(memories, key=lambda line: -(line.similarity or 0))[:NEAR_MEMORIES]
    votes = Counter((line.space, id) for line in nearest for id in getattr(line.record, "subject_ids", ()))

    def score(subject: FoundSubject) -> float:
        named = subject.record.named_by(said)
        if subject.similarity is None or not query.understood:
            return named / 2
        return near(subject.similarity) + NAMED * named + PER_NEAR_MEMORY * votes[subject.space, subject.record.id]

    scored = sorted(((score(subject), subject) for subject in pool.subjects), key=lambda pair: -pair[0])
    least = max(LEAST_SCORE, LEAST_SHARE_OF_BEST * scored[0][0]) if scored else 0
    own = [subject for score, subject in scored if score >= least and (not kept or subject.record.named_by(said))]
    return [*own, *(subject for subject in pool.subjects if subject.record.id in kept and subject not in own)][
        :MOST_SUBJECTS
    ]


async def read_timelines(db: Database, pool: Pool, subjects: Sequence[FoundSubject]) -> list[Timeline]:
    """Read the subjects' memories, side by side, and add to `pool` those that it lacks, so that they are ranked too."""

    async def read(subject: FoundSubject) -> list[MemoryRecord]:
        where, wanted = Where([MemoryRecord.type]), subject.visibility.filter
        where = filed_under([subject.record.id], wanted.narrowed(where) if wanted else where)
        return await db.scan(MemoryRecord, subject.partition, where, limit=MOST_READ, descending=True)

    timelines, pooled = [], {line.record.id: line for line in pool.candidates}
    for subject, memories in zip(subjects, await asyncio.gather(*map(read, subjects)), strict=True):
        lines = []
        for line in with_history(memories, subject.visibility):
            if line.record.id not in pooled:
                pool.candidates.append(pooled.setdefault(line.record.id, replace(line, space=subject.space)))
            lines.append(pooled[line.record.id])
        timelines += [Timeline(subject.record.id, subject.record.name, lines, len(memories) < MOST_READ)] * bool(lines)
    return timelines


def by_worth(timeline: Timeline, others: Sequence[Timeline], query: Query) -> list[Candidate]:
    """The order in which to give a timeline's lines room, in case they do not all fit.

    First come those that another chosen subject has too. Then the best matches alternate with a spread over time.
    """
    shared = {line.record.id for other in others if other is not timeline for line in other.lines}
    best = sorted(timeline.lines, key=lambda line: -line.score)
    common = set.intersection(*(line.matched for line in best))
    matches = [
        line for line in best if line.matched - common or line.meaning >= RELATED or query.is_in_period(line.record.at)
    ]
    current = sorted((line for line in best if not line.successor), key=lambda line: line.record.at)
    rest = interleaved(matches, [*_spread(current), *best], 0.5)
    return list({line.record.id: line for line in (*(b for b in best if b.record.id in shared), *rest)}.values())


def _spread(lines: Sequence[Candidate]) -> Iterator[Candidate]:
    """The last, the first, the middle one and so on, so that however many are taken, they cover the whole span."""
    yield from (*lines[-1:], *lines[:1])
    gaps = deque([(0, len(lines) - 1)])
    while gaps:
        first, last = gaps.popleft()
        if last - first > 1:
            yield lines[middle := (first + last) // 2]
            gaps += (middle, last), (first, middle)
