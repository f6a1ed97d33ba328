"""Reading and writing the records of one namespace."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TypeVar, cast

from opentelemetry.trace import Span

from .._util import checks, telemetry
from ..models import Owner, Space
from ..stores.protocol import Entry, Item, Partition, SortKey, Where
from .connection import StoreConnection
from .records import RECORD_TYPES, Record, has_old_terms, is_id

R = TypeVar("R", bound=Record)

PAGE = 200


class Database:
    """Reads and writes records. It knows nothing of heads: `Transactions` adds those rules."""

    def __init__(self, connection: StoreConnection, namespace: str) -> None:
        self.connection, self.namespace = connection, namespace
        self.vectors, self.now = connection.vectors, connection.now
        self.store, self.commit = connection.store, connection.commit

    def span(self, operation: str) -> AbstractContextManager[Span]:
        return telemetry.span(operation, self.connection.address)

    def in_namespace(self, namespace: str) -> "Database":
        return Database(self.connection, namespace)

    def user(self, user_id: Owner) -> Partition:
        """The partition of a user, or of a space."""
        if isinstance(user_id, Space):
            return Partition.of("space", self.namespace, user_id.name)
        return Partition.of("user", self.namespace, checks.identifier("user_id", user_id))

    def owner(self, partition: Partition, name: str) -> Owner:
        """The user or the space of this `name` whose partition it is."""
        return Space(name) if partition == Partition.of("space", partition.namespace, name) else name

    def record(self, item: Item) -> Record:
        return RECORD_TYPES[item.type].of(item)

    async def read(self, kind: type[R], partition: Partition, ids: Sequence[str]) -> list[R]:
        """Those of `ids` that exist and are of this kind. An id may come from outside, and be anything."""
        ids = [id for id in ids if is_id(id)]
        records = [self.record(item) for item in await (await self.store()).read(partition, ids)] if ids else []
        return [record for record in records if isinstance(record, kind)]

    async def scan(
        self,
        kind: type[R],
        partition: Partition,
        where: Where,
        *,
        limit: int,
        by: SortKey = "seq",
        descending: bool = False,
        after: str | None = None,
    ) -> list[R]:
        """The first `limit` matches in order."""
        found = []
        page = PAGE if self._filters_terms(partition, where) else limit
        async for record in self.walk(kind, partition, where, page=page, by=by, descending=descending, after=after):
            found.append(record)
            if len(found) == limit:
                break
        return found

    async def walk(
        self,
        kind: type[R],
        partition: Partition,
        where: Where,
        *,
        page: int = PAGE,
        by: SortKey = "seq",
        descending: bool = False,
        after: str | None = None,
    ) -> AsyncIterator[R]:
        """Every match in order, fetched a page at a time."""
        store, terms = await self.store(), set(where.terms if self._filters_terms(partition, where) else ())
        where = replace(where, terms=()) if terms else where
        while True:
            items = await store.scan(partition, where, limit=page, by=by, descending=descending, after=after)
            for item in await asyncio.to_thread(self.matching, items, terms) if terms else items:
                yield cast(R, self.record(item))
            if len(items) < page:
                return
            after = getattr(items[-1], by)

    def matching(self, items: Sequence[Item], terms: set[str]) -> list[Item]:
        """Those of `items` that hold one of `terms`, or will once they are indexed anew."""
        current = (self.record(item).item() if has_old_terms(item) else item for item in items)
        return [item for item in current if not terms.isdisjoint(item.terms.split())]

    def _filters_terms(self, partition: Partition, where: Where) -> bool:
        """Whether the store's index could miss a match for `where`, so that its terms must be tested here."""
        return bool(where.terms and self.connection.has_old_terms.get(partition))

    async def find(self, where: Where) -> AsyncIterator[Entry]:
        async for entry in (await self.store()).find(self.namespace, where):
            yield entry

    async def tidy(self) -> None:
        await self.connection.tidy(self.namespace)
