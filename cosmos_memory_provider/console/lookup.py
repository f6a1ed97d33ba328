"""Reading a user's or a space's records for a person, so hidden ones too. None of it reaches a model."""

from collections.abc import Collection, Iterable, Sequence

from ..bank import MemoryBank, engine_of
from ..engine.listing import loosely
from ..models import Owner
from ..recall.block import Present, pack
from ..recall.candidates import Candidate
from ..storage.profile import is_current
from ..storage.records import MemoryRecord
from ..storage.visibility import VisibleRecords
from ..stores.protocol import Where

MOST_READ = 500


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


async def profile(visible: VisibleRecords) -> list[MemoryRecord]:
    """Return the memories that open every block, without the audit event that a recall would leave."""
    lines = [Candidate(memory, memory.text) for memory in visible.head.profile if is_current(memory, visible)]
    ids = [hit.id for hit in pack(lines, [], [], visible.policy.budget, Present()).hits]
    found = await memories(visible, ids)
    return [found[id] for id in ids if id in found]


async def latest(visible: VisibleRecords) -> tuple[list[MemoryRecord], bool]:
    """Return the newest active memories, and whether there may be more. So no page grows with their number."""
    where = Where([MemoryRecord.type], tag="active")
    stored = await visible.db.scan(MemoryRecord, visible.partition, where, limit=MOST_READ + 1, descending=True)
    return list(filter(None, map(visible.current, stored[:MOST_READ]))), len(stored) > MOST_READ


async def misspelt_tags(visible: VisibleRecords, given: Collection[str]) -> dict[str, str]:
    """Return what `misspelt` does for the tags of the policy and of the newest memories."""
    in_use = [tag for memory in (await latest(visible))[0] for tag in memory.tags] if given else []
    return misspelt(given, {*visible.policy.tags, *visible.head.offered_tags, *in_use})


def misspelt(given: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """Return each of `given` that differs from one of `known` only in case or accents, with that one."""
    spellings = {loosely(name): name for name in known}
    return {name: spellings[loosely(name)] for name in given if name not in known and loosely(name) in spellings}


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
