"""Changes that a person or a tool makes to memories directly. They pass the same guards as what is learned."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

from .._util import checks
from .._util.checks import MAX_MEMORY
from ..guards.apply import masked
from ..models import Owner
from ..policy import Policy
from ..storage import audit
from ..storage.head import DeletionFence, Head, Overtaken
from ..storage.records import MemoryRecord, State, TurnPart, new_id
from ..storage.transactions import Planned, Transactions
from ..stores.protocol import Create, Partition, Put, Where
from ..text.dates.validity import ends_at
from ..text.index.slots import slots
from .admission import Draft, judge, usual_expiry
from .outcomes import Notify, Outcome, changes
from .reconcile import Reconciler
from .repository import MemoryRepository

_SET_ASIDE = Where([TurnPart.type], [State.FAILED])


class _Edited(NamedTuple):
    memory: MemoryRecord
    left_work: bool
    outcomes: Sequence[Outcome] = ()


class Editor:
    def __init__(self, transactions: Transactions, on_work: Callable[[Partition], None], notify: Notify) -> None:
        self._transactions, self._db = transactions, transactions.db
        self._on_work, self._notify = on_work, notify

    async def remember(
        self, user_id: Owner, text: str, *, expires_at: datetime | None = None, **fields: Any
    ) -> MemoryRecord:
        """Add a memory with these `fields` of its record. An `expires_at` overrules the policy and the word rules."""
        draft = self._draft(text, as_made=expires_at is not None, **fields)
        expires_at = expires_at and expires_at.astimezone(UTC)

        def edit(reconciler: Reconciler) -> str:
            memory = reconciler.memories[reconciler.add(draft)]
            return reconciler.put(memory.replace(expires_at=expires_at or memory.expires_at)).id

        return await self._edit(user_id, "remember", edit, like=draft.memory)

    async def keep(self, user_id: str, draft: Draft, fence: DeletionFence | None) -> MemoryRecord:
        """Add what an agent's tool has admitted. Raises `Overtaken` if anything was deleted since `fence`."""
        return await self._edit(
            user_id, "remember", lambda reconciler: reconciler.add(draft), like=draft.memory, fence=fence
        )

    async def reconcile(self, user_id: Owner, memory: MemoryRecord, stored_id: str) -> None:
        """Fit in a memory that was merged or loaded, unless its copy, `stored_id`, has been deleted since."""

        def edit(reconciler: Reconciler) -> str:
            if (stored := reconciler.memories.get(stored_id)) is None:
                raise Overtaken
            if stored.status == memory.status == "active":
                reconciler.add(Draft(memory, temporary=memory.kind == "episodic"))
            elif stored.status == "active":  # it ended after it was copied
                ending = memory.model_dump(include={"status", "replaced_by", "replaced_at", "was_wrong"})
                reconciler.put(stored.replace(**ending))
            reconciler.share_endings(stored)
            if stored.status != "active" and not reconciler.changed:
                raise Overtaken
            return stored_id

        with suppress(Overtaken):
            await self._edit(user_id, "merge", edit, like=memory, ids=[stored_id])

    async def correct(self, user_id: Owner, memory_id: str, text: str) -> MemoryRecord:
        def edit(reconciler: Reconciler) -> str:
            old = _existing(reconciler, memory_id)
            if old.status == "superseded":
                raise ValueError("memory_id names a superseded memory: correct the one that replaced it")
            if old.status == "quarantined":
                # It would become a superseded memory, which people who may not release one may restore.
                raise ValueError("memory_id names a quarantined memory: forget it, and remember the new text")
            bounded = old.kind == "episodic" and ends_at(old.text, old.at)
            inherited = old.model_dump(include={"pinned", "tags", "key", "metadata"})
            inherited["author"] = old.author if old.source == "user" else None
            inherited["offered_tags"] = None if old.is_from_app else old.offered_tags or ()
            at = max(self._db.now(), old.at)
            draft = self._draft(text, kind="fact" if bounded else old.kind, at=at, **inherited)
            # "I'm in Kyoto" corrects the place of a trip, and not its dates. "I live in Kyoto" is no trip.
            if bounded and not draft.temporary and not slots(draft.memory.text):
                memory = draft.memory.replace(kind=old.kind, expires_at=old.expires_at)
                draft = replace(draft, memory=memory, temporary=True)
            elif not bounded and not draft.temporary and _has_own_end(old, self._transactions.policy):
                draft = replace(draft, memory=draft.memory.replace(expires_at=old.expires_at))
            new = reconciler.memories[new_id := reconciler.add(draft)]
            if new_id == old.id:  # the same statement, better put: it still rests on where it was said
                reconciler.put(new.replace(text=draft.memory.text, state=State.UNEMBEDDED, explicit=old.explicit))
            elif new.status == "quarantined":  # it takes the old one's place if it is released
                reconciler.put(new.replace(replaces=tuple(dict.fromkeys((*new.replaces, old.id)))))
            else:
                reconciler.supersede(old.id, new_id, correction=True)
            return new_id

        return await self._edit(user_id, "correct", edit, like=self._draft(text).memory, ids=[memory_id])

    async def restore(self, user_id: Owner, memory_id: str) -> MemoryRecord:
        def edit(reconciler: Reconciler) -> str:
            memory = _existing(reconciler, memory_id)
            if successor := reconciler.successor(memory):
                reconciler.put(successor.replace(replaces=tuple(id for id in successor.replaces if id != memory.id)))
            if held := memory.status == "quarantined":
                corrected = [reconciler.memories[id] for id in memory.replaces if id in reconciler.memories]
                earlier = tuple(each.id for each in corrected if each.replaced_by == memory.id)
                reconciler.put(memory.replace(replaces=earlier))
                for old in (each for each in corrected if each.status == "active"):
                    reconciler.supersede(old.id, memory.id, correction=True)
            for holder in (each for each in reconciler.holders(memory.key) if each.id != memory.id):
                reconciler.supersede(holder.id, memory.id)
            memory = reconciler.memories[memory_id].replace(released=memory.released or held)
            return reconciler.put(
                memory.replace(status="active", replaced_by=None, replaced_at=None, was_wrong=None)
            ).id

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

    async def retry(self, user_id: str | None) -> int:
        """Queue the turns that were set aside, of one user or of all, and return how many there were."""

        async def plan(partition: Partition, head: Head) -> Planned[int]:
            failed = await self._db.scan(TurnPart, partition, _SET_ASIDE, limit=40)
            writes = [Put(each.replace(state=State.PENDING, failure="", expires_at=None).item()) for each in failed]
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

    def _draft(self, text: str, *, at: datetime | None = None, as_made: bool = False, **fields: Any) -> Draft:
        policy = self._transactions.policy
        text = checks.memory_text("text", masked(text, policy)[:MAX_MEMORY])
        at = at or self._db.now()
        memory = MemoryRecord(id=new_id("m"), text=text, quote=text, at=at, explicit=True, **fields)
        # The value of a key holds until it is replaced, even if it names a date: "Renewal: 5 March".
        return judge(memory, policy, local_time=at, as_made=as_made or memory.key is not None)

    async def _edit(
        self,
        user_id: Owner,
        action: str,
        edit: Callable[[Reconciler], str],
        *,
        like: MemoryRecord | None = None,
        ids: Sequence[str] = (),
        fence: DeletionFence | None = None,
    ) -> MemoryRecord:
        """Commit `edit`, which is given the memories `ids` and those that `like` may repeat or replace."""
        texts, keys = [like.text] if like else [], [like.key] if like and like.key else []
        partition = self._db.user(user_id)
        repository, call = MemoryRepository(self._db, partition), DeletionFence()

        async def plan(head: Head) -> Planned[_Edited]:
            if fence and fence.deleted_since(head):
                raise Overtaken
            head.user_id = str(user_id)
            visibility = self._transactions.visibility(head)
            reconciler = await repository.reconciler(visibility, texts, ids, keys=keys)
            if ended := [m.key for m in reconciler.memories.values() if m.id in ids and m.status != "active" and m.key]:
                reconciler = await repository.reconciler(visibility, texts, ids, keys=[*keys, *ended])
            memory = reconciler.memories[edit(reconciler)]
            if call.spans(head.erased_at):
                return Planned(_Edited(memory, left_work=False), None)  # as if it had been stored just before the erase
            # The turns that said it end with it, although they may be learned already. Only tools pass a fence.
            ends_turns = (fence and memory.expires_at) or _is_cut_short(reconciler.stored.get(memory.id), memory)
            writes = await repository.save(visibility, reconciler, marking=[memory] if ends_turns else [])
            unembedded = any(isinstance(write, Put) and write.item.state == State.UNEMBEDDED for write in writes)
            event = audit.event(
                action, visibility.now, dict.fromkeys([memory.id, *(each.id for each in reconciler.changed)])
            )
            happened = list(changes(reconciler.stored, reconciler.changed))
            return Planned(
                _Edited(memory, unembedded or head.cleanup is not None, happened), [*writes, Create(event.item())]
            )

        if ids:
            await self._transactions.catch_up(partition)
        edited = await self._transactions.change(partition, plan)
        self._notify(user_id, partition.namespace, edited.outcomes)
        if edited.left_work:
            self._on_work(partition)
        return edited.memory


def _has_own_end(memory: MemoryRecord, policy: Policy) -> bool:
    """Whether the app gave `memory` its end. That is not stored, so any end but the policy's counts."""
    return memory.explicit and memory.expires_at not in (None, usual_expiry(memory, policy))


def _is_cut_short(old: MemoryRecord | None, new: MemoryRecord) -> bool:
    """Whether a memory that came from turns now ends sooner than it did."""
    return bool(old and old.sources and new.expires_at and (not old.expires_at or new.expires_at < old.expires_at))


def _existing(reconciler: Reconciler, memory_id: str) -> MemoryRecord:
    if memory_id not in reconciler.memories:
        raise ValueError("memory_id names none of this user's memories: take one from `memories()`")
    return reconciler.memories[memory_id]
