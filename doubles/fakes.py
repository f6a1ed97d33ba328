"""Stand-ins for the models and the clock."""

import asyncio
import re
import zlib
from datetime import UTC, datetime, timedelta

from agent_framework import (
    BaseChatClient,
    ChatMiddlewareLayer,
    ChatResponse,
    ChatResponseUpdate,
    Content,
    FunctionInvocationLayer,
    Message,
)

from cosmos_memory_provider import Proposal, testing


class Clock:
    def __init__(self, now=datetime(2026, 3, 3, 9, tzinfo=UTC)):
        self.now = now

    def __call__(self):
        return self.now

    def advance(self, **delta):
        self.now += timedelta(**delta)


class WordEmbedder(testing.FakeEmbedder):
    """Also notes what it embeds. Set `error` to make it fail, or `delay` to slow it. A subclass may change `vector`."""

    def __init__(self, dimensions=64, model="words"):
        super().__init__(dimensions)
        self.model, self.error, self.delay, self.seen = model, None, 0, []

    async def get_embeddings(self, values, *, options=None):
        await asyncio.sleep(self.delay)
        if self.error:
            raise self.error
        self.seen += values
        return await super().get_embeddings(values)

    def vector(self, text):
        return super()._vector(text)

    def _vector(self, text):
        return self.vector(text)


class ScriptedExtractor(testing.ScriptedExtractor):
    """Set `error` to make it fail, or clear `gate` to make it hang."""

    def __init__(self, *proposals, **options):
        super().__init__(*proposals, **options)
        self.error, self.gate, self.called = None, asyncio.Event(), asyncio.Event()
        self.gate.set()

    async def extract(self, batch):
        self.batches.append(batch)
        self.called.set()
        await self.gate.wait()
        if self.error:
            raise self.error
        return self._answer(batch)


def homes(*cities):
    """A proposal for "I live in ..." each of `cities`, which replaces the others."""
    texts = [f"Lives in {city}" for city in cities]
    return [Proposal(text, quote=f"I live in {city}", replaces=texts) for city, text in zip(cities, texts, strict=True)]


class ReviewingExtractor(ScriptedExtractor):
    """Also reviews. It confirms every doubt, unless `verdicts` is another answer to give or an error to raise."""

    def __init__(self, *proposals, verdicts=True, **options):
        super().__init__(*proposals, **options)
        self.verdicts, self.reviews = verdicts, []

    async def review(self, doubts):
        self.reviews.append(doubts)
        if isinstance(self.verdicts, Exception):
            raise self.verdicts
        return [True] * len(doubts) if self.verdicts is True else self.verdicts


def call(name, /, **arguments):
    """A scripted reply that calls a tool."""
    return Content.from_function_call(
        call_id=f"call-{name}-{zlib.crc32(repr(arguments).encode())}", name=name, arguments=arguments
    )


class ScriptedClient(FunctionInvocationLayer, ChatMiddlewareLayer, BaseChatClient):
    """Gives `replies` in turn, then "OK.". A reply is text, `call`s, an exception, or a function of the messages."""

    def __init__(self, *replies):
        super().__init__()
        self.replies, self.requests, self.options = list(replies), [], []

    @property
    def block(self):
        """The memory block of the last request, or ""."""
        return next((m.text for m in self.requests[-1] if m.text.startswith("⟦Memory")), "")

    def _inner_get_response(self, *, messages, stream, options, **kwargs):
        self.requests.append(list(messages))
        self.options.append(dict(options))
        reply = self.replies.pop(0) if self.replies else "OK."
        stores = self.STORES_BY_DEFAULT and options.get("store") is not False
        extra = {"conversation_id": f"service-{len(self.requests)}"} if stores else {}

        async def contents():
            answer = reply(messages) if callable(reply) else reply
            answer = await answer if asyncio.iscoroutine(answer) else answer
            if isinstance(answer, Exception):
                raise answer
            pieces = answer if isinstance(answer, list) else [answer]
            pieces = re.findall(r"\S+\s*", answer) if isinstance(answer, str) and stream else pieces
            return [Content.from_text(piece) if isinstance(piece, str) else piece for piece in pieces]

        async def whole():
            message = Message("assistant", await contents())
            return ChatResponse(messages=[message], response_format=options.get("response_format"), **extra)

        async def updates():
            for content in await contents():
                yield ChatResponseUpdate(role="assistant", contents=[content], **extra)

        return (
            self._build_response_stream(updates(), response_format=options.get("response_format"))
            if stream
            else whole()
        )


class StoringClient(ScriptedClient):
    """Keeps the conversation on the service's side, as the Responses API does."""

    STORES_BY_DEFAULT = True
