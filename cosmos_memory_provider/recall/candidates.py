"""Fetching what may be recalled, in one embedding and one round trip."""

import asyncio
from dataclasses import dataclass, field, replace
from typing import Literal

from .._util import telemetry
from ..models import Hit, SearchMode
from ..storage.head import Head
from ..storage.records import MemoryRecord, State, ThreadRecord, TurnPart, thread_key
from ..storage.transactions import Transactions
from ..storage.visibility import Visibility
from ..stores.protocol import Candidates, Item, Partition, Probe, Where
from ..text.index.terms import index_terms
from .query import Query

_NEWEST = 60
_NOT_YET_SEARCHED = (State.PENDING, State.UNEMBEDDED)


@dataclass(slots=True)
class Candidate:
    """A record, and the part of its text that is visible."""

    record: TurnPart | MemoryRecord | ThreadRecord
    text: str
    terms: list[str] = field(default_factory=list)
    similarity: float | None = None
    matched: set[str] = field(default_factory=set)
    match: float = 0.0
    score: float = 0.0
    why: list[str] = field(default_factory=list)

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
            why=", ".join(self.why),
        )


@dataclass(frozen=True, slots=True)
class Pool:
    """What was fetched for a query. `frequencies` counts the items with each term, if the store could."""

    visibility: Visibility
    candidates: list[Candidate]
    frequencies: dict[str, int] | None
    has_vectors: bool


async def fetch(
    transactions: Transactions,
    partition: Partition,
    query: Query,
    *,
    mode: SearchMode = "hybrid",
    limit: int = 10,
    skip_thread: str | None = None,
    embed_seconds: float | None = None,
) -> Pool:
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
    )
    store = await transactions.db.store()

    async def searched() -> tuple[Candidates, bool]:
        vector = None
        if (
            query.text
            and mode != "keyword"
            and (vector := await transactions.db.vectors.query(query.text, embed_seconds)) is None
        ):
            telemetry.count("degraded_runs")
        terms = () if mode == "vector" and vector is not None else probe.terms
        if vector is None and not terms:
            return Candidates(), False
        return await store.search(partition, replace(probe, vector=vector, terms=terms)), vector is not None

    async def newest() -> list[Item]:
        where = Where([Head.type, *probe.where.types], [State.HEAD, *_NOT_YET_SEARCHED])
        items = await store.scan(partition, where, limit=_NEWEST, descending=True)
        if len(items) == _NEWEST and query.terms:
            backlog = replace(probe, where=replace(probe.where, states=_NOT_YET_SEARCHED))
            items += (await store.search(partition, backlog)).items
        return items

    recent, (found, has_vectors) = await asyncio.gather(newest(), searched())
    if transactions.knows_later_deletion(partition, _head(recent)):  # it came while we waited for the embedder
        recent, (found, has_vectors) = await asyncio.gather(newest(), searched())
    head = _head(recent)
    items = {item.id: item for item in (*recent, *found.items) if item.type == Head.type or item.tag != probe.skip_tag}
    visibility = transactions.visibility(transactions.saw(partition, head))
    candidates = []
    for item in items.values():
        record = head if item.type == Head.type else transactions.db.record(item)
        if (
            isinstance(record, TurnPart | MemoryRecord | ThreadRecord)
            and record.search_text
            and (text := visibility.text(record))
        ):
            terms = item.terms.split() if text == record.text.strip() else index_terms(text)
            candidates.append(Candidate(record, text, terms, found.similarity.get(item.id)))
    return Pool(visibility, candidates, found.frequencies, has_vectors)


def _head(items: list[Item]) -> Head:
    return next((Head.of(item) for item in items if item.type == Head.type), Head())
