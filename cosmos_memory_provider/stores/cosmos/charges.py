"""What the service really charges for a write and for a recall, measured on made-up items."""

import secrets
import time
from collections.abc import Awaitable
from contextlib import suppress

import numpy as np

from ..._util import telemetry
from ...errors import StoreError
from ...text.index.terms import index_terms
from ..protocol import Conflict, Create, Delete, Item, Partition, Probe, Store, Where
from .probes import LIFETIME, TYPE

ITEMS = 20


async def measure(store: Store, dimensions: int) -> tuple[float, float]:
    """Return the request units of storing one turn with its vector, and of a recall among `ITEMS` of them."""
    partition, now = Partition.of("store", "", f"probe {secrets.token_hex()}"), time.time()
    vectors = np.random.default_rng(0).normal(size=(ITEMS, dimensions)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    text = " ".join(f"word{number}" for number in range(50))
    terms = index_terms(text)
    items = [
        Item(str(n), TYPE, {"text": text}, seq=str(n), terms=" ".join(terms), expires=now + LIFETIME, vector=vector)
        for n, vector in enumerate(vectors)
    ]
    writes = await _charged(store.commit(partition, [Create(item) for item in items], now=now))
    try:
        pending = await _charged(store.scan(partition, Where([TYPE], ["pending"]), limit=ITEMS))
        search = await _charged(store.search(partition, Probe(Where([TYPE]), vectors[0], terms[:3], limit=ITEMS)))
    finally:
        with suppress(StoreError, Conflict):  # they expire by themselves
            await store.commit(partition, [Delete(item.id) for item in items], now=now)
    return writes / ITEMS, pending + search


async def _charged(work: Awaitable[object]) -> float:
    before = telemetry.totals["request_units"]
    await work
    return telemetry.totals["request_units"] - before
