"""What the sender of a request may reach."""

import sys
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Self, TypeAlias

from .._util import checks
from ..errors import Forbidden
from ..models import Owner, Space

if TYPE_CHECKING:
    from starlette.requests import Request


class Grant:
    """Access over HTTP to one user's memory, with none of the operator's powers.

    Args:
        namespace: The user's tenant. None is the bank's own.
        spaces: Those that the user may read, as `Space` or by name.
        read_only: Refuses every verb that changes memory.
    """

    def __init__(
        self, user_id: str, *, namespace: str | None = None, spaces: Sequence[Space | str] = (), read_only: bool = False
    ) -> None:
        self.user_id: str | None = checks.identifier("user_id", user_id)
        self.namespaces = None if namespace is None else [checks.identifier("namespace", namespace)]
        named = checks.listed("spaces", spaces, 'Space("acme")', sys.maxsize - 1)
        self.spaces = frozenset(space if isinstance(space, Space) else Space(space) for space in named)
        self.read_only = bool(read_only)

    @classmethod
    def operator(cls, *, namespaces: Sequence[str] | None = None, read_only: bool = False) -> Self:
        """Access to every user and space, in the bank's own namespace or else in those named."""
        grant = cls("operator", read_only=read_only)
        grant.user_id = None  # which no argument can bring about, so a missing id never makes an operator
        if namespaces is not None:
            named = checks.listed("namespaces", namespaces, '"acme"', sys.maxsize - 1)
            grant.namespaces = list(dict.fromkeys(checks.identifier("each of namespaces", name) for name in named))
        return grant


Authorize: TypeAlias = Callable[["Request"], Grant | Awaitable[Grant | None] | None]


def granted_namespace(grant: Grant, named: str | None, own: str) -> str:
    """The namespace that a request is for. If it names none, that is the grant's only one, or the bank's `own`."""
    granted = (own,) if grant.namespaces is None else grant.namespaces
    if named is None and len(granted) > 1 and own not in granted:
        raise ValueError("namespace is missing: this grant covers several, so name one.")
    if named is None:
        named = granted[0] if len(granted) == 1 else own
    if named not in granted:
        raise Forbidden("This grant does not cover that namespace. Leave namespace out, or name one that it covers.")
    return named


def granted_owner(grant: Grant, user_id: str | None, space: str | None) -> Owner:
    """The user or space that a request is about. If it names neither, that is the grant's user."""
    if user_id is not None and space is not None:
        raise ValueError("Give user_id or space, not both.")
    if space is not None:
        return granted_space(grant, space)
    if (user_id := grant.user_id if user_id is None else user_id) is None:
        raise ValueError("user_id is missing: an operator's request must say whose memory it is about.")
    if grant.user_id not in (None, user_id):
        raise Forbidden("This grant is for another user. Leave user_id out, or use that user's grant.")
    return user_id


def granted_space(grant: Grant, name: str) -> Space:
    if grant.user_id is not None and Space(name) not in grant.spaces:
        raise Forbidden("This grant does not name that space. Leave it out, or use a grant that names it.")
    return Space(name)
