"""Every type of record that this release knows, and what each holds outside its own item."""

from ..guidelines.playbook_records import GuidelineRecord, Removal
from ..guidelines.records import Contribution, Trajectory, run_key, user_key
from ..guidelines.repository import GuidelineRepository
from ..guidelines.transfer import PlaybookEntry
from ..sessions.files import delete_bytes
from ..sessions.records import (
    AppValue,
    Attachment,
    Chunk,
    Exchange,
    FileRecord,
    LongText,
    Session,
    Upload,
    Value,
    Version,
)
from ..storage.cleanups import Erase
from ..storage.head import Head
from ..storage.records import Event, MemoryRecord, Receipt, Record, ThreadRecord, TurnPart
from ..storage.transactions import Transactions
from ..stores.protocol import Partition

_MEMORY = (Head, TurnPart, MemoryRecord, ThreadRecord, Event, Receipt)
_SESSIONS = (Exchange, LongText, Attachment, Session, Value, AppValue, Version, Upload, Chunk)
_GUIDELINES = (Trajectory, Contribution, GuidelineRecord, Removal, PlaybookEntry)

RECORD_TYPES: dict[str, type[Record]] = {kind.type: kind for kind in (*_MEMORY, *_SESSIONS, *_GUIDELINES)}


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
