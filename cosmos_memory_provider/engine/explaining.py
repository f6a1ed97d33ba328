"""What each reply was handed. Only ids are stored, so the words are those that may be seen now."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Literal, NamedTuple

from ..models import Explanation, Hit, Space
from ..recall.candidates import Candidate
from ..recall.excerpts import excerpt
from ..storage.audit import AuditedOwner
from ..storage.head import DeletionFence
from ..storage.records import Event, MemoryRecord, Record, ThreadRecord, TurnPart, thread_key
from ..storage.records.base import Extent
from ..storage.visibility import VisibleRecords
from .wiring import Engine

_ANSWERING = ("agent", "app", "http")  # the callers whose recall may lead to a reply
_KINDS: dict[str, Literal["turn", "summary"]] = {"t": "turn", "s": "summary"}
_CHANGES = {"superseded": "replaced", "retracted": "taken back", "ended": "its date has passed"}


class HandedItem(NamedTuple):
    """`record` is None if it is gone. `change` says how it differs from a current item that is as it was shown."""

    hit: Hit
    record: Record | None
    space: Space | None
    change: str


@dataclass(frozen=True, slots=True)
class Reply:
    """A reply's first part, and the extent of each item that it was handed, by id. None if nobody recorded that."""

    part: TurnPart
    handed: Mapping[str, Extent] | None


async def explain(engine: Engine, user_id: str, thread_id: str) -> list[Explanation]:
    fence = DeletionFence()
    visible = await engine.transactions.visible(engine.db.user(user_id), fence)
    parts = [part async for part in visible.walk(TurnPart, thread_key(thread_id))]
    found = await replies(engine, visible, parts)
    items = await handed_items(engine, visible, found)
    if shown := {item.hit.id: item.space for some in items.values() for item in some if item.record}:
        spaces = {id: space.name for id, space in shown.items() if space}
        engine.audit.add(AuditedOwner(visible.partition, user_id), "explain", shown, fence, thread_id, spaces=spaces)
    return [
        Explanation(at=reply.part.at, turn_id=reply.part.id, hits=tuple(item.hit for item in items[reply.part.id]))
        for reply in found
    ]


async def replies(engine: Engine, visible: VisibleRecords, parts: Sequence[TurnPart]) -> list[Reply]:
    """The replies among a thread's `parts`.

    One that no provider recorded was handed what the audit log shows was recalled for its thread since the last reply.
    """
    firsts = [part for part in parts if part.role == "assistant" and not part.part]
    recalls: list[Event] = []
    if any(part.handed is None for part in firsts):
        await engine.audit.flush(AuditedOwner(visible.partition, visible.head.user_id))
        events = visible.walk(Event, thread_key(firsts[0].thread_id))
        recalls = [event async for event in events if event.action == "recall" and event.caller in _ANSWERING]
    found: dict[str, Mapping[str, Extent] | None] = {}
    recalled: dict[str, Extent] | None = None
    steps: list[Event | TurnPart] = [*recalls, *firsts]
    for step in sorted(steps, key=lambda step: step.tick):
        if isinstance(step, Event):
            recalled = (recalled or {}) | _extents(step.handed, step.extents)
        else:
            found[step.id], recalled = recalled if step.handed is None else _extents(step.handed, step.extents), None
    return [Reply(part, found[part.id]) for part in firsts]


async def handed_items(
    engine: Engine, visible: VisibleRecords, replies: Sequence[Reply]
) -> dict[str, list[HandedItem]]:
    """What each reply was handed, by its id. With a user's rights, a space's items are left out."""
    ids: dict[str, set[str]] = {"": set()}
    for space, _, id in (key.rpartition(":") for reply in replies for key in reply.handed or ()):
        if not (space and engine.editor.actor == "user"):
            ids.setdefault(space, set()).add(id)

    async def read(space: str, wanted: Collection[str]) -> tuple[VisibleRecords, dict[str, Record]]:
        holder = await engine.transactions.visible(engine.db.user(Space(space))) if space else visible
        return holder, {record.id: record for record in await holder.read(Record, sorted(wanted))}

    held = dict(zip(ids, await asyncio.gather(*map(read, ids, ids.values())), strict=True))

    def item(reply: Reply, key: str, extent: Extent) -> HandedItem:
        name, _, id = key.rpartition(":")
        (holder, records), space = held[name], Space(name) if name else None
        hit, change = _as_it_stands(records.get(id), holder, extent)
        record = records[id] if hit else None
        hit = hit or Hit(id=id, text="", kind=_KINDS.get(id[:1], "fact"), score=0, at=reply.part.at, status="retracted")
        why = ", ".join(filter(None, [name and f"space {name}", change]))
        return HandedItem(replace(hit, why=why), record, space, change)

    return {
        reply.part.id: [
            item(reply, key, extent) for key, extent in (reply.handed or {}).items() if key.rpartition(":")[0] in held
        ]
        for reply in replies
    }


def _extents(ids: Sequence[str], extents: Sequence[Extent]) -> dict[str, Extent]:
    return {id: extent or () for id, extent in zip_longest(ids, extents) if id}


def _as_it_stands(record: Record | None, visible: VisibleRecords, extent: Extent) -> tuple[Hit | None, str]:
    if isinstance(record, MemoryRecord):
        hit = replace(Candidate(record, record.text).hit(), status=record.status_at(visible.now))
        if hit.status == "active":
            return hit, "reworded since" if extent and extent[0] != len(hit.text) else ""
        return hit, "corrected" if record.was_wrong else _CHANGES.get(hit.status, hit.status)
    if not isinstance(record, TurnPart | ThreadRecord) or not record.text:
        return None, "gone: it was forgotten or has expired"
    if not (text := visible.text(record)) or (isinstance(record, TurnPart) and not visible.has_excerpts):
        return None, "gone: its words are no longer recalled"
    line, (length, *numbers) = Candidate.of(record, text, visible), extent or (len(text),)
    if length != len(text):  # its sentences may have moved
        return line.hit(), "changed since: this is all of it as it stands"
    hit = excerpt(line, numbers).hit()
    return hit, "older than a change" if hit.status == "superseded" else _CHANGES.get(hit.status, "")
