"""The runs that no playbook has learned from yet, for operators."""

from functools import partial

from ..storage.head import Head
from ..storage.records import State
from ..storage.transactions import Transactions
from ..stores.protocol import Entry, Where, Write
from .records import Trajectory
from .trajectories import revised


async def count_runs(transactions: Transactions, state: State) -> int:
    return sum([1 async for _ in transactions.db.find(Where([Trajectory.type], [state]))])


async def retry_runs(transactions: Transactions, user_id: str | None = None) -> int:
    """Queue again the runs that were set aside, and return how many. A learner's next sweep finds them."""
    db = transactions.db

    async def plan(entry: Entry, head: Head) -> list[Write]:
        return [
            revised(run, state=State.PENDING)
            for run in await db.read(Trajectory, entry.partition, [entry.id])
            if run.state == State.FAILED
        ]

    failed = db.find(Where([Trajectory.type], [State.FAILED]))
    wanted = [entry async for entry in failed if user_id is None or entry.partition == db.user(user_id)]
    return sum([await transactions.append(entry.partition, "", partial(plan, entry)) for entry in wanted])
