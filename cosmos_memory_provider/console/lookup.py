"""Reading one user's records for a person, so hidden ones too. None of it reaches a model."""

from collections.abc import Sequence
from typing import TypeVar

from ..bank import MemoryBank, engine_of
from ..storage.records import MemoryRecord, Record
from ..storage.visibility import VisibleRecords

R = TypeVar("R", bound=Record)


async def records(bank: MemoryBank, user_id: str) -> VisibleRecords:
    engine = engine_of(bank)
    return await engine.transactions.visible(engine.db.user(user_id))


async def exists(bank: MemoryBank, user_id: str) -> bool:
    engine = engine_of(bank)
    await engine.transactions.catch_up(engine.db.user(user_id))  # a lagging replica would not know a new user
    return bool((await records(bank, user_id)).head.user_id)


async def find(bank: MemoryBank, user_id: str, kind: type[R], item_id: str) -> R | None:
    return next(iter(await (await records(bank, user_id)).read(kind, [item_id])), None)


async def earlier_versions(visible: VisibleRecords, memory: MemoryRecord, most: int) -> Sequence[MemoryRecord]:
    """Return the memories that `memory` replaced, directly or not, latest first."""
    versions: list[MemoryRecord] = []
    seen, wanted = {memory.id}, list(memory.replaces)
    while wanted := [id for id in dict.fromkeys(wanted) if id not in seen][: most - len(versions)]:
        seen.update(wanted)
        found = await visible.read(MemoryRecord, wanted)
        versions += found
        wanted = [id for each in found for id in each.replaces]
    return sorted(versions, key=lambda each: (each.at, each.id), reverse=True)
