"""Decides what a deletion takes: what was named, what that came from, and what was made from it. It only reads."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import islice
from typing import NamedTuple

from .._util.batching import batched
from ..storage import cleaning
from ..storage.cleanups import Forget, fingerprint, outside
from ..storage.database import Database
from ..storage.records import MemoryRecord, Record, ThreadRecord, TurnPart, thread_key
from ..storage.redactions import next_step
from ..stores.protocol import Partition, Where
from ..text.index.terms import fold, terms
from ..text.quotes import wording
from ..text.restatements import Context, Redaction, is_statement, signature
from ..text.sentences import Span, clauses, overlaps, without

_Memories = Mapping[str, MemoryRecord]

_MOST_STATEMENTS = 400
_MOST_QUESTIONS = 2000
_MOST_VERBATIM = 15_000
_RESPELLED = 0.7


class Decision(NamedTuple):
    """A deletion that is not yet made. `cleanup.apply` says what it would leave of any record."""

    cleanup: Forget
    item_ids: Sequence[str]
    memories: Sequence[MemoryRecord] = ()


class Provenance:
    """Decides for one user, who must have no deletion pending."""

    def __init__(self, db: Database, partition: Partition) -> None:
        self._db, self._partition = db, partition

    async def item(self, item_id: str) -> Decision | None:
        match await self._db.read(Record, self._partition, [item_id]):
            case [MemoryRecord() as memory]:
                memories = {**await cleaning.memories(self._db, self._partition), memory.id: memory}
                ids = await asyncio.to_thread(_versions, memory, memories)
                return await self._decide(item_id, Forget(ids=ids), memories)
            case [TurnPart() as part] if part.text:
                return await self._turn(part)
            case [ThreadRecord() as summary] if summary.text:
                return Decision(Forget(ids=frozenset([summary.id])), [summary.id])
        return None

    async def thread(self, thread_id: str) -> Decision:
        memories = await cleaning.memories(self._db, self._partition)
        alone = filter(Forget(thread=thread_id).takes, memories.values())
        ids = await asyncio.to_thread(_respellings, alone, memories)
        return await self._decide(thread_key(thread_id), Forget(ids=ids, thread=thread_id), memories)

    async def _turn(self, named: TurnPart) -> Decision:
        where = Where([TurnPart.type], tag=thread_key(named.thread_id))
        parts = [part async for part in self._db.walk(TurnPart, self._partition, where) if part.turn == named.turn]
        memories = await cleaning.memories(self._db, self._partition)
        marked = {mark.memory for part in parts for mark in part.marks if not mark.echo}
        derived = [memory for memory in memories.values() if memory.id in marked or named.turn in memory.sources]
        ids = {named.turn, *(memory.id for memory in derived)} | await asyncio.to_thread(
            _respellings, derived, memories
        )
        # An assistant's or a tool's words are no evidence about the user, so nothing restates them.
        words = await asyncio.to_thread(_statements, parts) if named.role == "user" else []
        return await self._decide(named.id, Forget(ids=frozenset(ids)), memories, words)

    async def _decide(
        self, named: str, forget: Forget, memories: _Memories, words: Sequence[Redaction] = ()
    ) -> Decision:
        forget = await asyncio.to_thread(next_step, forget, memories, words)
        reach = _Reach(forget, memories)
        async for page in cleaning.pages(self._db.walk(TurnPart, self._partition, Where([TurnPart.type]))):
            await asyncio.to_thread(reach.read, page)
        forget = await asyncio.to_thread(reach.decided, words)
        taken = [memory for memory in memories.values() if forget.takes(memory)]
        return Decision(forget, list(dict.fromkeys([named, *(memory.id for memory in taken)])), taken)


class _Reach:
    """Follows a deletion through a user's turns, in order, to the replies and memories that rest on its words."""

    def __init__(self, forget: Forget, memories: _Memories) -> None:
        self._answered: set[str] = set()
        self._asked: set[str] = set()
        self._began = False  # whether the user has said the words yet
        self._questions: set[str] = set()
        self._verbatim: dict[str, list[Span]] = {}
        self._unsourced: set[str] = set()  # memories that lose the words that they came from
        self._forget, self._memories = forget, memories
        self._threads = set(forget.threads)
        self._by_source: dict[str, list[MemoryRecord]] = {}
        for memory in memories.values():
            for turn in memory.sources:
                self._by_source.setdefault(turn, []).append(memory)

    def read(self, parts: Sequence[TurnPart]) -> None:
        parts = [part for part in parts if part.thread_id != self._forget.thread]
        for part in parts:
            if part.role != "user":
                self._note_question(part)
                continue
            left = self._cut(part)
            is_source = part.turn in self._forget.ids or any(
                map(self._forget.takes, self._by_source.get(part.turn, ()))
            )
            if is_source and not self._began:
                self._began, self._forget.earlier_questions = True, frozenset(islice(self._questions, _MOST_QUESTIONS))
            if left != part.text and not is_source:
                self._answered.add(part.turn)
            if self._forget.matcher.mentioned(left):
                self._asked.add(part.turn)
        self._forget.answered = frozenset(islice(self._answered, _MOST_QUESTIONS))
        self._forget.asked = frozenset(islice(self._asked, _MOST_QUESTIONS))
        for part in parts:
            marked = any(mark.memory and not mark.echo for mark in part.marks)
            if part.role != "user" and (marked or part.turn in self._by_source or part.turn in self._forget.ids):
                self._cut(part)

    def decided(self, words: Sequence[Redaction]) -> Forget:
        forget = self._forget
        staying = [memory for memory in self._memories.values() if not forget.takes(memory)]
        made_from = {
            memory.id
            for memory in staying
            if memory.source != "user" and (memory.id in self._unsourced or forget.matcher.spans(memory.quote, "user"))
        }
        if forget.thread is None:
            made_from |= self._repeats(staying)
            sharing = (
                memory.id for memory in staying if memory.id in self._unsourced and forget.matcher.shares(memory.quote)
            )
            forget.unquoted = frozenset([*sharing, *self._sharing_quotes()])
        forget.verbatim = frozenset(islice(self._verbatim, _MOST_VERBATIM))
        forget.spared = dict(islice(((key, kept) for key, kept in self._verbatim.items() if kept), _MOST_QUESTIONS))
        forget.ids |= made_from
        return next_step(forget, self._memories, words) if made_from else forget

    def _note_question(self, part: TurnPart) -> None:
        """Spare the question: "Who is the gift for?" was not made from what its answer taught."""
        if not self._began and part.thread_id in self._threads:
            loose, sure = (
                set(self._forget.matcher.spans(part.text, part.role, Context(thread)))
                for thread in (part.thread_id, None)
            )
            self._questions.update(fingerprint(part.thread_id, part.role, part.text[slice(*s)]) for s in loose - sure)

    def _cut(self, part: TurnPart) -> str:
        """Note what rests on the words that `part` loses, and return those that it keeps."""
        if not (spans := self._forget.spans(part)):
            return part.text
        left = without(part.text, spans)
        lost = (mark for mark in part.marks if not mark.echo and any(overlaps(mark.span, span) for span in spans))
        self._unsourced.update(mark.memory for mark in lost if mark.memory)
        quoting = self._by_source.get(part.turn, ())
        self._unsourced.update(
            memory.id for memory in quoting if memory.quote in part.text and memory.quote not in left
        )
        for start, end in clauses(part.text):
            if (kept := list(outside(part.text, (start, end), spans))) != [(start, end)]:
                key = fingerprint(part.thread_id, part.role, part.text[start:end])
                self._verbatim[key] = [(a - start, b - start) for a, b in kept]
        return left

    def _repeats(self, staying: Sequence[MemoryRecord]) -> set[str]:
        """The memories that are the very statement that is deleted, stored a second time."""
        deleted = {
            wording(memory.text)
            for memory in self._memories.values()
            if memory.status == "active" and self._forget.takes(memory)
        }
        mentioning = (memory for memory in staying if deleted and self._forget.matcher.mentioned(memory.text))
        return {memory.id for memory in mentioning if wording(memory.text) in deleted}

    def _sharing_quotes(self) -> Iterator[str]:
        """The memories that quote the same words as a deleted one. Their turn and its marks may have expired."""
        for memories in self._by_source.values():
            quotes = [memory.quote for memory in memories if memory.quote and self._forget.takes(memory)]
            staying = (memory for memory in memories if not self._forget.takes(memory))
            yield from (
                memory.id
                for memory in staying
                if any(quote in memory.quote or memory.quote in quote for quote in quotes)
            )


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


def _statements(parts: Sequence[TurnPart]) -> list[Redaction]:
    """A redaction for each clause of a turn. Those of a very long one are grouped, so that they fit the head."""
    said = list(dict.fromkeys(part.text[slice(*span)] for part in parts for span in clauses(part.text)))
    size = len(said) // _MOST_STATEMENTS + 1
    texts = ("\n".join(some) for some in batched(said, size))
    turn, thread_id = parts[0].turn, parts[0].thread_id
    return [
        Redaction(signature=signature(text), sources=(turn,), threads=(thread_id,), fragment=not is_statement(text))
        for text in texts
        if terms(text)
    ]
