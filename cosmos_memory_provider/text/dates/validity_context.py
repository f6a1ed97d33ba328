"""A time span that stands beside the statement that it bounds, and not in it."""

import re
from collections.abc import Sequence
from datetime import datetime

from ..index.terms import fold
from ..index.words import content, read, subject
from ..sentences import Span, clauses, sentences
from .periods import mentions
from .tense import tense
from .validity import ends_at

# "Until tomorrow!" is a goodbye, so an afterthought must say that it limits something.
_AFTERTHOUGHT = re.compile(
    r"(?:(?:but|well|though|that['’]s|it['’]s)\W+)*"
    r"(?:temporarily|(?:just|only) (?:(?:until|till|through|for) )?(?:(?:the|this|next|a|few|couple|end|of) )*"
    r"\w+(?: \d\w*| \w+s)?)(?:,? though)?\W*"
    r"|(?:でも|ただし)?、?[^はが]{1,12}(?:まで|だけ|限定)(?:です|だ|の予定です)(?:が|けど|ね|よ)?\W*",
    re.IGNORECASE,
)
# Being somewhere, unlike living there, takes its span from a journey or a question beside it.
_PLACE = r"(?:the )?(?-i:[A-Z][^\W\dA-Z])"
_WHEREABOUTS = re.compile(
    r"(?:\b(?:i|we)(?:['’]m|['’]re| am| are)|(?:['’]ll| will|going to) be) (?:(?:currently|just|over|here) )?"
    rf"(?:staying|visiting|in|at) (?:in |at )?{_PLACE}|[にへ](?:い[まる]|おり|滞在|泊ま|行[きく]|来て)",
    re.IGNORECASE,
)
_ELSEWHERE = re.compile(rf"\b(?:to|in|at|visit\w*) {_PLACE}|[^\W\u3041-\u3096][にへ](?:出張|旅行|帰省|行)")
_JOURNEY = re.compile(
    r"\b(?:travel\w*|trip|away|abroad|fly\w*|conference|holiday|vacation|visit\w*|tour\w*)\b|出張|旅行|帰省|学会|研修",
    re.IGNORECASE,
)
_ASKS_ONLY_WHERE = re.compile(
    r"(?:(?:and|so),? )?(?:where|which (?:city|town|country|hotel)) (?:are|will) you(?:(?! and | or | so )[^,])*"
    r"|[^、]*(?:どこ|どちら)[にへで][^、]*",
    re.IGNORECASE,
)
_FEW_WORDS = 3


def with_its_span(text: str, spans: Sequence[Span], question: str, said_at: datetime) -> str | None:
    """The clauses `spans` of `text` with the neighbour or the `question` that bounds them, if only that does."""
    start, end = spans[0][0], spans[-1][1]
    words = text[start:end]
    if ends_at(words, said_at):
        return None
    before = next((text[slice(*span)] for span in reversed(clauses(text)) if span[1] <= start), "")
    after = next((text[slice(*span)] for span in clauses(text) if span[0] >= end), "")
    readings = [_joined(words, after)] if _AFTERTHOUGHT.fullmatch(after) and not tense(fold(words)) else []
    if is_somewhere := _WHEREABOUTS.search(words):
        readings += [_joined(before, words)] if _is_the_same_journey(before) else []
        readings += [_joined(words, after)] if _is_the_same_journey(after) else []
    if is_somewhere or (subject(read(words)) is None and len(content(read(words))) <= _FEW_WORDS):
        readings.append(_as_an_answer(words, question, said_at))
    return next((reading for reading in readings if ends_at(reading, said_at)), None)


def _is_the_same_journey(clause: str) -> bool:
    return bool(_JOURNEY.search(clause)) and not _ELSEWHERE.search(clause)


def _joined(first: str, second: str) -> str:
    return (", " if second[:1].isascii() else "、").join(filter(None, [first.rstrip(".!。,、"), second]))


def _as_an_answer(words: str, question: str, said_at: datetime) -> str:
    """`words` with the time that was asked about: "Where are you next week?" makes "Osaka next week" of "Osaka"."""
    asked = _ASKS_ONLY_WHERE.fullmatch(question, *(sentences(question) or [(0, 0)])[-1])
    if not asked:
        return words
    time = " ".join(asked[0][each.start : each.end] for each in mentions(asked[0], said_at.date(), ahead=True))
    return f"{words.rstrip('.!')} {time}." if time.isascii() else f"{time}は{words}"
