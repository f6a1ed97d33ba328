"""The parts behind one `MemoryBank`, wired together."""

import logging
from collections.abc import Callable
from datetime import datetime
from typing import Any

from agent_framework import SupportsGetEmbeddings

from ..errors import StoreError
from ..memory.editor import Editor
from ..memory.forgetting import Forgetter
from ..memory.recorder import Recorder
from ..policy import Policy
from ..recall.reader import Reader
from ..storage.database import Database
from ..storage.transactions import Transactions
from ..stores.protocol import Store
from .background import Background
from .record_types import RECORD_TYPES, release

logger = logging.getLogger(__name__)


def connect(
    store: Store,
    embedder: SupportsGetEmbeddings[Any, Any, Any],
    namespace: str,
    policy: Policy,
    clock: Callable[[], datetime] | None = None,
) -> Transactions:
    """Give access to one namespace of `store`. The connection is made on first use."""
    return Transactions(Database(store, embedder, namespace, clock, RECORD_TYPES), policy, release)


class Engine:
    """What the facades and the providers work with.

    `policy` governs recall and recording, and a provider's may be stricter than its bank's. Edits and deletions
    always follow the bank's, as they rebuild the profile that every provider reads.
    """

    def __init__(self, background: Background, policy: Policy) -> None:
        self.background, self.policy = background, policy
        self.audit, self.outbox = background.audit, background.outbox
        self.transactions = background.transactions.under(policy)
        self.db = self.transactions.db
        self.reader = Reader(self.transactions, self.audit)
        self.recorder = Recorder(self.transactions, self.audit, background.expect_turns)
        self.editor = Editor(background.transactions, background.adopt)
        self.forgetter = Forgetter(background.transactions, background.adopt)

    @property
    def embed_seconds(self) -> float:
        """How much of a hook's time the embedder may take, leaving the rest for a keyword search."""
        return 0.6 * self.policy.timeout

    def start(self) -> None:
        """Start the background work. Every use calls this, so entering a bank is optional."""
        self.background.start()

    async def warm(self) -> None:
        """Connect and try the embedder, so that a bad setting shows now and the first run is as quick as the rest."""
        self.start()
        try:
            await self.outbox.read(self.db.store)
            await self.db.vectors.query("memory", None if self.db.vectors.is_local else self.policy.timeout)
        except StoreError as error:
            if self.policy.on_outage == "raise":
                raise
            logger.warning("Starting without the store: %s", error)
