"""The writes that apply a clean-up to what is stored. Stopping anywhere is safe: starting over finds what is left."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

from ..stores.protocol import Amend, Delete, Partition, Put, Where, Write, in_batches
from .cleanups import Cleanup, Erase, Forget, R
from .database import PAGE, Database
from .head import Head
from .hiding import Hide
from .records import MemoryRecord, Record, State, ThreadRecord, TurnPart, thread_key
from .redactions import next_step


async def batches(
    db: Database, partition: Partition, cleanup: Cleanup, release: Callable[[Record], Awaitable[None]]
) -> AsyncIterator[list[Write]]:
    """Yield the writes in batches. Commit each before asking for the next. `release` is told of each deleted record."""
    threads = set() if isinstance(cleanup, Erase) else set(cleanup.threads)
    changes: dict[str, tuple[Record, Record | None]] = {}
    async for page in pages(db.walk(Record, partition, cleanup.where)):
        for record, result in await asyncio.to_thread(_affected, page, cleanup):
            changes[record.id] = record, result
            if result is None:
                await release(record)
            if isinstance(result, TurnPart):
                threads.add(result.thread_id)
        if len(changes) >= PAGE:
            for batch in await _with_summaries(db, partition, cleanup, changes, threads):
                yield batch
            changes, threads = {}, set()
    for batch in await _with_summaries(db, partition, cleanup, changes, threads):
        yield batch


async def pages(records: AsyncIterator[R]) -> AsyncIterator[list[R]]:
    """Group `records`, so that each group can be handed to a thread."""
    page = []
    async for record in records:
        page.append(record)
        if len(page) == PAGE:
            yield page
            page = []
    yield page


async def memories(db: Database, partition: Partition) -> dict[str, MemoryRecord]:
    return {memory.id: memory async for memory in db.walk(MemoryRecord, partition, Where([MemoryRecord.type]))}


async def following(db: Database, partition: Partition, cleanup: Cleanup) -> Forget | None:
    """The next step of a clean-up whose batches are all committed, if it has one."""
    if isinstance(cleanup, Forget) and cleanup.more:
        return await asyncio.to_thread(next_step, cleanup, await memories(db, partition))
    return None


def _affected(records: Sequence[Record], cleanup: Cleanup) -> list[tuple[Record, Record | None]]:
    """Each record that `cleanup` changes, and what it becomes. Matching text is slow, so run this in a thread."""
    results = (
        (record, record.after(cleanup) if isinstance(cleanup, Forget) else cleanup.apply(record))
        for record in records
        if not isinstance(record, Head)
    )
    return [(record, result) for record, result in results if result != record]


async def _with_summaries(
    db: Database,
    partition: Partition,
    cleanup: Cleanup,
    changes: dict[str, tuple[Record, Record | None]],
    threads: set[str],
) -> list[list[Write]]:
    # A summary may paraphrase any changed part. Drop it first: after a crash, that part would not be found again.
    summaries = await db.read(ThreadRecord, partition, sorted({thread_key(id) for id in threads} - changes.keys()))
    left = cleanup.summary_over_change if isinstance(cleanup, Hide) else ThreadRecord.dropped
    dropped = [(summary, rest) for summary in summaries if summary.text and (rest := left(summary)) != summary]
    ordered = sorted([*dropped, *changes.values()], key=lambda change: not isinstance(change[0], ThreadRecord))
    return await asyncio.to_thread(lambda: list(in_batches(_write(before, after) for before, after in ordered)))


def _write(before: Record, after: Record | None) -> Write:
    if after is None:
        return Delete(before.id)
    return Amend(after.item()) if after.state == State.READY else Put(after.item())
