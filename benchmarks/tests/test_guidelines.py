"""The guidelines benchmark keeps each desk from what it must not see."""

from collections import Counter
from functools import partial

from benchmarks import guidelines
from doubles.fake_openai import FakeOpenAI
from doubles.fakes import WordEmbedder
from doubles.shop_clerk import RULES, Clerk


def test_only_the_learner_sees_a_complaint_and_only_a_dose_brings_a_rule(monkeypatch, tmp_path, capsys):
    conventions = guidelines.audit.CONVENTIONS
    monkeypatch.setattr("cosmos_memory_provider.bank.LocalEmbedder", WordEmbedder)
    monkeypatch.setattr(guidelines, "AsyncOpenAI", partial(guidelines.AsyncOpenAI, default_query={"api-version": "1"}))
    with FakeOpenAI() as model:
        model.reply = Clerk([*guidelines.sample.TRAINING, *guidelines.sample.HELD_OUT], conventions)
        endpoint = f"{model.url}/openai/deployments/{{desk}}"
        for step in ("train", "learn", "calibrate"):
            monkeypatch.setattr("sys.argv", ["guidelines", step, str(tmp_path), "--endpoint", endpoint])
            guidelines.main()

    def desks_shown(texts):
        return {request.model for request in model.requests if any(text in request.text for text in texts)}

    assert desks_shown([convention.complaint for convention in conventions.values()]) == {"learn"}
    assert desks_shown(RULES.values()) == {"learn", "curated", "full"}
    asked = Counter(request.model for request in model.requests)
    assert [asked[desk] for desk in ("train", "none", "curated", "full")] == [48] * 4
    printed = capsys.readouterr().out
    assert "Others\n    no guideline" in printed
    assert printed.count("no guideline") == 1
    scores = dict(line.split()[:2] for line in printed.splitlines()[-4:-1])
    assert (scores["none"], scores["full"]) == ("19%", "100%")
