"""Asking any of the framework's embedding clients for vectors."""

from collections.abc import Mapping, Sequence
from typing import Any

from agent_framework import GeneratedEmbeddings, SupportsGetEmbeddings


async def get_embeddings(
    embedder: SupportsGetEmbeddings[Any, Any, Any], texts: Sequence[str], options: Mapping[str, Any] | None = None
) -> GeneratedEmbeddings[Any, Any]:
    return await (embedder.get_embeddings(texts, options=options) if options else embedder.get_embeddings(texts))
