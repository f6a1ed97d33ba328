"""Fitting new statements into what is known: a repeat reinforces, and of two that conflict the later one wins."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import permutations

from .._util import checks
from ..policy import Policy
from ..storage.hiding import HideRule
from ..storage.records import MemoryRecord, State, TurnPart
from ..storage.redactions import surviving
from ..text.quotes import wording
from ..text.signatures import Survivors
from .admission import Draft

_MOST_SOURCES = 50
_MOST_THREADS = 100
_MOST_DAYS = 10


class Reconciler:
    """The memories that a change may touch, as they would be after it. Nothing here does I/O.

    It reads no meaning: a repeat has the same words, and a conflict is what a draft names or what shares a key.
    """

    def __init__(self, known: Iterable[MemoryRecord], policy: Policy, now: datetime) -> None:
        self.stored: Mapping[str, MemoryRecord] = {memory.id: _before(memory, now) for memory in known}
        self.memories: dict[str, MemoryRecord] = {}
        self.now, self._min_confidence = now, policy.min_confidence
        self._by_wording: dict[str, dict[str, None]] = {}
        self._added: dict[str, str] = {}  # from a draft's id to that of the memory which it became or reinforced
        self._places: dict[str, int] = {}  # where in its turn each new statement stands
        self._survivors: Survivors | None = None
        for memory in self.stored.values():
            self.put(memory)

    @property
    def changed(self) -> list[MemoryRecord]:
        return [memory for memory in self.memories.values() if memory != self.stored.get(memory.id)]

    def add(self, draft: Draft) -> str:
        """Add a statement, or reinforce the memory that it repeats. Returns that memory's id."""
        new = _before(draft.memory, self.now)
        repeats = self.repeats_of(new)
        # Saying again what was superseded or retracted makes a new memory, unless it was said before that happened.
        same = next((memory for memory in repeats if memory.status in ("active", "quarantined")), None)
        same = same or next((memory for memory in repeats if self._ended_after(memory, new)), None)
        stored = self.memories.get(new.id)  # a merge's is
        memory = stored or self.put(_reinforced(same, new) if same else new)
        if draft.evidence and self._added.keys().isdisjoint(draft.replaces):
            self._places[memory.id] = draft.evidence[-1].spans[0][0]
        if new.confidence >= self._min_confidence:
            self.replace_rivals(memory.id, draft, repeats)
        self.settle(self.memories[memory.id].key)
        self._added[new.id] = memory.id
        return memory.id

    def settle(self, key: str | None) -> None:
        """Leave `key` with one value, and with at most one more that returns when that one ends."""
        for rivals in (self.holders, self._paused):
            while len(found := rivals(key)) > 1:
                self._supersede_older(found[-1].id, found[0].id)
        for paused, holder in zip(self._paused(key), self.holders(key), strict=False):
            self.supersede(paused.id, holder.id)

    def replace_rivals(self, memory_id: str, draft: Draft, repeats: Iterable[MemoryRecord] = ()) -> None:
        """Of a memory and each that its `draft` replaces, or that has replaced its `repeats`, keep the later."""
        for rival in list(self._rivals(draft, repeats)):
            self._supersede_older(memory_id, rival.id)

    def share_endings(self, memory: MemoryRecord) -> None:
        """Once two users' memories are joined, end each repeat of `memory` that was said before another was ended."""
        for repeat, ended in permutations(self.repeats_of(memory), 2):
            may_end = self.memories[repeat.id].status == "active" and not repeat.is_app_key
            if may_end and self._ended_after(ended, repeat):
                if ended.replaced_by:
                    self.supersede(repeat.id, ended.replaced_by)
                else:
                    self.put(repeat.replace(status="retracted", replaced_at=ended.replaced_at))

    def retract(self, memory_id: str, request: TurnPart) -> str | None:
        """Retract a memory or an added draft, and return its id. None if it is gone or was said since."""
        memory = self.memories.get(self._added.get(memory_id, memory_id))
        if not memory or memory.status == "quarantined" or memory.order > request.order:
            return None
        if memory.is_app_key:  # only the app takes back what it has set
            return None
        if memory.status == "superseded":  # a mistake that the same words put right
            return self.put(memory.replace(was_wrong=True)).id
        return self.put(memory.replace(status="retracted", replaced_at=request.at)).id

    def put(self, memory: MemoryRecord) -> MemoryRecord:
        self.memories[memory.id], self._survivors = memory, None
        self._by_wording.setdefault(wording(memory.text), {})[memory.id] = None
        return memory

    def supersede(self, old_id: str, new_id: str, *, correction: bool = False) -> None:
        """Replace one memory with another. A `correction` says that the old one was never true.

        A key's lasting value is only paused by one to which the app has given an end.
        """
        old, new, self._survivors = self.memories[old_id].unpaused(), self.memories[new_id], None
        old = old if old_id in self.stored else old.as_update_of(new)  # it was learned late, and is history at once
        pauses = new.key and new.key == old.key and _end(new) and not (correction or _end(old))
        self.memories[old_id] = (
            old.replace(paused_by=new_id, paused_until=_end(new))
            if pauses
            else old.replace(status="superseded", replaced_by=new_id, replaced_at=new.at, was_wrong=correction)
        )
        new = new.as_update_of(old).replace(corrected_at=new.at if correction else new.corrected_at)
        if set(new.subject_ids).isdisjoint(old.subject_ids):  # so that some subject's record has them both
            new = new.filed([*new.subjects, *old.subjects[: 1 if new.subjects else None]])
        self.memories[new_id] = new.replace(
            core=old.core if new.core is None else new.core,
            replaces=new.replaces if pauses else tuple(dict.fromkeys((*new.replaces, old_id))),
            pinned=new.pinned or old.pinned,
            essential=new.essential or old.essential,
            key=new.key or (old.key if new.is_lasting or correction else None),
        )

    def repeats_of(self, memory: MemoryRecord) -> list[MemoryRecord]:
        return [other for other in self._repeats(memory) if self._are_comparable(other, memory)]

    def holders(self, key: str | None) -> list[MemoryRecord]:
        """The memories that give the value of `key` now."""
        return [memory for memory in self._with_key(key) if memory.status_at(self.now) == "active"]

    def successor(self, memory: MemoryRecord) -> MemoryRecord | None:
        return self.memories.get(memory.replaced_by or "")

    def hide_rule(self, memory: MemoryRecord) -> HideRule:
        self._survivors = self._survivors or surviving(m for m in self.memories.values() if m.status == "active")
        return HideRule.of(memory, self._survivors, self.successor(memory))

    def is_said_again(self, memory: MemoryRecord) -> bool:
        """Whether a newer, active memory says what `memory` said, so that new echoes belong to that one."""
        others = (other for other in self._repeats(memory) if other.id != memory.id)
        return any(other.status == "active" and other.source == memory.source for other in others)

    def _paused(self, key: str | None) -> list[MemoryRecord]:
        return [memory for memory in self._with_key(key) if memory.is_paused(self.now)]

    def _with_key(self, key: str | None) -> Iterator[MemoryRecord]:
        memories = self.memories.values() if key else ()
        return (memory for memory in memories if memory.key == key and not memory.expired(self.now))

    def _ended_after(self, old: MemoryRecord, new: MemoryRecord) -> bool:
        if old.status == "retracted":
            return bool(old.replaced_at and old.replaced_at > new.at)
        return bool((later := self.successor(old)) and later.order > new.order)

    def _are_comparable(self, a: MemoryRecord, b: MemoryRecord) -> bool:
        """Whether one may repeat the other: they share a speaker, and are not two keys, plans or events.

        A memory with no author, such as one from `remember`, is the speaker's only if there is just one.
        """
        if a.key and b.key and a.key != b.key:
            return False
        if a.valid_until and b.valid_until:
            if a.valid_until != b.valid_until:
                return False
        elif _is_over(a, b.at) or _is_over(b, a.at) or (a.is_episode and b.is_episode and a.at.date() != b.at.date()):
            return False
        if a.source != b.source or (a.author and b.author) or a.author == b.author:
            return (a.source, a.author) == (b.source, b.author)
        return len({m.author for m in (a, b, *self.memories.values()) if m.source == a.source} - {None}) == 1

    def _repeats(self, memory: MemoryRecord) -> list[MemoryRecord]:
        return [self.memories[id] for id in self._by_wording.get(wording(memory.text), ())]

    def _rivals(self, draft: Draft, repeats: Iterable[MemoryRecord]) -> Iterator[MemoryRecord]:
        named = [self.memories.get(self._added.get(id, id)) for id in draft.replaces]
        for rival in (*filter(None, named), *repeats):
            # Follow a replaced memory to its successor, but not to one from this turn: both may replace it.
            for _ in self.memories:
                later = self.successor(rival)
                if later is None or set(later.sources) & set(draft.memory.sources):
                    break
                rival = later
            yield rival

    def _supersede_older(self, new_id: str, rival_id: str) -> None:
        new, rival = self.memories[new_id], self.memories[rival_id]
        if new_id == rival_id or new.status != "active" or rival.status != "active":
            return
        # Within one turn, "I live in Graz. I lived in Linz" is for the extractor to order. Otherwise the later wins.
        if (new.order, self._places.get(new_id, math.inf)) >= (rival.order, self._places.get(rival_id, 0)):
            older, newer = rival, new
        else:
            older, newer = new, rival
        same_key = older.key is not None and older.key == newer.key
        if older.is_app_key and not (
            newer.explicit or _is_over(older, self.now)
        ):  # what the app has set outranks what is learned
            if same_key:
                self.supersede(newer.id, older.id)
        elif same_key or (
            newer.confidence >= self._min_confidence
            and (newer.source == "user" or older.source != "user")
            and not (older.key and newer.key)
            and (newer.is_lasting or not older.is_lasting)
            and (_end(older) or not _end(newer))
        ):
            self.supersede(older.id, newer.id)


def _end(memory: MemoryRecord) -> datetime | None:
    return min(filter(None, [memory.valid_until, memory.own_expiry]), default=None)


def _is_over(memory: MemoryRecord, at: datetime) -> bool:
    return memory.status_at(at) == "ended"


def _before(memory: MemoryRecord, now: datetime) -> MemoryRecord:
    """`memory` with no time beyond `now`, so that a fast clock or a wrong date cannot outrank a later write."""
    if max(memory.at, memory.replaced_at or memory.at) <= now:
        return memory
    latest = now - timedelta(microseconds=1)
    with suppress(ValueError, OverflowError, OSError):  # a tick is when it was written, unless it was imported
        latest = min(latest, datetime.fromtimestamp(int(memory.tick, 16) / 1e9, UTC))
    replaced_at = memory.replaced_at and min(memory.replaced_at, now)
    return memory.replace(at=memory.at if memory.at <= now else latest, replaced_at=replaced_at)


def _reinforced(old: MemoryRecord, new: MemoryRecord) -> MemoryRecord:
    if not new.explicit and (old.is_app_key or old.has_own_expiry):  # a user cannot prolong what the app has set
        new = new.replace(expires_at=old.expires_at)
        new = new.replace(at=old.at, tick=old.tick) if old.is_app_key else new
    if new.is_app_key and new.order > old.order:
        old = old.unpaused().replace(valid_until=new.valid_until)
    elif new.explicit or (new.sources and old.sources == new.sources):  # or an agent's tool kept it first, with no end
        old = old.unpaused().replace(valid_until=new.valid_until or old.valid_until)
    latest = max(old, new, key=lambda memory: memory.order)
    if new.is_app_key and latest is new and new.text != old.text:  # in a key's value, even the case may matter
        old = old.replace(text=new.text, quote=old.quote if old.sources else new.quote, state=State.UNEMBEDDED)
    fresh = [source for source in new.sources if source not in old.sources]
    held = new.status == "quarantined" and old.status == "active" and not old.released
    offered = tuple(dict.fromkeys((*(old.offered_tags or ()), *(new.offered_tags or ()))))
    expires_at = old.expires_at and new.expires_at and max(old.expires_at, new.expires_at)
    days = {at.date(): at for at in (*old.said_before, *new.said_before, old.at, new.at)}
    return old.filed([*old.subjects, *new.subjects][: checks.MOST_SUBJECTS]).replace(
        core=new.core or (old.core if old.explicit or old.core is not None else new.core),
        said_before=tuple(sorted(at for day, at in days.items() if day != latest.at.date()))[-_MOST_DAYS:],
        at=latest.at,
        tick=latest.tick,
        kind=new.kind if old.is_episode and new.is_lasting and not old.valid_until else old.kind,
        status="quarantined" if held else old.status,
        confidence=max(old.confidence, new.confidence),
        expires_at=expires_at,
        has_own_expiry=expires_at is not None and expires_at in (old.own_expiry, new.own_expiry),
        pinned=old.pinned or new.pinned,
        essential=old.essential or new.essential,
        explicit=old.explicit or new.explicit,
        key=old.key or new.key,
        metadata=new.metadata or old.metadata,
        tags=tuple(dict.fromkeys((*old.tags, *new.tags))),
        offered_tags=None if old.is_from_app or new.is_from_app else offered,
        mentions=old.mentions + (len(fresh) if new.sources else 1),
        replaces=tuple(dict.fromkeys((*old.replaces, *new.replaces))),
        sources=(*old.sources, *fresh)[-_MOST_SOURCES:],
        thread_ids=tuple(dict.fromkeys((*old.thread_ids, *new.thread_ids)))[:_MOST_THREADS],
    )
