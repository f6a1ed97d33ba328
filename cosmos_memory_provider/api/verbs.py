"""Which of the bank's verbs are offered, and to whom. Each takes its arguments and its result from the bank's own."""

import inspect
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Annotated, Any, Literal, get_args, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, create_model

from ..bank import MOST_SPACES, MemoryBank, acting_as, engine_of
from ..engine.transfer import audit_export
from ..errors import Forbidden
from ..models import Memory, Space, Turn
from .grants import Grant, granted_namespace, granted_owner, granted_space

MOST_TURNS = 1000
MOST_LISTED = 10_000

# A user's grant may give these. Any other argument is the operator's, including one that the bank gains later.
_USERS_ARGUMENTS = {
    *("thread_id", "item_id", "memory_id", "turns", "text", "kind", "subjects", "valid_until"),
    *("query", "budget", "where", "spaces", "mode", "past", "status", "limit", "after", "newest_first"),
}
_CURRENT = ("active", "ended")
_AS_JSON = {
    "spaces": Annotated[list[str], Field(max_length=MOST_SPACES)],
    "turns": Annotated[list[Turn], Field(max_length=MOST_TURNS)],
    "limit": Annotated[int, Field(ge=1, le=MOST_LISTED)],
}


class Verb:
    """One method of the bank. `users` says what a user's grant may call it on: their own memory, or spaces too."""

    def __init__(self, name: str, *, users: Literal["own", "spaces"] | None, writes: bool = False) -> None:
        self.name, self.users, self.writes = name, users, writes
        method = getattr(MemoryBank, name)
        hints = get_type_hints(method)
        self.description = inspect.getdoc(method)
        self.returns = list[dict[str, Any]] if inspect.isasyncgenfunction(method) else hints["return"]
        self.result: TypeAdapter[Any] = TypeAdapter(self.returns)
        _, *parameters = inspect.signature(method).parameters.values()
        self._defaults = {parameter.name: parameter.default for parameter in parameters}
        self.body = _body(name, self._defaults, hints)
        # Another site's page can post no body with the user's cookies, and that must not do for `erase`.
        self.needs_body = writes or any(field.is_required() for field in self.body.model_fields.values())

    def check(self, grant: Grant) -> None:
        if grant.user_id is not None and self.users is None:
            raise Forbidden(f"{self.name} needs an operator's grant, and this one is for one user.")
        if grant.read_only and self.writes:
            raise Forbidden(f"{self.name} changes memory, so it needs a grant that is not read-only.")

    async def call(self, bank: MemoryBank, grant: Grant, body: BaseModel) -> Any:
        given = {name: getattr(body, name) for name in body.model_fields_set}
        bank = bank.in_namespace(granted_namespace(grant, given.pop("namespace", None), engine_of(bank).db.namespace))
        owner = None
        if "user_id" in self._defaults:
            owner = granted_owner(grant, given.pop("user_id", None), given.pop("space", None))
        if "spaces" in given:
            given["spaces"] = [granted_space(grant, name) for name in given["spaces"]]
        is_user, is_shared = grant.user_id is not None, isinstance(owner, Space)
        if is_user:
            self._check_for_user(given, is_shared)
            bank = acting_as(bank, "user")
        result = getattr(bank, self.name)(*([] if owner is None else [owner]), **given)
        if owner is not None and isinstance(result, AsyncIterator):
            await audit_export(engine_of(bank), owner)
            return result
        return _for_user(await result, is_shared) if is_user else await result

    def _check_for_user(self, given: dict[str, Any], is_shared: bool) -> None:
        for name in sorted(given.keys() - _USERS_ARGUMENTS):
            if given[name] not in (self._defaults[name], []):
                raise Forbidden(f"{name} needs an operator's grant, and this one is for one user. Leave it out.")
        is_current = given.get("status", "active") in _CURRENT and not given.get("past")
        if is_shared and not (self.users == "spaces" and is_current):
            raise Forbidden("A user's grant can only read a space's current memories. Use an operator's grant.")


def _body(verb: str, defaults: dict[str, Any], hints: dict[str, Any]) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for name, default in defaults.items():
        kind = _AS_JSON.get(name, hints[name])
        fields[name] = kind | None if default is None else kind, ... if default is inspect.Parameter.empty else default
    if "user_id" in defaults:
        fields["user_id"] = _optional("Whose memory. A user's grant may leave it out; an operator's may not.")
    if Space in get_args(hints.get("user_id")):
        fields["space"] = _optional("A space's name, in place of user_id.")
    fields["namespace"] = _optional("The tenant, if the grant covers several.")
    config = ConfigDict(extra="forbid", strict=True)
    return create_model(f"{verb.title().replace('_', '')}Request", __config__=config, **fields)


def _optional(description: str) -> Any:
    return str | None, Field(None, description=description)


def _for_user(result: Any, is_shared: bool) -> Any:
    """`result` without the app's metadata, and without what a space no longer shows."""
    match result:
        case Memory():
            return None if is_shared and result.status not in _CURRENT else replace(result, metadata=None)
        case dict():
            return {key: _for_user(memory, is_shared) for key, memory in result.items()}
        case list():
            return [_for_user(value, is_shared) for value in result]
    return result


VERBS = [
    Verb("recall", users="own"),
    Verb("record", users="own", writes=True),
    Verb("search", users="spaces"),
    Verb("memories", users="spaces"),
    Verb("subjects", users="spaces"),
    Verb("profile", users="spaces"),
    Verb("get", users="spaces"),
    Verb("threads", users="own"),
    Verb("explain", users="own"),
    Verb("remember", users="own", writes=True),
    Verb("correct", users="own", writes=True),
    Verb("mentions", users="own"),
    Verb("forget", users="own", writes=True),
    Verb("forget_thread", users="own", writes=True),
    Verb("erase", users="own", writes=True),
    Verb("export", users="own"),
    Verb("audit", users="own"),
    Verb("restore", users=None, writes=True),
    Verb("pin", users=None, writes=True),
    Verb("rename_subject", users=None, writes=True),
    Verb("merge", users=None, writes=True),
    Verb("users", users=None),
    Verb("spaces", users=None),
    Verb("status", users=None),
    Verb("flush", users=None),
]
