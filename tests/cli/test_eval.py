"""`cosmos-memory eval`."""

import json
import os
import tempfile
from functools import partial
from pathlib import Path

import pytest

from cosmos_memory_provider.cli.commands import evaluate

from .trying import model, run  # noqa: F401

# ruff: noqa: F811

EXCHANGES = [
    {"date": "2026-02-01", "user": "My cat is called Miso.", "memories": "ignored"},
    {"date": "2026-01-05", "user": "I live in Graz.", "assistant": "Lovely."},
]
QUESTIONS = [
    {"ask": "Where do I live?", "needs": ["Wien|GRAZ"], "answer": "Graz"},
    {"ask": "What is my cat called?", "needs": ["Miso", "tabby|", " Mis "], "answer": "tabby"},
    {"ask": "Any news?"},
]


def written(encoding="utf-8", **fields):
    Path("talk.json").write_text(json.dumps({"exchanges": EXCHANGES, "questions": QUESTIONS} | fields), encoding)
    return "talk.json"


def results(run, *options, **fields):
    assert run("eval", written(**fields), "--json", *options)[0] == 0
    return json.loads(run.out)


def examiner(request):
    if request.schema != "grades":
        return "<think>tabby</think>" + ("In Graz." if "Graz" in request.text else "No idea.")
    asked, *given = map(json.loads, request.messages[-1][1].splitlines())
    return {"grades": [{"id": line["id"], "grade": int(asked["reference"] in line["answer"])} for line in given]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_evidence_is_the_mean_share_over_the_questions_that_have_needs(run, encoding):
    found = results(run, encoding=encoding)

    assert found["evidence"] == pytest.approx(2 / 3)
    assert [question["missing"] for question in found["questions"]] == [[], ["tabby|", " Mis "], []]
    assert "2026-01-05" in found["questions"][0]["block"]
    assert found["answers"] is None


def test_it_prints_the_worst_questions_as_text_and_leaves_nothing_behind(run, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("COSMOS_ENDPOINT", "http://127.0.0.1:9")

    status, output = run("eval", written(questions=[QUESTIONS[0], {"ask": "My cat?\x1b[2J", "needs": ["tabby"]}]))

    assert status == 0
    assert "Evidence: 50.0%" in output
    assert "Question: My cat?\ufffd[2J\nMissing: tabby\n⟦Memory" in output
    assert "Where do I live?" not in output
    assert [path.name for path in tmp_path.iterdir()] == ["talk.json"]


def test_the_frame_around_a_block_is_no_evidence(run):
    question = {"ask": "Where do I live?", "needs": ["reference data", "End of", "Graz"]}

    assert results(run, questions=[question])["questions"][0]["missing"] == ["reference data", "End of"]


@pytest.mark.parametrize("empty", [None, ""])
def test_an_optional_field_may_be_empty(run, empty):
    exchanges = [EXCHANGES[1] | {"assistant": empty}]

    assert results(run, exchanges=exchanges, questions=[QUESTIONS[0] | {"answer": empty}], asked_at=empty)["evidence"]


def test_questions_may_be_asked_on_the_day_of_the_last_exchange(run):
    exchanges = [EXCHANGES[1] | {"date": "2026-01-05T18:30:00Z"}]

    assert results(run, exchanges=exchanges, questions=QUESTIONS[:1], asked_at="2026-01-05")["evidence"] == 1


def test_a_field_that_is_not_read_is_named(run):
    results(run)
    assert "does not read" not in run.err

    results(run, exchanges=[EXCHANGES[0] | {"reply": "Nice."}], questions=[{"ask": "My cat?", "need": ["Miso"]}])
    assert "does not read need, reply." in run.err


@pytest.mark.skipif(os.name == "nt", reason="Windows has no /dev/fd")
def test_the_file_may_be_a_pipe(run):
    reading, writing = os.pipe()
    with open(reading, "rb"):
        with open(writing, "wb") as pipe:
            pipe.write(Path(written()).read_bytes())

        assert "Evidence: 66.7%" in run("eval", f"/dev/fd/{reading}")[1]


def test_with_no_needs_there_is_no_evidence_to_report(run):
    assert results(run, questions=[{"ask": "Any news?", "needs": []}])["evidence"] is None


def test_the_apps_policy_applies_as_time_passes(run):
    Path("app.py").write_text(
        "from datetime import timedelta\nfrom cosmos_memory_provider import Policy\n"
        "policy = Policy(extract=False, turn_ttl=timedelta(days=30))"
    )

    found = results(run, "--app", "app.py", asked_at="2026-02-20")

    assert [question["evidence"] for question in found["questions"]] == [0, pytest.approx(1 / 3), None]


def test_a_model_extracts_answers_in_three_ways_and_grades_blind(run, model):
    model.reply = examiner

    found = results(run)

    assert found["learning"]["model_calls"] == sum(r.schema in ("extraction", "review") for r in model.requests) == 4
    assert found["learning"]["input_tokens"] > 0
    assert {name: (scored["score"], scored["graded"]) for name, scored in found["answers"].items()} == {
        "no_memory": (0, 2),
        "memory": (0.5, 2),
        "history": (0.5, 2),
    }
    assert not any("tabby" in request.text for request in model.requests if not request.schema)
    assert not any("memory" in request.text for request in model.requests if request.schema == "grades")
    assert "Answers with memory: 50.0% (2 graded" in run("eval", "talk.json")[1]
    assert "Answer, graded 0: " in run.out


@pytest.mark.parametrize("refusal", [(400, "context_length_exceeded", "Long."), (429, "rate_limit_exceeded", "Much.")])
def test_a_history_that_is_too_long_is_left_out_and_not_scored_as_wrong(run, model, refusal):
    model.reply = examiner
    model.refuse = lambda request: refusal if "\nUser: " in request.text else None

    answers = results(run)["answers"]

    assert answers["history"] == {"score": None, "input_tokens": None, "graded": 0}
    assert answers["memory"]["score"] == 0.5
    assert "with history is left out" in run.err


@pytest.mark.parametrize("grades", ["Fine.", {"grades": []}, {"grades": [{"id": 1, "grade": 7}]}, {"grades": [1]}])
def test_an_unusable_grade_is_not_counted(run, model, grades):
    model.reply = lambda request: grades if request.schema else "In Graz."

    status, output = run("eval", written())

    assert status == 0
    assert "Answers with memory: not measured (0 graded" in output


def test_a_model_that_keeps_failing_stops_the_command(run, model, monkeypatch):
    monkeypatch.setattr(evaluate, "learn", partial(evaluate.learn, patience=0))
    model.secrets = {"another key"}

    status, output = run("eval", written())

    assert status == 1
    assert "Learning keeps failing" in output
    assert "Evidence" not in output


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"exchanges": []}, "exchanges: List should have at least 1 item"),
        ({"exchanges": [], "asked_at": "2026-01-01"}, "exchanges: List should have at least 1 item"),
        ({"exchanges": [{"user": "Hi."}]}, "exchanges[0].date: Field required"),
        ({"exchanges": [{"date": "02/03/2026", "user": "Hi."}]}, "exchanges[0].date: '02/03/2026' is not an ISO"),
        ({"exchanges": [{"date": "9999-12-31", "user": "Hi."}]}, "the year 9999 is out of range"),
        ({"questions": [{"ask": " "}]}, "questions[0].ask: String should have at least 1 character"),
        ({"questions": [{"ask": "Where?", "needs": "Graz"}]}, "questions[0].needs: Input should be a valid array"),
        ({"questions": [{"ask": "Where?", "needs": ["Graz", " | "]}]}, "questions[0].needs[1]: "),
        ({"asked_at": "2026-01-20"}, "asked_at is before the last exchange"),
    ],
)
def test_a_bad_field_is_named(run, fields, fault):
    status, output = run("eval", written(**fields))

    assert status == 1
    assert fault in output


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        (b"", "Invalid JSON"),
        (b"[" * 20_000, "Invalid JSON"),
        (b"[]", "be an object"),
        (b"{}", "exchanges: Field required"),
        (b'"caf\xe9"', "UTF-8"),
    ],
    ids=["empty", "nested", "list", "object", "latin-1"],
)
def test_a_bad_file_is_refused(run, content, fault):
    Path("talk.json").write_bytes(content)

    status, output = run("eval", "talk.json")

    assert status == 1
    assert fault in output
