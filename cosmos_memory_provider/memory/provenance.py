"""Decides what a deletion takes: what was named, what that came from, and what was made from it. It only reads."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import islice

from ..models import Turn
from ..storage import cleaning
from ..storage.cleanups import Forget, Inquiry, outside
from ..storage.database import Database
from ..storage.records import RECORD_TYPES, MemoryRecord, Record, ThreadRecord, TurnPart, thread_key
from ..storage.redactions import next_step, redactions_of, surviving
from ..storage.restatements import IF_UNKNOWN, Context, Redaction
from ..stores.protocol import Partition, Where
from ..text.index.terms import fold, terms
from ..text.quotes import wording
from ..text.sentences import Span, clauses, overlaps, phrases, without
from ..text.signatures import Signature, Survivors
from .hearing import judged

_Memories = Mapping[str, MemoryRecord]

MOST_STATEMENTS = 8
_MOST_LISTED, _MOST_FINGERPRINTS = 2000, 20_000  # so that a deletion fits the head
_RESPELLED = 0.7


@dataclass(slots=True)
class Decision:
    """A deletion that is not yet made. `cleanup.apply` says what it would leave of any record.

    Attributes:
        draft: The same, before what rests on its words was added.
        stated: What a restatement would state: the user's turn if that was named, and the memories, newest first.
        threads: The `thread_key` of each thread that loses words.
    """

    cleanup: Forget
    item_ids: Sequence[str]
    memories: Sequence[MemoryRecord] = ()
    draft: Forget = field(default_factory=Forget)
    stated: Sequence[MemoryRecord] = ()
    threads: set[str] = field(default_factory=set)

    @property
    def statements(self) -> Sequence[MemoryRecord]:
        """As many of `stated` as are searched for, and shown to the extractor."""
        return self.stated[:MOST_STATEMENTS]


class Provenance:
    """Decides for one user, who must have no clean-up pending. It reads their memories and turns once."""

    def __init__(self, db: Database, partition: Partition) -> None:
        self._db, self._partition = db, partition
        self._memories: dict[str, MemoryRecord] = {}
        self._parts: list[TurnPart] = []

    async def load(self) -> None:
        self._memories = await cleaning.memories(self._db, self._partition)
        parts = self._db.walk(TurnPart, self._partition, Where([TurnPart.type]))
        self._parts = [part.replace(sentence_vectors=()) async for part in parts]

    async def item(self, item_id: str) -> Decision | None:
        match await self._db.read(Record, self._partition, [item_id]):
            case [MemoryRecord() as memory]:
                await self.load()
                self._memories[memory.id] = memory
                return await self._decide(item_id, Forget(ids=_with_repeats(memory, self._memories)))
            case [TurnPart() as part] if part.text:
                await self.load()
                return await self._turn(part)
            case [ThreadRecord() as summary] if summary.text:
                return Decision(Forget(ids=frozenset([summary.id])), [summary.id])
        return None

    async def thread(self, thread_id: str) -> Decision:
        await self.load()
        alone = filter(Forget(thread=thread_id).takes, self._memories.values())
        ids = await asyncio.to_thread(_respellings, alone, self._memories)
        return await self._decide(thread_key(thread_id), Forget(ids=ids, thread=thread_id))

    async def records(self) -> AsyncIterator[Sequence[Record]]:
        """Every record that words can be cut from, but for memories, a page at a time."""
        yield self._parts
        others = [name for name, kind in RECORD_TYPES.items() if kind.origin == "words"]
        where = Where([name for name in others if name not in (TurnPart.type, MemoryRecord.type)])
        async for page in cleaning.pages(self._db.walk(Record, self._partition, where)):
            yield page

    async def clauses(self, named: str, going: frozenset[str]) -> Decision:
        """Delete the clauses with these fingerprints, which restate the item `named`."""
        await self.load()
        return await self._completed(Decision(Forget(), [named]), Forget(verbatim=going, reach="certain"))

    async def redecide(self, decision: Decision, asked: Mapping[Turn, set[str]], going: frozenset[str]) -> None:
        """Change `decision` so that, of the fingerprints that are `asked` about, only those `going` go."""
        draft, staying = decision.draft, frozenset[str]().union(*asked.values()) - going
        await self._completed(
            decision, draft.replace(verbatim=draft.verbatim - staying | going, kept=draft.kept | staying)
        )

    def recut(self, inquiry: Inquiry, cleanup: Forget) -> Inquiry:
        """`inquiry` with its candidates as `cleanup` leaves them. A cut may shorten a clause, or join it to another."""
        withheld, otherwise = set(inquiry.withheld.verbatim), set(inquiry.otherwise)
        for part in self._parts:
            before = _fingerprints(part)
            if not withheld.isdisjoint(before) and (left := cleanup.apply(part)):
                after = _fingerprints(left)
                for named in (withheld, otherwise):
                    named |= after - before if named & (before - after) else set()
        changes = {
            "withheld": inquiry.withheld.replace(verbatim=frozenset(withheld)),
            "otherwise": frozenset(otherwise),
        }
        return inquiry.model_copy(update=changes)

    async def _completed(self, decision: Decision, draft: Forget) -> Decision:
        """Add what rests on the words that `draft` cuts, and the same words in history."""
        cleanup = decision.cleanup = await asyncio.to_thread(_Dependents(draft, self._memories).follow, self._parts)
        decision.memories = [memory for memory in self._memories.values() if cleanup.takes(memory)]
        decision.item_ids = list(dict.fromkeys([decision.item_ids[0], *(memory.id for memory in decision.memories)]))
        async for page in self.records():
            decision.threads |= await asyncio.to_thread(_threads_cut, cleanup, page)
        return decision

    async def _turn(self, named: TurnPart) -> Decision:
        parts = [part for part in self._parts if part.turn == named.turn]
        marked = {mark.memory for part in parts for mark in part.marks if not mark.echo}
        derived = [memory for memory in self._memories.values() if memory.id in marked or named.turn in memory.sources]
        ids = {named.turn, *(memory.id for memory in derived), *_respellings(derived, self._memories)}
        # An assistant's or a tool's words are no evidence about the user, so nothing restates them.
        return await self._decide(named.id, Forget(ids=frozenset(ids)), parts if named.role == "user" else [])

    async def _decide(self, named: str, forget: Forget, words: Sequence[TurnPart] = ()) -> Decision:
        draft = await asyncio.to_thread(self._drafted, forget, words)
        said = [MemoryRecord(id=part.id, text=part.text, at=part.at, author=part.author) for part in words if part.text]
        taken = [memory for memory in self._memories.values() if forget.takes(memory) and forget.thread is None]
        stated = [*said, *sorted(taken, key=lambda memory: memory.order, reverse=True)]
        return await self._completed(Decision(draft, [named], draft=draft, stated=stated), draft)

    def _drafted(self, forget: Forget, words: Sequence[TurnPart]) -> Forget:
        taken = {id: memory for id, memory in self._memories.items() if forget.takes(memory)}
        survivors = surviving(memory for id, memory in self._memories.items() if id not in taken)
        said = {
            mark.memory: _with_its_phrase(part.text, mark.span)
            for part in self._parts
            for mark in part.marks
            if mark.memory in taken and not mark.echo and part.role == "user"
        }
        carried = [*redactions_of(taken.values(), survivors, said), *(_excerpt(part, survivors) for part in words)]
        forget = forget.replace(carried=carried, step=frozenset(taken))
        # What a thread says may have been recalled elsewhere, and repeated there.
        handed = {id for part in self._parts for id in part.handed or ()}
        excerpts = [
            _excerpt(part, survivors)
            for part in self._parts
            if part.thread_id == forget.thread and (part.role == "user" or part.id in handed)
        ]
        return judged(forget, excerpts, self._memories, self._parts)


class _Dependents:
    """Follows a deletion to the memories that rest on the words which it cuts, and to their copies in history."""

    def __init__(self, forget: Forget, memories: _Memories) -> None:
        self._forget, self._memories = forget, memories
        self._mirrored: dict[str, list[Span]] = {}
        self._unsourced: set[str] = set()  # memories that lose the words that they came from
        self._by_source: dict[str, list[MemoryRecord]] = {}
        for memory in memories.values():
            for turn in memory.sources:
                self._by_source.setdefault(turn, []).append(memory)

    def follow(self, parts: Sequence[TurnPart]) -> Forget:
        forget, stored = self._forget, {part.turn for part in parts}
        for part in parts:
            if part.thread_id != forget.thread:
                self._cut(part)
        staying = [memory for memory in self._memories.values() if not forget.takes(memory)]
        threads = {id for memory in self._memories.values() if forget.takes(memory) for id in memory.thread_ids}

        def is_made_from_it(memory: MemoryRecord) -> bool:
            has_expired = stored.isdisjoint(memory.sources) and not threads.isdisjoint(memory.thread_ids)
            return memory.id in self._unsourced or (has_expired and any(forget.matcher.repeated(memory.quote)))

        made_from = {memory.id for memory in staying if memory.source != "user" and is_made_from_it(memory)}
        unquoted = (memory.id for memory in staying if forget.thread is None and self._loses_quote(memory))
        verbatim = [*forget.verbatim, *self._mirrored]
        forget = forget.replace(
            ids=forget.ids | made_from,
            unquoted=frozenset(unquoted),
            verbatim=frozenset(verbatim[:_MOST_FINGERPRINTS]),
            walked=forget.walked and len(verbatim) <= _MOST_FINGERPRINTS,
            spared=dict(islice(((key, kept) for key, kept in self._mirrored.items() if kept), _MOST_LISTED)),
            kept=frozenset(islice(forget.kept, _MOST_FINGERPRINTS)),
            answered=frozenset(islice(forget.answered, _MOST_LISTED)),
        )
        return next_step(forget, self._memories, forget.carried)

    def _cut(self, part: TurnPart) -> None:
        """Note what rests on the words that `part` loses."""
        if not (spans := self._forget.spans(part)):
            return
        left = without(part.text, spans)
        lost = (mark for mark in part.marks if not mark.echo and any(overlaps(mark.span, span) for span in spans))
        self._unsourced.update(mark.memory for mark in lost if mark.memory)
        quoting = self._by_source.get(part.turn, ())
        self._unsourced.update(m.id for m in quoting if m.quote in part.text and m.quote not in left)
        for start, end in clauses(part.text):
            if (kept := list(outside(part.text, (start, end), spans))) != [(start, end)]:
                key = Context(part.thread_id).fingerprint(part.role, part.text[start:end])
                self._mirrored[key] = [(a - start, b - start) for a, b in kept]

    def _loses_quote(self, memory: MemoryRecord) -> bool:
        """Whether its quote has words that go. Their turn and its marks may have expired."""
        if memory.id in self._unsourced and (not self._forget.carried or self._forget.matcher.shares(memory.quote)):
            return True
        beside = (other for turn in memory.sources for other in self._by_source[turn] if self._forget.takes(other))
        return any(other.quote and (other.quote in memory.quote or memory.quote in other.quote) for other in beside)


def _fingerprints(part: TurnPart) -> set[str]:
    """Those of its clauses, here and in history."""
    places, spans = (Context(part=part.id), Context(part.thread_id)), clauses(part.text)
    return {place.fingerprint(part.role, part.text[slice(*span)]) for place in places for span in spans}


def _excerpt(part: TurnPart, survivors: Survivors) -> Redaction:
    signature = Signature.of(part.text, "", survivors)
    return Redaction(signature=signature, id=part.id, sources=(part.turn,), author=part.author, share=IF_UNKNOWN)


def _with_its_phrase(text: str, span: Span) -> str:
    around = [phrase for clause in clauses(text) for phrase in phrases(text, clause) if overlaps(phrase, span)]
    return text[around[0][0] : around[-1][1]] if around else ""


def _threads_cut(forget: Forget, records: Sequence[Record]) -> set[str]:
    cut = (record for record in records if forget.apply(record) != record)
    return {thread_key(id) for record in cut if (id := getattr(record, "thread_id", None))}


def _with_repeats(named: MemoryRecord, memories: _Memories) -> frozenset[str]:
    """Its versions, and the very statement stored a second time. Under another key or author it is another."""

    def statement(memory: MemoryRecord) -> tuple[str | None, ...]:
        return wording(memory.text), memory.key, memory.author

    alike = (memory for memory in memories.values() if statement(memory) == statement(named))
    return _versions(named, memories).union(memory.id for memory in alike if named.status == "active")


def _versions(memory: MemoryRecord, memories: _Memories) -> frozenset[str]:
    """The ids of `memory` and its earlier versions. A correction in quarantine has replaced nothing yet."""
    found, seen = [memory], {memory.id}
    for version in found:
        for older in (memories[id] for id in version.replaces if id in memories and id not in seen):
            if version.status != "quarantined" or older.replaced_by == version.id:
                found.append(older)
                seen.add(older.id)
    return frozenset(seen)


def _respellings(deleted: Iterable[MemoryRecord], memories: _Memories) -> frozenset[str]:
    """The corrections that only fix the spelling of one of `deleted`, and so have no source but its words."""
    found: set[str] = set()
    for memory in deleted:
        while (new := memories.get(memory.replaced_by or "")) and new.id not in found:
            if not new.explicit or new.thread_ids or not _is_respelled(memory.text, new.text):
                break
            found.add(new.id)
            memory = new
    return frozenset(found)


def _is_respelled(old: str, new: str) -> bool:
    before, after = terms(old), terms(new)
    dropped, added = (
        fold(" ".join(term for term in a if term not in b)) for a, b in ((before, after), (after, before))
    )
    if any(character.isdigit() for character in dropped + added):
        return False
    return sorted(dropped) == sorted(added) or SequenceMatcher(None, dropped, added).ratio() >= _RESPELLED
