"""What learning a batch changed and refused. The audit log, the logs, the counters and `on_change` read it here."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from .._util import telemetry
from ..models import Owner
from ..storage import audit
from ..storage.records import MemoryRecord
from ..stores.protocol import Create

logger = logging.getLogger(__name__)

Action = Literal["learned", "reinforced", "replaced", "quarantined", "retracted", "refused", "forgotten", "erased"]


@dataclass(frozen=True, slots=True)
class Outcome:
    """One change or refusal. `reason` quotes nothing. A refusal has no `memory`."""

    action: Action
    reason: str
    memory: MemoryRecord | None = None


Notify = Callable[[Owner, str, Sequence[Outcome]], None]
"""Is told the outcomes of each commit, with their owner and namespace. It must return at once."""


def changes(stored: Mapping[str, MemoryRecord], changed: Sequence[MemoryRecord]) -> Iterator[Outcome]:
    """Describe how the `changed` memories differ from the `stored` ones."""
    for memory in changed:
        old = stored.get(memory.id)
        if not old and memory.status != "quarantined":
            yield Outcome("learned", "the app gave it" if memory.explicit else f"the {memory.source} said it", memory)
        if memory.paused_by and not (old and old.paused_by == memory.paused_by):
            yield Outcome("replaced", "a value with an end replaces it until then", memory)
        elif old and memory.status == "active" and (old.status, old.text) != ("active", memory.text):
            yield Outcome("learned", "it was reworded" if old.status == "active" else "it was restored", memory)
        elif old and old.status == memory.status:
            yield Outcome("reinforced", "it was said again", memory)
        elif memory.status == "quarantined":
            yield Outcome("quarantined", "it would widen what an agent may do", memory)
        elif memory.status == "superseded":
            yield Outcome("replaced", "a later statement replaced it", memory)
        elif memory.status == "retracted":
            yield Outcome("retracted", "the user took it back", memory)


def events(outcomes: Sequence[Outcome], now: datetime, thread_id: str | None = None) -> list[Create]:
    """The writes of one audit event for each action, with the ids of the stored memories that it concerns."""
    ids: dict[str, list[str]] = {outcome.action: [] for outcome in outcomes}
    for outcome in outcomes:
        if outcome.memory:
            ids[outcome.action].append(outcome.memory.id)
    return [Create(audit.event(action, now, item_ids, thread_id).item()) for action, item_ids in ids.items()]


def report(outcomes: Sequence[Outcome]) -> None:
    """Log and count committed refusals."""
    for outcome in outcomes:
        if outcome.action == "refused":
            logger.info("A proposal was refused: %s.", outcome.reason)
            telemetry.count("refused_proposals", reason=outcome.reason)
