"""The guidelines sample. Its model is scripted, so this shows the wiring, and nothing about what guidelines gain."""

import runpy
import sys
from importlib import import_module

import pytest

from doubles.fake_openai import FakeOpenAI
from doubles.fakes import WordEmbedder
from doubles.shop_clerk import RULES, SAMPLE, Clerk


@pytest.fixture
def sample(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(SAMPLE)
    monkeypatch.setattr("cosmos_memory_provider.bank.LocalEmbedder", WordEmbedder)
    yield import_module("scenarios"), import_module("audit")
    for module in SAMPLE.glob("*.py"):
        sys.modules.pop(module.stem, None)


def test_training_teaches_every_convention_and_only_feedback_reveals_one(sample, monkeypatch, capsys):
    scenarios, audit = sample
    with FakeOpenAI() as model:
        model.reply = Clerk([*scenarios.TRAINING, *scenarios.HELD_OUT], audit.CONVENTIONS)
        settings = {"OPENAI_BASE_URL": model.base_url, "OPENAI_API_KEY": "key", "OPENAI_CHAT_MODEL": "stand-in"}
        for name, value in settings.items():
            monkeypatch.setenv(name, value)

        runpy.run_path(str(SAMPLE / "main.py"), run_name="__main__")

    printed = capsys.readouterr().out
    assert [rule for rule in RULES.values() if rule not in printed] == []
    scores = dict(line.split()[:2] for line in printed.splitlines()[-4:-1])
    assert (scores["none"], scores["full"]) == ("19%", "100%")
    complaints = [convention.complaint for convention in audit.CONVENTIONS.values()]
    told = {request.schema for request in model.requests if any(text in request.text for text in complaints)}
    assert told == {"guidelines"}


def test_doing_nothing_passes_no_scenario_and_each_convention_is_met_in_both_sets(sample):
    scenarios, audit = sample

    for some in (scenarios.TRAINING, scenarios.HELD_OUT):
        assert all(audit.complaints(scenario, audit.Shop(scenario.order)) for scenario in some)
        assert all(sum(bool(rule.applies(scenario)) for scenario in some) >= 2 for rule in audit.CONVENTIONS.values())


@pytest.mark.parametrize(("less", "method"), [(4, "card"), (0, "bank_transfer")])
def test_a_convention_that_is_stretched_too_far_fails(sample, less, method):
    scenarios, audit = sample
    scenario = next(scenario for scenario in scenarios.HELD_OUT if scenario.order.item == "teapot")
    shop = audit.Shop(scenario.order)

    shop.refund(scenario.order.number, scenario.order.euros - less, method)

    assert audit.complaints(scenario, shop) == ["The customer did not get what was asked for."]
