"""Reading a time from an argument or an export."""

from contextlib import suppress
from datetime import datetime


def read_time(text: str) -> datetime:
    """Parse ISO 8601. The time is naive if it names no zone. Other forms are refused, as 02/03/2026 has two senses."""
    if not text[:9].isdecimal() or len(text) < 9:  # Python would read 1701011200000 as a day in 1701
        with suppress(ValueError):
            return datetime.fromisoformat(text.strip())
    raise ValueError(f"{text[:40]!r} is not an ISO 8601 time. Write it like 2026-03-02 or 2026-03-02T09:15:00Z")
