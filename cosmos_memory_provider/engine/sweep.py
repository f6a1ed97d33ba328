"""Finding the work that any process left in the store. A bank and the separate worker both sweep with this."""

from ..guidelines.records import Trajectory
from ..storage.head import Head, outdated
from ..storage.jobs import Work
from ..storage.records import MemoryRecord, State, ThreadRecord, TurnPart
from ..storage.transactions import Transactions
from ..stores.protocol import Where

UNFINISHED = Where(
    [Head.type, TurnPart.type, MemoryRecord.type, ThreadRecord.type, Trajectory.type], [State.PENDING, State.UNEMBEDDED]
)


async def unfinished(transactions: Transactions, namespace: str | None) -> set[Work]:
    """Find the work that is left in one namespace, or in all."""
    entries = (await transactions.db.store()).find(namespace, UNFINISHED)
    return {Work(each.partition, each.tag if each.type == Trajectory.type else "") async for each in entries}


async def remove_expired(transactions: Transactions, namespace: str | None) -> None:
    """Remove expired memories from the heads that copy them, and reclaim expired items."""
    store, now = await transactions.db.store(), transactions.db.now()
    for partition in {entry.partition async for entry in store.find(namespace, outdated(now))}:
        await transactions.refresh(partition)
    await store.tidy(namespace, now.timestamp())
