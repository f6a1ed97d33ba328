"""State in three scopes. Each key is an item of its own, so that writers of different keys never conflict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .._util.batching import batched
from ..storage.head import DeletionFence, Head
from ..storage.records import ThreadScoped
from ..storage.transactions import Transactions
from ..storage.visibility import VisibleRecords
from ..stores.protocol import MAX_WRITES, Put, Where, Write, in_batches
from .records import AppValue, Session, Value, removal

OWN, USER, APP, TEMP = "", "user:", "app:", "temp:"

Values = dict[str, str]
"""JSON text by key."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A session, if it is stored, and the state that it sees: its own keys and the shared ones."""

    id: str
    session: Session | None
    values: Values
    fence: DeletionFence


class States:
    """The stored sessions of one user."""

    def __init__(self, transactions: Transactions, user_id: str) -> None:
        self._transactions, self._db = transactions, transactions.db
        self._user_id, self._partition = user_id, transactions.db.user(user_id)
        self._app = AppValue.partition(transactions.db.namespace)

    async def read(self, id: str) -> Snapshot:
        fence = DeletionFence()
        visible = await self._transactions.visible(self._partition, fence)
        session, values = await self._own(visible, id)
        values |= {value.key: value.value async for value in visible.walk(Value, USER)}
        values |= {value.key: value.value async for value in self._db.walk(AppValue, self._app, Where())}
        return Snapshot(id, session, values, fence)

    async def write(self, session: Session, values: Values, seen: Snapshot | None) -> Snapshot | None:
        """Store what differs from `seen`, and return what to compare with next time.

        With nothing `seen`, `values` replace the session's own keys, and add to the shared ones. Returns None, and
        stores nothing, if the user has been erased or the thread forgotten since.
        """
        fence = DeletionFence()
        visible = await self._transactions.visible(self._partition, fence)
        if seen and seen.fence.is_gone(visible.head, session.thread_id):
            return None
        stored, own = await self._own(visible, session.id)
        before = seen.values if seen else {}
        if not (seen and stored and seen.id == session.id):
            before = {key: text for key, text in before.items() if _scope(key) != OWN} | own
        changes: dict[str, str | None] = dict.fromkeys(before.keys() - values.keys())
        changes |= {key: text for key, text in values.items() if before.get(key) != text}
        if stored and stored.thread_id != session.thread_id:
            changes = own | changes  # each key names the thread that it goes with

        writes = [_writes(session, key, text) for key, text in changes.items() if _scope(key) != APP]
        for batch in _batches(writes if stored == session else [*writes, [Put(session.item())]]):
            if not await self._commit(batch, fence, session.thread_id):
                return None
        for batch in _batches([_writes(session, key, text) for key, text in changes.items() if _scope(key) == APP]):
            await self._db.commit(self._app, batch)
        return Snapshot(session.id, session, values, fence)

    async def delete(self, id: str) -> None:
        visible = await self._transactions.visible(self._partition)
        ids = [id] + [value.id async for value in visible.walk(Value, id)]
        for batch in _batches([removal(item_id) for item_id in ids]):
            await self._db.commit(self._partition, batch, shred=True)
        await self._db.tidy()

    async def _own(self, visible: VisibleRecords, id: str) -> tuple[Session | None, Values]:
        """Read a session and its own keys. They share a tag, so one query gives a consistent view."""
        stored = [
            visible.current(record) async for record in self._db.walk(ThreadScoped, self._partition, Where(tag=id))
        ]
        session = next((record for record in stored if isinstance(record, Session)), None)
        return session, {record.key: record.value for record in stored if session and isinstance(record, Value)}

    async def _commit(self, writes: list[Write], fence: DeletionFence, thread_id: str | None) -> bool:
        async def plan(head: Head) -> list[Write]:
            return [] if fence.is_gone(head, thread_id) else writes

        return await self._transactions.append(self._partition, self._user_id, plan)


def _scope(key: str) -> str:
    return next(prefix for prefix in (USER, APP, OWN) if key.startswith(prefix))


def _writes(session: Session, key: str, text: str | None) -> list[Write]:
    """Return the writes that set `key` to `text`, or that remove it if `text` is None."""
    prefix = _scope(key)
    scope, thread_id = (session.id, session.thread_id) if prefix == OWN else (prefix, None)
    id, kind = Value.id_of(scope, key), AppValue if prefix == APP else Value
    if text is None:
        return removal(id)
    return [Put(kind(id=id, scope=scope, key=key, value=text, thread_id=thread_id).item())]


def _batches(groups: Sequence[Sequence[Write]]) -> Iterator[list[Write]]:
    """Split writes into transactions, keeping the two writes of each removal together."""
    for some in batched(groups, MAX_WRITES // 2):
        yield from in_batches(write for group in some for write in group)
