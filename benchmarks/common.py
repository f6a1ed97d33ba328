"""What the benchmarks share: options, progress on stderr, a JSON report, stores, and stand-in embedders."""

import argparse
import json
import os
import platform
import sqlite3
import sys
import tempfile
import time
import zlib
from collections.abc import AsyncIterator, Awaitable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from agent_framework import Embedding, GeneratedEmbeddings, SupportsGetEmbeddings

from cosmos_memory_provider import CosmosStore, LocalEmbedder, SqliteStore

from .bert import Bert

Json = dict[str, Any]
Store = SqliteStore | CosmosStore
Embedder = SupportsGetEmbeddings[str, list[float], Any]

DATA = Path(__file__).parent / "data"
STORES = ("sqlite", "cosmos")
PATIENCE = 3600


def parser(description: str) -> argparse.ArgumentParser:
    """A parser with the `--output` that `report` reads."""
    made = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    made.add_argument("--output", type=Path, help="write the JSON report to this file too")
    return made


def add_endpoint(parser: argparse.ArgumentParser) -> None:
    """Add the options that `open_chat` needs."""
    parser.add_argument("--base-url", help="an OpenAI-compatible endpoint, such as http://127.0.0.1:8080/v1")
    parser.add_argument("--model", help="the model to ask there")


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def report(results: Mapping[str, Any], output: Path | None = None) -> None:
    """Print `results` as JSON, with the machine that they were measured on."""
    text = json.dumps({**results, "machine": machine()}, indent=2, ensure_ascii=False)
    print(text)
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(text + "\n", encoding="utf-8")


def machine() -> Json:
    """`load` is the five-minute load average: well above 1, other work was competing for the cores."""
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "cores": os.cpu_count(),
        "load": round(os.getloadavg()[1], 1) if hasattr(os, "getloadavg") else None,
        "python": platform.python_version(),
        "sqlite": sqlite3.sqlite_version,
    }


async def timed(work: Awaitable[object]) -> tuple[float, float]:
    """Seconds on the clock, and of the processor, that awaiting `work` takes."""
    began, cpu = time.perf_counter(), time.process_time()
    await work
    return time.perf_counter() - began, time.process_time() - cpu


def milliseconds(seconds: Sequence[float]) -> dict[str, float]:
    """The median and the 95th percentile of some timings."""
    median, slow = np.percentile(seconds, [50, 95]) * 1000
    return {"median": round(float(median), 2), "p95": round(float(slow), 2)}


@contextmanager
def empty_store(name: str) -> Iterator[Store]:
    """A throwaway store: a SQLite file, or the real Cosmos DB SDK talking to the double on the loopback interface."""
    if name == "sqlite":
        with tempfile.TemporaryDirectory() as folder:
            yield SqliteStore(Path(folder) / "memory.db")
    else:
        from doubles.fake_cosmos import KEY, FakeCosmos

        with FakeCosmos() as double:
            yield CosmosStore(double.url, credential=KEY)


@asynccontextmanager
async def open_chat(base_url: str, model: str, **options: Any) -> AsyncIterator[Any]:
    """A chat client for an OpenAI-compatible endpoint, whose key, if it needs one, is in BENCHMARK_API_KEY."""
    from agent_framework.openai import OpenAIChatCompletionClient
    from openai import AsyncOpenAI

    key = os.environ.get("BENCHMARK_API_KEY", "unused")
    async with AsyncOpenAI(base_url=base_url, api_key=key, timeout=PATIENCE) as client:
        yield OpenAIChatCompletionClient(model=model, async_client=client, **options)


class CachedEmbedder:
    """Asks the default local model, or the named one, once for each text. A `path` keeps that model's answers."""

    def __init__(self, path: Path | None = None, model: str | None = None) -> None:
        self._embedder = Bert(model) if model else LocalEmbedder()
        self.model = self._embedder.model
        self.additional_properties: Json = {}
        self._db = sqlite3.connect(path or ":memory:", isolation_level=None, timeout=60)
        self._db.execute("PRAGMA synchronous = OFF")
        self._db.execute("CREATE TABLE IF NOT EXISTS vectors (text TEXT PRIMARY KEY, vector BLOB)")

    async def get_embeddings(
        self, values: Sequence[str], *, options: object = None
    ) -> GeneratedEmbeddings[list[float]]:
        if missing := [text for text in dict.fromkeys(values) if not self._find(text)]:
            vectors = [np.array(vector, np.float32).tobytes() for vector in await self._embed(missing)]
            self._db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", zip(missing, vectors, strict=True))
        return GeneratedEmbeddings([Embedding(vector=self._find(text), model=self.model) for text in values])

    async def _embed(self, texts: list[str]) -> Sequence[Any]:
        if isinstance(self._embedder, Bert):
            return self._embedder.embed(texts)
        return [embedding.vector for embedding in await self._embedder.get_embeddings(texts)]

    def _find(self, text: str) -> list[float]:
        row = self._db.execute("SELECT vector FROM vectors WHERE text = ?", (text,)).fetchone()
        return np.frombuffer(row[0], np.float32).tolist() if row else []


class HashingEmbedder:
    """Costs almost nothing and knows no meaning: texts are near if they share words. For timing, never for quality."""

    def __init__(self, dimensions: int = 384) -> None:
        self.model = "hashing"
        self.additional_properties: Json = {}
        self._words = np.random.default_rng(0).standard_normal((8192, dimensions), np.float32)

    async def get_embeddings(
        self, values: Sequence[str], *, options: object = None
    ) -> GeneratedEmbeddings[list[float]]:
        return GeneratedEmbeddings([Embedding(vector=self._vector(text), model=self.model) for text in values])

    def _vector(self, text: str) -> list[float]:
        rows = [zlib.crc32(word.encode()) % len(self._words) for word in text.lower().split()]
        return self._words[rows or [0]].sum(axis=0).tolist()
