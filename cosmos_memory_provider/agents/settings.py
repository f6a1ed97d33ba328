"""Arguments that are a value or a function of the session, and those that all providers of a run follow."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any, TypeAlias, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from agent_framework import AgentSession, SessionContext, SupportsAgentRun

from .._util import checks
from .._util.tasks import resolved
from ..errors import ConfigurationError

T = TypeVar("T")

PerSession: TypeAlias = T | Callable[[AgentSession], T | Awaitable[T]]


async def value_for(session: AgentSession, setting: PerSession[Any]) -> Any:
    """Return `setting`, or what it gives for `session` if it is a function, sync or async."""
    return await resolved(setting(session) if callable(setting) else setting)


async def required(name: str, session: AgentSession, setting: PerSession[Any]) -> Any:
    """Like `value_for`, but refuse None. For a setting that limits what a run sees, None would remove the limit."""
    if (value := await value_for(session, setting)) is None:
        raise ConfigurationError(f"The provider's {name} function returned None. It must give a value for every run.")
    return value


@dataclass(frozen=True, slots=True)
class Settings:
    """How one run is to be treated."""

    thread_id: str | None = None
    record: bool = True
    inline: bool = False
    namespace: str | None = None


@dataclass(frozen=True, slots=True)
class SharedArguments:
    """A memory provider's arguments, from which each run's `Settings` are made."""

    thread_id: PerSession[str | None]
    record: PerSession[bool]
    inline: bool
    namespace: PerSession[str] | None

    def __post_init__(self) -> None:
        if self.thread_id is not None and not callable(self.thread_id):
            checks.identifier("thread_id", self.thread_id)
        if not callable(self.record):
            checks.instance("record", self.record, bool, "True, False or a function of the session")
        checks.instance(
            "namespace", self.namespace, Callable | None, "a function of the session (or use bank.in_namespace)"
        )
        checks.instance("inline", self.inline, bool, "True or False")

    async def settings(self, session: AgentSession, context: SessionContext) -> Settings:
        """Each function is called once in a run, so that all its providers get the same answer."""
        key = f"cosmos_memory.settings:{id(self)}"
        if key not in context.metadata:
            thread_id, record = await value_for(session, self.thread_id), await value_for(session, self.record)
            checks.instance("what thread_id returns", thread_id, str | None, "a str or None")
            checks.instance("what record returns", record, bool, "True or False")
            namespace = self.namespace and checks.identifier(
                "what namespace returns", await required("namespace", session, self.namespace)
            )
            context.metadata[key] = Settings(thread_id, record, self.inline, namespace)
        settings: Settings = context.metadata[key]
        return settings


async def followed(agent: SupportsAgentRun | None, session: AgentSession, context: SessionContext) -> Settings:
    """Combine the settings of the agent's memory providers, wherever they are in its list."""
    found = (getattr(provider, "_shared", None) for provider in getattr(agent, "context_providers", ()))
    every = [await shared.settings(session, context) for shared in found if isinstance(shared, SharedArguments)]
    if len(namespaces := {chosen.namespace for chosen in every} - {None}) > 1:
        raise ConfigurationError(
            "This agent's memory providers name different namespaces, so the others cannot follow."
        )
    return Settings(
        namespace=next(iter(namespaces), None),
        thread_id=next((chosen.thread_id for chosen in every if chosen.thread_id), None),
        record=all(chosen.record for chosen in every),
        inline=any(chosen.inline for chosen in every),
    )


def zone(timezone: str | tzinfo | None) -> tzinfo | None:
    checks.instance("timezone", timezone, str | tzinfo | None, "an IANA name or a tzinfo")
    try:
        return ZoneInfo(timezone) if isinstance(timezone, str) else timezone
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError('timezone must be an IANA name, such as "Europe/Lisbon"') from None
