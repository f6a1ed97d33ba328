"""Works out what a `Forget` carries for the memories that it deletes, a step at a time, so that it fits the head."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from ..text.index.terms import terms
from ..text.signatures import Signature, Survivors
from .cleanups import Forget, SubjectLeft
from .records import MemoryRecord, last_expiry
from .restatements import Redaction

STEP_BYTES = 300_000


def next_step(
    forget: Forget, memories: Mapping[str, MemoryRecord], redactions: Sequence[Redaction] | None = None
) -> Forget:
    """Return `forget`, set to delete as many of the stored `memories` that it takes as fit.

    `redactions` are those of the memories, and of any other words that go, if the caller has them.
    """
    taken = {id: memory for id, memory in memories.items() if forget.takes(memory)}
    survivors = [memory for id, memory in memories.items() if id not in taken]
    if redactions is None:
        redactions = redactions_of(taken.values(), surviving(survivors), {})
    by_id = {redaction.id: redaction for redaction in redactions}
    step, carried, size = [], [redaction for redaction in redactions if redaction.id not in taken], 0
    for memory in taken.values():
        step.append(memory)
        carried += [by_id[memory.id]] if memory.id in by_id else []
        size += 100 + (len(by_id[memory.id].model_dump_json(exclude_defaults=True)) if memory.id in by_id else 0)
        if size > STEP_BYTES:
            break
    gone = {memory.id: memory for memory in step}
    staying = [memory for id, memory in memories.items() if id not in gone]
    replaced = {id for memory in staying for id in memory.replaces if id in gone}
    successors = {memory.replaced_by for memory in staying if memory.replaced_by}
    return forget.replace(
        step=frozenset(gone),
        more=len(gone) < len(taken),
        threads=sorted({id for memory in step for id in memory.thread_ids}),
        carried=carried,
        earlier={id: older for id in replaced if (older := _earlier(id, gone))},
        later={id: newer for id in successors & gone.keys() if (newer := _later(id, gone))},
        subjects=_subjects_left(step, survivors),
    )


def surviving(memories: Iterable[MemoryRecord]) -> Survivors:
    """What the assistant or a tool said may itself come from the deleted words, so it protects nothing."""
    return Survivors(memory.text for memory in memories if memory.source == "user")


def redactions_of(deleted: Iterable[MemoryRecord], survivors: Survivors, said: Mapping[str, str]) -> list[Redaction]:
    """`said` has, by id, a memory's quote with the rest of its phrase: "allergic to nuts" alone may be anybody."""
    return [
        Redaction(
            signature=Signature.of(memory.text, memory.quote, survivors, said.get(memory.id, "")),
            id=memory.id,
            sources=memory.sources,
            author=memory.author,
        )
        for memory in deleted
    ]


def _subjects_left(deleted: Sequence[MemoryRecord], survivors: Sequence[MemoryRecord]) -> dict[str, SubjectLeft | None]:
    lost: dict[str, set[str]] = {}
    ends: dict[str, list[datetime | None]] = {}
    for memory in deleted:
        for id in memory.subject_ids:
            lost.setdefault(id, set()).update(terms(f"{memory.text}\n{memory.quote}"))
    for memory in survivors:
        for id in lost.keys() & memory.subject_ids:
            lost[id].difference_update(terms(memory.text))
            ends.setdefault(id, []).append(memory.expires_at)
    return {
        id: SubjectLeft(lost_terms=frozenset(lost[id]), expires_at=last_expiry(ends[id])) if id in ends else None
        for id in lost
    }


def _earlier(memory_id: str, gone: Mapping[str, MemoryRecord]) -> list[str]:
    """The nearest earlier versions that stay."""
    reached, seen = [memory_id], {memory_id}
    for id in reached:
        older = [older_id for older_id in gone[id].replaces if older_id not in seen] if id in gone else []
        reached += older
        seen.update(older)
    return [id for id in reached if id not in gone]


def _later(memory_id: str, gone: Mapping[str, MemoryRecord]) -> str | None:
    """The nearest later version that stays."""
    later: str | None = memory_id
    for _ in gone:
        if later is None or later not in gone:
            break
        later = gone[later].replaced_by
    return None if later in gone else later
