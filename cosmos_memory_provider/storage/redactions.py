"""Works out what a `Forget` carries for the memories that it deletes, a step at a time, so that it fits the head."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cache
from itertools import islice

from ..text.index.terms import terms
from ..text.index.vocabulary import GENERIC
from ..text.quotes import wording
from ..text.restatements import Matcher, Redaction, signature
from .cleanups import Forget, SubjectLeft
from .records import MemoryRecord
from .subjects import last_expiry

STEP_BYTES = 300_000
_MOST_NEIGHBOURS = 2000


def next_step(forget: Forget, memories: Mapping[str, MemoryRecord], words: Sequence[Redaction] = ()) -> Forget:
    """Return `forget`, set to delete as many of the stored `memories` that it takes as fit. `words` go as well."""
    taken = {id: memory for id, memory in memories.items() if forget.takes(memory)}
    survivors = [memory for id, memory in memories.items() if id not in taken]
    step, carried, size = [], list(words), 0
    for memory, redaction in _redactions(taken.values(), survivors):
        step.append(memory)
        carried += [redaction] if redaction else []
        size += 100 + (len(json.dumps(redaction.model_dump(exclude_defaults=True))) if redaction else 0)
        if size > STEP_BYTES:
            break
    gone = {memory.id: memory for memory in step}
    staying = [memory for id, memory in memories.items() if id not in gone]
    replaced = {id for memory in staying for id in memory.replaces if id in gone}
    successors = {memory.replaced_by for memory in staying if memory.replaced_by}
    return Forget(
        **forget.model_dump(
            include={"ids", "thread", "verbatim", "spared", "answered", "asked", "earlier_questions", "unquoted"}
        ),
        step=frozenset(gone),
        more=len(gone) < len(taken),
        threads=sorted({id for memory in step for id in memory.thread_ids}),
        carried=_with_neighbours(carried, survivors),
        earlier={id: older for id in replaced if (older := _earlier(id, gone))},
        later={id: newer for id in successors & gone.keys() if (newer := _later(id, gone))},
        subjects=_subjects_left(step, survivors),
    )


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


def _redactions(
    deleted: Iterable[MemoryRecord], survivors: Sequence[MemoryRecord]
) -> Iterator[tuple[MemoryRecord, Redaction | None]]:
    """Yield each of `deleted` with its redaction. An inactive one whose statement an active one repeats has none."""
    live = cache(lambda: {wording(memory.text) for memory in survivors if memory.status == "active"})
    for memory in deleted:
        if memory.status != "active" and wording(memory.text) in live():
            yield memory, None
        else:
            words = signature(memory.text, memory.quote)
            yield memory, Redaction(signature=words, sources=memory.sources, threads=memory.thread_ids)


def _with_neighbours(carried: Sequence[Redaction], survivors: Sequence[MemoryRecord]) -> list[Redaction]:
    """Tell each redaction which survivors share its words, so that it leaves what is said about them."""
    matcher = Matcher(carried)
    wider: dict[int, dict[tuple[str, ...], None]] = {id(redaction): {} for redaction in carried}
    sharing: dict[int, dict[tuple[str, ...], None]] = {id(redaction): {} for redaction in carried}
    most = max(2, _MOST_NEIGHBOURS // (len(carried) or 1))
    # What the assistant or a tool said may itself come from the deleted words, so it protects nothing.
    for memory in (memory for memory in survivors if memory.source == "user"):
        for _, clause, targets in matcher.candidates(memory.text):
            keys = list(dict.fromkeys(key for key in clause.keys if key not in GENERIC))
            for target in targets:
                own = tuple(islice((key for key in keys if key not in target.keys), 8))
                if target.is_restated(clause):
                    wider[id(target.redaction)][own or tuple(keys[:8])] = None
                elif own:
                    sharing[id(target.redaction)][own] = None
    return [
        redaction.model_copy(
            update={"wider": tuple(wider[id(redaction)])[:most], "neighbours": tuple(sharing[id(redaction)])[:most]}
        )
        for redaction in carried
    ]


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
