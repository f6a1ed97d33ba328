"""`SqliteStore`: the store protocol on two threads, so that no disk work runs on the event loop."""

import os
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from pathlib import Path

from ..._util import checks
from ..protocol import Candidates, Entry, Item, Partition, Probe, SortKey, Where, Write
from . import reads, schema, search
from . import writes as writing
from .connection import ConnectionThread
from .vectors import VectorCache
from .wiping import Wiper


class SqliteStore:
    """Memory in one file, which several processes on one machine can share.

    Args:
        create: Whether to make the file and its folder on first use.
        defer_wipe: A deletion rewrites the file, so that no trace is left when it returns. True leaves that rewrite
            to the next sweep or deletion by a store without this setting, such as a nightly job's.
    """

    blobs = None

    def __init__(self, path: str | os.PathLike[str], *, create: bool = True, defer_wipe: bool = False) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"path must be the path of a SQLite file, not {type(path).__name__}")
        if os.fspath(path) in ("", ":memory:"):
            raise ValueError("path must name a file; for a throwaway store, use one in a temporary folder")
        if "://" in os.fspath(path):
            raise ValueError("path must name a file; for Cosmos DB, use CosmosStore(endpoint, credential=...)")
        checks.instance("defer_wipe", defer_wipe, bool, "True or False")
        self.path = Path(path).expanduser().absolute()
        self.address = str(self.path)
        # Reads have a thread of their own so that they never queue behind a write that waits for a lock.
        self._reader, self._writer = ConnectionThread(self.path, create), ConnectionThread(self.path, create)
        self._wiper = None if defer_wipe else Wiper(self._writer, self.path)
        self._vectors = VectorCache()
        self._users = 0

    async def open(self, dimensions: Callable[[], Awaitable[int]]) -> int | None:
        await self._reader.run(lambda _: None)
        self._users += 1
        return None

    async def close(self) -> None:
        self._users -= 1
        if not self._users:
            self._vectors = VectorCache()
            await self._reader.close()
            await self._writer.close()

    async def read(self, partition: Partition, ids: Sequence[str]) -> list[Item]:
        return await self._reader.run(lambda db: reads.read(db, partition, ids))

    async def scan(
        self,
        partition: Partition,
        where: Where,
        *,
        limit: int,
        by: SortKey = "seq",
        descending: bool = False,
        after: str | None = None,
    ) -> list[Item]:
        return await self._reader.run(lambda db: reads.scan(db, partition, where, limit, by, descending, after))

    async def search(self, partition: Partition, probe: Probe) -> Candidates:
        def in_one_snapshot(db: sqlite3.Connection) -> Candidates:
            with schema.transaction(db):
                return search.search(db, self._vectors, partition, probe)

        return await self._reader.run(in_one_snapshot)

    async def commit(self, partition: Partition, writes: Sequence[Write], *, now: float, shred: bool = False) -> None:
        await self._writer.run(lambda db: writing.commit(db, partition, writes, shred))

    async def find(self, namespace: str | None, where: Where) -> AsyncIterator[Entry]:
        for entry in await self._reader.run(lambda db: reads.find(db, namespace, where)):
            yield entry

    async def tidy(self, namespace: str | None, now: float) -> None:
        await self._writer.run(lambda db: writing.remove_expired(db, namespace, now))
        if self._wiper:
            await self._wiper.wipe()
