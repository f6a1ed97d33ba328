"""Removing the deleted text that `secure_delete` misses.

It can remain in the keyword index, in the old page of a row that moved, and in the write-ahead log. So the index is
rebuilt, the file is rewritten, and then the log is emptied.
"""

import asyncio
import shutil
import sqlite3
import time
from collections.abc import AsyncIterator
from pathlib import Path

from ..._util import retry
from ...errors import StoreError
from . import schema
from .connection import ConnectionThread
from .writes import rebuild_keywords

GATHER_SECONDS_PER_BYTE = 1e-8  # a second for 100 MB
MOST_GATHER_SECONDS = 2.0


class Wiper:
    """Does its waiting on the event loop, so that writes are held up only by the rewrite itself."""

    def __init__(self, writer: ConnectionThread, path: Path) -> None:
        self._writer, self._path = writer, path
        self._failures, self._retry_at, self._reason = 0, 0.0, ""

    async def wipe(self) -> None:
        """Wipe the remains of every deletion so far, by any process, or raise `StoreError`."""
        [(last,)] = await self._execute("SELECT max(abs(number)) FROM shreds")
        if last is None:
            return
        if await self._writer.run(lambda db: _needs_rewrite(db, last)):
            # Deletions that arrive meanwhile share this rewrite, and writes that the last one held up get their turn.
            await asyncio.sleep(min(await self._writer.run(schema.size) * GATHER_SECONDS_PER_BYTE, MOST_GATHER_SECONDS))
            await self._outwait_readers()
            await self._writer.run(lambda db: self._rewrite(db, last))
        async for _ in self._attempts():
            if await self._writer.run(_empty_log):
                return

    async def _outwait_readers(self) -> None:
        """Wait for the read transactions that are open now. They would keep the old pages in the files."""
        await self._writer.run(_touch)
        ends = []
        async for _ in self._attempts():
            [(busy, end, copied)] = await self._execute("PRAGMA wal_checkpoint(PASSIVE)")
            if not busy:
                ends.append(end)  # it falls when the log starts over
                if copied >= min(ends):
                    return

    def _rewrite(self, db: sqlite3.Connection, last: int) -> None:
        with schema.transaction(db, write=True):
            if not _needs_rewrite(db, last):
                return
            if time.monotonic() < self._retry_at:
                raise _unwiped(self._reason)
            if shutil.disk_usage(self._path).free < schema.size(db):
                raise _unwiped("the disk has no room for a copy of the store")
            (covered,) = db.execute("SELECT max(number) FROM shreds").fetchone()
            rebuild_keywords(db)
        db.execute("PRAGMA temp_store = FILE")  # or the whole store would be copied into memory
        try:
            db.execute("VACUUM")
        except sqlite3.Error as error:
            self._failures, self._reason = self._failures + 1, f"rewriting them failed ({error})"
            self._retry_at = time.monotonic() + retry.delay(self._failures, first=10, most=600)
            raise _unwiped(self._reason) from error
        finally:
            db.execute("PRAGMA temp_store = MEMORY")
        self._failures = 0
        db.execute("UPDATE shreds SET number = -number WHERE number BETWEEN 1 AND ?", (covered,))
        _empty_log(db)  # now if it can be, so that waiting writes are held up once and not twice

    async def _attempts(self) -> AsyncIterator[None]:
        deadline = time.monotonic() + await self._writer.run(schema.patience)
        async for _ in retry.attempts(first=0.01, most=1):
            yield
            if time.monotonic() > deadline:
                raise _unwiped("another program, such as a backup, holds a read transaction open")

    async def _execute(self, statement: str) -> list[tuple[int, ...]]:
        return await self._writer.run(lambda db: db.execute(statement).fetchall())


def _needs_rewrite(db: sqlite3.Connection, last: int) -> bool:
    return bool(db.execute("SELECT 1 FROM shreds WHERE number BETWEEN 1 AND ? LIMIT 1", (last,)).fetchall())


def _touch(db: sqlite3.Connection) -> None:
    """Add a page to the log. No checkpoint can copy it while an earlier read transaction is open."""
    with schema.transaction(db, write=True):
        db.execute("UPDATE sqlite_sequence SET seq = seq + 1 WHERE name = 'shreds'")


def _empty_log(db: sqlite3.Connection) -> bool:
    """Finish the deletions for which the file has been rewritten. Returns False if the log is still in use."""
    if not (rewritten := db.execute("SELECT number FROM shreds WHERE number < 0").fetchall()):
        return True
    schema.wait_for_locks(db, 0.1)  # this checkpoint keeps writers out while it waits for readers
    try:
        if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            return False
    finally:
        schema.wait_for_locks(db, schema.BUSY_SECONDS)
    with schema.transaction(db, write=True):
        db.executemany("DELETE FROM shreds WHERE number = ?", rewritten)
    return True


def _unwiped(reason: str) -> StoreError:
    return StoreError(f"Deleted text is still in SQLite's files, as {reason}. A later sweep removes it.")
