"""Decides whether a statement is true only for a while, and until when. English and Japanese only.

"I'm in Lyon until Friday" ends on Friday. A time does not end a statement if it is a start ("from today"), recurs
("every Friday"), dates a lasting change ("I retire in June"), or is already past.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from ..._util import word_lists
from ..index.pinned_dates import unpinned
from ..index.terms import fold
from ..index.words import content, read, subject
from ..sentences import Span, sentences
from .periods import LENGTH, WEEKDAY, Mention, length, mentions
from .tense import tense

VAGUE = timedelta(days=30)
"""How long "for now", "temporarily" or "until my leg heals" is taken to last."""

_LISTS = word_lists.patterns("text/dates/validity.toml")
_DAY = timedelta(days=1)
_SEASON = timedelta(days=92)
_LONGEST = 2000
_NEW_STATEMENT = re.compile(
    r"[;。]|[.!] (?=\D)|,? (?:and|but|so|because|though|although|as) (?=(?:now )?(?:i|my|we|our|please)\b)|, "
    r"(?:so|but) "
)

# Whether an action is finished, under way or a habit.
_JA_PERFECT = re.compile(
    r"[てで](?:い?ます|い?る|おります|い?ません|い?ない)|(?<!こと)にな[りる]|経[ちつ]|続け|以上|経験|歴"
)
_ONGOING = re.compile(
    r"(?:'m|'re|'s|\bam|\bis|\bare|^)(?: ?(?:not|just|only|currently|still) )? ?"
    rf"(?:{_LISTS['under_way']})\b|'ll\b|\b(?:will|won't|plans? to)\b|{_LISTS['plan']}"
)
_HABIT = re.compile(_LISTS["habit"])

# Whether a time is the statement's start, its end or its length, or has no bearing on how long it lasts.
_FOREVER = re.compile(_LISTS["forever"])
_CHANGE = re.compile(_LISTS["change"])
_YEARLY = re.compile(
    r"\b(?:birthday|anniversary|name day)(?! party| dinner)|\b(?:born|favou?rite)\b|誕生日(?!会)|記念日|生まれ"
)
_ARRANGED = re.compile(rf"(?<!used to )\b(?:{_LISTS['arranging_verb']})ed\b|{_LISTS['arranged']}")
_STARTS = re.compile(r"\b(?:from|since|as of|starting|beginning|effective|after)(?: on| in| from)? $")
_JA_STARTS = re.compile("から|以降|以来|より|付|を?もって|で(?:退|辞|やめ|卒)|を機に")
_UNTIL = re.compile(
    r"\b(?:until|till?|through|thru|up to)(?: (?:the|at least|about|end|start|of|early|late|mid))*[ -]$"
    r"|\bfrom .{1,30} to $|\b(?:until|till) (?:[a-z']+ ){2,7}(?:(?:on|in) |(?=next|tomorrow))$"
)
_JA_UNTIL = re.compile("(?:の?[末頃朝夜]|ごろ|[上中下]旬)?(?:まで|いっぱい|中は|限定|限り)")
_JA_EVER_SINCE = re.compile("(?:(?:ころ|頃|昔|時代|とき|生まれて)から|以来)、?$")
_DURATION = re.compile(
    r"(?P<lead>\bfor (?:(?:about|around|just|only|roughly|up to|at least|another|half) )*"
    r"(?:an? (?=\w+-(?:day|night|week|month)\b(?!-)))?"
    r"|\b(?:(?:on|doing|taking|started|starting|through|into|(?:middle|\d|one|two|three) of) (?:an?|my|our)"
    r"|spending|trying|doing|taking|another) |あと|これから)?"
    rf"{LENGTH}(?P<trail> (?:now|already|ago|old|to go|left)\b|[前後目生]|だけ|限定|の予定|の間)?",
    re.ASCII,
)

# Words that make a statement temporary without naming a time: "for now", "until my leg heals".
_FOR_NOW = re.compile(_LISTS["for_now"])
_THIS_ONCE = re.compile(_LISTS["this_once"])
_THIS_TASK = re.compile(r"\bthis (?:trip|visit|stay|sprint|season)\b")
_OPEN_BOUND = re.compile(
    r"\b(?:until|till|while|during)\b(?! \d| (?:noon|midnight|late|recently|now)\b)|[るうくすむぶ]まで|[るいの]"
    r"(?:間|あいだ)(?:は|だけ)|中(?:は|だけ)"
)
_UNTIL_AN_EVENT = re.compile(
    r"(?:'m|'re|'s|'ve|\b(?:am|is|are|have|has))\b.* (?:until|till)\b(?! \d| (?:late|recently|now)\b)"
    r"|^(?:until|till) (?!\d|recently|now).*(?:'m|'re|'ll|\b(?:am|is|are|have|can't))\b"
    r"|(?:[^\d時]日|明け|開け|試験|本番|大会|出産|退院|納期|締め?切り?|[るうくすむぶ])まで(?!に).*"
    r"(?:[てで]い?(?:ます|る)|中(?:です)?)[よね]?$|の間だけ"
)
_DAILY_EVENT = re.compile(_LISTS["daily_event"])
_WHAT_IS_LEFT = re.compile(
    r"\b(?:rest|remainder) of (?:the|this|my|our) (?:(?P<hours>morning|afternoon|evening|shift|flight|meeting)"
    r"|quarter|season|sprint|trip|stay|visit|holidays?|break|project|contract|course|pregnancy|tour)\b"
    r"|\b(?:for|over|during) the next (?:\w+ ){1,2}\w+s\b"
)
_RESOLVES = re.compile(_LISTS["resolves"])
_PASSING = re.compile(
    rf"(?:'m|'re|\bam|\bis|\bare|^) ?(?:currently |just )?(?:{_LISTS['passing_state']})\b"
    rf"|\b(?:have|has|got) (?:{_LISTS['passing_illness']})\b(?! \w+(?:gy|ion))|{_LISTS['passing_ja']}"
)
_JUST_NOW = re.compile(r"\b(?:right now|at the moment|just now)\b|(?:^|[は、])(?:今|いま)(?![後年月週日まか度])")
_SETTLED = re.compile(r"\b(?:liv|work|stud|learn|teach|employ|own|my \w+ is)|住んで|働いて")
_CLOCK_BOUND = re.compile(r"\b(?:until|till) (?:\d|noon|midnight)|\d時半?まで")

# Exceptions and special cases of the rules above.
_ASKS = re.compile(r"^(?!(?:can|could|would|will) you\b)(?!.*(?:くれ|もらえ|いただけ)).*\?$")
_ONLY = re.compile(r"\b(?:just|only) (?:for|this|today)|\bfor (?:the|this|today)|だけ")
_WEEKLY = re.compile(rf"{WEEKDAY}|.曜")
_EVERY_PERIOD = re.compile(r"(?:every|each) (?:year|month)|毎[年月]")
_UNANCHORED = re.compile(r"(?:end|rest|for|through|over|all|in) |[月年]末")
_STATE = re.compile(r"'m\b|'ve\b|\b(?:am|have|need|can't|cannot|must|stay|leave|go|fly|just|only|tomorrow|next)\b")
_SOMETIME_SOON = re.compile(
    r"\bwhile (?:i'm|i am|we're) (?:in|on|visiting|staying)\b(?! the| an?)|ゴールデンウィーク|連休|お盆|正月|"
    r"(?:週末|午[前後]).*(?:予定|つもり|預かって|泊ま|留守に)"
)
_RECURRING_SPELL = re.compile("a (?:while|bit)|lent|ramadan|christmas|easter|holiday|break|term|しばらく|休み")
_ROUTINE = re.compile(r"\b(?:office|at work|working|school|open|available)\b")
_ABSENCE = re.compile(r"\b(?:holiday|vacation|away|trip|leave)\b|出張|旅行|入院|帰省")

# A time span that stands in a neighbouring clause, or in the question before.
# "Until tomorrow!" is a goodbye, so an afterthought must say that it limits something.
_AFTERTHOUGHT = re.compile(
    r"(?:(?:but|well|though|that['’]s|it['’]s)\W+)*"
    r"(?:temporarily|(?:just|only) (?:(?:until|till|through|for) )?(?:(?:the|this|next|a|few|couple|end|of) )*"
    r"\w+(?: \d\w*| \w+s)?)(?:,? though)?\W*"
    r"|(?:でも|ただし)?、?[^はが]{1,12}(?:まで|だけ|限定)(?:です|だ|の予定です)(?:が|けど|ね|よ)?\W*",
    re.IGNORECASE,
)
# "I'm in Osaka" ends with a journey that is mentioned beside it. "I live in Osaka" does not.
_PLACE = r"(?:the )?(?-i:[A-Z][^\W\dA-Z])"
_WHEREABOUTS = re.compile(
    r"(?:\b(?:i|we)(?:['’]m|['’]re| am| are)|(?:['’]ll| will|going to) be) (?:(?:currently|just|over|here) )?"
    rf"(?:staying|visiting|in|at) (?:in |at )?{_PLACE}|[にへ](?:い[まる]|おり|滞在|泊ま|行[きく]|来て)",
    re.IGNORECASE,
)
_ELSEWHERE = re.compile(rf"\b(?:to|in|at|visit\w*) {_PLACE}|[^\W\u3041-\u3096][にへ](?:出張|旅行|帰省|行)")
_JOURNEY = re.compile(_LISTS["journey"], re.IGNORECASE)
_ASKS_ONLY_WHERE = re.compile(
    r"(?:(?:and|so),? )?(?:where|which (?:city|town|country|hotel)) (?:are|will) you(?:(?! and | or | so )[^,])*"
    r"|[^、]*(?:どこ|どちら)[にへで][^、]*",
    re.IGNORECASE,
)
_FEW_WORDS = 3


@dataclass(frozen=True, slots=True)
class _Statement:
    """One folded statement, with its times and tense. `tense` is None for the present and the future."""

    text: str
    today: date
    times: list[Mention]
    tense: str | None
    habit: bool
    ongoing: bool

    def words(self, when: Mention) -> str:
        return self.text[when.start : when.end]

    def starts_at(self, when: Mention) -> bool:
        return bool(_STARTS.search(self.text, 0, when.start) or _JA_STARTS.match(self.text, when.end))

    def runs_until(self, when: Mention) -> bool:
        if _JA_EVER_SINCE.search(self.text, 0, when.start):
            return False
        return bool(
            _UNTIL.search(self.text, 0, when.start)
            or _JA_UNTIL.match(self.text, when.end)
            or self.words(when).startswith(("until", "till"))
        )

    def still_holds(self) -> bool:
        """Whether it speaks of now or later, as "I've booked a room" does in spite of its tense."""
        long_ago = any(when.days and when.days[1] <= self.today - VAGUE for when in self.times)
        return self.tense is None or bool(_ARRANGED.search(self.text) and not long_ago)


def ends_at(sentence: str, said_at: datetime) -> datetime | None:
    """When `sentence` stops being true, or None if it lasts or tells of the past.

    The answer is generous and always after `said_at`: midnight at the end of the span that is named, or `VAGUE`
    later if the span has no date. Of several statements, the one that ends last counts.
    """
    today = said_at.date()
    with suppress(OverflowError):
        parts = _NEW_STATEMENT.split(fold(unpinned(sentence)[:_LONGEST]))
        if ends := [end for part in parts if not _ASKS.match(part) for end in _ends(part.strip(), today)]:
            return datetime.combine(max(*ends, today + _DAY), time(), said_at.tzinfo)
    return None


def with_its_span(
    text: str, clauses: Sequence[Span], spans: Sequence[Span], question: str, said_at: datetime
) -> str | None:
    """Join some `spans` among the `clauses` of `text` to the neighbouring clause or `question` that says when they end.

    "I'm in Osaka. Just until Friday." gives "I'm in Osaka, Just until Friday." Returns None if the clauses have an end
    of their own, or if nothing beside them gives one.
    """
    start, end = spans[0][0], spans[-1][1]
    words = text[start:end]
    if ends_at(words, said_at):
        return None
    before = next((text[slice(*span)] for span in reversed(clauses) if span[1] <= start), "")
    after = next((text[slice(*span)] for span in clauses if span[0] >= end), "")
    readings = [_joined(words, after)] if _AFTERTHOUGHT.fullmatch(after) and not tense(fold(words)) else []
    if is_somewhere := _WHEREABOUTS.search(words):
        readings += [_joined(before, words)] if _is_the_same_journey(before) else []
        readings += [_joined(words, after)] if _is_the_same_journey(after) else []
    if is_somewhere or (subject(read(words)) is None and len(content(read(words))) <= _FEW_WORDS):
        readings.append(_as_an_answer(words, question, said_at))
    return next((reading for reading in readings if ends_at(reading, said_at)), None)


def _ends(text: str, today: date) -> list[date]:
    times = mentions(text, today, ahead=True)
    said = _Statement(text, today, times, tense(text), bool(_HABIT.search(text)), bool(_ONGOING.search(text)))
    if stated := [*_deadlines(said), *_durations(said)]:
        return stated
    if _FOREVER.search(text) or any(when.form == "cyclic" and said.runs_until(when) for when in times):
        return []
    if periods := list(_periods(said)):
        return periods
    lasts = _unstated_length(said)
    return [today + _DAY + lasts] if lasts else []


def _deadlines(said: _Statement) -> Iterator[date]:
    """Yield the end dates that are stated outright, as in "until Friday"."""
    start = max((when.days[0] for when in said.times if when.days and said.starts_at(when)), default=said.today)
    for when in filter(said.runs_until, said.times):
        if when.form == "cyclic" and (_recurs(said, when) or (said.tense == "past" and not said.still_holds())):
            continue
        if when.days is None:
            yield said.today + VAGUE
        elif when.form == "cyclic" and _WEEKLY.match(said.words(when)) and when.days[0] <= start:
            yield when.days[1] + timedelta(weeks=1)  # "from next Monday until Friday", or "until Friday" on a Friday
        elif when.days[1] > said.today + (_DAY if said.tense == "past" else timedelta()):
            yield when.days[1]


def _recurs(said: _Statement, until: Mention) -> bool:
    """Whether `until` ends something that repeats, as in "I work Monday through Friday"."""
    words = said.words(until)
    closes_a_range = until is not said.times[0] and said.times[0].form == "cyclic"
    if said.habit:
        return closes_a_range or bool(_WEEKLY.match(words) or _EVERY_PERIOD.search(said.text))
    is_routine = not said.ongoing or bool(_ROUTINE.search(said.text) and not re.search("out of|'ll|will", said.text))
    return closes_a_range and is_routine and not re.search(r"\d(?!\d?月)", words)


def _durations(said: _Statement) -> Iterator[date]:
    """Yield the end dates of lengths such as "for two weeks", counted from the latest day on which they may begin."""
    if said.habit:
        return
    start = max([said.today, *(when.days[1] - _DAY for when in said.times if when.days and not said.runs_until(when))])
    for match in _DURATION.finditer(said.text):
        if any(when.start < match.end("unit" if match["n"] else "ja_unit") <= when.end for when in said.times):
            continue
        just_begun = said.text.startswith("started a", match.start()) and any(
            when.days and when.days[0] <= said.today < when.days[1] for when in said.times
        )
        if (said.still_holds() or just_begun) and _is_still_to_run(said, match):
            yield start + _DAY + length(match.groupdict(""))


def _is_still_to_run(said: _Statement, duration: re.Match[str]) -> bool:
    lead, trail = duration["lead"], (duration["trail"] or "").strip()
    if trail in ("now", "already", "ago", "old", "前", "後", "目", "生"):
        return False
    if trail or lead in ("あと", "これから") or re.search("more|another", duration[0]):
        return True
    if not length(duration.groupdict("")):  # "I meditate for an hour" is a habit
        return bool(lead or duration["ja_n"]) and said.ongoing
    if duration["n"]:  # "I keep receipts for seven years" is a rule
        return bool(lead) and (
            said.ongoing or bool(said.tense or _STATE.search(said.text)) or not said.text.startswith("i ")
        )
    is_a_rate = re.match(r"[\d一二三四五六七八九に]", said.text[duration.end() :])  # 一日8時間
    return not is_a_rate and (not _JA_PERFECT.search(said.text) or bool(_PASSING.search(said.text)))


def _periods(said: _Statement) -> Iterator[date]:
    """Yield the end dates of the periods that the statement is set in: "next week", "on Friday"."""
    if _YEARLY.search(said.text) or (_CHANGE.search(said.text) and not _ONLY.search(said.text)):
        return
    for when in said.times:
        if not when.days or when.days[1] <= said.today:
            continue
        if not said.starts_at(when):
            if _is_set_in(said, when, *when.days):
                yield when.days[1]
        elif _ABSENCE.search(said.text) and not (said.tense or said.habit or len(said.times) > 1):
            yield when.days[1] + VAGUE  # a trip that starts on Monday ends some day too


def _is_set_in(said: _Statement, when: Mention, first: date, after: date) -> bool:
    words = said.words(when)
    if words.startswith(("last", "past", "過去", "ここ")):
        return False
    if said.tense and first <= said.today:
        # A past event has no end, but a state holds until its period ends: "I've been ill this week".
        is_a_state = said.tense == "perfect" and "been" in said.text and (after - first).days <= 31
        return when.form == "relative" and (is_a_state or bool(_ONLY.search(said.text) and said.still_holds()))
    if when.form != "cyclic":
        return not (said.habit and _UNANCHORED.match(words))
    # With no more than "in April" or "on Friday", a plain present tense tells of every April or Friday.
    is_one_date = after - first == _DAY and re.search(r"\d.*[ /-]|[a-z]{3,}(?<!the) \d|月\d", words)
    is_limited = re.search(r"\bfor $", said.text[: when.start])
    return said.still_holds() and not said.habit and bool(said.ongoing or is_one_date or is_limited)


def _unstated_length(said: _Statement) -> timedelta | None:
    """Guess how long a statement lasts if it is temporary but names no time, as with "for now"."""
    text = said.text
    if not said.still_holds():
        return None
    if _THIS_ONCE.search(text):
        return _DAY
    if (left := _WHAT_IS_LEFT.search(text)) and (not said.habit or "next" in left[0]):
        return _DAY if left["hours"] else _SEASON
    if _FOR_NOW.search(text) or _THIS_TASK.search(text):
        return None if said.habit and _RECURRING_SPELL.search(text) else VAGUE
    if said.habit or said.tense:
        return None
    if (bound := _OPEN_BOUND.search(text)) and (_RESOLVES.search(text) or _ONGOING.search(text, 0, bound.start())):
        return VAGUE
    if _UNTIL_AN_EVENT.search(text) and not _DAILY_EVENT.search(text):
        return VAGUE
    if _CLOCK_BOUND.search(text) and said.ongoing:
        return _DAY
    just_now = _JUST_NOW.search(text) and not _SETTLED.search(text) and (text.isascii() or said.ongoing)
    return VAGUE if just_now or _PASSING.search(text) or _SOMETIME_SOON.search(text) else None


def _is_the_same_journey(clause: str) -> bool:
    return bool(_JOURNEY.search(clause)) and not _ELSEWHERE.search(clause)


def _joined(first: str, second: str) -> str:
    return (", " if second[:1].isascii() else "、").join(filter(None, [first.rstrip(".!。,、"), second]))


def _as_an_answer(words: str, question: str, said_at: datetime) -> str:
    """Add the question's time to its answer: "Where are you next week?" turns "Osaka" into "Osaka next week"."""
    asked = _ASKS_ONLY_WHERE.fullmatch(question, *(sentences(question) or [(0, 0)])[-1])
    if not asked:
        return words
    when = " ".join(asked[0][each.start : each.end] for each in mentions(asked[0], said_at.date(), ahead=True))
    return f"{words.rstrip('.!')} {when}." if when.isascii() else f"{when}は{words}"
