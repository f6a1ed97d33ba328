"""Summarises without a model, by picking the most informative sentences."""

import re
from collections.abc import Sequence

from .._util import word_lists
from .index.terms import terms
from .sentences import sentences

SMALL_TALK = frozenset(terms(word_lists.load("text/summary.toml")["small_talk"]))
_LEAST_TERMS = 2
_CONSIDERED = 400
_SPECIFIC = re.compile(r"(?<=[a-z,] )[A-Z][a-z]|\d|[\u30a1-\u30fa]{3}")
_PERSONAL = re.compile(r"\b(?:i|my|we|our)\b|私|僕", re.IGNORECASE)


def pick_sentences(texts: Sequence[str], limit: int = 600) -> str:
    """The most informative sentences of `texts`, whole, in order and within `limit` characters; "" if none is.

    Each pick is the one that adds most to those before it, so repeats are left out. Of equals, the later wins.
    """
    found = [text[start:end] for text in texts for start, end in sentences(text)][-_CONSIDERED:]
    left = {at: set(terms(sentence)) - SMALL_TALK for at, sentence in enumerate(found)}
    weights = [_weight(sentence) for sentence in found]
    picked: list[int] = []
    room = limit + 1  # the first sentence has no separator
    while left := {at: new for at, new in left.items() if len(new) >= _LEAST_TERMS and len(found[at]) < room}:
        best = max(left, key=lambda at: (len(left[at]) * weights[at], at))
        picked.append(best)
        room -= len(found[best]) + 1
        covered = left.pop(best)
        left = {at: new - covered for at, new in left.items()}
    # A line break keeps apart sentences that have no full stop, so that the summary can be picked from again.
    return "".join(found[at] + (" " if found[at][-1] in ".!?。" else "\n") for at in sorted(picked)).rstrip()


def _weight(sentence: str) -> float:
    weight = 1 + 0.5 * bool(_SPECIFIC.search(sentence)) + 0.5 * bool(_PERSONAL.search(sentence))
    return float(weight * (0.6 if sentence[-1] in "?？" else 1) / len(sentence) ** 0.5)
