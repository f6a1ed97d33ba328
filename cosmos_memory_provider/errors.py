"""The errors that callers can catch."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

_EXTRAS = {"api": ("fastapi", "jwt", "uvicorn"), "console": ("jinja2", "python_multipart", "starlette", "uvicorn")}
_CODE = re.compile(r"[A-Za-z][A-Za-z0-9_.]{1,63}")


class MemoryProviderError(Exception):
    """The base of every error of ours. Bad arguments raise `ValueError` or `TypeError` instead."""


class MissingUserError(MemoryProviderError):
    """A run has no user id, or two that differ."""


class ConfigurationError(MemoryProviderError):
    """A setting is missing or does not fit the store. The message names the fix."""


class StoreError(MemoryProviderError):
    """The store could not be read or written."""


class Forbidden(ValueError):
    """The caller lacks the right to do this."""


class UnusableAnswer(ValueError):
    """A model refused, or garbled its answer. The message quotes nothing."""


def require_extra(extra: str) -> None:
    if missing := [name for name in _EXTRAS[extra] if not find_spec(name)]:
        raise ConfigurationError(
            f"This needs the extra `{extra}` (for {missing[0]}): install cosmos-memory-provider[{extra}]."
        )


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """`error` and the errors that it wraps."""
    for _ in range(10):
        if error is None:
            return
        yield error
        # The framework names no cause in its Mistral client, nor when it fails to parse a content filter's verdict.
        from_framework = type(error).__module__ == "agent_framework.exceptions"
        filtered = getattr(error.__context__, "code", None) == "content_filter" and not error.__suppress_context__
        error = error.__cause__ or (error.__context__ if from_framework or filtered else None)


def http_status(error: BaseException) -> int | None:
    statuses = _fields(error, "status_code", "code", "response.ResponseMetadata.HTTPStatusCode")
    return next((status for status in statuses if isinstance(status, int) and 100 <= status < 600), None)


def error_code(error: BaseException) -> str | None:
    """The service's name for the fault, such as "content_filter". Anything but one identifier is left out."""
    codes = _fields(error, "error_code", "code", "error.code", "response.Error.Code", "status", "type", "body.type")
    return next((code for code in codes if isinstance(code, str) and _CODE.fullmatch(code)), None)


def mentions(error: BaseException, *phrases: str) -> bool:
    """Whether `error` or a cause says any of these lower-case phrases. Most services name a fault only in words."""
    said = " ".join(map(str, causes(error))).lower()
    return any(phrase in said for phrase in phrases)


def describe(error: BaseException) -> str:
    """`error` in a few words that are safe to log. Only our own messages are kept: others may quote a user."""
    if isinstance(error, MemoryProviderError | UnusableAnswer):
        return str(error)
    if not (status := http_status(error)):
        return type(error).__name__
    code = error_code(error)
    return f"{type(error).__name__} (HTTP {status}{f', {code}' if code else ''})"


def _fields(error: BaseException, *paths: str) -> Iterator[Any]:
    """What `error` and its causes hold at each of `paths`. Every SDK has its own place for a status and a code."""
    for cause in causes(error):
        for path in paths:
            value: Any = cause
            for name in path.split("."):
                if isinstance(value, str):  # a response's body
                    with suppress(ValueError):
                        value = json.loads(value)
                value = value.get(name) if isinstance(value, dict) else getattr(value, name, None)
            yield value
