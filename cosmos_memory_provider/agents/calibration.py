"""`calibrate`: which dose suits this model, measured on tasks that the playbook has not learned from."""

import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, get_args

from agent_framework import AgentResponse, AgentSession, SupportsAgentRun

from .._util import checks
from .._util.tasks import resolved
from ..errors import MemoryProviderError, describe
from ..guidelines.dosing import Dose, Selection
from ..guidelines.scoring import Calibration, Trial, judge
from ..playbook import Playbook
from .guidelines import GuidelineProvider, held_out
from .runs import Run

logger = logging.getLogger(__name__)

Task = Mapping[str, Any]
Build = Callable[[Task, GuidelineProvider], SupportsAgentRun | Awaitable[SupportsAgentRun]]
Check = Callable[[Task, AgentResponse[Any]], bool | Awaitable[bool]]


class _Measured(GuidelineProvider):
    """Hands out what any new user would get. It has no deadline: a run without its dose would be miscounted."""

    def __init__(self, playbook: Playbook, dose: Dose) -> None:
        super().__init__(playbook, dose=dose, user_id=self._guest, on_missing_user="skip")
        self.used = False

    def _guest(self, session: AgentSession) -> None:
        self.used = True

    async def _select(self, run: Run, task: str) -> Selection:
        return await self._selector.select(task, self.dose, None, embed_seconds=None)


async def calibrate(playbook: Playbook, tasks: Iterable[Task], *, build: Build, check: Check) -> Calibration:
    """Run every task at every dose, one run at a time, and recommend a dose. Nothing is learned from these runs.

    Args:
        tasks: Mappings with a "prompt", a "scenario" that variants of one task share, and whatever `check` needs.
            A task with no scenario is its own.
        build: Given a task and a provider, returns an agent that has it among its `context_providers`, with its tools
            in a fresh state. Sync or async.
        check: Given the task and the response, says whether the task was completed. Sync or async.

    A run that raises counts as failed, but if all do, the last error is raised. So is any from `build` or `check`.
    """
    checks.instance("playbook", playbook, Playbook, "a Playbook")
    for name, function in (("build", build), ("check", check)):
        if not callable(function):
            raise TypeError(f"{name} must be a function, not {type(function).__name__}")
    scenarios = _scenarios(tasks)
    errors: list[Exception] = []

    async def trial(task: Task, dose: Dose) -> Trial:
        provider = _Measured(playbook, dose)
        agent = await resolved(build(task, provider))
        checks.instance("build's result", agent, SupportsAgentRun, "an Agent")
        try:
            response = await agent.run(task["prompt"])
        except MemoryProviderError:
            raise
        except Exception as error:  # noqa: BLE001  # a dose that overflows the model's context has failed that task
            logger.warning("A run at dose %s crashed: %s", dose, describe(error))
            errors.append(error)
            return Trial(False, crashed=True)
        if not provider.used:
            raise ValueError("build must put the provider that it is given among the agent's context_providers")
        return Trial(bool(await resolved(check(task, response))), _tokens(response))

    token = held_out.set(True)
    try:
        results = {
            dose: [[await trial(task, dose) for task in variants] for variants in scenarios] for dose in get_args(Dose)
        }
    finally:
        held_out.reset(token)
    if len(errors) == len(results) * sum(map(len, scenarios)):
        raise errors[-1]
    return judge(results)


def _scenarios(tasks: Iterable[Task]) -> list[list[Task]]:
    checks.instance("tasks", tasks, Iterable, "a list of mappings")
    scenarios: dict[object, list[Task]] = {}
    for task in tasks:
        checks.instance("each of tasks", task, Mapping, 'a mapping such as {"prompt": ..., "scenario": ...}')
        checks.string('each task\'s "prompt"', task.get("prompt"))
        checks.instance('each task\'s "scenario"', task.get("scenario"), str | int | None, "a str or an int")
        scenarios.setdefault(object() if task.get("scenario") is None else task["scenario"], []).append(task)
    if not scenarios:
        raise ValueError("tasks must not be empty")
    return list(scenarios.values())


def _tokens(response: AgentResponse[Any]) -> int | None:
    usage = response.usage_details or {}
    parts = (usage.get("input_token_count") or 0) + (usage.get("output_token_count") or 0)
    return parts or usage.get("total_token_count") or None
