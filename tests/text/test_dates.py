from datetime import UTC, date, datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cosmos_memory_provider.text.dates.reading import asks_when, named_period, without_dates

TUESDAY = datetime(2026, 3, 3, 10, tzinfo=UTC)
PIECES = (
    "yesterday tomorrow last next this in ago May february Friday week days three 0 31 99999 2023 the of to ( ) , . "
    "昨日 来週 の 金曜日 十 三 ３ 月 日 年 前 後 まで 半 ſ İ ²"
)
odd_texts = st.builds(str.join, st.sampled_from([" ", ""]), st.lists(st.sampled_from(PIECES.split()), max_size=8))


@pytest.mark.parametrize(
    ("query", "first", "days"),
    [
        ("What did I do on 8 May, 2023?", "2023-05-08", 1),
        ("May 8th 2023", "2023-05-08", 1),
        ("the 8th of may", "2025-05-08", 1),
        ("on Sept. 4", "2025-09-04", 1),
        ("2023-05-08", "2023-05-08", 1),
        ("25/12/2024", "2024-12-25", 1),
        ("29 February", "2024-02-29", 1),
        ("Where was I in June?", "2025-06-01", 30),
        ("in March", "2026-03-01", 31),
        ("last March", "2025-03-01", 31),
        ("in June last year", "2025-06-01", 30),
        ("in the last week of August 2023", "2023-08-01", 31),
        ("in 2024", "2024-01-01", 366),
        ("What happened in 2024 regarding my job?", "2024-01-01", 366),
        ("in summer 2022", "2022-06-01", 92),
        ("yesterday", "2026-03-02", 1),
        ("the day before yesterday", "2026-03-01", 1),
        ("last week", "2026-02-23", 7),
        ("last weekend", "2026-02-28", 2),
        ("last Tuesday", "2026-02-24", 1),
        ("on Friday", "2026-02-27", 1),
        ("two months ago", "2026-01-01", 31),
        ("twenty-one days ago", "2026-02-10", 1),
        ("in the past 3 days", "2026-02-28", 4),
        ("between 3 May and 9 May 2023", "2023-05-03", 7),
        ("3月3日", "2026-03-03", 1),
        ("２０２３年５月８日に何をした？", "2023-05-08", 1),
        ("去年の十二月", "2025-12-01", 31),
        ("先週の金曜日", "2026-02-27", 1),
        ("三日前", "2026-02-28", 1),
        ("先月", "2026-02-01", 28),
    ],
)
def test_named_period(query, first, days):
    start, end = named_period(query, TUESDAY)
    assert (start.date(), end - start) == (date.fromisoformat(first), timedelta(days=days))


@pytest.mark.parametrize(
    "query",
    [
        "May I ask where I live?",
        "this may help",
        "Option 2 may be better",
        "Who is June?",
        "a budget of 2000 euros",
        "31 February",
        "8 May 99999",
        "13月",
        "3/4/2023",
        "",
    ],
)
def test_no_period(query):
    assert named_period(query, TUESDAY) is None


def test_days_are_those_of_the_speakers_time_zone():
    tokyo = timezone(timedelta(hours=9))
    assert named_period("today", datetime(2026, 3, 3, 1, tzinfo=tokyo))[0] == datetime(2026, 3, 3, tzinfo=tokyo)


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("Fell yesterday. (2 March 2026; 4 March 2026)", "Fell yesterday."),
        ("Ran 42 km on Monday 8 May, 2023", "Ran 42 km on"),
        ("May need 2000 euros in June", "May need 2000 euros in"),
        ("2026年3月2日に3匹", "に3匹"),
    ],
)
def test_without_dates(text, left):
    assert without_dates(text) == left


def test_asks_when():
    assert all(map(asks_when, ["When did I move?", "when Ana left?", "Which year was it?", "いつ引っ越した？"]))
    assert not any(map(asks_when, ["What do I eat when I travel?", "When I travel, what do I eat?", "いつもの店は？"]))


@settings(derandomize=True, deadline=None, max_examples=300)
@given(odd_texts | st.text(), st.datetimes(timezones=st.just(UTC)))
def test_any_text_at_any_time(text, now):
    period = named_period(text, now)
    assert period is None or period[0] < period[1]
    assert set(without_dates(text)) <= {*text, " "}
    assert isinstance(asks_when(text), bool)
