"""Putting a correction beside the words that it corrects, wherever a model may still read those."""

from collections.abc import Sequence

from ..storage.database import Database
from ..storage.records import MemoryRecord, thread_key
from ..storage.visibility import Visibility
from ..stores.protocol import Partition
from ..text.signatures import held
from .block import Present
from .candidates import Candidate

_MOST_VERSIONS = 5


async def corrections(
    db: Database, partition: Partition, visibility: Visibility, present: Present, lines: Sequence[Candidate]
) -> list[Candidate]:
    """What is true instead of each corrected memory that this thread or `lines` state. Only then does it read."""
    head, thread = visibility.head, thread_key(present.thread_id or "")
    ids = {id for id, threads in head.corrected.items() if thread in threads}
    ids |= {mark.memory for line in lines for mark, _ in line.past if mark.memory in head.corrected}
    if rules := [rule for rule in head.hide_rules if rule.memory in head.corrected and rule.old_value]:
        said = held("\n".join(present.texts)[-20_000:])
        ids |= {rule.memory for rule in rules if rule.old_value <= said}
    found: dict[str, Candidate] = {}
    for _ in range(_MOST_VERSIONS):
        memories = await db.read(MemoryRecord, partition, sorted(ids))
        ids = {memory.replaced_by for memory in memories if memory.replaced_by}
        for memory in memories:
            if text := visibility.text(memory):
                found[memory.id] = Candidate.of(memory, text, visibility, why=["a correction"])
    return list(found.values())
