"""Finding the work that any process left in the store. A bank and the separate worker both sweep with this."""

from ..guidelines.records import Trajectory
from ..storage.head import WITH_OLD_TERMS, outdated
from ..storage.jobs import Work
from ..storage.records import State
from ..storage.transactions import Transactions
from ..stores.protocol import Where
from .record_types import RECORD_TYPES

UNFINISHED = Where(
    [name for name, kind in RECORD_TYPES.items() if kind.searched or kind.queued], [State.PENDING, State.UNEMBEDDED]
)
MOST_RENEWED = 200  # partitions with old keywords that one sweep takes, so that an upgrade does not hold up learning


async def unfinished(transactions: Transactions, namespace: str | None) -> set[Work]:
    """Find the work that is left in one namespace, or in all."""
    store, renewed = await transactions.db.store(), transactions.db.connection.renewed
    found: set[Work] = set()
    if namespace not in renewed:
        async for entry in store.find(namespace, WITH_OLD_TERMS):
            found.add(Work(entry.partition))
            if len(found) == MOST_RENEWED:
                break
    if not found:
        renewed.add(namespace)
    entries = store.find(namespace, UNFINISHED)
    return found | {
        Work(entry.partition, entry.tag if entry.type == Trajectory.type else "") async for entry in entries
    }


async def remove_expired(transactions: Transactions, namespace: str | None) -> None:
    """Remove expired memories from the heads that copy them, and reclaim expired items."""
    store, now = await transactions.db.store(), transactions.db.now()
    for partition in {entry.partition async for entry in store.find(namespace, outdated(now))}:
        await transactions.refresh(partition)
    await store.tidy(namespace, now.timestamp())
