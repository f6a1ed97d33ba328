"""What a conversation is about, carried from one run to the next as ids and scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from .candidates import Candidate, Pool
from .excerpts import excerpt

_MOST = 40


@dataclass(slots=True)
class Subject:
    """The lines of the last block, best first. Each is a list: an id, a score, and the numbers of its sentences."""

    lines: list[list[Any]] = field(default_factory=list)

    @classmethod
    def of(cls, saved: object) -> "Subject":
        """Read session state, which may come from a client and hold anything."""
        return cls([line for line in saved[:_MOST] if _is_line(line)] if isinstance(saved, list) else [])

    @property
    def ids(self) -> list[str]:
        return [line[0] for line in self.lines]

    def within(self, pool: Pool) -> Iterator[Candidate]:
        """The lines that are still visible, as this run has read them."""
        found = {each.record.id: each for each in pool.candidates}
        for id, score, *numbers in self.lines:
            if id in found:
                line = Candidate(found[id].record, found[id].text, score=score, why=["same subject"])
                yield excerpt(line, numbers)

    def becomes(self, lines: Sequence[Candidate]) -> None:
        self.lines = [[each.record.id, round(each.score, 3), *each.sentence_numbers] for each in lines[:_MOST]]


def _is_line(line: object) -> bool:
    match line:
        case [str(), float() | int(), *numbers]:
            return all(isinstance(number, int) for number in numbers)
    return False
