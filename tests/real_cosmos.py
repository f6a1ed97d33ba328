"""The emulator and a live account as backends, chosen by environment variables. See docs/internals/testing.md."""

import os
import time

import pytest
from azure.identity import AzureCliCredential

from cosmos_memory_provider import CosmosStore
from cosmos_memory_provider.stores.protocol import MAX_WRITES, Delete, Where
from doubles.fake_cosmos import KEY

TARGETS = {"emulator": "COSMOS_TEST_EMULATOR", "live": "COSMOS_TEST_ENDPOINT"}
REAL = [
    pytest.param(name, marks=pytest.mark.skipif(not os.environ.get(variable), reason=f"{variable} is not set"))
    for name, variable in TARGETS.items()
]
# The other tests look inside a store, or inject faults, which only the double allows.
SUITES = ("tests/stores/test_contract.py", "tests/agents/test_provider.py", "tests/infra/test_real_check.py")
# Not a setting: the tests write malformed items, which must never land beside anyone's memory.
CONTAINER = "contract-tests"
DIMENSIONS = 64
EMULATOR_GAPS = {
    "needs_atomic_batches": "the emulator has been seen to ignore conditions in a batch",
    "needs_full_text": "the emulator may lack full-text search",
}


class RealBackend:
    """`key` is None for a live account that is reached as whoever ran `az login`."""

    def __init__(self, name):
        self.name, self.endpoint = name, os.environ[TARGETS[name]]
        self.database = os.environ.get("COSMOS_TEST_DATABASE") or "ai_memory"
        # The Linux emulator checks no key.
        self.key = KEY if name == "emulator" else os.environ.get("COSMOS_TEST_KEY") or None

    @classmethod
    def for_test(cls, request):
        """A test in one of the emulator's gaps still runs there, so the report shows when the gap has closed."""
        for marker, reason in EMULATOR_GAPS.items():
            if request.param == "emulator" and request.node.get_closest_marker(marker):
                request.applymarker(pytest.mark.xfail(reason=reason, strict=False))
        return cls(request.param)

    def store(self, **options):
        credential = self.key or AzureCliCredential()
        return TidyStore(self.endpoint, credential=credential, database=self.database, container=CONTAINER, **options)


class TidyStore(CosmosStore):
    """Empties the partitions that it wrote to as it closes, since the container outlives the test."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.written = set()

    async def commit(self, partition, writes, **options):
        self.written.add(partition)
        await super().commit(partition, writes, **options)

    async def close(self):
        try:
            for partition in self.written:
                while items := await self.scan(partition, Where(), limit=MAX_WRITES):
                    await super().commit(partition, [Delete(item.id) for item in items], now=time.time())
        finally:
            await super().close()
