"""Giving items the vectors and keywords that they lack, and rebuilding dropped summaries. None needs a chat model."""

import asyncio
from contextlib import suppress

from .._util import retry
from ..errors import MemoryProviderError, StoreError
from ..storage.database import PAGE
from ..storage.head import HEAD_ID, Head
from ..storage.records import Record, State, ThreadRecord, has_old_terms, searched_types
from ..storage.transactions import Planned, Transactions
from ..stores.protocol import Amend, Conflict, Item, Partition, Put, Require, Where, in_batches
from ..text.index.terms import INDEX_VERSION
from .indexing import Indexer
from .summaries import rebuilt

_AT_ONCE = 24


async def reindex(transactions: Transactions, partition: Partition) -> None:
    unembedded = Where(searched_types(), [State.UNEMBEDDED])

    async def plan(head: Head) -> Planned[bool]:
        """Embed one page of items. The result is whether more may be left."""
        visibility = transactions.visibility(head)
        records = [
            await rebuilt(transactions, partition, visibility, record)
            if isinstance(record, ThreadRecord) and record.rebuild
            else record
            for record in await transactions.db.scan(Record, partition, unembedded, limit=_AT_ONCE)
        ]
        writes = await Indexer(transactions.db).writes(records)
        embedded = [write for write in writes if isinstance(write, Put) and write.item.state != State.UNEMBEDDED]
        if records and not embedded:
            raise MemoryProviderError("Items wait for the embedder.")
        some = next(in_batches(embedded), [])
        return Planned(len(records) == _AT_ONCE or len(some) < len(records), some or None)

    more = bool(await transactions.db.scan(Record, partition, unembedded, limit=1))
    while more:
        more = await transactions.change(partition, plan)


async def renew_terms(transactions: Transactions, partition: Partition) -> None:
    """Rewrite the items that have old keywords, if the head said that there are any when it was last seen.

    They keep their vectors. Each commit requires the head that was read before its items were, so it cannot undo a
    change or a deletion. It leaves the head's version alone, so it holds nobody up. Stopping anywhere is safe.
    """
    db, where, after = transactions.db, Where(searched_types()), None

    def batches(items: list[Item]) -> list[list[Amend]]:
        return list(in_batches(Amend(db.record(item).item()) for item in items if has_old_terms(item)))

    if not db.connection.has_old_terms.get(partition):
        return
    async for _ in retry.attempts(first=0.01, most=1, limit=60):
        head = await transactions.finish_cleanup(partition)
        if not head.has_old_terms:
            return
        with suppress(Conflict):
            # Descending, memories come first, and then the newest turns.
            while items := await (await db.store()).scan(partition, where, limit=PAGE, descending=True, after=after):
                for writes in await asyncio.to_thread(batches, items):
                    await db.commit(partition, [Require(HEAD_ID, {"version": head.version}), *writes])
                after = items[-1].seq
            await db.commit(partition, [head.replace(index_version=INDEX_VERSION).next_version()])
    raise StoreError("A user's memory kept changing while its keywords were renewed.")
