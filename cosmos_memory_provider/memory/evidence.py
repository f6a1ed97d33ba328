"""A turn as it was said, and the words in it that a proposal rests on."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from functools import cached_property
from itertools import groupby

from ..models import Turn
from ..storage.records import TurnPart
from ..text.index.terms import terms
from ..text.quotes import Quotable
from ..text.sentences import Span, clauses, overlaps, phrases

_SET_OFF = re.compile(r"(?s:```.*?(?:```|\Z))|^ *>.*", re.MULTILINE)


@dataclass(frozen=True)
class Utterance:
    """The parts of one turn, read as one text."""

    parts: Sequence[TurnPart]

    @classmethod
    def all_in(cls, parts: Sequence[TurnPart]) -> list["Utterance"]:
        return [cls(list(parts)) for _, parts in groupby(parts, lambda part: part.turn)]

    @property
    def first(self) -> TurnPart:
        return self.parts[0]

    @cached_property
    def text(self) -> str:
        return "".join(part.text for part in self.parts)

    @cached_property
    def clauses(self) -> list[Span]:
        return clauses(self.text)

    @cached_property
    def quotable(self) -> Quotable:
        return Quotable(self.text)

    @cached_property
    def held(self) -> list[Span]:
        """What the screen held back when the turn was recorded."""
        return [(at + m.start, at + m.end) for at, part in self._offsets() for m in part.marks if m.memory is None]

    @property
    def local_time(self) -> datetime:
        return self.first.at.astimezone(timezone(timedelta(minutes=self.first.utc_offset)))

    @cached_property
    def turn(self) -> Turn:
        return Turn(self.first.role, self.text, at=self.local_time, author=self.first.author, id=self.first.turn)

    def clauses_over(self, span: Span) -> list[Span]:
        first = bisect_right(self.clauses, span[0], key=lambda clause: clause[1])
        return self.clauses[first : bisect_left(self.clauses, span[1], key=lambda clause: clause[0])]

    def locate(self, span: Span) -> Iterator[tuple[str, Span]]:
        """Split `span` into spans of the parts, each with its part's id."""
        for at, part in self._offsets():
            if overlaps(span, (at, at + len(part.text))):
                yield part.id, (max(span[0] - at, 0), min(span[1] - at, len(part.text)))

    def _offsets(self) -> Iterator[tuple[int, TurnPart]]:
        at = 0
        for part in self.parts:
            yield at, part
            at += len(part.text)


@dataclass(frozen=True, slots=True)
class Evidence:
    """The clauses of one turn that a proposal rests on, and the turn `before` it."""

    utterance: Utterance
    spans: list[Span]
    quote: str
    before: Utterance | None = None

    @classmethod
    def find(cls, claim: str, quote: str, said: Utterance, before: Utterance | None) -> "Evidence | None":
        span = said.quotable.find(quote)
        spans = _carrying(claim, said.text, said.clauses_over(span)) if span else []
        return cls(said, spans, _quoted(said.text, span, spans), before) if span and spans else None

    @property
    def turns(self) -> list[Turn]:
        return [said.turn for said in (self.before, self.utterance) if said]

    @property
    def is_set_off(self) -> bool:
        """Whether the writer has marked it as someone else's, with a code fence or as a quoted line."""
        return any(overlaps(match.span(), self.spans[0]) for match in _SET_OFF.finditer(self.utterance.text))

    @property
    def words(self) -> str:
        return " ".join(self.utterance.text[start:end] for start, end in self.spans)

    @property
    def is_held(self) -> bool:
        """Whether the quote has any part of what the screen held. The rest of its clause does not count."""
        at = self.utterance.text.find(self.quote, self.spans[0][0])
        return any(overlaps((at, at + len(self.quote)), held) for held in self.utterance.held)

    def narrowed(self, claim: str) -> "Evidence":
        """Keep only the phrases that carry `claim`, so that what was said in the same breath outlives it."""
        text, (start, _) = self.utterance.text, self.spans[0]
        at = text.find(self.quote, start)
        pieces = [piece for span in self.spans for piece in phrases(text, span)]
        spans = _carrying(claim, text, [piece for piece in pieces if overlaps(piece, (at, at + len(self.quote)))])
        if spans == pieces or not spans:
            return self
        return replace(self, spans=spans, quote=_quoted(text, (at, at + len(self.quote)), spans).rstrip(",，、"))


def _carrying(claim: str, text: str, pieces: Sequence[Span]) -> list[Span]:
    """The fewest `pieces` of `text` that hold what it has of the terms of `claim`, or all if it has none."""
    missing = set(terms(claim))
    held = {piece: missing.intersection(terms(text[slice(*piece)])) for piece in pieces}
    chosen = []
    while gains := {piece: len(gain) for piece in pieces if (gain := held[piece] & missing)}:
        chosen.append(best := max(gains, key=lambda piece: gains[piece]))
        missing -= held[best]
    return sorted(chosen or pieces)


def _quoted(text: str, quote: Span, spans: Sequence[Span]) -> str:
    return text[max(quote[0], spans[0][0]) : min(quote[1], spans[-1][1])]
