"""The vectors of a turn's single statements, small enough to be stored inside the turn.

One vector for a whole turn says little about a fact that is mentioned in passing.
"""

import base64
from collections.abc import Sequence

import numpy as np

from ..stores.protocol import Vector
from ..text.framing import is_code
from ..text.index.terms import terms
from ..text.sentences import Span, sentences

_MOST = 20


def is_question(sentence: str) -> bool:
    return sentence.endswith(("?", "？", "؟"))


def statements(text: str) -> list[Span]:
    """The sentences of `text` that are worth a vector of their own. A lone sentence has its turn's."""
    spans = [] if is_code(text) else sentences(text)
    worthy = [span for span in spans if not is_question(said := text[slice(*span)]) and len(terms(said)) > 1]
    return sorted(sorted(worthy, key=lambda span: span[0] - span[1])[:_MOST]) if len(spans) > 1 else []


def packed(vector: Vector) -> str:
    """Keep four bits a dimension, the first half of them in the high bits. That moves a cosine by about 0.005."""
    step = max(float(np.abs(vector).max()), 1e-12) / 7
    levels = np.resize((vector / step).round() + 8, (2, (len(vector) + 1) // 2)).astype(np.uint8)
    return base64.b64encode((levels[0] << 4 | levels[1]).tobytes()).decode()


def cosines(vectors: Sequence[str], query: Vector) -> list[float]:
    """The cosine of each of the packed `vectors` to `query`."""
    data = np.frombuffer(b"".join(map(base64.b64decode, vectors)), np.uint8).reshape(-1, (len(query) + 1) // 2)
    matrix = np.hstack([data >> 4, data & 15])[:, : len(query)].astype(np.float32) - 8
    return list((np.einsum("ij,j->i", matrix, query) / np.maximum(np.linalg.norm(matrix, axis=1), 1e-12)).tolist())
