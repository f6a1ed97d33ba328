"""The words by which a statement is known in other texts: its distinctive terms, its very words, and exact values.

Nothing here reads grammar or meaning, so it is the same in every language.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import islice, pairwise
from typing import Self

from pydantic import BaseModel

from .._util import word_lists
from .dates.reading import without_dates
from .index.terms import GRAMMAR, fold, split_terms
from .sentences import Span, clauses, phrases, sentences

_LISTS = word_lists.load("text/signatures.toml")
_BREAK = re.compile(f"[\u3041-\u3096{_LISTS['breaks']}]+")
_NAME = re.compile(r"(?<=\w )[A-Z]\w+")
_SYMBOL = re.compile(r"(?<=[A-Za-z])(?:\+\+?|#)(?![\w+])")
_STREET = "street|st|road|rd|avenue|ave|lane|drive|way|boulevard|blvd|court|place|square|close|terrace|quay|row"
_ADDRESS = re.compile(
    r"(?<![\w.+-])[\w.+-]{1,64}@[\w.-]{1,80}\w"
    rf"|\b\d{{1,5}}[A-Za-z]?,? (?:[A-Z][\w']{{1,30}} ){{1,3}}(?=(?i:{_STREET})\b)"
    r"|(?i:\b\d{1,5} \w{3,30} (?=street|road|avenue|lane)|\b\d{1,5},? rue(?: \w{1,30}){1,3}"
    r"|\b(?:calle|avenida|rua|via|улица)(?: [^\W\d]{1,30}){1,4},? \d{1,4}"
    r"|\b\w{2,30}(?:straat|stra(?:ss|ß)e|gasse|weg|laan|katu|gatan?|veien) \d{1,4})"
    r"|[\u3400-\u9fff]{2}\d{1,4}(?:丁目|-|号)\d{0,3}"
)
_DIGITS = re.compile(r"(?<!\d)(?!(?:19|20)\d\d[-/.]\d)\d(?:[ ()-]{0,2}\d){6,}")
_CODE = re.compile(
    r"```.*?(?:```|\Z)|`(?![^\W\d_]+`)[^`\n]{1,300}`|^(?: {4}|\t)(?![-*\d])[^\n]*", re.DOTALL | re.MULTILINE
)
_LITERAL = re.compile(r"""("[^"\n]{1,200}"|'[^'\n]{1,200}')|\S""")
_PUNCTUATION = " .,;:!…-–—。、，；！।،"
_MOST_PHRASES, _MOST_THEIRS, _PHONE_DIGITS, _FEW = 6, 40, 9, 8
_MUCH = 1 / 3


def _keys(text: str, *, every: bool = False) -> set[str]:
    def cut(run: str) -> list[str]:
        if every:
            return [*run, *map("".join, pairwise(run))]
        return [key for word in _BREAK.split(run) if word for key in list(map("".join, pairwise(word))) or [word]]

    # C++ is not C#. A term's start stands for it, as "allergy" must find "allergic", and only English is stemmed.
    spelled = _SYMBOL.sub(lambda symbol: symbol[0].replace("+", "plus").replace("#", "sharp"), text)
    found = [term.removeprefix("ال") for term in split_terms(spelled, cut) if term not in GRAMMAR]
    found += (digits for term in found[:] if not term.isalpha() for digits in re.findall(r"\d{4,}", term))
    return {term[: 6 if term.isascii() else 5] if term.isalpha() else term for term in found}


_GENERIC, _UNTIL = _keys(_LISTS["generic"]), _keys("until till")


def specific(text: str) -> set[str]:
    """The terms of `text` that may tell it from other texts."""
    keys = _keys(text) - (_GENERIC - _keys(" ".join(_NAME.findall(text))))
    return {key for key in keys if not (key.isascii() and len(key) < (3 if key.isdigit() else 2))}


def held(text: str) -> set[str]:
    """Every term that `text` holds. Where words have no spaces, that is every character and every pair."""
    return _keys(text, every=True)


def prose(text: str, *, with_strings: bool = False) -> str:
    """`text` with spaces in place of its code."""
    return _CODE.sub(
        lambda code: _LITERAL.sub(lambda m: m[1] if with_strings and m[1] else " " * len(m[0]), code[0]), text
    )


def values(text: str) -> set[str]:
    """The addresses and long numbers in `text`. A number is known by its end, as a phone's may lose its country."""
    numbers = ("".join(filter(str.isdigit, number))[-_PHONE_DIGITS:] for number in _DIGITS.findall(text))
    return {
        *(fold(address.replace(",", "")) for address in _ADDRESS.findall(text)),
        *(n for n in numbers if n[-3:] != "000"),
    }


def _wordings(text: str, sentence: Span) -> Iterator[tuple[str, Span]]:
    """Each stretch of a `sentence` that punctuation sets apart, in a form that compares word for word."""
    start, end = sentence
    pieces = [piece for a, b in clauses(text[start:end]) for piece in phrases(text, (start + a, start + b))]
    for at, (first, _) in enumerate(pieces):
        yield from ((_wording(text[first:last]), (first, last)) for _, last in pieces[at : at + _MOST_PHRASES])


def _wording(text: str) -> str:
    return fold(text).strip(_PUNCTUATION).removeprefix("and ").removeprefix("but ").removeprefix("so ")


class Survivors:
    """The texts that stay. What any of them holds is not distinctive."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self.holding: dict[str, list[str]] = defaultdict(list)
        for text in texts:
            for key in (*held(text), *values(text)):
                self.holding[key].append(text)


class Signature(BaseModel, frozen=True):
    """The words that identify one statement.

    Attributes:
        terms: Its distinctive terms.
        shared: Its terms that a survivor has too. `theirs` are the other terms of those survivors.
        statements: The speaker's own words for it, folded.
        values: Its addresses and long numbers.
    """

    terms: frozenset[str] = frozenset()
    shared: frozenset[str] = frozenset()
    theirs: frozenset[str] = frozenset()
    statements: frozenset[str] = frozenset()
    values: frozenset[str] = frozenset()

    @classmethod
    def of(cls, text: str, quote: str, survivors: Survivors, phrase: str = "", *, is_survivor: bool = False) -> Self:
        """`quote` is the words that `text` was made from, if it was, and `phrase` those with what was around them.

        With `is_survivor`, `text` is itself one of the `survivors`, which does not make its terms shared.
        """
        # A model dates what it writes, and that date was never said.
        own = specific(without_dates(text) if quote else text) | specific(quote)
        holders = {key: survivors.holding.get(key, [])[:_MOST_THEIRS] for key in own}
        shared = {key for key, texts in holders.items() if texts and not (is_survivor and texts == [text])}
        others = {other for key in shared for other in holders[key]}
        spoken = phrase or quote or text  # a model's "Has diabetes." would also fit the user's mother
        said = [spoken[slice(*span)] for span in sentences(spoken)]
        # A short answer, such as "My daughter.", states nothing alone. Nor does a question.
        whole = (words for words in said if len(_keys(words)) > 1 or _keys(words) >= _keys(text))
        return cls(
            terms=frozenset(own - shared),
            shared=frozenset(shared),
            theirs=frozenset(islice(sorted({key for other in others for key in specific(other)} - own), _MOST_THEIRS)),
            statements=frozenset(_wording(words) for words in whole if words[-1] not in "?？؟") - {""},
            values=frozenset(values(f"{text}\n{quote}") - survivors.holding.keys()),
        )

    def less(self, terms: set[str]) -> Self:
        return self.model_copy(update={"terms": self.terms - terms})

    def is_answered_by(self, terms: set[str]) -> bool:
        """Whether a clause of the direct reply, which holds `terms`, is about it and not about a survivor."""
        return bool(self.terms & terms or (self.shared & terms and not self.theirs & terms))


def old_value(text: str, successor: str, survivors: Survivors, *, is_correction: bool) -> frozenset[str]:
    """The names and numbers that only `text` has, or else its own terms, if they are much of it or were swapped.

    A correction that brings a new name may repeat the old one, as in "Braga, not Porto".
    """
    named, shared = _named(text), survivors.holding.keys()
    renames = is_correction and _named(successor) - named
    repeated = {key for key in named if renames and survivors.holding.get(key) == [successor]}
    words = specific(without_dates(text)) - named
    rest = words - shared
    is_value = len(rest) >= _MUCH * len(words) or _is_swapped(rest, text, successor)
    return frozenset((named - shared) or repeated or (rest if is_value else ()))


def _is_swapped(terms: set[str], text: str, successor: str) -> bool:
    """Whether the words that lead up to one of `terms` in `text` lead up to a new word in its `successor`."""
    old, new = fold(text).split(), fold(successor).split()
    leads = {tuple(old[max(at - 2, 0) : at]) for at, word in enumerate(old) if at and _keys(word) & terms}
    places = (at for at, word in enumerate(new) if word not in old)
    return any(tuple(new[max(at - length, 0) : at]) in leads for at in places for length in (1, 2))


def topic(text: str) -> frozenset[str]:
    """The terms of a plan that say what it is, and not when."""
    return frozenset(specific(without_dates(text)) - _UNTIL)


def names(text: str) -> set[str]:
    return _keys(" ".join(_NAME.findall(without_dates(text))))


def _named(text: str) -> set[str]:
    return names(text) | _keys(" ".join(re.findall(r"\d[\w.,]*", without_dates(text))))


def copies(text: str, statements: Collection[str]) -> list[Span]:
    """Where one of `statements` stands in `text` word for word, and is not part of a longer phrase."""
    if len(statements) < _FEW and not any(words in fold(text) for words in statements):
        return []
    return [span for sentence in sentences(text) for words, span in _wordings(text, sentence) if words in statements]
