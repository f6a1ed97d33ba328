"""Changes that a person or a tool makes to memories directly. They pass the same guards as what is learned."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from datetime import UTC, datetime
from functools import partial
from typing import Any, Literal, NamedTuple

from .._util import checks
from .._util.checks import MAX_MEMORY
from ..errors import Forbidden
from ..guards.apply import masked
from ..models import Owner
from ..storage import audit
from ..storage.head import DeletionFence, Head, Overtaken
from ..storage.late import spared
from ..storage.records import MemoryRecord, State, TurnPart, new_id, tick
from ..storage.transactions import Planned, Transactions
from ..stores.protocol import Create, Partition, Put, Where
from .admission import Draft, dated, guarded
from .comparing import as_turn, comparisons
from .filing import checked_name, rename
from .outcomes import Notify, Outcome, changes
from .reconcile import Reconciler
from .repository import MemoryRepository

Actor = Literal["app", "operator", "user"]

_SET_ASIDE = Where([TurnPart.type], [State.FAILED])


class _Edited(NamedTuple):
    memory: MemoryRecord
    left_work: bool
    is_queued: bool = False
    outcomes: Sequence[Outcome] = ()


class Editor:
    """`on_work` starts a user's background work now. `on_queued` lets it wait for a batch, as for recorded turns."""

    def __init__(
        self,
        transactions: Transactions,
        on_work: Callable[[Partition], None],
        on_queued: Callable[[Partition, Sequence[TurnPart]], None],
        notify: Notify,
    ) -> None:
        self._transactions, self._db = transactions, transactions.db
        self._on_work, self._on_queued, self._notify = on_work, on_queued, notify
        self.actor: Actor = "app"

    def acting_as(self, actor: Actor) -> "Editor":
        """A user's memories have only the rights of learned ones. An operator's have the app's, and are marked."""
        editor = copy(self)
        editor.actor = actor
        return editor

    async def remember(
        self,
        user_id: Owner,
        text: str,
        *,
        at: datetime | None = None,
        expires_at: datetime | None = None,
        subjects: Sequence[str] = (),
        **fields: Any,
    ) -> MemoryRecord:
        """Add a memory with these `fields` of its record. An `expires_at` overrules the policy."""
        names = [checked_name("each of subjects", name, self._transactions.policy) for name in subjects]
        given = self._memory(text, **fields).filed(names)
        if expires_at:
            given = given.replace(expires_at=expires_at.astimezone(UTC), has_own_expiry=True)

        def edit(reconciler: Reconciler) -> str:
            new = dated(given, min(at or reconciler.now, reconciler.now).astimezone(UTC), self._transactions.policy)
            memory = reconciler.memories[reconciler.add(Draft(new))]
            if expires_at:  # a repeat may shorten it
                reconciler.put(memory.replace(expires_at=new.expires_at, has_own_expiry=True))
            reconciler.settle(memory.key)
            return memory.id

        return await self._edit(user_id, "remember", edit, like=given, compare=True)

    async def keep(self, user_id: str, draft: Draft, fence: DeletionFence | None) -> MemoryRecord:
        """Add what an agent's tool has admitted. Raises `Overtaken` if its words have been deleted since `fence`."""
        return await self._edit(
            user_id, "remember", lambda reconciler: reconciler.add(draft), like=draft.memory, fence=fence
        )

    async def reconcile(self, user_id: Owner, memory: MemoryRecord, stored_id: str) -> None:
        """Fit in a memory that was merged or loaded, unless its copy, `stored_id`, has been deleted since."""

        def edit(reconciler: Reconciler) -> str:
            if (stored := reconciler.memories.get(stored_id)) is None:
                raise Overtaken
            if stored.status == memory.status == "active":
                reconciler.add(Draft(memory))
            elif stored.status == "active":  # it ended after it was copied
                ending = memory.model_dump(include={"status", "replaced_by", "replaced_at", "was_wrong"})
                reconciler.put(stored.replace(**ending))
            reconciler.share_endings(stored)
            if stored.status != "active" and not reconciler.changed:
                raise Overtaken
            return stored_id

        with suppress(Overtaken):
            await self._edit(user_id, "merge", edit, like=memory, ids=[stored_id], compare=True)

    async def correct(self, user_id: Owner, memory_id: str, text: str) -> MemoryRecord:
        def edit(reconciler: Reconciler) -> str:
            old = _existing(reconciler, memory_id)
            if old.is_app_key and self.actor == "user":
                raise Forbidden("memory_id names a key that the app has set: only the app can correct it")
            if old.status_at(reconciler.now) == "superseded":
                raise ValueError("memory_id names a superseded memory: correct the one that replaced it")
            if old.status == "quarantined":
                # It would become a superseded memory, which people who may not release one may restore.
                raise ValueError("memory_id names a quarantined memory: forget it, and remember the new text")
            inherited = old.model_dump(include={"kind", "pinned", "tags", "key", "metadata", "subjects", "valid_until"})
            inherited["author"] = old.author if old.source == "user" else None
            inherited["offered_tags"] = None if old.is_from_app else old.offered_tags or ()
            given = self._memory(text, at=reconciler.now, has_own_expiry=old.has_own_expiry, **inherited)
            given = given.replace(expires_at=old.own_expiry or given.expires_at)
            new = reconciler.memories[new_id := reconciler.add(Draft(given))]
            if new_id == old.id:  # the same statement, better put: it still rests on where it was said
                reconciler.put(new.replace(text=given.text, state=State.UNEMBEDDED, explicit=old.explicit))
            elif new.status == "quarantined":  # it takes the old one's place if it is released
                reconciler.put(new.replace(replaces=tuple(dict.fromkeys((*new.replaces, old.id)))))
            else:
                reconciler.supersede(old.id, new_id, correction=True)
            return new_id

        return await self._edit(user_id, "correct", edit, like=self._memory(text), ids=[memory_id], compare=True)

    async def restore(self, user_id: Owner, memory_id: str) -> MemoryRecord:
        def edit(reconciler: Reconciler) -> str:
            memory = _existing(reconciler, memory_id)
            if successor := reconciler.successor(memory):
                reconciler.put(successor.replace(replaces=tuple(id for id in successor.replaces if id != memory.id)))
            if held := memory.status == "quarantined":
                corrected = [reconciler.memories[id] for id in memory.replaces if id in reconciler.memories]
                earlier = tuple(old.id for old in corrected if old.replaced_by == memory.id)
                reconciler.put(memory.replace(replaces=earlier))
                for old in (old for old in corrected if old.status == "active"):
                    reconciler.supersede(old.id, memory.id, correction=True)
            for holder in (other for other in reconciler.holders(memory.key) if other.id != memory.id):
                again = dated(reconciler.memories[memory_id], reconciler.now, self._transactions.policy)
                reconciler.put(again.replace(tick=tick()))  # it is the key's value from now on
                reconciler.supersede(holder.id, memory.id)
            memory = reconciler.memories[memory_id].unpaused().replace(released=memory.released or held, restored=True)
            reconciler.put(memory.replace(status="active", replaced_by=None, replaced_at=None, was_wrong=None))
            reconciler.settle(memory.key)
            return memory_id

        await self._transactions.catch_up(partition := self._db.user(user_id))
        stored = next(iter(await self._db.read(MemoryRecord, partition, [memory_id])), None)
        ids = [memory_id, *(stored.replaces if stored else ())]
        return await self._edit(user_id, "restore", edit, like=stored, ids=ids)

    async def pin(self, user_id: Owner, memory_id: str, pinned: bool) -> MemoryRecord:
        return await self._edit(
            user_id,
            "pin",
            lambda reconciler: reconciler.put(_existing(reconciler, memory_id).replace(pinned=pinned)).id,
            ids=[memory_id],
        )

    async def rename_subject(self, user_id: Owner, name: str, into: str) -> None:
        partition = self._db.user(user_id)
        await rename(self._transactions, partition, name, checked_name("into", into, self._transactions.policy))
        self._on_work(partition)  # to embed the name, if the embedder was down

    async def retry(self, user_id: str | None) -> int:
        """Queue the turns that were set aside, of one user or of all, and return how many there were."""

        async def plan(partition: Partition, head: Head) -> Planned[int]:
            failed = await self._db.scan(TurnPart, partition, _SET_ASIDE, limit=40)
            writes = [Put(part.replace(state=State.PENDING, failure="", expires_at=None).item()) for part in failed]
            return Planned(len(writes), writes or None)

        if user_id is None:
            partitions = {entry.partition async for entry in self._db.find(_SET_ASIDE)}
        else:
            partitions = {self._db.user(user_id)}
        total = 0
        for partition in partitions:
            while count := await self._transactions.change(partition, partial(plan, partition)):
                total += count
                self._on_work(partition)
        return total

    def _memory(self, text: str, *, at: datetime | None = None, **fields: Any) -> MemoryRecord:
        policy = self._transactions.policy
        text = checks.memory_text("text", masked(text, policy)[:MAX_MEMORY])
        memory = MemoryRecord(id=new_id("m"), text=text, quote=text, at=at or self._db.now(), **fields)
        return guarded(memory.replace(explicit=self.actor != "user", by_operator=self.actor == "operator"), policy)

    async def _edit(
        self,
        user_id: Owner,
        action: str,
        edit: Callable[[Reconciler], str],
        *,
        like: MemoryRecord | None = None,
        ids: Sequence[str] = (),
        fence: DeletionFence | None = None,
        compare: bool = False,
    ) -> MemoryRecord:
        """Commit `edit`, which is given the memories `ids`, and those that `like` repeats or shares a key with.

        With `compare`, the extractor is later asked what the result replaces, if it is new.
        """
        texts, keys = [like.text] if like else [], [like.key] if like and like.key else []
        partition = self._db.user(user_id)
        repository, call = MemoryRepository(self._db, partition), DeletionFence()

        async def plan(head: Head) -> Planned[_Edited]:
            if fence and like:  # its text is judged as a reply's would be
                said = [TurnPart(id="t", turn="t", thread_id="", role="assistant", text=like.text, at=like.at)]
                if await spared(self._db, partition, head, fence, next(iter(like.thread_ids), None), said) != said:
                    raise Overtaken
            head.user_id = str(user_id)
            visibility = self._transactions.visibility(head)
            reconciler = await repository.reconciler(visibility, texts, ids, keys=keys)
            if more := {memory.key for memory in reconciler.memories.values() if memory.id in ids and memory.key} - {
                *keys
            }:
                reconciler = await repository.reconciler(visibility, texts, ids, keys=[*keys, *more])
            memory = reconciler.memories[edit(reconciler)]
            if call.spans(head.erased_at):
                return Planned(_Edited(memory, left_work=False), None)  # as if it had been stored just before the erase
            # The turns that said it end with it, although they may be learned already. Only tools pass a fence.
            ends_turns = (fence and memory.expires_at) or _is_cut_short(reconciler.stored.get(memory.id), memory)
            writes = await repository.save(visibility, reconciler, marking=[memory] if ends_turns else [])
            memory = reconciler.memories[memory.id]
            unembedded = any(isinstance(write, Put) and write.item.state == State.UNEMBEDDED for write in writes)
            event = audit.event(
                action, visibility.now, dict.fromkeys([memory.id, *(other.id for other in reconciler.changed)])
            )
            is_new = memory.id not in reconciler.stored or (like and like.id == memory.id)  # a merge's is stored
            queued = comparisons([memory] if compare and is_new else [], visibility.policy)
            happened = list(changes(reconciler.stored, reconciler.changed))
            edited = _Edited(memory, unembedded or head.cleanup is not None, bool(queued), happened)
            return Planned(edited, [*writes, *queued, Create(event.item())])

        if ids:
            await self._transactions.catch_up(partition)
        edited = await self._transactions.change(partition, plan)
        self._notify(user_id, partition.namespace, edited.outcomes)
        if edited.is_queued:
            self._on_queued(partition, [as_turn(edited.memory)])
        if edited.left_work:
            self._on_work(partition)
        return edited.memory


def _is_cut_short(old: MemoryRecord | None, new: MemoryRecord) -> bool:
    """Whether a memory now ends or expires sooner than it did."""
    if old is None:
        return False
    expires_sooner = new.expires_at and (not old.expires_at or new.expires_at < old.expires_at)
    return bool(expires_sooner or new.valid_until != old.valid_until)


def _existing(reconciler: Reconciler, memory_id: str) -> MemoryRecord:
    if memory_id not in reconciler.memories:
        raise ValueError("memory_id names none of this user's memories: take one from `memories()`")
    return reconciler.memories[memory_id]
