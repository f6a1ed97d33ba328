"""The half of `MemoryBank` that an operator uses: moving data, and the work of a whole namespace."""

from collections.abc import AsyncIterable, AsyncIterator, Iterable, Mapping
from typing import Any, Self

from ._util import checks
from .engine import listing, transfer
from .engine.retention import LIFETIMES, Retention
from .engine.syncing import Sync
from .engine.wiring import Engine
from .errors import ConfigurationError
from .memory import relearning
from .models import Space, Status
from .storage.audit import AuditedOwner


class Operations:
    """A base of `MemoryBank`, and of nothing else."""

    _engine: Engine

    async def export(self, user_id: str | Space) -> AsyncIterator[dict[str, Any]]:
        """All that is held about a user, hidden or not, as JSON records that `load` reads."""
        engine = self._use(owner=user_id)
        await engine.audit.flush(AuditedOwner(engine.db.user(user_id), str(user_id)))
        async for record in transfer.export(engine.transactions, user_id, for_user=engine.editor.actor == "user"):
            yield record

    async def export_app_state(self) -> AsyncIterator[dict[str, Any]]:
        """The namespace's `app:` keys, which belong to no user, as JSON records that `load` reads."""
        async for record in transfer.export_app_state(self._use().transactions):
            yield record

    async def load(self, records: Iterable[Mapping[str, Any]] | AsyncIterable[Mapping[str, Any]]) -> int:
        """Store exported records, embedding them afresh. Returns how many were new, so it is safe to run again."""
        checks.instance("records", records, Iterable | AsyncIterable, "an iterable of exported records")
        return await transfer.load(self._use(), records)

    async def users(self, *, limit: int | None = None, after: str | None = None) -> list[str]:
        """The namespace's user ids, sorted. It reads an entry for every user, so keep it off the reply path."""
        checks.page(limit, after)
        return await listing.users(self._use().transactions, limit, after)

    async def spaces(self) -> list[Space]:
        """The namespace's spaces, sorted by name. It costs as much as `users`."""
        return list(map(Space, await listing.users(self._use().transactions, None, None, Space)))

    async def namespaces(self) -> list[str]:
        """The store's namespaces that hold anything, sorted. It reads an entry for every user of each."""
        return await listing.namespaces(self._use().transactions)

    async def relearn(self, user_id: str | Space | None = None) -> int:
        """Queue stored turns and unfiled memories for the extractor again, of one user or of all. Returns how many.

        It takes a model, which is shown only words that are still visible. What it says again is not doubled, and no
        correction or retraction is undone. Recall works meanwhile, and `flush` waits for the end.
        """
        engine = self._use() if user_id is None else self._use(owner=user_id)
        if not (engine.policy.extract and engine.background.may_relearn):
            raise ConfigurationError("relearn needs a model: pass extractor=ChatExtractor(client), with extract=True.")
        heads = engine.db.find(listing.HEADS)
        total = 0
        for partition in [engine.db.user(user_id)] if user_id else [head.partition async for head in heads]:
            total += await relearning.queue(engine.transactions, partition)
            engine.background.adopt(partition)
        return total

    async def sync_from(self, source: Self) -> int:
        """Make this namespace equal to the source's, and return how many records that wrote or deleted.

        The source may be in use: run it again to catch up. Raises `ConfigurationError`, and changes nothing, if
        anything else has written to this namespace.
        """
        checks.instance("source", source, Operations, "a MemoryBank")
        changed = await Sync(source._use(), self._use()).run()
        self._engine.background.expect_leftovers()
        return changed

    async def apply_retention(self, *, dry_run: bool = False) -> int:
        """Apply this bank's lifetimes to what is already stored, and return how many items that removed or dated anew.

        An `expires_at` that the app gave stays. With `dry_run`, it only counts.
        """
        return (await Retention(self._use(), LIFETIMES, dry_run=bool(dry_run)).run()).changed

    async def status(self) -> Status:
        """What is pending and what failed, in the whole namespace."""
        engine = self._use()
        stored = next((stall.reason for _, stall in await listing.stalls(engine.transactions)), None)
        last_error = engine.background.jobs.last_error or stored or engine.background.filtered.last_notice
        return await listing.status(engine.transactions, queued=len(engine.outbox), last_error=last_error)

    async def retry(self, user_id: str | None = None) -> int:
        """Queue again the turns that were set aside, of one user or of all. Returns how many."""
        return await self._use().editor.retry(user_id)

    async def flush(self, timeout: float = 30.0) -> bool:
        """Wait until what this bank has recorded is stored and learned, and return False if `timeout` passes first.

        It also waits for audit events, `on_change`, and turns that another process is learning. With `worker=False`
        it does not wait for learning.
        """
        checks.number("timeout", timeout)
        return await self._use().background.flush(timeout)

    async def sweep(self) -> None:
        """Look for learning and deletions that any process left unfinished, and try each once.

        A bank with `worker=True` does this by itself, at start-up and every five minutes.
        """
        await self._use().background.sweep()

    def _use(self, **ids: str | Space) -> Engine:
        """Check the `ids`, of which only an `owner` may be a space, and start the background work."""
        for name, value in ids.items():
            if not isinstance(value, Space):
                checks.identifier("user_id" if name == "owner" else name, value)
            elif name != "owner":
                raise TypeError(f"{name} must be a user's id. A Space is written to only by remember and correct.")
        self._engine.start()
        return self._engine
