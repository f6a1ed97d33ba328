"""The grammar of English and Japanese time expressions, and the days that each one stands for."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal

Days = tuple[date, date]
"""The first day of a period, and the day after its last."""

Form = Literal["dated", "cyclic", "relative"]
"""What fixes a period: its year ("May 2023"), nothing ("in May", "on Friday") or the day of speaking ("next May")."""

MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
MONTH = "|".join(MONTHS)
WEEKDAY = "monday|tuesday|wednesday|thursday|friday|saturday|sunday"

_WORDS = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen".split()  # noqa: SIM905
_AMOUNTS = {word: n for n, word in enumerate(_WORDS, 1)} | {"eighteen": 18, "twenty": 20, "thirty": 30, "forty": 40}
_AMOUNTS |= {"sixty": 60, "ninety": 90, "a": 1, "an": 1, "another": 1}
_AMOUNTS |= {"couple": 2, "few": 4, "several": 6, "数": 6, "半": 1}  # generous, so that nothing expires early
_UNITS = {"day": 1, "night": 1, "week": 7, "fortnight": 14, "month": 31, "year": 366, "hour": 0, "minute": 0}
_UNITS |= {"日": 1, "泊": 1, "晩": 1, "週": 7, "月": 31, "年": 366, "時": 0, "分": 0}
_COUNT = r"\d{1,4}|(?:a )?(?:couple|few)(?: of)?|(?:twenty|thirty|forty)[ -](?:" + "|".join(_WORDS[:9]) + ")|"
_COUNT += "|".join(word for word in _AMOUNTS if word.isascii())
_JA_NUMBER = r"(?<![\d一二三四五六七八九十])(?:\d{1,2}|[二三]?十[一二三四五六七八九]?|[一二三四五六七八九])"

LENGTH = (
    rf"(?:\b(?P<n>{_COUNT})[ -](?:more )?(?P<unit>minute|hour|day|night|week|fortnight|month|year)s?\b"
    rf"|(?P<ja_n>{_JA_NUMBER}|(?<!\d)\d{{3}}|[数半])(?P<ja_unit>日間?|泊|晩|週間|[かヶケカヵ箇]月間?|年間?|時間|分間))"
)
"""A pattern for a length of time, which `length` reads."""

_NAMED_DAYS = {
    -2: "(?:the )?day before yesterday|一昨日|おととい",
    -1: "yesterday|last night|昨日|きのう|昨夜|昨晩|ゆうべ",
    0: "today|tonight|this (?:morning|afternoon|evening)|今日(?!子)|きょう(?=[はのかだ、])|本日|今朝|今夜|今晩",
    1: "tomorrow|明日(?![香葉])|あした|明朝(?!体)",
    2: "(?:the )?day after tomorrow|明後日|あさって",
}
_STEPS = {"last": -1, "past": -1, "previous": -1, "next": 1, "先々": -2, "先": -1, "昨": -1, "去": -1, "一昨": -2}
_STEPS |= {"来": 1, "再来": 2}
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12, "春": 3, "夏": 6, "秋": 9, "冬": 12}
_DIGITS = str.maketrans("０１２３４５６７８９／’", "0123456789/'")
_SHORT_MONTH = rf"(?P<month>{MONTH}|(?:jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\b\.?+)(?![a-z])"
_YEAR = r"(?:(?:,| of)? (?P<year>\d{4,6})\b)?"
_WHICH = r"(?P<step>last|past|previous|next|this(?: past| coming)?|coming)"
_JA_YEAR = r"(?:(?<!\d)(?P<year>\d{4,6})年|(?P<year_step>一昨|再来|[去昨今来])年の?)?"
_LEADS_IN = re.compile(
    r"\b(?:in|during|since|until|till?|through(?:out)?|by|from|before|after|of|for|spend(?:ing)?|early|late|mid)[ -]$",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Mention:
    """A time expression at `text[start:end]`. `days` is None if it is no real day (31 February) or is ambiguous."""

    start: int
    end: int
    form: Form
    days: Days | None


_Reader = Callable[[dict[str, str], date, bool], Days | None]
_RULES: list[tuple[re.Pattern[str], Form, _Reader]] = []


def mentions(text: str, today: date, *, ahead: bool = False) -> list[Mention]:
    """Find the time expressions of `text`, in order. "On Friday" is the last Friday, or with `ahead` the next."""
    text = text.translate(_DIGITS)
    matches = [(match, form, read) for pattern, form, read in _RULES for match in pattern.finditer(text)]
    found: list[Mention] = []
    for match, form, read in sorted(matches, key=lambda item: (item[0].start(), -item[0].end())):
        parts = {name: part.lower() for name, part in match.groupdict().items() if part}
        if (found and match.start() < found[-1].end) or _is_another_word(match, parts):
            continue
        days = None
        with suppress(ValueError, OverflowError):
            days = read(parts, today, ahead)
        fixed_by: Form = "dated" if "year" in parts else "relative" if parts.keys() & {"step", "year_step"} else form
        found.append(Mention(match.start(), match.end(), fixed_by, days))
    return found


def length(parts: dict[str, str]) -> timedelta:
    """Convert the groups of a `LENGTH` match to whole days, rounded up. Hours and minutes count as none."""
    amount, unit = parts.get("n") or parts.get("ja_n") or "1", _unit(parts)
    return timedelta(days=_number(amount) * unit // (2 if amount == "半" else 1))


def _is_another_word(match: re.Match[str], parts: dict[str, str]) -> bool:
    """Whether this is "may" the verb, "June" the person or "2000" the amount."""
    led_in = _LEADS_IN.search(match.string, max(0, match.start() - 12), match.start())
    if parts.keys() == {"year"}:
        return match[0].isascii() and not led_in
    if parts.get("month") in ("may", "march") and match["month"].islower() and "year" not in parts:
        after = match.string[match.end() : match.end() + 9]
        if re.match(r" (?:be|have|not|need|seem|help|take|want|also|well|sound|work)\b", after):
            return True
    return parts.keys() == {"month"} and parts["month"] in ("march", "april", "may", "june", "august") and not led_in


def _rule(form: Form, *patterns: str) -> Callable[[_Reader], _Reader]:
    """Register the decorated function as the one that turns a match of `patterns` into days."""

    def register(read: _Reader) -> _Reader:
        _RULES.extend((re.compile(pattern, re.IGNORECASE | re.ASCII), form, read) for pattern in patterns)
        return read

    return register


@_rule(
    "cyclic",
    r"\b(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)(?!\d)",
    rf"\b(?P<day>\d\d?)(?:st|nd|rd|th)?(?: of)? {_SHORT_MONTH}{_YEAR}",
    rf"\b{_SHORT_MONTH} (?:the )?(?P<day>\d\d?)(?:st|nd|rd|th)?\b{_YEAR}",
    rf"\b{_SHORT_MONTH}(?:,| of)? (?P<year>\d{{4,6}})\b",
    rf"\b(?:{_WHICH} )?(?P<month>{MONTH})\b(?!'s)",
    rf"\b(?P<month>{MONTH})(?: of)? (?P<year_step>last|this|next) year\b",
    rf"{_JA_YEAR}(?P<month>{_JA_NUMBER})月(?:(?P<day>{_JA_NUMBER})日(?!間))?",
    r"(?<![\d/])(?P<month>\d\d?)/(?P<day>\d\d?)(?=まで|から|[には])",
)
def _calendar(parts: dict[str, str], today: date, ahead: bool) -> Days | None:
    name = parts["month"]
    month = _number(name) if name[0].isnumeric() else [each[:3].lower() for each in MONTHS].index(name[:3]) + 1
    if not 1 <= month <= 12:
        return None

    def in_year(year: int) -> Days:
        return _day(date(year, month, _number(parts["day"]))) if "day" in parts else _months(year, month)

    if "year" in parts:
        return in_year(int(parts["year"]))
    if "year_step" in parts:
        return in_year(today.year + _step(parts["year_step"]))
    candidates = []
    for year in range(today.year - 8, today.year + 9):  # leap days can be eight years apart
        with suppress(ValueError):
            candidates.append(in_year(year))
    return _nearest(candidates, parts, today, ahead)


@_rule(
    "cyclic",
    r"\b(?P<first>\d\d?)[/.](?P<second>\d\d?)[/.](?P<year>\d{4})\b",
    r"(?:(?<=til )|(?<=till ))(?P<first>\d\d?)/(?P<second>\d\d?)(?:/\d\d)?\b",
)
def _numeric(parts: dict[str, str], today: date, ahead: bool) -> Days | None:
    """14/3 and 3/14 are both 14 March, but 4/3 is ambiguous."""
    month, day = sorted((int(parts["first"]), int(parts["second"])))
    return _calendar(parts | {"month": str(month), "day": str(day)}, today, ahead) if day > 12 or day == month else None


@_rule(
    "dated",
    r"\b(?P<year>(?:19|20)\d\d)\b(?![,.]\d| ?(?:%|[a-z]+(?<![iau])s\b))",
    r"(?<!\d)(?P<year>\d{4})年(?![間前後])",
)
def _year(parts: dict[str, str], today: date, ahead: bool) -> Days:
    return _months(int(parts["year"]), 1, 12)


@_rule(
    "cyclic",
    r"\bthe (?P<day>\d\d?)(?:st|nd|rd|th)\b(?! (?!and|at|to|for|so|but|when|in)[a-z])",
    rf"(?:(?P<step>再来|[先今来])月の?)?(?<!あと)(?P<day>{_JA_NUMBER})日(?=まで|から|は|に(?![\d一二三]))",
)
def _day_of_month(parts: dict[str, str], today: date, ahead: bool) -> Days | None:
    candidates = []
    for step in [_step(parts["step"])] if "step" in parts else range(-2, 3):
        with suppress(ValueError):
            candidates.append(_day(_months(today.year, today.month + step)[0].replace(day=_number(parts["day"]))))
    return next(iter(candidates), None) if "step" in parts else _nearest(candidates, parts, today, ahead)


@_rule("relative", "(?P<name>(?<![a-z])(?:" + "|".join(_NAMED_DAYS.values()) + ")(?![a-z]))")
def _named_day(parts: dict[str, str], today: date, ahead: bool) -> Days:
    offset = next(n for n, names in _NAMED_DAYS.items() if re.match(names, parts["name"] + "、"))
    return _day(today + timedelta(days=offset))


@_rule(
    "cyclic",
    rf"\b(?:{_WHICH} )?(?P<weekday>{WEEKDAY})\b",
    rf"\b(?:{_WHICH} |(?<=until )|(?<=till ))(?P<weekday>mon|tues?|wed|thu(?:rs?)?|fri|sat|sun)\b",
    r"(?:(?P<step>この前|前|次|今度|この)の?)?(?P<weekday>[月火水木金土日])曜日?",
)
def _weekday(parts: dict[str, str], today: date, ahead: bool) -> Days | None:
    this_week = _week(today, 0)[0] + timedelta(days=_weekday_number(parts["weekday"]))
    return _nearest((_day(this_week + timedelta(weeks=n)) for n in (-1, 0, 1)), parts, today, ahead)


@_rule(
    "relative",
    rf"\b(?P<weekday>{WEEKDAY}),?(?: of)? {_WHICH} week\b",
    rf"\b{_WHICH} week,?(?: on)? (?P<weekday>{WEEKDAY})\b",
    r"(?P<step>先々|再来|[先今来])週の?(?P<weekday>[月火水木金土日])曜日?",
)
def _weekday_of_week(parts: dict[str, str], today: date, ahead: bool) -> Days:
    return _day(_week(today, _step(parts["step"]))[0] + timedelta(days=_weekday_number(parts["weekday"])))


@_rule(
    "relative",
    rf"\b{_WHICH} (?P<unit>weekend|week|month|quarter|semester|term|year)\b(?! of\b)",
    r"\b(?:(?:end|rest|remainder) of|for|through|over|until|till) the (?:long |whole )?(?P<unit>day|night|weekend"
    r"|week|month|semester"
    r"|term|year)\b",
    r"\ball (?P<unit>day|week|month)\b",
    r"\b(?P<unit>week|month|year) (?P<twice>after|before) (?P<step>next|last)\b",
    r"(?P<step>先々|再来|一昨|[先昨去今来])(?P<unit>週末|週|月|年度|年|学期|期)",
    r"(?P<unit>[月年])[末内]",
)
def _calendar_unit(parts: dict[str, str], today: date, ahead: bool) -> Days:
    step = _step(parts.get("step", "")) * (2 if "twice" in parts else 1)
    match parts["unit"]:
        case "day" | "night":
            return _day(today)
        case "week" | "週":
            return _week(today, step)
        case "weekend" | "週末":
            monday = _week(today, step)[1]
            return monday - timedelta(days=2), monday
        case "month" | "月":
            return _months(today.year, today.month + step)
        case "year" | "年":
            return _months(today.year + step, 1, 12)
        case "年度":
            return _months(today.year + step - (today.month < 4), 4, 12)
        case "quarter":
            return _months(today.year, today.month - (today.month - 1) % 3 + 3 * step, 3)
        case _:  # Terms differ from school to school; none is longer than half a year.
            return _months(today.year, today.month + 6 * step, 6)


@_rule(
    "cyclic",
    rf"\b(?:{_WHICH}|the|(?<=until )|(?<=till )|(?<=in )) ?(?P<season>spring|summer|autumn|fall|winter)\b{_YEAR}",
    r"(?:(?P<step>この|今年の|去年の|[今来昨])|(?=.(?:まで|の間|休み)))(?P<season>[春夏秋冬])(?:休み)?",
)
def _season(parts: dict[str, str], today: date, ahead: bool) -> Days | None:
    """Seasons are the northern hemisphere's."""
    month = _SEASONS[parts["season"]]
    if "year" in parts:
        return _months(int(parts["year"]), month, 3)
    return _nearest((_months(today.year + n, month, 3) for n in range(-2, 2)), parts, today, ahead)


@_rule(
    "relative", rf"{LENGTH}(?: ago\b|前)", rf"{LENGTH}(?P<later> from (?:now|today)\b|後)", rf"\b(?P<later>in) {LENGTH}"
)
def _offset(parts: dict[str, str], today: date, ahead: bool) -> Days:
    sign, unit = 1 if "later" in parts else -1, _unit(parts)
    day = today + sign * length(parts)
    amount = parts.get("n") or parts["ja_n"]
    if re.search("few|couple|several|[数半]", amount):
        slack = length(parts) // 2
        return day - slack, day + slack + timedelta(days=1)
    if unit == _UNITS["year"]:
        return _months(today.year + sign * _number(amount), 1, 12)
    if unit == _UNITS["month"]:
        return _months(today.year, today.month + sign * _number(amount))
    return _week(day, 0) if unit > 1 else _day(day)


@_rule(
    "relative",
    rf"(?:\b(?:last|past) |過去|ここ){LENGTH}",
    rf"(?P<later>\b(?:next|coming) |今後|向こう){LENGTH}",
    r"\b(?P<later>next|coming) (?P<unit>hour|fortnight)\b",
)
def _stretch(parts: dict[str, str], today: date, ahead: bool) -> Days:
    tomorrow = today + timedelta(days=1)
    return (today, tomorrow + length(parts)) if "later" in parts else (today - length(parts), tomorrow)


def _nearest(candidates: Iterable[Days], parts: dict[str, str], today: date, ahead: bool) -> Days | None:
    word = parts.get("step", "")
    if _step(word) < 0 or word.endswith(("前", "去年の")):
        return max((days for days in candidates if days[1] <= today), default=None)
    if _step(word) > 0 or word in ("次", "今度"):
        return min((days for days in candidates if days[0] > today), default=None)
    if ahead or word.endswith("coming"):
        return min((days for days in candidates if days[1] > today), default=None)
    if word:  # "this Friday" is whichever is closest
        return min(candidates, key=lambda days: max(days[0] - today, today - days[1]), default=None)
    return max((days for days in candidates if days[0] <= today), default=None)


def _step(word: str) -> int:
    return _STEPS.get(word.removeprefix("this "), 0)


def _unit(parts: dict[str, str]) -> int:
    return _UNITS[(parts.get("unit") or parts["ja_unit"].lstrip("かヶケカヵ箇")[0]).lower()]


def _number(word: str) -> int:
    word = word.lower().removeprefix("a ").removesuffix(" of")
    if word.isdecimal():
        return int(word)
    if word.isascii() or word in _AMOUNTS:
        return sum(_AMOUNTS[part] for part in re.split("[ -]", word))
    tens, ten, ones = word.rpartition("十")
    digit = " 一二三四五六七八九".index
    return (10 * (digit(tens) or 1) if ten else 0) + digit(ones)


def _weekday_number(name: str) -> int:
    return [day[:3] for day in WEEKDAY.split("|")].index(name[:3]) if name.isascii() else "月火水木金土日".index(name)


def _day(day: date) -> Days:
    return day, day + timedelta(days=1)


def _week(day: date, step: int) -> Days:
    monday = day + timedelta(days=7 * step - day.weekday())
    return monday, monday + timedelta(weeks=1)


def _months(year: int, month: int, count: int = 1) -> Days:
    first, after = (date(year + (m - 1) // 12, (m - 1) % 12 + 1, 1) for m in (month, month + count))
    return first, after
