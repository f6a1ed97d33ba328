"""Splitting work into batches, as `itertools.batched` does from Python 3.12 on."""

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def batched(items: Iterable[T], size: int) -> list[list[T]]:
    listed = list(items)
    return [listed[start : start + size] for start in range(0, len(listed), size)]
