"""Azurite, Microsoft's Blob Storage emulator, and banks that use it. .ci/run installs it."""

import base64
import os
import re
import shutil
import subprocess
import time
from datetime import UTC, datetime, timedelta

import pytest

_ACCOUNTS = [f"account{number}" for number in range(60)]
_KEY = base64.b64encode(b"a key for tests on this machine").decode()


class StorageAccount:
    def __init__(self, url, name):
        from azure.storage.blob import generate_account_sas

        expiry = datetime.now(UTC) + timedelta(days=1)
        self.endpoint = f"{url}/{name}?{generate_account_sas(name, _KEY, 'sco', 'rwdlc', expiry)}"

    def sizes(self):
        """Of every blob in the account."""
        from azure.storage.blob import BlobServiceClient

        with BlobServiceClient(self.endpoint) as service:
            containers = [service.get_container_client(each.name) for each in service.list_containers()]
            return sorted(blob.size for container in containers for blob in container.list_blobs())


@pytest.fixture(scope="session")
def azurite(tmp_path_factory):
    """The accounts of one emulator on loopback, each to be used once."""
    pytest.importorskip("azure.storage.blob", reason="the extra `blob` is not installed")
    program = os.environ.get("AZURITE_BLOB") or shutil.which("azurite-blob")
    if not program:
        pytest.skip("Azurite is not installed: put azurite-blob on PATH, or its path in AZURITE_BLOB")
    folder = tmp_path_factory.mktemp("azurite")
    log = folder / "output.log"
    options = ["--blobHost", "127.0.0.1", "--blobPort", "0", "--inMemoryPersistence", "--silent"]
    with log.open("w") as output:
        process = subprocess.Popen(
            [program, *options, "--disableTelemetry", "--skipApiVersionCheck"],
            cwd=folder,
            env={**os.environ, "AZURITE_ACCOUNTS": ";".join(f"{name}:{_KEY}" for name in _ACCOUNTS)},
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    try:
        deadline = time.monotonic() + 90
        while not (ready := re.search(r"listens on (http://127\.0\.0\.1:\d+)\s", log.read_text())):
            assert process.poll() is None and time.monotonic() < deadline, f"Azurite did not start: {log.read_text()}"
            time.sleep(0.1)
        yield (StorageAccount(ready[1], name) for name in _ACCOUNTS)
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def storage(azurite):
    return next(azurite)


@pytest.fixture
def open_roomy_bank(request, backend, open_bank):
    """Makes banks that take large artifacts: with Cosmos DB, that takes a storage account."""
    if backend.name == "sqlite":
        return open_bank
    endpoint = request.getfixturevalue("storage").endpoint
    return lambda: open_bank(backend.store(blob_endpoint=endpoint))
