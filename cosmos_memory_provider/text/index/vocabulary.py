"""The word lists of `vocabulary.toml`, which explains each, as sets of keys to compare with `Word.key`."""

from ..._util import word_lists
from .terms import stem

_LISTS = word_lists.load("text/index/vocabulary.toml")

SYNONYMS = {stem(word): stem(line.split()[0]) for line in _LISTS["synonyms"] for word in line.split()}


def key(word: str) -> str:
    """Return the form that a folded word is compared by: its stem, or its synonym's. "loves" gives "like"."""
    return SYNONYMS.get(root := stem(word), root)


def keys(words: str) -> frozenset[str]:
    return frozenset(map(key, words.split()))


def spellings(name: str) -> frozenset[str]:
    """Return a list's words as they are written, to compare with `Word.text`."""
    return frozenset(_LISTS[name].split())


PEOPLE = keys(_LISTS["people"])
FILLER = keys(_LISTS["filler"])
GENERIC = FILLER | keys(_LISTS["generic"])
RELATIONS = keys(_LISTS["relations"])
MONTHS = keys(_LISTS["months"])
COMMON = GENERIC | PEOPLE | MONTHS | keys(_LISTS["common"])
LOANWORDS = COMMON | keys(_LISTS["loanwords"])
VERBS = keys(_LISTS["verbs"])
RELATED = [(keys(left), keys(right)) for left, right in _LISTS["related"]]
