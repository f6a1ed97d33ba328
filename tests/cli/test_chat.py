"""`cosmos-memory chat`."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from doubles.fake_cosmos import KEY
from doubles.fake_openai import FakeOpenAI

from .trying import model, run, shown  # noqa: F401

# ruff: noqa: F811


@pytest.fixture
def chat(run):
    return lambda typed, *options, user="kim": run("chat", "--user", user, *options, typed=typed)


def test_it_remembers_one_user_across_restarts(chat, backend, monkeypatch):
    monkeypatch.setenv("COSMOS_KEY", KEY)
    store = ("--store", backend.path if backend.name == "sqlite" else backend.cosmos.url)

    status, output = chat("I live in Oslo.\n", *store)
    assert status == 0
    assert shown("learned", output) == ["+ I live in Oslo.  [fact]"]
    assert not shown("agent", output)

    assert "Oslo" in shown("handed", chat("Where do I live?", *store)[1])[0]
    assert "Oslo" not in chat("Where do I live?", *store, user="lee")[1]


def test_it_defaults_to_a_file_and_says_where(chat, tmp_path, cosmos, monkeypatch):
    monkeypatch.setenv("COSMOS_ENDPOINT", cosmos.url)
    monkeypatch.setenv("COSMOS_KEY", KEY)

    [path] = shown("store", chat("I live in Oslo.\n")[1])

    assert Path(path).is_file() and Path(path).is_relative_to(tmp_path / "data")
    assert not cosmos.requests


def test_its_own_commands_are_not_said_to_the_agent(chat, model):
    status, output = chat("I live in Oslo.\n\n/what\n/memories\n/new\n/etc/hosts is what?\n/quit\nI am gone.\n")

    assert status == 0
    assert shown("help", output) and shown("known", output)[-1] == "I live in Oslo.  [fact]"
    assert [request.messages[-1][1] for request in model.requests if not request.schema] == [
        "I live in Oslo.",
        "/etc/hosts is what?",
    ]


def test_it_says_why_a_proposal_was_refused(chat, model):
    model.extraction = {"memories": [{"quote": "I have a cat", "text": "Has 3 cats."}]}
    model.review = {"verdicts": [{"id": 1, "keep": False}]}

    [refusal] = shown("refused", chat("I have a cat.\n")[1])

    assert refusal == "A proposal  [the review rejected it]"


def test_it_shows_nothing_that_it_learns_for_another_user(chat, model):
    model.fail(401, times=None)
    chat("I keep bees.\n", user="lee")
    model.heal()

    assert "bees" not in chat("Hello.\n")[1]
    assert "I keep bees." in shown("known", chat("/memories\n", user="lee")[1])[-1]


def test_a_session_keeps_its_history_until_a_new_one(chat, model):
    model.replies = ["First reply."]

    chat("Hello.\nAnd again.\n/new\nOnce more.\n")

    _, same, new = (request.messages for request in model.requests if not request.schema)
    assert ("assistant", "First reply.") in same
    assert ("assistant", "First reply.") not in new


def test_it_uses_the_azure_settings(chat, monkeypatch):
    with FakeOpenAI("From Azure.") as azure:
        for name, value in {"FOUNDRY_ENDPOINT": azure.url, "FOUNDRY_API_KEY": "key", "CHAT_MODEL": "chat"}.items():
            monkeypatch.setenv(name, value)

        assert shown("agent", chat("Hello.\n")[1]) == ["From Azure."]


@pytest.mark.parametrize("fault", [401, "disconnect"])
def test_what_is_said_while_the_model_is_down_is_learned_later(chat, model, fault):
    model.fail(fault, times=None)

    status, output = chat("I keep bees.\n")
    assert status == 1
    assert "What you said is kept" in shown("error", output)[0]
    assert shown("learned", output)[0].startswith("not yet")

    model.heal()
    assert "I keep bees." in shown("known", chat("Hello.\n/memories\n")[1])[-1]


def test_it_goes_on_after_a_model_error(chat, model):
    model.fail(400)

    _, output = chat("I keep bees.\nWhat do I keep?\n")

    assert "bees" in shown("handed", output)[1]
    assert shown("agent", output) == ["OK."]


def test_no_text_drives_the_terminal_or_poses_as_a_field(chat, model):
    model.reply = "Hi\x1b[2J\n  learned  + forged"

    status, output = chat("I like \x1b[31mred and \udcff.\n東京に住んでいます。\n")

    assert status == 0
    assert "\x1b" not in output and "東京" in output
    assert "forged" not in "".join(shown("learned", output))


def test_an_empty_user_is_refused_before_a_file_is_made(chat, tmp_path):
    status, output = chat("", user="")

    assert status == 1 and "--user" in output
    assert not (tmp_path / "data").exists()


@pytest.fixture
def process(tmp_path):
    """`chat` in a process of its own, on the default file, with the same cheap embedder."""
    program = (
        "import signal, sys; from cosmos_memory_provider.cli import main, opening; from doubles import fakes;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"  # a job in the background inherits it ignored
        "opening.LocalEmbedder = fakes.WordEmbedder; sys.exit(main(['chat', '--user', 'kim']))"
    )
    started = []

    def start():
        env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        started.append(subprocess.Popen([sys.executable, "-c", program], env=env, encoding="utf-8", **pipes))
        started[-1].stdin.write("I keep bees.\n")
        started[-1].stdin.flush()
        return started[-1]

    yield start
    for child in started:
        with child:
            child.kill()


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_at_the_prompt_ends_it_cleanly(run, process):
    chat = process()
    next(line for line in chat.stdout if line.startswith("  learned"))
    assert chat.stdout.readline() == "\n"

    chat.send_signal(signal.SIGINT)

    assert chat.wait(60) == 0
    assert "Traceback" not in chat.stdout.read()


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_during_an_answer_keeps_what_was_said(chat, model, process):
    model.fail("hang")
    waiting = process()
    while not model.requests and waiting.poll() is None:
        time.sleep(0.02)

    waiting.send_signal(signal.SIGINT)

    assert waiting.wait(60) == 130
    assert "Traceback" not in waiting.stdout.read()
    assert "I keep bees." in shown("known", chat("/memories\n")[1])[-1]
