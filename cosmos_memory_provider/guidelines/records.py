"""What a user's partition holds for playbooks: trajectories, and a pointer to each playbook that they fed."""

from collections.abc import Iterator
from typing import Any, Self

from pydantic import BaseModel, Field

from ..storage.cleanups import Forget
from ..storage.records import Moment, Record, ThreadScoped
from ..storage.restatements import Context
from ..stores.protocol import Partition, digest


class Step(BaseModel, frozen=True):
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
        min_users: Its app's, for the guidelines that it teaches.
    """

    type = "trajectory"
    origin = "words"
    queued = True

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
    min_users: int = 2
    rules: dict[str, Any] = Field(default_factory=dict)

    def texts(self) -> Iterator[str]:
        yield from (self.task, self.answer, self.feedback, self.error)
        for step in self.steps:
            yield from (step.arguments, step.result, step.error)

    def after(self, forget: Forget) -> Self | None:
        """Delete it whole if it holds forgotten words. Tool data has no sentences to cut at."""
        if self.id in forget.ids or forget.takes_thread(self.thread_id):
            return None
        context = forget.context(self.thread_id, self.at, [self.task])
        data = [text for step in self.steps for text in (step.arguments, step.result, step.error)]
        # A step's JSON may have been shortened, so its values are found by their quotation marks.
        values = [value for text in (*data, self.error) for value in (text, *text.split('"')[1::2])]
        holds = (
            forget.said(self.task, "user", Context(self.thread_id))
            or any(forget.said(text, "assistant", context) for text in (self.answer, self.feedback))
            or any(forget.said(text, "data", context) for text in values)
        )
        return None if holds else self

    def _indexed(self) -> dict[str, Any]:
        return {"tag": agent_key(self.agent_id), "at": self.at.timestamp()}


class Contribution(Record):
    """Written before a user's runs first support a playbook. It outlives them, so that `erase` finds that support."""

    type = "contribution"
    origin = "none"
    merged = False  # it is written again when the runs are learned again

    agent_id: str


def agent_key(agent_id: str) -> str:
    """The id of a user's contribution to this agent's playbook, and the tag of their trajectories."""
    return f"c{digest(agent_id)}"


def user_key(partition: Partition) -> str:
    return digest("supporter", partition.key)[:16]


def run_key(partition: Partition, trajectory_id: str) -> str:
    return digest(partition.key, trajectory_id)[:16]
