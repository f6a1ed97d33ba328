"""The parts behind one `MemoryBank`, wired together."""

import asyncio
import logging
from collections.abc import Callable
from datetime import datetime
from typing import Any

from agent_framework import SupportsGetEmbeddings

from .._util import tasks
from .._util.lru import Lru
from ..errors import StoreError
from ..memory.asking import Asker
from ..memory.editor import Editor
from ..memory.recorder import Recorder
from ..policy import Policy, for_learning
from ..recall.reader import Reader
from ..storage.connection import StoreConnection
from ..storage.database import Database
from ..storage.transactions import Transactions
from ..stores.protocol import Store, digest
from .background import Background
from .record_types import release

logger = logging.getLogger(__name__)

WARM_SECONDS = 30.0


def connect(
    store: Store,
    embedder: SupportsGetEmbeddings[Any, Any, Any],
    namespace: str,
    policy: Policy,
    clock: Callable[[], datetime] | None = None,
) -> Transactions:
    """Give access to one namespace of `store`. The connection is made on first use."""
    return Transactions(Database(StoreConnection(store, embedder, clock), namespace), policy, release)


class Engine:
    """What the facades and the providers work with.

    `policy` governs recall and recording, and a provider's may be stricter than its bank's. Edits and deletions
    always follow the bank's, as they rebuild the profile that every provider reads.
    """

    def __init__(self, background: Background, policy: Policy, namespace: str) -> None:
        self.background, self.policy = background, policy
        self._tenants: Lru[str, Engine] = Lru(1000)
        editing, notify = background.serving(namespace), background.notifier.notify
        self.audit, self.outbox = background.audit, background.outbox
        self.transactions = editing.under(policy, namespace)
        self.db = self.transactions.db
        self.asker = Asker(background.extractor)
        self.reader = Reader(self.transactions, self.audit)
        self.turn_ttl = for_learning(policy, has_extractor=background.has_extractor).turn_ttl
        self.recorder = Recorder(self.transactions, self.audit, background.expect_turns, self.turn_ttl)
        self.editor = Editor(editing, background.adopt, background.expect_turns, notify)
        self.forgetter = background.forgetter(namespace)

    def in_namespace(self, namespace: str | None) -> "Engine":
        """The engine of another tenant, on the same connection and background work. None is this one's."""
        if namespace is None or namespace == self.db.namespace:
            return self
        self._tenants[namespace] = self._tenants.get(namespace) or Engine(self.background, self.policy, namespace)
        return self._tenants[namespace]

    @property
    def embed_seconds(self) -> float:
        """How much of a hook's time the embedder may take, leaving the rest for a keyword search."""
        return 0.6 * self.policy.timeout

    def address(self, user_id: str) -> str:
        """A key for one user's memory in this store, which is the same for every bank and process that opens it."""
        return digest(self.db.connection.address, self.db.user(user_id).key)

    def start(self) -> None:
        """Start the background work. Every use calls this, so entering a bank is optional."""
        self.background.start()

    async def warm(self) -> None:
        """Connect and try the embedder, so that a bad setting shows now and the first run is as quick as the rest.

        A first sign-in can take many seconds, so the two go side by side and get longer than a hook does.
        """
        self.start()
        seconds = None if self.db.vectors.is_local else WARM_SECONDS  # a local model may have to be downloaded
        embedding = tasks.spawn(self.db.vectors.query("memory", seconds))
        try:
            await self._connect()
            await embedding
        except StoreError as error:
            if self.policy.on_outage == "raise":
                raise
            logger.warning("Starting without the store: %s", error)
        finally:
            await tasks.cancel([embedding])

    async def _connect(self) -> None:
        try:
            await asyncio.wait_for(self.db.store(), WARM_SECONDS)
        except TimeoutError:
            raise StoreError(f"The store did not answer within {WARM_SECONDS:g} seconds.") from None
