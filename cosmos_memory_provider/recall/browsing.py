"""Memory as lists, for whoever looks through it: a subject's record, the subjects, and a search's distinct matches."""

import asyncio
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime, tzinfo

from ..storage.records import MemoryRecord, TurnPart
from ..storage.subjects import filed_under
from ..storage.visibility import VisibleRecords
from ..stores.protocol import Where
from ..text.index.terms import terms
from ..text.sentences import sentences, without
from .block import Present, pack
from .candidates import Candidate
from .excerpts import tells_nothing
from .past import with_history
from .relevance import A_FEW_LINES, RELATED


async def dated_record(
    visible: VisibleRecords, subject_id: str | None = None, is_wanted: Callable[[datetime], bool] = lambda _: True
) -> list[Candidate]:
    """Read the memories of one subject, or all, with their history and oldest first. `is_wanted` tests when said."""
    where = filed_under([subject_id]) if subject_id else Where([MemoryRecord.type])
    stored = [memory async for memory in visible.db.walk(MemoryRecord, visible.partition, where, page=1000)]
    lines = await asyncio.to_thread(with_history, stored, visible)
    said = (line for line in lines if any(map(is_wanted, (line.record.at, *getattr(line.record, "said_before", ())))))
    return sorted(said, key=lambda line: (line.said_order, line.record.id))


def distinct_matches(ranked: Sequence[Candidate], timezone: tzinfo | None) -> list[Candidate]:
    """The first few of `ranked` and any other that is about the query, with no fact given twice."""
    matches = [
        line
        for place, line in enumerate(ranked)
        if place < A_FEW_LINES
        or line.match
        or line.meaning >= RELATED
        or line.score > ranked[0].score / 2
        or line.successor
    ]
    memories = {line.record.id: set(terms(line.text)) for line in matches if isinstance(line.record, MemoryRecord)}
    trimmed = {line.record.id: _beyond(line, memories) for line in matches}
    telling = [line for line in trimmed.values() if line.match or not tells_nothing(line)]
    block = pack([], [], [replace(line, successor=None) for line in telling], sys.maxsize, Present(timezone=timezone))
    return [trimmed[hit.id] for hit in block.hits]


def _beyond(line: Candidate, memories: dict[str, set[str]]) -> Candidate:
    """`line` without its sentences that restate one of `memories`. A user's must also be where that one was said."""
    if isinstance(line.record, MemoryRecord):
        return line
    if isinstance(line.record, TurnPart) and line.record.role == "user":
        memories = {id: said for id, said in memories.items() if any(mark.memory == id for mark in line.record.marks)}

    def restates(said: set[str]) -> bool:
        return any(
            2 * len(said & known) > len(known) and len(said - known) <= max(2, len(known) / 2)
            for known in memories.values()
        )

    copies = [span for span in sentences(line.text) if restates(set(terms(line.text[slice(*span)])))]
    return replace(line, text=without(line.text, copies))
