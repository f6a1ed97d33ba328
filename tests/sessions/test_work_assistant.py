"""The sample, one process for each conversation. The model is scripted, so what it is sent is what counts."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from doubles.fake_cosmos import KEY
from doubles.fake_openai import FakeOpenAI, ToolCall

SAMPLE = Path(__file__).parents[2] / "samples" / "work_assistant.py"
ABOUT_HER = ["My name is Ana Ferreira.", "I work as a product manager.", "I like answers in bullet points."]


def last_result(request):
    return request.messages[-1][1]


@pytest.fixture
def model():
    with FakeOpenAI() as double:
        double.dimensions = 64
        yield double


@pytest.fixture
def start(backend, model, tmp_path):
    settings = {"OPENAI_BASE_URL": model.base_url, "OPENAI_API_KEY": "test", "OPENAI_CHAT_MODEL": "chat"}
    if backend.name == "sqlite":
        settings |= {"OPENAI_EMBEDDING_MODEL": "words"}
    else:
        settings |= {"COSMOS_ENDPOINT": backend.cosmos.url, "COSMOS_KEY": KEY, "COSMOS_DATABASE": backend.database}
        settings |= {"FOUNDRY_ENDPOINT": model.url, "FOUNDRY_API_KEY": "test", "EMBEDDING_MODEL": "words"}

    def start(*arguments):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, SAMPLE, *arguments], cwd=tmp_path, env=os.environ | settings, **pipes)

    return start


def test_all_four_kinds_of_memory_outlive_the_process(start, model):
    def ask(process, line, *replies):
        model.replies = list(replies)
        print(line, file=process.stdin, flush=True)
        answer = process.stdout.readline().strip()
        return answer, [each for each in model.requests if each.kind == "chat" and each.schema is None][-1]

    with start("ana", "monday") as first:
        ask(first, f"{' '.join(ABOUT_HER)} Quiz me.", ToolCall("quiz_question"), last_result)
        answer, _ = ask(first, "404", ToolCall("quiz_answer", {"answer": "404"}), last_result)
        assert answer.startswith("Right. Question 2 of 3")
        first.kill()

    with start("ana", "monday") as second:
        answer, request = ask(second, "Where were we?", ToolCall("quiz_question"), last_result)
        assert answer.startswith("Question 2 of 3")
        one_run = ["user", "assistant", "tool", "assistant"]
        assert [role for role, _ in request.messages[:9]] == ["system", *one_run, *one_run]
        assert request.messages[5] == ("user", "404")
        for said in ("pull", "Key."):
            answer, _ = ask(second, said, ToolCall("quiz_answer", {"answer": said}), last_result)
        assert "Score: 2 of 3" in answer
        report = {"name": "quiz.md", "text": "- 2 of 3", "mime_type": "text/markdown"}
        ask(second, "Save a report.", ToolCall("artifact_save", report), "Saved.")
    assert second.returncode == 0

    with start("ana", "tuesday") as third:
        answer, request = ask(third, "Show me my report.", ToolCall("artifact_load", {"name": "quiz.md"}), last_result)
        assert json.loads(answer)["text"] == "- 2 of 3"
        assert [role for role, _ in request.messages] == ["system", "user", "user", "assistant", "tool"]
        assert all(fact in request.messages[1][1] for fact in ABOUT_HER)
        answer, _ = ask(
            third, "No idea.", *(ToolCall("quiz_answer", {"answer": f"{n}?"}) for n in range(3)), last_result
        )
        assert "Score: 0 of 3. Best so far: 2." in answer
    assert third.returncode == 0
