"""Background tasks that belong to no run, and the loops and threads that they run on."""

import asyncio
import contextvars
import inspect
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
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
            self._made = {old: own for old, own in self._made.items() if not old.is_closed()} | {loop: self._make()}
        return self._made[loop]


class LoopOwner:
    """Remembers which event loop uses an object whose tasks and connections cannot serve two at once."""

    def __init__(self) -> None:
        self._owner: tuple[asyncio.AbstractEventLoop, threading.Thread] | None = None
        self._lock = threading.Lock()

    def claim(self) -> bool:
        """Make the running loop the owner. Returns False if the owner is another thread's loop, and still open."""
        with self._lock:
            if self._owner and self._owner[1] is not threading.current_thread() and not self._owner[0].is_closed():
                return False
            self._owner = asyncio.get_running_loop(), threading.current_thread()
            return True

    def release(self) -> None:
        self._owner = None


class WorkerThread:
    """Runs functions in order on one thread. A forked process inherits no threads, so it starts its own."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._by_process: dict[int, ThreadPoolExecutor] = {}

    async def run(self, work: Callable[[], T]) -> T:
        if (process := os.getpid()) not in self._by_process:
            self._by_process.setdefault(process, ThreadPoolExecutor(1, thread_name_prefix=self._name))
        return await asyncio.wrap_future(self._by_process[process].submit(work))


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


async def resolved(value: T | Awaitable[T]) -> T:
    """The result of an app's function, which may be sync or async."""
    return await value if inspect.isawaitable(value) else value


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
