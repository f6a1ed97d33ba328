"""One agent's trajectories, each in its user's partition: storing them, and amending them without a lost update."""

import asyncio
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any

from ..guards.apply import masked
from ..storage.carried_policy import rules_of
from ..storage.head import DeletionFence, Head, Overtaken
from ..storage.late import spared
from ..storage.lease import LeaseKeeper
from ..storage.records import State, expiry
from ..storage.transactions import Transactions
from ..stores.protocol import Amend, Create, Partition, Put, Require, Write, digest
from .capture import LONGEST_TEXT, Transcript
from .records import Contribution, Trajectory, agent_key

UNLEARNED_FOR = timedelta(days=30)


class TrajectoryRepository:
    """Stores one agent's runs. `on_pending` is called with each partition that has a run to learn from."""

    def __init__(
        self, transactions: Transactions, agent_id: str, min_users: int, on_pending: Callable[[Partition], None]
    ) -> None:
        self._transactions, self._db = transactions, transactions.db
        self._agent_id, self._min_users, self._on_pending = agent_id, min_users, on_pending

    async def store(
        self,
        user_id: str,
        run_id: str,
        transcript: Transcript,
        *,
        thread_id: str | None,
        success: bool | None = None,
        fence: DeletionFence | None = None,
    ) -> None:
        """Store it once. With a `fence`, it is not stored if it holds words that have been deleted since."""
        partition = self._db.user(user_id)
        said = await asyncio.to_thread(transcript.stored, self._transactions.policy)
        trajectory = Trajectory(
            id=self._id(run_id),
            agent_id=self._agent_id,
            thread_id=thread_id,
            at=self._db.now(),
            success=success,
            revision=1,
            min_users=self._min_users,
            **said,
            **self._pending(),
        )

        async def build(head: Head) -> list[Create]:
            left = await spared(self._db, partition, head, fence, thread_id, [trajectory]) if fence else [trajectory]
            return [Create(record.item()) for record in left]

        await self._transactions.create(partition, user_id, build)
        self._on_pending(partition)

    async def report(self, user_id: str, run_id: str, success: bool, feedback: str) -> bool:
        """Set a run's outcome and have it learned afresh. False if the run is not stored."""
        partition = self._db.user(user_id)
        feedback = masked(feedback[: 2 * LONGEST_TEXT], self._transactions.policy)[:LONGEST_TEXT]
        found: list[Trajectory] = []

        async def plan(head: Head) -> list[Write]:
            stored = await self._db.read(Trajectory, partition, [self._id(run_id)])
            found[:] = (run for run in stored if not run.expired(self._db.now()))
            changes = {"success": success, "feedback": feedback, "claimed_until": None, **self._pending()}
            return [revised(run, **changes) for run in found if (run.success, run.feedback) != (success, feedback)]

        await self._transactions.append(partition, "", plan)
        if found:
            self._on_pending(partition)
        return bool(found)

    def _id(self, run_id: str) -> str:
        return f"r{digest(self._agent_id, run_id)}"

    def _pending(self) -> dict[str, Any]:
        # It may be that no process ever learns for this agent, so even a pending trajectory expires.
        ttl = self._transactions.policy.turn_ttl
        expires_at = expiry(self._db.now(), None if ttl is None else max(ttl, UNLEARNED_FOR))
        return {"state": State.PENDING, "expires_at": expires_at, "rules": rules_of(self._transactions.policy)}


class RunLease(LeaseKeeper):
    """The lease on one trajectory. Each step raises `Overtaken` after a report on the run, or any deletion."""

    def __init__(self, transactions: Transactions, partition: Partition, head: Head, run: Trajectory) -> None:
        super().__init__(transactions, partition)
        self.head, self.run = head, run

    async def take(self) -> None:
        """Hold the lease. The contribution is written with it, so that `erase` knows to look in this playbook."""
        contribution = Contribution(id=agent_key(self.run.agent_id), agent_id=self.run.agent_id)
        await self._write(revised(self.run, claimed_until=self.next_expiry()), Put(contribution.item()))
        self.run = self.run.replace(revision=self.run.revision + 1)
        self.keep()

    async def check(self) -> None:
        # A deletion first raises the user's counter, and then the playbook's version. So either this check fails, or
        # the commit after it does, or the deletion finds what was committed. It is a write, as a read could be stale.
        await self._write(Require(self.run.id, {"revision": self.run.revision}))

    async def finish(self, state: State, expires_at: datetime | None) -> None:
        """Mark the run as learned or set aside, and clear the lease."""
        await self._write(revised(self.run, state=state, expires_at=expires_at, claimed_until=None))
        await self.release(stored=True)

    async def store(self, until: datetime | None) -> None:
        renewal = Amend(self.run.replace(claimed_until=until).item(), {"revision": self.run.revision})
        await self._write(renewal, despite_deletions=True)

    async def _write(self, *writes: Write, despite_deletions: bool = False) -> None:
        tried = False

        async def plan(head: Head) -> Sequence[Write]:
            nonlocal tried
            if head.deletions > self.head.deletions and not despite_deletions:
                raise Overtaken
            stored = await self.transactions.db.read(Trajectory, self.partition, [self.run.id]) if tried else [self.run]
            if [run.revision for run in stored] != [self.run.revision]:
                raise Overtaken
            tried = True
            return writes

        await self.transactions.append(self.partition, "", plan)


def revised(run: Trajectory, **changes: Any) -> Write:
    """The write that stores `changes` as the run's next revision, if no one else has."""
    return Amend(run.replace(revision=run.revision + 1, **changes).item(), {"revision": run.revision})
