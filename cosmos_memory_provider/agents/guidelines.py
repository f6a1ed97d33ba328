"""`GuidelineProvider`: a dose of guidelines before a run, and its trajectory stored after it."""

import secrets
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, get_args

from agent_framework import AgentSession, ContextProvider, SessionContext, SupportsAgentRun

from .._util import checks
from ..guards.apply import masked_dialogue
from ..guards.secrets import asks_for_secret
from ..guidelines.capture import LONGEST_TEXT, Transcript, answer_in, steps_in
from ..guidelines.dosing import Dose, Selection, block
from ..playbook import Playbook, in_namespace, internals_of
from . import messages
from .blocks import Blocks
from .content_filter import FilterFallback
from .runs import Run, Runs, output
from .tools import FORGET
from .users import UserId

held_out: ContextVar[bool] = ContextVar("held_out", default=False)
"""True while tasks are run to measure a playbook. No provider, in any sub-agent, then stores a trajectory."""


@dataclass(slots=True)
class _Run(Run):
    task: str = ""


class GuidelineProvider(ContextProvider):
    """Hands an agent what its playbook has learned, and gives the playbook each run to learn from.

    Args:
        dose: "curated" is the core and what suits the task, "full" is everything, and "none" only learns.
        user_id: As for `CosmosMemoryContextProvider`.
        on_missing_user: "skip" gives guests the shared guidelines, and learns nothing from them.
        read_only: Hand out guidelines, but store no runs.
    """

    def __init__(
        self,
        playbook: Playbook,
        *,
        dose: Dose = "curated",
        user_id: UserId = None,
        source_id: str = "cosmos_guidelines",
        on_missing_user: Literal["raise", "skip"] = "raise",
        read_only: bool = False,
    ) -> None:
        super().__init__(checks.identifier("source_id", source_id))
        self._engine, self._selector, _ = internals_of(playbook)
        checks.one_of("dose", dose, get_args(Dose))
        self.playbook, self.dose = playbook, dose
        self._runs = Runs(_Run, self._engine, "guidelines", source_id, user_id, on_missing_user, read_only=read_only)

    async def report(self, session: AgentSession, *, success: bool, feedback: str = "") -> bool:
        """Say how the session's latest run turned out. Returns False if it was not stored, as after a crash.

        To report later, keep `session.state[source_id]["run_id"]` and call `Playbook.report`.
        """
        checks.instance("session", session, AgentSession, "the AgentSession that was run")
        user_id, state = await self._runs.user(session), session.state.get(self.source_id, {})
        if not user_id or "run_id" not in state:
            return False
        playbook = in_namespace(self.playbook, state.get("namespace", self._engine.db.namespace))
        return await playbook.report(user_id, state["run_id"], success=success, feedback=feedback)

    async def before_run(
        self, *, agent: SupportsAgentRun, session: AgentSession, context: SessionContext, state: dict[str, Any]
    ) -> None:
        state.pop("run_id", None)  # if this run crashes, a report must not apply to the one before
        run = await self._runs.start(agent, session, context, state)
        run.task = state.get("task", "") if run.resumes else messages.query(context.input_messages)
        if self.dose == "none" or (run.resumes and run.on_service):
            await self._runs.read_with_head(run)
            return
        task = run.task or messages.query(context.get_messages(include_input=True))
        selection = await self._select(run, task)
        fixed, chosen = ([guideline for guideline in part if guideline.id not in run.sent] for part in selection)
        run.sent += (guideline.id for guideline in (*fixed, *chosen))
        # The framework puts a history that it adds by itself ahead of every provider, which would move the fixed part
        # on each turn. And nothing may stand between a call and its result.
        blocks = Blocks.of(agent, context, self, run.inline)
        blocks.add(context, self, block(fixed), first=True)
        blocks.add(context, self if run.resumes else f"{self.source_id}.chosen", block(chosen), first=run.resumes)
        texts = {guideline.id: guideline.text for guideline in (*fixed, *chosen)}
        FilterFallback.cover(context, self.source_id, run, texts)

    async def after_run(
        self, *, agent: SupportsAgentRun, session: AgentSession, context: SessionContext, state: dict[str, Any]
    ) -> None:
        await self._runs.end(agent, session, context, state, partial(self._capture, context, state))

    async def _select(self, run: Run, task: str) -> Selection:
        _, selector, _ = internals_of(in_namespace(self.playbook, run.engine.db.namespace))
        select = partial(selector.select, task, self.dose, run.user_id or None, embed_seconds=run.engine.embed_seconds)
        return await self._runs.read_with_head(run, select) or Selection()

    async def _capture(self, context: SessionContext, state: dict[str, Any], run: _Run) -> None:
        state.pop("task", None)
        if not self._runs.stores(run):
            return
        if context.response and context.response.user_input_requests:
            # The run goes on once its call is approved or refused, and is stored whole then.
            task = run.task[: 2 * LONGEST_TEXT]
            # A secret cannot wait in the state, and without it a call that repeats it could not be masked. So a task
            # with one is dropped, and the run is not stored.
            if masked_dialogue([task], self._engine.policy, secret_asked=run.secret_asked) == [task]:
                state["task"] = task[:LONGEST_TEXT]
            return
        before = context.get_messages(include_input=True)
        start = max((at for at, message in enumerate(before) if messages.user_text(message)), default=0)
        steps = steps_in([*before[start:], *output(context)])
        names_a_deletion = any(step.tool == FORGET for step in steps)
        if held_out.get() or not run.task or names_a_deletion:
            return
        secret_asked = run.secret_asked or asks_for_secret(answer_in(before[:start])[-LONGEST_TEXT:])
        transcript = Transcript(run.task, steps, answer_in(output(context)), secret_asked=secret_asked)
        run_id = state["run_id"] = secrets.token_hex(16)
        state["namespace"] = run.engine.db.namespace
        *_, trajectories = internals_of(in_namespace(self.playbook, state["namespace"]))
        await self._engine.outbox.write(
            lambda: trajectories.store(run.user_id, run_id, transcript, thread_id=run.thread_id, fence=run.fence),
            wait=False,
        )
