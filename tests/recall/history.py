"""Histories to recall from, and embedders whose nearness a test decides."""

import random
from datetime import UTC, datetime

import numpy as np

from cosmos_memory_provider import Policy, Turn
from doubles.fakes import WordEmbedder

EXCERPTS_ONLY = Policy(extract=False, turn_ttl=None)
AT = datetime(2026, 1, 10, 9, tzinfo=UTC)

_THINGS = "garden kettle ladder pillow window carpet basket candle drawer mirror bucket curtain".split()  # noqa: SIM905
_DEEDS = "cleaned painted moved mended borrowed measured wrapped dropped".split()  # noqa: SIM905


def chores(count, seed=0):
    """Small talk about the house, with no two lines alike."""
    chance = random.Random(seed)
    return [
        f"Someone {chance.choice(_DEEDS)} the {chance.choice(_THINGS)} beside the {chance.choice(_THINGS)}, job{n}."
        for n in range(count)
    ]


async def tell(bank, *texts, thread="t1", at=AT, **fields):
    """Record and learn turns. A string is the user's."""
    turns = [Turn("user", text, at=at, **fields) if isinstance(text, str) else text for text in texts]
    await bank.record("ines", thread, turns)
    assert await bank.flush(60)


async def found(bank, query, **options):
    return [hit.text for hit in await bank.search("ines", query, **options)]


async def block(bank, query, **options):
    return (await bank.recall("ines", query, **options)).text


class ScaledEmbedder(WordEmbedder):
    """Unrelated texts have a cosine of about `floor`, and each word of `synonyms` is read as its value."""

    def __init__(self, floor=0.0, synonyms=None, model="scaled"):
        super().__init__(dimensions=512, model=model)
        self._floor, self._synonyms = floor, synonyms or {}

    def vector(self, text):
        words = [self._synonyms.get(word, word) for word in text.lower().replace("?", " ").split()]
        own = np.array(super().vector(" ".join(word for word in words if word not in ("the", "what")))[1:]) - 0.009
        return [self._floor**0.5, *(own / np.linalg.norm(own) * (1 - self._floor) ** 0.5)]
