"""Fetching what may be recalled, in one embedding and one round trip."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

from .._util import telemetry
from ..models import Hit, SearchMode
from ..storage.head import Head
from ..storage.records import MemoryRecord, Record, State, ThreadRecord, TurnPart, is_id, thread_key
from ..storage.records.turns import LATER_PART
from ..storage.sentence_vectors import cosines
from ..storage.transactions import Transactions
from ..storage.visibility import Visibility
from ..stores.protocol import Candidates, Item, Partition, Probe, Vector, Where
from ..text.index.terms import index_terms
from .query import Query

_NEWEST = 60
_NOT_YET_SEARCHED = (State.PENDING, State.UNEMBEDDED)


@dataclass(slots=True)
class Candidate:
    """A record, and the part of its text that is visible.

    Attributes:
        cosines: To the query, of each statement that has a vector of its own.
        meaning: Its similarity, from 0 for an ordinary candidate to 1 for the nearest.
        statements: The score of each thing that the user states in it, without its surroundings.
        sentence_numbers: Which sentences `text` was cut down to, if it was.
        outdated_at: When something that it mentions was replaced.
    """

    record: TurnPart | MemoryRecord | ThreadRecord
    text: str
    terms: list[str] = field(default_factory=list)
    similarity: float | None = None
    matched: set[str] = field(default_factory=set)
    match: float = 0.0
    score: float = 0.0
    why: list[str] = field(default_factory=list)
    cosines: dict[str, float] = field(default_factory=dict)
    meaning: float = 0.0
    statements: dict[str, float] = field(default_factory=dict)
    sentence_numbers: tuple[int, ...] = ()
    outdated_at: datetime | None = None

    def hit(self) -> Hit:
        record = self.record
        other_kind: Literal["turn", "summary"] = "turn" if isinstance(record, TurnPart) else "summary"
        return Hit(
            id=record.id,
            text=self.text,
            kind=record.kind if isinstance(record, MemoryRecord) else other_kind,
            score=self.score,
            at=record.at,
            thread_id=next(reversed(record.thread_ids), None) if isinstance(record, MemoryRecord) else record.thread_id,
            why=", ".join([*_replaced(record), *self.why]),
        )


@dataclass(frozen=True, slots=True)
class Pool:
    """What was fetched for a query. `frequencies` counts the items with each term, if the store could."""

    visibility: Visibility
    candidates: list[Candidate]
    frequencies: dict[str, int] | None
    has_vectors: bool
    is_group: bool = False

    def is_between_people(self, candidate: Candidate) -> bool:
        """Whether it is a turn of one of several named speakers. There, questions and neighbours carry meaning too."""
        return self.is_group and isinstance(candidate.record, TurnPart) and bool(candidate.record.author)


async def fetch(
    transactions: Transactions,
    partition: Partition,
    query: Query,
    *,
    mode: SearchMode = "hybrid",
    limit: int = 10,
    skip_thread: str | None = None,
    embed_seconds: float | None = None,
    ids: Sequence[str] = (),
    latest: bool = False,
) -> Pool:
    """Fetch the matches for `query`, what is not searched yet, the items `ids`, and with `latest` the last said."""
    excerpts = transactions.visibility(Head()).has_excerpts
    probe = Probe(
        Where([MemoryRecord.type, ThreadRecord.type, *([TurnPart.type] if excerpts else [])], [State.READY]),
        terms=list(query.terms),
        period=(query.period[0].timestamp(), query.period[1].timestamp())
        if query.period and mode == "hybrid"
        else None,
        skip_tag=thread_key(skip_thread) if skip_thread else None,
        limit=limit,
        common=query.common,
        minor=LATER_PART if mode == "hybrid" else None,
    )
    store = await transactions.db.store()

    async def searched() -> tuple[Candidates, Vector | None]:
        vector = None
        if (
            query.text
            and mode != "keyword"
            and (vector := await transactions.db.vectors.query(query.text, embed_seconds)) is None
        ):
            telemetry.count("degraded_runs")
        terms = () if mode == "vector" and vector is not None else probe.terms
        if vector is None and not terms:
            return Candidates(), None
        return await store.search(partition, replace(probe, vector=vector, terms=terms)), vector

    async def newest() -> list[Item]:
        where = Where([Head.type, *probe.where.types], [State.HEAD, *_NOT_YET_SEARCHED])
        items = await store.scan(partition, where, limit=_NEWEST, descending=True)
        if len(items) == _NEWEST and query.terms:
            backlog = replace(probe, where=replace(probe.where, states=_NOT_YET_SEARCHED))
            items += (await store.search(partition, backlog)).items
        return items

    async def named() -> list[Item]:
        if latest:
            so_far = (0.0, transactions.db.now().timestamp())
            return (await store.search(partition, replace(probe, terms=(), common=(), period=so_far))).items
        items = await store.read(partition, list(filter(is_id, ids))) if ids else []
        return [item for item in items if item.type in probe.where.types]

    recent, others, (found, vector) = await asyncio.gather(newest(), named(), searched())
    if transactions.knows_later_deletion(partition, _head(recent)):  # it came while we waited for the embedder
        recent, others, (found, vector) = await asyncio.gather(newest(), named(), searched())
    visibility = transactions.visibility(transactions.saw(partition, _head(recent)))
    items = {item.id: item for item in (*others, *recent, *found.items) if item.tag != probe.skip_tag}

    def pool() -> Pool:
        candidates = []
        for item in items.values():
            record = None if item.type == Head.type else transactions.db.record(item)
            if (
                isinstance(record, TurnPart | MemoryRecord | ThreadRecord)
                and record.search_text
                and (text := visibility.text(record))
            ):
                terms = item.terms.split() if text == record.text.strip() else index_terms(text)
                candidates.append(Candidate(record, text, terms, found.similarity.get(item.id)))
        authors = {each.record.author for each in candidates if isinstance(each.record, TurnPart)} - {None}
        pool = Pool(visibility, candidates, found.frequencies, vector is not None, is_group=len(authors) > 1)
        if vector is not None and mode == "hybrid":
            _compare_statements(pool, vector)
        return pool

    return await asyncio.to_thread(pool)


def _compare_statements(pool: Pool, vector: Vector) -> None:
    """Fill in each turn's `cosines`. A sentence with hidden or deleted words in it has none."""
    visible = [
        (each, sentence, packed)
        for each in pool.candidates
        if isinstance(turn := each.record, TurnPart) and not pool.is_between_people(each)
        for start, end, packed in turn.sentence_vectors
        if (sentence := turn.text[start:end]) in each.text
    ]
    for (each, sentence, _), cosine in zip(visible, cosines([each[2] for each in visible], vector), strict=True):
        each.cosines[sentence] = cosine


def _replaced(record: Record) -> list[str]:
    if not isinstance(record, MemoryRecord) or record.status != "superseded":
        return []
    return [f"replaced on {record.replaced_at.date()}" if record.replaced_at else "replaced"]


def _head(items: list[Item]) -> Head:
    return next((Head.of(item) for item in items if item.type == Head.type), Head())
