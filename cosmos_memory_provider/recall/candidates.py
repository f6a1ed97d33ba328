"""Fetching what may be recalled, in one embedding and one round trip."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Any, Literal, Self

from .._util import tasks, telemetry
from ..models import Filter, Hit, Owner, SearchMode, Space
from ..storage.database import PAGE
from ..storage.head import Head
from ..storage.profile import is_current
from ..storage.records import (
    Mark,
    MemoryRecord,
    Record,
    State,
    SubjectRecord,
    ThreadRecord,
    TurnPart,
    has_old_terms,
    is_id,
    searched_types,
    subject_id,
    thread_key,
)
from ..storage.records.turns import LATER_PART
from ..storage.sentence_vectors import cosines
from ..storage.transactions import Transactions
from ..storage.visibility import Visibility
from ..stores.protocol import Candidates, Item, Partition, Probe, Vector, Where
from ..text.index.terms import index_terms
from ..text.sentences import sentences
from .query import Query

_NEWEST = 60
_PROFILE = 48
_WITHOUT_VECTOR = (State.PENDING, State.UNEMBEDDED, State.REJECTED)


@dataclass(slots=True)
class Candidate:
    """A record, and the part of its text that is visible.

    Attributes:
        cosines: To the query, of each statement that has a vector of its own.
        meaning: Its similarity, from 0 for an ordinary candidate to 1 for the nearest.
        statements: The score of each thing that the user states in it, without its surroundings.
        sentence_numbers: Which sentences `text` was cut down to, if it was.
        past: Its words that have ended, or mention a value that was replaced, each with its mark.
        successor: For a replaced memory, the nearest later version that may be shown.
        is_reserved: It gets its room before any subject's record does.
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
    space: Space | None = None
    past: Sequence[tuple[Mark, str]] = ()
    successor: "Candidate | None" = None
    is_reserved: bool = False

    @classmethod
    def of(cls, record: TurnPart | MemoryRecord | ThreadRecord, text: str, seen: Visibility, **fields: Any) -> Self:
        if isinstance(record, MemoryRecord):
            marks = [(Mark(start=0, end=0, ends=record.valid_until), text)] if record.status == "active" else []
        else:
            marks = seen.marked_words(record)
        past = [(mark, words) for mark, words in marks if mark.outdated or (mark.ends and mark.ends <= seen.now)]
        return cls(record, text, past=past, **fields)

    @property
    def ended(self) -> str:
        """The words of `text`, which may be an excerpt, that state a memory whose `valid_until` has passed."""
        return " … ".join(dict.fromkeys(words for mark, words in self._shown_past() if not mark.outdated))

    @property
    def outdated_at(self) -> datetime | None:
        """When something that `text` mentions was replaced."""
        return max((mark.outdated for mark, _ in self._shown_past() if mark.outdated), default=None)

    def _shown_past(self) -> Iterator[tuple[Mark, str]]:
        for mark, words in self.past:
            yield from ((mark, said) for span in sentences(words) if (said := words[slice(*span)]) in self.text)

    @property
    def thread_id(self) -> str | None:
        return None if isinstance(self.record, MemoryRecord) else self.record.thread_id

    @property
    def said_order(self) -> tuple[datetime, str]:
        return self.record.at, getattr(self.record, "tick", "")

    @property
    def subjects(self) -> tuple[str, ...]:
        return self.record.subjects if isinstance(self.record, MemoryRecord) else ()

    def hit(self) -> Hit:
        record = self.record
        other_kind: Literal["turn", "summary"] = "turn" if isinstance(record, TurnPart) else "summary"
        status = record.status if isinstance(record, MemoryRecord) else "superseded" if self.outdated_at else "active"
        return Hit(
            id=record.id,
            text=self.text,
            kind=record.kind if isinstance(record, MemoryRecord) else other_kind,
            score=self.score,
            at=record.at,
            thread_id=next(reversed(record.thread_ids), None) if isinstance(record, MemoryRecord) else record.thread_id,
            why=", ".join([*([f"space {self.space}"] if self.space else []), *_replaced(record), *self.why]),
            status="ended" if self.ended else status,
            replaced_at=record.replaced_at if isinstance(record, MemoryRecord) else self.outdated_at,
        )


@dataclass(frozen=True, slots=True)
class FoundSubject:
    """A subject that a search found, and where its memories are to be read."""

    record: SubjectRecord
    similarity: float | None
    partition: Partition
    visibility: Visibility
    space: Space | None = None


@dataclass(frozen=True, slots=True)
class Scope:
    """What a reader may see, and the spaces that it reads beside the user's own memory."""

    where: Filter | None = None
    spaces: Sequence[Space] = ()


UNFILTERED = Scope()


@dataclass(frozen=True, slots=True)
class Pool:
    """What was fetched for a query. `frequencies` counts the items with each term, if the store could."""

    visibility: Visibility
    candidates: list[Candidate]
    frequencies: dict[str, int] | None
    has_vectors: bool
    is_group: bool = False
    profile: Sequence[Candidate] = ()
    subjects: Sequence[FoundSubject] = ()

    def is_between_people(self, candidate: Candidate) -> bool:
        """Whether it is a turn of one of several named speakers. There, questions and neighbours carry meaning too."""
        return self.is_group and isinstance(candidate.record, TurnPart) and bool(candidate.record.author)


async def fetch(
    transactions: Transactions,
    owner: Owner,
    query: Query,
    scope: Scope,
    *,
    mode: SearchMode = "hybrid",
    embed_seconds: float | None = None,
    **options: Any,
) -> Pool:
    """Fetch from `owner` and from each space side by side, into one pool. `options` are as for `_fetch_one`."""

    async def embedded() -> Vector | None:
        if not query.text or mode == "keyword":
            return None
        if (vector := await transactions.db.vectors.query(query.text, embed_seconds)) is None:
            telemetry.count("degraded_runs")
        return vector

    embedding = asyncio.ensure_future(embedded())
    one = partial(_fetch_one, transactions, query, scope.where, embedding, mode=mode, **options)
    try:
        own, *others = await asyncio.gather(
            *(one(partition=transactions.db.user(holder)) for holder in (owner, *scope.spaces))
        )
    finally:
        await tasks.cancel([embedding])
    for space, pool in zip(scope.spaces, others, strict=True):
        shared = [
            replace(candidate, space=space)
            for candidate in pool.candidates
            if isinstance(candidate.record, MemoryRecord)
        ]
        own = replace(
            own,
            candidates=[*own.candidates, *shared],
            profile=[*own.profile, *(replace(candidate, space=space) for candidate in pool.profile)],
            subjects=[*own.subjects, *(replace(subject, space=space) for subject in pool.subjects)],
            frequencies=own.frequencies and dict(Counter(own.frequencies) + Counter(pool.frequencies)),
        )
    return own


async def _fetch_one(
    transactions: Transactions,
    query: Query,
    wanted: Filter | None,
    embedding: Awaitable[Vector | None],
    partition: Partition,
    *,
    mode: SearchMode,
    limit: int = 10,
    skip_thread: str | None = None,
    ids: Sequence[str] = (),
    latest: bool = False,
    with_subjects: bool = False,
) -> Pool:
    """Fetch the matches for `query`, what is not searched yet, the items `ids`, and with `latest` the last said."""
    filtered = transactions.filter(partition, wanted)

    def narrowed(where: Where) -> Where:
        return filtered.narrowed(where) if filtered else where

    async def search(where: Where, **changes: Any) -> Candidates:
        return await store.search(partition, replace(probe, where=narrowed(where), **changes))

    excerpts = transactions.visibility(Head()).has_excerpts
    probe = Probe(
        Where([name for name in searched_types() if excerpts or name != TurnPart.type], [State.READY]),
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

    async def searched(is_filed: bool | None) -> tuple[Candidates, Vector | None]:
        vector = await embedding
        terms = () if mode == "vector" and vector is not None else probe.terms
        if vector is None and not terms:
            return Candidates(), None
        # A message is nearer to any other chatter than to a memory or a subject, so those get searches of their own.
        learned = [narrowed(Where([MemoryRecord.type], [State.READY])), Where([SubjectRecord.type])]
        fewer = limit // 10 if is_filed else limit
        probes = [
            Probe(where, vector, terms if vector is None else (), limit=limit // 10)
            for where in learned
            if is_filed is not False
        ]
        found, *others = await asyncio.gather(
            search(probe.where, vector=vector, terms=terms, limit=fewer),
            *(store.search(partition, probe) for probe in probes),
        )
        for other in others:
            found.items += other.items
            found.similarity |= other.similarity
        return found, vector

    async def newest() -> list[Item]:
        where = Where([Head.type, *probe.where.types], [State.HEAD, *_WITHOUT_VECTOR])
        items = await store.scan(partition, where, limit=_NEWEST, descending=True)
        if len(items) == _NEWEST and query.terms:
            items += (await search(replace(probe.where, states=_WITHOUT_VECTOR))).items
        return items

    async def named() -> list[Item]:
        if latest:
            so_far = (0.0, transactions.db.now().timestamp())
            return (await search(probe.where, terms=(), common=(), period=so_far)).items
        items = await store.read(partition, list(filter(is_id, ids))) if ids else []
        return [item for item in items if item.type in probe.where.types]

    async def ranked_highest() -> list[MemoryRecord]:
        """The head's profile was chosen with no filter, and may hold none of what this one lets through."""
        where = narrowed(Where([MemoryRecord.type]))
        scan = partial(transactions.db.scan, MemoryRecord, partition, where, by="priority", descending=True)
        return await scan(limit=_PROFILE) if filtered else []

    for _ in range(2):
        is_filed = with_subjects and transactions.has_subjects(partition)
        recent, others, highest, (found, vector) = await asyncio.gather(
            newest(), named(), ranked_highest(), searched(is_filed)
        )
        head = next((Head.of(item) for item in recent if item.type == Head.type), Head())
        deleted_meanwhile = transactions.knows_later_deletion(partition, head)
        transactions.saw(partition, head)
        # Only what is stored can tell a reader that an extractor assigns a tag which the reader's policy lacks.
        offered = (tag for item in recent for tag in item.body.get("rules", {}).get("tags", ()))
        used, filtered = filtered, transactions.filter(partition, wanted, offered)
        missed_subjects = with_subjects and is_filed is False and head.has_subjects
        if not deleted_meanwhile and used == filtered and not missed_subjects:
            break
    if head.has_old_terms:
        transactions.on_old_terms(partition)
        found.frequencies = None
        if query.terms and mode != "vector":  # until that is done, the index may miss matches
            some = await store.scan(partition, narrowed(probe.where), limit=PAGE, descending=True)
            others += await asyncio.to_thread(transactions.db.matching, some, set(query.terms))
    visibility = replace(transactions.visibility(head), filter=filtered)
    items = {item.id: item for item in (*others, *recent, *found.items) if item.tag != probe.skip_tag}

    def pool() -> Pool:
        candidates, subjects = [], []
        for item in items.values():
            record = None if item.type == Head.type else transactions.db.record(item)
            if isinstance(record, SubjectRecord):
                subjects.append(FoundSubject(record, found.similarity.get(item.id), partition, visibility))
            elif (
                isinstance(record, TurnPart | MemoryRecord | ThreadRecord)
                and record.search_text
                and (text := visibility.text(record))
            ):
                is_indexed = text == record.text.strip() and not has_old_terms(item)
                terms = item.terms.split() if is_indexed else index_terms(text)
                similarity = found.similarity.get(item.id)
                candidates.append(Candidate.of(record, text, visibility, terms=terms, similarity=similarity))
        # A subject that was not found itself may still be voted for by its memories.
        known = {subject.record.id for subject in subjects}
        names = {subject_id(name): name for line in candidates for name in line.subjects}
        farther = (SubjectRecord(id=id, name=name) for id, name in names.items() if id not in known)
        subjects += (FoundSubject(subject, None, partition, visibility) for subject in farther)
        authors = {line.record.author for line in candidates if isinstance(line.record, TurnPart)} - {None}
        profile = [
            Candidate(memory, memory.text, why=["pinned" if memory.pinned else "profile"])
            for memory in (highest if filtered else head.profile)
            if is_current(memory, visibility)
        ]
        pool = Pool(visibility, candidates, found.frequencies, vector is not None, len(authors) > 1, profile, subjects)
        if vector is not None and mode == "hybrid":
            _compare_statements(pool, vector)
        return pool

    return await asyncio.to_thread(pool)


def _compare_statements(pool: Pool, vector: Vector) -> None:
    """Fill in each turn's `cosines`. A sentence with hidden or deleted words in it has none."""
    visible = [
        (candidate, sentence, packed)
        for candidate in pool.candidates
        if isinstance(turn := candidate.record, TurnPart) and not pool.is_between_people(candidate)
        for start, end, packed in turn.sentence_vectors
        if (sentence := turn.text[start:end]) in candidate.text
    ]
    found = cosines([packed for *_, packed in visible], vector) if visible else []
    for (candidate, sentence, _), cosine in zip(visible, found, strict=True):
        candidate.cosines[sentence] = cosine


def _replaced(record: Record) -> list[str]:
    if not isinstance(record, MemoryRecord) or record.status != "superseded":
        return []
    return [f"replaced on {record.replaced_at.date()}" if record.replaced_at else "replaced"]
