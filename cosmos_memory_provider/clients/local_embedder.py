"""Embeddings computed on this machine, with ONNX."""

import os
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from agent_framework import Embedding, GeneratedEmbeddings

from .._util import checks, tasks
from .._util.batching import batched
from ..errors import ConfigurationError

DEFAULT_MODEL = "all-MiniLM-L6-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_DEFAULT_BUILD = "Xenova/all-MiniLM-L6-v2"
_AT_ONCE = 8
# ONNX's threads spin between calls, so one core is left to the event loop and the store.
THREADS = min(max((os.cpu_count() or 1) - 1, 1), 4)

# One thread for the process: a model is loaded once, whichever event loop asks, and ONNX spreads its own work.
_thread = tasks.WorkerThread("cosmos-memory-embedder")


class LocalEmbedder:
    """A `SupportsGetEmbeddings` that needs no account, from the extra `local`.

    `model` is the default, which knows English only, or any name that fastembed lists. It is downloaded from
    Hugging Face on first use, into `~/.cache/fastembed` or `FASTEMBED_CACHE_PATH`.
    """

    def __init__(self, model: str = DEFAULT_MODEL) -> None:
        name = checks.identifier("model", model)
        self.model = DEFAULT_MODEL if name.rpartition("/")[2] == DEFAULT_MODEL else name
        self.additional_properties: dict[str, Any] = {}

    async def get_embeddings(
        self, values: Sequence[str], *, options: Mapping[str, Any] | None = None
    ) -> GeneratedEmbeddings[list[float], Any]:
        # Texts of like length waste little on padding, and small batches let a waiting query go in between.
        order = sorted(range(len(values)), key=lambda index: len(values[index]))
        vectors: dict[int, list[float]] = {}
        for batch in batched(order, _AT_ONCE):
            done = await _thread.run(partial(_embed, self.model, [values[index] for index in batch]))
            vectors.update(zip(batch, done, strict=True))
        return GeneratedEmbeddings([Embedding(vector=vectors[index], model=self.model) for index in sorted(vectors)])


def _embed(model: str, texts: list[str]) -> list[list[float]]:
    return [vector.tolist() for vector in _load(model).embed(texts)]


@cache
def _load(model: str) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType
    except ImportError as error:
        raise ConfigurationError(
            "Local embeddings need the extra `local`: install cosmos-memory-provider[local], or pass an embedder."
        ) from error
    name = _DEFAULT_BUILD if model == DEFAULT_MODEL else model
    if name.lower() not in {known["model"].lower() for known in TextEmbedding.list_supported_models()}:
        if model != DEFAULT_MODEL:
            raise ConfigurationError(f"fastembed has no model {model!r}. See TextEmbedding.list_supported_models().")
        source = ModelSource(hf=name)
        TextEmbedding.add_custom_model(name, PoolingType.MEAN, normalization=True, sources=source, dim=384)
    return TextEmbedding(name, cache_dir=_cache_folder(), threads=THREADS)


def _cache_folder() -> str | None:
    """None leaves it to fastembed, which takes its variable, or else the temporary folder that a clean-up empties."""
    home = os.path.expanduser("~")
    if "FASTEMBED_CACHE_PATH" in os.environ or not os.access(home, os.W_OK):
        return None
    return str(Path(os.environ.get("XDG_CACHE_HOME") or Path(home, ".cache"), "fastembed"))
