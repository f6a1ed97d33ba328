"""Giving records their vectors, and the state that says whether they are searched."""

import asyncio
from collections.abc import Container, Sequence

from ..storage.database import Database
from ..storage.records import MemoryRecord, Record, State
from ..stores.protocol import Amend, Put, Vector, Write


class Indexer:
    """Turns records into writes, for one change. A text is embedded once, however often the change is retried."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._vectors: dict[str, Vector | None] = {}

    async def writes(self, records: Sequence[Record], *, stored: Container[str] = ()) -> list[Write]:
        """Writes that store `records` with their vectors, or without while the embedder is down.

        Those whose ids are in `stored`, and that are still ready and searched, keep the vector that they have.
        """
        kept = {
            each.id: each for each in records if each.id in stored and each.state == State.READY and _is_searched(each)
        }
        rest = [each for each in records if each.id not in kept]
        texts = sorted({each.search_text for each in rest if _is_searched(each)} - self._vectors.keys())
        vectors = await self._db.vectors.embed(texts)
        self._vectors.update(zip(texts, vectors, strict=True) if vectors else dict.fromkeys(texts))
        return await asyncio.to_thread(lambda: [*(Amend(each.item()) for each in kept.values()), *map(self._put, rest)])

    def _put(self, record: Record) -> Write:
        vector = self._vectors[record.search_text] if _is_searched(record) else None
        return Put(record.replace(state=_state(record, vector)).item(vector))


def _is_searched(record: Record) -> bool:
    return bool(record.search_text.strip()) and not (isinstance(record, MemoryRecord) and record.status != "active")


def _state(record: Record, vector: Vector | None) -> State:
    if _is_searched(record):
        return State.UNEMBEDDED if vector is None else State.READY
    if isinstance(record, MemoryRecord):
        return State.HIDDEN
    return State.UNEMBEDDED if getattr(record, "rebuild", False) else State.RESTING
