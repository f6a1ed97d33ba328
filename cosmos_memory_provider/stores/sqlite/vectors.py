"""Exact vector search: each partition's vectors as one matrix, kept in step with the file."""

import sqlite3
from collections import OrderedDict

import numpy as np
from numpy.typing import NDArray

from ..protocol import Vector

Numbers = NDArray[np.int64]

CACHE_BYTES = 256 * 2**20
CACHE_PARTITIONS = 1000
_BYTES_A_ROW = 120  # beside its vector: its number, and its entry in `rows`


class Matrix:
    """One partition's vectors. It holds no text: a match is always read from the file."""

    def __init__(self) -> None:
        self.rows: dict[int, int] = {}
        self._items: Numbers = np.empty(0, np.int64)
        self._data: Vector = np.empty((0, 0), np.float32)
        self._seen = 0
        self._removals = 0

    @property
    def items(self) -> Numbers:
        """The item in each row."""
        return self._items[: len(self.rows)]

    @property
    def nbytes(self) -> int:
        return self._data.nbytes + _BYTES_A_ROW * len(self._items)

    def similarities(self, vector: Vector) -> Vector:
        """The cosine of each of `items` to `vector`."""
        # Not `@`: BLAS would start threads that then spin, against the embedder's, for a product this small.
        data = self._data[: len(self.rows)]
        return np.einsum("ij,j->i", data, vector) if self.rows else np.empty(0, np.float32)

    def refresh(self, db: sqlite3.Connection, partition: int) -> None:
        """Apply the vectors that any process has added, replaced or removed since the last call."""
        (removals,) = db.execute("SELECT removals FROM partitions WHERE number = ?", (partition,)).fetchone()
        if removals != self._removals:
            alive = {item for (item,) in db.execute("SELECT item FROM vectors WHERE partition = ?", (partition,))}
            for item in self.rows.keys() - alive:
                self._remove(item)
            self._removals = removals
        added, since = "FROM vectors WHERE partition = ? AND number > ?", (partition, self._seen)
        (coming,) = db.execute(f"SELECT count(*) {added}", since).fetchone()
        for number, item, blob in db.execute(f"SELECT number, item, vector {added} ORDER BY number", since):
            self._set(item, np.frombuffer(blob, "<f4"), coming)
            self._seen = number

    def _set(self, item: int, vector: Vector, coming: int) -> None:
        count = len(self.rows)
        if item not in self.rows:
            if count == len(self._data):
                grown = np.empty(((count + coming) * 9 // 8 + 8, len(vector)), np.float32)
                grown[:count] = self._data.reshape(-1, len(vector))
                self._data, self._items = grown, np.resize(self._items, len(grown))
            self.rows[item], self._items[count] = count, item
        self._data[self.rows[item]] = vector

    def _remove(self, item: int) -> None:
        row, last = self.rows.pop(item), len(self.rows)
        if row != last:
            self._items[row], self._data[row] = self._items[last], self._data[last]
            self.rows[int(self._items[row])] = row
        self._data[last] = 0


class VectorCache:
    """Caches the matrices that were searched last. The newest is kept even if it alone is over the size limit."""

    def __init__(self) -> None:
        self._matrices: OrderedDict[int, Matrix] = OrderedDict()
        self._bytes = 0

    def get(self, db: sqlite3.Connection, partition: int) -> Matrix:
        matrix = self._matrices.pop(partition, None) or Matrix()
        self._bytes -= matrix.nbytes
        matrix.refresh(db, partition)
        self._bytes += matrix.nbytes
        while self._matrices and (self._bytes > CACHE_BYTES or len(self._matrices) >= CACHE_PARTITIONS):
            self._bytes -= self._matrices.popitem(last=False)[1].nbytes
        self._matrices[partition] = matrix
        return matrix
