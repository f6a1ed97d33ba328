"""A user's records as plain JSON, out of one store and into another."""

import json
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any

from pydantic import ValidationError

from .._util import checks
from ..guidelines.transfer import PlaybookEntry, add_entries
from ..memory.comparing import comparisons
from ..memory.filing import drop_empty
from ..memory.indexing import Indexer
from ..memory.recorder import MAX_TURN
from ..memory.repository import MemoryRepository
from ..models import Owner, Space
from ..policy import Policy
from ..sessions.files import Files
from ..sessions.records import AppValue, Chunk, FileRecord
from ..sessions.transfer import add_app_value, add_file, exported_file, read_exported_bytes
from ..storage import profile
from ..storage.audit import AuditedOwner
from ..storage.carried_policy import under_rules
from ..storage.head import HEAD_ID, DeletionFence, Head, Overtaken
from ..storage.migrations import FORMAT, migrated
from ..storage.records import (
    Comparison,
    Event,
    MemoryRecord,
    Record,
    State,
    SubjectRecord,
    ThreadRecord,
    TurnPart,
    is_id,
)
from ..storage.records.base import TimedText
from ..storage.subjects import respelled, subjects_for
from ..storage.transactions import Planned, Transactions
from ..stores.protocol import MAX_WRITES, Put, Where, Write, in_batches
from .catching_up import CatchUp
from .record_types import RECORD_TYPES
from .wiring import Engine

_AT_ONCE = 48
_DEEPEST = 32
_LARGEST_RECORD = 200_000  # far more than a turn or a memory can be, and far less than a store refuses


async def export(transactions: Transactions, user_id: Owner, *, for_user: bool) -> AsyncIterator[dict[str, Any]]:
    """Yield a user's records, each file followed by its chunks. `load` rebuilds the vectors and the head."""
    partition, files = transactions.db.user(user_id), Files(transactions, user_id)
    visibility = transactions.visibility((await transactions.finish_cleanup(partition)).unanswered())
    queued = {asked.memory_id async for asked in transactions.db.walk(Comparison, partition, Where([Comparison.type]))}
    async for stored in transactions.db.walk(Record, partition, Where()):
        if stored.exported and (record := visibility.current(stored)):
            record = record.replace(uncompared=True) if record.id in queued else record
            for part in await exported_file(files, record) if isinstance(record, FileRecord) else [record]:
                yield exported(user_id, leaving(part.for_user() if for_user else part, visibility.head))


async def audit_export(engine: Engine, owner: Owner) -> bool:
    """Log a download, or return False if nothing is held. An outage raises here, before an answer has begun."""
    audited = AuditedOwner(engine.db.user(owner), str(owner))
    await engine.transactions.catch_up(audited.partition)  # a lagging replica would not know a new user
    if is_held := bool((await engine.transactions.head(audited.partition)).user_id):
        engine.audit.add(audited, "export", (), DeletionFence())
        await engine.audit.flush(audited)
    return is_held


def leaving(record: Record, head: Head) -> Record:
    """Prepare `record` for another partition: it carries the tags that make a filter leave out what is unclassified."""
    return record.replace(closed_tags=head.offered_tags) if isinstance(record, TimedText | ThreadRecord) else record


async def export_app_state(transactions: Transactions) -> AsyncIterator[dict[str, Any]]:
    async for record in transactions.db.walk(AppValue, AppValue.partition(transactions.db.namespace), Where()):
        yield exported(None, record)


def exported(user_id: Owner | None, record: Record) -> dict[str, Any]:
    owner = {"user_id": None, "space": user_id.name} if isinstance(user_id, Space) else {"user_id": user_id}
    return {"format": FORMAT, **owner, "type": record.type} | record.model_dump(
        mode="json", exclude={"sentence_vectors"}
    )


def parse(data: object) -> tuple[Owner, Record]:
    """The user id ("" if it is no user's) and record in one exported object. An error names a field, not its value."""
    if not isinstance(data, Mapping):
        raise TypeError(f"a record must be a JSON object, not {type(data).__name__}")
    if data.get("format") not in range(1, FORMAT + 1):
        raise ValueError(f"format must be 1 to {FORMAT}: the record is not from `export`, or is from a later release")
    checks.one_of("type", data.get("type"), sorted(name for name, kind in RECORD_TYPES.items() if kind.exported))
    if not checks.is_within_depth(data, _DEEPEST):  # a store could write it, and then not read it
        raise ValueError("it is nested too deeply")
    body = migrated(data["type"], {**data, "format": int(data["format"]), "sentence_vectors": ()})
    try:
        record: Record = RECORD_TYPES[data["type"]].model_validate(body)
    except ValidationError as error:
        problem = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None
    except RecursionError:  # in a field that holds JSON as text
        raise ValueError("it is nested too deeply") from None
    _check_limits(record)
    if not is_id(record.id) or record.id == HEAD_ID:
        raise ValueError("id is not one that `export` writes")
    if data.get("space") is not None:
        if not isinstance(record, MemoryRecord | SubjectRecord | Event) or data.get("user_id") is not None:
            raise ValueError("a space holds only memories, subjects and audit events, and its records have no user_id")
        return Space(data["space"]), record
    if not isinstance(record, AppValue | PlaybookEntry):
        return checks.identifier("user_id", data.get("user_id")), record
    if data.get("user_id", "") is not None:
        raise ValueError("user_id must be null: `app:` state and playbooks are no user's")
    return "", record


def _check_limits(record: Record) -> None:
    """Refuse what no call of the library could have stored."""
    most = 2 * checks.MAX_MEMORY if isinstance(record, MemoryRecord) else MAX_TURN  # format 2 added dates to a text
    for name in ("text", "quote") if record.searched else ():
        if (length := len(getattr(record, name, ""))) > most:
            raise ValueError(f"{name} must have at most {most} characters, not {length}")
    if isinstance(record, MemoryRecord) and record.metadata is not None:
        checks.metadata(json.loads(record.metadata))
    if isinstance(record, TurnPart):
        under_rules(Policy(), record.rules)
    if record.searched and len(record.model_dump_json()) > _LARGEST_RECORD:
        raise ValueError(f"it is larger than any {record.type} that `export` writes")


async def load(engine: Engine, records: Iterable[Mapping[str, Any]] | AsyncIterable[Mapping[str, Any]]) -> int:
    """Store the records that are not yet stored, and return how many that was. Stored memories catch up."""
    transactions, added = engine.transactions, 0
    user: Owner = ""
    subjects: dict[Owner, set[str]] = {}
    waiting: dict[str, Record] = {}
    playbooks: dict[tuple[str, str], list[PlaybookEntry]] = {}
    catch_ups: dict[Owner, CatchUp] = {}

    async def store_waiting() -> int:
        if waiting:
            await catch_ups.setdefault(user, CatchUp(engine, user)).see(waiting.values())
        total = await add(transactions, user, list(waiting.values()))
        if waiting:
            await _settle_keys(engine, user, waiting.values())
            engine.background.adopt(transactions.db.user(user))
        waiting.clear()
        return total

    parsed = _parsed(records)
    async for user_id, record in parsed:
        if isinstance(record, Chunk):
            raise ValueError(f"records: the chunk {record.id} does not follow the record that it belongs to")
        if isinstance(record, FileRecord):
            data = await read_exported_bytes(record, user_id, parsed)
            added += await add_file(transactions, str(user_id), record, data)
        elif isinstance(record, AppValue):
            added += await add_app_value(transactions.db, record)
        elif isinstance(record, PlaybookEntry):
            playbooks.setdefault((record.agent_id, record.namespace), []).append(record)
        else:
            if user_id != user or len(waiting) == _AT_ONCE:
                added += await store_waiting()
            if isinstance(record, TimedText | ThreadRecord):
                record = record.replace(at=min(record.at, engine.db.now()))
            user, waiting[record.id] = user_id, record
            if isinstance(record, SubjectRecord):
                subjects.setdefault(user, set()).add(record.id)
    added += await store_waiting()
    for catch_up in catch_ups.values():
        await catch_up.run()
    for (agent_id, namespace), entries in playbooks.items():  # last, as their support rests on the users
        added += await add_entries(transactions, agent_id, namespace, entries)
    for owner, ids in subjects.items():
        added -= min(added, await drop_empty(transactions, transactions.db.user(owner), ids))
    return added


async def _settle_keys(engine: Engine, owner: Owner, loaded: Iterable[Record]) -> None:
    keys = {record.key for record in loaded if isinstance(record, MemoryRecord) and record.key}
    keyed = await MemoryRepository(engine.db, engine.db.user(owner)).with_keys(keys)
    holders = [memory for memory in keyed if memory.status_at(engine.db.now()) == "active"]
    for memory in (holder for holder in holders if sum(other.key == holder.key for other in holders) > 1):
        await engine.editor.reconcile(owner, memory, memory.id)


async def _parsed(
    records: Iterable[Mapping[str, Any]] | AsyncIterable[Mapping[str, Any]],
) -> AsyncIterator[tuple[Owner, Record]]:
    number = 0
    async for data in records if isinstance(records, AsyncIterable) else _each(records):
        number += 1
        try:
            parsed = parse(data)
        except (TypeError, ValueError) as error:
            raise type(error)(f"records: number {number} cannot be loaded: {error}") from None
        yield parsed


async def _each(records: Iterable[Mapping[str, Any]]) -> AsyncIterator[Mapping[str, Any]]:
    for record in records:
        yield record


async def add(
    transactions: Transactions, user_id: Owner, records: Sequence[Record], fence: DeletionFence | None = None
) -> int:
    """Store those of `records` that are missing, and return how many. Raises `Overtaken` if erased since `fence`."""
    total, subjects = 0, [record for record in records if isinstance(record, SubjectRecord)]
    # Subjects go first, or their memories would open them anew, without their other words.
    others = [record for record in records if record not in subjects]
    for some in (subjects, others and await respelled(transactions.db, transactions.db.user(user_id), others)):
        while some and (count := await _add_some(transactions, user_id, some, fence)):
            total += count
    return total


async def _add_some(
    transactions: Transactions, user_id: Owner, records: Sequence[Record], fence: DeletionFence | None
) -> int:
    """Store as many of the missing `records` as fit one transaction, and return how many."""
    partition = transactions.db.user(user_id)
    indexer = Indexer(transactions.db)

    async def plan(head: Head) -> Planned[int]:
        if fence and fence.erased_since(head):
            raise Overtaken
        visibility = transactions.visibility(head)
        stored = {old.id for old in await transactions.db.read(Record, partition, [record.id for record in records])}
        missing = {new.id: new for new in records if new.id not in stored and not new.expired(visibility.now)}
        uncompared = [new for new in missing.values() if isinstance(new, MemoryRecord) and new.uncompared]
        missing |= {memory.id: memory.replace(uncompared=False) for memory in uncompared}
        searched = [new for new in missing.values() if new.state in (State.READY, State.UNEMBEDDED, State.REJECTED)]
        others: list[Write] = [Put(record.item()) for record in missing.values() if record not in searched]
        writes = next(in_batches([*others, *await indexer.writes(searched)]), [])
        puts = (write for write in writes if isinstance(write, Put))
        # A memory may bring a comparison and its subjects.
        costs = accumulate(2 + len(getattr(missing[put.item.id], "subjects", ())) for put in puts)
        writes = writes[: sum(cost <= MAX_WRITES for cost in costs)]
        added = [missing[write.item.id] for write in writes if isinstance(write, Put)]
        head.user_id = str(user_id)
        head.passages += sum(isinstance(record, TurnPart) and record.position is not None for record in added)
        closed = (tag for record in added if isinstance(record, TimedText | ThreadRecord) for tag in record.closed_tags)
        head.offered_tags = tuple(sorted({*head.offered_tags, *closed}))
        if memories := [record for record in added if isinstance(record, MemoryRecord)]:
            head.profile = await profile.compute(transactions.db, partition, visibility, memories)
        queued = comparisons((memory for memory in uncompared if missing[memory.id] in added), visibility.policy)
        _, subjects = await subjects_for(transactions.db, partition, memories, {})
        head.has_subjects |= bool(subjects)
        return Planned(len(writes), [*writes, *queued, *await indexer.writes(subjects)] or None)

    return await transactions.change(partition, plan)
