"""What a namespace holds and what it has left to do, for operators. None of it reaches a model."""

from collections import Counter
from collections.abc import Callable
from typing import TypeVar

from ..models import Failure, Filter, Owner, Status, Thread
from ..storage.head import Head
from ..storage.records import Record, State, ThreadRecord, TurnPart
from ..storage.transactions import Transactions
from ..stores.protocol import Partition, Where

R = TypeVar("R", bound=Record)

_MOST_COUNTED = 10_000
_MOST_FAILURES = 100


async def listed(
    transactions: Transactions,
    kind: type[R],
    user_id: Owner,
    tag: str | None,
    limit: int | None,
    after: str | None,
    newest_first: bool,
    where: Filter | None = None,
) -> list[R]:
    """A page of one user's records in order of creation, as they stand once any clean-up is done."""
    visible = await transactions.visible(transactions.db.user(user_id), where=where)
    found: list[R] = []
    async for record in visible.walk(kind, tag, page=min(limit or 1000, 1000), descending=newest_first, after=after):
        found.append(record)
        if len(found) == limit:
            break
    return found


async def users(
    transactions: Transactions, limit: int | None, after: str | None, kind: Callable[[str], Owner] = str
) -> list[str]:
    """The ids of the users, or with `kind=Space` the names of the spaces."""
    # Sorting across partitions would cost Cosmos DB a query plan, so it is done here.
    user = transactions.db.user
    heads = transactions.db.find(Where([Head.type], [State.HEAD, State.PENDING]))
    return sorted(
        [head.tag async for head in heads if head.tag > (after or "") and head.partition == user(kind(head.tag))]
    )[:limit]


async def threads(transactions: Transactions, user_id: str, limit: int | None, after: str | None) -> list[Thread]:
    """Most recent first. A thread that is all pending has no record of its own yet, so those turns are read too."""
    partition = transactions.db.user(user_id)
    visibility = transactions.visibility(await transactions.head(partition))
    # These come first: a thread that is learned between the two reads is then seen twice, and not missed.
    unlearned = Where([TurnPart.type], [State.PENDING, State.FAILED])
    turns = [
        each
        async for each in transactions.db.walk(TurnPart, partition, unlearned)
        if each.part == 0 and visibility.current(each)
    ]
    found = {
        each.thread_id: Thread(id=each.thread_id, at=each.at, turns=each.turns, summary=visibility.text(each))
        async for each in transactions.db.walk(ThreadRecord, partition, Where([ThreadRecord.type]))
        if visibility.current(each)
    }
    for turn in turns:
        old = found.get(turn.thread_id, Thread(id=turn.thread_id, at=turn.at, turns=0))
        found[old.id] = Thread(id=old.id, at=max(old.at, turn.at), turns=old.turns + 1, summary=old.summary)
    ordered = sorted(found.values(), key=lambda thread: (thread.at, thread.id), reverse=True)
    if after is not None and after not in found:
        raise ValueError("after must be the id of a thread from the page before")
    return ordered[0 if after is None else ordered.index(found[after]) + 1 :][:limit]


async def status(transactions: Transactions, *, queued: int, last_error: str | None) -> Status:
    counts: Counter[tuple[str, str]] = Counter()
    failed: dict[Partition, list[str]] = {}
    for state in (State.PENDING, State.FAILED, State.UNEMBEDDED):
        seen = 0
        async for entry in transactions.db.find(Where(states=[state])):
            counts[state, entry.type] += 1
            if state == State.FAILED and entry.type == TurnPart.type and seen < _MOST_FAILURES:
                failed.setdefault(entry.partition, []).append(entry.id)
            if (seen := seen + 1) == _MOST_COUNTED:
                break
    failures = []
    for partition, ids in failed.items():
        user_id = (await transactions.head(partition)).user_id
        for turn in await transactions.db.read(TurnPart, partition, ids) if user_id else ():
            failures.append(
                Failure(user_id=user_id, thread_id=turn.thread_id, item_id=turn.id, at=turn.at, reason=turn.failure)
            )
    return Status(
        pending=counts[State.PENDING, TurnPart.type],
        failed=counts[State.FAILED, TurnPart.type],
        unembedded=sum(count for (state, _), count in counts.items() if state == State.UNEMBEDDED),
        cleanups=counts[State.PENDING, Head.type],
        queued=queued,
        failures=tuple(sorted(failures, key=lambda failure: failure.at)),
        last_error=last_error,
    )
