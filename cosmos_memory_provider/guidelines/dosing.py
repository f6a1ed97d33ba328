"""Chooses the guidelines for a run, and formats them as a message."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from .._util.strings import counted
from .._util.warning import warn_once
from ..guards.apply import masked
from ..storage.transactions import Transactions
from ..storage.vectors import MAX_CHARACTERS
from ..text.framing import CLOSING_GUIDELINES, OPENING_GUIDELINES, line
from ..text.index.terms import fold
from .playbook_records import GuidelineRecord
from .records import user_key
from .repository import GuidelineRepository
from .similarity import similarity

Dose = Literal["none", "curated", "full"]

CORE_SUPPORT = 3
MOST_CORE = 20
MOST_CHOSEN = 10
_FRAME = len(OPENING_GUIDELINES) + len(CLOSING_GUIDELINES) + 1


class Selection(NamedTuple):
    """`fixed` is the same for every user and task; `chosen` is for this one."""

    fixed: Sequence[GuidelineRecord] = ()
    chosen: Sequence[GuidelineRecord] = ()


@dataclass(slots=True)
class GuidelineSelector:
    """Chooses from one playbook. See `Playbook` for what the settings mean."""

    transactions: Transactions
    repository: GuidelineRepository
    budget: int
    floor: float
    min_users: int

    def is_shared(self, guideline: GuidelineRecord) -> bool:
        return guideline.approved or (guideline.is_cleared and len(guideline.users) >= self.min_users)

    async def select(self, task: str, dose: Dose, user_id: str | None, *, embed_seconds: float | None) -> Selection:
        """Choose the guidelines for a run. With `user_id`, what only that user has taught counts too."""
        user = None if user_id is None else user_key(self.transactions.db.user(user_id))
        if dose == "none":
            return Selection()
        every = (await self.repository.read()).values()
        task = masked(task[:MAX_CHARACTERS], self.transactions.policy)
        cleared = (guideline for guideline in every if guideline.is_cleared)
        shared = [guideline for guideline in cleared if guideline.approved or guideline.settled_users >= self.min_users]
        shared.sort(key=lambda guideline: (-guideline.settled_support, guideline.id))
        if dose == "curated":
            shared = [guideline for guideline in shared if guideline.settled_support >= CORE_SUPPORT]
        wanted = _distinct(shared)[: MOST_CORE if dose == "curated" else None]
        fixed = _within(wanted, self.budget)
        rest = sorted(
            (guideline for guideline in every if self.is_shared(guideline) or guideline.is_own(user)),
            key=lambda a: -a.support,
        )
        if dose == "curated":
            in_core = {guideline.id for guideline in fixed}
            rest = await self._most_similar(
                task, [guideline for guideline in rest if guideline.id not in in_core], embed_seconds
            )
        rest = _distinct(rest, besides=fixed)[: MOST_CHOSEN if dose == "curated" else None]
        chosen = _within(rest, self.budget - len(block(fixed)))
        if left_out := len({guideline.id for guideline in (*wanted, *rest)}) - len(fixed) - len(chosen):
            warn_once(
                f"{counted(left_out, 'guideline is', 'guidelines are')} left out, as the dose is past its budget of"
                f" {self.budget} characters. Raise the playbook's budget, or consolidate and remove some."
            )
        return Selection(fixed, chosen)

    async def _most_similar(
        self, task: str, candidates: Sequence[GuidelineRecord], seconds: float | None
    ) -> list[GuidelineRecord]:
        if not candidates or not task.strip():
            return []
        vectors = self.transactions.db.vectors
        vector = await vectors.query(task, seconds) if vectors.knows(task) else None
        scores = {
            guideline.id: max(similarity(task, vector, wording) for wording in guideline.wordings)
            for guideline in candidates
        }
        return sorted(
            (guideline for guideline in candidates if scores[guideline.id] >= self.floor), key=lambda a: -scores[a.id]
        )


def block(guidelines: Sequence[GuidelineRecord]) -> str:
    """Format `guidelines` as one message. It holds no count or date, which would spoil a cached prefix."""
    return "\n".join([OPENING_GUIDELINES, *map(_line, guidelines), CLOSING_GUIDELINES]) if guidelines else ""


def _line(guideline: GuidelineRecord) -> str:
    return f"- {line(guideline.text)}"


def _within(guidelines: Iterable[GuidelineRecord], budget: int) -> list[GuidelineRecord]:
    kept, room = [], budget - _FRAME
    for guideline in guidelines:
        if (size := len(_line(guideline)) + 1) <= room:
            kept.append(guideline)
            room -= size
    return kept


def _distinct(guidelines: Iterable[GuidelineRecord], besides: Iterable[GuidelineRecord] = ()) -> list[GuidelineRecord]:
    """Drop the repeats that no consolidation has merged yet."""
    seen = {fold(guideline.text) for guideline in besides}
    kept = []
    for guideline in guidelines:
        if (text := fold(guideline.text)) not in seen:
            seen.add(text)
            kept.append(guideline)
    return kept
