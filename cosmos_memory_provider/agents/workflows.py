"""What the person said in a workflow, where several agents are handed each message and some are written by code."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass

from agent_framework import Executor, Message, SupportsAgentRun

from .._util.warning import warn_once
from . import messages

# An attribute of a message. It survives copies and checkpoints, and is in no request and no history.
_CLAIMS = "_cosmos_memory_claims"
_CONTINUE = "please continue."  # what a sequential workflow adds for a model that needs a user's message last


@dataclass(frozen=True, slots=True)
class WorkflowStep:
    """The executor that is running an agent. `opens` means that its input comes from outside the workflow."""

    executor: Executor
    opens: bool

    @classmethod
    def current(cls) -> "WorkflowStep | None":
        """Find it among the callers. The framework tells a provider nothing of workflows, nor marks what they write.

        Only this task's callers are seen, so never another user's run.
        """
        frame = inspect.currentframe()
        while frame := frame and frame.f_back:
            if frame.f_code.co_name == "execute" and isinstance(executor := frame.f_locals.get("self"), Executor):
                return cls(executor, frame.f_locals.get("source_executor_ids") == [f"internal:{executor.id}"])
        return None

    def is_managed(self) -> bool:
        """Whether every "user" message is written by the workflow's manager, or for it."""
        if managed := self._is_a("MagenticAgentExecutor", "BaseGroupChatOrchestrator"):
            warn_once(
                "A Magentic participant or a group's manager does not hear the person, so its runs are not recorded."
                " To learn what the person says, give memory to workflow.as_agent()."
            )
        return managed

    def new_user_input(self, agent: SupportsAgentRun, input: Sequence[Message]) -> list[Message]:
        """Return what the person has newly said in `input`. Other agents may have answered it already."""
        made_up = (None if self.opens else _CONTINUE, getattr(self.executor, "_autonomous_mode_prompt", None))
        # An enclosing agent's history arrives as input too.
        given = [each for each in input if each.text not in made_up and not messages.source_of(each)]
        if self.opens:
            return [*messages.new_input(given)]
        if self._is_a("HandoffAgentExecutor"):  # only here can the person have had whole exchanges with another agent
            return [*messages.new_input(given, agent.name)]
        while given and not messages.user_text(given[-1]):
            given.pop()
        return [*messages.new_input(given)]

    def _is_a(self, *names: str) -> bool:
        """Check the executor's class by name, as these classes are in an optional package."""
        return any(kind.__name__ in names for kind in type(self.executor).__mro__)


def claim(message: Message, memory: str) -> bool:
    """Note that `message` is dealt with for `memory`, which names a store and a user. False if it already was."""
    claims = getattr(message, _CLAIMS, ())
    setattr(message, _CLAIMS, tuple({*claims, memory}))
    return memory not in claims
