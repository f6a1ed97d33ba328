"""`CosmosStore`: the store protocol on the async Cosmos DB SDK."""

import asyncio
import base64
import binascii
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any, Literal

from ..._util import checks, tasks
from ..._util.lru import Lru
from ...errors import StoreError
from ..protocol import Candidates, Entry, Item, Partition, Probe, SortKey, Where, Write
from . import queries
from .blobs import BlobContainer
from .connection import CosmosConnection, Credential
from .container import vector_size
from .documents import to_item

CANDIDATES = 40  # rows that a query takes beyond those asked for; each costs request units


class CosmosStore:
    """Memory in one Azure Cosmos DB container.

    Args:
        endpoint: The account's URL.
        credential: An account key or an Entra credential, which stays yours to close.
        hybrid: "client" sends keyed queries side by side, in one round trip. "server" uses the service's own
            `ORDER BY RANK RRF`, which takes five in a row.
        blob_endpoint: The URL of the storage account for artifacts over 1 MiB. An Entra `credential` opens it too;
            with an account key, end the URL with a SAS token.
        preferred_locations: The regions to read from, best first, such as `["West Europe"]`. By default, and for every
            write, it is the account's first.
        create: Whether to create a missing database and container. Only a key is allowed to.
    """

    def __init__(
        self,
        endpoint: str,
        *,
        credential: Credential,
        database: str = "ai_memory",
        container: str = "memory",
        hybrid: Literal["client", "server"] = "client",
        blob_endpoint: str | None = None,
        preferred_locations: Sequence[str] = (),
        create: bool = True,
    ) -> None:
        if not checks.string("endpoint", endpoint).startswith(("https://", "http://")):
            raise ValueError("endpoint must be a URL such as https://ACCOUNT.documents.azure.com")
        _check_credential(credential)
        checks.one_of("hybrid", hybrid, ("client", "server"))
        if isinstance(preferred_locations, str):
            raise TypeError('preferred_locations must be a list of regions, such as ["West Europe"]')
        self._regions = [checks.identifier("preferred_locations", region) for region in preferred_locations]
        self.endpoint = endpoint
        self.database = checks.identifier("database", database)
        self.container = checks.identifier("container", container)
        self.address = f"{endpoint.rstrip('/')}/dbs/{database}/colls/{container}"
        self._credential, self._hybrid, self._create = credential, hybrid, create
        self.blobs = BlobContainer(blob_endpoint, credential, create=create)
        self._connection: CosmosConnection | None = None
        self._opening = tasks.PerLoop(asyncio.Lock)
        self._users = 0
        self._large_scans: Lru[tuple[object, ...], bool] = Lru(50_000)

    async def open(self, dimensions: Callable[[], Awaitable[int]]) -> int | None:
        async with self._opening():
            connection = self._connection or await self._connect(self.container, dimensions if self._create else None)
            try:
                size = vector_size(connection.properties)
            except BaseException:
                await connection.close()
                raise
            self._connection = connection
            self._users += 1
            return size

    async def close(self) -> None:
        self._users -= 1
        if not self._users:
            connection, self._connection = self._open, None
            await connection.close()
            await self.blobs.close()

    async def read(self, partition: Partition, ids: Sequence[str]) -> list[Item]:
        if len(ids) == 1:
            document = await self._open.read(partition, ids[0])
            return [to_item(document)] if document else []
        return [to_item(row) for row in await self._open.query(queries.read(partition, ids), partition)] if ids else []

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
        async def fetch(build: Callable[..., queries.SqlQuery], *arguments: Any) -> list[Item]:
            rows = await self._first_accepted(
                partition,
                filtered_scan=lambda: build(partition, where, *arguments),
                scan=lambda: build(partition, replace(where, terms=()), *arguments),
            )
            return [to_item(row) for row in rows or ()]

        if after is not None:
            return await fetch(queries.scan, limit, by, descending, after)
        # A sort can cost the service far more than its rows, and most sets are small enough to sort here.
        kind = (partition.key, *where.types, *where.states, where.tag, bool(where.terms), limit)
        if not self._large_scans.get(kind) and len(items := await fetch(queries.unsorted, limit + 1)) <= limit:
            return sorted((item for item in items if getattr(item, by)), key=attrgetter(by), reverse=descending)
        items = await fetch(queries.scan, limit, by, descending, None)
        self._large_scans[kind] = len(items) == limit
        return items

    async def search(self, partition: Partition, probe: Probe) -> Candidates:
        answers = await asyncio.gather(*self._searches(partition, probe), return_exceptions=True)
        failures = [answer for answer in answers if isinstance(answer, BaseException)]
        answered = any(isinstance(answer, list) for answer in answers)
        if failures and not (answered and all(isinstance(failure, StoreError) for failure in failures)):
            raise failures[0]
        if failures:
            message = f"One of recall's queries failed, so it used the others. {failures[0]}"
            self._open.refusals.warn_once("search", message)
        rows = {row["id"]: row for answer in answers if isinstance(answer, list) for row in answer}
        similarity = {id: row["similarity"] for id, row in rows.items() if row.get("similarity") is not None}
        return Candidates([to_item(row) for row in rows.values()], similarity)

    async def commit(self, partition: Partition, writes: Sequence[Write], *, now: float, shred: bool = False) -> None:
        await self._open.batch(partition, writes, now)

    async def find(self, namespace: str | None, where: Where) -> AsyncIterator[Entry]:
        async for row in self._open.across_partitions(queries.find(namespace, where)):
            yield Entry(Partition(row["pk"], row["namespace"]), row["id"], row["type"], row["state"], row["tag"])

    async def tidy(self, namespace: str | None, now: float) -> None:
        """The service reclaims expired and deleted items by itself."""

    async def _connect(self, container: str, dimensions: Callable[[], Awaitable[int]] | None) -> CosmosConnection:
        return await CosmosConnection.open(
            self.endpoint, self._credential, self.database, container, dimensions, self._regions
        )

    @property
    def _open(self) -> CosmosConnection:
        if self._connection is None:
            raise StoreError("The store was closed while it was in use.")
        return self._connection

    def _searches(self, partition: Partition, probe: Probe) -> list[Awaitable[list[dict[str, Any]] | None]]:
        """Plan at most three queries to send at once. Each has fallbacks, in case the service rejects it."""

        def asking(build: Callable[..., queries.SqlQuery], top: int, **changes: Any) -> Callable[[], queries.SqlQuery]:
            return lambda: build(partition, replace(probe, **changes), top)

        many, few = CANDIDATES + 3 * probe.limit // 2, max(CANDIDATES // 2, probe.limit)
        # Nothing here ranks matches by their words, so one common word would crowd out the items with a rare one.
        rare = [term for term in probe.terms if term not in probe.common] or probe.terms
        common = [term for term in probe.terms if term not in rare]
        by_vector = {"vector": asking(queries.nearest, many)}
        by_keyword = {
            "keyword": asking(queries.matching, 2 * many, vector=None, terms=rare),
            "recent": asking(queries.nearest, many, vector=None),
        }
        if probe.vector is None:
            plans = [by_keyword] if probe.terms else []
            plans += [{"all_keywords": asking(queries.matching_all, few)}] if len(probe.terms) > 1 else []
        elif not probe.terms:
            plans = [by_vector]
        elif self._hybrid == "server":
            plans, common = [{"hybrid": asking(queries.fused, 2 * many)} | by_vector], []
        else:
            matching = asking(queries.matching, CANDIDATES + probe.limit, terms=rare)
            plans = [by_vector, {"keyword_and_vector": matching} | by_keyword]
        if probe.period:
            plans += [{"date": asking(queries.dated, max(CANDIDATES, probe.limit))}]
        elif common:
            name = "keyword" if probe.vector is None else "keyword_and_vector"
            plans += [{name: asking(queries.matching, few, terms=common)}]
        return [self._first_accepted(partition, **plan) for plan in plans]

    async def _first_accepted(
        self, partition: Partition, **choices: Callable[[], queries.SqlQuery]
    ) -> list[dict[str, Any]] | None:
        """Run the first of `choices` that the service accepts, if any. It may lack full-text search."""
        if not choices:
            return None
        name = next(iter(choices))
        query = choices.pop(name)()
        send, send_next = (
            partial(self._open.query, query, partition),
            partial(self._first_accepted, partition, **choices),
        )
        return await (self._open.refusals.attempt(name, send, send_next) if query.uses_full_text else send())


def _check_credential(credential: object) -> None:
    if isinstance(credential, str) and credential:
        try:
            base64.b64decode(credential, validate=True)
        except (binascii.Error, ValueError):
            raise ValueError("credential is not an account key: those are base64, with no other text") from None
    elif not hasattr(credential, "get_token") and not hasattr(credential, "get_token_info"):
        raise TypeError("credential must be an account key or an Entra credential, such as DefaultAzureCredential()")
