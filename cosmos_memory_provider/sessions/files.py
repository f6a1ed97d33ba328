"""The bytes of a `FileRecord`: in chunks beside it, or in a blob. At no moment are they out of a deletion's reach."""

import base64
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import TypeVar

from ..errors import MemoryProviderError
from ..storage.database import Database
from ..storage.head import DeletionFence, Head
from ..stores.protocol import Blobs, Conflict, Create, Delete, Partition, Put, Require, Write, in_batches
from .records import CHUNK, Chunk, FileRecord, Upload, Version, removal
from .shelf import Shelf

H = TypeVar("H", bound=FileRecord)

_ABANDONED = timedelta(days=1)


class Overtaken(Exception):
    """The user was erased, or the thread forgotten, while bytes were being stored. None of them was kept."""


def chunks(file: FileRecord, data: bytes) -> list[Chunk]:
    return [
        Chunk(id=id, data=base64.b64encode(data[n * CHUNK : (n + 1) * CHUNK]).decode(), expires_at=file.expires_at)
        for n, id in enumerate(file.chunk_ids)
    ]


async def read(shelf: Shelf, file: FileRecord) -> bytes | None:
    """None if they have been deleted since `file` was read."""
    if file.in_blob and (blobs := (await shelf.db.store()).blobs):
        return await blobs.read(shelf.partition, file.key)
    found = [chunk for id in file.chunk_ids for chunk in await shelf.db.read(Chunk, shelf.partition, [id])]
    data = b"".join(base64.b64decode(chunk.data) for chunk in found)
    return data if len(data) == file.size else None


async def write(
    shelf: Shelf, file: H, data: bytes, fence: DeletionFence, settle: Callable[[H], Awaitable[H]] | None = None
) -> H | None:
    """Store `file` with `data`, both or neither. Returns it as stored, or None if its id was taken.

    With `settle`, a taken id is no end: it is asked for the record as it should be stored, before each attempt.
    """
    # Only artifacts go to blobs: anything else may expire, and nothing would then delete its blob.
    blobs = (await shelf.db.store()).blobs if len(data) > CHUNK and isinstance(file, Version) else None
    file = file.placed(in_blob=blobs is not None)
    upload = Upload.model_validate(
        {**file.model_dump(include=set(Upload.model_fields)), "id": file.key, "at": shelf.db.now()}
    )
    stored: H | None = None
    tried = settle is None

    async def finish(head: Head) -> Sequence[Write]:
        nonlocal file, stored, tried
        await check(shelf, head, fence, file)
        if tried and (taken := await shelf.db.read(FileRecord, shelf.partition, [file.id])):
            # A conflict may be our own commit, sent twice.
            stored = file if taken[0].content == file.content else None
            if stored or not settle:
                return []
        stored = file = await settle(file) if settle else file
        tried = True
        rest: list[Write] = [Delete(upload.id)] if len(data) > CHUNK else [Put(c.item()) for c in chunks(file, data)]
        return [Create(file.item()), *rest]

    if len(data) <= CHUNK:
        await shelf.write(finish)
        return stored
    try:
        await _upload(shelf, upload, data, fence, blobs)
    except (Overtaken, MemoryProviderError):
        with suppress(MemoryProviderError):
            await discard(shelf, upload)
        raise
    # If this fails it may yet have landed, so the bytes stay. One holder or the other has them.
    await shelf.write(finish)
    if stored is None:
        await discard(shelf, upload)
    return stored


async def discard(shelf: Shelf, file: FileRecord) -> None:
    """Delete a holder, bytes first. Another that has since taken its id is left alone."""
    await delete_bytes(shelf.db, shelf.partition, file)
    with suppress(Conflict):
        writes: list[Write] = [Require(file.id, {"content": file.content}), Delete(file.id)]
        await shelf.db.commit(shelf.partition, writes, shred=True)


async def delete_bytes(db: Database, partition: Partition, file: FileRecord) -> None:
    if file.in_blob and (blobs := (await db.store()).blobs):
        await blobs.delete(partition, file.key)
    else:
        for writes in in_batches(write for id in file.chunk_ids for write in removal(id)):
            await db.commit(partition, writes, shred=True)


async def _upload(shelf: Shelf, upload: Upload, data: bytes, fence: DeletionFence, blobs: Blobs | None) -> None:
    async def put(record: Upload | Chunk) -> None:
        async def plan(head: Head) -> list[Write]:
            await check(shelf, head, fence, upload)
            return [Put(record.item())]

        await shelf.write(plan)

    # An empty blob comes first, and is filled only if it is still there. So a deletion that finds the upload either
    # removes the bytes or keeps them from arriving, even if this process dies.
    if blobs:
        await blobs.reserve(shelf.partition, upload.key)
    async for abandoned in _abandoned(shelf):
        await discard(shelf, abandoned)
    await put(upload)
    if not blobs:
        for chunk in chunks(upload, data):
            await put(chunk)
    elif not await blobs.fill(shelf.partition, upload.key, data):
        raise Overtaken


async def _abandoned(shelf: Shelf) -> AsyncIterator[Upload]:
    visibility = await shelf.visibility()
    async for upload in shelf.walk(visibility, Upload):
        if visibility.now - upload.at > _ABANDONED:
            yield upload


async def check(shelf: Shelf, head: Head, fence: DeletionFence, file: FileRecord) -> None:
    if await shelf.gone(head, fence, file.thread_id):
        raise Overtaken
