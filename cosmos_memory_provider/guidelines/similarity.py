"""Embedding the tasks that guidelines came from, and comparing them with a run's task."""

import base64
import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ..storage.vectors import Vectors
from ..stores.protocol import Vector
from ..text.index.terms import terms
from .playbook_records import Wording


async def embedded(vectors: Vectors, wordings: Sequence[Wording]) -> list[Wording]:
    """Return `wordings` with the vectors of their tasks, or unchanged if the embedder is down."""
    tasks = sorted({wording.task for wording in wordings if not wording.vector and vectors.knows(wording.task)})
    found = zip(tasks, await vectors.embed(tasks) or (), strict=False)
    packed = {task: _pack(vector) for task, vector in found if vector is not None}
    return [
        wording.model_copy(update={"vector": wording.vector or packed.get(wording.task, "")}) for wording in wordings
    ]


def similarity(task: str, vector: Vector | None, wording: Wording) -> float:
    """Return the cosine of two tasks' vectors or, if one has none, of their sets of terms."""
    if vector is not None and wording.vector:
        return float(_unpack(wording.vector) @ vector)
    ours, theirs = _terms(task), _terms(wording.task)
    return len(ours & theirs) / math.sqrt(len(ours) * len(theirs) or 1)


def _pack(vector: Vector) -> str:
    # One byte a dimension moves a cosine by less than 0.01.
    scaled = vector * 127 / max(float(np.abs(vector).max()), 1e-12)
    return base64.b64encode(scaled.round().astype(np.int8).tobytes()).decode()


@lru_cache(maxsize=8192)
def _unpack(packed: str) -> Vector:
    vector = np.frombuffer(base64.b64decode(packed), np.int8).astype(np.float32)
    vector /= max(float(np.linalg.norm(vector)), 1e-12)
    return vector


@lru_cache(maxsize=8192)
def _terms(text: str) -> frozenset[str]:
    return frozenset(terms(text))
