"""What holds for the tests and for the benchmarks' tests alike."""

import os

import pytest

_REAL_SERVICES = ("COSMOS_", "FOUNDRY_", "AZURE_", "OPENAI_", "AI_FOUNDRY_", "CHAT_MODEL", "EMBEDDING_", "BLOB_")


@pytest.fixture(autouse=True)
def _no_real_services(monkeypatch):
    """A developer's own settings must not send a test to a real account."""
    for name in list(os.environ):
        if name.startswith(_REAL_SERVICES) and not name.startswith("COSMOS_TEST_"):
            monkeypatch.delenv(name)
