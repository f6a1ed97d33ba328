"""Tests, on a live container, each behaviour of the service that the store relies on, and what it charges.

The tests use the store's own queries with none of its fallbacks, on a few items in a partition of their own.
"""

import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._util import telemetry
from ...text.index.terms import index_terms
from ..protocol import (
    MAX_TERMS,
    MAX_WRITES,
    Amend,
    Conflict,
    Create,
    Delete,
    Holds,
    Item,
    Partition,
    Probe,
    Put,
    Require,
    Store,
    Vector,
    Where,
    Write,
)
from . import queries
from .connection import CosmosConnection
from .container import vector_size

TYPE = "probe"
CHARGED_ITEMS = 20
LIFETIME = 600.0  # seconds until the test items expire, in case the process dies before it removes them
_FULL_TEXT = "Enable the capability EnableNoSQLFullTextSearch, and deploy the container from infra/main.bicep."
_SLOWER = f"Recall still works, but misses some keyword matches. {_FULL_TEXT}"
_UNSAFE = "Two processes could lose or repeat each other's changes. Emulators have this fault: use an account."


class Behaviour(NamedTuple):
    """One behaviour to test.

    Attributes:
        holds: Runs the test. Raises `StoreError` if the service refuses a request.
        vital: False if the store still works without it.
    """

    name: str
    claim: str
    holds: Callable[[], Awaitable[bool]]
    fix: str
    vital: bool = True


class Probes:
    def __init__(self, connection: CosmosConnection) -> None:
        self._connection, self._size = connection, vector_size(connection.properties)
        self._partition = Partition.of("store", "", f"probe {secrets.token_hex()}")
        self._where = Where([TYPE])
        self._probe = Probe(self._where, self._vector(0.0))
        # Stored in an order that no query should answer in. "name" is a stop word of the service's analyser.
        self._items = [
            self._item("far", 1, "kettle harbour", 1.4),
            self._item("bare", 4, "lantern 東京", None),
            self._item("near", 2, "meadow", 0.1),
            self._item("middle", 3, "kettle name running", 0.7),
        ]

    async def plant(self) -> None:
        await self._commit(*map(Put, self._items))

    async def remove(self) -> None:
        await self._commit(*(Delete(row["id"]) for row in await self._rows(self._scan())))

    async def charges(self, store: Store) -> tuple[float, float, float]:
        """Return the request units to store a turn with its vector, to recall, and to recall with a `Filter`."""
        text, where = " ".join(f"word{number}" for number in range(50)), Where([TYPE], ["ready"])
        turns = [self._item(str(number), number, text, number / 10) for number in range(CHARGED_ITEMS)]
        writes = [Create(replace(turn, body={"text": text}, state="ready")) for turn in turns]

        async def recall(among: Where) -> None:
            probe = Probe(among, turns[0].vector, index_terms(text)[:3], limit=CHARGED_ITEMS)
            await store.scan(self._partition, Where([TYPE], ["pending"]), limit=CHARGED_ITEMS)
            await store.search(self._partition, probe)

        write = await _charge(self._commit(*writes)) / CHARGED_ITEMS
        filtered = replace(where, excluded=Holds("tags", ["private"]))
        return write, await _charge(recall(where)), await _charge(recall(filtered))

    def behaviours(self) -> list[Behaviour]:
        vectors = "Enable the capability EnableNoSQLVectorSearch. It can take 15 minutes to work."
        session = "Set the account's consistency to Session or stronger."
        return [
            Behaviour("consistency", "the account's level is Session or stronger", self._is_consistent, session),
            Behaviour(
                "own writes",
                "a read sees the write before it, and scans come in order",
                self._reads_its_writes,
                session,
            ),
            Behaviour("transactions", "a batch with a false condition changes nothing", self._is_atomic, _UNSAFE),
            Behaviour("patches", "a patch keeps the item's vector", self._patch_keeps_vector, _UNSAFE),
            Behaviour("vector search", "cosine similarity comes best first", self._ranks_by_vector, vectors),
            Behaviour(
                "missing vectors",
                "an item with no vector takes no other's place",
                self._passes_over_missing_vectors,
                "Recall is not affected: it searches only items that have a vector.",
                vital=False,
            ),
            Behaviour(
                "filtered search",
                "a filter on tags works with vector order",
                self._filters_by_tag,
                "A Filter still holds, but a narrow one may miss matches. Emulators have this fault: use an account.",
                vital=False,
            ),
            Behaviour("hybrid search", "a keyword filter works with vector order", self._filters, _SLOWER, False),
            Behaviour("keyword search", "our terms pass the analyser unchanged", self._finds_terms, _SLOWER, False),
            Behaviour("long queries", f"a query may have {4 * MAX_TERMS} terms", self._takes_many, _SLOWER, False),
            Behaviour(
                "server ranking",
                "ORDER BY RANK RRF fuses both orders",
                self._fuses,
                'Only hybrid="server" needs this: keep the default.',
                vital=False,
            ),
            Behaviour(
                "sweep",
                "a query across partitions finds items",
                self._crosses_partitions,
                "Work that a process left is never picked up. Give the role at the container's scope or above.",
            ),
        ]

    async def _is_consistent(self) -> bool:
        return await self._connection.consistency() in ("Session", "BoundedStaleness", "Strong")

    async def _reads_its_writes(self) -> bool:
        read = await self._connection.read(self._partition, "bare")
        listed = await self._ids(queries.read(self._partition, ["far", "near"]))
        ordered = await self._ids(self._scan())
        return bool(read) and sorted(listed) == ["far", "near"] and ordered == ["far", "near", "middle", "bare"]

    async def _is_atomic(self) -> bool:
        for condition in (Require("near", {"version": 2}), Create(self._items[0])):
            try:
                await self._commit(Put(self._item("stray", 5, "", None)), condition)
            except Conflict:
                if await self._connection.read(self._partition, "stray") is None:
                    continue
            await self._commit(Delete("stray"))
            return False
        try:
            await self._commit(Delete("far"), Create(self._items[0]))  # as learning does with a turn
        except Conflict:
            return False
        return await self._connection.read(self._partition, "far") is not None

    async def _patch_keeps_vector(self) -> bool:
        await self._commit(Amend(replace(self._items[2], body={"version": 3}), {"version": 1}))
        read = await self._connection.read(self._partition, "near") or {}
        return read.get("body") == {"version": 3} and len(read.get("embedding", ())) == self._size

    async def _ranks_by_vector(self) -> bool:
        rows = await self._rows(queries.nearest(self._partition, self._probe, 10))
        scored = [row for row in rows if row.get("similarity") is not None]
        return [row["id"] for row in scored] == ["near", "middle", "far"] and scored[0]["similarity"] > 0.9

    async def _passes_over_missing_vectors(self) -> bool:
        return await self._ids(queries.nearest(self._partition, self._probe, 2)) == ["near", "middle"]

    async def _filters_by_tag(self) -> bool:
        where = replace(self._where, required=[[Holds("tags", ["kettle"])]], excluded=Holds("tags", ["harbour"]))
        return await self._ids(queries.nearest(self._partition, replace(self._probe, where=where), 10)) == ["middle"]

    async def _filters(self) -> bool:
        probe = replace(self._probe, terms=index_terms("kettle"))
        return await self._ids(queries.matching(self._partition, probe, 10)) == ["middle", "far"]

    async def _finds_terms(self) -> bool:
        def asking(words: str, build: Callable[..., queries.SqlQuery] = queries.matching) -> queries.SqlQuery:
            return build(self._partition, Probe(self._where, None, index_terms(words)), 10)

        asked = [asking("name"), asking("runs"), asking("kettle name", queries.matching_all), asking("東京")]
        return [await self._ids(query) for query in asked] == [["middle"], ["middle"], ["middle"], ["bare"]]

    async def _takes_many(self) -> bool:
        terms = index_terms(" ".join([*(f"filler{n}" for n in range(4 * MAX_TERMS - 1)), "harbour"]))
        return await self._ids(self._scan(terms)) == ["far"]

    async def _fuses(self) -> bool:
        probe = replace(self._probe, terms=index_terms("harbour"))
        found = await self._ids(queries.fused(self._partition, probe, 10))
        return {"far", "near"} <= set(found) and found[0] in ("far", "near")

    async def _crosses_partitions(self) -> bool:
        query = queries.find("", replace(self._where, tag=self._partition.key))
        return bool([row async for row in self._connection.across_partitions(query)])

    def _scan(self, terms: Sequence[str] = ()) -> queries.SqlQuery:
        return queries.scan(self._partition, replace(self._where, terms=terms), MAX_WRITES, "seq", False, None)

    async def _rows(self, query: queries.SqlQuery) -> list[dict[str, Any]]:
        return await self._connection.query(query, self._partition)

    async def _ids(self, query: queries.SqlQuery) -> list[str]:
        return [row["id"] for row in await self._rows(query)]

    async def _commit(self, *writes: Write) -> None:
        await self._connection.batch(self._partition, writes, time.time())

    def _item(self, id: str, place: int, words: str, angle: float | None) -> Item:
        return Item(
            id,
            TYPE,
            {"version": 1, "tags": words.split()[:2]},
            tag=self._partition.key,
            seq=str(place),
            at=float(place),
            terms=" ".join(index_terms(words)),
            expires=time.time() + LIFETIME,
            vector=None if angle is None else self._vector(angle),
        )

    def _vector(self, angle: float) -> Vector:
        # Spread over every dimension, as a model's are, so that quantization does not flatten the differences.
        vector = np.resize([np.cos(angle), np.sin(angle)], self._size)
        return np.asarray(vector / np.linalg.norm(vector), dtype=np.float32)


async def _charge(work: Awaitable[None]) -> float:
    before = telemetry.totals["request_units"]
    await work
    return telemetry.totals["request_units"] - before
