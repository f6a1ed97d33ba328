"""Asking the extractor what stored memories replace, and where to file them. It sees each as a turn, and adds none."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from ..models import Batch, Extraction, Space
from ..policy import Policy
from ..storage.carried_policy import rules_of, under_rules
from ..storage.head import Head
from ..storage.records import Comparison, Filing, MemoryRecord, TurnPart
from ..storage.transactions import Planned, Transactions
from ..storage.visibility import Visibility
from ..stores.protocol import Delete, Partition, Put
from . import outcomes
from .admission import Admission, Draft, Inadmissible
from .asking import Asker, Refused
from .evidence import Utterance
from .filing import MOST_SUBJECTS, labelled, needs_filing, other_words
from .reconcile import Reconciler
from .repository import KNOWN, MemoryRepository
from .review import decide

logger = logging.getLogger(__name__)

COMPARED_AT_ONCE = 12


@dataclass(slots=True)
class _Answer:
    """A draft for each memory that replaces others, what the extractor made of each, and new subjects' other words."""

    drafts: list[Draft] = field(default_factory=list)
    readings: list[MemoryRecord] = field(default_factory=list)
    words: Mapping[str, Sequence[str]] = field(default_factory=dict)


def as_turn(memory: MemoryRecord) -> TurnPart:
    said = memory.model_dump(include={"id", "text", "at", "tick", "author"})
    return TurnPart(**said, turn=memory.id, thread_id="", role="user")


def comparisons(memories: Iterable[MemoryRecord], policy: Policy) -> list[Put]:
    """The writes that queue new `memories` for the extractor."""
    wanted = (m for m in memories if policy.extract and m.status == "active" and m.source == "user")
    return [Put(Comparison(id=f"q{m.id}", memory_id=m.id, rules=rules_of(policy)).item()) for m in wanted]


class Comparer:
    def __init__(self, transactions: Transactions, partition: Partition, asker: Asker, notify: outcomes.Notify) -> None:
        self._transactions, self._db, self._partition = transactions, transactions.db, partition
        self._asker, self._notify = asker, notify

    async def run(self, queued: Sequence[Comparison]) -> None:
        policy = under_rules(self._transactions.policy, queued[0].rules)
        stored = await self._db.read(MemoryRecord, self._partition, [asked.memory_id for asked in queued])
        visibility = self._transactions.visibility(await self._transactions.head(self._partition), policy)
        memories = sorted(filter(visibility.text, stored), key=lambda memory: memory.order)
        try:
            answer = await self._ask(memories, visibility, only_files=isinstance(queued[0], Filing))
        except Refused as error:
            if len(queued) > 1:
                for comparison in queued:
                    await self.run([comparison])
                return
            if not error.is_certain:
                await self._asker.prove_working()
            logger.error("Memory %s replaces nothing and is not filed, as %s.", queued[0].memory_id, error)
            answer = _Answer()
        await self._commit(queued, answer, policy)

    async def _ask(self, new: Sequence[MemoryRecord], visibility: Visibility, *, only_files: bool) -> _Answer:
        """Ask about the `new` memories. Each may also replace an earlier one among them."""
        policy, repository = visibility.policy, MemoryRepository(self._db, self._partition)
        by_id = {memory.id: memory for memory in new if not only_files or needs_filing(memory, policy)}
        if not by_id:
            return _Answer()
        related = filter(visibility.text, await repository.about("\n".join(memory.text for memory in by_id.values())))
        known = [] if only_files else [*[memory for memory in related if memory.id not in by_id][:KNOWN], *new[:-1]]
        is_space = isinstance(self._db.owner(self._partition, visibility.head.user_id), Space)  # the app files its own
        if not (known or only_files) and (is_space or all(memory.subjects for memory in new)):
            return _Answer()
        said = Utterance.all_in([as_turn(memory) for memory in by_id.values()])
        batch = Batch(
            [utterance.turn for utterance in said],
            known=[memory.for_extractor(self._db.now()) for memory in known],
            tags=dict(policy.tags) if only_files else {},
            subjects={subject.name: subject.words for subject in repository.subjects},
        )
        extraction = await self._asker.extract(batch)
        answer = _Answer(words=other_words(extraction.subjects, policy))
        filing = Admission(said, policy, tagged=only_files and extraction.tagged is True)
        for proposal in () if is_space else extraction.proposals:  # only its labels are used, so it needs no review
            with suppress(Inadmissible):
                answer.readings.append(filing.admit(proposal)[0].memory)
        replacing = [proposal for proposal in extraction.proposals if known and getattr(proposal, "replaces", None)]
        decisions = await decide(Extraction(replacing), Admission(said, policy, known=known), self._asker)
        for draft in decisions.drafts:
            memory = by_id[draft.memory.sources[-1]]
            if draft.memory.confidence >= policy.min_confidence:
                named = (old for old in known if old.id in draft.replaces)
                replaced = [old.id for old in named if _may_replace(memory, old, known)]
                answer.drafts.append(Draft(memory, replaced))
        return answer

    async def _commit(self, queued: Sequence[Comparison], answer: _Answer, policy: Policy) -> None:
        async def plan(head: Head) -> Planned[tuple[str, list[outcomes.Outcome]]]:
            waiting = await self._db.read(Comparison, self._partition, [comparison.id for comparison in queued])
            visibility = self._transactions.visibility(head, policy)
            repository = MemoryRepository(self._db, self._partition)
            ids = [id for draft in answer.drafts for id in (draft.memory.id, *draft.replaces)]
            reconciler = await repository.reconciler(visibility, [], [*ids, *(asked.memory_id for asked in queued)])
            for reading in answer.readings:
                for id in reconciler.memories.keys() & reading.sources:
                    reconciler.put(labelled(reconciler.memories[id], reading))
            for memory in list(reconciler.memories.values()) if isinstance(queued[0], Filing) else ():
                if memory.replaced_by and not memory.subjects and any(q.memory_id == memory.id for q in queued):
                    reconciler.put(memory.filed(await self._successors_subjects(memory, reconciler)))
            for draft in (draft for draft in answer.drafts if draft.memory.id in reconciler.memories):
                reconciler.replace_rivals(draft.memory.id, draft)
            happened = list(outcomes.changes(reconciler.stored, reconciler.changed))
            happened = [outcome for outcome in happened if outcome.action == "replaced"]
            writes = await repository.save(visibility, reconciler, words=answer.words)
            writes += outcomes.events(happened, visibility.now)
            if not waiting:
                return Planned((head.user_id, []), None)
            return Planned((head.user_id, happened), [*writes, *(Delete(comparison.id) for comparison in waiting)])

        name, happened = await self._transactions.change(self._partition, plan)
        if happened:
            self._notify(self._db.owner(self._partition, name), self._partition.namespace, happened)
            await self._transactions.finish_cleanup(self._partition)

    async def _successors_subjects(self, memory: MemoryRecord, reconciler: Reconciler) -> Sequence[str]:
        """What was replaced is hidden from the extractor, so it is filed with what replaced it."""
        seen = set()
        while not memory.subjects and (id := memory.replaced_by) and id not in seen:
            seen.add(id)
            stored = await self._db.read(MemoryRecord, self._partition, [id])
            memory = reconciler.successor(memory) or next(iter(stored), memory)
        return memory.subjects[:MOST_SUBJECTS]


def _may_replace(new: MemoryRecord, old: MemoryRecord, known: Sequence[MemoryRecord]) -> bool:
    """Not if nothing says which speaker it is about."""
    speakers = {memory.author for memory in known if memory.author and memory.source == "user"}
    return old.author == new.author or len(speakers) <= 1
