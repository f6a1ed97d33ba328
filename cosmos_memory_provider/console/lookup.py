"""Finding memories by id and by kind, with nothing but the bank's public, paged listing."""

import asyncio
from collections.abc import AsyncIterator

from ..bank import MemoryBank
from ..models import Memory, MemoryStatus

_LARGEST_PAGE = 1000


async def find(bank: MemoryBank, user_id: str, memory_id: str) -> Memory | None:
    """Find a memory of any status. The bank has no read by id, so list the one before it, then the next."""
    if not memory_id:
        return None
    older = await bank.memories(user_id, status=None, after=memory_id, newest_first=True, limit=1)
    found = await bank.memories(user_id, status=None, after=older[0].id if older else None, limit=1)
    return next((memory for memory in found if memory.id == memory_id), None)


async def earlier_versions(bank: MemoryBank, user_id: str, memory: Memory, *, most: int) -> list[Memory]:
    """Return the memories that `memory` replaced, directly or not, latest first."""
    versions: list[Memory] = []
    seen, wanted = {memory.id}, list(memory.replaces)
    while wanted := [id for id in dict.fromkeys(wanted) if id not in seen][: most - len(versions)]:
        seen.update(wanted)
        found = [each for each in await asyncio.gather(*(find(bank, user_id, id) for id in wanted)) if each]
        versions += found
        wanted = [id for each in found for id in each.replaces]
    return sorted(versions, key=lambda each: (each.at, each.id), reverse=True)


async def select(
    bank: MemoryBank,
    user_id: str,
    *,
    status: MemoryStatus | None,
    kind: str | None,
    after: str | None,
    newest_first: bool,
    page: int,
) -> AsyncIterator[Memory]:
    """Yield the memories of one kind, or of all. Kinds are not indexed, so it filters ever larger pages."""
    while True:
        page = min(page, _LARGEST_PAGE)
        memories = await bank.memories(user_id, status=status, limit=page, after=after, newest_first=newest_first)
        for memory in memories:
            if kind in (None, memory.kind):
                yield memory
        if len(memories) < page:
            return
        after, page = memories[-1].id, page * 4
