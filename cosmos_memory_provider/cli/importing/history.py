"""Counting what another product's export holds, and storing it. Each write leaves a receipt, so a rerun skips it."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from ..._util.batching import batched
from ...engine.wiring import Engine
from ...memory.comparing import COMPARED_AT_ONCE
from ...memory.learner import BATCH_BYTES, BATCH_PARTS
from ...memory.recorder import MAX_PART, MAX_TURN
from ...models import Owner, Space, Turn
from ...policy import Policy
from ...storage.records import Receipt
from ...stores.protocol import Create, Where, digest
from .formats import Conversation, Entry, LeftOut, Note

_TURNS_AT_ONCE = 200
_COUNTED = ("conversations", "turns", "memories", "old_turns", "old_memories")


class Plan:
    """What an import would store, and for whom.

    Attributes:
        owners: Where each user that the file names goes, with None for what names no one. No two go to one place.
        counts: The `old_` ones are past the policy's lifetimes.
        calls: About how many times the extractor would be asked, if nothing were stored yet.
    """

    def __init__(self, entries: Iterable[Entry], wanted: Sequence[Owner], policy: Policy) -> None:
        self.left_out = Counter[str]()
        by_user, now = defaultdict[str | None, Counter[str]](Counter), datetime.now(UTC)
        for entry in entries:
            if isinstance(entry, LeftOut):
                self.left_out[entry.what] += 1
            elif isinstance(entry, Note):
                by_user[entry.user_id].update(memories=1, old_memories=int(_is_too_old(entry.at, policy.fact_ttl, now)))
            elif texts := [turn.text[:MAX_TURN] for turn in entry.turns]:
                parts, size = sum(math.ceil(len(text) / MAX_PART) for text in texts), len("".join(texts).encode())
                batches = math.ceil(max(parts / BATCH_PARTS, size / BATCH_BYTES))
                old = sum(_is_too_old(turn.at, policy.turn_ttl, now) for turn in entry.turns)
                by_user[entry.user_id].update(conversations=1, turns=len(texts), old_turns=old, batches=batches)
        self.owners = _assigned(set(by_user), wanted) if by_user else {}
        for user in by_user.keys() - self.owners:
            whose = "entries of other users" if user else "entries that name no user"
            self.left_out[whose] += by_user[user]["conversations"] + by_user[user]["memories"]
        chosen = [by_user[user] for user in self.owners]
        self.counts = {name: sum(counts[name] for counts in chosen) for name in _COUNTED}
        calls = sum(counts["batches"] + math.ceil(counts["memories"] / COMPARED_AT_ONCE) for counts in chosen)
        self.calls = calls if policy.extract else 0
        if self.counts["turns"] and any(isinstance(owner, Space) for owner in wanted):
            raise ValueError("A space holds no conversations. Pass --user in place of --space.")


def _assigned(named: set[str | None], wanted: Sequence[Owner]) -> dict[str | None, Owner]:
    users = sorted(user for user in named if user is not None)
    if len(users) <= 1 and len(wanted) == 1:
        return {next(iter(users), None): wanted[0]}
    if not users:
        raise ValueError("The file does not say whose it is. Pass one --user ID.")
    if any(owner not in users for owner in wanted):
        raise ValueError(
            f"The file's users are never merged, so --user must choose among them: {', '.join(users[:10])}. "
            "Leave it out to import each under their own id."
        )
    return {user: user for user in users if not wanted or user in wanted}


class Writer:
    """Records conversations and remembers memories. A receipt outlives what it lists, so what is forgotten stays so."""

    def __init__(self, engine: Engine, policy: Policy) -> None:
        self._engine, self._db, self._policy = engine, engine.db, policy
        self._done: dict[Owner, set[str]] = {}

    async def write(self, owner: Owner, entry: Conversation | Note) -> int:
        """Return how many of its turns or memories were new."""
        if owner not in self._done:
            receipts = self._db.walk(Receipt, self._db.user(owner), Where([Receipt.type]))
            self._done[owner] = {key async for receipt in receipts for key in receipt.keys}
        return await (self._remember(owner, entry) if isinstance(entry, Note) else self._record(str(owner), entry))

    async def _remember(self, owner: Owner, note: Note) -> int:
        key = _key(note.text, str(note.at))
        if key in self._done[owner] or _is_too_old(note.at, self._policy.fact_ttl, self._db.now()):
            return 0
        fields = {name: value for name, value in note._asdict().items() if name != "user_id"}
        # No tag was on offer, so a filter treats it as unclassified, and not as one that the app has vouched for.
        await self._engine.editor.remember(owner, **fields, offered_tags=())
        await self._leave_receipt(owner, [key])
        self._done[owner].add(key)
        return 1

    async def _record(self, user_id: str, conversation: Conversation) -> int:
        new: dict[str, Turn] = {}
        for turn in (turn for turn in conversation.turns if _key(conversation.id, turn.id) not in self._done[user_id]):
            if _is_too_old(turn.at, self._policy.turn_ttl, self._db.now()):
                turn = replace(turn, id=_key("not kept", turn.id))  # so that a run with a longer lifetime can keep it
            if (key := _key(conversation.id, turn.id)) not in self._done[user_id]:
                new[key] = turn
        for keys in batched(list(new), _TURNS_AT_ONCE):
            parts = await self._engine.recorder.prepare(user_id, conversation.id, [new[key] for key in keys])
            await self._engine.recorder.store(user_id, parts)
            await self._leave_receipt(user_id, keys)
        return len(new)

    async def _leave_receipt(self, owner: Owner, keys: Sequence[str]) -> None:
        receipt = Receipt(id=f"r{digest(*keys)}", keys=tuple(keys))
        await self._engine.transactions.create(self._db.user(owner), str(owner), lambda _: [Create(receipt.item())])


def _key(*parts: str | None) -> str:
    return digest(*map(str, parts))[:16]


def _is_too_old(at: datetime | None, ttl: timedelta | None, now: datetime) -> bool:
    return ttl is not None and now - (at or now) >= ttl
