"""Reading and writing the records of one namespace."""

from collections.abc import AsyncIterator, Mapping, Sequence
from typing import TypeVar, cast

from .._util import checks
from ..models import Owner, Space
from ..stores.protocol import Entry, Item, Partition, SortKey, Where
from .connection import Connection
from .records import Record, UnknownRecord, is_id

R = TypeVar("R", bound=Record)

PAGE = 200


class Database:
    """Reads and writes records. It knows nothing of heads: `Transactions` adds those rules."""

    def __init__(self, connection: Connection, namespace: str, types: Mapping[str, type[Record]]) -> None:
        self.connection, self.namespace, self._types = connection, namespace, types
        self.vectors, self.now = connection.vectors, connection.now
        self.store, self.commit = connection.store, connection.commit

    def in_namespace(self, namespace: str) -> "Database":
        return Database(self.connection, namespace, self._types)

    def user(self, user_id: Owner) -> Partition:
        """The partition of a user, or of a space."""
        if isinstance(user_id, Space):
            return Partition.of("space", self.namespace, user_id.name)
        return Partition.of("user", self.namespace, checks.identifier("user_id", user_id))

    def record(self, item: Item) -> Record:
        return self._types.get(item.type, UnknownRecord).of(item)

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
        store = await self.store()
        items = await store.scan(partition, where, limit=limit, by=by, descending=descending, after=after)
        return [cast(R, self.record(item)) for item in items]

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
        store = await self.store()
        while True:
            items = await store.scan(partition, where, limit=page, by=by, descending=descending, after=after)
            for item in items:
                yield cast(R, self.record(item))
            if len(items) < page:
                return
            after = getattr(items[-1], by)

    async def find(self, where: Where) -> AsyncIterator[Entry]:
        async for entry in (await self.store()).find(self.namespace, where):
            yield entry

    async def tidy(self) -> None:
        await self.connection.tidy(self.namespace)
