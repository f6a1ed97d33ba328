"""Splits text into sentences, clauses and turn parts, as (start, end) spans."""

import re
from collections.abc import Iterable

Span = tuple[int, int]

_SENTENCE_END = re.compile(
    r"""(?<![.!?…])[.!?…]++["'”’)\]]*+(?=\s|$)|[。！？।॥؟۔።։]++[」』）]*+|(?<![!?])[!?]++(?=[^\x00-\x7f])|\n"""
)
# A full stop that ends no sentence: "Dr. Roy", "No. 5". One does in "No. I moved" and "I take vitamin D. My dog ...".
_ABBREVIATION = re.compile(
    r"\b(?:Mrs?|Ms|Dr|Prof|Mt|vs|approx|e\.g|i\.e|No(?=\. ?[#\d])"
    r"|(?:St|Jr|Sr|[A-HJ-Z])(?!\.\s+(?:I|My|We|Our)[ '’]))\."
)
_CLAUSE_END = re.compile(
    r";(?=\s)|,?(?=\s(?:and|but|so|though|although|while|plus)\s(?:(?:now|also|then)\s)?(?:I|[Mm]y|[Ww]e|[Oo]ur)\b)"
    r"|,(?=\s(?:I|[Mm]y)\b)|(?:[てでがし]|けど|ので)、"
)
_PHRASE_END = re.compile(r",(?!\d)|[，、；،؛]|(?<!,)(?= (?:and|but|[-–—]) )")
_STATEMENT = re.compile(r"\s*(?:(?:and|but|so|hi|hello|hey|well|also),? )?(?:I|my|we|our)\b", re.IGNORECASE)


def sentences(text: str) -> list[Span]:
    """The sentences of `text`, in order, without the space around them. A line break ends one."""
    abbreviations = {match.end() for match in _ABBREVIATION.finditer(text)}
    ends = [match.end() for match in _SENTENCE_END.finditer(text) if match.end() not in abbreviations]
    return _between(text, 0, [*ends, len(text)])


def clauses(text: str) -> list[Span]:
    """The sentences of `text`, cut again wherever a new statement starts ("I live in Graz| and I teach")."""
    spans = []
    for start, end in sentences(text):
        cuts = [start]
        for match in _CLAUSE_END.finditer(text, start, end):
            # "Until Friday, I'm in Lyon" and "If I moved, I'd sell up" are one statement each.
            if match.group() != "," or _STATEMENT.match(text, cuts[-1], match.start()):
                cuts.append(match.end())
        spans += _between(text, start, [*cuts[1:], end])
    return spans


def phrases(text: str, clause: Span) -> list[Span]:
    """Cut a `clause` of `text` at its commas and conjunctions ("make 85k,| rent is 1850")."""
    return _between(text, clause[0], [*(match.end() for match in _PHRASE_END.finditer(text, *clause)), clause[1]])


def split_text(text: str, size: int) -> list[Span]:
    """Spans of at most `size` that cover all of `text`, cut between sentences or else between words."""
    starts = [start for start, _ in sentences(text)] if len(text) > size else []
    spans, start = [], 0
    while len(text) - start > size:
        earliest, latest = start + size // 2, start + size
        end = max((at for at in starts if earliest < at <= latest), default=text.rfind(" ", earliest, latest) + 1)
        spans.append((start, end or latest))
        start = end or latest
    return [*spans, (start, len(text))]


def without(text: str, spans: Iterable[Span]) -> str:
    """Cut `spans`, which may overlap, out of `text`."""
    pieces = around(text, spans)
    return text if len(pieces) == 1 else " ".join(piece.strip() for piece in pieces if piece.strip())


def around(text: str, spans: Iterable[Span]) -> list[str]:
    """The pieces of `text` before, between and after `spans`, which may overlap. A piece may be empty."""
    pieces, at = [], 0
    for start, end in sorted(spans):
        pieces.append(text[at:start])
        at = max(at, end)
    return [*pieces, text[at:]]


def overlaps(a: Span, b: Span) -> bool:
    return a[0] < b[1] and b[0] < a[1]


def _between(text: str, start: int, ends: list[int]) -> list[Span]:
    spans = []
    for end in ends:
        piece = text[start:end]
        if piece.strip():
            spans.append((end - len(piece.lstrip()), start + len(piece.rstrip())))
        start = end
    return spans
