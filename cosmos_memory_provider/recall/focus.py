"""One provider's narrower view of a block: fewer items, fewer kinds, a heading of its own."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from ..models import Recall
from ..storage.records import MemoryRecord
from ..text.framing import OPENING
from .block import Present, pack
from .candidates import Candidate
from .subjects import Timeline


@dataclass(frozen=True, slots=True)
class Focus:
    """The default narrows nothing.

    Attributes:
        most: How many items to show, best match first, beside standing instructions and pinned memories. No subject's
            record is shown then.
        kinds: Show memories of these kinds alone. Excerpts and summaries mix all kinds, so they are left out.
        heading: Stands above the items, inside the frame and the budget.
    """

    most: int | None = None
    kinds: Collection[str] | None = None
    heading: str = ""

    def pack(
        self,
        profile: Sequence[Candidate],
        timelines: Sequence[Timeline],
        ranked: Sequence[Candidate],
        budget: int,
        present: Present,
    ) -> Recall:
        timelines = [replace(timeline, lines=list(filter(self._wants, timeline.lines))) for timeline in timelines]
        profile, ranked = list(filter(self._wants, profile)), list(filter(self._wants, ranked))
        if self.most is not None:
            profile, ranked = list(filter(_is_standing, profile)), [*ranked, *profile]
        heading = f"\n{self.heading}" if self.heading else ""
        recall = pack(profile, timelines, ranked, budget - len(heading), present, most=self.most)
        return replace(recall, text=recall.text.replace(OPENING, OPENING + heading, 1))

    def _wants(self, candidate: Candidate) -> bool:
        return self.kinds is None or (
            isinstance(candidate.record, MemoryRecord) and candidate.record.kind in self.kinds
        )


def _is_standing(candidate: Candidate) -> bool:
    return isinstance(memory := candidate.record, MemoryRecord) and (memory.pinned or memory.kind == "procedural")


EVERYTHING = Focus()
