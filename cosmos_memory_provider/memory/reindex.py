"""Giving items the vectors that they lack, and rebuilding dropped summaries. Neither needs a chat model."""

from ..errors import MemoryProviderError
from ..storage.head import Head
from ..storage.records import MemoryRecord, Record, State, ThreadRecord, TurnPart
from ..storage.transactions import Planned, Transactions
from ..stores.protocol import Partition, Put, Where, in_batches
from .indexing import Indexer
from .summaries import rebuilt

_AT_ONCE = 24
_UNEMBEDDED = Where([TurnPart.type, MemoryRecord.type, ThreadRecord.type], [State.UNEMBEDDED])


async def reindex(transactions: Transactions, partition: Partition) -> None:
    async def plan(head: Head) -> Planned[bool]:
        """Embed one page of items. The result is whether more may be left."""
        visibility = transactions.visibility(head)
        records = [
            await rebuilt(transactions, partition, visibility, record)
            if isinstance(record, ThreadRecord) and record.rebuild
            else record
            for record in await transactions.db.scan(Record, partition, _UNEMBEDDED, limit=_AT_ONCE)
        ]
        writes = await Indexer(transactions.db).writes(records)
        embedded = [write for write in writes if isinstance(write, Put) and write.item.state != State.UNEMBEDDED]
        if records and not embedded:
            raise MemoryProviderError("Items wait for the embedder.")
        some = next(in_batches(embedded), [])
        return Planned(len(records) == _AT_ONCE or len(some) < len(records), some or None)

    more = bool(await transactions.db.scan(Record, partition, _UNEMBEDDED, limit=1))
    while more:
        more = await transactions.change(partition, plan)
