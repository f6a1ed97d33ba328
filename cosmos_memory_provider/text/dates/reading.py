"""Dates in English and Japanese text: which period a query names, and whether it asks for a time."""

import re
from datetime import date, datetime, time

from ..index.terms import fold
from ..sentences import without
from .periods import MONTH, WEEKDAY, Mention, mentions

_ANY_DAY = date(2000, 1, 1)
_NAME = re.compile(
    rf"\b(?!(?-i:may|march)\b|(?<!\w )may [a-z])(?:{MONTH}|(?:{WEEKDAY})s?)\b|[月火水木金土日]曜日?",
    re.IGNORECASE | re.ASCII,
)
_CALENDAR = re.compile(rf"\d|{MONTH}|[一二三四五六七八九十]月", re.IGNORECASE)
_EMPTY_BRACKETS = re.compile(r" ?[(（][ ;、]*+[)）]")
_WHEN = re.compile(
    r"^when [^,]*\?$|(?:^|[.,;:?!] |\b(?:and|so|but|since|until|know|remember|recall|me) )when"
    r"(?:'s|\?|$| (?:did|do|does|is|was|were|are|am|will|would|has|have|had|should|can|could)\b)|\b"
    r"(?:know|remember|recall|(?:tell|remind) me) when\b|\bwhen\?|\b(?:what|which) (?:date|day|time|week|month"
    r"|year)\b|\bhow long\b|\bhow many (?:days|weeks|months|years)\b"
    r"|いつ(?!も|でも|か(?!ら))|何[年月日曜時]|何[かヶ]月|何週間|どの[くぐ]らい前"
)
_RANGE = re.compile(r" ?(?:to|and|until|till|through|[-–~〜]|から) ?", re.IGNORECASE)


def named_period(query: str, now: datetime) -> tuple[datetime, datetime] | None:
    """The start and the exclusive end of the period that `query` names, in the time zone of `now`.

    Without a year it is the latest such period that has begun. Weeks start on Monday. Of several periods, the
    most exact is taken, unless two form a range ("from 3 May to 9 May").
    """
    found = [(mention, mention.days) for mention in mentions(query, now.date()) if mention.days]
    if not found:
        return None
    days = min(found, key=lambda item: (item[0].form != "dated", item[1][1] - item[1][0]))[1]
    if len(found) == 2 and _RANGE.fullmatch(query, found[0][0].end, found[1][0].start):
        last = found[1][1]
        # In "3 May to 9 May 2023", the start takes its year from the end.
        first = mentions(query, last[0])[0].days if found[0][0].form == "cyclic" else found[0][1]
        days = (first[0], last[1]) if first and first[0] < last[1] else days
    return datetime.combine(days[0], time(), now.tzinfo), datetime.combine(days[1], time(), now.tzinfo)


def without_dates(text: str) -> str:
    """`text` without calendar dates and the names of months and weekdays. Other numbers stay."""
    spans = [(m.start, m.end) for m in mentions(text, _ANY_DAY) if m.form != "relative" and _is_date(text, m)]
    spans += [match.span() for match in _NAME.finditer(text)]
    return _EMPTY_BRACKETS.sub("", without(text, spans)) if spans else text


def asks_when(query: str) -> bool:
    """Whether the answer to `query` is a time or a length of time."""
    return bool(_WHEN.search(fold(query)))


def _is_date(text: str, mention: Mention) -> bool:
    return bool(_CALENDAR.search(text, mention.start, mention.end))
