"""The bytes of a `FileRecord`: in chunks beside it, or in a blob. A deletion can find them at every moment."""

import base64
import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import TypeVar

from ..errors import MemoryProviderError
from ..models import Owner
from ..storage.database import Database
from ..storage.head import DeletionFence, Head, Overtaken
from ..storage.transactions import Transactions
from ..stores.protocol import Blobs, Conflict, Create, Delete, Partition, Put, Require, Write, in_batches
from .records import CHUNK, Chunk, FileRecord, Upload, Version, removal

F = TypeVar("F", bound=FileRecord)

_ABANDONED = timedelta(days=1)


def chunks(file: FileRecord, data: bytes) -> list[Chunk]:
    return [
        Chunk(id=id, data=base64.b64encode(data[n * CHUNK : (n + 1) * CHUNK]).decode(), expires_at=file.expires_at)
        for n, id in enumerate(file.chunk_ids)
    ]


async def delete_bytes(db: Database, partition: Partition, file: FileRecord) -> None:
    if file.in_blob and (blobs := (await db.store()).blobs):
        await blobs.delete(partition, file.key)
    else:
        for writes in in_batches(write for id in file.chunk_ids for write in removal(id)):
            await db.commit(partition, writes, shred=True)


class Files:
    """One user's files."""

    def __init__(self, transactions: Transactions, user_id: Owner) -> None:
        self._transactions, self._db = transactions, transactions.db
        self._user_id, self._partition = str(user_id), transactions.db.user(user_id)

    async def read(self, file: FileRecord) -> bytes | None:
        """Read the bytes of `file`. Returns None if they have been deleted since it was read."""
        if file.in_blob and (blobs := (await self._db.store()).blobs):
            return await blobs.read(self._partition, file.key)
        found = [chunk for id in file.chunk_ids for chunk in await self._db.read(Chunk, self._partition, [id])]
        data = b"".join(base64.b64decode(chunk.data) for chunk in found)
        return data if len(data) == file.size else None

    async def write(
        self, file: F, data: bytes, fence: DeletionFence, renumber: Callable[[F], Awaitable[F]] | None = None
    ) -> F | None:
        """Store `file` with `data`, both or neither. Returns it as stored, or None if its id was taken.

        `renumber` gives the record a free id before each attempt, so that a taken id is tried again.
        """
        # Only artifacts go to blobs: anything else may expire, and nothing would then delete its blob.
        blobs = (await self._db.store()).blobs if len(data) > CHUNK and isinstance(file, Version) else None
        file = file.replace(content=1 + secrets.randbits(52), in_blob=blobs is not None)  # a unique key for its bytes
        upload = Upload.model_validate(
            {**file.model_dump(include=set(Upload.model_fields)), "id": file.key, "at": self._db.now()}
        )
        stored: F | None = None
        tried = renumber is None

        async def finish(head: Head) -> Sequence[Write]:
            nonlocal file, stored, tried
            self.check(head, fence, file)
            if tried and (taken := await self._db.read(FileRecord, self._partition, [file.id])):
                # A conflict may be our own commit, sent twice.
                stored = file if taken[0].content == file.content else None
                if stored or not renumber:
                    return []
            stored = file = await renumber(file) if renumber else file
            tried = True
            rest: list[Write] = (
                [Delete(upload.id)] if len(data) > CHUNK else [Put(c.item()) for c in chunks(file, data)]
            )
            return [Create(file.item()), *rest]

        if len(data) <= CHUNK:
            await self._transactions.append(self._partition, self._user_id, finish)
            return stored
        try:
            await self._upload(upload, data, fence, blobs)
        except (Overtaken, MemoryProviderError):
            with suppress(MemoryProviderError):
                await self.discard(upload)
            raise
        # This may commit and still raise, so the bytes stay on failure. The upload or the file then owns them.
        await self._transactions.append(self._partition, self._user_id, finish)
        if stored is None:
            await self.discard(upload)
        return stored

    async def discard(self, file: FileRecord) -> None:
        """Delete a record, bytes first. Another that has since taken its id is left alone."""
        await delete_bytes(self._db, self._partition, file)
        with suppress(Conflict):
            writes: list[Write] = [Require(file.id, {"content": file.content}), Delete(file.id)]
            await self._db.commit(self._partition, writes, shred=True)

    async def _upload(self, upload: Upload, data: bytes, fence: DeletionFence, blobs: Blobs | None) -> None:
        async def put(record: Upload | Chunk) -> None:
            async def plan(head: Head) -> list[Write]:
                self.check(head, fence, upload)
                return [Put(record.item())]

            await self._transactions.append(self._partition, self._user_id, plan)

        # An empty blob comes first, and is filled only if it is still there. So a deletion that finds the upload either
        # removes the bytes or keeps them from arriving, even if this process dies.
        if blobs:
            await blobs.reserve(self._partition, upload.key)
        async for earlier in (await self._transactions.visible(self._partition)).walk(Upload):
            if self._db.now() - earlier.at > _ABANDONED:
                await self.discard(earlier)
        await put(upload)
        if not blobs:
            for chunk in chunks(upload, data):
                await put(chunk)
        elif not await blobs.fill(self._partition, upload.key, data):
            raise Overtaken

    def check(self, head: Head, fence: DeletionFence, file: FileRecord) -> None:
        """Raise `Overtaken` if the user was erased, or the file's thread forgotten, since `fence` was set."""
        if fence.is_gone(head, file.thread_id):
            raise Overtaken
