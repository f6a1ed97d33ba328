"""Finds the secrets that are known by their shape: a vendor's key, a password in a URL, a card number."""

import re
from collections.abc import Iterator

from .._util.word_lists import any_of
from ..text.sentences import Span
from . import secret_words as words
from .secret_words import LISTS, names_a_variable

_VENDOR_KEY = rf"(?<![\w-])((?:{any_of(LISTS['vendor_keys'])}))"
_SHAPES = [re.compile(pattern, re.ASCII) for pattern in (_VENDOR_KEY, *LISTS["shapes"])]

_NUMBERS = re.compile(r"(?<![\w-])\d++(?:(?:[ .ー-]| - |  )\d++)*(?!\w|-\w)", re.ASCII)
_ISSUED = re.compile(any_of(LISTS["card_numbers"]))
_CARD = re.compile(r"\b(?:card|visa|mastercard|amex)\b|カード|クレカ", re.IGNORECASE)
_EXPIRY_AND_CODE = re.compile(
    r"[\s,|]{1,4}(?:exp\w{0,5}[.:]? ?)?[01]?\d ?[/|-] ?(?:20)?\d\d[\s,|]{1,4}(\d{3,4})(?![\w/%]|[.,:-]\d)",
    re.IGNORECASE,
)
_OTHER_NUMBER = re.compile(
    rf"(?:\b(?:{any_of(LISTS['other_numbers'])})\b(?! (?:with|on|using|it|to)\b)"
    rf"|(?:{any_of(LISTS['other_numbers_ja'])})(?:番号|ID))"
    r"(?:(?!card|カード|visa|amex)[^\d.。,、\n]){0,16}$|\+$",
    re.IGNORECASE,
)


def by_shape(text: str) -> Iterator[Span]:
    for shape in _SHAPES:
        for match in shape.finditer(text):
            if not words.PLACEHOLDER.match(text, match.start(1)) and not names_a_variable(match[1]):
                yield match.span(1)
    yield from _card_numbers(text)


def _card_numbers(text: str) -> Iterator[Span]:
    for run in _NUMBERS.finditer(text):
        if len(run[0]) < 13 or _OTHER_NUMBER.search(text, max(0, run.start() - 40), run.start()):
            continue
        groups = list(re.compile("[0-9]+").finditer(text, *run.span()))
        named = _CARD.search(text, max(0, run.start() - 40), run.start()) is not None
        # An expiry date, a security code or another card may follow in the same run of digits.
        while card := next((groups[:n] for n in range(1, 6) if _is_card([g[0] for g in groups[:n]], named)), None):
            yield card[0].start(), card[-1].end()
            if (code := _EXPIRY_AND_CODE.match(text, card[-1].end())) and not words.UNIT.match(text, code.end()):
                yield code.span(1)
            del groups[: len(card)]


def _is_card(groups: list[str], named: bool) -> bool:
    """Sixteen digits that are `named` as a card count even with a typo, which would be easy to undo."""
    digits = "".join(groups)
    if not _ISSUED.fullmatch(digits) or any(len(group) < 4 for group in groups[:-1]):
        return False
    luhn = sum(sum(divmod(int(digit) * (1 + place % 2), 10)) for place, digit in enumerate(reversed(digits)))
    return luhn % 10 == 0 or (named and len(digits) == 16)
