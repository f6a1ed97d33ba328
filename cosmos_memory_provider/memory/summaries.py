"""Checking and marking the summary that an extractor wrote, and rebuilding one that was dropped."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import groupby
from operator import attrgetter

from .._util.checks import MAX_MEMORY
from ..guards.apply import dangerous_spans, masked
from ..models import Batch
from ..policy import Policy
from ..storage.records import Mark, State, ThreadRecord, TurnPart
from ..storage.transactions import Transactions
from ..storage.visibility import Visibility
from ..stores.protocol import Partition, Where
from ..text.index.terms import terms
from ..text.sentences import overlaps, sentences, without
from ..text.summary import pick_sentences

_SUMMARISED = 60
_SUPPORTED = 1 / 3  # of a sentence's words must be among the visible ones, if its writer also read hidden ones
_SPEAKERS = set(terms("user assistant"))
_NEVER = datetime.max.replace(tzinfo=UTC)


def admitted_summary(summary: str, batch: Batch, policy: Policy) -> str:
    """`summary` without secrets, dangerous instructions, or sentences with words that only a tool returned."""
    summary, turns = masked(summary, policy).strip()[:MAX_MEMORY], [*batch.before, *batch.turns]
    results = {term for turn in turns if turn.role == "tool" for term in terms(turn.text)}
    if results:
        said = [batch.summary, *(memory.text for memory in batch.known), *(t.text for t in turns if t.role != "tool")]
        results -= {"user", *terms("\n".join(said))}
    from_tools = [span for span in sentences(summary) if not results.isdisjoint(terms(summary[slice(*span)]))]
    return without(summary, [*from_tools, *dangerous_spans(summary, policy)])


def with_summary(thread: ThreadRecord, text: str, parts: Sequence[TurnPart], visibility: Visibility) -> ThreadRecord:
    """`thread` with the summary `text`, which was written from its last summary and from `parts`.

    A word lasts as long as its longest-lasting source, and a sentence as long as the words that it rests on.
    """
    read: list[ThreadRecord | TurnPart] = [thread, *parts]
    seen = {term for record in read for term in terms(_unmarked(record))}
    sources: list[tuple[Mark, set[str], float]] = []  # with the words that only it has, and how many show a debt to it
    marked = [(mark, record) for record in read for mark in record.marks]
    marked.sort(key=lambda pair: _life(pair[0], visibility), reverse=True)
    for _, group in groupby(marked, lambda pair: _life(pair[0], visibility)):
        alike = [(mark, set(terms(record.text[slice(*mark.span)])) - seen, record) for mark, record in group]
        # A model reuses its own turns of phrase, so one word of the last summary shows little.
        sources += [(mark, own, len(own) / 2 if record is thread else 1) for mark, own, record in alike if own]
        seen.update(*(own for mark, own, _ in alike if not visibility.hides(mark)))
    read_hidden = any(map(visibility.hides, (mark for part in parts for mark in part.marks)))
    kept, marks = "", []
    for start, end in sentences(text):
        said = set(terms(text[start:end])) - _SPEAKERS
        under = [mark for mark, own, least in sources if len(own & said) >= least]
        may_paraphrase = read_hidden and len(said & seen) < _SUPPORTED * len(said)
        if may_paraphrase or any(map(visibility.hides, under)):
            continue
        whole = Mark(start=len(kept), end=len(kept) + end - start, echo=True)
        if (mark := _earliest(whole, under)) != whole:
            marks.append(mark)
        kept += text[start:end] + ("\n" if text[end : end + 1] == "\n" else " " * (text[end : end + 1] == " "))
    return thread.replace(text=kept.rstrip(), marks=tuple(marks), rebuild=False)


def _unmarked(record: ThreadRecord | TurnPart) -> str:
    return without(record.text, [mark.span for mark in record.marks])


def _life(mark: Mark, visibility: Visibility) -> tuple[bool, datetime, datetime, float]:
    return not visibility.hides(mark), mark.until or _NEVER, mark.ends or _NEVER, mark.confidence


def _earliest(mark: Mark, under: Sequence[Mark]) -> Mark:
    """`mark`, fading as soon as any of those `under` it."""
    ends = {name: min(filter(None, map(attrgetter(name), under)), default=None) for name in ("until", "ends")}
    return mark.model_copy(update=ends | {"confidence": min((source.confidence for source in under), default=1.0)})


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
    return with_summary(summary.replace(text="", marks=()), pick_sentences(texts), said, visibility)


def _on_topic(visibility: Visibility, part: TurnPart) -> str:
    """Return the words of `part` that became memories. Without a model, only those are known to be on topic."""
    hidden = visibility.hidden(part)
    sources = sorted({mark.span for mark in part.marks if mark.is_source})
    return "\n".join(part.text[slice(*span)] for span in sources if not any(overlaps(span, h) for h in hidden))
