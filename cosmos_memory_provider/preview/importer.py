"""Writes one user's memories, turns and summaries. Each transaction stores a receipt, so a rerun skips it."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from .._util.batching import batched
from .._util.checks import MAX_MEMORY
from ..engine.wiring import Engine
from ..guards.apply import dangerous_spans, masked
from ..memory.batch_result import BatchResult
from ..memory.comparing import comparisons
from ..memory.evidence import Utterance
from ..memory.indexing import Indexer
from ..memory.reconcile import Reconciler
from ..memory.repository import MemoryRepository
from ..memory.review import Decisions
from ..storage import audit, cleaning
from ..storage.head import Head
from ..storage.hiding import Hide, HideRule
from ..storage.records import Mark, MemoryRecord, Receipt, Record, State, TurnPart, expiry
from ..storage.transactions import Planned
from ..storage.visibility import Visibility
from ..stores.protocol import Create, Put, Where, Write, digest
from ..text.quotes import wording
from ..text.sentences import without
from . import plan
from .documents import Document
from .plan import Conversation, Statement

_STATEMENTS_AT_ONCE = 12
_PARTS_AT_ONCE = 32


@dataclass(slots=True)
class Tally:
    """What was copied, or in a dry run would be, and what was left and why."""

    users: int = 0
    copied: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)
    unlearned: int = 0


class _Erased(Exception):
    """The user was erased while they were being imported."""


class UserImport:
    """Imports one user into `engine`.

    Args:
        learn: Queue the turns that the preview never processed for our learner. Otherwise they are only excerpts.
        dry_run: Count, and write nothing.
        is_empty: For a dry run: the store does not exist yet, so it is not read.
    """

    def __init__(
        self, engine: Engine, user_id: str, tally: Tally, *, learn: bool, dry_run: bool = False, is_empty: bool = False
    ) -> None:
        self._engine, self._db, self._policy = engine, engine.db, engine.policy
        self._user_id, self._partition, self._tally = user_id, engine.db.user(user_id), tally
        self._learn, self._dry_run, self._is_empty = learn, dry_run, is_empty
        self._head = Head()
        self._done: set[str] = set()
        self._statements: list[Statement] = []
        self._known: tuple[int, Reconciler, dict[str, list[Mark]]] | None = None

    async def run(self, rows: Iterable[Mapping[str, Any]]) -> None:
        if not self._is_empty:
            self._head = await self._engine.transactions.head(self._partition)
            receipts = self._db.walk(Receipt, self._partition, Where([Receipt.type]))
            self._done = {key async for receipt in receipts for key in receipt.keys}
        found = plan.sort_out(rows, self._tally.skipped)
        documents = [document for document in found if document.at.timestamp() > self._head.erased_at]
        self._tally.skipped["from before the user was erased here"] += len(found) - len(documents)
        threads = plan.conversations(documents)
        for thread_id, thread in threads.items():
            parts = await self._engine.recorder.prepare(self._user_id, thread_id, thread.turns)
            thread.utterances = Utterance.all_in([part.replace(tags=thread.tags[part.at]) for part in parts])
        self._statements = plan.statements(documents, threads, self._policy)
        self._tally.users += 1
        try:
            for statements in batched(self._new_statements(), _STATEMENTS_AT_ONCE):
                await self._memories(statements)
            for thread in threads.values():
                for parts in batched(self._new_parts(thread), _PARTS_AT_ONCE):
                    await self._turns(parts, thread)
                if thread.summary:
                    await self._summary(thread.summary)
        except _Erased:
            self._tally.skipped["users who were erased meanwhile"] += 1
        if not self._dry_run:
            await self._engine.transactions.finish_cleanup(self._partition)
            self._engine.background.adopt(self._partition)

    def _new_statements(self) -> list[Statement]:
        new = []
        for statement in self._statements:
            draft = statement.merged(without=self._done)
            if draft and draft.memory.expired(self._db.now()):
                self._tally.skipped["expired"] += 1
            elif draft or (statement.retirement and statement.retirement not in self._done):
                status = "superseded" if statement.retired_at or not draft else draft.memory.status
                self._tally.copied[f"{status} memories"] += 1
                new.append(statement)
            else:
                self._tally.skipped["already imported"] += 1
        return new

    async def _memories(self, statements: Sequence[Statement]) -> None:
        wordings = {statement.wording for statement in statements}
        pairs = [old for old in self._statements if old.successor and wordings & {old.wording, old.successor}]
        wordings.update(name for old in pairs for name in (old.wording, old.successor or ""))
        texts = [statement.first.text for statement in self._statements if statement.wording in wordings]
        repository = MemoryRepository(self._db, self._partition)

        async def write(visibility: Visibility) -> list[Write]:
            reconciler = await repository.reconciler(visibility, texts)
            for statement in statements:
                self._place(statement, reconciler)
            for statement in pairs:
                old, new = _newest(reconciler, statement.wording), _newest(reconciler, statement.successor)
                if old and new and old.status == "superseded" and not old.replaced_by:
                    reconciler.supersede(old.id, new.id)
            writes = await repository.save(visibility, reconciler)
            # Turns that are already stored may repeat these memories, so hide those spans too.
            if visibility.head.passages and (
                hidden := [memory for memory in reconciler.changed if self._is_or_will_be_hidden(memory)]
            ):
                threads = {id for memory in hidden if memory.status != "active" for id in memory.thread_ids}
                rules = [reconciler.hide_rule(memory) for memory in hidden if not reconciler.is_said_again(memory)]
                visibility.head.cleanup = Hide(rules=rules, threads=sorted(threads))
            event = audit.event("import", visibility.now, (memory.id for memory in reconciler.changed))
            if self._learn or self._head.user_id:  # the preview knew nothing of what was learned here
                writes += comparisons((m for m in reconciler.changed if m.id not in reconciler.stored), self._policy)
            return [*writes, Create(event.item())]

        keys = [key for statement in statements for key in (*statement.drafts, statement.retirement) if key]
        await self._commit(keys, write)

    def _place(self, statement: Statement, reconciler: Reconciler) -> None:
        draft = statement.merged(without=self._done)
        if not statement.retired_at:
            assert draft
            reconciler.add(draft)
        elif stored := _newest(reconciler, statement.wording):
            if stored.status == "active" and stored.at <= statement.retired_at:
                reconciler.put(stored.replace(status="superseded"))
        elif draft:
            # Store it as superseded at once, so that it is never recalled. A quarantined memory stays so.
            reconciler.put(
                draft.memory if draft.memory.status == "quarantined" else draft.memory.replace(status="superseded")
            )

    def _new_parts(self, thread: Conversation) -> Iterator[TurnPart]:
        for part in (part for utterance in thread.utterances for part in utterance.parts):
            counts, to_learn = int(part.part == 0), self._to_learn(part, thread)
            unlearned = (part.role, part.at) in thread.unlearned and _key(part, True) not in self._done
            self._tally.unlearned += counts * (unlearned and not self._learn)
            if self._done & {_key(part, True), _key(part, to_learn)}:
                self._tally.skipped["already imported"] += counts
            elif not to_learn and part.replace(expires_at=self._expiry(part.at)).expired(self._db.now()):
                self._tally.skipped["expired"] += counts
            else:
                self._tally.copied["turns to learn from" if to_learn else "turns"] += counts
                yield part

    async def _turns(self, parts: Sequence[TurnPart], conversation: Conversation) -> None:
        indexer = Indexer(self._db)

        async def write(visibility: Visibility) -> list[Write]:
            stored = {part.id: part for part in await self._db.read(TurnPart, self._partition, [p.id for p in parts])}
            thread = await MemoryRepository(self._db, self._partition).thread(parts[0].thread_id, parts[0].at)
            reconciler, marks = await self._memories_and_marks(visibility)
            new = [
                part.replace(marks=(*part.marks, *marks.get(part.id, ())))
                for part in parts
                if part.id not in stored and _key(part, False) not in self._done
            ]
            queued = [part for part in new if self._to_learn(part, conversation)]
            settled = [part for part in new if part not in queued]
            # An earlier import kept these as excerpts. The learner will count them again.
            again = [
                stored[part.id].replace(state=State.PENDING, position=None, expires_at=None)
                for part in parts
                if self._to_learn(part, conversation) and part.id in stored and stored[part.id].text
                if stored[part.id].position is not None
            ]
            thread = thread.replace(turns=max(thread.turns - sum(part.part == 0 for part in again), 0))
            visibility.head.passages += len(settled) - len(again)
            records: list[Record] = [thread] if again else []
            if settled:
                result = BatchResult(visibility, reconciler, settled, Decisions())
                records = [*result.parts(thread), result.thread(thread, "")]
            pending = BatchResult(visibility, reconciler, queued, Decisions()).parts(thread) if queued else []
            # Pending turns can be recalled before they are learned, so mark their hidden spans now.
            queued = [
                part.replace(marks=marked.marks or part.marks) for part, marked in zip(queued, pending, strict=True)
            ]
            return [*await indexer.writes(records), *(Put(part.item()) for part in (*queued, *again))]

        await self._commit([_key(part, self._to_learn(part, conversation)) for part in parts], write)

    async def _summary(self, document: Document) -> None:
        """Import a summary. If it may repeat a hidden memory, have it rebuilt from the turns instead."""
        expires_at = self._expiry(document.written_at)
        if document.key in self._done or (expires_at and expires_at <= self._db.now()):
            self._tally.skipped["already imported" if document.key in self._done else "expired"] += 1
            return
        self._tally.copied["thread summaries"] += 1

        async def write(visibility: Visibility) -> list[Write]:
            thread = await MemoryRepository(self._db, self._partition).thread(document.thread_id, document.at)
            reconciler, _ = await self._memories_and_marks(visibility)
            if thread.text:
                return []
            text = masked(document.content, self._policy).strip()[:MAX_MEMORY]
            text = without(text, dangerous_spans(text, self._policy))
            hidden = [
                memory
                for memory in reconciler.memories.values()
                if self._is_or_will_be_hidden(memory) and not reconciler.is_said_again(memory)
            ]
            rules = list(map(reconciler.hide_rule, hidden))
            marks = [rule.mark(span, echo=True) for rule in rules for span in rule.in_summary(text, is_source=True)]
            # The preview's summary may paraphrase anything that was said in its thread.
            whole = (rule for rule in rules if thread.thread_id in rule.threads)
            marks += (rule.mark((0, len(text)), echo=True) for rule in whole)
            summary = thread.replace(text=text, marks=tuple(marks), rebuild=False)
            if not visibility.text(summary):
                return [Put(thread.dropped().item())] if thread.turns else []
            return await Indexer(self._db).writes([summary if thread.turns else summary.replace(expires_at=expires_at)])

        await self._commit([document.key], write)

    async def _memories_and_marks(self, visibility: Visibility) -> tuple[Reconciler, dict[str, list[Mark]]]:
        """Return all memories, and their source spans by turn part id. Cached until another process writes."""
        if self._known is None or self._known[0] != visibility.head.version:
            stored = (await cleaning.memories(self._db, self._partition)).values()
            reconciler = Reconciler(stored, self._policy, visibility.now)
            by_wording = {wording(memory.text): memory for memory in sorted(stored, key=lambda memory: memory.order)}
            marks: dict[str, list[Mark]] = {}
            for statement in self._statements:
                draft = statement.merged()
                assert draft
                # A memory that is not stored has expired or was forgotten, so its source spans are hidden too.
                memory = by_wording.get(statement.wording) or reconciler.put(draft.memory.replace(status="superseded"))
                for part_id, mark in _marks(statement, reconciler.hide_rule(memory)):
                    marks.setdefault(part_id, []).append(mark)
            self._known = visibility.head.version, reconciler, marks
        return self._known[1:]

    async def _commit(self, keys: Sequence[str], write: Callable[[Visibility], Awaitable[list[Write]]]) -> None:
        receipt = Receipt(id=f"r{digest(*keys)}", keys=tuple(keys))

        async def change(head: Head) -> Planned[int | None]:
            if head.erased != self._head.erased:
                raise _Erased
            if await self._db.read(Receipt, self._partition, [receipt.id]):  # another import is running
                return Planned(None, None)
            head.user_id = self._user_id
            return Planned(
                head.version, [*await write(self._engine.transactions.visibility(head)), Create(receipt.item())]
            )

        if not self._dry_run:
            version = await self._engine.transactions.change(self._partition, change)
            if self._known and self._known[0] == version:
                self._known = self._known[0] + 1, *self._known[1:]

    def _to_learn(self, part: TurnPart, thread: Conversation) -> bool:
        return self._learn and (part.role, part.at) in thread.unlearned

    def _is_or_will_be_hidden(self, memory: MemoryRecord) -> bool:
        return (
            memory.status != "active"
            or memory.expires_at is not None
            or memory.confidence < self._policy.min_confidence
        )

    def _expiry(self, at: datetime) -> datetime | None:
        return expiry(at, self._policy.turn_ttl)


def _key(part: TurnPart, to_learn: bool) -> str:
    return digest(part.id, "learn" if to_learn else "keep")[:16]


def _newest(reconciler: Reconciler, wanted: str | None) -> MemoryRecord | None:
    same = (memory for memory in reconciler.memories.values() if wording(memory.text) == wanted)
    return max(same, key=lambda memory: memory.order, default=None)


def _marks(statement: Statement, rule: HideRule) -> Iterator[tuple[str, Mark]]:
    for draft in statement.drafts.values():
        for evidence in draft.evidence:
            for span in evidence.spans:
                yield from ((id, rule.mark(part, echo=False)) for id, part in evidence.utterance.locate(span))
