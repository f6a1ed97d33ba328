"""What the library asks of a store: a few verbs over small JSON items, grouped in partitions.

A store finds candidates and applies atomic writes. It does not rank, and does not know what an item means.
"""

import hashlib
import json
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, TypeVar, runtime_checkable

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float32]
SortKey = Literal["seq", "priority"]

MAX_TERMS = 30
# Cosmos DB takes 100 operations and 2 MB in a transaction. These leave room for a head and an audit record.
MAX_WRITES = 96
MAX_BYTES = 1_600_000


def digest(*parts: str) -> str:
    """Hash `parts` into a string that is safe as an id or a key. Different sequences give different hashes."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def rarity(frequency: int, total: int) -> float:
    """The weight of a term that `frequency` of `total` items hold: BM25's inverse document frequency."""
    return math.log(1 + (total - frequency + 0.5) / (frequency + 0.5))


class Partition(NamedTuple):
    """The unit of isolation, of search and of atomic writes."""

    key: str
    namespace: str

    @classmethod
    def of(cls, holder: Literal["user", "space", "playbook", "app", "store"], namespace: str, id: str) -> "Partition":
        return cls(digest(holder, namespace, id), namespace)


@dataclass(slots=True)
class Item:
    """One stored document: an opaque `body`, and the fields that a store can filter and sort by.

    Attributes:
        seq: Unique in the partition; the order of a scan.
        priority: A second order, for items that have one.
        at: Seconds since 1970.
        terms: Index terms, separated by spaces.
        expires: When the store may reclaim the item. Readers must still check expiry themselves.
        vector: Of unit length. It is written but never read back.
    """

    id: str
    type: str
    body: dict[str, Any]
    state: str = ""
    tag: str = ""
    seq: str = ""
    priority: str = ""
    at: float = 0.0
    terms: str = ""
    expires: float | None = None
    vector: Vector | None = None


@dataclass(frozen=True, slots=True)
class Create:
    """Add an item; a conflict if its id is taken."""

    item: Item


@dataclass(frozen=True, slots=True)
class Put:
    """Add or replace an item, vector included."""

    item: Item


@dataclass(frozen=True, slots=True)
class Amend:
    """Replace an item but keep its vector; a conflict if it is missing or its body does not hold `expect`."""

    item: Item
    expect: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Require:
    """Change nothing; a conflict if the item is missing or its body does not hold `expect`."""

    id: str
    expect: Mapping[str, int]


@dataclass(frozen=True, slots=True)
class Delete:
    """Remove an item; a conflict if it is missing."""

    id: str


Write = Create | Put | Amend | Require | Delete
W = TypeVar("W", bound=Write)


class Conflict(Exception):
    """A commit's conditions did not hold. This is also raised when a commit succeeded and was then sent again."""


class Holds(NamedTuple):
    """The body's `field` is one of `values`, or is a list with one of them. None matches a missing field."""

    field: str
    values: Sequence[str | bool | None]


@dataclass(frozen=True, slots=True)
class Where:
    """A filter; an empty field matches everything.

    Attributes:
        terms: Matches any of them, and a store may ignore it.
        due: Matches the items that have an `at`, no later than this.
        below: Matches a `priority` that sorts before this.
        since: Matches an `at` from this on, and `until` one before that.
        required: At least one condition of each list must hold. A search may ignore these, and `excluded`.
        excluded: A condition on a list that must not hold.
    """

    types: Sequence[str] = ()
    states: Sequence[str] = ()
    tag: str | None = None
    terms: Sequence[str] = ()
    due: float | None = None
    below: str | None = None
    since: float | None = None
    until: float | None = None
    required: Sequence[Sequence[Holds]] = ()
    excluded: Holds | None = None


@dataclass(frozen=True, slots=True)
class Probe:
    """What to search for, among the items that `where` admits, by whichever of vector and terms are given.

    Attributes:
        period: Also look among the items whose `at` is in this range: the nearest, or with no vector the latest.
        skip_tag: Leave out the items with this tag.
        limit: The caller wants this many; a store returns as many more as it can afford.
        common: Those of `terms` that may be on many items. A store that cannot count terms searches for these
            separately, so that they do not push out the matches of rarer ones.
        minor: Items with this `priority` may be left to the terms to find, so that they do not crowd the nearest.
    """

    where: Where
    vector: Vector | None = None
    terms: Sequence[str] = ()
    period: tuple[float, float] | None = None
    skip_tag: str | None = None
    limit: int = 10
    common: Sequence[str] = ()
    minor: str | None = None


@dataclass(slots=True)
class Candidates:
    """What a search found, in no order.

    Attributes:
        similarity: The cosine to the probe, by item id, where both have a vector.
        frequencies: How many of the partition's items hold each term, if the store knows.
    """

    items: list[Item] = field(default_factory=list)
    similarity: dict[str, float] = field(default_factory=dict)
    frequencies: dict[str, int] | None = None


class Entry(NamedTuple):
    """Where an item is, without its contents."""

    partition: Partition
    id: str
    type: str
    state: str
    tag: str


class Blobs(Protocol):
    """Bytes that are too large for items, by a name that is unique in their partition."""

    async def reserve(self, partition: Partition, name: str) -> None:
        """Create an empty blob."""
        ...

    async def fill(self, partition: Partition, name: str, data: bytes) -> bool:
        """Write a reserved blob. If it has been deleted, write nothing and return False."""
        ...

    async def read(self, partition: Partition, name: str) -> bytes | None: ...

    async def delete(self, partition: Partition, name: str) -> None:
        """Remove a blob, if it is there."""
        ...


@runtime_checkable
class Store(Protocol):
    """Every verb raises `StoreError` when the store fails. A process always reads its own writes."""

    @property
    def address(self) -> str:
        """Where the store is. It is the same for every object and process that opens it."""
        ...

    @property
    def blobs(self) -> Blobs | None:
        """Where large artifacts go, or None if the store can afford to keep them in items."""
        ...

    async def open(self, dimensions: Callable[[], Awaitable[int]]) -> int | None:
        """Connect, creating what is missing; `dimensions` is called only if that takes a vector size.

        Returns the vector size that the store is fixed to, if any. Each successful call is matched by one `close`.
        """
        ...

    async def close(self) -> None: ...

    async def read(self, partition: Partition, ids: Sequence[str]) -> list[Item]:
        """Those of `ids` that exist, in no order."""
        ...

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
        """The first `limit` matches in order, past the sort value `after`. Items with no such value are left out."""
        ...

    async def search(self, partition: Partition, probe: Probe) -> Candidates: ...

    async def commit(self, partition: Partition, writes: Sequence[Write], *, now: float, shred: bool = False) -> None:
        """Apply all of `writes` durably, or raise `Conflict` and apply none.

        With `shred`, the next `tidy` by any process also wipes what they replaced from the store's files.
        """
        ...

    def find(self, namespace: str | None, where: Where) -> AsyncIterator[Entry]:
        """Matches from every partition of a namespace, or of the store, in no order."""
        ...

    async def tidy(self, namespace: str | None, now: float) -> None:
        """Reclaim what has expired or was shredded, if the store does not do so by itself."""
        ...


def in_batches(writes: Iterable[W]) -> Iterator[list[W]]:
    """Split `writes`, in order, into lists that each fit one commit."""
    chunk: list[W] = []
    total = 0
    for write in writes:
        size = _size(write)
        if chunk and (len(chunk) == MAX_WRITES or total + size > MAX_BYTES):
            yield chunk
            chunk, total = [], 0
        chunk.append(write)
        total += size
    if chunk:
        yield chunk


def _size(write: Write) -> int:
    if isinstance(write, Require | Delete):
        return 200
    item = write.item
    return 600 + len(json.dumps(item.body)) + len(item.terms) + (0 if item.vector is None else 11 * len(item.vector))
