"""Moving a guest's data to the user who they turn out to be.

The records are copied with their ids, so an interrupted merge can be run again. The guest is erased last.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from .._util.batching import batched
from ..errors import StoreError
from ..guidelines.records import Trajectory
from ..memory.reconcile import Reconciler
from ..sessions.files import Files
from ..sessions.records import FileRecord, Version
from ..storage import audit
from ..storage.head import DeletionFence, Head, Overtaken
from ..storage.records import Event, MemoryRecord, Record, State, ThreadRecord, TurnPart, thread_key
from ..storage.transactions import Planned
from ..stores.protocol import Create, Delete, Partition, Put, Where, digest
from . import transfer
from .record_types import release
from .wiring import Engine

_AT_ONCE = 48
_MOST_RECEIPTS = 8


class Merge:
    def __init__(self, engine: Engine, guest_id: str, user_id: str) -> None:
        self._engine, self._db = engine, engine.db
        self._transactions = engine.background.serving(engine.db.namespace)
        self._guest_id, self._user_id = guest_id, user_id
        self._guest, self._user = engine.db.user(guest_id), engine.db.user(user_id)
        self._user_fence, self._guest_fence = DeletionFence(), DeletionFence()
        self._receipt = ""  # names the guest as they were copied, in the user's head
        self._copied: dict[str, State] = {}  # each copy, with the state that it was given
        self._twins: dict[str, str] = {}  # from a guest's memory to the user's own that says the same

    async def run(self) -> None:
        await self._engine.outbox.drain()
        await self._transactions.catch_up(self._user)
        self._user_fence.saw(await self._transactions.finish_cleanup(self._user))
        records = None
        with suppress(Overtaken):  # the user was erased, which takes what the guest had, as if the merge had come first
            while (records := await self._copy()) is None:
                if self._receipt in (await self._head(self._user)).merges:
                    self._engine.background.adopt(self._user)
                    return  # the deletion was the last step of this same merge, run twice at once
                await self._take_back()
            await self._forget_again()
            await self._join(records)
            if records:
                await self._transactions.change(self._user, self._leave_receipt)
        if (head := await self._head(self._user)).was_merged and self._user_fence.erased_since(head):
            raise StoreError(
                "into_user_id was itself merged into another user meanwhile. Merge the guest into that one."
            )
        if digest(self._user.key, str(head.deletions)) in (await self._head(self._guest)).merges:
            # Each leaves its receipt before it looks for the other's, so they cannot both go on to erase.
            await self._transactions.change(self._user, self._withdraw_receipt)
            raise StoreError("into_user_id is being merged into from_user_id. Finish only one of the two merges.")
        had_text = records is None or any(not isinstance(record, Event) for record in records)
        await self._erase_guest(records or (), shreds=had_text)
        self._engine.background.adopt(self._user)

    async def _erase_guest(self, records: Sequence[Record], *, shreds: bool) -> None:
        """Erase the guest, but first delete from the user whatever the guest has deleted since they were copied."""
        forgetter = self._engine.forgetter
        threads = {thread_key(id): id for record in records if (id := getattr(record, "thread_id", None))}
        while True:
            with suppress(Overtaken):
                return await forgetter.erase(self._guest_id, merged=True, shreds=shreds, unless=self._guest_fence)
            head = await self._head(self._guest)
            for deletion in self._guest_fence.deletions_since(head) or head.recent_deletions:
                if not deletion.is_thread:
                    await forgetter.forget(self._user_id, deletion.named)
                elif deletion.named in threads:
                    await forgetter.forget_thread(self._user_id, threads[deletion.named])
            self._guest_fence.deletions = head.deletions

    async def _copy(self) -> list[Record] | None:
        """Copy until nothing new has come. Returns the guest's records, or None if they deleted any meanwhile."""
        await self._transactions.catch_up(self._guest)
        await self._engine.forgetter.conclude(self._guest)
        deletions = self._guest_fence.deletions = (await self._transactions.finish_cleanup(self._guest)).deletions
        self._receipt = digest(self._guest.key, str(deletions))
        seen: set[str] = set()
        records = await self._guest_records()
        while new := [record for record in records if record.id not in seen]:
            seen |= {record.id for record in new}
            await self._find_twins([memory for memory in new if isinstance(memory, MemoryRecord)])
            for file in (record for record in new if isinstance(record, FileRecord)):
                await self._copy_file(file)
            plain = [
                self._moved(record)
                for record in new
                if not (isinstance(record, FileRecord) or record.id in self._twins)
            ]
            for some in batched(plain, _AT_ONCE):
                taken = {copy.id for copy in await self._db.read(Record, self._user, [record.id for record in some])}
                self._copied |= {record.id: record.state for record in some if record.id not in taken}
                await transfer.add(self._transactions, self._user_id, some, self._user_fence)
            records = await self._guest_records()
        return records if (await self._head(self._guest)).deletions == deletions else None

    async def _guest_records(self) -> list[Record]:
        visible = self._transactions.visibility((await self._transactions.head(self._guest)).unanswered())
        stored = [record async for record in self._db.walk(Record, self._guest, Where())]
        moving = (record for record in stored if record.exported and record.merged)
        return [transfer.leaving(record, visible.head) for old in moving if (record := visible.current(old))]

    async def _head(self, partition: Partition) -> Head:
        await self._transactions.catch_up(partition)
        return await self._transactions.head(partition)

    async def _leave_receipt(self, head: Head) -> Planned[None]:
        if self._user_fence.erased_since(head):
            raise Overtaken
        head.user_id, head.merges = self._user_id, (*head.merges, self._receipt)[-_MOST_RECEIPTS:]
        return Planned(None, [Create(audit.event("merge", self._db.now(), [self._receipt]).item())])

    async def _withdraw_receipt(self, head: Head) -> Planned[None]:
        head.merges = tuple(receipt for receipt in head.merges if receipt != self._receipt)
        return Planned(None)

    async def _forget_again(self) -> None:
        """After an interruption, delete the copy of what either of the two has forgotten since."""
        guest, user = await self._head(self._guest), await self._head(self._user)
        copied_again = (deletion for deletion in user.recent_deletions if deletion.named in self._copied)
        for deletion in (*guest.recent_deletions, *copied_again):
            if not deletion.is_thread:
                await self._engine.forgetter.forget(self._user_id, deletion.named)

    async def _find_twins(self, memories: Sequence[MemoryRecord]) -> None:
        visible = await self._transactions.visible(self._user)
        own = Reconciler(
            [memory async for memory in visible.walk(MemoryRecord, "active")] if memories else [],
            visible.policy,
            visible.now,
        )
        for memory in (memory for memory in memories if memory.status == "active" and memory.id not in own.memories):
            if twin := next(iter(own.repeats_of(memory)), None):
                self._twins[memory.id] = twin.id

    def _moved(self, record: Record) -> Record:
        def renamed(id: str | None) -> str | None:
            return self._twins.get(id or "", id)

        match record:
            case TurnPart():
                marks = (mark.model_copy(update={"memory": renamed(mark.memory)}) for mark in record.marks)
                return record.replace(marks=tuple(marks), handed=record.handed and tuple(map(renamed, record.handed)))
            case MemoryRecord():
                return record.replace(replaced_by=renamed(record.replaced_by))
            case Trajectory():  # its support for guidelines goes with the guest, so it is learned again
                return record.replace(state=State.PENDING, claimed_until=None)
        return record

    async def _copy_file(self, file: FileRecord) -> None:
        """An artifact's versions follow any that the user has of the same name."""
        if (data := await Files(self._transactions, self._guest_id).read(file)) is None:
            return
        if isinstance(file, Version):
            visible = await self._transactions.visible(self._user)
            versions = [version async for version in visible.walk(Version, Version.tag(file.thread_id, file.name))]
            files = Files(self._transactions, self._user_id)
            alike = [version for version in versions if (version.at, version.size) == (file.at, file.size)]
            if data in [await files.read(version) for version in alike]:
                return  # an interrupted merge has copied it
            number = versions[-1].version + 1 if versions else 0
            file = file.replace(id=Version.id_of(file.thread_id, file.name, number), version=number)
        now = DeletionFence()  # only an erasure stops a merge, and not the forgetting of this file's thread
        if self._user_fence.erased_since((await self._transactions.visible(self._user, now)).head):
            raise Overtaken
        if await Files(self._transactions, self._user_id).write(file, data, now):
            self._copied[file.id] = file.state
        elif isinstance(file, Version):  # another save took the number
            await self._copy_file(file)

    async def _take_back(self) -> None:
        """Delete the copies, as they may hold what the guest has just deleted."""

        async def plan(ids: Sequence[str], head: Head) -> Planned[None]:
            copies = await self._db.read(Record, self._user, ids)
            for copy in copies:
                await release(self._transactions, self._user, copy)
            head.profile = [memory for memory in head.profile if memory.id not in ids]
            return Planned(None, [Delete(copy.id) for copy in copies] or None)

        ids = list(self._copied)
        for turn in await self._db.read(TurnPart, self._user, ids):
            if self._copied[turn.id] == State.PENDING != turn.state:  # it has been learned from since
                await self._engine.forgetter.forget(self._user_id, turn.id)
        for some in batched(ids, _AT_ONCE):
            await self._transactions.change(self._user, partial(plan, some), shred=True)
        await self._db.tidy()
        self._copied, self._twins = {}, {}

    async def _join(self, records: Sequence[Record]) -> None:
        """Reconcile the memories, and join each thread that both had: signing in often comes in the middle of one."""

        async def plan(thread: ThreadRecord, head: Head) -> Planned[None]:
            own = await self._db.read(ThreadRecord, self._user, [thread.id])
            joined = [
                summary.with_tags_of([thread]).dropped().replace(turns=await self._turns_in(summary)) for summary in own
            ]
            return Planned(None, [Put(summary.item()) for summary in joined] or None)

        # Active memories come first, so that one that was said again is not ended with its earlier self.
        for record in sorted(map(self._moved, records), key=lambda record: record.state == State.HIDDEN):
            if isinstance(record, MemoryRecord):
                await self._engine.editor.reconcile(self._user_id, record, self._twins.get(record.id, record.id))
            elif isinstance(record, ThreadRecord) and record.id not in self._copied:
                await self._transactions.change(self._user, partial(plan, record))

    async def _turns_in(self, thread: ThreadRecord) -> int:
        parts = self._db.walk(TurnPart, self._user, Where([TurnPart.type], tag=thread.id))
        return sum([part.part == 0 and part.position is not None async for part in parts])
