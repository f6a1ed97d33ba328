"""Fitting a second reading of some turns to what the first one left. Nothing here does I/O.

A draft's *twin* is the memory that was learned from the same words. However the draft is worded, it adds no other.
"""

from collections.abc import Sequence
from dataclasses import replace

from ..storage.records import MemoryRecord, State
from ..storage.visibility import Visibility
from ..text.index.terms import terms
from ..text.quotes import wording
from ..text.sentences import overlaps
from .admission import Draft
from .filing import labelled
from .reconcile import Reconciler
from .review import Decisions


def fitted(decisions: Decisions, reconciler: Reconciler, visibility: Visibility) -> Decisions:
    """Update the twins in `reconciler`, and return what is left to apply. It undoes nothing that a person did."""
    drafts = [draft for draft in decisions.drafts if _may_count(draft.memory, reconciler, visibility)]
    active = [memory for memory in reconciler.memories.values() if memory.status == "active"]
    alike = {draft.memory.id: [old for old in active if _has_same_source(draft, old)] for draft in drafts}
    twins: dict[str, MemoryRecord] = {}
    pairs = ((draft.memory, old) for draft in drafts for old in alike[draft.memory.id])
    for new, old in sorted(pairs, key=lambda pair: _likeness(*pair), reverse=True):
        if new.id not in twins and old not in twins.values():
            twins[new.id] = old
    for draft in (draft for draft in drafts if draft.memory.id in twins):
        old = twins[draft.memory.id]
        covered = {term for other in drafts if old in alike[other.memory.id] for term in terms(other.memory.text)}
        is_whole = old.id in draft.replaces or _drawn_on(old, draft) <= covered
        joins_others = any(other not in twins.values() for other in alike[draft.memory.id])
        reconciler.put(_read_again(old, draft.memory, may_reword=is_whole and not joins_others))
    restored = {memory.id for memory in active if memory.restored}
    left = []
    for draft in drafts:
        new, twin = draft.memory, twins.get(draft.memory.id)
        if twin or not _is_covered(draft, [reconciler.memories[old.id] for old in alike[new.id]]):
            named = (twins[id].id if id in twins else id for id in draft.replaces)
            rivals = [id for id in named if id not in restored and not (twin and twin.restored)]
            left.append(replace(draft, memory=reconciler.memories[twin.id] if twin else new, replaces=rivals))
    withdrawals = (
        replace(asked, memory_id=twins[asked.memory_id].id) if asked.memory_id in twins else asked
        for asked in decisions.withdrawals
    )
    return Decisions(left, [asked for asked in withdrawals if asked.memory_id not in restored], decisions.refused)


def _may_count(new: MemoryRecord, reconciler: Reconciler, visibility: Visibility) -> bool:
    """Not if it would only hide words that are visible now, or if it has all the terms of what was taken back since."""
    if new.expired(visibility.now) or new.confidence < visibility.policy.min_confidence:
        return False
    for old in reconciler.stored.values():
        if (old.was_wrong or old.status == "retracted") and (old.replaced_at or new.at) >= new.at:
            successor = reconciler.successor(old)
            lost = set(terms(old.text)) - set(terms(successor.text if successor else ""))
            if lost and lost <= set(terms(new.text)):
                return False
    return True


def _has_same_source(draft: Draft, old: MemoryRecord) -> bool:
    """Whether the two rest on the same words of a turn. One clause may hold two facts, which then share no term."""
    marks = [(part.id, mark) for said in draft.evidence for part in said.utterance.parts for mark in part.marks]
    sources = [(part_id, mark.span) for part_id, mark in marks if mark.memory == old.id and not mark.echo]
    if not sources and set(old.sources).isdisjoint(draft.memory.sources):
        return False
    if wording(old.text) == wording(draft.memory.text):
        return True
    quoted = [place for said in draft.evidence for span in said.spans for place in said.utterance.locate(span)]
    is_apart = sources and not any(a == b and overlaps(source, span) for a, source in sources for b, span in quoted)
    ours, theirs = _drawn_on(draft.memory, draft), _drawn_on(old, draft)
    return not (is_apart or (ours and theirs and ours.isdisjoint(theirs)))


def _drawn_on(memory: MemoryRecord, draft: Draft) -> set[str]:
    """The terms of `memory` that are in the turn which `draft` quotes."""
    return set(terms(memory.text)).intersection(terms(draft.evidence[-1].utterance.text))


def _likeness(new: MemoryRecord, old: MemoryRecord) -> tuple[bool, float]:
    ours, theirs = set(terms(new.text)), set(terms(old.text))
    return wording(new.text) == wording(old.text), len(ours & theirs) / (len(ours | theirs) or 1)


def _is_covered(draft: Draft, others: Sequence[MemoryRecord]) -> bool:
    """Whether one of `others` already has all that `draft` takes from its turn."""
    taken = _drawn_on(draft.memory, draft)
    return bool(taken) and any(taken <= set(terms(other.text)) for other in others)


def _read_again(old: MemoryRecord, new: MemoryRecord, *, may_reword: bool) -> MemoryRecord:
    """Only what the extractor wrote, and nobody has said or corrected since, takes more than labels."""
    memory = labelled(old, new)
    if old.explicit or old.restored or old.order != new.order or new.status != "active" or not may_reword:
        return memory
    return memory.replace(
        text=new.text,
        state=old.state if new.text == old.text else State.UNEMBEDDED,
        essential=old.essential or new.essential,
        key=old.key or (new.key if old.is_lasting else None),
        valid_until=old.valid_until or (None if old.key else new.valid_until),
    )
