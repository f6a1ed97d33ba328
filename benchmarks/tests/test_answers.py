"""The side-by-side of answers, with a scripted model, and a stand-in for mem0's environment."""

import json

import pytest

from benchmarks import answers
from benchmarks.peers import mem0
from doubles.fake_openai import FakeOpenAI
from doubles.fakes import WordEmbedder

TALK = {
    "asked_at": "2026-07-10T09:00:00+00:00",
    "exchanges": [
        {"date": "2026-01-05", "user": "I live in Graz.", "assistant": "Lovely. " * 1200},
        {"date": "2026-01-05", "user": "Go on.", "assistant": "Indeed. " * 1200},
        {"date": "2026-02-01", "user": "My cat is Miso.", "assistant": "Noted."},
    ],
    "questions": [
        {"ask": "Where do I live?", "kind": "detail", "answer": "Graz", "needs": ["Graz"]},
        {"ask": "What is my cat called?", "kind": "pet", "answer": "Miso", "needs": ["Miso"]},
    ],
}


def reply(request):
    if request.schema != "grades":
        return " ".join(word for word in ("Graz", "Miso") if word in request.text) or "No idea."
    asked, *given = map(json.loads, request.messages[-1][1].splitlines())
    return {"grades": [{"id": line["id"], "grade": int(asked["reference"] in line["answer"])} for line in given]}


async def test_the_stages_run_apart_and_the_report_pairs_the_grades(tmp_path, monkeypatch, capsys):
    tasks = {}

    def worker(environment, verb, **task):
        tasks[verb] = task
        return {"prompt_tokens": 7} if verb == "learn" else [["2026-02-01: Has a cat, Miso."]] * 2

    monkeypatch.setattr(mem0, "run", worker)
    monkeypatch.setattr(mem0, "python_in", str)
    monkeypatch.setattr(answers, "CachedEmbedder", lambda model: WordEmbedder())
    (talk := tmp_path / "talk.json").write_text(json.dumps(TALK))
    with FakeOpenAI() as model:
        model.reply = reply
        options = [str(talk), "--folder", str(tmp_path), "--model", "m", "--base-url", model.base_url]
        for stage in ("learn", "blocks", "answer", "grade", "report"):
            await answers.main([stage, *options])

    report = json.loads(capsys.readouterr().out)
    assert [report[name] for name in ("ours", "mem0", "difference", "standard_error")] == [100, 50, 50, 50]
    assert report["by_kind"]["pet"]["difference"] == 0
    assert report["prompt_tokens"]["ours"]["learning"] > 1000
    assert [batch["at"][:10] for batch in tasks["learn"]["batches"]] == ["2026-01-05", "2026-01-05", "2026-02-01"]
    graded = [request.text for request in model.requests if request.schema == "grades"]
    assert len(graded) == 2
    assert not any(name in text for text in graded for name in ("mem0", '"ours"'))


@pytest.mark.parametrize(("lines", "kept"), [(["a" * 1999, "b" * 2000], "ab"), (["a" * 3000, "b" * 1000, "c"], "ac")])
def test_the_peer_gets_as_many_lines_as_fit(lines, kept):
    assert "".join(line[0] for line in answers.packed(lines).splitlines()) == kept
