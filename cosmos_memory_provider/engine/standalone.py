"""Learning for apps that run with `worker=False`. `cosmos-memory worker` and the Functions app both come here.

It only finds the work and hands it to the same `Engine` that an app would have used.
"""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from agent_framework import SupportsChatGetResponse, SupportsGetEmbeddings

from .._util import tasks
from ..extractors.chat import ChatExtractor
from ..extractors.rule_based import RuleExtractor
from ..guidelines.learner import GuidelineLearner
from ..guidelines.records import Trajectory
from ..guidelines.repository import GuidelineRepository
from ..policy import Policy
from ..storage.database import Database
from ..storage.head import Head, outdated
from ..storage.records import State
from ..storage.transactions import Transactions
from ..stores.protocol import Partition, Store, Where
from ..stores.sqlite import SqliteStore
from .wiring import UNFINISHED, Engine

SHARE = 50
SHARES_AT_ONCE = 4
_RUNS = Where([Trajectory.type], [State.PENDING])


@dataclass(frozen=True, slots=True)
class Round:
    """How many users had work, and for how many some is `left`. That is still stored, for a later round."""

    users: int = 0
    left: int = 0


class StandaloneWorker:
    """Finishes what any app left in one store. Rounds may overlap, and nothing runs between them.

    A round raises `ConfigurationError` if a setting is wrong, and may raise `StoreError` if the store is down.

    Args:
        chat_client: Without one, `RuleExtractor` learns the turns, and agents' runs are left for a worker that has one.
        screen: As for `Policy`, like `mask`. A pending turn carries the rest of its app's policy, but not code.
    """

    def __init__(
        self,
        store: Store,
        embedder: SupportsGetEmbeddings[Any, Any, Any],
        chat_client: SupportsChatGetResponse[Any] | None,
        *,
        screen: Callable[[str], bool] | None = None,
        mask: Callable[[str], str] | None = None,
    ) -> None:
        self._store, self._embedder, self._client = store, embedder, chat_client
        self._extractor = ChatExtractor(chat_client) if chat_client else RuleExtractor()
        self._policy = Policy(screen=screen, mask=mask)
        self._db = Database(store, embedder, "", None)  # keeps the connection open from one round to the next
        self._slots = asyncio.Semaphore(SHARES_AT_ONCE)

    async def deliver(self, documents: Iterable[Mapping[str, Any]]) -> Round:
        """Finish the users whom a delivery of the change feed shows to have work.

        A document only says where to look, so a late or repeated one does no harm. Finished items, which is what
        our own writes come back as, cost no request. Agents' runs wait for `sweep`: a failed attempt at one rewrites
        it, still pending, and would call us again without end.
        """
        partitions = {
            Partition(each["pk"], each["namespace"])
            for each in documents
            if each.get("type") in UNFINISHED.types and each.get("state") in UNFINISHED.states and "namespace" in each
        }
        return await self._round(partitions, set())

    async def sweep(self, namespace: str | None = None) -> Round:
        """Try once all that is unfinished, in one namespace or in every one."""
        store = await self._db.store()

        async def having(where: Where) -> set[Partition]:
            return {entry.partition async for entry in store.find(namespace, where)}

        outcome = await self._round(await having(UNFINISHED), await having(_RUNS) if self._client else set())
        for partition in await having(outdated(self._db.now())):
            await Transactions(self._db, self._policy).refresh(partition)
        if isinstance(store, SqliteStore):  # Cosmos DB reclaims expired items by itself
            for each in {partition.namespace for partition in await having(Where([Head.type], [State.HEAD]))}:
                await store.tidy(each, self._db.now().timestamp())
        return outcome

    async def aclose(self) -> None:
        """Disconnect from the store. The models' clients stay open."""
        await self._db.close()

    async def _round(self, unfinished: set[Partition], with_runs: set[Partition]) -> Round:
        if not (users := unfinished | with_runs):
            return Round()
        await self._db.store()
        shares = [tasks.spawn(self._try(share, unfinished, with_runs)) for share in _shares(users)]
        try:
            await asyncio.wait(shares)
        finally:
            await tasks.cancel(shares)
        return Round(len(users), sum(share.result() for share in shares))

    async def _try(self, share: Sequence[Partition], unfinished: set[Partition], with_runs: set[Partition]) -> int:
        """Give each user one try, and count those who need another."""
        async with self._slots:
            db = Database(self._store, self._embedder, share[0].namespace, None)
            engine = Engine(db, self._extractor, self._policy, learns=True)
            try:
                left = await _learn_turns(engine, unfinished.intersection(share))
                return len(left | await self._learn_runs(engine, with_runs.intersection(share)))
            finally:
                # With the queues emptied first, closing has nothing to flush, and so does not hold up a shutdown.
                await engine.worker.close()
                for companion in engine.companions:
                    await companion.close()
                await engine.close()

    async def _learn_runs(self, engine: Engine, partitions: set[Partition]) -> set[Partition]:
        for partition in partitions:
            assert self._client
            for agent_id in {run.agent_id async for run in engine.db.walk(Trajectory, partition, _RUNS, page=20)}:
                if (learner := GuidelineLearner.of(engine, agent_id)) is None:
                    engine.companions.append(
                        learner := GuidelineLearner(
                            engine, GuidelineRepository(engine.transactions, agent_id), self._client
                        )
                    )
                learner.expect(partition)
        for companion in engine.companions:
            await companion.finish(patient=False)
        return {each for each in partitions if await engine.db.scan(Trajectory, each, _RUNS, limit=1)}


async def _learn_turns(engine: Engine, partitions: set[Partition]) -> set[Partition]:
    for partition in partitions:
        engine.worker.adopt(partition)
    await engine.worker.finish(patient=False)
    left = {partition for partition in partitions if partition in engine.worker}
    await engine.worker.close()
    return left


def _shares(partitions: Iterable[Partition]) -> list[list[Partition]]:
    """Groups of at most `SHARE`, each within one namespace, as a `Engine` is."""
    namespaces: dict[str, list[Partition]] = {}
    for partition in partitions:
        namespaces.setdefault(partition.namespace, []).append(partition)
    return [each[start : start + SHARE] for each in namespaces.values() for start in range(0, len(each), SHARE)]
