"""Recall by subject: choosing the subjects that a query is about, and reading the dated record of each."""

import asyncio
import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from statistics import fmean, pstdev

from ..models import Space
from ..storage.database import Database
from ..storage.records import MemoryRecord
from ..storage.records.subjects import roots
from ..storage.subjects import MOST_READ, filed_under
from ..stores.protocol import Where
from .candidates import Candidate, FoundSubject, Pool
from .intent import FILLER, asks_about_the_assistant, asks_for_overview
from .past import with_history
from .query import Query
from .relevance import OFF_TOPIC, interleaved, topicality

# A subject's score is about the log-odds that it is what is asked about. The weights are round figures from a fit.
NEARER, NAMED = 0.4, 1.8  # for each standard deviation that it is nearer than the others, and if the query names it
BY_MEANING, BY_KEYWORD = 0.9, 1.7  # for the best memory by each that is filed under it. The next ones count for less
VOTERS = 10
NARROWNESS = 0.3  # a memory votes most for the narrowest of its subjects: "Mum's falls" before "Mum"
FEW_SUBJECTS = 10  # among fewer, none can stand out by its nearness, so a name counts for more
LEAST_SCORE, MOST_BEHIND, KIN_BEHIND = 2.0, 3.0, 0.5
MOST_SUBJECTS = 3
# In a record that does not fit, lines with this share of the best score are matches, and get this share of the room.
NEAR, MATCHES, MATCHES_IN_OVERVIEW = 0.3, 0.75, 0.3
ADVICE = 0.6  # what is left there of the score of what the assistant said, unless that is asked about


@dataclass(slots=True)
class Timeline:
    """The memories of one subject that the reader may see.

    Attributes:
        is_whole: False if there were too many to read.
    """

    id: str
    name: str
    lines: list[Candidate]
    is_whole: bool
    score: float


def choose(
    pool: Pool, ranked: Sequence[Candidate], query: Query, kept: Mapping[str, float]
) -> list[tuple[float, FoundSubject]]:
    """Score the subjects that `query` is about, best first. A follow-up has `kept` those of the last block, by id."""
    said, votes = roots(query.text, with_shorter=True) - FILLER, defaultdict[tuple[Space | None, str], float](float)
    memories = [(line, line.record.subject_ids) for line in ranked if isinstance(line.record, MemoryRecord)]
    sizes = Counter(id for _, ids in memories for id in ids)
    for strength, weight in (attrgetter("meaning"), BY_MEANING), (attrgetter("match"), BY_KEYWORD):
        best = sorted((pair for pair in memories if strength(pair[0])), key=lambda pair: -strength(pair[0]))
        for place, (line, ids) in enumerate(best[:VOTERS]):
            for id in ids:
                breadth = sizes[id] / min(sizes[other] for other in ids)
                votes[line.space, id] += weight * 2 / (place + 2) / breadth**NARROWNESS
    cosines = [subject.similarity for subject in pool.subjects if subject.similarity is not None] or [0.0]
    usual, spread, is_on_topic = fmean(cosines), pstdev(cosines), topicality(ranked, query) > OFF_TOPIC
    if_named = NAMED + math.log(max(FEW_SUBJECTS / (len(pool.subjects) or 1), 1))

    def score(subject: FoundSubject) -> float:
        lead = (subject.similarity - usual) / spread if subject.similarity and spread and query.understood else 0
        named = subject.record.named_by(said)
        return NEARER * lead + if_named * named + votes[subject.space, subject.record.id] * bool(is_on_topic or named)

    scored = sorted(((score(subject), subject) for subject in pool.subjects), key=lambda pair: -pair[0])
    if scored and asks_for_overview(query.text):  # the turning points of "Job search" may be under "Job offers"
        top, name = scored[0][0], said & roots(scored[0][1].record.name)
        for place, (points, found) in enumerate(scored):
            if points >= LEAST_SCORE and name & roots(found.record.name):
                scored[place] = max(points, top - KIN_BEHIND), found
        scored.sort(key=lambda pair: -pair[0])
    least = max(LEAST_SCORE, scored[0][0] - MOST_BEHIND) if scored else 0
    own = [pair for pair in scored if pair[0] >= least and (not kept or pair[1].record.named_by(said))]
    earlier = [(kept[found.record.id], found) for found in pool.subjects if found.record.id in kept]
    return list({(pair[1].space, pair[1].record.id): pair for pair in (*own, *earlier)}.values())[:MOST_SUBJECTS]


async def read_timelines(
    db: Database, pool: Pool, query: Query, subjects: Sequence[tuple[float, FoundSubject]]
) -> list[Timeline]:
    """Read the subjects' memories, side by side, and add to `pool` those that it lacks."""

    async def read(subject: FoundSubject) -> list[MemoryRecord]:
        where, wanted = Where([MemoryRecord.type]), subject.visibility.filter
        where = filed_under([subject.record.id], wanted.narrowed(where) if wanted else where)
        return await db.scan(MemoryRecord, subject.partition, where, limit=MOST_READ, descending=True)

    timelines, pooled = [], {line.record.id: line for line in pool.candidates}
    reads = await asyncio.gather(*(read(subject) for _, subject in subjects))
    for (score, subject), memories in zip(subjects, reads, strict=True):
        lines = []
        for line in with_history(memories, subject.visibility):
            if line.record.id not in pooled:
                line.space, line.matched = subject.space, query.terms.keys() & line.terms
                pool.candidates.append(pooled.setdefault(line.record.id, line))
            lines.append(pooled[line.record.id])
        if lines:
            timelines.append(Timeline(subject.record.id, subject.record.name, lines, len(memories) < MOST_READ, score))
    for timeline in timelines:
        timeline.lines = _by_worth(timeline, timelines, query)
    return timelines


def _by_worth(timeline: Timeline, others: Sequence[Timeline], query: Query) -> list[Candidate]:
    """The order in which to give a timeline's lines room, in case they do not all fit.

    First come those that another chosen subject has too. Then the best matches take turns with a spread over time.
    """
    shared = {line.record.id for other in others if other is not timeline for line in other.lines}
    advice = 1 if asks_about_the_assistant(query.text) else ADVICE
    best = sorted(timeline.lines, key=lambda line: -_score(line) * (advice if _is_advice(line) else 1))
    common, least = set.intersection(*(line.matched for line in best)), NEAR * _score(best[0])
    matches = [
        line for line in best if line.matched - common or _score(line) > least or query.is_in_period(line.record.at)
    ]
    current = sorted((line for line in best if not line.successor), key=lambda line: line.said_order)
    # People begin with their news, and the details follow.
    days = groupby(current, lambda line: line.record.at.date())
    news = [min(day, key=_is_advice) for _, day in days]
    share = MATCHES_IN_OVERVIEW if asks_for_overview(query.text) else MATCHES
    rest = interleaved(matches, [*_spread(news), *best], share)
    return list({line.record.id: line for line in (*(b for b in best if b.record.id in shared), *rest)}.values())


def _is_advice(line: Candidate) -> bool:
    return isinstance(line.record, MemoryRecord) and line.record.source == "assistant"


def _score(line: Candidate) -> float:
    """A replaced memory has no vector, so it borrows from its successor."""
    return max(line.score, _score(line.successor)) if line.successor else line.score


def _spread(lines: Sequence[Candidate]) -> Iterator[Candidate]:
    """The last, the first, the middle one and so on, so that however many are taken, they cover the whole span."""
    yield from (*lines[-1:], *lines[:1])
    gaps = deque([(0, len(lines) - 1)])
    while gaps:
        first, last = gaps.popleft()
        if last - first > 1:
            yield lines[middle := (first + last) // 2]
            gaps += (middle, last), (first, middle)
