"""Loads every type of record, and says what each holds outside its own item."""

from ..guidelines.records import Contribution, Trajectory, run_key, user_key
from ..guidelines.repository import GuidelineRepository
from ..sessions.files import delete_bytes
from ..sessions.records import FileRecord
from ..storage.cleanups import Erase
from ..storage.records import RECORD_TYPES as RECORD_TYPES  # complete, once these are imported
from ..storage.records import Record
from ..storage.transactions import Transactions
from ..stores.protocol import Partition


async def release(transactions: Transactions, partition: Partition, record: Record) -> None:
    """Delete what `record` holds elsewhere: a file's bytes, or a user's support for guidelines.

    A clean-up calls this before it deletes the record, and may call it more than once.
    """
    match record:
        case FileRecord():
            await delete_bytes(transactions.db, partition, record)
        case Contribution():
            key = user_key(partition)
            await GuidelineRepository(transactions, record.agent_id).withdraw(lambda _, user: user == key)
        # In an erasure, the contribution takes back all of the user's support at once.
        case Trajectory() if not isinstance((await transactions.head(partition)).cleanup, Erase):
            key = run_key(partition, record.id)
            await GuidelineRepository(transactions, record.agent_id).withdraw(lambda run, _: run == key)
