"""Times as other tools rewrite them, read only where they can mean one thing."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from itertools import product

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAYS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
_TIMES = [clock + zone for clock in _CLOCKS for zone in ("", "%z", " %z")]
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", re.IGNORECASE)
_DAY_AND_REST = re.compile(r"(.+?)(?:[ T]+(?:at )?(\d\d?:.*))?")
_EXAMPLE = "Write it like 2026-03-02T09:15:00Z"


def read_time(value: object) -> datetime:
    """The time that `value` spells, with no zone if it names none. Raises `ValueError` with the fix."""
    text = " ".join(str(value).split())[:100]
    if count := re.fullmatch(r"(\d{9,10}(?:\.\d+)?)|(\d{12,13})|/Date\((\d{1,14})(?:[+-]\d{4})?\)/", text):
        return _EPOCH + timedelta(seconds=float(count[1] or int(count[2] or count[3]) / 1000))
    text = re.sub(r"(?<=\d) ?(?:UTC|GMT|z)$", "Z", text)
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if readings := _readings(_WEEKDAY.sub("", text)):
        if len(readings) > 1:
            raise ValueError(f"{text} could be day first or month first. {_EXAMPLE}")
        return readings.pop()
    with suppress(ValueError, OverflowError):
        if re.search(r"\d{4}.* [ECMP][SD]T$", text):
            return parsedate_to_datetime(text)
    raise ValueError(f"it is not a time that can be read. {_EXAMPLE}")


def _readings(text: str) -> set[datetime]:
    if not (parts := _DAY_AND_REST.fullmatch(text)):
        return set()
    day = " ".join(re.sub(r"[-/.,年月日]|(?<=\d)(?:st|nd|rd|th)\b", " ", parts[1]).split())
    # Nobody puts the month first between dots.
    numeric = ("%d %m %Y",) if "." in parts[1] else ("%d %m %Y", "%m %d %Y")
    clocks = _matches(parts[2] or "0:00", _TIMES)
    return {datetime.combine(a.date(), b.timetz()) for a, b in product(_matches(day, (*_DAYS, *numeric)), clocks)}


def _matches(text: str, patterns: Iterable[str]) -> Iterator[datetime]:
    for pattern in patterns:
        with suppress(ValueError):
            yield datetime.strptime(text, pattern)  # noqa: DTZ007  # the caller decides about a missing zone
