"""The extractor that needs no model."""

import asyncio
import re
from collections.abc import Iterator, Sequence

from .._util import word_lists
from .._util.checks import MAX_MEMORY
from ..models import Batch, Extraction, Kind, Proposal
from ..text.index.slots import slots
from ..text.index.terms import fold, terms
from ..text.sentences import clauses, sentences
from ..text.summary import pick_sentences
from .statements import HEDGED, kind_of, own_words, sets_the_scene, trimmed

_HEDGED_CONFIDENCE = 0.5
_SURE_CONFIDENCE = 0.9
_MOST_PROPOSALS = 100
_GENERAL = frozenset(terms("user information info details facts things personal preferences 情報"))
_LISTS = word_lists.patterns("extractors/rule_based.toml")
_TOPIC_WORDS = {label: re.compile(pattern) for label, pattern in _LISTS.items()}
_ALLERGY = re.compile(r"\ballerg|\banaphyla|アレルギー")
_LIKING = re.compile(r"\b(?:like|love|prefer|enjoy|hate|dislike|favou?rite)\b|好き|嫌い|苦手")


class RuleExtractor:
    """Keeps a user's plain statements about themself and their standing requests, word for word.

    It reads English and Japanese. It does not paraphrase, resolve "it" or "there", or read a short answer with
    its question, and it sees a change only in a name, home, employer or role, or in a plain denial.
    """

    async def extract(self, batch: Batch) -> Extraction:
        return await asyncio.to_thread(_extraction, batch)


def _extraction(batch: Batch) -> Extraction:
    """Name no replacements: the library applies the same word rules to every new memory, and knows who said each."""
    said = [own_words(turn.text) for turn in batch.turns if turn.role == "user"]
    found = [p for pieces in said for text in pieces for p in _plain_statements(text)]
    proposals = [p for p in found if _on_topic(p.text, p.kind, batch.topics)][-_MOST_PROPOSALS:]
    texts = [batch.summary, *(text for pieces in said for text in pieces)]
    if batch.topics:
        # Clause by clause, or a sentence on a topic would bring the rest of itself along.
        parts = [text[start:end] for text in texts for start, end in clauses(text) if end - start <= MAX_MEMORY]
        texts = [part for part in parts if _on_topic(part, kind_of(trimmed(part)), batch.topics)]
    return Extraction(proposals, pick_sentences(texts))


def _plain_statements(text: str) -> Iterator[Proposal]:
    for start, end in sentences(text):
        for statement in _statements(text[start:end]) if end - start <= MAX_MEMORY else ():
            if kind := kind_of(statement):
                confidence = _HEDGED_CONFIDENCE if HEDGED.search(fold(statement)) else _SURE_CONFIDENCE
                essential = kind == "fact" and bool(_ALLERGY.search(fold(statement)) or "name" in slots(statement))
                yield Proposal(statement, quote=statement, kind=kind, confidence=confidence, essential=essential)


def _statements(sentence: str) -> Iterator[str]:
    """The clauses of `sentence`. One that only sets the scene ("Next week,", "If I win,") stays with the next."""
    spans, opening = clauses(sentence), None
    for start, end in spans:
        clause = trimmed(sentence[start if opening is None else opening : end])
        if end != spans[-1][1] and sets_the_scene(clause):
            opening = start if opening is None else opening
        else:
            opening = None
            yield clause


def _on_topic(text: str, kind: Kind | None, topics: Sequence[str]) -> bool:
    if not topics:
        return True
    labels = {*slots(text), kind, "liking" if _LIKING.search(fold(text)) else None}
    words = set(terms(text)) - _GENERAL
    return any(
        words.intersection(terms(topic))
        or any(label in labels and named.search(fold(topic)) for label, named in _TOPIC_WORDS.items())
        for topic in topics
    )
