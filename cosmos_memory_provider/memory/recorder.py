"""Storing turns: masked, screened, cut into parts, and marked pending."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from datetime import UTC, timedelta
from functools import partial
from itertools import groupby

from .._util.lru import Lru
from .._util.strings import counted, shortened
from ..guards.apply import Dialogue, dangerous_spans, masked
from ..guards.secrets import asks_for_secret, could_be_answer
from ..models import Turn
from ..storage.audit import AuditedOwner, AuditLog
from ..storage.carried_policy import rules_of
from ..storage.head import DeletionFence, Head
from ..storage.late import spared
from ..storage.records import ALWAYS, Mark, State, TurnPart, thread_key, tick
from ..storage.transactions import Transactions
from ..stores.protocol import Create, Partition, Where, digest
from ..text.sentences import Span, overlaps, split_text
from ..text.thinking import final_answer

logger = logging.getLogger(__name__)

MAX_TURN = 32_000
MAX_PART = 1000
_GAP = "\n[…]\n"
# These keep a commit, with the audit events that are added to it, within one transaction.
_MOST_PARTS = 70
_MOST_CHARACTERS = 50_000
_QUICK = 4000
_MOST_HANDED = 500
_QUESTION_PARTS = 4  # how far back in a long reply a request for a secret is looked for


class Recorder:
    def __init__(
        self,
        transactions: Transactions,
        audit: AuditLog,
        on_recorded: Callable[[Partition, Sequence[TurnPart]], None],
        turn_ttl: timedelta | None,
    ) -> None:
        self._transactions, self._audit, self._on_recorded = transactions, audit, on_recorded
        self._rules, self._turn_ttl = rules_of(transactions.policy), turn_ttl
        self._with_secrets: Lru[tuple[str, str], Dialogue] = Lru(10_000)

    async def prepare(
        self,
        user_id: str,
        thread_id: str,
        turns: Sequence[Turn],
        *,
        secret_asked: bool = False,
        tags: tuple[str, ...] = (),
    ) -> list[TurnPart]:
        """Build the parts to store for `turns`. Storing the result twice stores it once."""
        ticked = [(turn, tick()) for turn in map(_without_thinking, turns) if turn.text.strip()]
        self._warn_if_expired(turns)
        dialogue = self._with_secrets.pop((user_id, thread_id), None) or Dialogue()
        dialogue.secret_asked |= secret_asked
        if sum(len(turn.text) for turn in turns) < _QUICK:
            prepared = self._parts(thread_id, ticked, dialogue, tags)
        else:
            prepared = await asyncio.to_thread(self._parts, thread_id, ticked, dialogue, tags)
        if dialogue.secret_asked or dialogue.given:
            self._with_secrets[user_id, thread_id] = dialogue
        return prepared

    def draft(
        self, user_id: str, thread_id: str, turns: Sequence[Turn], *, secret_asked: bool, tags: tuple[str, ...]
    ) -> list[TurnPart]:
        """Preview what `prepare` will return, without remembering the secrets in `turns`."""
        so_far = self._with_secrets.get((user_id, thread_id), Dialogue())
        dialogue = replace(so_far, secret_asked=so_far.secret_asked or secret_asked)
        return self._parts(thread_id, [(_without_thinking(turn), tick()) for turn in turns], dialogue, tags)

    async def store(self, user_id: str, prepared: Sequence[TurnPart], fence: DeletionFence | None = None) -> None:
        """With a run's `fence`, replies say what it was handed, and what has been deleted since is left out."""
        partition, call = self._transactions.db.user(user_id), DeletionFence()

        async def left(parts: Sequence[TurnPart], head: Head) -> Sequence[TurnPart]:
            if fence:
                return await spared(self._transactions.db, partition, head, fence, parts[0].thread_id, parts)
            return [] if call.spans(head.erased_at) else parts

        if fence:
            ids = tuple(fence.handed)[:_MOST_HANDED]
            handed = {"handed": ids, "extents": tuple(fence.extents.get(id, ()) for id in ids)}
            prepared = [p.replace(**handed) if p.role == "assistant" and not p.part else p for p in prepared]
        with self._transactions.db.span("create_memory") as span:
            span.set_attribute("gen_ai.memory.record.count", len(prepared))
            if prepared and await self._answers_stored_question(partition, prepared[0]):
                prepared = self._masked_as_answer(user_id, prepared)
            for chunk in _whole_turns(prepared):
                await self._append(partition, user_id, partial(left, chunk))
                self._on_recorded(partition, chunk)

    async def _answers_stored_question(self, partition: Partition, first: TurnPart) -> bool:
        """Whether `first` gives a secret that another process asked for. An ordinary message costs no read."""
        if first.role != "user" or self._transactions.policy.mask or not could_be_answer(first.text):
            return False
        where = Where([TurnPart.type], tag=thread_key(first.thread_id))
        latest = await self._transactions.db.scan(
            TurnPart, partition, where, limit=_QUESTION_PARTS, descending=True, after=first.seq
        )
        return asks_for_secret("".join(part.text for part in reversed(latest) if part.turn == latest[0].turn))

    def _masked_as_answer(self, user_id: str, prepared: Sequence[TurnPart]) -> list[TurnPart]:
        """Mask the secret that opens `prepared`, and its repeats, now and in the thread's later turns."""
        policy, thread = self._transactions.policy, (user_id, prepared[0].thread_id)
        dialogue = replace(self._with_secrets.get(thread, Dialogue()), secret_asked=True)
        parts = list(prepared)
        for at, text in enumerate(dialogue.masked([part.text for part in parts], policy)):
            if text != parts[at].text:
                held = dangerous_spans(text, policy, is_reply=parts[at].role == "assistant")
                parts[at] = parts[at].replace(text=text, marks=_marks(held, 0, len(text)))
        self._with_secrets[thread] = dialogue
        return parts

    def _warn_if_expired(self, turns: Sequence[Turn]) -> None:
        ttl, now = self._turn_ttl, self._transactions.db.now()
        if ttl and (expired := sum(bool(turn.at and now - turn.at >= ttl) for turn in turns)):
            logger.warning(
                "%s already expired. Expired turns are learned from, but their words are not kept. "
                "To keep them, raise Policy.turn_ttl or set it to None.",
                counted(expired, "turn has", "turns have"),
            )

    async def _append(
        self, partition: Partition, user_id: str, parts: Callable[[Head], Awaitable[Sequence[TurnPart]]]
    ) -> None:
        with self._audit.pending_writes(AuditedOwner(partition, user_id)) as events:

            async def build(head: Head) -> list[Create]:
                return [*(Create(part.item()) for part in await parts(head)), *events(head)]

            await self._transactions.create(partition, user_id, build)

    def _parts(
        self, thread_id: str, turns: Sequence[tuple[Turn, str]], dialogue: Dialogue, tags: tuple[str, ...]
    ) -> list[TurnPart]:
        policy, now = self._transactions.policy, self._transactions.db.now()
        # Cut twice: masking must see past the final cut, or half a secret would be left at its edge.
        texts = [shortened(turn.text.strip(), 2 * MAX_TURN, _GAP) for turn, _ in turns]
        found: dict[str, TurnPart] = {}
        asked = None
        for (turn, order), text in zip(turns, dialogue.masked(texts, policy), strict=True):
            if len(text) > MAX_TURN:
                logger.warning("A turn of %d characters keeps only its start and end.", len(turn.text))
                text = shortened(text, MAX_TURN, _GAP)
            key = f"t{digest(thread_id, turn.id or secrets.token_hex())}"
            held = dangerous_spans(text, policy, is_reply=turn.role == "assistant")
            author = _name(turn.author and masked(turn.author, policy))
            for number, (start, end) in enumerate(split_text(text, MAX_PART)):
                part = TurnPart(
                    id=f"{key}-{number}" if number else key,
                    state=State.PENDING,
                    thread_id=thread_id,
                    turn=key,
                    part=number,
                    role=turn.role,
                    author=author,
                    text=text[start:end],
                    at=min(turn.at or now, now).astimezone(UTC),
                    utc_offset=int(((turn.at or now).utcoffset() or timedelta()).total_seconds() / 60),
                    tick=order,
                    tags=tags,
                    reply_to=asked if turn.role == "assistant" else None,
                    rules=self._rules,
                    marks=_marks(held, start, end),
                )
                found.setdefault(part.id, part)
            asked = key if turn.role == "user" else asked
        return list(found.values())


def _marks(held: Sequence[Span], start: int, end: int) -> tuple[Mark, ...]:
    """Mark what the screen `held` of the part of a turn from `start` to `end`."""
    within = [span for span in held if overlaps(span, (start, end))]
    return tuple(
        Mark(start=max(span[0], start) - start, end=min(span[1], end) - start, until=ALWAYS) for span in within
    )


def _without_thinking(turn: Turn) -> Turn:
    return replace(turn, text=final_answer(turn.text)) if turn.role == "assistant" else turn


def _name(author: str | None) -> str | None:
    return "".join(filter(str.isprintable, " ".join((author or "").split())))[:64] or None


def _whole_turns(prepared: Sequence[TurnPart]) -> list[list[TurnPart]]:
    """Group parts into as few commits as possible, with no turn split between two."""
    chunks: list[list[TurnPart]] = []
    for _, parts in groupby(prepared, lambda part: part.turn):
        turn = list(parts)
        joined = [*chunks[-1], *turn] if chunks else []
        if joined and len(joined) <= _MOST_PARTS and sum(len(part.text) for part in joined) <= _MOST_CHARACTERS:
            chunks[-1] = joined
        else:
            chunks.append(turn)
    return chunks
