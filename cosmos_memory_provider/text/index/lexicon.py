"""The word lists of `lexicon.toml`, which explains each, as patterns and sets of terms for folded text."""

import re

from ..._util import word_lists
from .terms import terms

_LISTS = word_lists.load("text/index/lexicon.toml")


def _any_of(name: str) -> str:
    return word_lists.any_of(_LISTS[name])


OCCUPATION = _any_of("occupation")
JA_OCCUPATION = _any_of("occupation_ja")
NOT_A_NAME = re.compile(_any_of("not_a_name"))
NOT_A_PLACE = re.compile(rf"^(?:{_any_of('not_a_place_first_word')})\b|\b(?:{_any_of('not_a_place_any_word')})\b")
JA_NOT_A_PLACE = re.compile(_any_of("not_a_place_ja"))
COUNTRY = re.compile(_any_of("country"))
SMALL_TALK = frozenset(terms(_LISTS["small_talk"]))
SUBJECTS = {subject: frozenset(terms(words)) for subject, words in _LISTS["subjects"].items()}
