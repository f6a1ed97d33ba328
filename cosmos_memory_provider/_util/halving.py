"""Finding the few items that make a request fail."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


async def at_fault(items: Sequence[T], fails: Callable[[Sequence[T]], Awaitable[bool]]) -> list[T]:
    """Return those of `items` that fail even alone. It asks by halves, so one among 64 costs 13 calls."""
    if not items or not await fails(items):
        return []
    if not (half := len(items) // 2):
        return list(items)
    return [*await at_fault(items[:half], fails), *await at_fault(items[half:], fails)]
