"""What a conversation is about, carried from one run to the next as ids and scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from .candidates import Candidate, Pool
from .excerpts import excerpt
from .relevance import is_the_users

_MOST = 40


@dataclass(slots=True)
class LastBlock:
    """The lines of the last block, best first. Each is a list: an id, a score, and the numbers of its sentences.

    Its subjects are among them, by id. `asked` holds the new index terms of this run's question. If they match other
    things that the user said, the talk has moved on.
    """

    lines: list[list[Any]] = field(default_factory=list)
    asked: frozenset[str] = frozenset()

    @classmethod
    def of(cls, saved: object, asked: frozenset[str]) -> "LastBlock":
        """Read session state, which may come from a client and hold anything."""
        return cls([line for line in saved[:_MOST] if _is_line(line)] if isinstance(saved, list) else [], asked)

    def within(self, pool: Pool) -> list[Candidate]:
        """The lines that are still visible, or none if the user is asking about something else that they once said."""
        found = {line.record.id: line for line in pool.candidates}
        kept = [
            excerpt(replace(found[id], score=score, why=["same subject"]), numbers)
            for id, score, *numbers in self.lines
            if id in found
        ]
        asked = self.asked.difference(*(line.terms for line in kept[:1]))
        stated = filter(is_the_users, pool.candidates)
        return [] if any(len(asked.intersection(line.terms)) > 1 for line in stated) else kept

    def becomes(self, subjects: Mapping[str, float], lines: Sequence[Candidate]) -> None:
        self.lines = [[id, round(score, 3)] for id, score in subjects.items()]
        self.lines += ([line.record.id, round(line.score, 3), *line.sentence_numbers] for line in lines)
        del self.lines[_MOST:]


def _is_line(line: object) -> bool:
    match line:
        case [str(), float() | int(), *numbers]:
            return all(isinstance(number, int) for number in numbers)
    return False
