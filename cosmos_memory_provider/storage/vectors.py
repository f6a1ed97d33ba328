"""Wraps the embedder to give unit vectors within a deadline, and None in an outage."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import numpy as np
from agent_framework import SupportsGetEmbeddings

from .._util import tasks, telemetry
from ..clients.embedding import get_embeddings
from ..clients.local_embedder import DEFAULT_MODEL, MULTILINGUAL_MODEL, LocalEmbedder
from ..errors import ConfigurationError, MemoryProviderError, StoreError, describe, http_status
from ..stores.protocol import Vector

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 30.0
MAX_CHARACTERS = 2000
_HARMLESS = "memory"  # any embedder that works takes this text


class Vectors:
    """Embeds for one store. `check` is given the model's name and vector size, and raises if they do not fit."""

    def __init__(self, embedder: SupportsGetEmbeddings[Any, Any, Any], check: Callable[[str, int], Awaitable[None]]):
        self._embedder, self._check = embedder, check
        self.is_local = isinstance(embedder, LocalEmbedder)
        self._overdue: set[asyncio.Task[Any]] = set()
        self._down = False
        self._warned_of_language = False

    def knows(self, text: str) -> bool:
        """False if the embedder is known not to understand the script that `text` is in."""
        english_only = str(getattr(self._embedder, "model", "")).endswith(DEFAULT_MODEL)
        if not english_only or text.isascii():
            return True
        return 2 * sum(c > "\u024f" for c in text if c.isalpha()) <= sum(map(str.isalpha, text))

    async def dimensions(self) -> int:
        try:
            return len((await self._call([_HARMLESS]))[0][0])
        except MemoryProviderError:
            raise
        except Exception as error:
            raise StoreError(
                f"A new container needs its vector size, but the embedder failed: {describe(error)}"
            ) from error

    async def embed(self, texts: Sequence[str]) -> list[Vector | None] | None:
        """A vector for each text, or None if the embedder is down. A text that it rejects has None for a vector."""
        if not self._warned_of_language and not all(map(self.knows, texts)):
            self._warned_of_language = True
            logger.warning(
                "The embedder knows only English, so text in other languages is found by its keywords alone."
                " For a new store, use LocalEmbedder(%r) or another multilingual embedder.",
                MULTILINGUAL_MODEL,
            )
        return await self._unless_down(self._halving(texts)) if texts else []

    async def _unless_down(self, embedding: Awaitable[Sequence[Vector | None]]) -> list[Vector | None] | None:
        try:
            vectors = list(await embedding)
        except (ConfigurationError, StoreError):
            raise
        except Exception as error:  # noqa: BLE001  # whatever an embedder raises, keywords still work
            if not self._down:
                logger.warning("The embedder failed (%s). Recall uses keywords until it is back.", describe(error))
            self._down = True
            return None
        self._down = False
        return vectors

    async def _halving(self, texts: Sequence[str], *, retried: bool = False) -> Sequence[Vector | None]:
        try:
            return await self._checked(texts)
        except Exception as error:
            if isinstance(error, OSError | StoreError) or http_status(error) not in (None, 400, 413, 422):
                raise
            await self._checked([_HARMLESS])  # if this raises too, the fault is not the texts'
            if half := len(texts) // 2:
                return [*await self._halving(texts[:half]), *await self._halving(texts[half:])]
            if not retried:
                return await self._halving(texts, retried=True)
            logger.warning("The embedder rejected a text (%s), so only keywords will find it.", describe(error))
            return [None]

    async def _one(self, text: str) -> list[Vector]:
        try:
            return await self._checked([text])
        except ConfigurationError:
            await self._checked([_HARMLESS])  # a wrong size for one text is no fault of the set-up
            return []

    async def _checked(self, texts: Sequence[str]) -> list[Vector]:
        vectors, model = await self._call(texts)
        await self._check(model, len(vectors[0]))
        return vectors

    async def query(self, text: str, seconds: float | None) -> Vector | None:
        """Embed `text`, or return None after `seconds`. While an earlier call is overdue, return None at once."""
        if seconds is not None and self._overdue:
            return None
        task = tasks.spawn(self._unless_down(self._one(text)))
        if seconds is not None and not (await asyncio.wait([task], timeout=seconds))[0]:
            logger.warning("The embedder took over %.1f seconds, so this recall uses keywords.", seconds)
            self._overdue.add(task)
            task.add_done_callback(self._overdue.discard)
            return None
        vectors = await task
        return vectors[0] if vectors else None

    async def close(self) -> None:
        await tasks.cancel(list(self._overdue))

    async def _call(self, texts: Sequence[str]) -> tuple[list[Vector], str]:
        telemetry.count("embedding_calls")
        # A local model is never down, but its first use may download it.
        async with asyncio.timeout(None if self.is_local else TIMEOUT_SECONDS):
            answer = await get_embeddings(self._embedder, [text[:MAX_CHARACTERS] for text in texts])
        telemetry.count("embedding_tokens", (getattr(answer, "usage", None) or {}).get("input_token_count") or 0)
        matrix = np.array([embedding.vector for embedding in answer], dtype=np.float32)
        if matrix.ndim != 2 or len(matrix) != len(texts) or not matrix.size or not np.isfinite(matrix).all():
            raise ValueError("the embedder did not return one finite vector for each text")
        matrix /= np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-12)
        return list(matrix), str(answer[0].model or getattr(self._embedder, "model", None) or "")
