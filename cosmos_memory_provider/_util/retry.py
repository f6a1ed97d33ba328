"""Trying again after a failure, with a wait that doubles each time."""

import asyncio
import random
from collections.abc import AsyncIterator
from itertools import count

from .tasks import pause


def delay(failures: int, *, first: float = 0.2, most: float) -> float:
    """Seconds to wait after this many failures. It is partly random, so that two writers do not collide again."""
    return min(most, first * 2.0 ** min(failures - 1, 20)) * random.uniform(0.5, 1)


async def attempts(
    *, first: float = 0.2, most: float, limit: int | None = None, wake: asyncio.Event | None = None
) -> AsyncIterator[int]:
    """Yield 1, 2, 3 and so on up to `limit`, waiting between them. Leave the loop when an attempt succeeds.

    Setting `wake` ends a wait early.
    """
    for attempt in count(1):
        yield attempt
        if attempt == limit:
            return
        await pause(delay(attempt, first=first, most=most), wake or asyncio.Event())
