"""Deciding what a deletion reaches. The decision goes into the head in one write; the clean-up follows it."""

import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import NamedTuple

from . import telemetry
from .ledger import audit
from .ledger.cleanups import Carried, Erase, Forget, fingerprint
from .ledger.head import Head
from .ledger.ledger import Change, Ledger
from .ledger.records import Note, Passage, Record, Summary, id_term, thread_key
from .stores.protocol import Create, Partition, Where
from .text.sentences import clauses, overlaps, without
from .text.statements import gist
from .text.terms import terms
from .text.traces import Trace

_MOST_AUDITED = 200


class _Decision(NamedTuple):
    cleanup: Forget
    item_ids: Sequence[str]


class Forgetter:
    """Needs no model, and never waits for a learner's lease."""

    def __init__(self, ledger: Ledger, on_work: Callable[[Partition], None]) -> None:
        self._ledger, self._db, self._on_work = ledger, ledger.db, on_work

    async def forget(self, user_id: str, item_id: str) -> bool:
        partition = self._db.user(user_id)

        async def decide() -> _Decision | None:
            match await self._db.read(Record, partition, [item_id]):
                case [Note() as note]:
                    return _around(await self._notes(partition), {note.id})
                case [Passage() as passage] if passage.text:
                    return await self._turn(partition, passage)
                case [Summary() as summary] if summary.text:
                    return _Decision(Forget(ids=frozenset([summary.id])), [summary.id])
            return None

        return await self._carry_out(partition, "forget", decide)

    async def forget_thread(self, user_id: str, thread_id: str) -> None:
        partition = self._db.user(user_id)

        async def decide() -> _Decision:
            notes = await self._notes(partition)
            alone = [note for note in notes.values() if note.thread_ids == (thread_id,) and not note.explicit]
            ids = [note.id for note in alone]
            cleanup = Forget(ids=frozenset(ids), thread=thread_id, carried=_carried(alone, notes))
            cleanup.earlier = _earlier(alone)
            return _Decision(cleanup, [thread_key(thread_id), *ids])

        await self._carry_out(partition, "forget_thread", decide)

    async def erase(self, user_id: str) -> None:
        async def plan(head: Head) -> Change[None]:
            _count_deletion(head)
            head.erased, head.erased_at = head.deletions, head.deleted_at
            head.user_id, head.passages, head.profile, head.cleanup = "", 0, [], Erase()
            (head.model_extra or {}).clear()  # a later release's fields may hold text
            return Change(None)

        partition = self._db.user(user_id)
        with telemetry.span("delete_memory"):
            await self._ledger.change(partition, plan, settle=False, shred=True)
            telemetry.count("deletions")
            await self._finish(partition)

    async def _carry_out(
        self, partition: Partition, action: str, decide: Callable[[], Awaitable[_Decision | None]]
    ) -> bool:
        async def plan(head: Head) -> Change[bool]:
            if (decision := await decide()) is None:
                return Change(False, None)
            _count_deletion(head)
            head.cleanup = decision.cleanup
            if decision.cleanup.thread is None:
                decision.cleanup.verbatim |= await self._marked(partition, decision.cleanup.ids)
            event = audit.event(action, self._db.now(), decision.item_ids[:_MOST_AUDITED])
            return Change(True, [Create(event.item())] if head.user_id else [])

        with telemetry.span("delete_memory"):
            await self._ledger.catch_up(partition)  # or a lagging replica would say that there is nothing to delete
            found = await self._ledger.change(partition, plan, shred=True)
            telemetry.count("deletions", int(found))
            await self._finish(partition)
        return found

    async def _finish(self, partition: Partition) -> None:
        try:
            await self._ledger.settled(partition)
            await self._db.tidy()
        finally:
            self._on_work(partition)  # to embed what was cut, or to take over from a clean-up that failed

    async def _notes(self, partition: Partition) -> dict[str, Note]:
        return {note.id: note async for note in self._db.walk(Note, partition, Where(types=[Note.type]))}

    async def _marked(self, partition: Partition, ids: frozenset[str]) -> set[str]:
        """The fingerprints of the clauses that are known to carry the memories `ids`, however they were worded."""
        where = Where(types=[Passage.type], terms=sorted(map(id_term, ids)))
        return {
            fingerprint(passage.thread_id, passage.role, passage.text[slice(*span)])
            async for passage in self._db.walk(Passage, partition, where)
            for mark in passage.marks
            if mark.memory in ids
            for span in clauses(passage.text)
            if overlaps(span, mark.span)
        }

    async def _turn(self, partition: Partition, passage: Passage) -> _Decision:
        where = Where(types=[Passage.type], tag=thread_key(passage.thread_id))
        parts = [each async for each in self._db.walk(Passage, partition, where) if each.turn == passage.turn]
        notes = await self._notes(partition)
        resting = {mark.memory for part in parts for mark in part.marks if mark.memory in notes and not mark.echo}
        resting |= {note.id for note in notes.values() if passage.turn in note.sources}
        said = [part.text[slice(*span)] for part in parts for span in clauses(part.text)]
        # An assistant's words are no evidence about the user, so they take nothing else with them.
        statements = [text for text in said if terms(text)] if passage.role == "user" else []
        words = [Carried(trace=Trace.of(text), sources=(passage.turn,)) for text in statements]
        cleanup, ids = _around(notes, set(filter(None, resting)), words, earlier=False)
        cleanup.ids |= {passage.turn}
        cleanup.verbatim = frozenset(fingerprint(passage.thread_id, passage.role, text) for text in said)
        return _Decision(cleanup, [passage.id, *ids])


def _around(notes: dict[str, Note], ids: set[str], words: Sequence[Carried] = (), *, earlier: bool = True) -> _Decision:
    """Forget the memories `ids` with their earlier versions, and any other memory that is only a copy of what goes."""
    doomed = [notes[id] for id in ids]
    for note in doomed if earlier else ():
        doomed += (notes[id] for id in note.replaces if id in notes and notes[id] not in doomed)
    cleanup = Forget(carried=[*words, *_carried(doomed, notes)])
    others = notes.keys() - {note.id for note in doomed}
    doomed += (notes[id] for id in others if not without(notes[id].text, cleanup.spans(notes[id].text, "copy")))
    cleanup.ids = frozenset(note.id for note in doomed)
    cleanup.earlier = _earlier(doomed)
    cleanup.threads = sorted({id for note in doomed for id in note.thread_ids})
    return _Decision(cleanup, [note.id for note in doomed])


def _carried(doomed: Iterable[Note], notes: dict[str, Note]) -> list[Carried]:
    """The traces of `doomed`. One that is history leaves alone an active memory that says the same again."""
    gone = {note.id: note for note in doomed}
    history = any(note.status != "active" for note in gone.values())
    live = {gist(note.text) for note in notes.values() if history and note.status == "active" and note.id not in gone}
    traced = (note for note in gone.values() if note.status == "active" or gist(note.text) not in live)
    return [Carried(trace=Trace.of(note.text, note.quote), sources=note.sources) for note in traced]


def _earlier(doomed: Iterable[Note]) -> dict[str, list[str]]:
    """For each of `doomed` that replaced anything, the nearest earlier versions that stay."""
    replaced = {note.id: note.replaces for note in doomed}
    staying = {}
    for id, older in replaced.items():
        reached = list(older)
        for each in reached:
            reached += (further for further in replaced.get(each, ()) if further not in reached)
        staying[id] = [each for each in reached if each not in replaced]
    return {id: older for id, older in staying.items() if older}


def _count_deletion(head: Head) -> None:
    head.deletions += 1
    head.deleted_at = time.time()
    head.lease, head.veils = None, []
