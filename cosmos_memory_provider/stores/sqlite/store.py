"""`SqliteStore`: the store protocol on two threads, so that no disk work runs on the event loop."""

import asyncio
import os
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from ...errors import StoreError
from ..protocol import Candidates, Entry, Item, Partition, Probe, SortKey, Where, Write
from . import reads, schema, search
from . import writes as writing
from .vectors import VectorCache

T = TypeVar("T")


class SqliteStore:
    """Memory in one file, which several processes on one machine can share.

    The file and its folder are made on first use, unless `create` is False.
    """

    blobs = None

    def __init__(self, path: str | os.PathLike[str], *, create: bool = True) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"path must be the path of a SQLite file, not {type(path).__name__}")
        if os.fspath(path) in ("", ":memory:"):
            raise ValueError("path must name a file; for a throwaway store, use one in a temporary folder")
        if "://" in os.fspath(path):
            raise ValueError("path must name a file; for Cosmos DB, use CosmosStore(endpoint, credential=...)")
        self.path = Path(path).expanduser().absolute()
        # Reads have a thread of their own so that they never queue behind a write that waits for a lock.
        self._reader, self._writer = _ConnectionThread(self.path, create), _ConnectionThread(self.path, create)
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
        await self._writer.run(lambda db: writing.tidy(db, namespace, now))


class _ConnectionThread:
    """One connection, and the one thread that uses it."""

    def __init__(self, path: Path, create: bool) -> None:
        self._path, self._create = path, create
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="cosmos-memory-sqlite")
        self._db: sqlite3.Connection | None = None

    async def run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        try:
            return await asyncio.wrap_future(self._thread.submit(lambda: work(self._connect())))
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"SQLite could not use {self._path}: {error}") from error

    async def close(self) -> None:
        await asyncio.wrap_future(self._thread.submit(self._disconnect))

    def _connect(self) -> sqlite3.Connection:
        self._db = self._db or schema.connect(self._path, create=self._create)
        return self._db

    def _disconnect(self) -> None:
        if self._db:
            self._db.close()
            self._db = None
