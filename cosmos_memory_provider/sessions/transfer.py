"""Export and load for what is not one record in a user's partition: bytes, and the namespace's `app:` state."""

import base64
from collections.abc import AsyncIterator

from ..errors import StoreError
from ..models import Owner
from ..storage.database import Database
from ..storage.head import DeletionFence, Overtaken
from ..storage.records import Record
from ..storage.transactions import Transactions
from ..stores.protocol import Conflict, Create
from .files import Files, chunks
from .records import AppValue, Chunk, FileRecord


async def exported_file(files: Files, file: FileRecord) -> list[Record]:
    """Return `file` and then its chunks, for an export. Returns nothing if it was just deleted."""
    if (data := await files.read(file)) is None:
        return []
    named = [chunk.replace(id=f"{file.id}-{n}") for n, chunk in enumerate(chunks(file, data))]
    return [file.replace(content=0, in_blob=False), *named]


async def read_exported_bytes(
    file: FileRecord, user_id: Owner, following: AsyncIterator[tuple[Owner, Record]]
) -> bytes:
    """Read the bytes of `file` from the chunks that are next in an export."""
    data = bytearray()
    for n in range(len(file.chunk_ids)):
        owner, chunk = await anext(following, None) or ("", None)
        if not isinstance(chunk, Chunk) or (owner, chunk.id) != (user_id, f"{file.id}-{n}"):
            raise ValueError(f"records: the {file.type} {file.id} is not followed by all of its chunks, in order")
        try:
            data += base64.b64decode(chunk.data, validate=True)
        except ValueError:
            raise ValueError(f"records: the data of the chunk {chunk.id} is not base64") from None
    if len(data) != file.size:
        raise ValueError(f"records: the chunks of the {file.type} {file.id} do not add up to its size")
    return bytes(data)


async def add_file(transactions: Transactions, user_id: str, file: FileRecord, data: bytes) -> int:
    """Store an exported file. Returns the number of its records, or 0 if it was already stored."""
    fence = DeletionFence()
    visibility = await transactions.visible(transactions.db.user(user_id), fence)
    if file.expired(visibility.now) or await visibility.read(Record, [file.id]):
        return 0
    try:
        return 1 + len(file.chunk_ids) if await Files(transactions, user_id).write(file, data, fence) else 0
    except Overtaken:
        raise StoreError("Loading stopped: a user was erased, or a thread forgotten, while it was loaded.") from None


async def add_app_value(db: Database, value: AppValue) -> int:
    try:
        await db.commit(AppValue.partition(db.namespace), [Create(value.item())])
    except Conflict:
        return 0
    return 1
