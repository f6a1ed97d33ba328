"""Reading a user's or a space's records for a person, so hidden ones too. None of it reaches a model."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from ..bank import MemoryBank, engine_of
from ..models import Owner
from ..storage.records import MemoryRecord, Record
from ..storage.visibility import VisibleRecords

R = TypeVar("R", bound=Record)


async def records(bank: MemoryBank, owner: Owner) -> VisibleRecords:
    engine = engine_of(bank)
    return await engine.transactions.visible(engine.db.user(owner))


async def exists(bank: MemoryBank, owner: Owner) -> bool:
    engine = engine_of(bank)
    await engine.transactions.catch_up(engine.db.user(owner))  # a lagging replica would not know a new user
    return bool((await records(bank, owner)).head.user_id)


async def find(bank: MemoryBank, owner: Owner, kind: type[R], item_id: str) -> R | None:
    return next(iter(await (await records(bank, owner)).read(kind, [item_id])), None)


async def memories(visible: VisibleRecords, ids: Iterable[str | None]) -> dict[str, MemoryRecord]:
    """Return those of `ids` that are memories, by id."""
    return {each.id: each for each in await visible.read(MemoryRecord, list(set(filter(None, ids))))}


async def earlier_versions(visible: VisibleRecords, memory: MemoryRecord, most: int) -> Sequence[MemoryRecord]:
    """Return the memories that `memory` replaced, directly or not, latest first."""
    versions: list[MemoryRecord] = []
    seen, wanted = {memory.id}, list(memory.replaces)
    while wanted := [id for id in dict.fromkeys(wanted) if id not in seen][: most - len(versions)]:
        seen.update(wanted)
        # A quarantined correction names the memory that it would replace, which is still current.
        found = [each for each in await visible.read(MemoryRecord, wanted) if each.status != "active"]
        versions += found
        wanted = [id for each in found for id in each.replaces]
    return sorted(versions, key=lambda each: (each.at, each.id), reverse=True)
