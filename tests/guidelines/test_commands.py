"""`cosmos-memory guidelines`, run as a person would run it."""

import asyncio
import io
import json
import sys

import pytest

from cosmos_memory_provider import Playbook
from cosmos_memory_provider.cli import main
from cosmos_memory_provider.cli.opening import Services
from doubles.fake_cosmos import KEY
from doubles.fake_openai import FakeOpenAI
from doubles.fakes import WordEmbedder

from ..marks import on_sqlite
from .teaching import ADVICE, TASK, Reviewer, supports, teach

HELD_OUT = """
from agent_framework import Agent
from agent_framework.openai import OpenAIChatCompletionClient

tasks = [{"prompt": "Name a drink.", "answer": drink} for drink in ("Tea.", "Milk.")]


def build(task, guidelines):
    return Agent(OpenAIChatCompletionClient("stand-in", api_key="key"), context_providers=[guidelines])


def check(task, response):
    return response.text == task["answer"]
"""


@pytest.fixture
def cli(backend, monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Services, "embedder", lambda _: WordEmbedder())
    monkeypatch.setattr("sys.stdin", io.StringIO())
    monkeypatch.setattr("sys.path", list(sys.path))
    if backend.name == "cosmos":
        monkeypatch.setenv("COSMOS_KEY", KEY)
        monkeypatch.setenv("COSMOS_DATABASE", backend.database)
    store = backend.cosmos.url if backend.name == "cosmos" else str(backend.path)

    async def run(*arguments, status=0):
        assert await asyncio.to_thread(main, ["guidelines", *arguments, "--store", store]) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out) if "--json" in arguments else out

    return run


@pytest.fixture
def model(monkeypatch):
    with FakeOpenAI() as double:
        monkeypatch.setenv("OPENAI_BASE_URL", double.base_url)
        monkeypatch.setenv("OPENAI_CHAT_MODEL", "stand-in")
        yield double


async def test_an_operator_reviews_a_playbook(cli, bank):
    playbook = Playbook(bank, "host", chat_client=Reviewer(ADVICE))
    await teach(bank, playbook, "ines")
    for _ in range(2):
        await cli("add", "Ring \x1b[31mfirst.", "--task", TASK, "--support", "2", "--agent", "host")

    assert await cli("list", "--json") == ["host"]
    assert await cli("consolidate", "--agent", "host", "--json") == {"merged": 1, "guidelines": 2}
    table = await cli("list", "--agent", "host")
    assert "own users" in table
    assert "\x1b" not in table
    added, learned = await cli("list", "--agent", "host", "--json")
    assert (await cli("approve", learned["id"], "--agent", "host", "--json"))["shared"]

    assert "--yes" in await cli("remove", added["id"], "--agent", "host", status=1)
    await cli("remove", added["id"], "--agent", "host", "--yes")
    assert "has no guideline" in await cli("approve", added["id"], "--agent", "host", status=1)
    assert await supports(playbook) == {ADVICE: 1}


@on_sqlite
async def test_consolidate_asks_the_model_that_is_set(cli, bank, model):
    await teach(bank, Playbook(bank, "host", chat_client=Reviewer(ADVICE, f"{ADVICE} Check it.")), "ines")
    model.reply = {"same": [1]}

    assert (await cli("consolidate", "--agent", "host", "--json"))["merged"] == 1


@on_sqlite
async def test_calibrate_runs_a_file_and_names_what_it_lacks(cli, model, tmp_path):
    model.reply, file = "Tea.", "held_out.py"
    (tmp_path / file).write_text(HELD_OUT)
    await cli("add", ADVICE, "--task", TASK, "--agent", "office")
    (tmp_path / "half.py").write_text("tasks = []")

    assert "build, check" in await cli("calibrate", "half.py", "--agent", "office", status=1)
    assert "no shared guidelines" in await cli("calibrate", file, "--agent", "other", status=1)
    result = await cli("calibrate", file, "--agent", "office", "--json")

    assert [score["tgc"] for score in result["scores"].values()] == [0.5] * 3
    assert (result["recommended"], result["conclusive"]) == ("none", False)


@on_sqlite
@pytest.mark.parametrize(
    ("code", "told"),
    [
        ("\nimport no_such_module", "mine.py, line 2: ModuleNotFoundError"),
        ("tasks = [", "mine.py: SyntaxError"),
        ("tasks = [{'prompt': 'Hi'}]\nbuild = check = lambda task, _: task['id']", "mine.py, line 2: KeyError"),
    ],
)
async def test_a_fault_in_the_calibration_file_is_told_by_its_line(cli, tmp_path, code, told):
    await cli("add", ADVICE, "--task", TASK, "--agent", "office")
    (tmp_path / "mine.py").write_text(code)

    assert told in await cli("calibrate", "mine.py", "--agent", "office", status=1)


@on_sqlite
async def test_a_model_that_fails_gives_no_traceback(cli, bank, model):
    await teach(bank, Playbook(bank, "host", chat_client=Reviewer(ADVICE, f"{ADVICE} Check it.")), "ines")
    model.fail(401, times=None)

    assert "HTTP 401" in await cli("consolidate", "--agent", "host", status=1)
