"""Fixtures that run a test once on each store."""

import gc
import json
import os
import secrets
import sqlite3
from contextlib import closing
from functools import partialmethod

import pytest
from azure.core.pipeline.transport import AioHttpTransport

from cosmos_memory_provider import CosmosStore, MemoryBank, SqliteStore
from doubles.fake_cosmos import KEY, FakeCosmos
from doubles.fakes import Clock, WordEmbedder

from .real_cosmos import SUITES, TARGETS, RealBackend


class SqliteBackend:
    name = "sqlite"

    def __init__(self, folder):
        self.path = folder / "store" / "memory.db"

    def store(self):
        return SqliteStore(self.path)

    def dump(self):
        """Every byte of the store's files, in lower case."""
        return b"".join(file.read_bytes() for file in self.path.parent.iterdir()).decode(errors="ignore").lower()

    def head(self):
        """The body of the one head item, in lower case."""
        with closing(sqlite3.connect(self.path)) as db:
            [(body,)] = db.execute("SELECT body FROM items WHERE type = 'head'")
        return body.lower()


class CosmosBackend:
    name = "cosmos"

    def __init__(self, cosmos):
        self.cosmos, self.database = cosmos, f"db{secrets.token_hex(4)}"

    def store(self, **options):
        return CosmosStore(self.cosmos.url, credential=KEY, database=self.database, **options)

    def dump(self):
        """Every stored document, in lower case."""
        documents = self.cosmos.documents(self.database)
        return json.dumps([{**each, "embedding": None} for each in documents], ensure_ascii=False).lower()

    def head(self):
        [head] = (each for each in self.cosmos.documents(self.database) if each["type"] == "head")
        return json.dumps(head["body"]).lower()


@pytest.fixture
def cosmos(monkeypatch):
    """The double, reached with no proxy. Looking one up, as the SDK does for each request, slows the tests."""
    monkeypatch.setattr(AioHttpTransport, "__init__", partialmethod(AioHttpTransport.__init__, use_env_settings=False))
    with FakeCosmos() as double:
        yield double


def pytest_collection_modifyitems(items):
    """Only `SUITES` run on the emulator or a live account."""

    def is_real(item):
        return hasattr(item, "callspec") and item.callspec.params.get("backend") in TARGETS

    items[:] = [item for item in items if item.nodeid.startswith(SUITES) or not is_real(item)]


def pytest_collection_finish():
    """Keep the garbage collector from walking every imported SDK again and again."""
    gc.freeze()


@pytest.fixture(params=["sqlite", "cosmos", *(name for name, variable in TARGETS.items() if os.environ.get(variable))])
def backend(request, tmp_path):
    """Both stores. A mark from `marks.py` picks one."""
    if request.param in TARGETS:
        return RealBackend.for_test(request)
    return SqliteBackend(tmp_path) if request.param == "sqlite" else CosmosBackend(request.getfixturevalue("cosmos"))


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def embedder():
    return WordEmbedder()


@pytest.fixture
async def open_bank(backend, embedder, clock):
    """Makes banks that share one store, as separate processes would, and closes them after the test."""
    banks = []

    def make(store=None, **options):
        banks.append(MemoryBank(store or backend.store(), **{"embedder": embedder, "clock": clock, **options}))
        return banks[-1]

    yield make
    if backend.name == "cosmos":
        backend.cosmos.heal()
    for bank in banks:
        await bank.close()


@pytest.fixture
def bank(open_bank):
    return open_bank()
