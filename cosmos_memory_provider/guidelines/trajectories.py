"""One agent's trajectories, each in its user's partition: storing them, and amending them without a lost update."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from ..errors import StoreError
from ..guards.apply import masked
from ..storage.carried_policy import rules_of
from ..storage.head import HEAD_ID, DeletionFence, Head
from ..storage.records import State, expiry
from ..storage.transactions import Transactions
from ..stores.protocol import Amend, Conflict, Create, Partition, Put, Require, Write, digest
from .capture import LONGEST_TEXT, Transcript
from .records import Contribution, Trajectory, agent_key

UNLEARNED_FOR = timedelta(days=30)


class TrajectoryRepository:
    """`on_pending` is told of each partition that has something new to learn from."""

    def __init__(self, transactions: Transactions, agent_id: str, on_pending: Callable[[Partition], None]) -> None:
        self._transactions, self._db, self._agent_id, self._on_pending = (
            transactions,
            transactions.db,
            agent_id,
            on_pending,
        )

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
        """Store it once. With a `fence`, nothing is stored if the user has deleted anything since it was taken."""
        partition = self._db.user(user_id)
        transcript = await asyncio.to_thread(transcript.stored, self._transactions.policy)
        trajectory = Trajectory(
            id=self._id(run_id),
            agent_id=self._agent_id,
            thread_id=thread_id,
            at=self._db.now(),
            task=transcript.task,
            steps=tuple(transcript.steps),
            answer=transcript.answer,
            success=success,
            feedback=transcript.feedback,
            error=transcript.error,
            revision=1,
            **self._pending(),
        )

        def build(head: Head) -> list[Write]:
            return [] if fence and fence.deleted_since(head) else [Create(trajectory.item())]

        await self._transactions.append(partition, user_id, build)
        self._on_pending(partition)

    async def report(self, user_id: str, run_id: str, success: bool, feedback: str) -> bool:
        """Set a run's outcome and have it learned afresh. False if the run is not held."""
        partition = self._db.user(user_id)
        feedback = masked(feedback[: 2 * LONGEST_TEXT], self._transactions.policy)[:LONGEST_TEXT]
        while True:
            head = await self._transactions.finish_cleanup(partition, only_deletions=True)
            held = await self._db.read(Trajectory, partition, [self._id(run_id)])
            if not held or held[0].expired(self._db.now()):
                return False
            if (held[0].success, held[0].feedback) != (success, feedback):
                reported = held[0].replace(success=success, feedback=feedback, claimed_until=None, **self._pending())
                try:
                    await _amend(self._transactions, partition, head, reported)
                except Conflict:
                    continue
            self._on_pending(partition)
            return True

    def _id(self, run_id: str) -> str:
        return f"r{digest(self._agent_id, run_id)}"

    def _pending(self) -> dict[str, Any]:
        # It may be that no process ever learns for this agent, so even a pending trajectory expires.
        ttl = self._transactions.policy.turn_ttl
        expires_at = expiry(self._db.now(), None if ttl is None else max(ttl, UNLEARNED_FOR))
        return {"state": State.PENDING, "expires_at": expires_at, "rules": rules_of(self._transactions.policy)}


class Claim:
    """One learner's hold on one trajectory. Each step raises `Conflict` after a report on it, or any deletion."""

    TERM = timedelta(seconds=20)

    def __init__(self, transactions: Transactions, partition: Partition, head: Head, run: Trajectory) -> None:
        self._transactions, self.partition, self.head, self.run = transactions, partition, head, run

    async def take(self) -> None:
        """Take or renew it. From now on, `erase` knows to look in this playbook."""
        contribution = Contribution(id=agent_key(self.run.agent_id), agent_id=self.run.agent_id)
        claimed = self.run.replace(claimed_until=self._transactions.db.now() + self.TERM)
        self.run = await _amend(self._transactions, self.partition, self.head, claimed, Put(contribution.item()))

    async def check(self) -> None:
        # A deletion first raises the user's counter, and then the playbook's version. So either this check fails, or
        # the commit after it does, or the deletion finds what was committed. It is a write, as a read could be stale.
        unchanged = Require(self.run.id, {"revision": self.run.revision})
        await self._transactions.db.commit(
            self.partition, [Require(HEAD_ID, {"deletions": self.head.deletions}), unchanged]
        )

    async def end(self, **changes: Any) -> None:
        await _amend(self._transactions, self.partition, self.head, self.run.replace(claimed_until=None, **changes))

    async def give_up(self) -> None:
        with suppress(Conflict, StoreError, TimeoutError):  # it runs out by itself
            async with asyncio.timeout(self._transactions.policy.timeout):
                self.head = await self._transactions.head(self.partition)
                await self.end()


async def _amend(
    transactions: Transactions, partition: Partition, head: Head, edited: Trajectory, *others: Write
) -> Trajectory:
    """Store an edited trajectory, or raise `Conflict` if another edit or any deletion has come since it was read."""
    stored = edited.replace(revision=edited.revision + 1)
    guard = Require(HEAD_ID, {"deletions": head.deletions})
    await transactions.db.commit(partition, [guard, Amend(stored.item(), {"revision": edited.revision}), *others])
    return stored
