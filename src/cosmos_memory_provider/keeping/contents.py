"""The bytes of a `Holder`: in chunks beside it, or in a blob. At no moment are they out of a deletion's reach."""

import base64
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import TypeVar

from ..errors import MemoryProviderError
from ..ledger.head import Head, Ticket
from ..stores.protocol import Blobs, Conflict, Create, Delete, Put, Require, Write
from .records import CHUNK, Chunk, Holder, Upload, Version
from .shelf import Shelf

H = TypeVar("H", bound=Holder)

_ABANDONED = timedelta(days=1)


class Overtaken(Exception):
    """The user was erased, or the thread forgotten, while bytes were being stored. None of them was kept."""


def chunks(holder: Holder, data: bytes) -> list[Chunk]:
    return [
        Chunk(id=id, data=base64.b64encode(data[n * CHUNK : (n + 1) * CHUNK]).decode(), expires_at=holder.expires_at)
        for n, id in enumerate(holder.chunk_ids)
    ]


async def read(shelf: Shelf, holder: Holder) -> bytes | None:
    """None if they have been deleted since `holder` was read."""
    if holder.in_blob and (blobs := (await shelf.db.store()).blobs):
        return await blobs.read(shelf.partition, holder.key)
    found = [chunk for id in holder.chunk_ids for chunk in await shelf.db.read(Chunk, shelf.partition, [id])]
    data = b"".join(base64.b64decode(chunk.data) for chunk in found)
    return data if len(data) == holder.size else None


async def write(
    shelf: Shelf, holder: H, data: bytes, ticket: Ticket, settle: Callable[[H], Awaitable[H]] | None = None
) -> H | None:
    """Store `holder` with `data`, both or neither. Returns it as stored, or None if its id was taken.

    With `settle`, a taken id is no end: it is asked for the record as it should be stored, before each attempt.
    """
    # Only artifacts go to blobs: anything else may expire, and nothing would then delete its blob.
    blobs = (await shelf.db.store()).blobs if len(data) > CHUNK and isinstance(holder, Version) else None
    holder = holder.placed(in_blob=blobs is not None)
    upload = Upload.model_validate(
        {**holder.model_dump(include=set(Upload.model_fields)), "id": holder.key, "at": shelf.db.now()}
    )
    stored: H | None = None
    tried = settle is None

    async def finish(head: Head) -> Sequence[Write]:
        nonlocal holder, stored, tried
        await check(shelf, head, ticket, holder)
        if tried and (taken := await shelf.db.read(Holder, shelf.partition, [holder.id])):
            # A conflict may be our own commit, sent twice.
            stored = holder if taken[0].content == holder.content else None
            if stored or not settle:
                return []
        stored = holder = await settle(holder) if settle else holder
        tried = True
        rest: list[Write] = [Delete(upload.id)] if len(data) > CHUNK else [Put(c.item()) for c in chunks(holder, data)]
        return [Create(holder.item()), *rest]

    if len(data) <= CHUNK:
        await shelf.write(finish)
        return stored
    try:
        await _upload(shelf, upload, data, ticket, blobs)
    except (Overtaken, MemoryProviderError):
        with suppress(MemoryProviderError):
            await discard(shelf, upload)
        raise
    # If this fails it may yet have landed, so the bytes stay. One holder or the other has them.
    await shelf.write(finish)
    if stored is None:
        await discard(shelf, upload)
    return stored


async def discard(shelf: Shelf, holder: Holder) -> None:
    """Delete a holder, bytes first. Another that has since taken its id is left alone."""
    await holder.releasing(shelf.ledger, shelf.partition)
    with suppress(Conflict):
        writes: list[Write] = [Require(holder.id, {"content": holder.content}), Delete(holder.id)]
        await shelf.db.commit(shelf.partition, writes, shred=True)


async def _upload(shelf: Shelf, upload: Upload, data: bytes, ticket: Ticket, blobs: Blobs | None) -> None:
    async def put(record: Upload | Chunk) -> None:
        async def plan(head: Head) -> list[Write]:
            await check(shelf, head, ticket, upload)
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
    view = await shelf.view()
    async for upload in shelf.walk(view, Upload):
        if view.now - upload.at > _ABANDONED:
            yield upload


async def check(shelf: Shelf, head: Head, ticket: Ticket, holder: Holder) -> None:
    if await shelf.gone(head, ticket, holder.thread_id):
        raise Overtaken
