"""The profile: the memories that are recalled whatever the query, copied into the head."""

from collections.abc import Iterable

from ..stores.protocol import Partition, Where
from .database import Database
from .records import MemoryRecord, State
from .visibility import Visibility

PROFILE_SHARE = 0.4
_PAGE = 64
_MOST_READ = 4 * _PAGE


async def compute(
    db: Database, partition: Partition, visibility: Visibility, changed: Iterable[MemoryRecord] = ()
) -> list[MemoryRecord]:
    """Compute the profile as it will be once `changed` is stored. This reads only the memories that rank highest."""
    memories = {memory.id: memory for memory in changed}
    read = size = 0
    async for memory in db.walk(
        MemoryRecord, partition, Where(types=[MemoryRecord.type]), page=_PAGE, by="priority", descending=True
    ):
        read += 1
        size += _cost(memory) if is_current(memories.setdefault(memory.id, memory), visibility) else 0
        if size > _room(visibility) or read == _MOST_READ:
            break
    return chosen(visibility, memories.values())


def chosen(visibility: Visibility, memories: Iterable[MemoryRecord]) -> list[MemoryRecord]:
    """Choose the profile from all the memories, or from those that rank highest."""
    room, profile = _room(visibility), []
    for memory in sorted(memories, key=lambda memory: memory.priority, reverse=True):
        if memory.priority and is_current(memory.unpaused(), visibility) and _cost(memory) <= room:
            room -= _cost(memory)
            profile.append(
                memory.replace(
                    quote="",
                    metadata=None,
                    sources=(),
                    replaces=(),
                    subjects=(),
                    said_before=(),
                    thread_ids=memory.thread_ids[-1:],
                    state=State.RESTING,
                )
            )
    return profile


def is_current(memory: MemoryRecord, visibility: Visibility) -> bool:
    return memory.status_at(visibility.now) == "active" and bool(visibility.text(memory))


def _room(visibility: Visibility) -> float:
    # Twice what is shown, so that some can expire before the next change without leaving it short.
    return 2 * PROFILE_SHARE * visibility.policy.budget


def _cost(memory: MemoryRecord) -> int:
    return len(memory.text) + 30
