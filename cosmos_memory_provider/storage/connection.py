"""The connection to a store, opened on first use and checked against this release and this embedder."""

import asyncio
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

from agent_framework import SupportsGetEmbeddings

from .._util import checks, retry, tasks
from .._util.lru import Lru
from ..errors import ConfigurationError, StoreError
from ..stores.protocol import Amend, Conflict, Create, Item, Partition, Store, Write
from .migrations import FORMAT, migrated
from .vectors import Vectors

ABOUT = Partition.of("store", "", "")


class StoreConnection:
    """One for each bank, whatever namespaces it serves.

    Attributes:
        has_old_terms: What each partition's head said of its keywords when it was last seen.
        renewed: The namespaces in which a sweep found no old keywords, and need not look again. None is all.
    """

    def __init__(
        self,
        store: Store,
        embedder: SupportsGetEmbeddings[Any, Any, Any],
        clock: Callable[[], datetime] | None,
    ) -> None:
        self.vectors = Vectors(embedder, self._check_embedder)
        self.address = store.address
        self.has_old_terms: Lru[Partition, bool] = Lru(10_000)
        self.renewed: set[str | None] = set()
        self._store, self._clock = store, clock
        self._opening: asyncio.Task[None] | None = None
        self._open_on: asyncio.AbstractEventLoop | None = None
        self._fixed_size: int | None = None
        self._about: dict[str, Any] = {}
        self._owner = tasks.LoopOwner()
        self._unwiped: dict[Partition, object] = {}

    def now(self) -> datetime:
        now = self._clock() if self._clock else datetime.now(UTC)
        checks.moment("clock's result", now)
        return now.astimezone(UTC)

    def check_thread(self) -> None:
        if not self._owner.claim():
            raise ConfigurationError(
                "This bank is in use on another thread's event loop. Give each thread its own bank, store and"
                " provider, or send every call to one loop with asyncio.run_coroutine_threadsafe."
            )

    async def store(self) -> Store:
        """The open store. Connecting carries on even if the caller stops waiting."""
        self.check_thread()
        if self._open_on is None or self._open_on.is_closed():
            if self._opening is None or self._opening.done():
                self._opening = tasks.spawn(self._open())
            await asyncio.shield(self._opening)
        return self._store

    async def close(self) -> None:
        await tasks.cancel([self._opening])
        await self.vectors.close()
        await self._disconnect()
        self._owner.release()

    async def commit(self, partition: Partition, writes: Sequence[Write], *, shred: bool = False) -> None:
        store = await self.store()
        if self._about.get("format") != FORMAT:
            await self._update_about()
        try:
            await store.commit(partition, writes, now=self.now().timestamp(), shred=shred)
        finally:
            if shred:
                self._unwiped[partition] = object()  # a new mark, which a `tidy` that is under way does not clear

    def awaits_tidy(self, partition: Partition) -> bool:
        """Whether something that was deleted from `partition` through this object may still be in the store's files."""
        return partition in self._unwiped

    async def tidy(self, namespace: str) -> None:
        covered = dict(self._unwiped)
        await (await self.store()).tidy(namespace, self.now().timestamp())
        self._unwiped = {
            partition: mark for partition, mark in self._unwiped.items() if covered.get(partition) is not mark
        }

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
        about = next((item.body for item in await self._store.read(ABOUT, ["about"])), {})
        migrated("about", about)  # refuses a later format
        self._about = about

    async def _update_about(self, model: str = "", dimensions: int = 0) -> None:
        """Mark the store as of this format, so that earlier releases refuse it. Name its embedder, if it has none."""
        async for _ in retry.attempts(first=0.01, most=0.5, limit=10):
            body = migrated("about", self._about) | {"format": FORMAT}
            body |= {} if body["dimensions"] else {"model": model, "dimensions": dimensions}
            if body == self._about:
                return
            item = Item("about", "about", body, seq="about")
            expect = {name: value for name, value in self._about.items() if isinstance(value, int)}
            try:
                write = Amend(item, expect) if self._about else Create(item)
                await self._store.commit(ABOUT, [write], now=self.now().timestamp())
            except Conflict:
                await self._read_about()
            else:
                self._about = body
                return
        raise StoreError("Another process keeps changing the store's format or embedder. Try again.")

    async def _check_embedder(self, model: str, size: int) -> None:
        """Record the first embedder that is used, and refuse any other: their vectors cannot be compared."""
        await self.store()
        if not self._about.get("dimensions") and self._fixed_size in (None, size):
            await self._update_about(model, size)
        stored = {"model": self._about.get("model"), "dimensions": self._about.get("dimensions") or self._fixed_size}
        if stored["dimensions"] != size or (model and stored["model"] and model != stored["model"]):
            raise ConfigurationError(
                f"The store holds {stored['dimensions']}-dimension vectors of {stored['model'] or 'some model'}, but"
                f" the embedder gives {size} dimensions of {model or 'an unnamed model'}. Use the store's embedder,"
                " or move to a new store with `cosmos-memory sync`."
            )
