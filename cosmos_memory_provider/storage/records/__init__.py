"""The stored format: what each type of item holds, and how it is indexed. See docs/internals/stored-format.md."""

from .base import (
    ALWAYS,
    FORMAT,
    Event,
    Moment,
    Receipt,
    Record,
    State,
    UnknownRecord,
    expiry,
    is_id,
    new_id,
    thread_key,
    tick,
)
from .memories import MemoryRecord, ThreadRecord, key_term, lookup_terms
from .turns import Mark, TurnPart, id_term

__all__ = [
    "ALWAYS",
    "FORMAT",
    "Event",
    "Mark",
    "MemoryRecord",
    "Moment",
    "Receipt",
    "Record",
    "State",
    "ThreadRecord",
    "TurnPart",
    "UnknownRecord",
    "expiry",
    "id_term",
    "is_id",
    "key_term",
    "lookup_terms",
    "new_id",
    "thread_key",
    "tick",
]
