"""The errors that callers can catch."""

from collections.abc import Iterator


class MemoryProviderError(Exception):
    """The base of every error of ours. Bad arguments raise `ValueError` or `TypeError` instead."""


class MissingUserError(MemoryProviderError):
    """A run has no user id, or two that differ."""


class ConfigurationError(MemoryProviderError):
    """A setting is missing or does not fit the store. The message names the fix."""


class StoreError(MemoryProviderError):
    """The store could not be read or written."""


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """`error` and the errors that it wraps."""
    for _ in range(10):
        if error is None:
            return
        yield error
        error = error.__cause__


def http_status(error: BaseException) -> int | None:
    statuses = (getattr(cause, "status_code", None) for cause in causes(error))
    return next((status for status in statuses if isinstance(status, int)), None)


def describe(error: BaseException) -> str:
    """`error` in a few words that are safe to log. Only our own messages are kept: others may quote a user."""
    if isinstance(error, MemoryProviderError):
        return str(error)
    status = http_status(error)
    return type(error).__name__ + (f" (HTTP {status})" if status else "")
