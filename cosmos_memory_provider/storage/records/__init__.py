"""The stored format: what each type of item holds, and how it is indexed. See docs/internals/stored-format.md."""

from .base import (
    ALWAYS,
    RECORD_TYPES,
    Event,
    Moment,
    Receipt,
    Record,
    State,
    ThreadScoped,
    expiry,
    has_old_terms,
    is_id,
    new_id,
    searched_types,
    thread_key,
    tick,
)
from .memories import Comparison, Filing, MemoryRecord, Rereading, ThreadRecord, key_term, wording_term
from .subjects import SubjectRecord, subject_id, subject_term
from .turns import Mark, TurnPart, id_term

__all__ = [
    "ALWAYS",
    "RECORD_TYPES",
    "Comparison",
    "Event",
    "Filing",
    "Mark",
    "MemoryRecord",
    "Moment",
    "Receipt",
    "Record",
    "Rereading",
    "State",
    "SubjectRecord",
    "ThreadRecord",
    "ThreadScoped",
    "TurnPart",
    "expiry",
    "has_old_terms",
    "id_term",
    "is_id",
    "key_term",
    "new_id",
    "searched_types",
    "subject_id",
    "subject_term",
    "thread_key",
    "tick",
    "wording_term",
]
