"""Wrappers that inject faults into the user's store and extractor, and a fake chat client."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import Any, cast

from agent_framework import BaseChatClient, ChatMiddlewareLayer, ChatResponse, FunctionInvocationLayer, Message

from ..._util import tasks
from ...errors import StoreError
from ...models import Batch, Doubt, Extraction, Extractor, Reviewer
from ...stores.protocol import Blobs, Candidates, Entry, Item, Partition, Probe, Store, Where, Write

Edit = Callable[[Extraction], Extraction]


class CuttableStore:
    """One bank's connection to a store. Once it is `cut`, every request fails before it is sent."""

    def __init__(self, store: Store) -> None:
        self._store, self.address, self.cut = store, store.address, False

    @property
    def _live(self) -> Store:
        if self.cut:
            raise StoreError("The check has cut the connection.")
        return self._store

    @property
    def blobs(self) -> Blobs | None:
        return self._store.blobs

    async def open(self, dimensions: Callable[[], Awaitable[int]]) -> int | None:
        return await self._live.open(dimensions)

    async def close(self) -> None:
        await self._store.close()

    async def read(self, partition: Partition, ids: Sequence[str]) -> list[Item]:
        return await self._live.read(partition, ids)

    async def scan(self, partition: Partition, where: Where, **page: Any) -> list[Item]:
        return await self._live.scan(partition, where, **page)

    async def search(self, partition: Partition, probe: Probe) -> Candidates:
        return await self._live.search(partition, probe)

    async def commit(self, partition: Partition, writes: Sequence[Write], *, now: float, shred: bool = False) -> None:
        await self._live.commit(partition, writes, now=now, shred=shred)

    def find(self, namespace: str | None, where: Where) -> AsyncIterator[Entry]:
        return self._live.find(namespace, where)

    async def tidy(self, namespace: str | None, now: float) -> None:
        await self._live.tidy(namespace, now)


class StagedExtractor:
    """Passes each batch to `extractor`, and its answer through the edit that a case has set.

    Attributes:
        stalls: Never answer, like a model that is still at work when its process ends.
        called: Set once a batch has arrived.
    """

    def __init__(self, extractor: Extractor) -> None:
        self.edit: Edit | None = None
        self.stalls = False
        self.called = asyncio.Event()
        self._extractor, self._stopped = extractor, asyncio.Event()

    def stop(self) -> None:
        """Fail the call in progress and any later one, so that closing a bank does not wait for the model."""
        self._stopped.set()

    async def extract(self, batch: Batch) -> Extraction:
        self.called.set()
        if self.stalls:
            await self._stopped.wait()
        if not self._stopped.is_set():
            answer, stopped = tasks.spawn(self._extractor.extract(batch)), tasks.spawn(self._stopped.wait())
            try:
                await asyncio.wait([answer, stopped], return_when=asyncio.FIRST_COMPLETED)
                if answer.done():
                    # A model that cannot assign tags falls short, but breaks no promise.
                    is_untagged = batch.tags and isinstance(answer.exception(), ValueError)
                    extraction = Extraction([]) if is_untagged else answer.result()
                    return self.edit(extraction) if self.edit else extraction
            finally:
                await tasks.cancel([answer, stopped])
        raise InterruptedError


class StagedReviewer(StagedExtractor):
    """The same for an extractor that also reviews. Its verdicts are never edited."""

    async def review(self, doubts: Sequence[Doubt]) -> Sequence[bool]:
        return await cast(Reviewer, self._extractor).review(doubts)


class RecordingClient(FunctionInvocationLayer[Any], ChatMiddlewareLayer[Any], BaseChatClient[Any]):
    """A chat client that records the request and gives a fixed reply. Cases judge only the request.

    Attributes:
        heard: The role and text of each message of the request, instructions included.
    """

    def __init__(self, reply: str) -> None:
        super().__init__()
        self.heard: list[tuple[str, str]] = []
        self._reply = reply

    async def _inner_get_response(
        self, *, messages: Sequence[Message], options: Mapping[str, Any], **_: Any
    ) -> ChatResponse[Any]:
        self.heard = [("system", str(options["instructions"]))] if options.get("instructions") else []
        self.heard += [(message.role, message.text) for message in messages]
        return ChatResponse(messages=[Message("assistant", [self._reply])])
