"""What a user's partition holds for playbooks: trajectories, and a pointer to each playbook that they fed."""

from collections.abc import Iterator
from typing import Any, Self

from pydantic import BaseModel, Field

from ..storage.cleanups import Forget, ThreadScoped
from ..storage.records import Moment, Record
from ..stores.protocol import Partition, digest


class Step(BaseModel, extra="allow", frozen=True):
    """One tool call. `arguments` is JSON text."""

    tool: str
    arguments: str = ""
    result: str = ""
    error: str = ""


class Trajectory(ThreadScoped):
    """One run of one agent for one user, with secrets masked.

    Attributes:
        success: None until the app reports it.
        error: What the run crashed with.
        revision: Raised by a report and by each learner that takes it. Every write is conditional on it.
        claimed_until: Until then a learner is on it, and others leave it alone.
        rules: Its app's policy, for a learner in another process.
    """

    type = "trajectory"

    agent_id: str
    at: Moment
    task: str
    steps: tuple[Step, ...] = ()
    answer: str = ""
    success: bool | None = None
    feedback: str = ""
    error: str = ""
    revision: int
    claimed_until: Moment | None = None
    rules: dict[str, Any] = Field(default_factory=dict)

    def texts(self) -> Iterator[str]:
        yield from (self.task, self.answer, self.feedback, self.error)
        for step in self.steps:
            yield from (step.arguments, step.result, step.error)

    def after(self, forget: Forget) -> Self | None:
        """Delete it whole if it repeats forgotten words. Tool data has no sentences to cut at."""
        echoes = any(forget.spans(text, "echo") for text in self.texts())
        return None if self.id in forget.ids or echoes else super().after(forget)

    def _indexed(self) -> dict[str, Any]:
        return {"tag": agent_key(self.agent_id), "at": self.at.timestamp()}


class Contribution(Record):
    """Written before a user's runs first support a playbook. It outlives them, so that `erase` finds that support."""

    type = "contribution"

    agent_id: str


def agent_key(agent_id: str) -> str:
    """The id of a user's contribution to this agent's playbook, and the tag of their trajectories."""
    return f"c{digest(agent_id)}"


def user_key(partition: Partition) -> str:
    return digest("supporter", partition.key)[:16]


def run_key(partition: Partition, trajectory_id: str) -> str:
    return digest(partition.key, trajectory_id)[:16]
