"""One namespace of a store, opened on first use and checked against this release and this embedder."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, TypeVar, cast

from agent_framework import SupportsGetEmbeddings

from .._util import checks, tasks
from ..errors import ConfigurationError
from ..stores.protocol import Conflict, Create, Entry, Item, Partition, SortKey, Store, Where, Write
from .records import FORMAT, Record, UnknownRecord, is_id
from .vectors import Vectors

R = TypeVar("R", bound=Record)

PAGE = 200
_ABOUT = Partition.of("store", "", "")


class Database:
    """Reads and writes records. It knows nothing of heads: `Transactions` adds those rules."""

    def __init__(
        self,
        store: Store,
        embedder: SupportsGetEmbeddings[Any, Any, Any],
        namespace: str,
        clock: Callable[[], datetime] | None,
        types: Mapping[str, type[Record]],
    ) -> None:
        self.namespace = namespace
        self.vectors = Vectors(embedder, self._check_embedder)
        self._store, self._clock, self._types = store, clock, types
        self._opening: asyncio.Task[None] | None = None
        self._open_on: asyncio.AbstractEventLoop | None = None
        self._fixed_size: int | None = None
        self._about: dict[str, Any] | None = None

    def now(self) -> datetime:
        now = self._clock() if self._clock else datetime.now(UTC)
        checks.moment("clock's result", now)
        return now.astimezone(UTC)

    def user(self, user_id: str) -> Partition:
        return Partition.of("user", self.namespace, checks.identifier("user_id", user_id))

    def record(self, item: Item) -> Record:
        return self._types.get(item.type, UnknownRecord).of(item)

    async def store(self) -> Store:
        """The open store. Connecting carries on even if the caller stops waiting."""
        if self._open_on is None or self._open_on.is_closed():
            if self._opening is None or self._opening.done():
                self._opening = tasks.spawn(self._open())
            await asyncio.shield(self._opening)
        return self._store

    async def close(self) -> None:
        await tasks.cancel([self._opening])
        await self.vectors.close()
        await self._disconnect()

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

    async def commit(self, partition: Partition, writes: Sequence[Write], *, shred: bool = False) -> None:
        await (await self.store()).commit(partition, writes, now=self.now().timestamp(), shred=shred)

    async def tidy(self) -> None:
        await (await self.store()).tidy(self.namespace, self.now().timestamp())

    async def _disconnect(self) -> None:
        if self._open_on:
            self._open_on = None
            await self._store.close()

    async def _open(self) -> None:
        await self._disconnect()  # a connection does not survive its event loop
        self._fixed_size = await self._store.open(self.vectors.dimensions)
        try:
            await self._read_about()
        except BaseException:
            await self._store.close()
            raise
        self._open_on = asyncio.get_running_loop()

    async def _read_about(self) -> None:
        self._about = next((item.body for item in await self._store.read(_ABOUT, ["about"])), None)
        if self._about and self._about["format"] > FORMAT:
            raise ConfigurationError(
                f"The store has format version {self._about['format']}, and this release reads up to {FORMAT}."
                " Upgrade cosmos-memory-provider."
            )

    async def _check_embedder(self, model: str, size: int) -> None:
        """Record the first embedder that is used, and refuse any other: their vectors cannot be compared."""
        await self.store()
        if self._about is None and self._fixed_size in (None, size):
            about = Item("about", "about", {"format": FORMAT, "model": model, "dimensions": size}, seq="about")
            with suppress(Conflict):
                await self.commit(_ABOUT, [Create(about)])
            await self._read_about()
        stored = self._about or {"model": "", "dimensions": self._fixed_size or size}
        if stored["dimensions"] != size or (model and stored["model"] and model != stored["model"]):
            raise ConfigurationError(
                f"The store holds {stored['dimensions']}-dimension vectors of {stored['model'] or 'some model'}, but"
                f" the embedder gives {size} dimensions of {model or 'an unnamed model'}. Use the store's embedder,"
                " or move to a new store with `cosmos-memory export` and `cosmos-memory import`."
            )
