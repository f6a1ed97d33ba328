"""Changing items. Everything here runs on the store's writing thread."""

import json
import sqlite3
from collections.abc import Mapping, Sequence

from ..protocol import Amend, Conflict, Create, Delete, Item, Partition, Put, Require, Write
from .reads import partition_number, tokens
from .schema import raise_version, transaction

_WRITE = """
REPLACE INTO items (number, partition, id, type, state, tag, seq, priority, at, expires, terms, body)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
"""
_INDEX = "INSERT INTO keywords (rowid, terms) VALUES (?, ?)"
_EXPIRED = """
SELECT partition, id, type FROM items INDEXED BY items_by_expiry CROSS JOIN partitions ON partitions.number = partition
WHERE expires <= ? AND namespace = coalesce(?, namespace) LIMIT 500
"""


def commit(db: sqlite3.Connection, partition: Partition, writes: Sequence[Write], shred: bool) -> None:
    with transaction(db, write=True):
        db.execute("INSERT OR IGNORE INTO partitions (key, namespace) VALUES (?, ?)", partition)
        number = partition_number(db, partition)
        assert number is not None
        for write in writes:
            _apply(_Row(db, number, write.id if isinstance(write, Require | Delete) else write.item.id), write)
        if shred:
            db.execute("INSERT INTO shreds DEFAULT VALUES")


def remove_expired(db: sqlite3.Connection, namespace: str | None, now: float) -> None:
    while db.execute(_EXPIRED, (now, namespace)).fetchall():
        with transaction(db, write=True):
            expired = db.execute(_EXPIRED, (now, namespace)).fetchall()
            for partition, id, _ in expired:
                _Row(db, partition, id).delete()
            if any(type != "audit" for _, _, type in expired):  # an event has no text, and is not worth a rewrite
                db.execute("INSERT INTO shreds DEFAULT VALUES")


def rebuild_keywords(db: sqlite3.Connection) -> None:
    """Index the stored items afresh. FTS5's `optimize` is faster, but can keep delete markers, which hold the words."""
    db.execute("INSERT INTO keywords (keywords) VALUES ('delete-all')")
    rows = db.execute("SELECT number, partition, terms FROM items WHERE terms != '' ORDER BY number")
    db.executemany(_INDEX, ((number, _indexed(partition, terms)) for number, partition, terms in rows))


def _indexed(partition: int, terms: str) -> str:
    return " ".join(tokens(partition, terms.split()))


def _apply(row: "_Row", write: Write) -> None:
    match write:
        case Create(item) if row.number is None:
            row.write(item, with_vector=True)
        case Put(item):
            row.write(item, with_vector=True)
        case Amend(item, expect) if row.holds(expect):
            row.write(item, with_vector=False)
        case Require(_, expect) if row.holds(expect):
            pass
        case Delete() if row.number is not None:
            row.delete()
        case _:
            raise Conflict


class _Row:
    """Writes or deletes one item in the three tables that hold it: items, keywords and vectors."""

    def __init__(self, db: sqlite3.Connection, partition: int, id: str) -> None:
        self._db, self._partition = db, partition
        found = db.execute("SELECT number, terms, body FROM items WHERE partition = ? AND id = ?", (partition, id))
        row: tuple[int | None, str, str] = found.fetchone() or (None, "", "")
        self.number, self._terms, self._body = row

    def holds(self, expect: Mapping[str, int]) -> bool:
        return self.number is not None and expect.items() <= json.loads(self._body).items()

    def write(self, item: Item, *, with_vector: bool) -> None:
        body = json.dumps(item.body, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        fields = (item.type, item.state, item.tag, item.seq, item.priority, item.at, item.expires, item.terms, body)
        self.number = self._db.execute(_WRITE, (self.number, self._partition, item.id, *fields)).lastrowid
        self._index(item.terms)
        if item.type == "about":
            raise_version(self._db, item.body["format"])
        if with_vector and item.vector is not None:
            self._db.execute(
                "INSERT OR REPLACE INTO vectors (item, partition, vector) VALUES (?, ?, ?)",
                (self.number, self._partition, item.vector.astype("<f4").tobytes()),
            )
        elif with_vector:
            self._drop_vector()

    def delete(self) -> None:
        self._index("")
        self._drop_vector()
        self._db.execute("DELETE FROM items WHERE number = ?", (self.number,))

    def _index(self, terms: str) -> None:
        if terms == self._terms:
            return
        old, new = _indexed(self._partition, self._terms), _indexed(self._partition, terms)
        if old:
            self._db.execute(
                "INSERT INTO keywords (keywords, rowid, terms) VALUES ('delete', ?, ?)", (self.number, old)
            )
        if new:
            self._db.execute(_INDEX, (self.number, new))

    def _drop_vector(self) -> None:
        if self._db.execute("DELETE FROM vectors WHERE item = ?", (self.number,)).rowcount:
            self._db.execute("UPDATE partitions SET removals = removals + 1 WHERE number = ?", (self._partition,))
