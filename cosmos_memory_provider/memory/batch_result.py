"""What one batch and its extraction do to a user's records. Nothing here does I/O."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from itertools import chain

from ..storage.hiding import HideRule, marked
from ..storage.records import Mark, ThreadRecord, TurnPart, expiry, last_expiry
from ..storage.visibility import Visibility
from ..text.sentences import without
from .outcomes import Outcome, changes
from .reconcile import Reconciler
from .review import Decisions
from .summaries import with_summary

# How long a turn that is not kept leaves its id behind, so that a replay is not learned again.
_REPLAY_WINDOW = timedelta(days=1)


class BatchResult:
    """Applies `decisions` to `reconciler`, and works out the batch's parts and its thread's summary to match.

    Attributes:
        outcomes: Each change and refusal.
        marked: The parts with their new marks, and otherwise as they were given.
    """

    def __init__(self, visibility: Visibility, reconciler: Reconciler, parts: Sequence[TurnPart], decisions: Decisions):
        self._visibility = visibility
        self.outcomes = list(decisions.refused)
        placed = [(reconciler.add(draft), draft.evidence) for draft in decisions.drafts]
        for withdrawal in decisions.withdrawals:
            if memory_id := reconciler.retract(withdrawal.memory_id, withdrawal.request.utterance.first):
                placed.append((memory_id, [withdrawal.request]))
            else:
                self.outcomes.append(Outcome("refused", "a retraction: its memory is not active, or was said since"))
        self.outcomes += changes(reconciler.stored, reconciler.changed)
        sources: dict[str, list[Mark]] = {part.id: [] for part in parts}
        for memory_id, said in placed:
            rule = reconciler.hide_rule(reconciler.memories[memory_id])
            for evidence in said:
                for part_id, span in chain.from_iterable(map(evidence.utterance.locate, evidence.spans)):
                    sources[part_id].append(rule.mark(span, echo=False))
        self._rules = _hide_rules(visibility, reconciler, {memory_id for memory_id, _ in placed})
        self.marked = [
            marked(part.replace(marks=tuple(dict.fromkeys((*part.marks, *sources[part.id])))), self._rules)
            for part in parts
        ]

    def parts(self, thread: ThreadRecord) -> list[TurnPart]:
        learned = []
        for position, part in enumerate(self.marked, thread.passages):
            part = part.replace(position=position, rules={}, expires_at=self._expiry(part))
            gone = part.expired(self._visibility.now)
            learned.append(part.blank().replace(expires_at=self._visibility.now + _REPLAY_WINDOW) if gone else part)
        return learned

    def thread(self, thread: ThreadRecord, proposed: str) -> ThreadRecord:
        """Return the thread after this batch, with what may be seen of the `proposed` summary, if anything."""
        visibility = self._visibility
        ends = [self._expiry(part) for part in self.marked] + ([thread.expires_at] if thread.turns else [])
        thread = thread.with_tags_of(self.marked).replace(
            at=max(thread.at, *(part.at for part in self.marked)),
            turns=thread.turns + sum(part.part == 0 for part in self.marked),
            passages=thread.passages + len(self.marked),
            expires_at=last_expiry(ends),
            topical=bool(visibility.policy.topics),
        )
        if thread.expired(visibility.now):
            return thread.replace(text="", marks=(), rebuild=False)
        hidden = [
            span
            for rule in self._rules
            if rule.hides(visibility.now, visibility.policy.min_confidence)
            for span in rule.in_summary(proposed, is_source=thread.thread_id in rule.threads)
        ]
        summary = with_summary(thread, without(proposed, hidden), self.marked, visibility)
        if summary.text:
            return summary.replace(
                marks=(*summary.marks, *(mark for rule in self._rules for mark in rule.notes(summary)))
            )
        return thread if visibility.text(thread) or not (thread.text or proposed) else thread.dropped()

    def _expiry(self, part: TurnPart) -> datetime | None:
        return expiry(part.at, self._visibility.policy.turn_ttl)


def _hide_rules(visibility: Visibility, reconciler: Reconciler, just_said: Collection[str]) -> list[HideRule]:
    """Return rules for the memories that are hidden, or may be later, as the new turns may repeat them."""
    rules = []
    for memory in reconciler.memories.values():
        unsure = memory.confidence < visibility.policy.min_confidence
        fades = memory.status != "active" or memory.expires_at or memory.valid_until or memory.app_tags or unsure
        if reconciler.is_said_again(memory):
            continue
        if fades:
            rule = reconciler.hide_rule(memory)
            # A user who says it again may be surer now, or may mean to come back to it.
            may_return = unsure or (memory.status == "superseded" and not reconciler.successor(memory))
            rules.append(rule.model_copy(update={"before": f"{memory.order}~"}) if may_return else rule)
        elif memory.id in just_said and memory.confidence < 1:  # a reader may ask for more confidence than we do
            rules.append(reconciler.hide_rule(memory).model_copy(update={"before": ""}))  # the replies alone
    return rules
