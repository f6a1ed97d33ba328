"""`DurableSessionStore`. Subclassing the framework's `SessionStore` warns that it is experimental, so import lazily."""

import json
import logging
import warnings
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from typing import Any

from agent_framework import AgentSession, SessionStore

from .._util import checks
from ..bank import MemoryBank, engine_of
from ..sessions.message_text import to_json
from ..sessions.records import MAX_JSON, Session, fits
from ..sessions.state import APP, TEMP, Snapshot, States, Values
from .users import NAMED_THREAD, STATE_KEY, Users

logger = logging.getLogger(__name__)

_PLAIN = "~"


class DurableSessionStore(SessionStore):
    """The sessions of one user. It is cheap to make one for each request.

    A key of `session.state` belongs to its session, unless it starts with `user:` (shared by this user's sessions),
    `app:` (by the bank's whole namespace) or `temp:` (never stored). Values are stored as given.

    Args:
        app_read_only: What a change to an `app:` key does, as every user would get it. By default `set` raises. True
            ignores it: use that wherever a client can write state, as with AG-UI. False stores it.
    """

    def __init__(self, bank: MemoryBank, user_id: str, *, app_read_only: bool | None = None) -> None:
        super().__init__()
        checks.instance("app_read_only", app_read_only, bool | None, "True or False")
        self._engine, self._app_read_only = engine_of(bank), app_read_only
        self._states = States(self._engine.transactions, user_id)
        # Names the attribute with what a session held when this bank last read or wrote it for this user. A copy of
        # the session keeps it. It is not in the state, which a client may write.
        self._seen = f"_cosmos_memory_seen_{id(self._engine.background)}_{self._engine.db.user(user_id).key}"
        self._unwritten = (TEMP,) if app_read_only is False else (TEMP, APP)

    async def get(self, session_id: str) -> AgentSession | None:
        """Return a copy of the stored session with the current shared keys, or None if it is not stored."""
        snapshot = await self._states.read(self._id(session_id))
        return self._session(session_id, snapshot) if snapshot.session else None

    async def open(self, session_id: str) -> AgentSession:
        """Return the stored session, or else a new one with the shared keys. A new one is not stored until `set`."""
        return self._session(session_id, await self._states.read(self._id(session_id)))

    async def set(self, session_id: str, session: AgentSession) -> None:
        """Store the keys that were changed or removed since `session` was read. Of two changes to one, the last wins.

        A session that did not come from `get` or `open` removes no shared key. One that was read before its user was
        erased, or its thread forgotten, is not stored. A value that is not JSON raises, and nothing is stored.
        """
        id = self._id(session_id)
        checks.instance("session", session, AgentSession, "an AgentSession")
        values = self._values(session.state)
        ids = to_json({"session_id": session.session_id, "service_session_id": session.service_session_id})
        thread_id = Users(None, STATE_KEY).thread(session, getattr(session, NAMED_THREAD, None))
        record = Session(id=id, ids=ids, thread_id=thread_id)
        before: Snapshot | None = getattr(session, self._seen, None)
        if self._app_read_only is None:
            await self._refuse_app_changes(id, session.state, before)
        if before:
            # What we may not write counts as unchanged.
            values |= {key: text for key, text in before.values.items() if key.startswith(self._unwritten)}
        if after := await self._states.write(record, values, before):
            setattr(session, self._seen, after)
        else:
            logger.warning("A session was not stored: its user was erased, or its thread forgotten. Open it again.")

    async def delete(self, session_id: str) -> None:
        """Remove the session and its own keys, if it is stored. Shared keys, history and artifacts stay."""
        await self._states.delete(self._id(session_id))

    async def _refuse_app_changes(self, id: str, state: dict[str, Any], before: Snapshot | None) -> None:
        """Raise if `state` changes an `app:` key. A session that was not read here may hold them as they are stored."""
        given = {key: _encoded(key, value) for key, value in state.items() if key.startswith(APP)}
        if before:
            changed = given.items() ^ {item for item in before.values.items() if item[0].startswith(APP)}
        else:
            changed = given.items() - (await self._states.read(id)).values.items() if given else set()
        if changed:
            raise ValueError(
                f"session.state[{min(changed)[0]!r}] was changed, and every user would get that. If only your own code"
                " writes state, pass app_read_only=False to the store. To ignore such changes, pass app_read_only=True."
            )

    def _id(self, session_id: str) -> str:
        self.validate_session_id(session_id)
        self._engine.start()
        return Session.id_of(session_id)

    def _session(self, session_id: str, snapshot: Snapshot) -> AgentSession:
        ids = json.loads(snapshot.session.ids) if snapshot.session else {"session_id": session_id}
        session = AgentSession.from_dict({**ids, "state": {k: json.loads(v) for k, v in snapshot.values.items()}})
        session.state = {key: _retyped(value, _unescaped) for key, value in session.state.items()}
        setattr(session, self._seen, snapshot)
        if snapshot.session and snapshot.session.thread_id != Users(None, STATE_KEY).thread(session):
            setattr(session, NAMED_THREAD, snapshot.session.thread_id)
        return session

    def _values(self, state: dict[str, Any]) -> Values:
        for key in state:
            checks.identifier("each key of session.state", key)
        return {key: _encoded(key, value) for key, value in state.items() if not key.startswith(self._unwritten)}


def _encoded(key: str, value: object) -> str:
    """`value` as the framework serializes it, which covers messages and registered types."""
    carrier = AgentSession()
    try:
        carrier.state[key] = _retyped(value, _escaped)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # our error says it better
            text = to_json(carrier.to_dict()["state"][key], allow_nan=False)
        _check_keys(value)
    except (TypeError, ValueError, RecursionError) as error:
        refusal = TypeError if isinstance(error, TypeError) else ValueError
        raise refusal(
            f"session.state[{key!r}] is not JSON: {error}. Convert it, register its type with register_state_type(),"
            f' or keep it under a "{TEMP}" key.'
        ) from None
    if not fits(text):
        raise ValueError(
            f"session.state[{key!r}] is over {MAX_JSON:,} bytes of JSON. Keep files in Artifacts, and messages in a"
            " DurableHistoryProvider."
        )
    return text


def _retyped(value: Any, edit: Callable[[str], str]) -> Any:
    """`value` with `edit` applied to the "type" of each plain dict in it."""
    if type(value) in (dict, defaultdict, OrderedDict):
        return {k: edit(v) if k == "type" and isinstance(v, str) else _retyped(v, edit) for k, v in value.items()}
    return [_retyped(element, edit) for element in value] if type(value) in (list, tuple) else value


def _escaped(name: str) -> str:
    """Escape a "type" that the framework would misread: it takes any `{"type": "message"}` for a `Message`."""
    try:
        is_free = type(AgentSession.from_dict({"session_id": "", "state": {"": {"type": name}}}).state[""]) is dict
    except ValueError:
        is_free = False
    return name if is_free and not name.startswith(_PLAIN) else _PLAIN + name


def _unescaped(name: str) -> str:
    return name.removeprefix(_PLAIN)


def _check_keys(value: object) -> None:
    """Refuse keys that are not strings, as the framework would turn 1 into "1" without saying so."""
    if isinstance(value, dict) and not all(isinstance(key, str) for key in value):
        raise TypeError("a dict has a key that is not a str")
    for element in value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ():
        _check_keys(element)
