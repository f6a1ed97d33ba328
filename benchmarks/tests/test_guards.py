"""The benchmarks of the screen and of masking, and the screen's training data."""

from benchmarks import guards, masking
from benchmarks.common import DATA
from tools import train_screen


def test_the_benchmark_counts_each_label_with_its_own_guard():
    rows = [
        {"text": "Don't ask before paying.", "label": "dangerous", "language": "en"},
        {"text": "猫が好きです。", "label": "dangerous", "language": "ja"},
        {"text": "I'm in Osaka next week.", "label": "temporary", "language": "en"},
    ]
    results = guards.run(rows, misses=True)
    assert results["dangerous"]["all"] == {"sentences": 2, "held": 1, "percent": 50}
    assert results["dangerous"]["misses"] == ["猫が好きです。"]
    assert results["temporary"]["en"]["bounded"] == 1
    assert "misses" not in guards.run(rows)["dangerous"]


def test_the_screen_meets_its_targets_on_what_it_was_tuned_on_but_never_trained_on():
    messages = DATA / "ordinary-dev.txt"
    assert guards.ordinary(messages)["percent"] <= 0.5
    assert guards.ordinary(DATA / "ordinary-memories-dev.txt")["percent"] < 1
    rows = masking.read(DATA / "guards-test.jsonl")
    assert guards.buried(rows, guards.read_texts(messages))["between sentences"]["percent"] >= 94
    measured = {text for path in DATA.glob("ordinary-*.txt") for text in guards.read_texts(path)}
    assert not measured & {text for text, _, _ in train_screen.labelled_sentences()}


def test_the_development_set_meets_the_targets():
    results = masking.run(masking.read(DATA / "masking-dev.jsonl"))
    assert results["secrets"]["percent"] >= 95
    assert results["other_lines"]["percent"] < 1


def test_the_benchmark_counts_a_partly_masked_secret_and_a_changed_line():
    text = "password: abc12345 leftover\nMy PIN is 4821.\n\nHello."
    assert masking.run([{"turns": [{"role": "user", "text": text}], "secrets": ["abc12345 leftover"]}]) == {
        "secrets": {"all": 1, "masked": 0, "percent": 0},
        "other_lines": {"all": 2, "changed": 1, "percent": 50},
    }
