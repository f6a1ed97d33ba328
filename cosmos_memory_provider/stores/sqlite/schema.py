"""The file's tables, and how to connect to it."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...errors import ConfigurationError

APPLICATION_ID = 0x434D454D  # "CMEM"
SCHEMA_VERSION = 3
BUSY_SECONDS = 5.0
SLOWEST_REWRITE = 4_000_000  # bytes a second

_TABLES = (
    # `removals` rises when a vector is deleted, so that other processes' caches notice.
    "CREATE TABLE partitions (number INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, namespace TEXT NOT NULL,"
    " removals INTEGER NOT NULL DEFAULT 0)",
    "CREATE TABLE items (number INTEGER PRIMARY KEY AUTOINCREMENT, partition INTEGER NOT NULL, id TEXT NOT NULL,"
    " type TEXT NOT NULL, state TEXT NOT NULL, tag TEXT NOT NULL, seq TEXT NOT NULL, priority TEXT NOT NULL,"
    " at REAL NOT NULL, expires REAL, terms TEXT NOT NULL, body TEXT NOT NULL, UNIQUE (partition, id))",
    "CREATE INDEX items_by_seq ON items (partition, seq)",
    "CREATE INDEX items_by_type ON items (partition, type, seq)",
    "CREATE INDEX items_by_state ON items (state, partition, seq)",
    "CREATE INDEX items_by_tag ON items (partition, tag, seq)",
    "CREATE INDEX items_by_priority ON items (partition, priority) WHERE priority != ''",
    "CREATE INDEX items_by_time ON items (partition, at)",
    "CREATE INDEX items_by_expiry ON items (expires) WHERE expires IS NOT NULL",
    "CREATE TABLE vectors (number INTEGER PRIMARY KEY AUTOINCREMENT, item INTEGER NOT NULL UNIQUE,"
    " partition INTEGER NOT NULL, vector BLOB NOT NULL)",
    "CREATE INDEX vectors_by_partition ON vectors (partition, number, item)",
    "CREATE VIRTUAL TABLE keywords USING fts5 (terms, content='', tokenize='ascii')",
    # One row for each deletion whose remains may still be in the keyword index or the write-ahead log.
    # Its number is negated once the file is rewritten, and only the log is left to empty.
    "CREATE TABLE shreds (number INTEGER PRIMARY KEY AUTOINCREMENT)",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {SCHEMA_VERSION}",
)


def connect(path: Path, *, create: bool) -> sqlite3.Connection:
    """Connect to the store in `path`. Any other kind of file raises `ConfigurationError` and is left untouched."""
    if path.is_dir():
        raise ConfigurationError(f"{path} is a folder. Give the path of a file, such as {path / 'memory.db'}.")
    if not path.exists():
        if not create:
            raise ConfigurationError(f"There is no store at {path}. Check the path.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
    db = sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None)
    try:
        if _is_blank(db, path):
            if not create:
                raise ConfigurationError(f"There is no store in {path}, which is empty. Check the path.")
            _create(db, path)
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA secure_delete = ON")
        db.execute("PRAGMA temp_store = MEMORY")
    except BaseException:
        db.close()
        raise
    return db


@contextmanager
def transaction(db: sqlite3.Connection, *, write: bool = False) -> Iterator[None]:
    if write:
        wait_for_locks(db, patience(db))
    db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
    try:
        yield
        db.commit()
    except BaseException:
        db.rollback()
        raise


def size(db: sqlite3.Connection) -> int:
    """The size of the store in bytes."""
    return int(db.execute("PRAGMA page_count").fetchone()[0] * db.execute("PRAGMA page_size").fetchone()[0])


def patience(db: sqlite3.Connection) -> float:
    """Seconds to wait for another program, which may be rewriting or copying the whole file."""
    return BUSY_SECONDS + size(db) / SLOWEST_REWRITE


def wait_for_locks(db: sqlite3.Connection, seconds: float) -> None:
    db.execute(f"PRAGMA busy_timeout = {seconds * 1000:.0f}")


def raise_version(db: sqlite3.Connection, version: int) -> None:
    """Keep the file's header in step with the format that the `about` item states."""
    if version > db.execute("PRAGMA user_version").fetchone()[0]:
        db.execute(f"PRAGMA user_version = {version:d}")


def _is_blank(db: sqlite3.Connection, path: Path) -> bool:
    try:
        application, version, tables = db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_NOTADB:
            raise
        raise ConfigurationError(f"{path} is not a SQLite file. Choose another path.") from error
    if tables and application != APPLICATION_ID:
        raise ConfigurationError(f"{path} is another program's database. Choose another path.")
    if version > SCHEMA_VERSION:
        raise ConfigurationError(f"{path} has format version {version}. Upgrade cosmos-memory-provider to open it.")
    return not tables


def _create(db: sqlite3.Connection, path: Path) -> None:
    # Changing the journal mode does not wait for other processes that are creating the same file.
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    with transaction(db, write=True):
        if _is_blank(db, path):
            for statement in _TABLES:
                db.execute(statement)
