"""What the person said in a workflow, where several agents are handed each message and some are written by code."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass

from agent_framework import Executor, Message, SupportsAgentRun

from . import messages
from .blocks import warn_once

# An attribute of a message. It survives copies and checkpoints, and is in no request and no history.
_CLAIMS = "_cosmos_memory_claims"
_MANAGED = ("MagenticAgentExecutor", "BaseGroupChatOrchestrator")
_CONTINUE = "please continue."  # what a sequential workflow adds for a model that needs a user's message last


@dataclass(frozen=True, slots=True)
class WorkflowStep:
    """The executor that is running an agent. `opens` means that its input comes from outside the workflow."""

    executor: Executor
    opens: bool

    @classmethod
    def current(cls) -> "WorkflowStep | None":
        """Find it among the callers. The framework tells a provider nothing of workflows, nor marks what they write."""
        frame = inspect.currentframe()
        while frame := frame and frame.f_back:
            if frame.f_code.co_name == "execute" and isinstance(executor := frame.f_locals.get("self"), Executor):
                return cls(executor, frame.f_locals.get("source_executor_ids") == [f"internal:{executor.id}"])
        return None

    def is_managed(self) -> bool:
        """Whether every "user" message is written by the workflow's manager, or for it."""
        managed = any(kind.__name__ in _MANAGED for kind in type(self.executor).__mro__)
        if managed:
            warn_once(
                "A Magentic participant or a group's manager does not hear the person, so its runs are not recorded."
                " To learn what the person says, give memory to workflow.as_agent()."
            )
        return managed

    def unheard(self, agent: SupportsAgentRun, input: Sequence[Message]) -> list[Message]:
        """The input since the agent last spoke. The person may have said some of it to another agent."""
        new = messages.new_input(input, None if self.opens else agent.name or "UnnamedAgent")
        made_up = (None if self.opens else _CONTINUE, getattr(self.executor, "_autonomous_mode_prompt", None))
        # An enclosing agent's history arrives as input too.
        return [each for each in new if each.text not in made_up and not messages.source_of(each)]


def claim(message: Message, memory: str) -> bool:
    """Note that `message` is dealt with for `memory`, which names a store and a user. False if it already was."""
    claims = getattr(message, _CLAIMS, ())
    setattr(message, _CLAIMS, tuple({*claims, memory}))
    return memory not in claims
