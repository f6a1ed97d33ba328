"""Exact comparisons of text: where a quote stands in a turn, and whether two statements have the same words."""

import unicodedata
from collections.abc import Iterator

from .index.terms import fold
from .sentences import Span

_QUOTE_MARKS = dict.fromkeys(map(ord, "\"'`‘’‚‛“”„«»‹›「」『』"), "'") | dict.fromkeys(map(ord, "‐‑–—"), "-")


def wording(text: str) -> str:
    """What two statements share if one repeats the other: all but case, width, spacing and the final stop."""
    return fold(text).rstrip(" .!。।") or text


class Quotable:
    """A text that is folded once, so that many quotes can be looked up in it."""

    def __init__(self, text: str) -> None:
        pieces = list(_characters(text))
        self._text, self._folded = text, "".join(piece for piece, _ in pieces)
        self._origins = [span for piece, span in pieces for _ in piece]

    def find(self, quote: str) -> Span | None:
        """Where `quote` first occurs, whatever its case, width, spacing and enclosing punctuation."""
        wanted = "".join(piece for piece, _ in _characters(quote)).strip("'.,;:!?。、")
        if not any(character.isalnum() for character in wanted):
            return None
        origins, at = self._origins, self._folded.find(wanted)
        while at >= 0:
            after = at + len(wanted)
            start, end = origins[at][0], origins[after - 1][1]
            whole = after == len(origins) or origins[after] != origins[after - 1]  # ハ is not the start of バ
            if whole and not _inside_word(self._text, start) and not _inside_word(self._text, end):
                return start, end
            at = self._folded.find(wanted, at + 1)
        return None


def _characters(text: str) -> Iterator[tuple[str, Span]]:
    """Yield each character of `text` with its span, folded and decomposed so that ｶﾞ equals ガ. A space is empty."""
    for at, character in enumerate(text):
        folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
        yield "".join(folded.translate(_QUOTE_MARKS).split()), (at, at + 1)


def _inside_word(text: str, at: int) -> bool:
    if not 0 < at < len(text):
        return False
    pair = unicodedata.normalize("NFKC", text[at - 1 : at + 1])
    return len(pair) == 1 or all(character.isalnum() and character < "\u0530" for character in pair)
