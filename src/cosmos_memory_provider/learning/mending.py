"""Giving items the vectors that they lack, and rebuilding dropped summaries. Neither needs a chat model."""

import asyncio
from collections.abc import Sequence

from ..errors import MemoryProviderError
from ..ledger.head import Head
from ..ledger.ledger import Change, Ledger
from ..ledger.records import Note, Passage, Record, State, Summary
from ..ledger.view import View
from ..stores.protocol import Partition, Put, Where, transactions
from ..text.sentences import overlaps
from ..text.summary import pick_sentences
from .notebook import Notebook

_AT_ONCE = 24
_SUMMARISED = 60
_UNEMBEDDED = Where([Passage.type, Note.type, Summary.type], [State.UNEMBEDDED])


class EmbedderDown(MemoryProviderError):
    pass


async def mend(ledger: Ledger, partition: Partition) -> None:
    async def plan(head: Head) -> Change[bool]:
        """Mends some items. The result is whether more may be left."""
        view = ledger.view(head)
        records = [
            await _rebuilt(ledger, partition, view, record)
            if isinstance(record, Summary) and record.rebuild
            else record
            for record in await ledger.db.scan(Record, partition, _UNEMBEDDED, limit=_AT_ONCE)
        ]
        writes = await Notebook(ledger.db, partition).embedded(records)
        mended = [write for write in writes if isinstance(write, Put) and write.item.state != State.UNEMBEDDED]
        if records and not mended:
            raise EmbedderDown("Items wait for the embedder.")
        some = next(transactions(mended), [])
        return Change(len(records) == _AT_ONCE or len(some) < len(records), some or None)

    more = bool(await ledger.db.scan(Record, partition, _UNEMBEDDED, limit=1))
    while more:
        more = await ledger.change(partition, plan)


async def _rebuilt(ledger: Ledger, partition: Partition, view: View, summary: Summary) -> Summary:
    """`summary`, picked from what the user said in the thread and can still be seen."""
    where = Where(types=[Passage.type], tag=summary.id)
    latest = await ledger.db.scan(Passage, partition, where, limit=_SUMMARISED, descending=True)
    return await asyncio.to_thread(_picked, view, summary, latest)


def _picked(view: View, summary: Summary, latest: Sequence[Passage]) -> Summary:
    said = [
        each for each in reversed(latest) if each.role == "user" and each.state != State.PENDING and view.text(each)
    ]
    texts = [_on_topic(view, each) if summary.topical else view.text(each) for each in said]
    marks = [mark for each in said for mark in each.marks if not view.hides(mark)]
    return summary.but(
        text=pick_sentences(texts),
        stale_at=min((mark.until for mark in marks if mark.until), default=None),
        confidence=min((mark.confidence for mark in marks), default=1.0),
        rebuild=False,
    )


def _on_topic(view: View, passage: Passage) -> str:
    """With no model to judge topics, only the words that became memories are known to be within them."""
    hidden = view.hidden(passage)
    sources = sorted({mark.span for mark in passage.marks if mark.memory and not mark.echo})
    return "\n".join(passage.text[slice(*span)] for span in sources if not any(overlaps(span, h) for h in hidden))
