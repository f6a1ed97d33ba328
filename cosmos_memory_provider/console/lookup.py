"""Reading a user's or a space's records for a person, so hidden ones too. None of it reaches a model."""

from collections.abc import Iterable, Sequence

from ..bank import MemoryBank, engine_of
from ..models import Owner
from ..storage.records import MemoryRecord
from ..storage.visibility import VisibleRecords


async def records(bank: MemoryBank, owner: Owner) -> VisibleRecords:
    engine = engine_of(bank)
    return await engine.transactions.visible(engine.db.user(owner))


async def exists(bank: MemoryBank, owner: Owner) -> bool:
    engine = engine_of(bank)
    await engine.transactions.catch_up(engine.db.user(owner))  # a lagging replica would not know a new user
    return bool((await records(bank, owner)).head.user_id)


async def memories(visible: VisibleRecords, ids: Iterable[str | None]) -> dict[str, MemoryRecord]:
    """Return those of `ids` that are memories, by id."""
    return {memory.id: memory for memory in await visible.read(MemoryRecord, list(set(filter(None, ids))))}


async def successors(visible: VisibleRecords, replaced: Iterable[MemoryRecord]) -> dict[str, MemoryRecord]:
    return await memories(visible, (memory.replaced_by for memory in replaced))


async def earlier_versions(visible: VisibleRecords, memory: MemoryRecord, most: int) -> Sequence[MemoryRecord]:
    """Return the memories that `memory` replaced, directly or not, latest first."""
    versions: list[MemoryRecord] = []
    seen, wanted = {memory.id}, list(memory.replaces)
    while wanted := [id for id in dict.fromkeys(wanted) if id not in seen][: most - len(versions)]:
        seen.update(wanted)
        # A quarantined correction names the memory that it would replace, which is still current.
        found = [version for version in await visible.read(MemoryRecord, wanted) if version.status != "active"]
        versions += found
        wanted = [id for version in found for id in version.replaces]
    return sorted(versions, key=lambda version: (version.at, version.id), reverse=True)
