"""Index terms, lookup keys and traces are stored, so a change to any of them would strand what a release wrote."""

import json

import pytest

from .index_values import derived
from .make import HERE

GOLDEN = [json.loads(line) for line in (HERE / "1" / "index-values.jsonl").read_text(encoding="utf-8").splitlines()]


@pytest.mark.parametrize("stored", GOLDEN, ids=range(len(GOLDEN)))
def test_a_text_gives_the_values_that_format_1_stored(stored):
    assert derived(stored["text"]) == stored
