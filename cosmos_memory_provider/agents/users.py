"""The one rule by which every provider finds whose run it is."""

from collections.abc import Mapping, Sequence

from agent_framework import AgentSession

from .._util import checks
from ..errors import MissingUserError
from ..stores.protocol import digest
from .settings import PerSession, value_for

STATE_KEY = "cosmos_memory"
NAMED_THREAD = "_cosmos_memory_thread"  # an attribute of a session: what `thread_id=` gave in its last run
_DEFAULT_SOURCES = (STATE_KEY, "cosmos_history", "cosmos_guidelines", "cosmos_artifacts")

UserId = PerSession[str | None]


class Users:
    """Takes the id from `user_id` if that was given, and else from the providers' own part of the session's state.

    Top-level state is never read: an AG-UI client can write it.
    """

    def __init__(self, user_id: UserId, source_id: str) -> None:
        if user_id is not None and not callable(user_id):
            checks.identifier("user_id", user_id)
        self._user_id, self._keys = user_id, (source_id, STATE_KEY)
        # A provider with a name and a user of its own, such as a team's, may stand beside the person's.
        self._user_keys = self._keys if user_id is None or source_id in _DEFAULT_SOURCES else (source_id,)

    async def find(self, session: AgentSession) -> str | None:
        """Return the user id, or None for a guest. Raises `MissingUserError` if ids differ, or one is invalid."""
        given = await value_for(session, self._user_id)
        stated = _stated(session, self._user_keys, "user_id")
        # A function that finds no one has the last word, or a guest could claim an id through the state.
        ids = stated if self._user_id is None else [given, *stated] if given not in (None, "") else []
        if any(other != ids[0] for other in ids):
            raise MissingUserError("This run has two user ids that differ. Give the id in one place only.")
        try:
            return checks.identifier("user_id", ids[0]) if ids else None
        except (TypeError, ValueError) as error:
            raise MissingUserError(f"This run's user id cannot be used: {error}.") from None

    async def require(self, session: AgentSession) -> str:
        if (user_id := await self.find(session)) is None:
            raise MissingUserError(
                f'This run has no user id. Set session.state["{STATE_KEY}"] = {{"user_id": ...}} and pass the session'
                " to run(), or give the provider user_id=."
            )
        return user_id

    def thread(self, session: AgentSession, named: str | None = None) -> str:
        """Return `named`, the state's thread id or the session's id. A client may choose it, so any string will do."""
        thread_id = named or str(next(iter(_stated(session, self._keys, "thread_id")), session.session_id))
        return thread_id if checks.is_identifier(thread_id) else digest(thread_id)


def _stated(session: AgentSession, keys: Sequence[str], name: str) -> list[object]:
    parts = (session.state.get(key) for key in keys)
    return [part[name] for part in parts if isinstance(part, Mapping) and part.get(name) not in (None, "")]
