"""Finds candidates by vector, by keyword and by date, and adds the neighbours of the best ones."""

import sqlite3
from collections.abc import Sequence

import numpy as np

from ..protocol import Candidates, Item, Partition, Probe, Vector, rarity
from .reads import any_of, by_number, conditions, partition_number
from .vectors import Matrix, Numbers, VectorCache

CANDIDATES = 30  # how many items each ranking returns beyond the probe's limit
# A term that is on more items than this says little, and only its newest are read.
MOST_POSTINGS = 5000
_COSINE_WEIGHT = 0.5  # in the score of a keyword match, where holding every term scores 1

_NEIGHBOURS = """
SELECT * FROM (SELECT number FROM items INDEXED BY items_by_tag
               WHERE partition = ? AND tag = ? AND seq < ? ORDER BY seq DESC LIMIT 2)
UNION ALL
SELECT * FROM (SELECT number FROM items INDEXED BY items_by_tag
               WHERE partition = ? AND tag = ? AND seq > ? ORDER BY seq LIMIT 2)
"""


def search(db: sqlite3.Connection, cache: VectorCache, partition: Partition, probe: Probe) -> Candidates:
    number = partition_number(db, partition)
    if number is None:
        return Candidates()
    matrix = Matrix() if probe.vector is None else cache.get(db, number)
    return _Search(db, number, probe, matrix).run()


class _Search:
    def __init__(self, db: sqlite3.Connection, partition: int, probe: Probe, matrix: Matrix) -> None:
        self._db, self._partition, self._probe, self._matrix = db, partition, probe, matrix
        self._cosines = np.empty(0, np.float32) if probe.vector is None else matrix.similarities(probe.vector)
        self._size = CANDIDATES + probe.limit
        self._found: dict[int, Item] = {}
        self._frequencies: dict[str, int] = {}
        self._admitted: Numbers | None = None

    def run(self) -> Candidates:
        probe, rows = self._probe, self._matrix.rows
        rankings = [self._take(*self._nearest())]
        if probe.terms:
            rankings.append(self._take(*self._matches()))
        if probe.period:
            rankings.append(self._take(*self._dated(probe.period)))
        leaders = {number for ranking in rankings for number in ranking[: 4 + probe.limit // 3]}
        beside = {
            neighbour
            for item in map(self._found.__getitem__, leaders)
            if item.tag
            for (neighbour,) in self._db.execute(_NEIGHBOURS, (self._partition, item.tag, item.seq) * 2)
        }
        self._load(list(beside))
        similarity = {item.id: float(self._cosines[rows[n]]) for n, item in self._found.items() if n in rows}
        return Candidates(list(self._found.values()), similarity, self._frequencies)

    def _nearest(self) -> tuple[Numbers, Vector]:
        if not self._probe.minor or len(self._cosines) <= self._size:
            return self._matrix.items, self._cosines
        source = "items INDEXED BY items_by_priority WHERE partition = ? AND priority = ? AND priority != ''"
        major = ~np.isin(self._matrix.items, self._numbers(source, self._partition, self._probe.minor))
        return self._matrix.items[major], self._cosines[major]

    def _dated(self, period: tuple[float, float]) -> tuple[Numbers, Vector]:
        source = "items WHERE partition = ? AND at BETWEEN ? AND ?"
        if self._probe.vector is not None:
            dated = self._numbers(source, self._partition, *period)
            return dated, self._cosines_of(dated)
        dated = self._numbers(f"(SELECT number FROM {source} ORDER BY at, seq)", self._partition, *period)
        return dated, np.arange(len(dated), dtype=np.float32)

    def _matches(self) -> tuple[Numbers, Vector]:
        """Score the items that hold any of the terms. FTS5's own ranking would weigh a term by all users' items."""
        postings = [self._postings(term) for term in self._probe.terms]
        total = max(len(self._cosines), sum(self._frequencies.values()))
        weights = np.array([rarity(self._frequencies[term], total) for term in self._probe.terms])
        numbers, places = np.unique(np.concatenate(postings), return_inverse=True)
        shares = np.bincount(places, np.repeat(weights / weights.sum(), [len(posting) for posting in postings]))
        return numbers, (shares + _COSINE_WEIGHT * self._cosines_of(numbers)).astype(np.float32)

    def _postings(self, term: str) -> Numbers:
        matching, query = "FROM keywords WHERE keywords MATCH ?", any_of(self._partition, [term])
        newest = f"(SELECT rowid AS number {matching} ORDER BY rowid DESC LIMIT {MOST_POSTINGS})"
        numbers = self._numbers(newest, query)
        count = len(numbers)
        if count == MOST_POSTINGS:
            (count,) = self._db.execute(f"SELECT count(*) {matching}", (query,)).fetchone()
        self._frequencies[term] = count
        return numbers

    def _cosines_of(self, numbers: Numbers) -> Vector:
        cosines = np.zeros(len(numbers), np.float32)
        if len(self._cosines):
            rows = np.array([self._matrix.rows.get(number, -1) for number in numbers.tolist()], np.int64)
            cosines[rows >= 0] = self._cosines[rows[rows >= 0]]
        return cosines

    def _take(self, numbers: Numbers, scores: Vector) -> list[int]:
        """Load the highest-scoring of `numbers` that pass the probe's filter, and return them best first."""
        taken = self._load(_best(numbers, scores, self._size))
        if len(taken) < self._size * 3 // 4 and len(numbers) > self._size:
            taken = self._load(_best(numbers, scores, 2 * self._size))
        if len(taken) < self._size * 3 // 4 and len(numbers) > 2 * self._size:
            # Most of the best failed the filter, as when a few memories lie among many turns. So filter first.
            # That reads every item, which is why it is the last resort.
            admitted = np.isin(numbers, self._all_admitted())
            taken = self._load(_best(numbers[admitted], scores[admitted], self._size))
        return taken

    def _load(self, numbers: Sequence[int]) -> list[int]:
        if missing := [number for number in numbers if number not in self._found]:
            self._found |= by_number(self._db, missing, self._probe.where, self._probe.skip_tag)
        return [number for number in numbers if number in self._found]

    def _all_admitted(self) -> Numbers:
        if self._admitted is None:
            filters, parameters = conditions(self._probe.where, self._probe.skip_tag)
            source = f"items INDEXED BY items_by_type WHERE partition = ?{filters}"
            self._admitted = self._numbers(source, self._partition, *parameters)
        return self._admitted

    def _numbers(self, source: str, *parameters: object) -> Numbers:
        # One string crosses from SQLite to NumPy several times faster than a row for each number.
        (joined,) = self._db.execute(f"SELECT group_concat(number) FROM {source}", parameters).fetchone()
        return np.fromstring(joined or "", np.int64, sep=",")


def _best(numbers: Numbers, scores: Vector, count: int) -> list[int]:
    """Return the `count` numbers that score highest, in order. A tie goes to the newest."""
    if len(scores) > count:
        contending = scores >= np.partition(scores, -count)[-count]
        numbers, scores = numbers[contending], scores[contending]
    return list(numbers[np.lexsort((-numbers, -scores))[:count]].tolist())
