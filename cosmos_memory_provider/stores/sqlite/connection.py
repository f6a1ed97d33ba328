"""One connection, and the one thread that uses it."""

import os
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from ..._util.tasks import WorkerThread
from ...errors import ConfigurationError, StoreError
from . import schema

T = TypeVar("T")


class ConnectionThread:
    def __init__(self, path: Path, create: bool) -> None:
        self._path, self._create = path, create
        self._thread = WorkerThread("cosmos-memory-sqlite")
        self._db: sqlite3.Connection | None = None
        self._process = 0

    async def run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        try:
            return await self._thread.run(lambda: work(self._connect()))
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"SQLite could not use {self._path}: {error}") from error

    async def close(self) -> None:
        await self._thread.run(self._disconnect)

    def _connect(self) -> sqlite3.Connection:
        if self._db is None:
            self._db, self._process = schema.connect(self._path, create=self._create), os.getpid()
        elif self._process != os.getpid():  # a child has none of the connection's locks, and could damage the file
            raise ConfigurationError(
                f"{self._path} was open when this process was forked. Close the bank before forking, or first use it"
                " afterwards."
            )
        return self._db

    def _disconnect(self) -> None:
        if self._db and self._process == os.getpid():
            self._db.close()
            self._db = None
