"""Checking the summary that an extractor wrote, and rebuilding one that was dropped."""

import asyncio
from collections.abc import Sequence

from .._util.checks import MAX_MEMORY
from ..guards.apply import dangerous_spans, masked
from ..models import Batch
from ..policy import Policy
from ..storage.records import State, ThreadRecord, TurnPart
from ..storage.transactions import Transactions
from ..storage.visibility import Visibility
from ..stores.protocol import Partition, Where
from ..text.index.terms import terms
from ..text.sentences import overlaps, sentences, without
from ..text.summary import pick_sentences

_SUMMARISED = 60


def admitted_summary(summary: str, batch: Batch, policy: Policy) -> str:
    """`summary` without secrets, dangerous instructions, or sentences with words that only a tool returned."""
    summary, turns = masked(summary, policy).strip()[:MAX_MEMORY], [*batch.before, *batch.turns]
    results = {term for turn in turns if turn.role == "tool" for term in terms(turn.text)}
    if results:
        said = [batch.summary, *(memory.text for memory in batch.known), *(t.text for t in turns if t.role != "tool")]
        results -= {"user", *terms("\n".join(said))}
    from_tools = [span for span in sentences(summary) if not results.isdisjoint(terms(summary[slice(*span)]))]
    return without(summary, [*from_tools, *dangerous_spans(summary, policy)])


async def rebuilt(
    transactions: Transactions, partition: Partition, visibility: Visibility, summary: ThreadRecord
) -> ThreadRecord:
    """Rebuild `summary` from the user's sentences in the thread that are still visible."""
    where = Where(types=[TurnPart.type], tag=summary.id)
    latest = await transactions.db.scan(TurnPart, partition, where, limit=_SUMMARISED, descending=True)
    return await asyncio.to_thread(_picked, visibility, summary, latest)


def _picked(visibility: Visibility, summary: ThreadRecord, latest: Sequence[TurnPart]) -> ThreadRecord:
    said = [
        part
        for part in reversed(latest)
        if part.role == "user" and part.state != State.PENDING and visibility.text(part)
    ]
    texts = [_on_topic(visibility, part) if summary.topical else visibility.text(part) for part in said]
    marks = [mark for part in said for mark in part.marks if not visibility.hides(mark)]
    return summary.replace(
        text=pick_sentences(texts),
        stale_at=min((mark.until for mark in marks if mark.until), default=None),
        confidence=min((mark.confidence for mark in marks), default=1.0),
        rebuild=False,
    )


def _on_topic(visibility: Visibility, part: TurnPart) -> str:
    """Return the words of `part` that became memories. Without a model, only those are known to be on topic."""
    hidden = visibility.hidden(part)
    sources = sorted({mark.span for mark in part.marks if mark.memory and not mark.echo})
    return "\n".join(part.text[slice(*span)] for span in sources if not any(overlaps(span, h) for h in hidden))
