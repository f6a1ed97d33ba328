"""Checking the summary that an extractor wrote, and rebuilding one that was dropped."""

import asyncio
import re
from collections.abc import Sequence

from .._util.checks import MAX_MEMORY
from ..guards.apply import dangerous_spans, masked
from ..models import Batch
from ..policy import Policy
from ..storage.records import State, ThreadRecord, TurnPart
from ..storage.transactions import Transactions
from ..storage.visibility import Visibility
from ..stores.protocol import Partition, Where
from ..text.grounding import GUESS, invents
from ..text.index.terms import terms
from ..text.sentences import overlaps, sentences, without
from ..text.summary import pick_sentences

_SUMMARISED = 60
_ATTRIBUTED = re.compile(r"\b(?:assistant|agent|AI|was told|was asked)\b|アシスタント", re.IGNORECASE)


def admitted_summary(summary: str, batch: Batch, policy: Policy) -> str:
    """`summary` without secrets, dangerous instructions, inventions, tool results, or guesses told as facts."""
    if not (summary := masked(summary, policy).strip()[:MAX_MEMORY]):
        return ""
    turns = [*batch.before, *batch.turns]
    trusted = [batch.summary, *(each.text for each in batch.known), *(t.text for t in turns if t.role == "user")]
    replies = "\n".join(turn.text for turn in turns if turn.role == "assistant")
    guessed = {term for guess in GUESS.findall(replies) for term in terms(" ".join(guess))}
    guessed -= {"user", *terms("\n".join(trusted))}
    shown = "\n".join([*trusted, replies])
    results = {term for turn in turns if turn.role == "tool" for term in terms(turn.text)} - {"user", *terms(shown)}

    def is_unfounded(sentence: str) -> bool:
        if not results.isdisjoint(terms(sentence)):
            return True
        if sentence not in shown and invents(sentence, shown):
            return True
        return not (guessed.isdisjoint(terms(sentence)) or _ATTRIBUTED.search(sentence))

    unfounded = [span for span in sentences(summary) if is_unfounded(summary[slice(*span)])]
    return without(summary, [*unfounded, *dangerous_spans(summary, policy)])


async def rebuilt(
    transactions: Transactions, partition: Partition, visibility: Visibility, summary: ThreadRecord
) -> ThreadRecord:
    """Rebuild `summary` from the user's sentences in the thread that are still visible."""
    where = Where(types=[TurnPart.type], tag=summary.id)
    latest = await transactions.db.scan(TurnPart, partition, where, limit=_SUMMARISED, descending=True)
    return await asyncio.to_thread(_picked, visibility, summary, latest)


def _picked(visibility: Visibility, summary: ThreadRecord, latest: Sequence[TurnPart]) -> ThreadRecord:
    said = [
        each
        for each in reversed(latest)
        if each.role == "user" and each.state != State.PENDING and visibility.text(each)
    ]
    texts = [_on_topic(visibility, each) if summary.topical else visibility.text(each) for each in said]
    marks = [mark for each in said for mark in each.marks if not visibility.hides(mark)]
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
