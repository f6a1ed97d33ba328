"""The writes that apply a clean-up to what is stored. Stopping anywhere is safe: starting over finds what is left."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

from ..stores.protocol import Amend, Delete, Partition, Put, Write, in_batches
from .cleanups import Cleanup, Erase
from .database import PAGE, Database
from .head import Head
from .hiding import Hide
from .records import Record, State, ThreadRecord, TurnPart, thread_key


async def batches(
    db: Database, partition: Partition, cleanup: Cleanup, release: Callable[[Record], Awaitable[None]]
) -> AsyncIterator[list[Write]]:
    """Yield the writes in batches. Commit each before asking for the next. `release` is told of each deleted record."""
    threads = set() if isinstance(cleanup, Erase) else set(cleanup.threads)
    changes: dict[str, tuple[Record, Record | None]] = {}
    async for record, result in _affected(db, partition, cleanup):
        changes[record.id] = record, result
        if result is None:
            await release(record)
        if isinstance(result, TurnPart):
            threads.add(result.thread_id)
        if len(changes) == PAGE:
            for batch in await _with_summaries(db, partition, cleanup, changes, threads):
                yield batch
            changes, threads = {}, set()
    for batch in await _with_summaries(db, partition, cleanup, changes, threads):
        yield batch


async def _affected(
    db: Database, partition: Partition, cleanup: Cleanup
) -> AsyncIterator[tuple[Record, Record | None]]:
    """Yield each record that `cleanup` changes, and what it becomes. Matching text is slow, so it runs in a thread."""

    def changes(records: Sequence[Record]) -> list[tuple[Record, Record | None]]:
        results = ((record, cleanup.apply(record)) for record in records if not isinstance(record, Head))
        return [(record, result) for record, result in results if result != record]

    page: list[Record] = []
    async for record in db.walk(Record, partition, cleanup.where):
        page.append(record)
        if len(page) == PAGE:
            for change in await asyncio.to_thread(changes, page):
                yield change
            page = []
    for change in await asyncio.to_thread(changes, page):
        yield change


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
    dropped = [(summary, left(summary)) for summary in summaries if summary.text]
    ordered = sorted([*dropped, *changes.values()], key=lambda change: not isinstance(change[0], ThreadRecord))
    return await asyncio.to_thread(lambda: list(in_batches(_write(before, after) for before, after in ordered)))


def _write(before: Record, after: Record | None) -> Write:
    if after is None:
        return Delete(before.id)
    return Amend(after.item()) if after.state == State.READY else Put(after.item())
