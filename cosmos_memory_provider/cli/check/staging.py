"""Wrappers that inject faults into the user's store and extractor, and a fake chat client."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from agent_framework import BaseChatClient, ChatMiddlewareLayer, ChatResponse, FunctionInvocationLayer, Message

from ..._util import tasks
from ...errors import StoreError
from ...models import Batch, Extraction, Extractor, RestatementFinder, Reviewer
from ...stores.protocol import Store

Edit = Callable[[Extraction], Extraction]


def unedited(answer: Extraction) -> Extraction:
    return answer


class CuttableStore:
    """One bank's connection to a store. Once it is `cut`, every request fails before it is sent."""

    def __init__(self, store: Store) -> None:
        self._store, self.cut = store, False
        self.address, self.blobs, self.close = store.address, store.blobs, store.close

    def __getattr__(self, request: str) -> Any:
        if self.cut:
            raise StoreError("The check has cut the connection.")
        return getattr(self._store, request)


class StagedExtractor:
    """Passes each batch to `extractor`, and its answer through the edit that a case has set.

    Attributes:
        stalls: Never answer, like a model that is still at work when its process ends.
        called: Set once a batch has arrived.
    """

    def __init__(self, extractor: Extractor) -> None:
        self.edit: Edit = unedited
        self.stalls = False
        self.called = asyncio.Event()
        self._extractor, self._stopped = extractor, asyncio.Event()
        if isinstance(extractor, Reviewer):
            self.review = extractor.review  # verdicts are never edited
        if isinstance(extractor, RestatementFinder):
            self.restatements = extractor.restatements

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
                    return self.edit(Extraction([]) if is_untagged else answer.result())
            finally:
                await tasks.cancel([answer, stopped])
        raise InterruptedError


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
