"""Reading a time that another tool has rewritten, such as "2 March 2026 09:15"."""

import re
from datetime import datetime

from dateutil import parser

_FIX = "Write it like 2026-03-02T09:15:00Z"
_ZONE_HOURS = {
    "UTC": 0,
    "GMT": 0,
    "EST": -5,
    "EDT": -4,
    "CST": -6,
    "CDT": -5,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
}

# What dateutil would read by guessing. It takes "GMT+2" as POSIX does, for two hours behind GMT.
_DAY_OR_MONTH_FIRST = re.compile(r"(?<![\d:])0?([1-9]|1[0-2])[-/ ]+(?!0?\1\b)0?(?:[1-9]|1[0-2])[-/, ]+\d{4}")
_OFFSET_FROM_A_NAME = re.compile(r"(?:GMT|UTC|Z)[+-]\d", re.IGNORECASE)
_ISO_WEEK = re.compile(r"\d{4}-?W\d\d")
_DAY_FIRST = re.compile(r"(?<![\d.])\d\d?\. ?\d\d?\. ?\d{4}")

# dateutil takes a missing year, month or day from a default. A whole date is the same with either of these.
_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 9))  # noqa: DTZ001  # the caller decides about a missing zone


class _Words(parser.parserinfo):
    """Adds the Japanese words for year, month and day to those that dateutil skips."""

    JUMP = [*parser.parserinfo.JUMP, "年", "月", "日"]  # noqa: RUF012


_PARSER = parser.parser(_Words())


def read_time(value: object) -> datetime:
    """Parse a time, which is naive if it names no zone. Raises `ValueError` if it could mean more than one."""
    text = " ".join(str(value).split())[:100]
    if _DAY_OR_MONTH_FIRST.search(text):
        raise ValueError(f"{text} could be day first or month first. {_FIX}")
    if _OFFSET_FROM_A_NAME.search(text):
        raise ValueError(f"its zone could be ahead of UTC or behind it. {_FIX}")
    day_first = bool(_DAY_FIRST.search(text))
    try:
        if _ISO_WEEK.match(text):  # the one form of ISO 8601 that dateutil's general parser lacks
            return parser.isoparse(text)
        moment, other = (_PARSER.parse(text, each, dayfirst=day_first, tzinfos=_zone) for each in _DEFAULTS)
    except LookupError:
        raise ValueError(f"its time zone is not known. {_FIX}") from None
    except (ValueError, ArithmeticError):
        raise ValueError(f"it is not a time that can be read. {_FIX}") from None
    if moment != other or f"{moment.year:04}" not in text:
        raise ValueError(f"it is not a time with a day, a month and a four-digit year. {_FIX}")
    return moment


def _zone(name: str | None, offset: int | None) -> int | None:
    """Return the zone's seconds ahead of UTC. Without this, dateutil would ignore a name that it does not know."""
    return 3600 * _ZONE_HOURS[name] if name and offset is None else offset
