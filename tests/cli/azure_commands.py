"""Running a command from an async test."""

import asyncio
import io
import os
from dataclasses import dataclass
from unittest.mock import patch

import pytest

from cosmos_memory_provider.cli import main, opening
from doubles.fakes import WordEmbedder


@dataclass
class Ran:
    status: int
    out: str
    err: str


@pytest.fixture(name="cli")
def cli_fixture(monkeypatch, tmp_path, capsys):
    """Runs `cosmos-memory` in an empty folder, with a cheap local embedder. A .env file leaves nothing behind."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(opening, "LocalEmbedder", lambda model="words": WordEmbedder(model=model))

    async def run(*arguments, piped=b""):
        class Pipe(io.BytesIO):
            def seekable(self):
                return False

        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(Pipe(piped)))
        with patch.dict(os.environ):
            status = await asyncio.to_thread(main, list(map(str, arguments)))
        return Ran(status, *capsys.readouterr())

    return run
