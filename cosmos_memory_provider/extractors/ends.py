"""When `RuleExtractor` is sure that a statement stops being true. In doubt it lasts, and is shown with its date."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from .._util import word_lists
from ..text.dates.periods import LENGTH, length, mentions
from ..text.index.terms import fold

_LISTS = word_lists.patterns("extractors/ends.toml")
_LASTS, _OUTLASTS, _PASSING = (re.compile(_LISTS[name]) for name in ("lasts", "outlasts", "passing"))
_UNTIL, _STARTS = re.compile(_LISTS["until"]), re.compile(_LISTS["starts"])
_FOR = re.compile(
    rf"(?:\bfor (?:about |another |just )?|あと|(?=.{{1,4}}間(?:だけ|ほど|、))){LENGTH}(?! now| already)", re.ASCII
)
_SIMPLE_PRESENT = re.compile(r"(?:i|we) (?!am|are|have|need|can't|will|won't)")  # "I keep receipts for seven years"
_DAY = timedelta(days=1)


def valid_until(statement: str, said_at: datetime) -> datetime | None:
    """Midnight after the last day of "I'm off sugar until Friday", "I'm in Osaka next week" or "... for two weeks"."""
    with suppress(OverflowError):
        if ends := _ends(fold(statement), said_at.date()):
            return datetime.combine(max(ends), time(), said_at.tzinfo)
    return None


def _ends(text: str, today: date) -> list[date]:
    if _LASTS.search(text):
        return []
    start, outlasts, is_passing, ends = today, _OUTLASTS.search(text), _PASSING.search(text), []
    for when in mentions(text, today, ahead=True):
        if when.days is None or when.days[1] <= today:
            continue
        framed = f"{text[: when.start]}@{text[when.start : when.end]}@{text[when.end :]}"
        if _UNTIL.search(framed):
            is_this_weekday = when.form == "cyclic" and when.days[0] <= start < when.days[1] <= start + _DAY
            ends.append(when.days[1] + 7 * _DAY * is_this_weekday)  # "until Friday", said on a Friday
        else:
            start = max(start, when.days[1] - _DAY)
            # "On Friday" may be every Friday, and "today" the day on which something lasting began.
            is_to_come = when.form == "relative" and when.days[0] > today
            if (is_passing or is_to_come) and not (outlasts or _STARTS.search(framed)):
                ends.append(when.days[1])
    if (lasting := _FOR.search(text)) and (is_passing or not (outlasts or _SIMPLE_PRESENT.match(text))):
        ends.append(start + _DAY + length(lasting.groupdict("")))
    return ends
