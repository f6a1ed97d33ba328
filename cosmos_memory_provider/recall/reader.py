"""Recall and search, each leaving an audit event."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby, zip_longest
from operator import attrgetter

from ..models import Filter, Hit, Owner, Recall, SearchMode
from ..storage import audit
from ..storage.head import DeletionFence
from ..storage.records import MemoryRecord, Record
from ..storage.transactions import Transactions
from . import intent, lists
from .block import Present
from .candidates import UNFILTERED, Candidate, Pool, Scope, fetch
from .corrections import corrections
from .focus import EVERYTHING, Focus
from .last_block import LastBlock
from .past import replaced_memories
from .query import Query
from .ranking import rank
from .relevance import A_FEW_LINES, beside_subjects, interleaved, latest_thread, with_unlearned, worth_showing
from .subjects import Timeline, choose, read_timelines

_BUDGET_PER_LINE = 100  # characters, from which to work out how many candidates a block needs
_FEWEST_LINES, _MOST_LINES = 10, 200
_OWN_SHARE = 0.6  # of a profile that spaces contribute to
_KEPT_SHARE = 0.75  # of a follow-up's block, for the lines that it keeps


class Reader:
    """Recalls and searches. After `embed_seconds` without an answer from the embedder, it uses keywords alone."""

    def __init__(self, transactions: Transactions, log: audit.AuditLog) -> None:
        self._transactions, self._audit = transactions, log

    async def recall(
        self,
        user_id: Owner,
        text: str,
        present: Present,
        *,
        budget: int | None = None,
        focus: Focus = EVERYTHING,
        fence: DeletionFence | None = None,
        embed_seconds: float | None = None,
        last: LastBlock | None = None,
        scope: Scope = UNFILTERED,
    ) -> Recall:
        """Build a block. It keeps the lines and subjects of the `last` one, and then becomes that."""
        fence, last = fence or DeletionFence(), last or LastBlock()
        with self._transactions.db.span("search_memory") as span:
            query = Query.of(text, self._transactions, present.timezone)
            partition = self._transactions.db.user(user_id)
            budget = budget or self._transactions.policy.budget
            wanted = 0 if last.lines else budget // _BUDGET_PER_LINE
            limit = min(max(wanted, _FEWEST_LINES), _MOST_LINES)
            find = partial(
                fetch,
                self._transactions,
                user_id,
                scope=scope,
                skip_thread=present.thread_id if present.whole_thread else None,
                embed_seconds=embed_seconds,
                with_subjects=focus.most is None,
            )
            parts = [Query.of(part, self._transactions, present.timezone) for part in intent.listed(query.text)]
            ids, latest = [id for id, *_ in last.lines], intent.asks_for_latest(query.text)
            searches = [partial(find, query, limit=limit, ids=ids, latest=latest)]
            searches += (partial(find, part, limit=lists.FOR_A_PART) for part in parts)
            pool, *others = await lists.fetch_together(self._transactions, partition, searches)
            fence.saw(min((found.visibility.head for found in (pool, *others)), key=attrgetter("deletions")))
            db, kept = self._transactions.db, last.within(pool)
            if intent.asks_about_the_past(query.text):
                pool.candidates.extend(await replaced_memories(db, partition, pool, query))
            ranked = await asyncio.to_thread(rank, pool, query, limit=limit)
            subjects = choose(pool, ranked, query, {id: score for id, score, *_ in last.lines} if kept else {})
            timelines = await read_timelines(db, pool, query, subjects if focus.most is None else [])
            listed = await asyncio.to_thread(lists.best_lines, parts, others, query, pool, budget) if parts else []
            profile, lines = await asyncio.to_thread(
                _chosen, pool, query, present, kept, ranked, listed, timelines, budget
            )
            if first := await corrections(db, partition, pool.visibility, present, lines):
                corrected = {line.record.id for line in first}
                profile = [*first, *(line for line in profile if line.record.id not in corrected)]
            recall = await asyncio.to_thread(focus.pack, profile, timelines, lines, budget, present)
            event_id = self._hand_over(user_id, recall.hits, pool, fence, present.thread_id)
            span.set_attribute("cosmos_memory.audit_event", event_id)
            filed = [line for timeline in timelines for line in timeline.lines[:A_FEW_LINES]]
            last.becomes({timeline.id: timeline.score for timeline in timelines}, [*filed, *lines])
            span.set_attribute("gen_ai.memory.record.count", len(recall.hits))
        return recall

    def _hand_over(
        self, user_id: Owner, hits: Sequence[Hit], pool: Pool, fence: DeletionFence, thread_id: str | None
    ) -> str:
        """Note a block's `hits` for the run and in the audit log. Returns the event's id."""
        lines, spaces, extents = {line.record.id: line for line in (*pool.profile, *pool.candidates)}, {}, []
        for hit in hits:
            line, key = lines.get(hit.id), hit.id
            if line and line.space:
                spaces[hit.id], key = line.space.name, f"{line.space}:{hit.id}"
            fence.hand(key, hit.text, line.text if line else hit.text)
            extents.append(fence.extents[key])
        owner, ids = audit.AuditedOwner(self._transactions.db.user(user_id), str(user_id)), [hit.id for hit in hits]
        return self._audit.add(
            owner, "recall", ids, fence, thread_id, spaces=spaces, extents=extents if thread_id else ()
        )

    async def search(
        self,
        user_id: Owner,
        text: str,
        mode: SearchMode,
        limit: int,
        *,
        past: bool = False,
        where: Filter | None = None,
    ) -> list[Hit]:
        fence = DeletionFence()
        ranked = await self.ranked(user_id, text, mode, limit, fence, past=past, where=where)
        owner = audit.AuditedOwner(self._transactions.db.user(user_id), str(user_id))
        self._audit.add(owner, "search", (candidate.record.id for candidate in ranked), fence)
        return [candidate.hit() for candidate in ranked]

    async def ranked(
        self,
        user_id: Owner,
        text: str,
        mode: SearchMode,
        limit: int,
        fence: DeletionFence,
        *,
        past: bool,
        where: Filter | None,
        embed_seconds: float | None = None,
    ) -> list[Candidate]:
        """What `search` finds. The caller audits those that it shows."""
        with self._transactions.db.span("search_memory") as span:
            query = Query.of(text, self._transactions)
            partition = self._transactions.db.user(user_id)
            pool = await fetch(
                self._transactions, user_id, query, Scope(where), mode=mode, limit=limit, embed_seconds=embed_seconds
            )
            fence.saw(pool.visibility.head)
            if past:
                pool.candidates.extend(await replaced_memories(self._transactions.db, partition, pool, query))
            ranked = rank(pool, query, mode, limit=limit)[:limit] if query.text else []
            span.set_attribute("gen_ai.memory.record.count", len(ranked))
        return ranked


def _chosen(
    pool: Pool,
    query: Query,
    present: Present,
    kept: list[Candidate],
    ranked: Sequence[Candidate],
    listed: Sequence[Candidate],
    timelines: Sequence[Timeline],
    budget: int,
) -> tuple[list[Candidate], list[Candidate]]:
    """The profile, and the lines that may follow it, best first."""
    scores = {line.record.id: line.score for line in ranked}
    every = [replace(line, score=scores.get(line.record.id, 0.0)) for line in pool.profile]
    first = [line for line in every if not line.space and _comes_first(line.record)]
    rest = [line for line in every if not line.space and line not in first]
    # The spaces take turns, and together leave most of the profile to the user.
    spaces = (list(some) for _, some in groupby(every, attrgetter("space")))
    shared = [line for row in zip_longest(*spaces) for line in row if line and line.space]
    profile = [*first, *interleaved(rest, shared, _OWN_SHARE)] if shared else every
    filed = {line.record.id for timeline in timelines for line in timeline.lines}
    if intent.asks_for_latest(query.text):
        kept, says_more = latest_thread(pool, query, present.thread_id), not intent.asks_only_for_latest(query.text)
        kept = beside_subjects(kept, query) if filed else kept
    else:
        says_more = bool(intent.subject_terms(query.text))
    own = worth_showing(ranked, pool, query, budget) if says_more or not kept else []
    own = beside_subjects(own, query) if filed else own
    lines = [line for line in interleaved(kept, own, _KEPT_SHARE) if line.record.id not in filed]
    if listed:  # a follow-up's subject stays ahead
        lines = lists.merged([*(lines[:A_FEW_LINES] if kept else ()), *listed, *lines], pool)
    return profile, with_unlearned(lines, pool, budget)


def _comes_first(record: Record) -> bool:
    return isinstance(record, MemoryRecord) and (record.pinned or record.essential)
