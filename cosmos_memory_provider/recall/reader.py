"""Recall and search, each leaving an audit event."""

from .._util import telemetry
from ..models import Hit, Recall, SearchMode
from ..storage.audit import AuditLog
from ..storage.head import DeletionFence
from ..storage.transactions import Transactions
from .block import Present
from .candidates import Candidate, fetch
from .focus import EVERYTHING, Focus
from .query import Query
from .ranking import rank
from .relevance import worth_showing

_SHORT_LINE = 100  # characters: how many candidates a block needs follows from its budget
_MOST_LINES = 200


class Reader:
    """Recalls and searches. After `embed_seconds` without an answer from the embedder, it uses keywords alone."""

    def __init__(self, transactions: Transactions, audit: AuditLog) -> None:
        self._transactions, self._audit = transactions, audit

    async def recall(
        self,
        user_id: str,
        text: str,
        present: Present,
        *,
        budget: int | None = None,
        focus: Focus = EVERYTHING,
        fence: DeletionFence | None = None,
        embed_seconds: float | None = None,
    ) -> Recall:
        fence = fence or DeletionFence()
        with telemetry.span("search_memory") as span:
            query = Query.of(text, self._transactions)
            skip_thread = present.thread_id if present.whole_thread else None
            partition = self._transactions.db.user(user_id)
            budget = budget or self._transactions.policy.budget
            lines = min(max(budget // _SHORT_LINE, 10), _MOST_LINES)
            pool = await fetch(
                self._transactions, partition, query, limit=lines, skip_thread=skip_thread, embed_seconds=embed_seconds
            )
            visibility = pool.visibility
            fence.saw(visibility.head)
            ranked = rank(pool, query, limit=lines)
            scores = {each.record.id: each.score for each in ranked}
            profile = [
                Candidate(
                    memory, visible, score=scores.get(memory.id, 0.0), why=["pinned" if memory.pinned else "profile"]
                )
                for memory in visibility.head.profile
                if (visible := visibility.text(memory))
            ]
            recall = focus.pack(profile, worth_showing(ranked, pool, query, budget), budget, present)
            span.set_attribute("gen_ai.memory.record.count", len(recall.hits))
        self._audit.add(user_id, "recall", (hit.id for hit in recall.hits), fence)
        return recall

    async def search(
        self, user_id: str, text: str, mode: SearchMode, limit: int, *, embed_seconds: float | None = None
    ) -> list[Hit]:
        fence = DeletionFence()
        with telemetry.span("search_memory") as span:
            query = Query.of(text, self._transactions)
            partition = self._transactions.db.user(user_id)
            pool = await fetch(
                self._transactions, partition, query, mode=mode, limit=limit, embed_seconds=embed_seconds
            )
            fence.saw(pool.visibility.head)
            hits = [candidate.hit() for candidate in rank(pool, query, mode, limit=limit)[:limit]] if query.text else []
            span.set_attribute("gen_ai.memory.record.count", len(hits))
        self._audit.add(user_id, "search", (hit.id for hit in hits), fence)
        return hits
