"""Calling the API in this process, and starting `cosmos-memory serve` in another."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager

import httpx

from cosmos_memory_provider import memory_api

from ..infra.tools import ROOT

API_KEY = "the-key-of-this-test"
_APP = "from cosmos_memory_provider.testing import FakeEmbedder\nembedder = FakeEmbedder()"


class Caller(httpx.AsyncClient):
    async def send_to(self, verb, /, **arguments):
        return await self.post(f"/v1/{verb}", json=arguments)

    async def call(self, verb, /, **arguments):
        """The result of a call that must succeed."""
        response = await self.send_to(verb, **arguments)
        assert response.status_code == 200, response.text
        return response.json()

    async def status_of(self, verb, /, **arguments):
        return (await self.send_to(verb, **arguments)).status_code


def caller_of(app, prefix=""):
    return Caller(transport=httpx.ASGITransport(app), base_url=f"http://127.0.0.1{prefix}")


def holder_of(grant, bank):
    return caller_of(memory_api(bank, authorize=lambda request: grant))


def texts(items):
    return [item["text"] for item in items]


@contextmanager
def server(folder, *options, keys=API_KEY):
    """A real server on SQLite. It has `url`, and once it has stopped `log`."""
    (folder / "app.py").write_text(_APP)
    command = [sys.executable, "-m", "cosmos_memory_provider", "serve", "--store", "memory.db", "--app", "app.py"]
    command += ["--port", "0", *options]
    settings = os.environ | {"MEMORY_API_KEYS": keys, "PYTHONPATH": str(ROOT)}
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, env=settings, text=True, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        try:
            found = re.search(r"http://\S+", process.stdout.readline())
            assert found, (folder / "log").read_text()
            process.url = found[0]
            yield process
        finally:
            process.terminate()
            process.wait(60)
    process.log = (folder / "log").read_text()
