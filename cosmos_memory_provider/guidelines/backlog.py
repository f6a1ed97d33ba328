"""The runs that no playbook has learned from yet, for operators."""

from ..storage.head import Head
from ..storage.records import State
from ..storage.transactions import Transactions
from ..stores.protocol import Amend, Partition, Where
from .records import Trajectory


async def count_runs(transactions: Transactions, state: State) -> int:
    return sum([1 async for _ in transactions.db.find(Where([Trajectory.type], [state]))])


async def retry_runs(transactions: Transactions, user_id: str | None = None) -> int:
    """Queue again the runs that were set aside, and return how many. A learner's next sweep finds them."""
    db, total = transactions.db, 0
    for entry in [each async for each in db.find(Where([Trajectory.type], [State.FAILED]))]:
        if user_id is None or entry.partition == db.user(user_id):
            total += await _retry(transactions, entry.partition, entry.id)
    return total


async def _retry(transactions: Transactions, partition: Partition, run_id: str) -> bool:
    async def plan(head: Head) -> list[Amend]:
        return [
            Amend(run.replace(state=State.PENDING, revision=run.revision + 1).item(), {"revision": run.revision})
            for run in await transactions.db.read(Trajectory, partition, [run_id])
            if run.state == State.FAILED
        ]

    return await transactions.append(partition, "", plan)
