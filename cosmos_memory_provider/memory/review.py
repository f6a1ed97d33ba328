"""Deciding on an extraction: code admits what it can check, and the extractor's review judges all of that."""

import asyncio
from dataclasses import dataclass, field

from ..models import Doubt, Extraction
from .admission import Admission, Draft, Inadmissible, Withdrawal
from .asking import Asker
from .outcomes import Outcome


@dataclass(slots=True)
class Decisions:
    """What is kept of an extraction, and what is refused."""

    drafts: list[Draft] = field(default_factory=list)
    withdrawals: list[Withdrawal] = field(default_factory=list)
    refused: list[Outcome] = field(default_factory=list)


async def decide(extraction: Extraction, admission: Admission, asker: Asker) -> Decisions:
    """Admit and review `extraction`. There is one review for all of it, and none if nothing was admitted."""
    decisions = Decisions()
    admitted = await asyncio.to_thread(_admitted, extraction, admission, decisions.refused)
    for (change, _), is_kept in zip(admitted, await asker.review([doubt for _, doubt in admitted]), strict=True):
        if not is_kept:
            what = "" if isinstance(change, Draft) else "a retraction: "
            decisions.refused.append(Outcome("refused", f"{what}the review rejected it"))
        elif isinstance(change, Draft):
            decisions.drafts.append(change)
        else:
            decisions.withdrawals.append(change)
    return decisions


def _admitted(
    extraction: Extraction, admission: Admission, refused: list[Outcome]
) -> list[tuple[Draft | Withdrawal, Doubt]]:
    admitted: list[tuple[Draft | Withdrawal, Doubt]] = []
    for proposal in extraction.proposals:
        try:
            admitted.append(admission.admit(proposal))
        except Inadmissible as reason:
            refused.append(Outcome("refused", str(reason)))
    for retraction in extraction.retractions:
        try:
            admitted.append(admission.admit_retraction(retraction))
        except Inadmissible as reason:
            refused.append(Outcome("refused", f"a retraction: {reason}"))
    return admitted
