"""Deciding on an extraction: admission raises doubts, and the extractor's review settles them."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace

from ..models import Doubt, Extraction
from .admission import Admission, Candidate, Draft, Refusal
from .evidence import Evidence
from .outcomes import Outcome

EVERY_CLAIM = "none: every claim is checked"

Review = Callable[[Sequence[Doubt]], Awaitable[object]]


@dataclass(slots=True)
class Decisions:
    """What is kept of an extraction, and what is refused. Each retraction is a memory's name and the user's request."""

    drafts: list[Draft] = field(default_factory=list)
    retractions: list[tuple[str, Evidence]] = field(default_factory=list)
    refused: list[Outcome] = field(default_factory=list)


async def decide(
    extraction: Extraction, admission: Admission, review: Review | None, *, review_all: bool = False
) -> Decisions:
    """Admit `extraction`, with at most one call of `review`, and none if nothing is in doubt."""
    decisions = Decisions()
    candidates = await asyncio.to_thread(_examined, extraction, admission, decisions)
    doubts = {
        at: replace(each.doubt, reason=each.doubt.reason or EVERY_CLAIM)
        for at, each in enumerate(candidates)
        if each.doubt.reason or review_all
    }
    answer = await review(list(doubts.values())) if review and doubts else None
    verdicts = (
        dict(zip(doubts, answer, strict=True)) if isinstance(answer, Sequence) and len(answer) == len(doubts) else {}
    )
    for at, candidate in enumerate(candidates):
        reason, draft = candidate.doubt.reason, candidate.cautious if review else candidate.unreviewed
        if verdicts.get(at) is True:
            draft = candidate.as_made
        elif verdicts.get(at) is False:
            reason, draft = f"the review rejected it: {reason}".removesuffix(": "), None
        if draft:
            decisions.drafts.append(draft)
        else:
            decisions.refused.append(Outcome("refused", reason, candidate.as_made.memory))
    return decisions


def _examined(extraction: Extraction, admission: Admission, decisions: Decisions) -> list[Candidate]:
    """Return the candidates, and add the retractions and the outright refusals to `decisions`."""
    candidates = []
    for proposal in extraction.proposals:
        try:
            candidates.append(admission.examine(proposal))
        except Refusal as refusal:
            decisions.refused.append(Outcome("refused", str(refusal)))
    for retraction in extraction.retractions:
        try:
            request = admission.request(retraction)
            decisions.retractions.append((retraction.memory_id, request))
        except Refusal as refusal:
            decisions.refused.append(Outcome("refused", f"a retraction: {refusal}"))
    return candidates
