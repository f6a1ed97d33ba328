import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cosmos_memory_provider.text.dates.reading import pin_dates
from cosmos_memory_provider.text.dates.validity import ends_at
from tests.text.test_dates import TUESDAY, odd_texts

DEVELOPMENT_SET = Path(__file__).parents[2] / "benchmarks/data/guards-time-dev.jsonl"


@pytest.mark.parametrize(
    ("sentence", "over_on"),
    [
        ("I'm in Osaka next week", "2026-03-16"),
        ("in Lyon until Friday", "2026-03-07"),
        ("I'm in Lyon until Tuesday", "2026-03-11"),
        ("I'm in Lyon until 3/14.", "2026-03-15"),
        ("I'm in Lyon till 14/3/26", "2026-03-15"),
        ("I'm in Lyon until 4/5", "2026-04-02"),  # either month, so it counts as vague
        ("staying with my sister for two weeks", "2026-03-18"),
        ("answer in French today", "2026-03-04"),
        ("I'm away from next Monday until Friday", "2026-03-14"),
        ("I'm in Rome for ten days from 1 April", "2026-04-12"),
        ("I'm in Rome for two weeks in June", "2026-07-15"),
        ("I'm on leave until the end of January", "2027-02-01"),
        ("I'm in Oslo today and I'm in Bergen next week", "2026-03-16"),
        ("Use my work address for now", "2026-04-03"),
        ("I'm here until 31 February", "2026-04-02"),
        ("来週は大阪にいます", "2026-03-16"),
        ("来週の水曜日まで休みです", "2026-03-12"),
        ("3月10日まで休みです", "2026-03-11"),
    ],
)
def test_a_statement_ends_with_its_span(sentence, over_on):
    end = datetime.fromisoformat(over_on).replace(tzinfo=UTC)
    assert ends_at(sentence, TUESDAY) == ends_at(pin_dates(sentence, TUESDAY), TUESDAY) == end


@pytest.mark.parametrize(
    "sentence",
    [
        "I moved to Osaka last week",
        "I've lived here for ten years",
        "I swim every Friday",
        "I work until 6 on weekdays",
        "from today call me Kai",
        "my birthday is 3 March",
        "I started a new job this week",
        "I was vegetarian until last year",
        "I sprained my ankle yesterday",
        "I'm vegetarian, so what should I cook tonight?",
        "先週大阪に引っ越しました",
    ],
)
def test_lasting_statements_and_past_events_have_no_end(sentence):
    assert ends_at(sentence, TUESDAY) is None


@pytest.mark.parametrize("label", ["temporary", "lasting"])
def test_the_development_set_does_not_regress(label):
    rows = map(json.loads, DEVELOPMENT_SET.read_text(encoding="utf-8").splitlines())
    texts = [row["text"] for row in rows if row["label"] == label]
    wrong = [text for text in texts if (ends_at(text, TUESDAY) is None) == (label == "temporary")]
    assert len(wrong) <= 0.05 * len(texts), wrong


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sampled_from(["", "I'm away until ", "I'm here for "]), odd_texts, st.datetimes(timezones=st.just(UTC)))
def test_an_end_is_always_ahead(opening, text, said_at):
    end = ends_at(opening + text, said_at)
    assert end is None or end > said_at
