"""The bank's verbs over HTTP. Importing this needs no extra; building the app does."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from .._util import checks
from ..bank import MemoryBank
from ..errors import require_extra
from .grants import Authorize, Grant

if TYPE_CHECKING:
    from starlette.types import ASGIApp

__all__ = ["Grant", "memory_api"]


def memory_api(bank: MemoryBank, *, authorize: Authorize) -> "ASGIApp":
    """An ASGI app that offers the bank's verbs as `POST /v1/VERB`, with their arguments as a JSON body.

    Serve it, or mount it under any prefix. It neither opens nor closes `bank`.

    Args:
        authorize: A function (sync or async) of the Starlette request, which returns what its sender may reach.
            `None` answers 401. An `HTTPException` that it raises is the answer, and any other exception answers 500.
    """
    checks.instance("bank", bank, MemoryBank, "a MemoryBank")
    checks.instance("authorize", authorize, Callable, "a function that takes the request and returns a Grant or None")
    require_extra("api")
    from .app import application

    return application(bank, authorize)
