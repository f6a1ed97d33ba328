"""A search for each thing that a message lists. One search for all finds only the one that was most talked about."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest

from .._util import tasks
from ..storage.records import MemoryRecord
from ..storage.records.subjects import roots
from ..storage.transactions import Transactions
from ..stores.protocol import Partition
from ..text.index.terms import encode
from . import intent
from .candidates import Candidate, Pool
from .excerpts import excerpt
from .query import Query
from .ranking import rank
from .relevance import OFF_TOPIC, topicality, worth_showing

FOR_A_PART, _LINES_OF_A_PART = 20, 3


async def fetch_together(
    transactions: Transactions, partition: Partition, searches: Sequence[Callable[[], Awaitable[Pool]]]
) -> list[Pool]:
    """Search side by side, and once more if something was deleted while one search waited for another."""
    for _ in range(2):
        running = [asyncio.ensure_future(search()) for search in searches]
        try:
            pools = await asyncio.gather(*running)
        finally:
            await tasks.cancel(running)
        if not any(transactions.knows_later_deletion(partition, pool.visibility.head) for pool in pools):
            break
    return pools


def best_lines(
    parts: Sequence[Query], pools: Sequence[Pool], query: Query, whole: Pool, budget: int
) -> list[Candidate]:
    """The best few lines for each part of a query, in turn. They are added to the `whole` query's pool."""
    rankings, subject = [], _subject(intent.lead_in(query.text), whole)
    for part, pool in zip(parts, pools, strict=True):
        ranked = rank(pool, part, limit=FOR_A_PART)
        # Where all that was found is about it, no line stands out.
        if topicality(ranked, part) > OFF_TOPIC or any(line.matched == part.terms.keys() for line in ranked):
            lines = worth_showing(ranked, pool, part, budget)
            related = [line for line in lines if not subject or subject & _terms_with_subjects(line)]
            rankings.append(related[:_LINES_OF_A_PART])
        known = {line.record.id for line in whole.candidates}
        whole.candidates.extend(line for line in ranked if line.record.id not in known)
    return [replace(line, is_reserved=True) for row in zip_longest(*rankings) for line in row if line]


def merged(lines: Iterable[Candidate], pool: Pool) -> list[Candidate]:
    """Each record once, in its first place, with the sentences of all its excerpts."""
    found, versions = {line.record.id: line for line in pool.candidates}, defaultdict(list)
    for line in lines:
        versions[line.record.id].append(line)

    def one(id: str, excerpts: Sequence[Candidate]) -> Candidate:
        chosen = [line.sentence_numbers for line in excerpts]
        is_reserved = any(line.is_reserved for line in excerpts)
        whole = replace(found[id], score=excerpts[0].score, why=excerpts[0].why, is_reserved=is_reserved)
        return excerpt(whole, sorted(set().union(*chosen)) if all(chosen) else ())

    return [one(id, excerpts) for id, excerpts in versions.items()]


def _subject(lead_in: str, pool: Pool) -> set[str]:
    """The terms of `lead_in`, if it is about something that is remembered. The list then only says more about that."""
    terms, said = _index_terms(lead_in), roots(lead_in, with_shorter=True) - intent.FILLER
    memories = (line for line in pool.candidates if isinstance(line.record, MemoryRecord))
    is_named = any(subject.record.named_by(said) > 1 / 2 for subject in pool.subjects)
    return terms if is_named or any(len(terms.intersection(line.terms)) > 1 for line in memories) else set()


def _terms_with_subjects(line: Candidate) -> set[str]:
    return {*line.terms, *_index_terms(" ".join(line.subjects))}


def _index_terms(text: str) -> set[str]:
    return set(map(encode, intent.subject_terms(text)))
