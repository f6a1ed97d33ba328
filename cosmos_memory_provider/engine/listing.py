"""What a namespace holds and what it has left to do, for operators. None of it reaches a model."""

import asyncio
import difflib
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Literal, TypeVar

from .._util import checks
from ..guidelines.playbook_records import GuidelineRecord
from ..models import Failure, Filter, Hit, Memory, MemoryStatus, Owner, Status, Subject, Thread
from ..recall.candidates import Candidate
from ..sessions.records import AppValue
from ..storage.audit import AuditedOwner
from ..storage.cleaning import pages
from ..storage.cleanups import Forget
from ..storage.head import Head, Stall
from ..storage.records import Event, MemoryRecord, Record, State, ThreadRecord, TurnPart, thread_key
from ..storage.records.memories import KEYED
from ..storage.transactions import Transactions
from ..storage.visibility import Visibility, VisibleRecords
from ..stores.protocol import Partition, Where
from ..text.index.terms import fold
from .record_types import RECORD_TYPES
from .wiring import Engine

R = TypeVar("R", bound=Record)

_MOST_COUNTED = 10_000
_MOST_FAILURES = 100
_HELD_OF_ONE = 10
HEADS = Where([Head.type], [State.HEAD, State.PENDING])
_FORGETTABLE = Where([name for name, kind in RECORD_TYPES.items() if kind.origin in ("words", "thread")])


async def _first(
    visible: VisibleRecords,
    kind: type[R],
    tag: str | None,
    limit: int | None,
    after: str | None,
    newest_first: bool,
    wanted: Callable[[R], bool] = lambda _: True,
) -> list[R]:
    """A page of one owner's records in order of creation, as they stand once any clean-up is done."""
    found: list[R] = []
    async for record in visible.walk(kind, tag, page=min(limit or 1000, 1000), descending=newest_first, after=after):
        found += [record] if wanted(record) else []
        if len(found) == limit:
            break
    return found


async def events(engine: Engine, owner: Owner, limit: int | None, after: str | None, newest_first: bool) -> list[Event]:
    """A page of the audit log. With a user's rights, it has no trace of a space."""
    checks.page(limit, after)
    partition = engine.db.user(owner)
    await engine.audit.flush(AuditedOwner(partition, str(owner)))
    found = await _first(await engine.transactions.visible(partition), Event, None, limit, after, newest_first)
    return [event.for_user() for event in found] if engine.editor.actor == "user" else found


async def memories(
    transactions: Transactions,
    user_id: Owner,
    status: MemoryStatus | None,
    limit: int | None,
    after: str | None,
    newest_first: bool,
    where: Filter | None,
) -> list[MemoryRecord]:
    # What has ended or is paused is stored as active.
    now, tag = transactions.db.now(), {"ended": "active", "superseded": None}.get(status or "", status)

    def wanted(memory: MemoryRecord) -> bool:
        return status in (None, memory.status_at(now))

    visible = await transactions.visible(transactions.db.user(user_id), where=where)
    return await _first(visible, MemoryRecord, tag, limit, after, newest_first, wanted)


async def item(transactions: Transactions, user_id: Owner, item_id: str) -> Memory | Hit | None:
    visible = await transactions.visible(transactions.db.user(user_id))
    match await visible.read(Record, [item_id]):
        case [MemoryRecord() as memory]:
            return memory.public(visible.now)
        case [TurnPart()] if not visible.has_excerpts:
            return None
        case [TurnPart() | ThreadRecord() as said] if said.search_text and (text := visible.text(said)):
            return Candidate.of(said, text, visible, score=1.0).hit()
    return None


async def profile(transactions: Transactions, user_id: Owner) -> dict[str, Memory]:
    visible = await transactions.visible(transactions.db.user(user_id))
    keyed = transactions.db.walk(
        MemoryRecord, visible.partition, Where([MemoryRecord.type], tag="active", terms=[KEYED])
    )
    found = [memory.public(visible.now) async for stored in keyed if (memory := visible.current(stored))]
    return {memory.key: memory for memory in found if memory.key and memory.status == "active"}


async def subjects(transactions: Transactions, user_id: Owner, where: Filter | None) -> list[Subject]:
    """The subjects of the memories that may be recalled, the latest first."""
    visible = await transactions.visible(transactions.db.user(user_id), where=where)
    return subjects_of([memory async for memory in visible.walk(MemoryRecord, "active", page=1000)], visible)


def subjects_of(memories: Iterable[MemoryRecord], visible: Visibility) -> list[Subject]:
    found: dict[str, Subject] = {}
    for memory in memories:
        for id, name in zip(memory.subject_ids, memory.subjects, strict=True) if visible.text(memory) else ():
            old = found.get(id, Subject(name=name, count=0, at=memory.at))
            found[id] = Subject(name=old.name, count=old.count + 1, at=max(old.at, memory.at))
    return sorted(found.values(), key=lambda subject: (subject.at, subject.name), reverse=True)


async def users(
    transactions: Transactions, limit: int | None, after: str | None, kind: Callable[[str], Owner] = str
) -> list[str]:
    """The ids of the users, or with `kind=Space` the names of the spaces."""
    # Sorting across partitions would cost Cosmos DB a query plan, so it is done here.
    user = transactions.db.user
    heads = transactions.db.find(HEADS)
    return sorted(
        [head.tag async for head in heads if head.tag > (after or "") and head.partition == user(kind(head.tag))]
    )[:limit]


async def namespaces(transactions: Transactions) -> list[str]:
    """Those with a user, a space, a guideline or `app:` state. Each of these items has a tag, unless it was erased."""
    held = (await transactions.db.store()).find(None, Where([Head.type, GuidelineRecord.type, AppValue.type]))
    return sorted({entry.partition.namespace async for entry in held if entry.tag})


def loosely(name: str) -> str:
    """`name` without differences of case or accents."""
    return "".join(char for char in unicodedata.normalize("NFD", fold(name)) if not unicodedata.combining(char))


async def similar_users(
    transactions: Transactions, user_id: str, holder: Literal["user", "space"] = "user", *, mistyped: bool = True
) -> list[tuple[str, str]]:
    """The id and namespace of those, in any namespace, whose id holds `user_id` or, if that is `mistyped`, is near."""
    found: dict[str, list[tuple[str, str]]] = {}
    async for head in (await transactions.db.store()).find(None, HEADS):
        if head.tag and head.partition == Partition.of(holder, head.partition.namespace, head.tag):
            found.setdefault(loosely(head.tag), []).append((head.tag, head.partition.namespace))
    wanted = loosely(user_id)
    names = sorted((name for name in found if wanted in name), key=lambda name: (len(name), name))
    if mistyped:
        names += await asyncio.to_thread(difflib.get_close_matches, wanted, list(found), 5, 0.66)
    return [user for name in dict.fromkeys(names) for user in sorted(found[name])]


async def affected(transactions: Transactions, owner: Owner, forget: Forget) -> list[tuple[Record, Record | None]]:
    """Each record that a deletion would remove or cut, with what would be left of it."""

    def changed(records: list[Record]) -> list[tuple[Record, Record | None]]:
        return [
            (record, left) for record in records if not record.expired(now) and (left := forget.apply(record)) != record
        ]

    db = transactions.db
    now, stored = db.now(), pages(db.walk(Record, db.user(owner), _FORGETTABLE))
    return [change async for page in stored for change in await asyncio.to_thread(changed, page)]


async def threads(transactions: Transactions, user_id: str, limit: int | None, after: str | None) -> list[Thread]:
    """Most recent first. A thread's record lags behind its unlearned turns, or is missing, so those are read too."""
    visible = await transactions.visible(transactions.db.user(user_id))
    # These come first: a turn that is learned between the two reads is then counted twice, and not missed.
    unlearned = transactions.db.walk(TurnPart, visible.partition, Where([TurnPart.type], [State.PENDING, State.FAILED]))
    turns = [part async for part in unlearned if part.part == 0 and visible.current(part)]
    named = {thread_key(id) for id in (after, *(turn.thread_id for turn in turns)) if id}
    found = {thread.thread_id: thread for thread in await visible.read(ThreadRecord, sorted(named))}
    for turn in turns:
        new = ThreadRecord(id=thread_key(turn.thread_id), thread_id=turn.thread_id, at=turn.at)
        old = found.get(turn.thread_id, new)
        found[turn.thread_id] = old.replace(at=max(old.at, turn.at), turns=old.turns + 1)
    if after is not None and after not in found:
        raise ValueError("after must be the id of a thread from the page before")
    cursor = found[after].seq if after else None
    # What an earlier release stored is in another order until it is indexed anew.
    most, start = (None, None) if visible.head.has_old_terms else (limit, cursor)
    for thread in await _first(visible, ThreadRecord, None, most, start, True, lambda other: other.id not in named):
        found[thread.thread_id] = thread
    page = [thread for thread in found.values() if cursor is None or thread.seq < cursor]
    return [
        Thread(id=thread.thread_id, at=thread.at, turns=thread.turns, summary=visible.text(thread))
        for thread in sorted(page, key=lambda thread: thread.seq, reverse=True)[:limit]
    ]


async def stalls(transactions: Transactions) -> list[tuple[Owner, Stall]]:
    """Whose background work is failing in any process, the longest first. It looks at up to 100 who have some."""
    waiting = await _partitions(transactions, Where(states=[State.PENDING, State.UNEMBEDDED]))
    heads = zip(waiting, await asyncio.gather(*map(transactions.head, waiting)), strict=True)
    found = [
        (transactions.db.owner(partition, head.user_id), stall)
        for partition, head in heads
        for stall in head.stalls.values()
    ]
    return sorted(found, key=lambda pair: pair[1].since)


async def quarantined(transactions: Transactions) -> list[tuple[Owner, MemoryRecord]]:
    """The newest few memories that the screen holds for each of up to 100 users and spaces, the newest first."""

    async def held(partition: Partition) -> list[tuple[Owner, MemoryRecord]]:
        visible = await transactions.visible(partition)
        found = await _first(visible, MemoryRecord, "quarantined", _HELD_OF_ONE, None, True)
        return [(transactions.db.owner(partition, visible.head.user_id), memory) for memory in found]

    holders = await _partitions(transactions, Where([MemoryRecord.type], [State.HIDDEN], "quarantined"))
    found = [pair for some in await asyncio.gather(*map(held, holders)) for pair in some]
    return sorted(found, key=lambda pair: pair[1].id, reverse=True)


async def _partitions(transactions: Transactions, where: Where) -> list[Partition]:
    found: set[Partition] = set()
    seen = 0
    async for entry in transactions.db.find(where):
        found.add(entry.partition)
        if len(found) == _MOST_FAILURES or (seen := seen + 1) == _MOST_COUNTED:
            break
    return list(found)


async def status(transactions: Transactions, *, queued: int, last_error: str | None) -> Status:
    counts: Counter[tuple[str, str]] = Counter()
    failed: dict[Partition, list[str]] = {}
    for state in (State.PENDING, State.FAILED, State.UNEMBEDDED, State.HIDDEN):
        seen = 0
        async for entry in transactions.db.find(
            Where(states=[state], tag="quarantined" if state == State.HIDDEN else None)
        ):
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
        quarantined=counts[State.HIDDEN, MemoryRecord.type],
        failures=tuple(sorted(failures, key=lambda failure: failure.at)),
        last_error=last_error,
    )
