"""Web pages to see, correct and delete memory. Importing this needs no extra; building the pages does."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from .._util import checks
from ..bank import MemoryBank
from ..errors import require_extra

if TYPE_CHECKING:
    from starlette.requests import Request
    from starlette.types import ASGIApp

__all__ = ["memory_pages"]


def memory_pages(
    bank: MemoryBank, *, user_id: Callable[["Request"], str | Awaitable[str | None] | None], home: str | None = None
) -> "ASGIApp":
    """An ASGI app where people see, correct and delete their own memory. Mount it under any prefix.

    It has no operator's pages, and cannot release a memory from quarantine. It neither opens nor closes `bank`.

    Args:
        user_id: A function (sync or async) of the Starlette request, which asks your own sign-in who sent it.
            `None` or `""` answers 401, and an exception that it raises is left to your app.
        home: The URL of your app, such as `"/"`. Every page then links back to it.
    """
    checks.instance("bank", bank, MemoryBank, "a MemoryBank")
    if not callable(user_id):
        raise TypeError("user_id must be a function that takes the request and returns the signed-in user's id")
    if home is not None and not checks.string("home", home).startswith(("/", "http://", "https://")):
        raise ValueError(f"home must start with /, http:// or https://, not {home!r}")
    require_extra("console")
    from .apps import for_users

    return for_users(bank, user_id, home)
