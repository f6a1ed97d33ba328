"""Asking any of the framework's embedding clients for vectors."""

from collections.abc import Mapping, Sequence
from typing import Any

from agent_framework import GeneratedEmbeddings, SupportsGetEmbeddings

from ..errors import http_status, mentions
from .dialect import package_of

# Bedrock's client sends each text at once from a thread of its own, over ten connections.
_MOST_TEXTS = {"gemini": 100, "bedrock": 10}
# Gemini's client needs a task. One vector is compared with queries and with other memories, so it is a symmetric one.
_OPTIONS = {"gemini": {"task_type": "SEMANTIC_SIMILARITY"}}
_TOO_LARGE = ("batch", "too many", "too large", "at most", "max", "limit")


async def get_embeddings(
    embedder: SupportsGetEmbeddings[Any, Any, Any], texts: Sequence[str], options: Mapping[str, Any] | None = None
) -> GeneratedEmbeddings[Any, Any]:
    """Embed `texts` in order. A batch that is refused as too large is halved."""
    package = package_of(embedder)
    options = {**_OPTIONS.get(package, {}), **(options or {})}
    size = _MOST_TEXTS.get(package, 2048)
    embeddings, tokens, done = [], 0, 0
    while batch := texts[done : done + size]:
        try:
            answer = await embedder.get_embeddings(batch, **({"options": options} if options else {}))
        except Exception as error:
            status = http_status(error)
            too_large = status == 413 or (status in (400, 422) and mentions(error, *_TOO_LARGE))
            if len(batch) == 1 or not too_large:
                raise
            size = (len(batch) + 1) // 2
            continue
        embeddings += list(answer)
        tokens += (getattr(answer, "usage", None) or {}).get("input_token_count") or 0
        done += len(batch)
    return GeneratedEmbeddings(embeddings, usage={"input_token_count": tokens})
