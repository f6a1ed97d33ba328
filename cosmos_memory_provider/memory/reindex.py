"""Giving items the vectors that they lack, and rebuilding dropped summaries. Neither needs a chat model."""

import asyncio
from collections.abc import Sequence

from ..errors import MemoryProviderError
from ..storage.head import Head
from ..storage.records import MemoryRecord, Record, State, ThreadRecord, TurnPart
from ..storage.transactions import Change, Transactions
from ..storage.visibility import Visibility
from ..stores.protocol import Partition, Put, Where, in_batches
from ..text.sentences import overlaps
from ..text.summary import pick_sentences
from .repository import MemoryRepository

_AT_ONCE = 24
_SUMMARISED = 60
_UNEMBEDDED = Where([TurnPart.type, MemoryRecord.type, ThreadRecord.type], [State.UNEMBEDDED])


class EmbedderDown(MemoryProviderError):
    pass


async def reindex(transactions: Transactions, partition: Partition) -> None:
    async def plan(head: Head) -> Change[bool]:
        """Embed one page of items. The result is whether more may be left."""
        visibility = transactions.visibility(head)
        records = [
            await _rebuilt(transactions, partition, visibility, record)
            if isinstance(record, ThreadRecord) and record.rebuild
            else record
            for record in await transactions.db.scan(Record, partition, _UNEMBEDDED, limit=_AT_ONCE)
        ]
        writes = await MemoryRepository(transactions.db, partition).embedded(records)
        embedded = [write for write in writes if isinstance(write, Put) and write.item.state != State.UNEMBEDDED]
        if records and not embedded:
            raise EmbedderDown("Items wait for the embedder.")
        some = next(in_batches(embedded), [])
        return Change(len(records) == _AT_ONCE or len(some) < len(records), some or None)

    more = bool(await transactions.db.scan(Record, partition, _UNEMBEDDED, limit=1))
    while more:
        more = await transactions.change(partition, plan)


async def _rebuilt(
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
