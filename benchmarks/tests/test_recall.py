"""The recall benchmarks count what they say that they count."""

import argparse

import pytest

from benchmarks import conversations
from benchmarks.peers import mem0
from doubles.fakes import WordEmbedder

SAID = {"key": "The spare key is under the gnome.", "far": "Unrelated, and long ago."}
CONVERSATION = {
    "id": "c",
    "messages": [
        {"id": id, "session": id[:3], "at": "2025-01-01T00:00:00Z", "speaker": "Ana", "text": text}
        for id, text in {
            **SAID,
            **{f"job{n}": f"Someone moved the kettle beside the ladder, job{n}." for n in range(90)},
        }.items()
    ],
    "questions": [{"question": "Who moved the spare key, the kettle or the ladder?", "evidence": ["key", "far"]}],
}


async def test_evidence_that_is_not_recalled_counts_as_missed():
    async with conversations.open_bank("sqlite", embedder=WordEmbedder(512)) as bank:
        await conversations.record(bank, CONVERSATION)

        assert await conversations.measure(bank, CONVERSATION) == [{"top_10": 0.5, "block": 0.5}]


def test_the_peer_gets_the_whole_budget_and_no_more():
    block = mem0.block(CONVERSATION, [message["id"] for message in CONVERSATION["messages"]])

    assert 3900 < len(block) <= 4000
    assert block.startswith(f"2025-01-01:\nAna: {SAID['key']}\n")


def test_a_benchmark_without_its_data_is_skipped(tmp_path, capsys):
    with pytest.raises(SystemExit) as stopped:
        conversations.read(argparse.Namespace(locomo=tmp_path / "absent.json"), "locomo")

    assert stopped.value.code == 0
    assert "skipped" in capsys.readouterr().out
