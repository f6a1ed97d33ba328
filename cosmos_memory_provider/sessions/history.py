"""One session's stored messages: masked, and laid out in items of a size that any store takes."""

import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from ..guards.apply import masked, masked_dialogue
from ..policy import Policy
from ..storage.head import DeletionFence, Head, Overtaken
from ..storage.records import Record, expiry, tick
from ..storage.transactions import Transactions
from ..storage.visibility import VisibleRecords
from ..stores.protocol import Create, in_batches
from ..text.sentences import split_text
from .files import Files
from .message_text import DATA_URI, Stored, reworded, strings, swapped, to_json, words
from .records import Attachment, Exchange, LongText, fits
from .redaction import FORGOTTEN

_MOST_MESSAGES = 50
_LONGEST_INLINE_DATA = 16_000
_PIECE = 100_000
_NO_MASK = Policy(mask=str)


@dataclass(slots=True)
class Past:
    """The end of a session's history.

    Attributes:
        cut: The positions of the messages from runs that a `forget` has changed.
        complete: It was read, and nothing of this user has ever been deleted.
    """

    messages: list[Stored] = field(default_factory=list)
    cut: set[int] = field(default_factory=set)
    last_id: str = ""
    complete: bool = False


@dataclass(slots=True)
class Prepared:
    """The records to store for some messages. Storing it twice stores it once."""

    exchanges: list[Exchange] = field(default_factory=list)
    texts: list[LongText] = field(default_factory=list)
    attachments: list[tuple[Attachment, bytes]] = field(default_factory=list)


class History:
    """The stored messages of one session of one user."""

    def __init__(
        self, transactions: Transactions, user_id: str, session_id: str, thread_id: str, retention: timedelta | None
    ) -> None:
        self._transactions, self._files = transactions, Files(transactions, user_id)
        self._user_id, self._partition = user_id, transactions.db.user(user_id)
        self._thread_id, self._retention = thread_id, retention
        self._session = Exchange.session_of(session_id)

    async def read(self, fence: DeletionFence, at_least: int | None) -> Past:
        visible = await self._transactions.visible(self._partition, fence)
        found: list[Exchange] = []
        count = 0
        page = min(at_least // 2 + 1, 100) if at_least else 100
        async for exchange in visible.walk(Exchange, self._session, page=page, descending=True):
            found.append(exchange)
            count += len(json.loads(exchange.messages))
            if at_least and count >= at_least:
                break
        past = Past(last_id=found[0].id if found else "", complete=not visible.head.deletions)
        for exchange in reversed(found):
            start = len(past.messages)
            parts = {name: await self._part(visible, ids) for name, ids in exchange.parts.items()}
            past.messages += swapped(json.loads(exchange.messages), parts)
            past.cut.update(range(start, len(past.messages)) if exchange.cut else ())
        return past

    def prepare(self, messages: Sequence[Stored], after: str, now: datetime, *, about_forgetting: bool) -> Prepared:
        """Build the records for `messages`. Their ids sort after `after`, even if its clock was ahead."""
        prepared = Prepared()
        order = max(int(tick(), 16), int(after[1:17] or "0", 16) + 1)
        for start in range(0, len(messages), _MOST_MESSAGES):
            exchange = Exchange(
                id=f"h{order + start:016x}{secrets.token_hex(3)}",
                session=self._session,
                thread_id=self._thread_id,
                at=now,
                expires_at=expiry(now, self._retention),
                messages="[]",
                about_forgetting=about_forgetting,
            )
            _lay_out(exchange, list(messages[start : start + _MOST_MESSAGES]), prepared)
        return prepared

    async def write(self, prepared: Prepared, fence: DeletionFence) -> None:
        """Store `prepared`, but none of its text if the user has deleted anything since `fence` was set."""
        try:
            for attachment, data in prepared.attachments:
                await self._files.write(attachment, data, fence)
        except Overtaken:
            return
        records: list[Record] = [*prepared.texts, *prepared.exchanges]
        for writes in in_batches(Create(record.item()) for record in records):
            if not await self._append(writes, fence):
                await self._keep_only_calls(prepared, fence)
                return

    async def _append(self, writes: Sequence[Create], fence: DeletionFence) -> bool:
        in_time = True

        def build(head: Head) -> Sequence[Create]:
            nonlocal in_time
            in_time = not fence.deleted_since(head)
            return writes if in_time else []

        await self._transactions.create(self._partition, self._user_id, build)
        return in_time

    async def _keep_only_calls(self, prepared: Prepared, fence: DeletionFence) -> None:
        """Store the tool calls and results without their text. A model refuses a history with an unanswered call."""
        for exchange in prepared.exchanges:
            if await self._transactions.db.read(Exchange, self._partition, [exchange.id]):
                continue
            ids = [id for ids in exchange.parts.values() for id in ids]
            for attachment in await self._transactions.db.read(Attachment, self._partition, ids):
                await self._files.discard(attachment)
                await self._transactions.db.tidy()
            if calls := _wordless_calls(json.loads(exchange.messages)):
                now = DeletionFence()
                visible = await self._transactions.visible(self._partition, now)
                if not await self._transactions.is_gone(self._partition, visible.head, fence, self._thread_id):
                    bare = exchange.replace(messages=to_json(calls), parts={}, cut=True)
                    await self._append([Create(bare.item())], now)

    async def _part(self, visible: VisibleRecords, ids: Sequence[str]) -> str:
        text = ""
        for id in ids:
            match await visible.read(Record, [id]):
                case [LongText() as piece]:
                    text += json.loads(piece.text)
                case [Attachment() as attachment]:
                    text += (await self._files.read(attachment) or b"").decode()
        return text


def mask(messages: Sequence[Stored], policy: Policy, *, secret_asked: bool) -> list[Stored]:
    """`messages` without secrets. They are read as one dialogue, so a secret that is repeated goes too."""

    def labelled(text: str, label: str) -> str:
        return f"{label}: {text}" if label else text

    texts: list[str] = []
    for message in messages:
        spoken = {content["text"] for content in message["contents"] if content["type"] == "text"}
        for text in dict.fromkeys(labelled(*each) for each in words(message)):
            # Data is set apart, or the key "password" would be taken for a question and the next one for its answer.
            texts += [text] if text in spoken else ["", text, ""]
    results = dict(zip(texts, masked_dialogue(texts, policy, secret_asked=secret_asked), strict=True))

    def edit(text: str, label: str) -> str:
        result, prefix = results[labelled(text, label)], labelled("", label)
        result = result.removeprefix(prefix) if result.startswith(prefix) else masked(text, policy)
        # Masking also drops control codes, which is no reason to change a text that holds no secret.
        return text if result == masked(text, _NO_MASK) else result

    return [reworded(message, edit) for message in messages]


def _lay_out(exchange: Exchange, messages: list[Stored], prepared: Prepared) -> None:
    """Move large data, then the longest texts, to records of their own until the rest fits. Names replace them."""
    roles = {text: message["role"] for message in messages for text in strings(message)}
    shared = exchange.model_dump(include={"thread_id", "at", "expires_at"})
    parts: dict[str, list[str]] = {}

    def move(text: str) -> str:
        name = f"{exchange.id}-{len(parts)}"
        if DATA_URI.match(text) and text.isascii():
            parts[name] = [name]
            prepared.attachments.append((Attachment(id=name, size=len(text), **shared), text.encode()))
        else:
            pieces = {f"{name}-{n}": to_json(text[slice(*span)]) for n, span in enumerate(split_text(text, _PIECE))}
            parts[name] = list(pieces)
            prepared.texts += (LongText(id=id, role=roles[text], text=each, **shared) for id, each in pieces.items())
        return name

    names = {text: move(text) for text in roles if DATA_URI.match(text) and len(text) > _LONGEST_INLINE_DATA}
    for longest in (_PIECE, _PIECE // 10, _PIECE // 100, None):
        if fits(laid_out := to_json(swapped(messages, names))):
            break
        if longest is None:
            raise ValueError("messages are too large to store, even without their long texts")
        names |= {text: move(text) for text in roles if len(text) > longest and text not in names}
    prepared.exchanges.append(exchange.replace(messages=laid_out, parts=parts))


def _wordless_calls(messages: Sequence[Stored]) -> list[Stored]:
    def bare(content: Stored) -> Stored:
        kept = {key: content[key] for key in ("type", "id", "call_id", "name", "approved") if key in content}
        if "function_call" in content:
            return kept | {"function_call": bare(content["function_call"])}
        return kept | ({"arguments": "{}"} if content["type"] == "function_call" else {"result": FORGOTTEN})

    calls = [[bare(each) for each in m["contents"] if each["type"].startswith("function_")] for m in messages]
    return [{"role": message["role"], "contents": kept} for message, kept in zip(messages, calls, strict=True) if kept]
