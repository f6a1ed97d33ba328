"""Learning for apps that run with `worker=False`. `cosmos-memory worker` and the Functions app both use this."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from agent_framework import SupportsChatGetResponse, SupportsGetEmbeddings

from .._util import checks, tasks
from .._util.batching import batched
from ..extractors.chat import ChatExtractor
from ..guidelines.records import Trajectory
from ..guidelines.repository import GuidelineRepository
from ..models import Extractor
from ..policy import Policy
from ..storage.jobs import Work
from ..storage.transactions import Transactions
from ..stores.cosmos.settings import CosmosSettings
from ..stores.protocol import Partition, Store, Where
from . import sweep
from .background import Background
from .wiring import connect

GROUP_SIZE = 50
GROUPS_AT_ONCE = 4


@dataclass(frozen=True, slots=True)
class Round:
    """How many users had work, and for how many some is `left`. That is still stored, for a later round."""

    users: int = 0
    left: int = 0


class StandaloneWorker:
    """Finishes what any app left in one store. Rounds may overlap, and nothing runs between them.

    A round raises `ConfigurationError` if a setting is wrong, and may raise `StoreError` if the store is down.

    Args:
        chat_client: Without one, agents' runs are left for a worker that has one.
        extractor: Defaults to `ChatExtractor(chat_client)`. With neither, it learns as a bank with no extractor does.
        screen: As for `Policy`, like `mask`. A pending turn carries the rest of its app's policy, but not code.
    """

    def __init__(
        self,
        store: Store,
        embedder: SupportsGetEmbeddings[Any, Any, Any],
        chat_client: SupportsChatGetResponse[Any] | None,
        *,
        extractor: Extractor | None = None,
        screen: Callable[[str], bool] | None = None,
        mask: Callable[[str], str] | None = None,
    ) -> None:
        checks.instance("extractor", extractor, Extractor | None, "an Extractor, such as ChatExtractor(client)")
        self._store, self._embedder, self._client = store, embedder, chat_client
        self._extractor = extractor or (ChatExtractor(chat_client) if chat_client else None)
        self._policy = Policy(screen=screen, mask=mask)
        self._transactions = connect(store, embedder, "", self._policy)  # stays open from one round to the next
        self._slots = asyncio.Semaphore(GROUPS_AT_ONCE)
        self._settings: CosmosSettings | None = None

    @classmethod
    def from_env(
        cls,
        *,
        extractor: Extractor | None = None,
        screen: Callable[[str], bool] | None = None,
        mask: Callable[[str], str] | None = None,
    ) -> Self:
        """A worker on the existing Cosmos DB container and the Azure models that the environment names."""
        settings = CosmosSettings()
        store, embedder = settings.store(create=False), settings.embedder()
        client = settings.chat_client() if extractor is None or settings.get("chat_model") else None
        worker = cls(store, embedder, client, extractor=extractor, screen=screen, mask=mask)
        worker._settings = settings
        return worker

    async def deliver(self, documents: Iterable[Mapping[str, Any]]) -> Round:
        """Do the work of the users whose pending items are in this batch from the change feed.

        A document only says where to look, so a late or repeated one does no harm. Finished items, which is what
        our own writes come back as, cost no request. Agents' runs wait for `sweep`: a failed attempt at one rewrites
        it, still pending, and would call us again without end.
        """
        types, states = set(sweep.UNFINISHED.types) - {Trajectory.type}, sweep.UNFINISHED.states
        unfinished = (d for d in documents if d.get("type") in types and d.get("state") in states)
        return await self._round({Work(Partition(d["pk"], d["namespace"])) for d in unfinished if "namespace" in d})

    async def sweep(self, namespace: str | None = None) -> Round:
        """Try once all that is unfinished, in one namespace or in every one."""
        found = await sweep.unfinished(self._transactions, namespace)
        outcome = await self._round({work for work in found if self._client or not work.agent})
        await sweep.remove_expired(self._transactions, namespace)
        return outcome

    async def aclose(self) -> None:
        """Disconnect from the store. Clients that the worker was given stay open."""
        await self._transactions.db.connection.close()
        if self._settings:
            await self._settings.close()

    async def _round(self, found: set[Work]) -> Round:
        if not found:
            return Round()
        await self._transactions.db.store()
        groups = [tasks.spawn(self._try(group)) for group in _groups(found)]
        try:
            await asyncio.wait(groups)
        finally:
            await tasks.cancel(groups)
        left = {work.partition for group in groups for work in group.result()}
        return Round(len({work.partition for work in found}), len(left))

    async def _try(self, group: Sequence[Work]) -> set[Work]:
        """Give each piece of work one try, and return those that need another."""
        async with self._slots:
            transactions = connect(self._store, self._embedder, group[0].partition.namespace, self._policy)
            background = Background(transactions, self._extractor, learns=True)
            try:
                for agent_id in await _agent_ids(transactions, group):
                    assert self._client
                    background.learn_guidelines(GuidelineRepository(transactions, agent_id), self._client)
                return await background.try_once(group)
            finally:
                await background.jobs.close()  # so that closing has nothing to flush, and cannot hold up a shutdown
                await background.close()


async def _agent_ids(transactions: Transactions, group: Sequence[Work]) -> set[str]:
    """A sweep finds only the digest of an agent's id, so one run of each agent is read."""
    ids: dict[str, str] = {}
    for work in group:
        if work.agent and work.agent not in ids:
            where = Where([Trajectory.type], tag=work.agent)
            for run in await transactions.db.scan(Trajectory, work.partition, where, limit=1):
                ids[work.agent] = run.agent_id
    return set(ids.values())


def _groups(found: Iterable[Work]) -> list[list[Work]]:
    """Split the work into groups of at most `GROUP_SIZE`, each within one namespace."""
    namespaces: dict[str, list[Work]] = {}
    for work in found:
        namespaces.setdefault(work.partition.namespace, []).append(work)
    return [group for work in namespaces.values() for group in batched(work, GROUP_SIZE)]
