"""The learning benchmarks, on one user and with no model."""

import json

from benchmarks import proposals, recorded
from cosmos_memory_provider import SqliteStore
from doubles.fakes import WordEmbedder

[USER] = (user for user in proposals.labelled()["users"] if user["id"] == "de")


async def test_a_careful_extractors_proposals_survive(tmp_path):
    scores = proposals.Scores()

    await proposals.score_user(USER, [], SqliteStore(tmp_path / "memory.db"), WordEmbedder(), scores)

    assert scores.figures()["intact"] == {"count": 17, "of": 17}
    assert scores.figures()["retracted"] == {"count": 1, "of": 1}


def answer(request):
    """Stands in for the model: one claim, which replaces the first known memory."""
    lines = [json.loads(line) for line in request.split("=== user ===\n")[-1].split("\n\n")[0].splitlines()]
    if "claim" in lines[-1]:
        return {"verdicts": [{"id": line["id"], "keep": True} for line in lines if "id" in line]}
    said = next(line["user"] for line in lines if "user" in line)
    memory = recorded.USUAL | {"quote": said, "text": f"Schrieb {len(said)} Zeichen.", "replaces": ["m1"]}
    return {"memories": [memory], "retractions": [], "summary": ""}


async def test_answers_are_collected_in_rounds_and_replayed(tmp_path):
    folder, path, user = tmp_path / "ask", tmp_path / "answers.jsonl", USER | {"sessions": USER["sessions"][:2]}

    async def play(number, folder=None):
        recordings, scores = recorded.Recordings(path, folder), proposals.Scores()
        await recorded.score_user(user, [], SqliteStore(tmp_path / f"{number}.db"), WordEmbedder(), recordings, scores)
        return recordings.unanswered, scores.figures()

    for number in range(4):
        await play(number, folder)
        for request in folder.glob("*.request.txt"):
            answered = request.with_name(request.name.replace("request.txt", "answer.json"))
            answered.write_text(json.dumps(answer(request.read_text(encoding="utf-8"))))

    unanswered, figures = await play("again")
    assert (unanswered, list(folder.iterdir())) == ([], [])
    assert figures["kept"] == {"count": 2, "of": 2}
    assert '"replaces": ["Schrieb' in path.read_text(encoding="utf-8")
