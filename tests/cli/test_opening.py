"""Which store and which model the options and the environment come to."""

import sys

import pytest

from cosmos_memory_provider import MemoryBank, Turn
from doubles.fake_openai import FakeOpenAI
from doubles.fakes import WordEmbedder

from ..azure_account import account
from .azure_commands import cli_fixture  # noqa: F401

CONNECTION_STRING = "AccountEndpoint=https://127.0.0.1:1/;AccountKey=c2VjcmV0;"


@pytest.mark.parametrize("store", ["mine.documents.azure.com", "localhost:8081", "sqlite:///m.db", CONNECTION_STRING])
async def test_what_was_meant_as_an_endpoint_never_becomes_a_file(cli, store, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        await cli("remember", "I like tea.", "--user", "ines", "--store", store)

    error = capsys.readouterr().err.splitlines()[-1]
    assert "--store" in error and "c2VjcmV0" not in error
    assert not list(tmp_path.iterdir())


async def test_check_does_not_print_a_key_that_was_pasted_with_the_endpoint(cli, monkeypatch):
    monkeypatch.setenv("COSMOS_ENDPOINT", CONNECTION_STRING)
    ran = await cli("check")

    assert ran.status == 1 and "c2VjcmV0" not in ran.out + ran.err


async def test_on_cosmos_db_the_model_is_the_one_that_the_library_would_use(cli, monkeypatch):
    with account(monkeypatch, keys=True) as azure, FakeOpenAI() as other:
        await azure.deploy()
        monkeypatch.setenv("OPENAI_BASE_URL", other.base_url)
        monkeypatch.setenv("OPENAI_CHAT_MODEL", "the-apps-own")
        await cli("doctor")

        assert azure.sent("chat") and not other.requests


APP = """
from cosmos_memory_provider import Policy
from doubles.fakes import ScriptedExtractor, WordEmbedder, homes

policy = Policy(mask=lambda text: text.replace("Falcon", "[project]"))
embedder = WordEmbedder(16)
extractor = ScriptedExtractor(*homes("Graz"))
"""


async def test_commands_write_and_learn_as_the_app_does(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)  # `cli` runs the worker in a thread
    monkeypatch.setattr("sys.path", [*sys.path])
    (tmp_path / "app.py").write_text(APP)
    app = ["--store", "m.db", "--app", "app.py"]
    assert "I lead [project]." in (await cli("remember", "I lead Falcon.", "--user", "ines", *app)).out
    async with MemoryBank("m.db", embedder=WordEmbedder(16), worker=False) as bank:
        await bank.record("ines", "t", [Turn("user", "I live in Graz.")])
    assert "ScriptedExtractor" in (await cli("worker", "--once", *app)).err
    assert "Lives in Graz" in (await cli("list", "--user", "ines", *app)).out
    assert (await cli("doctor", *app)).status == 0
    assert "leave out --embedder" in (await cli("list", "--user", "ines", "--embedder", "local", *app)).err
