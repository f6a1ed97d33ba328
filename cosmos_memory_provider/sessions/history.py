"""One session's stored messages: masked, and laid out in items of a size that any store takes."""

import json
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from itertools import islice

from ..guards.apply import masked, masked_dialogue
from ..policy import Policy
from ..storage.head import DeletionFence, Head, Overtaken
from ..storage.late import spared
from ..storage.records import Record, expiry, tick
from ..storage.transactions import Transactions
from ..storage.visibility import VisibleRecords
from ..stores.protocol import Create, Put, digest, in_batches
from ..text.framing import CLOSING, OPENING
from ..text.sentences import split_text
from .files import Files
from .message_text import DATA_URI, Stored, reworded, strings, swapped, to_json, words
from .records import Attachment, Exchange, LongText, fits

_MOST_MESSAGES = 50
_LONGEST_INLINE_DATA = 16_000
_PIECE = 100_000
_MASKED_AT_ONCE = 32_000
_LONGEST_SECRET = 4000  # a private key
_LONGEST_SENTENCE = 10_000
_NO_MASK = Policy(mask=str)


@dataclass(frozen=True, slots=True)
class Compaction:
    """What a compaction left of the messages up to `last_key`.

    Attributes:
        kept: In order, the key of each message that stays, and each summary.
        outdated: The user has deleted something since, which a summary may tell in other words. So `kept` has none.
    """

    kept: Sequence[str | Stored]
    last_key: str
    outdated: bool


@dataclass(slots=True, eq=False)
class Unsaved:
    """A run's messages that only this process has: they are still being stored, or are of a private chat."""

    order: int
    fence: DeletionFence | None
    messages: list[Stored] = field(default_factory=list)

    @property
    def id(self) -> str:
        return f"h{self.order:016x}"


@dataclass(slots=True)
class Past:
    """The end of a session's history.

    Attributes:
        keys: One for each message. They sort as the messages do.
        expires_at: When the first of the messages expires.
        cut: The positions of the messages from runs that a `forget` may have changed.
        deletions: How many the user had made when it was read. None if it could not be read.
        total: How many messages the session has had, read or not.
    """

    messages: list[Stored] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)
    cut: set[int] = field(default_factory=set)
    deletions: int | None = None
    total: int = 0
    expires_at: datetime | None = None
    compaction: Compaction | None = None

    def next_order(self) -> int:
        """A number for the next run's messages. It sorts after these, even if their clock was ahead."""
        return max(int(tick(), 16), int(self.keys[-1][1:17], 16) + 1 if self.keys else 0)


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
        self._compaction_id = f"h0{digest('compaction', session_id)[:21]}"

    async def read(
        self, fence: DeletionFence, at_least: int | None, unsaved: Sequence[Unsaved] = (), *, compacted: bool = False
    ) -> Past:
        """Read the last messages, and add the `unsaved` ones. With `compacted`, read the last compaction too."""
        visible = await self._transactions.visible(self._partition, fence)
        found: list[Exchange] = []
        count = 0
        page = min(at_least // 2 + 1, 100) if at_least else 100
        async for exchange in visible.walk(Exchange, self._session, page=page, descending=True):
            found.append(exchange)
            count += len(json.loads(exchange.messages))
            if at_least and count >= at_least:
                break
        deletions = visible.head.deletions
        runs = [
            (exchange.id, await self._messages(visible, exchange), exchange.may_be_cut(deletions)) for exchange in found
        ]
        for write in unsaved:
            deleted = write.fence and write.fence.deleted_since(visible.head)
            if not deleted and not any(exchange.id.startswith(write.id) for exchange in found):
                runs.append((write.id, write.messages, False))
        ends = [exchange.expires_at for exchange in found if exchange.expires_at]
        past = Past(deletions=deletions, expires_at=min(ends, default=None))
        positions = {exchange.id: exchange.position for exchange in found}
        for id, messages, cut in sorted(runs, key=lambda run: run[0]):
            past.total = positions.get(id, past.total) + len(messages)
            past.cut.update(range(len(past.messages), len(past.messages) + len(messages)) if cut else ())
            past.messages += messages
            past.keys += (f"{id[:17]}-{at:04}" for at in range(len(messages)))
        past.compaction = await self._compaction(visible) if compacted else None
        return past

    async def write_compaction(self, kept: Sequence[str | Stored], past: Past, fence: DeletionFence) -> None:
        """Replace the session's compaction with `kept`, which was made from `past`. It expires with its sources."""
        about: Stored = {"role": "system", "contents": [], "last_key": past.keys[-1], "deletions": fence.deletions}
        entries = [
            {"role": "system", "contents": [], "key": entry} if isinstance(entry, str) else _framed(entry)
            for entry in kept
        ]
        record = Exchange(
            id=self._compaction_id,
            session=f"{self._session}-compaction",
            thread_id=self._thread_id,
            at=self._transactions.db.now(),
            expires_at=past.expires_at,
            messages=to_json([about, *entries]),
        )

        async def plan(head: Head) -> list[Put]:
            return [] if fence.deleted_since(head) else [Put(record.item())]

        await self._transactions.append(self._partition, self._user_id, plan)

    def prepare(self, messages: Sequence[Stored], order: int, position: int, *, about_forgetting: bool) -> Prepared:
        """Build the records for `messages`, with ids from `order` on."""
        prepared, now = Prepared(), self._transactions.db.now()
        for start in range(0, len(messages), _MOST_MESSAGES):
            exchange = Exchange(
                id=f"h{order + start:016x}{secrets.token_hex(3)}",
                session=self._session,
                thread_id=self._thread_id,
                at=now,
                expires_at=expiry(now, self._retention),
                messages="[]",
                about_forgetting=about_forgetting,
                position=position + start,
            )
            _lay_out(exchange, list(messages[start : start + _MOST_MESSAGES]), prepared)
        return prepared

    async def write(self, prepared: Prepared, fence: DeletionFence) -> None:
        """Store `prepared`, less what the user has deleted since `fence` was set."""
        try:
            for attachment, data in prepared.attachments:
                await self._files.write(attachment, data, fence)
        except Overtaken:
            return
        records: list[Record] = [*prepared.texts, *prepared.exchanges]
        by_id = {record.id: record for record in records}

        async def build(some: Sequence[Record], head: Head) -> list[Create]:
            left = await spared(self._transactions.db, self._partition, head, fence, self._thread_id, some)
            return [Create(record.item()) for record in left]

        for writes in in_batches(Create(record.item()) for record in records):
            some = [by_id[write.item.id] for write in writes]
            await self._transactions.create(self._partition, self._user_id, partial(build, some))

    async def _compaction(self, visible: VisibleRecords) -> Compaction | None:
        for record in await visible.read(Exchange, [self._compaction_id]):
            about, *kept = json.loads(record.messages)
            outdated = record.cut or about["deletions"] != visible.head.deletions
            usable = [entry.get("key") or _unframed(entry) for entry in kept if "key" in entry or not outdated]
            return Compaction(usable, about["last_key"], outdated)
        return None

    async def _messages(self, visible: VisibleRecords, exchange: Exchange) -> list[Stored]:
        parts = {name: await self._part(visible, ids) for name, ids in exchange.parts.items()}
        messages: list[Stored] = swapped(json.loads(exchange.messages), parts)
        return messages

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
    """Mask the secrets in `messages`. They are read as one dialogue, so a repeated secret is masked too."""

    def labelled(text: str, label: str) -> str:
        return f"{label}: {text}" if label else text

    texts: list[str] = []
    for message in messages:
        spoken = {content["text"] for content in message["contents"] if content["type"] == "text"}
        for text in dict.fromkeys(labelled(*said) for said in words(message)):
            # Data is set apart, or the key "password" would be taken for a question and the next one for its answer.
            texts += [text] if text in spoken else ["", text, ""]
    cut = [_pieces(text, policy) for text in texts]
    # The pieces of a text are set apart too, as one does not answer the other.
    apart = [text for first, *rest in cut for text in (first, *(part for piece in rest for part in ("", piece)))]
    done = iter(masked_dialogue(apart, policy, secret_asked=secret_asked))
    results = {text: "".join(islice(done, 2 * len(pieces) - 1)) for text, pieces in zip(texts, cut, strict=True)}

    def edit(text: str, label: str) -> str:
        result, prefix = results[labelled(text, label)], labelled("", label)
        result = result.removeprefix(prefix) if result.startswith(prefix) else masked(text, policy)
        # Masking also drops control codes, which is no reason to change a text that holds no secret.
        return text if result == masked(text, _NO_MASK) else result

    return [reworded(message, edit) for message in messages]


def _pieces(text: str, policy: Policy) -> list[str]:
    """Cut a long text where no secret is split. One search of all of it would hold the interpreter, and every run."""
    pieces, start, end = [], 0, _MASKED_AT_ONCE
    while end < len(text):
        end = text.find("\n", end, end + 1000) + 1 or text.find(" ", end, end + 1000) + 1 or end
        before, after = text[end - _LONGEST_SECRET : end], text[end : end + _LONGEST_SECRET]
        if masked(before + after, policy) == masked(before, policy) + masked(after, policy):
            pieces.append(text[start:end])
            start, end = end, end + _MASKED_AT_ONCE
        else:
            end += _LONGEST_SECRET // 2
    return [*pieces, text[start:]]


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
            pieces = {f"{name}-{n}": to_json(piece) for n, piece in enumerate(_split(text))}
            parts[name] = list(pieces)
            prepared.texts += (LongText(id=id, role=roles[text], text=piece, **shared) for id, piece in pieces.items())
        return name

    names = {text: move(text) for text in roles if DATA_URI.match(text) and len(text) > _LONGEST_INLINE_DATA}
    for longest in (_PIECE, _PIECE // 10, _PIECE // 100, None):
        if fits(laid_out := to_json(swapped(messages, names))):
            break
        if longest is None:
            raise ValueError("messages are too large to store, even without their long texts")
        names |= {text: move(text) for text in roles if len(text) > longest and text not in names}
    prepared.exchanges.append(exchange.replace(messages=laid_out, parts=parts))


def _split(text: str) -> Iterator[str]:
    """Cut `text` between sentences. Only the end of each piece is read, to find where."""
    start = 0
    while len(text) - start > _PIECE:
        near_end = start + _PIECE - _LONGEST_SENTENCE
        end = near_end + split_text(text[near_end : near_end + 2 * _LONGEST_SENTENCE], _LONGEST_SENTENCE)[0][1]
        yield text[start:end]
        start = end
    yield text[start:]


def _framed(summary: Stored) -> Stored:
    """Store a summary as a recalled block. Any `forget` drops those whole, whatever words they use."""
    inside = to_json(summary).replace("⟦", "\\u27e6")
    return {"role": summary["role"], "contents": [{"type": "text", "text": f"{OPENING}{inside}{CLOSING}"}]}


def _unframed(entry: Stored) -> Stored:
    summary: Stored = json.loads(entry["contents"][0]["text"].removeprefix(OPENING).removesuffix(CLOSING))
    return summary
