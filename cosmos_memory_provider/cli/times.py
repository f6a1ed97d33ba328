"""Reading a time from an argument or an export."""

from contextlib import suppress
from datetime import UTC, datetime, tzinfo


def read_time(text: str, zone: tzinfo | None = UTC) -> datetime:
    """Parse ISO 8601. A time that names no zone is in `zone`. Other forms are refused, as 02/03/2026 has two senses."""
    if not text[:9].isdecimal() or len(text) < 9:  # Python would read 1701011200000 as a day in 1701
        with suppress(ValueError):
            time = datetime.fromisoformat(text.strip())
            return time.replace(tzinfo=time.tzinfo or zone)
    raise ValueError(f"{text[:40]!r} is not an ISO 8601 time. Write it like 2026-03-02 or 2026-03-02T09:15:00Z")
