"""`GuidelineProvider`: a dose of guidelines before a run, and its trajectory stored after it."""

import logging
import secrets
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from agent_framework import AgentSession, ContextProvider, Message, SessionContext, SupportsAgentRun

from .._util import checks, telemetry
from ..errors import StoreError, describe
from ..guards.apply import masked
from ..guards.secrets import asks_for_secret
from ..guidelines.capture import LONGEST_TEXT, Transcript, answer_in, steps_in
from ..guidelines.dosing import Dose, Serving, block
from ..playbook import Playbook, internals_of
from ..storage.head import DeletionFence
from . import messages
from .tools import FORGET
from .users import UserId, Users

logger = logging.getLogger(__name__)

held_out: ContextVar[bool] = ContextVar("held_out", default=False)
"""True while tasks are run to measure a playbook. No provider, in any sub-agent, then stores a trajectory."""


@dataclass(slots=True)
class _Run:
    """What one run's hooks share."""

    user_id: str | None
    task: str
    fence: DeletionFence = field(default_factory=DeletionFence)
    handed: list[str] = field(default_factory=list)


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
        self._engine, self._doser, self._trajectories = internals_of(playbook)
        checks.one_of("dose", dose, get_args(Dose))
        checks.one_of("on_missing_user", on_missing_user, ("raise", "skip"))
        self.playbook, self.dose = playbook, dose
        self._users = Users(user_id, source_id)
        self._guests_allowed, self._read_only = on_missing_user == "skip", read_only
        self._run_key = f"{source_id}:{id(self)}"

    async def report(self, session: AgentSession, *, success: bool, feedback: str = "") -> bool:
        """Say how the session's latest run turned out. False if it was not stored, as a run that crashed is not.

        To report later, keep `session.state[source_id]["run_id"]` and call `Playbook.report`.
        """
        checks.instance("session", session, AgentSession, "the AgentSession that was run")
        user_id, run_id = await self._user(session), session.state.get(self.source_id, {}).get("run_id")
        if user_id is None or run_id is None:
            return False
        return await self.playbook.report(user_id, run_id, success=success, feedback=feedback)

    async def before_run(
        self, *, agent: SupportsAgentRun, session: AgentSession, context: SessionContext, state: dict[str, Any]
    ) -> None:
        state.pop("run_id", None)  # if this run crashes, a report must not fall on the one before
        resumed = messages.resumes_a_call(context.input_messages)
        task = state.get("task", "") if resumed else messages.query(context.input_messages)
        run = context.metadata[self._run_key] = _Run(await self._user(session), task)
        self._engine.start()
        on_service = context.service_session_id is not None
        run.handed = list(state.get("sent", [])) if on_service else []
        if self.dose == "none" or (resumed and on_service):
            return
        with telemetry.one_run(context.metadata):
            serving = await self._serve(run)
        fixed, chosen = ([each for each in part if each.id not in run.handed] for part in serving)
        run.handed += (each.id for each in (*fixed, *chosen))
        # The framework puts a history that it adds by itself ahead of every provider, which would move the fixed part
        # on each turn. And nothing may stand between a call and its result.
        self._put_first(context, [block(fixed), block(chosen) if resumed else ""])
        if chosen and not resumed:
            context.extend_messages(f"{self.source_id}.chosen", [Message("user", [block(chosen)])])

    async def after_run(
        self, *, agent: SupportsAgentRun, session: AgentSession, context: SessionContext, state: dict[str, Any]
    ) -> None:
        run: _Run | None = context.metadata.pop(self._run_key, None)
        if run is None:
            return
        try:
            if run.handed and session.service_session_id is not None:
                state["sent"] = run.handed
            state.pop("task", None)
            if context.response and context.response.user_input_requests:
                # The run goes on once its call is approved or refused, and is stored whole then.
                state["task"] = masked(run.task[: 2 * LONGEST_TEXT], self._engine.policy)[:LONGEST_TEXT]
            elif run.user_id is not None and not self._read_only and not held_out.get():
                await self._capture(run, run.user_id, self._users.thread(session), context, state)
        except Exception as error:  # noqa: BLE001  # raising here would lose the answer and its history
            logger.error("A run's trajectory was lost: %s", describe(error))

    async def _user(self, session: AgentSession) -> str | None:
        return await (self._users.find(session) if self._guests_allowed else self._users.require(session))

    async def _serve(self, run: _Run) -> Serving:
        engine = self._engine
        try:
            return await engine.outbox.read(
                lambda: self._doser.serve(run.task, self.dose, run.user_id, embed_seconds=engine.embed_seconds)
            )
        except StoreError as error:
            telemetry.count("degraded_runs")
            if engine.policy.on_outage == "raise":
                raise
            logger.warning("Answering without guidelines: %s", error)
            return Serving()

    def _put_first(self, context: SessionContext, blocks: Sequence[str]) -> None:
        if first := [Message("user", [text]) for text in blocks if text]:
            context.extend_messages(self, first)
            ours = context.context_messages.pop(self.source_id)
            context.context_messages = {self.source_id: ours, **context.context_messages}

    async def _capture(
        self, run: _Run, user_id: str, thread_id: str, context: SessionContext, state: dict[str, Any]
    ) -> None:
        before = context.get_messages(include_input=True)
        start = max((at for at, message in enumerate(before) if messages.user_text(message)), default=0)
        output = context.response.messages if context.response else []
        steps, answer = steps_in([*before[start:], *output]), answer_in(output)
        secret_asked = bool(state.pop("secret_asked", False)) or asks_for_secret(answer_in(before[:start]))
        if asks_for_secret(answer):
            state["secret_asked"] = True
        if not run.task or any(step.tool == FORGET for step in steps):
            return  # a request to forget something names it
        transcript = Transcript(run.task, steps, answer, secret_asked=secret_asked)
        run_id = state["run_id"] = secrets.token_hex(16)
        await self._engine.outbox.write(
            lambda: self._trajectories.store(user_id, run_id, transcript, thread_id=thread_id, fence=run.fence),
            wait=False,
        )
