"""What a message asks of recall, as far as its words show. These rules only rank: a wrong guess loses nothing."""

import re
from collections.abc import Sequence

from .._util import word_lists
from ..storage.records.subjects import roots
from ..storage.sentence_vectors import is_question
from ..text.index.terms import GRAMMAR, STOP_WORDS, encode, fold, terms

_LISTS = word_lists.load("recall/intent.toml")
_FILLER = frozenset(terms(_LISTS["filler"]))
FILLER = roots(_LISTS["filler"]) | GRAMMAR
_PATTERNS = {name: re.compile(pattern) for name, pattern in _LISTS["patterns"].items()}
_FIRST_PERSON = re.compile(r"\b(?:i|my|our)\b")
_NAME = re.compile(r"(?<=\w )[A-Z]\w+")
# How much of a subject one character names, in scripts that have no spaces or short words. Pronouns name none.
_CHARACTERS = {
    re.compile("(?![你我他她它们那这哪个呢吗吧的了会是好么怎什一多再说些])[\u30a1-\u30fa\u3400-\u9fff]"): 0.6,
    re.compile("[\uac00-\ud7af]"): 0.25,
    re.compile("[\u0e00-\u0e7f]"): 0.12,
}
_SPACED_WORD = re.compile(r"[^\W\d\u0e00-\u0e7f\u3000-\ud7af]+")
_A_SUBJECT = 2.5
_LONGEST_FOLLOW_UP, _LONGEST_LIST = 200, 400
_MOST_LISTED, _LONGEST_ITEM = 6, 80
_COLON = re.compile(r":(?![!-~])|：")
_BETWEEN_ITEMS = re.compile(r"[,;](?!\d)|[，、；،؛\n]| (?:and|or|und|oder|et|ou|y|e|и|или) ")


def subject_terms(text: str) -> set[str]:
    """The terms of `text` that are more than politeness or a request to go on."""
    return set(terms(text)) - _FILLER


def follows_up(text: str, last_exchange: Sequence[str] = ()) -> bool:
    """Whether `text` names too little that is new to have a subject of its own."""
    folded = fold(text)
    if len(text) > _LONGEST_FOLLOW_UP or _PATTERNS["new_subject"].search(folded) or asks_for_latest(text):
        return False
    new, words = _new_terms(text, last_exchange), _SPACED_WORD.findall(folded)
    if all(map(str.isascii, filter(str.isalpha, text))) and 3 * sum(word in STOP_WORDS for word in words) >= len(words):
        return len(new) <= (3 if _PATTERNS["points_back"].search(folded) else 0 if _FIRST_PERSON.search(folded) else 1)
    # With no list of its language's small words, the longer a word is, the more it names.
    named = sum(min(max(len(word) - 3, 0) / 5, 1.2) for word in words if new.intersection(terms(word)))
    named += 1.5 * sum(bool(new.intersection(terms(name))) for name in _NAME.findall(text))
    unspaced = _PATTERNS["unspaced_filler"].sub("", folded)
    named += sum(weight * len(script.findall(unspaced)) for script, weight in _CHARACTERS.items())
    return named < _A_SUBJECT


def asked_about(text: str, last_exchange: Sequence[str]) -> frozenset[str]:
    """The index terms that a question brings in, without those so short that they may be grammar."""
    if not is_question(text.strip()) or _PATTERNS["points_back"].search(fold(text)):
        return frozenset()
    new = _new_terms(text, last_exchange)
    return frozenset(encode(term) for term in new if len(term) > 3 or not _SPACED_WORD.match(term))


def _new_terms(text: str, last_exchange: Sequence[str]) -> set[str]:
    return subject_terms(text) - set(terms("\n".join(message[:4000] for message in last_exchange)))


def listed(text: str) -> list[str]:
    """The things that a short message lists, after a colon or when it asks for their order."""
    *before, rest = _COLON.split(text, maxsplit=1)
    if len(text) > _LONGEST_LIST or not ((is_ordered := _PATTERNS["order"].search(fold(text))) or before):
        return []
    pieces = dict.fromkeys(piece.strip() for piece in _BETWEEN_ITEMS.split(rest))
    parts = [part for part in pieces if subject_terms(_PATTERNS["order"].sub("", fold(part)))]
    is_list = (2 if is_ordered else 3) <= len(parts) <= _MOST_LISTED and max(map(len, parts)) <= _LONGEST_ITEM
    return parts if is_list else []


def lead_in(text: str) -> str:
    """The words before a list, if they may be the message's subject: "Write to my landlord: short, polite, firm"."""
    return "" if asks_for_overview(text) or _PATTERNS["order"].search(fold(text)) else _COLON.split(text)[0]


def asks_for_overview(text: str) -> bool:
    return len(text) <= _LONGEST_LIST and bool(_PATTERNS["overview"].search(fold(text)))


def admits_a_mistake(text: str) -> bool:
    return bool(_PATTERNS["mistake"].search(fold(text)))


def asks_about_the_assistant(text: str) -> bool:
    return bool(_PATTERNS["about_the_assistant"].search(fold(text)))


def asks_about_the_past(text: str) -> bool:
    folded = fold(text[-300:])
    return bool(_PATTERNS["asks"].search(folded) and _PATTERNS["past"].search(folded))


def asks_for_latest(text: str) -> bool:
    return bool(_PATTERNS["leave_off"].search(fold(text)))


def asks_only_for_latest(text: str) -> bool:
    """True for "Where did we leave off?", and False if it goes on "… with the kitchen?"."""
    return not subject_terms(_PATTERNS["leave_off"].sub(" ", fold(text))) - set(terms("time remind"))
