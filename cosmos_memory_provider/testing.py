"""Stand-ins for the embedder and the extractor, to test an app with no download, network or model."""

import re
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from agent_framework import Embedding, GeneratedEmbeddings

from ._util import checks
from .models import Batch, Extraction, Proposal, Retraction

__all__ = ["FakeEmbedder", "ScriptedExtractor"]

# A word of three letters or more, or one character of a script that has no spaces, such as Japanese.
_WORD = re.compile(r"[^\W_\u3000-\U0010ffff]{3,}|[\u3000-\U0010ffff]")


class FakeEmbedder:
    """Hashes words, so texts that share words are near. It knows no synonyms."""

    model = "fake"

    def __init__(self, dimensions: int = 256) -> None:
        checks.integer("dimensions", dimensions)
        self.dimensions = dimensions
        self.additional_properties: dict[str, Any] = {}

    async def get_embeddings(self, values: Sequence[str], *, options: Any = None) -> GeneratedEmbeddings[Any, Any]:
        return GeneratedEmbeddings([Embedding(vector=self._vector(text), model=self.model) for text in values])

    def _vector(self, text: str) -> list[float]:
        vector = [0.01] * self.dimensions  # so that a text with no words still has a direction
        for word in _WORD.findall(text.lower()):
            vector[zlib.crc32(word.encode(errors="replace")) % self.dimensions] += 1
        return vector


class ScriptedExtractor:
    """Makes each of `proposals` whenever its quote is in a batch. It has no review, so the bank believes them.

    Args:
        proposals: Their `replaces` may name a known memory by its text.
        summary: The thread's summary, or a function of the `Batch` that returns it.
        retractions: The words of a request to forget, each with the text of the memory that it takes back.
        subjects: The other words of the proposals' subjects, by name.

    Attributes:
        batches: Every `Batch` that it was given.
    """

    def __init__(
        self,
        *proposals: Proposal,
        summary: str | Callable[[Batch], str] = "",
        retractions: Mapping[str, str] | None = None,
        subjects: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        for proposal in proposals:
            checks.instance("each of proposals", proposal, Proposal, 'a Proposal("Likes tea.", quote="I like tea")')
        self.proposals, self.summary, self.retractions = list(proposals), summary, dict(retractions or {})
        self.subjects = dict(subjects or {})
        self.batches: list[Batch] = []

    async def extract(self, batch: Batch) -> Extraction:
        self.batches.append(batch)
        return self._answer(batch)

    def _answer(self, batch: Batch) -> Extraction:
        ids = {memory.text: memory.id for memory in batch.known}
        said = "\n".join(turn.text for turn in batch.turns)
        proposals = [
            replace(proposal, replaces=[ids.get(text, text) for text in proposal.replaces])
            for proposal in self.proposals
            if proposal.quote in said
        ]
        retractions = [
            Retraction(ids.get(text, text), quote=quote) for quote, text in self.retractions.items() if quote in said
        ]
        summary = self.summary(batch) if callable(self.summary) else self.summary
        return Extraction(proposals, summary, retractions, tagged=True, subjects=self.subjects)
