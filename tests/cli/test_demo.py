"""`cosmos-memory demo`."""

import os
import re
import subprocess
import sys

from .trying import model, run, shown  # noqa: F401

# ruff: noqa: F811


def test_it_tells_its_story_with_the_real_embedder_and_leaves_no_store(tmp_path):
    # The embedder's cache is under the temporary folder, so only Python's own idea of that folder is moved.
    program = (
        "import sys, tempfile; from cosmos_memory_provider.cli.commands import demo;"
        "from functools import partial; from cosmos_memory_provider.cli import main;"
        "demo.TemporaryDirectory = partial(tempfile.TemporaryDirectory, dir='.'); sys.exit(main(['demo']))"
    )
    done = subprocess.run(
        [sys.executable, "-c", program],
        cwd=tmp_path,
        env=os.environ | {"PYTHONUTF8": "1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
    )

    assert done.returncode == 0, done.stderr
    first, back, _, moved, other, history, count = shown("handed", done.stdout)
    assert first == other == "nothing"
    assert all(word in back for word in ("Ana", "data engineer", "bullet points", "Lisbon"))
    assert "Berlin" in moved and "Lisbon" not in moved
    assert "- I live in Lisbon." in shown("learned", done.stdout)[2]
    assert re.search(r"200,000 euros. \[no longer true: replaced on (.+)\]\n\1: .*150,000 euros.\n", history)
    assert re.search(r"Trips \(all 3 memories.*\n.*Oslo.*\n.*Wales.*\n.*Vienna", count)
    assert not list(tmp_path.iterdir())


def test_without_a_model_it_says_so_and_nothing_answers(run):
    status, output = run("demo")

    assert status == 0
    assert "No chat model" in output
    assert not shown("agent", output)


def test_a_model_answers_and_extracts_and_gets_the_block_that_is_shown(run, model):
    model.reply = "A reply from the model."

    status, output = run("demo")

    assert status == 0
    assert shown("agent", output) == ["A reply from the model."] * 7
    runs = [request for request in model.requests if not request.schema]
    assert ("user", shown("handed", output)[1]) in runs[1].messages
    assert "Ana" not in runs[4].text
    assert len(model.requests) > len(runs)


def test_what_a_model_does_not_learn_is_not_shown_as_learned(run, model):
    model.extraction = {"memories": [], "summary": ""}

    _, output = run("demo")

    assert set(shown("learned", output)) == {"nothing new"}


def test_a_failing_model_fails_it(run, model):
    model.fail(401, times=None)

    status, output = run("demo")

    assert status == 1
    assert "HTTP 401" in output and "check the key" in output


def test_it_leaves_a_configured_account_alone(run, cosmos, monkeypatch):
    monkeypatch.setenv("COSMOS_ENDPOINT", cosmos.url)
    monkeypatch.setenv("COSMOS_KEY", "a2V5")

    assert run("demo")[0] == 0
    assert not cosmos.requests
