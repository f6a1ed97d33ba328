"""Seeing a model call fail from middleware, in the same way whether or not it is streamed."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from agent_framework import ChatContext, ChatResponseUpdate, ResponseStream


async def call_model(
    context: ChatContext,
    call_next: Callable[[], Awaitable[None]],
    if_cut_off: Callable[[], Awaitable[None]] | None = None,
) -> None:
    """Await `call_next`, and a stream's first update, so that a request which fails raises here.

    `if_cut_off` is called if the stream later fails, is cancelled or is abandoned.
    """
    await call_next()
    if not isinstance(context.result, ResponseStream):
        return
    stream: ResponseStream[ChatResponseUpdate, Any] = context.result
    first = await anext(stream, None)

    async def updates() -> AsyncIterator[ChatResponseUpdate]:
        try:
            if first is not None:
                yield first
                async for update in stream:
                    yield update
        except BaseException:
            await stream.close()
            if if_cut_off:
                await if_cut_off()
            raise

    context.result = ResponseStream(updates(), finalizer=lambda _: stream.get_final_response())
