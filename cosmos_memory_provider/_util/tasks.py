"""Background tasks that belong to no run."""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_running: set[asyncio.Task[Any]] = set()


class PerLoop(Generic[T]):
    """An event, lock or the like for the running loop. Each serves one loop, and a bank may outlive `asyncio.run`."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._made: dict[asyncio.AbstractEventLoop, T] = {}

    def __call__(self) -> T:
        if (loop := asyncio.get_running_loop()) not in self._made:
            self._made = {each: own for each, own in self._made.items() if not each.is_closed()} | {loop: self._make()}
        return self._made[loop]


def spawn(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Start `work` outside the caller's context, so that it inherits no run's span or user. It may go unawaited."""
    task = asyncio.create_task(work, context=contextvars.Context())
    _running.add(task)
    task.add_done_callback(_finished)
    return task


def _finished(task: asyncio.Task[Any]) -> None:
    _running.discard(task)
    if not task.cancelled():
        task.exception()


async def cancel(tasks: Iterable[asyncio.Task[Any] | None]) -> None:
    live = [task for task in tasks if task and not task.done()]
    for task in live:
        task.cancel()
    await asyncio.gather(*live, return_exceptions=True)


async def pause(seconds: float, unless: asyncio.Event) -> None:
    """Sleep, but wake as soon as `unless` is set, and clear it."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await unless.wait()
    unless.clear()
