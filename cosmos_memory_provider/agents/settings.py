"""Provider arguments that are a value, or a function of the session."""

import inspect
from collections.abc import Awaitable, Callable
from datetime import tzinfo
from typing import Any, TypeAlias, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from agent_framework import AgentSession

from .._util import checks

T = TypeVar("T")

PerSession: TypeAlias = T | Callable[[AgentSession], T | Awaitable[T]]


async def value_for(session: AgentSession, setting: PerSession[Any]) -> Any:
    """Return `setting`, or what it gives for `session` if it is a function, sync or async."""
    value = setting(session) if callable(setting) else setting
    return await value if inspect.isawaitable(value) else value


def zone(timezone: str | tzinfo | None) -> tzinfo | None:
    checks.instance("timezone", timezone, str | tzinfo | None, "an IANA name or a tzinfo")
    try:
        return ZoneInfo(timezone) if isinstance(timezone, str) else timezone
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(
            'timezone must be an IANA name, such as "Europe/Lisbon". If it is one, `pip install tzdata`.'
        ) from None
