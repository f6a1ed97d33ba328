"""All that we rely on in Agent Framework without its promise. `tests/agents/test_framework.py` fails if any changes.

The framework tells a provider nothing of the workflow that runs it, and what a workflow writes looks just like a
person's message. It sets no context variable for an executor, and its spans name one only while tracing is on. So
`track_steps` wraps `Executor.execute`, to note the executor in a context variable. Unlike the call stack, that reaches
any task which middleware starts.

It decides who keeps a conversation before it calls any provider, so `keep_threads_local` wraps `RawAgent.run`. And a
message that it injects looks like one that other middleware made up, so `track_injections` wraps what injects it.
"""

import re
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, wraps
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import agent_framework
from agent_framework import (
    AgentSession,
    ChatContext,
    Content,
    Executor,
    HistoryProvider,
    InMemoryHistoryProvider,
    Message,
    MessageInjectionMiddleware,
    RawAgent,
    SessionContext,
    SupportsAgentRun,
    apply_compaction,
)

from .._util.warning import warn_once

TESTED = (1, 26)
_CLAIMS = "_cosmos_memory_claims"
_NEED_THE_SERVICE = ("conversation_id", "previous_response_id", "conversation", "continuation_token", "background")

_injected: WeakKeyDictionary[AgentSession, list[Message]] = WeakKeyDictionary()
_meant_for_service: WeakSet[AgentSession] = WeakSet()


@cache
def warn_if_untested() -> None:
    """A rename in the framework would raise nothing here."""
    if tuple(map(int, re.findall(r"\d+", agent_framework.__version__)[:2])) > TESTED:
        warn_once(
            f"This release has not been tested on agent-framework-core {agent_framework.__version__}, where a"
            f" workflow's own text might be recorded as the user's. Upgrade it, or use {TESTED[0]}.{TESTED[1]}."
        )


@dataclass(frozen=True, slots=True)
class WorkflowStep:
    """One executor's handling of one message.

    Attributes:
        opens: The message comes from outside the workflow.
        outer: The step that runs this workflow, if it is nested in another.
        earlier_turns: The executor's count of autonomous turns when the step began.
    """

    executor: Executor
    opens: bool
    outer: "WorkflowStep | None"
    earlier_turns: int

    @property
    def is_handoff(self) -> bool:
        return self._is_a("HandoffAgentExecutor")

    @property
    def is_managed(self) -> bool:
        """Whether every "user" message is written by a workflow's manager, or for it."""
        managed = self._is_a("MagenticAgentExecutor", "BaseGroupChatOrchestrator")
        return managed or bool(self.outer and self.outer.is_managed)

    @property
    def is_autonomous(self) -> bool:
        """Whether a handoff has gone on without the person. This holds even if middleware has reworded its prompt."""
        return _autonomous_turns(self.executor) > self.earlier_turns

    def wrote(self, message: Message) -> bool:
        """Whether `message` is a workflow's own: an autonomous prompt, or the nudge that follows another's reply."""
        is_nudge = message.text == "please continue." and not self.opens
        is_prompt = message.text == getattr(self.executor, "_autonomous_mode_prompt", None)
        return is_nudge or is_prompt or bool(self.outer and self.outer.wrote(message))

    def _is_a(self, *names: str) -> bool:
        """Check the executor's class by name, as these classes are in an optional package."""
        return any(kind.__name__ in names for kind in type(self.executor).__mro__)


current_step: ContextVar[WorkflowStep | None] = ContextVar("workflow_step", default=None)


@cache
def track_steps() -> None:
    """Set `current_step` in every workflow from now on. Calling this again does nothing."""
    execute = Executor.execute

    @wraps(execute)
    async def as_step(self: Executor, message: Any, source_executor_ids: list[str], *rest: Any, **named: Any) -> None:
        opens = source_executor_ids == [f"internal:{self.id}"]
        token = current_step.set(WorkflowStep(self, opens, current_step.get(), _autonomous_turns(self)))
        try:
            await execute(self, message, source_executor_ids, *rest, **named)
        finally:
            current_step.reset(token)

    Executor.execute = as_step  # type: ignore[method-assign]


class _LocalHistory(InMemoryHistoryProvider):
    """Unlike the history that the framework would add, it leaves out the agent's sessions that are on the service."""

    async def before_run(self, *, context: SessionContext, **named: Any) -> None:
        if context.service_session_id is None:
            await super().before_run(context=context, **named)


@cache
def keep_threads_local(is_ours: Callable[[object], bool]) -> None:
    """From now on `store` is False for an agent with a provider that `is_ours`, unless the app has chosen."""
    run = RawAgent.run

    @wraps(run)
    def locally(self: RawAgent[Any], *given: Any, **named: Any) -> Any:
        providers, session = self.context_providers, named.get("session")
        if getattr(self.client, "STORES_BY_DEFAULT", False) and any(map(is_ours, providers)):
            options = named.get("options") or {}
            chosen = {
                name: value for name, value in (*self.default_options.items(), *options.items()) if value is not None
            }
            on_service = any(map(chosen.get, _NEED_THE_SERVICE)) or (session and session.service_session_id)
            if "store" not in chosen and not on_service and session not in _meant_for_service:
                named["options"] = {**options, "store": False}
                if session and not any(isinstance(p, HistoryProvider) and p.load_messages for p in providers):
                    providers.insert(0, _LocalHistory())
                if _injects(self, named):  # it sends what it injects alone, and no other history would keep that
                    self.require_per_service_call_history_persistence = True
        return run(self, *given, **named)

    def session_maker(self: RawAgent[Any]) -> Callable[..., AgentSession]:
        if not any(map(is_ours, self.context_providers)):
            raise AttributeError("create_conversation")
        return _session_for_service

    RawAgent.run = locally  # type: ignore[method-assign]
    # AG-UI calls this if an agent has it, and gives no other sign of `use_service_session=True`.
    RawAgent.create_conversation = property(session_maker)  # type: ignore[attr-defined]


def _session_for_service(*, session_id: str | None = None) -> AgentSession:
    _meant_for_service.add(session := AgentSession(session_id=session_id))
    return session


def _injects(agent: RawAgent[Any], arguments: Mapping[str, Any]) -> bool:
    of_run = (arguments.get("client_kwargs") or {}).get("middleware", ())  # the agent's own is among these by now
    of_client = getattr(agent.client, "chat_middleware", ())
    return any(isinstance(middleware, MessageInjectionMiddleware) for middleware in (*of_run, *of_client))


@cache
def track_injections() -> None:
    """Fill the lists of `injected_into` from now on."""
    drain = MessageInjectionMiddleware._drain_pending_messages

    @wraps(drain)
    def noting(self: MessageInjectionMiddleware, session: AgentSession, messages: Any) -> list[Message]:
        request = drain(self, session, messages)
        _injected.get(session, []).extend(request[len(messages) :])
        return request

    MessageInjectionMiddleware._drain_pending_messages = noting  # type: ignore[method-assign]


def injected_into(session: AgentSession, context: SessionContext) -> list[Message]:
    """The messages that are injected into this run. The list grows as the run goes on."""
    _injected[session] = context.metadata.setdefault("cosmos_memory.injected", [])
    return _injected[session]


def _autonomous_turns(executor: Executor) -> int:
    return getattr(executor, "_autonomous_mode_turns", 0)


def is_hidden_handoff(agent: SupportsAgentRun) -> bool:
    """Whether `agent` belongs to a handoff, but runs in a context that its executor did not pass on."""
    sources = [provider.source_id for provider in getattr(agent, "context_providers", ())]
    step = current_step.get()
    return "agent_framework.handoff" in sources and not (step and getattr(step.executor, "agent", None) is agent)


def is_handoff_result(content: Content) -> bool:
    return isinstance(content.result, str) and content.result.startswith('{"handoff_to":')


def loop_of(context: SessionContext) -> object | None:
    """The token that all the runs of one `AgentLoopMiddleware` loop share, or None outside a loop."""
    return context.options.get("_agent_loop_iteration")


def source_of(message: Message) -> str | None:
    """The id of the provider that added `message` to a run, if one did."""
    attribution = message.additional_properties.get("_attribution")
    return attribution.get("source_id") if isinstance(attribution, Mapping) else None


def claim(message: Message, memory: str) -> bool:
    """Note that `message` is dealt with for `memory`, which names a store and a user. False if it already was.

    The note is an attribute, which survives a workflow's copies and checkpoints, and is in no request and no history.
    """
    claims = getattr(message, _CLAIMS, ())
    setattr(message, _CLAIMS, tuple({*claims, memory}))
    return memory not in claims


def blank(message: Message) -> None:
    """Empty `message`, and the copies of it that a workflow's agents keep, which share its contents."""
    while message.contents:
        message.contents.pop().text = ""


async def compact_early(context: ChatContext, request: list[Message]) -> list[Message]:
    """Apply the call's compaction to `request` now, and stop the client from applying it after all middleware."""
    strategy = context.kwargs.get("compaction_strategy") or getattr(context.client, "compaction_strategy", None)
    if strategy is None:
        return request
    context.kwargs["compaction_strategy"] = _leave_unchanged
    tokenizer = context.kwargs.get("tokenizer") or getattr(context.client, "tokenizer", None)
    return await apply_compaction(request, strategy=strategy, tokenizer=tokenizer)


async def _leave_unchanged(messages: list[Message]) -> bool:
    return False
