"""Giving records their vectors, and the state that says whether they are searched."""

import asyncio
from collections.abc import Container, Sequence

import numpy as np

from ..storage.database import Database
from ..storage.records import MemoryRecord, Record, State, TurnPart
from ..storage.sentence_vectors import packed, statements
from ..stores.protocol import Amend, Put, Vector, Write
from ..text.sentences import Span


class Indexer:
    """Turns records into writes, for one change. A text is embedded once, however often the change is retried."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._vectors: dict[str, Vector | None] = {}
        self._rejected: set[str] = set()

    async def writes(self, records: Sequence[Record], *, stored: Container[str] = ()) -> list[Write]:
        """Writes that store `records` with their vectors, or without while the embedder is down.

        Those whose ids are in `stored`, and that are still ready and searched, keep the vector that they have.
        """
        kept = {
            record.id: record
            for record in records
            if record.id in stored and record.state == State.READY and _is_searched(record)
        }
        rest = [record for record in records if record.id not in kept]
        wanted = {
            text
            for record in rest
            if _is_searched(record)
            for text in (record.search_text, *_statements(record).values())
        }
        texts = sorted(wanted - self._vectors.keys())
        vectors = await self._db.vectors.embed(texts)
        self._vectors.update(zip(texts, vectors, strict=True) if vectors else dict.fromkeys(texts))
        self._rejected.update(text for text in texts if vectors and self._vectors[text] is None)
        return await asyncio.to_thread(
            lambda: [*(Amend(record.item()) for record in kept.values()), *map(self._put, rest)]
        )

    def _put(self, record: Record) -> Write:
        vector = self._vectors[record.search_text] if _is_searched(record) else None
        if isinstance(record, TurnPart):
            said = {
                span: embedding
                for span, text in _statements(record).items()
                if (embedding := self._vectors[text]) is not None
            }
            record = record.replace(
                sentence_vectors=tuple((*span, packed(embedding)) for span, embedding in said.items())
            )
            if said and vector is not None and not record.author:
                # Leaning towards its statements helps the store to find a turn by what it says in passing.
                vector = _unit(vector + _unit(np.sum(list(said.values()), axis=0)))
        return Put(record.replace(state=_state(record, vector, record.search_text in self._rejected)).item(vector))


def _statements(record: Record) -> dict[Span, str]:
    if not isinstance(record, TurnPart) or record.role != "user":
        return {}
    return {span: record.text[slice(*span)] for span in statements(record.text)}


def _unit(vector: Vector) -> Vector:
    return vector / np.float32(max(float(np.linalg.norm(vector)), 1e-12))


def _is_searched(record: Record) -> bool:
    return bool(record.search_text.strip()) and not (isinstance(record, MemoryRecord) and record.status != "active")


def _state(record: Record, vector: Vector | None, rejected: bool) -> State:
    if _is_searched(record):
        return State.REJECTED if rejected else State.UNEMBEDDED if vector is None else State.READY
    if isinstance(record, MemoryRecord):
        return State.HIDDEN
    return State.UNEMBEDDED if getattr(record, "rebuild", False) else State.RESTING
