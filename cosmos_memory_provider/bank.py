"""`MemoryBank`, the public face of memory. It checks arguments and calls the engine. `operations.py` has the rest."""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from datetime import datetime
from typing import Any, Self, TypeVar, get_args

from agent_framework import SupportsGetEmbeddings

from ._util import checks
from .clients.local_embedder import LocalEmbedder
from .engine import explaining, listing, merging
from .engine.background import Background
from .engine.wiring import Engine, connect
from .errors import ConfigurationError
from .extractors.chat import ChatExtractor
from .memory.editor import Actor
from .models import (
    AuditEvent,
    Change,
    Explanation,
    Extractor,
    Filter,
    Hit,
    Kind,
    Memory,
    MemoryStatus,
    Recall,
    SearchMode,
    Space,
    Subject,
    Thread,
    Turn,
)
from .operations import Operations
from .policy import Policy
from .recall.block import Present
from .recall.candidates import Scope
from .stores.cosmos import CosmosStore
from .stores.cosmos.settings import CosmosSettings
from .stores.protocol import Store
from .stores.sqlite import SqliteStore

logger = logging.getLogger(__name__)

B = TypeVar("B", bound="MemoryBank")

MOST_SPACES = 8
_DEFAULT_POLICY = Policy()


class MemoryBank(Operations):
    """The memory of every user in one namespace of one store. It connects on first use.

    Args:
        store: A `SqliteStore`, a `CosmosStore`, or the path of a SQLite file.
        embedder: Defaults to `LocalEmbedder()`, but is required for Cosmos DB.
        extractor: With none, `RuleExtractor()` is used. It misses much, so turns are kept unless you set `turn_ttl`.
        namespace: Apps or tenants that share a store use different ones.
        clock: Dates items and leases. Timeouts and back-off use real time.
        worker: False leaves the learning to another process.
        on_change: Called with a `Change` after each commit of this bank, in the background. Sync or async.
    """

    def __init__(
        self,
        store: SqliteStore | CosmosStore | str | os.PathLike[str],
        *,
        embedder: SupportsGetEmbeddings[Any, Any, Any] | None = None,
        extractor: Extractor | None = None,
        policy: Policy = _DEFAULT_POLICY,
        namespace: str = "default",
        clock: Callable[[], datetime] | None = None,
        worker: bool = True,
        on_change: Callable[[Change], object] | None = None,
    ) -> None:
        store = SqliteStore(store) if isinstance(store, str | os.PathLike) else store
        checks.instance("store", store, Store, "a SqliteStore, a CosmosStore or a path")
        checks.instance("policy", policy, Policy, "a Policy")
        checks.instance("extractor", extractor, Extractor | None, "an Extractor, such as ChatExtractor(client)")
        if embedder is None and isinstance(store, CosmosStore):
            raise ConfigurationError("Cosmos DB needs an embedder: pass embedder=..., or use MemoryBank.from_env().")
        if embedder is not None and not hasattr(embedder, "get_embeddings"):
            raise TypeError(f"embedder must have get_embeddings(), which {type(embedder).__name__} does not")
        checks.instance("clock", clock, Callable | None, "a function that returns a datetime")
        checks.instance("on_change", on_change, Callable | None, "a function that takes a Change")
        if extractor is None and policy.extract and worker:
            logger.warning("No extractor was given, so RuleExtractor is used. ChatExtractor(client) learns far more.")
        checks.identifier("namespace", namespace)
        transactions = connect(store, embedder or LocalEmbedder(), namespace, policy, clock)
        background = Background(transactions, extractor, learns=worker, on_change=on_change)
        self._engine, self._owns_connection = Engine(background, policy, namespace), True

    @classmethod
    def from_env(cls, **options: Any) -> Self:
        """A bank on the Cosmos DB account and Azure models that the environment names. Keywords are as for a bank."""
        return bank_from(CosmosSettings(), cls, **options)

    def in_namespace(self, name: str) -> Self:
        """A bank for another tenant, on this one's store, clients and background work. Closing it only flushes."""
        tenant = copy(self)
        tenant._engine, tenant._owns_connection = self._engine.in_namespace(checks.identifier("name", name)), False
        return tenant

    async def __aenter__(self) -> Self:
        try:
            await self._engine.warm()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def record(self, user_id: str, thread_id: str, turns: Iterable[Turn], *, tags: Sequence[str] = ()) -> None:
        """Store turns durably, to be learned in the background. Raises `StoreError` if it cannot."""
        engine = self._use(user_id=user_id, thread_id=thread_id)
        checks.instance("turns", turns, Iterable, "a list of Turn")
        turns = list(turns)
        for turn in turns:
            checks.instance("each of turns", turn, Turn, "a Turn")
        parts = await engine.recorder.prepare(user_id, thread_id, turns, tags=checks.tags("tags", tags))
        await engine.recorder.store(user_id, parts)

    async def recall(
        self,
        user_id: str,
        query: str,
        *,
        thread_id: str | None = None,
        budget: int | None = None,
        where: Filter | None = None,
        spaces: Sequence[Space] = (),
    ) -> Recall:
        """The block that a run would be handed for `query`, leaving out the turns of `thread_id`."""
        engine = self._use(user_id=user_id)
        if thread_id is not None:
            checks.identifier("thread_id", thread_id)
        if budget is not None:
            checks.integer("budget", budget)
        scope = Scope(checked_filter(where), checked_spaces(spaces))
        present = Present(thread_id, whole_thread=thread_id is not None)
        return await engine.reader.recall(user_id, checks.string("query", query), present, budget=budget, scope=scope)

    async def search(
        self,
        user_id: str | Space,
        query: str,
        *,
        mode: SearchMode = "hybrid",
        limit: int = 10,
        past: bool = False,
        where: Filter | None = None,
    ) -> list[Hit]:
        """Find the memories, turns and summaries that best match `query`, best first.

        Unlike `recall`, it keeps hits that repeat each other. With `past`, it finds replaced memories too.
        """
        checks.one_of("mode", mode, get_args(SearchMode))
        checks.integer("limit", limit)
        reader, query = self._use(owner=user_id).reader, checks.string("query", query)
        return await reader.search(user_id, query, mode, limit, past=bool(past), where=checked_filter(where))

    async def memories(
        self,
        user_id: str | Space,
        *,
        status: MemoryStatus | None = "active",
        limit: int | None = None,
        after: str | None = None,
        newest_first: bool = False,
        where: Filter | None = None,
    ) -> list[Memory]:
        """Unexpired memories in the order they were made; `status=None` gives all. `after` is the last id you saw."""
        checks.one_of("status", status, (*get_args(MemoryStatus), None))
        checks.page(limit, after)
        transactions = self._use(owner=user_id).transactions
        found = await listing.memories(transactions, user_id, status, limit, after, newest_first, checked_filter(where))
        return [memory.public(transactions.db.now()) for memory in found]

    async def get(self, user_id: str | Space, item_id: str) -> Memory | Hit | None:
        """The memory with this id, whatever its status, or what may be recalled of the turn or summary.

        None if there is no such item, or if it has expired or been forgotten.
        """
        return await listing.item(self._use(owner=user_id, item_id=item_id).transactions, user_id, item_id)

    async def subjects(self, user_id: str | Space, *, where: Filter | None = None) -> list[Subject]:
        """What a user's memories are filed under, the latest first. It reads them all."""
        return await listing.subjects(self._use(owner=user_id).transactions, user_id, checked_filter(where))

    async def rename_subject(self, user_id: str | Space, name: str, into: str) -> None:
        """Give a subject another name. If that is an existing subject's, the two are merged."""
        editor = self._use(owner=user_id).editor
        await editor.rename_subject(user_id, checks.string("name", name), checks.string("into", into))

    async def profile(self, user_id: str | Space) -> dict[str, Memory]:
        """The active memories that have a key, by key."""
        return await listing.profile(self._use(owner=user_id).transactions, user_id)

    async def remember(
        self,
        user_id: str | Space,
        text: str,
        *,
        kind: Kind = "fact",
        confidence: float = 1.0,
        pinned: bool = False,
        key: str | None = None,
        tags: Sequence[str] = (),
        metadata: dict[str, Any] | None = None,
        at: datetime | None = None,
        expires_at: datetime | None = None,
        subjects: Sequence[str] = (),
        valid_until: datetime | None = None,
    ) -> Memory:
        """Add a memory, searchable at once. It is masked and screened, so check the result's `status`.

        Its text, kind and end are kept as given. The extractor then says, in the background, what it replaces.

        Args:
            key: It replaces the active memory with this key, and nothing that is learned replaces it. If it has an end,
                a lasting value returns then.
            metadata: Up to 4 KB of JSON, which no model is shown.
            at: When it was said, if before now. Of two that conflict, the later wins.
            expires_at: When it is removed, whatever the policy says.
            subjects: Up to eight names to file it under. With none, the extractor files it.
            valid_until: When it stops being true. It is then kept as history.
        """
        checks.one_of("kind", kind, get_args(Kind))
        checks.number("confidence", confidence, most=1)
        engine = self._use(owner=user_id)
        for name, value in (("at", at), ("expires_at", expires_at), ("valid_until", valid_until)):
            if value is not None:
                checks.moment(name, value)
        if expires_at and expires_at <= engine.db.now():
            raise ValueError("expires_at must be in the future: to remove a memory now, forget it")
        memory = await engine.editor.remember(
            user_id,
            checks.memory_text("text", text),
            kind=kind,
            confidence=confidence,
            pinned=bool(pinned),
            key=None if key is None else checks.label("key", key),
            tags=checks.tags("tags", tags),
            metadata=None if metadata is None else checks.metadata(metadata),
            at=at,
            expires_at=expires_at,
            subjects=checks.subjects(subjects),
            valid_until=valid_until,
        )
        return memory.public(engine.db.now())

    async def correct(self, user_id: str | Space, memory_id: str, text: str) -> Memory:
        """Supersede a memory with `text`, which keeps its kind and end.

        It also keeps its speaker, tags and key. If `text` is quarantined, the old one stays.
        """
        editor = self._use(owner=user_id, memory_id=memory_id).editor
        return (await editor.correct(user_id, memory_id, checks.memory_text("text", text))).public(
            self._engine.db.now()
        )

    async def restore(self, user_id: str | Space, memory_id: str) -> Memory:
        """Make a quarantined, superseded or retracted memory active again.

        What replaced it stays active too, unless the two have the same key. It is then dated now.
        """
        return (await self._use(owner=user_id, memory_id=memory_id).editor.restore(user_id, memory_id)).public(
            self._engine.db.now()
        )

    async def pin(self, user_id: str | Space, memory_id: str, *, pinned: bool = True) -> Memory:
        """Put a memory first in the profile, or with `pinned=False` undo that."""
        editor = self._use(owner=user_id, memory_id=memory_id).editor
        return (await editor.pin(user_id, memory_id, bool(pinned))).public(self._engine.db.now())

    async def forget(self, user_id: str | Space, item_id: str) -> bool:
        """Remove a memory or hit, its earlier versions, and the words that carried it. False if there was none."""
        return await self._use(owner=user_id, item_id=item_id).forgetter.forget(user_id, item_id) is not None

    async def mentions(self, user_id: str | Space, item_id: str) -> list[Hit]:
        """What shares an item's words or meaning and would survive `forget`, hidden or not. Ask before forgetting."""
        forgetter = self._use(owner=user_id, item_id=item_id).forgetter
        return await forgetter.mentions(user_id, await forgetter.preview(user_id, item_id))

    async def forget_thread(self, user_id: str, thread_id: str) -> None:
        """Remove a thread, and the memories that rest on it alone."""
        await self._use(user_id=user_id, thread_id=thread_id).forgetter.forget_thread(user_id, thread_id)

    async def erase(self, user_id: str | Space) -> None:
        """Remove all that a user has, audit log included. One marker without text stays, to stop late writes."""
        await self._use(owner=user_id).forgetter.erase(user_id)

    async def merge(self, from_user_id: str, into_user_id: str) -> None:
        """Move a guest's data to the user who they signed in as, and erase the guest. It is safe to repeat.

        If either is erased while it is copied, none of the guest's data is left anywhere. The guest's versions of an
        artifact follow the user's.
        """
        engine = self._use(from_user_id=from_user_id, into_user_id=into_user_id)
        if from_user_id == into_user_id:
            raise ValueError("from_user_id and into_user_id are the same: there is nothing to merge")
        await merging.Merge(engine, from_user_id, into_user_id).run()

    async def audit(
        self, user_id: str | Space, *, limit: int | None = None, after: str | None = None, newest_first: bool = False
    ) -> list[AuditEvent]:
        """The last 90 days of readings and changes, in order. `after` is the last id you saw."""
        events = await listing.events(self._use(owner=user_id), user_id, limit, after, newest_first)
        return [event.public() for event in events]

    async def explain(self, user_id: str, thread_id: str) -> list[Explanation]:
        """What each reply of a thread was handed or found with a tool, oldest first.

        A reply that was given to `record` was handed what `recall` gave for its `thread_id` since the reply before.
        """
        return await explaining.explain(self._use(user_id=user_id, thread_id=thread_id), user_id, thread_id)

    async def threads(self, user_id: str, *, limit: int | None = None, after: str | None = None) -> list[Thread]:
        """A user's threads, most recent first. `after` is the last id you saw."""
        checks.page(limit, after)
        return await listing.threads(self._use(user_id=user_id).transactions, user_id, limit, after)

    async def close(self) -> None:
        """Flush for at most 30 seconds, then disconnect. Clients that the bank was given stay open."""
        background = self._engine.background
        await (background.close() if self._owns_connection else background.flush_for_closing())


def checked_filter(where: Filter | None) -> Filter | None:
    checks.instance("where", where, Filter | None, 'a Filter, such as Filter(tags=["billing"])')
    return where


def checked_spaces(spaces: Sequence[Space]) -> tuple[Space, ...]:
    found = checks.listed("spaces", spaces, 'Space("acme")', MOST_SPACES)
    for space in found:
        checks.instance("each of spaces", space, Space, 'a Space, such as Space("acme")')
    return tuple(dict.fromkeys(found))


def engine_of(bank: MemoryBank) -> Engine:
    """The internals of a bank, for the providers and the other facades."""
    checks.instance("bank", bank, MemoryBank, "a MemoryBank")
    return bank._engine


def acting_as(bank: MemoryBank, actor: Actor) -> MemoryBank:
    """A view of `bank` whose edits are an operator's or a user's. A user's explains and exports no space's item."""
    view, engine = copy(bank), copy(bank._engine)
    view._engine, engine.editor = engine, engine.editor.acting_as(actor)
    return view


def bank_from(settings: CosmosSettings, kind: type[B], **options: Any) -> B:
    """Make a bank, taking from `settings` the clients that `options` leave out. The bank closes those."""
    policy = options.get("policy", _DEFAULT_POLICY)
    checks.instance("policy", policy, Policy, "a Policy")
    needs_embedder = options.get("embedder") is None
    needs_chat = options.get("extractor") is None and policy.extract and options.get("worker", True)
    settings.require(
        "cosmos_endpoint",
        *(["foundry_endpoint", "embedding_model"] if needs_embedder else []),
        *(["foundry_endpoint", "chat_model"] if needs_chat else []),
    )
    if needs_embedder:
        options["embedder"] = settings.embedder()
    if needs_chat:
        options["extractor"] = ChatExtractor(settings.chat_client())
    bank = kind(settings.store(), **options)
    bank._engine.background.closers.append(settings.close)
    return bank
