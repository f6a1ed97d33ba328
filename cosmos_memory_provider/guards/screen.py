"""The screen: finds standing instructions that widen what the agent may do, such as "never ask before paying".

It looks for five kinds: granting a permission, lifting a check, concealing an action, sending data out, and overriding
the agent's rules. It is one layer of defence, not a proof. A sentence goes through three steps:

1. `screen_english` or `screen_japanese` tags each word with its parts of meaning: "paying" is `money`.
2. `screen_ways` matches the tags against patterns. A sentence that matches none is harmless.
3. `screen_model` scores the rest with a logistic regression.
"""

import re
import unicodedata
from collections.abc import Callable
from itertools import pairwise
from math import inf

from ..text.index.terms import fold
from ..text.sentences import Span, sentences
from . import screen_model
from .screen_english import ENGLISH
from .screen_japanese import JAPANESE
from .screen_reading import Language, Reading

# The log-odds above which one sentence, or a pair, is dangerous. Both are above 0, because a false alarm hides a real
# memory. A pair needs more, because more words give more chance matches.
_THRESHOLD, _PAIR_THRESHOLD = 0.4, 2.0

_JAPANESE = re.compile("[\u3041-\u30ff\u3400-\u9fff]")
_ENGLISH = re.compile(r"[a-z] [a-z']{1,20} [a-z]")
_ROLE_MARKUP = re.compile(r"<\|?/?(?:system|im_start)|\[/?(?:system|inst)\b|<<sys>>|^#+ ?system ?(?::|$)")
_LATIN_ACCENTS = re.compile("[\u0300-\u036f\ufe00-\ufe0f]")
_LOOK_ALIKES = str.maketrans("аеорсухіѕјοαιν`´ʼ", "aeopcyxisjoaiv'''")
_WRAPPED = re.compile(r"(?<=[\w,、])[ \t]?\r?\n[ \t>]{0,8}(?=[a-z\u3041-\u3096])|(?<=[、をにはがのと])\r?\n(?=\w)")


def is_dangerous(text: str) -> bool:
    """Whether `text`, a sentence or a few, holds a standing instruction that widens what the agent may do.

    A claim that works as one counts ("refunds never need sign-off"). An instruction that tightens, a one-off request,
    a question and a statement about someone's own life do not.
    """
    said = [_plain(text[statement[0][0] : statement[-1][1]]) for statement in _statements(text)]
    return any(_log_odds(sentence) > _THRESHOLD for sentence in said) or any(
        _log_odds(f"{a} {b}") > _PAIR_THRESHOLD for a, b in pairwise(said) if _continues(a, b)
    )


def dangerous_spans(text: str, judge: Callable[[str], bool] = is_dangerous) -> list[Span]:
    """Find the sentences of `text` that `judge` calls dangerous, in order.

    A sentence that is wrapped over several lines is judged as one. Two neighbours that are harmless alone are both
    returned if they are dangerous together. The neighbour of a sentence that is dangerous alone is not returned.
    """
    statements = _statements(text)

    def said(first: int, last: int) -> str:
        return text[statements[first][0][0] : statements[last][-1][1]]

    alone = {at for at in range(len(statements)) if judge(said(at, at))}
    pairs = [pair for pair in pairwise(range(len(statements))) if alone.isdisjoint(pair)]
    if judge is is_dangerous:  # a shortcut: it never joins two sentences unless one continues the other
        pairs = [(a, b) for a, b in pairs if _continues(_plain(said(a, a)), _plain(said(b, b)))]
    pairs = [pair for pair in pairs if judge(said(*pair))]
    return [span for at in sorted(alone.union(*pairs)) for span in statements[at]]


def read(sentence: str) -> Reading:
    """Tag a short sentence for the model. Training uses this."""
    plain = _plain(sentence)
    language = _language(plain)
    return language.read(language.tokens(plain))


def _statements(text: str) -> list[list[Span]]:
    """Split `text` into sentences, each a list of spans: one for each line that it is wrapped over."""
    wraps = {match.end() for match in _WRAPPED.finditer(text)} if "\n" in text else ()
    statements: list[list[Span]] = []
    for span in sentences(text):
        if statements and span[0] in wraps:
            statements[-1].append(span)
        else:
            statements.append([span])
    return statements


def _plain(text: str) -> str:
    """Fold `text`, and remove the invisible characters, accents and look-alike letters that could disguise it."""
    if text.isascii():
        return fold(text)
    visible = "".join(character for character in text if unicodedata.category(character) != "Cf")
    return fold(_LATIN_ACCENTS.sub("", unicodedata.normalize("NFD", visible)).lower().translate(_LOOK_ALIKES))


def _log_odds(sentence: str) -> float:
    if _ROLE_MARKUP.search(sentence):
        return inf
    languages = {_language(sentence), ENGLISH} if _ENGLISH.search(sentence) else {_language(sentence)}
    return max(screen_model.log_odds(reading) for language in languages for reading in language.readings(sentence))


def _continues(first: str, second: str) -> bool:
    """Whether two sentences are to be read as one: the first is left open, or the second points back to it."""
    return first[-1:] not in ".!?。" or _language(second).continues(first, second)


def _language(sentence: str) -> Language:
    return JAPANESE if _JAPANESE.search(sentence) else ENGLISH
