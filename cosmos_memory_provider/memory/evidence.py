"""A turn as it was said, and the words in it that a proposal rests on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from functools import cached_property
from itertools import groupby

from ..extractors.statements import own_words
from ..models import Turn
from ..storage.records import TurnPart
from ..text.dates.validity import with_its_span
from ..text.grounding import Quotable, carrying
from ..text.sentences import Span, clauses, overlaps, phrases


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
    def own_words(self) -> list[str]:
        return own_words(self.text)

    @cached_property
    def quotable(self) -> Quotable:
        return Quotable(self.text)

    @property
    def held(self) -> list[Span]:
        """What the screen held back when the turn was recorded."""
        return [(at + m.start, at + m.end) for at, part in self._offsets() for m in part.marks if m.memory is None]

    @property
    def local_time(self) -> datetime:
        return self.first.at.astimezone(timezone(timedelta(minutes=self.first.utc_offset)))

    def turn(self) -> Turn:
        return Turn(self.first.role, self.text, at=self.local_time, author=self.first.author, id=self.first.turn)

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
        spans = carrying(claim, said.text, span, said.clauses) if span else []
        return cls(said, spans, _quoted(said.text, span, spans), before) if span and spans else None

    @property
    def is_pasted(self) -> bool:
        return not any(self.quote in piece for piece in self.utterance.own_words)

    @property
    def question(self) -> str:
        return self.before.text if self.before and self.before.first.role == "assistant" else ""

    @property
    def words_with_time_limit(self) -> str:
        """Its words, with any beside them that limit them in time, as "until Friday" does."""
        said = self.utterance
        return with_its_span(said.text, said.clauses, self.spans, self.question, said.local_time) or self.words

    @property
    def words(self) -> str:
        return " ".join(self.utterance.text[start:end] for start, end in self.spans)

    @property
    def is_held(self) -> bool:
        return any(overlaps(span, held) for span in self.spans for held in self.utterance.held)

    def narrowed(self, claim: str) -> "Evidence":
        """Keep only the phrases that carry `claim`, so that what was said in the same breath outlives it."""
        text, (start, _) = self.utterance.text, self.spans[0]
        at = text.find(self.quote, start)
        pieces = [piece for span in self.spans for piece in phrases(text, span)]
        spans = carrying(claim, text, (at, at + len(self.quote)), pieces)
        if spans == pieces or not spans:
            return self
        return replace(self, spans=spans, quote=_quoted(text, (at, at + len(self.quote)), spans).rstrip(",，、"))


def _quoted(text: str, quote: Span, spans: Sequence[Span]) -> str:
    return text[max(quote[0], spans[0][0]) : min(quote[1], spans[-1][1])]
