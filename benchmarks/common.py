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
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from agent_framework import Embedding, GeneratedEmbeddings

from cosmos_memory_provider import CosmosStore, LocalEmbedder, SqliteStore

from .bert import BertEmbedder

DATA = Path(__file__).parent / "data"
STORES = ("sqlite", "cosmos")


def parser(description):
    """A parser with the `--output` that `report` reads."""
    made = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    made.add_argument("--output", type=Path, help="write the JSON report to this file too")
    return made


def progress(message):
    print(message, file=sys.stderr, flush=True)


def report(results, output=None):
    """Print `results` as JSON, with the machine that they were measured on."""
    text = json.dumps({**results, "machine": machine()}, indent=2, ensure_ascii=False)
    print(text)
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(text + "\n", encoding="utf-8")


def machine():
    """`load` is the five-minute load average: well above 1, other work was competing for the cores."""
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "cores": os.cpu_count(),
        "load": round(os.getloadavg()[1], 1) if hasattr(os, "getloadavg") else None,
        "python": platform.python_version(),
        "sqlite": sqlite3.sqlite_version,
    }


async def timed(work):
    """Seconds on the clock, and of the processor, that awaiting `work` takes."""
    began, cpu = time.perf_counter(), time.process_time()
    await work
    return time.perf_counter() - began, time.process_time() - cpu


def milliseconds(seconds):
    """The median and the 95th percentile of some timings."""
    median, slow = np.percentile(seconds, [50, 95]) * 1000
    return {"median": round(float(median), 2), "p95": round(float(slow), 2)}


@contextmanager
def empty_store(name):
    """A throwaway store: a SQLite file, or the real Cosmos DB SDK talking to the double on the loopback interface."""
    if name == "sqlite":
        with tempfile.TemporaryDirectory() as folder:
            yield SqliteStore(Path(folder) / "memory.db")
    else:
        from tests.fake_cosmos import KEY, FakeCosmos

        with FakeCosmos() as double:
            yield CosmosStore(double.url, credential=KEY)


class CachedEmbedder:
    """Asks the default local model, or the named one, once for each text. A `path` keeps that model's answers."""

    def __init__(self, path=None, model=None):
        self._embedder = BertEmbedder(model) if model else LocalEmbedder()
        self.model, self.additional_properties = self._embedder.model, {}
        self._db = sqlite3.connect(path or ":memory:", isolation_level=None, timeout=60)
        self._db.execute("PRAGMA synchronous = OFF")
        self._db.execute("CREATE TABLE IF NOT EXISTS vectors (text TEXT PRIMARY KEY, vector BLOB)")

    async def get_embeddings(self, values, *, options=None):
        if missing := [text for text in dict.fromkeys(values) if self._find(text) is None]:
            vectors = [np.float32(each.vector).tobytes() for each in await self._embedder.get_embeddings(missing)]
            self._db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", zip(missing, vectors, strict=True))
        return GeneratedEmbeddings([Embedding(vector=self._find(text), model=self.model) for text in values])

    def _find(self, text):
        row = self._db.execute("SELECT vector FROM vectors WHERE text = ?", (text,)).fetchone()
        return np.frombuffer(row[0], np.float32).tolist() if row else None


class HashingEmbedder:
    """Costs almost nothing and knows no meaning: texts are near if they share words. For timing, never for quality."""

    def __init__(self, dimensions=384):
        self.model, self.additional_properties = "hashing", {}
        self._words = np.random.default_rng(0).standard_normal((8192, dimensions), np.float32)

    async def get_embeddings(self, values, *, options=None):
        return GeneratedEmbeddings([Embedding(vector=self._vector(text), model=self.model) for text in values])

    def _vector(self, text):
        rows = [zlib.crc32(word.encode()) % len(self._words) for word in text.lower().split()]
        return self._words[rows or [0]].sum(axis=0).tolist()
