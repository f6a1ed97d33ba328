from functools import partial

import pytest

from doubles.fakes import WordEmbedder

from .diary import Diary


@pytest.fixture
def embedder():
    """With enough dimensions that unrelated words are seldom near."""
    return WordEmbedder(512)


@pytest.fixture
def open_diary(open_bank, clock):
    return partial(Diary, open_bank, clock)


@pytest.fixture
def diary(open_diary):
    return open_diary()
