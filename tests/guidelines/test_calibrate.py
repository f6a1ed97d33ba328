"""`calibrate`, with scripted models whose right dose is known."""

import random

import pytest
from agent_framework import Agent, chat_middleware
from hypothesis import given, settings
from hypothesis import strategies as st

from cosmos_memory_provider import GuidelineProvider, Playbook, calibrate
from cosmos_memory_provider.guidelines.scoring import Trial, judge
from doubles.fakes import ScriptedClient

from ..marks import on_sqlite
from .teaching import ADVICE, TASK, Reviewer, lines

RARE = "Refund to the card that paid."


@pytest.fixture
async def playbook(bank):
    playbook = Playbook(bank, "host", chat_client=Reviewer("Check the hours first."))
    await playbook.add(ADVICE, task=TASK)
    await playbook.add(RARE, task="return money")
    return playbook


def tasks(scenarios, variants=1):
    return [{"prompt": TASK, "scenario": s, "variant": v} for s in range(scenarios) for v in range(variants)]


@chat_middleware
async def metered(context, call_next):
    await call_next()
    context.result.usage_details = {"input_token_count": sum(len(m.text) for m in context.messages)}


def model(can, *others, middleware=(metered,)):
    """Builds agents that pass when `can(task, guidelines)`."""

    def build(task, provider):
        client = ScriptedClient(lambda request: "pass" if can(task, lines(request)) else "fail")
        return Agent(client, context_providers=[provider, *others], middleware=list(middleware))

    return {"build": build, "check": lambda task, response: response.text == "pass"}


@on_sqlite
@pytest.mark.parametrize(
    ("can", "dose"),
    [
        (lambda task, guidelines: True, "none"),
        (lambda task, guidelines: ADVICE in guidelines, "curated"),
        (lambda task, guidelines: RARE in guidelines, "full"),
        (lambda task, guidelines: guidelines == [ADVICE], "curated"),
        (lambda task, guidelines: not guidelines, "none"),
    ],
)
async def test_it_recommends_the_cheapest_dose_that_is_not_clearly_worse(playbook, can, dose):
    result = await calibrate(playbook, tasks(30), **model(can))

    assert (result.recommended, result.conclusive) == (dose, True)
    assert result.scores["none"].tokens < result.scores["curated"].tokens < result.scores["full"].tokens
    assert f'dose="{dose}"' in str(result)


@on_sqlite
async def test_many_variants_of_a_few_scenarios_are_too_few_to_tell(playbook):
    result = await calibrate(playbook, tasks(3, 10), **model(lambda task, guidelines: bool(guidelines)))

    assert (result.scores["none"].tgc, result.scores["full"].tgc) == (0, 1)
    assert (result.recommended, result.conclusive) == ("none", False)
    assert "too few tasks" in str(result)


@on_sqlite
async def test_a_scenario_needs_all_its_variants_and_a_crash_is_a_failure(playbook):
    def can(task, guidelines):
        return (task["scenario"], task["variant"]) != (0, 0) or 1 / 0

    result = await calibrate(playbook, tasks(2, 4), **model(can, middleware=()))

    score = result.scores["full"]
    assert (score.tgc, score.sgc, score.crashes, score.tokens) == (7 / 8, 1 / 2, 1, None)
    assert score.sgc_interval == pytest.approx((0.0945, 0.9055), abs=1e-3)
    assert (result.tasks, result.scenarios) == (8, 2)


async def test_nothing_is_learned_even_by_a_provider_of_the_apps_own(bank, playbook):
    before = await playbook.guidelines()
    own = GuidelineProvider(playbook, dose="none", user_id="ines", source_id="own")

    await calibrate(playbook, tasks(2), **model(lambda task, guidelines: True, own))
    await bank.flush(10)

    assert await bank.users() == []
    assert await playbook.guidelines() == before


@on_sqlite
async def test_a_harness_that_measures_nothing_is_an_error(playbook):
    working = model(lambda task, guidelines: True)
    with pytest.raises(ValueError, match="context_providers"):
        await calibrate(playbook, tasks(1), build=lambda *_: Agent(ScriptedClient()), check=working["check"])
    with pytest.raises(ZeroDivisionError):
        await calibrate(playbook, tasks(2), **model(lambda *_: 1 / 0))
    for bad in ([], ["Book a table."], [{"task": "Book a table."}]):
        with pytest.raises((TypeError, ValueError), match="task"):
            await calibrate(playbook, bad, **working)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.tuples(st.booleans(), st.booleans(), st.booleans()), min_size=1, max_size=4), min_size=1))
def test_intervals_hold_their_scores(scenarios):
    doses = enumerate(("none", "curated", "full"))
    result = judge({dose: [[Trial(task[at]) for task in each] for each in scenarios] for at, dose in doses})

    for score in result.scores.values():
        for share, (low, high) in ((score.tgc, score.tgc_interval), (score.sgc, score.sgc_interval)):
            assert 0 <= low <= share <= high <= 1
            assert low < high


def test_chance_seldom_earns_a_larger_dose_and_intervals_cover_the_truth():
    chance = random.Random(1)

    def results():
        ease = [chance.choice([0.1, 0.9]) for _ in range(20)]
        return {d: [[Trial(chance.random() < p) for _ in range(3)] for p in ease] for d in ("none", "curated", "full")}

    verdicts = [judge(results()) for _ in range(400)]

    assert sum(each.recommended != "none" for each in verdicts) <= 20
    assert sum(low <= 0.5 <= high for low, high in (each.scores["none"].tgc_interval for each in verdicts)) >= 368
