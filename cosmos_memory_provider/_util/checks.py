"""Checks on arguments. Each error names the argument and never repeats a user's text."""

import math
from collections.abc import Collection
from datetime import datetime
from typing import Any

MAX_ID = 256
MAX_MEMORY = 2000


def instance(name: str, value: object, kind: Any, expected: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be {expected}, not {type(value).__name__}")


def string(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a str, not {type(value).__name__}")
    return value


def identifier(name: str, value: object) -> str:
    """An exact, opaque id: never trimmed, folded or parsed."""
    text = string(name, value)
    if not 1 <= len(text) <= MAX_ID:
        raise ValueError(f"{name} must have 1 to {MAX_ID} characters, not {len(text)}")
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise ValueError(f"{name} must be valid Unicode, but holds a lone surrogate")
    return text


def memory_text(name: str, value: object) -> str:
    text = string(name, value).strip()
    if not 1 <= len(text) <= MAX_MEMORY:
        raise ValueError(f"{name} must have 1 to {MAX_MEMORY} characters, not {len(text)}")
    return text


def one_of(name: str, value: object, choices: Collection[object]) -> None:
    if value not in tuple(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def integer(name: str, value: object, *, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, int):
        raise TypeError(f"{name} must be an int, not {type(value).__name__}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")


def number(name: str, value: object, *, most: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    if not 0 <= value <= most:
        raise ValueError(f"{name} must be between 0 and {most}, not {value}")


def moment(name: str, value: object) -> None:
    if not isinstance(value, datetime):
        raise TypeError(f"{name} must be a datetime, not {type(value).__name__}")
    if value.utcoffset() is None:
        raise ValueError(f"{name} must be timezone-aware: pass tzinfo=UTC, for example")


def page(limit: object, after: object) -> None:
    if limit is not None:
        integer("limit", limit)
    if after is not None:
        identifier("after", after)
