"""The extractor that needs no model."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from .._util import word_lists
from .._util.checks import MAX_MEMORY
from ..models import Batch, Doubt, Extraction, Kind, Proposal, Turn
from ..text.index.terms import fold, terms
from ..text.quotes import wording
from ..text.sentences import clauses, sentences
from ..text.summary import pick_sentences
from .changes import Reading
from .ends import valid_until
from .statements import HEDGED, kind_of, own_words, sets_the_scene, trimmed

_CONFIDENCE = 0.9
_MOST_PROPOSALS = 500
_GENERAL = frozenset(terms("user information info details facts things personal preferences 情報"))
_LISTS = word_lists.patterns("extractors/rule_based.toml")
_TOPIC_WORDS = {label: re.compile(pattern) for label, pattern in _LISTS.items()}
_ALLERGY = re.compile(r"\ballerg|\banaphyla|アレルギー")
_REMEMBER = re.compile(r"(?:please )?(?:remember|note|keep in mind)(?: that|:) ", re.IGNORECASE)
_LIKING = re.compile(r"\b(?:like|love|prefer|enjoy|hate|dislike|favou?rite)\b|好き|嫌い|苦手")


class RuleExtractor:
    """Keeps a user's plain statements about themself and their standing requests, word for word.

    It reads English and Japanese. It does not paraphrase, resolve "it" or "there", or read a short answer with its
    question. It names a replacement or an end only where a small rule can be sure: "I moved to" counts only for a
    well-known city or country, as people also move to Pulumi.
    """

    async def extract(self, batch: Batch) -> Extraction:
        return await asyncio.to_thread(_extraction, batch)

    async def review(self, doubts: Sequence[Doubt]) -> Sequence[bool]:
        """Keep only what it would itself propose, with the same end, and replacing no more."""
        return await asyncio.to_thread(_verdicts, doubts)


def _extraction(batch: Batch) -> Extraction:
    said = [turn for turn in batch.turns if turn.role == "user"]
    found = [p for turn in said for p in _plain_statements(turn) if _on_topic(p.text, p.kind, batch.topics)]
    earlier = {memory.id: Reading.of(memory.text) for memory in batch.known}
    proposals = []
    for proposal in found[-_MOST_PROPOSALS:]:
        reading = Reading.of(proposal.text)
        proposals.append(replace(proposal, replaces=tuple(name for name in earlier if reading.replaces(earlier[name]))))
        earlier[proposal.text] = reading
    texts = [batch.summary, *(text for turn in said for text in own_words(turn.text))]
    if batch.topics:
        # Clause by clause, or a sentence on a topic would bring the rest of itself along.
        parts = [text[start:end] for text in texts for start, end in clauses(text) if end - start <= MAX_MEMORY]
        texts = [part for part in parts if _on_topic(part, kind_of(trimmed(part)), batch.topics)]
    return Extraction(proposals, pick_sentences(texts))


def _verdicts(doubts: Sequence[Doubt]) -> list[bool]:
    quoted = {turn for doubt in doubts for turn in doubt.turns[-1:] if turn.role == "user"}
    own = {(turn, wording(p.text), p.valid_until) for turn in quoted for p in _plain_statements(turn)}

    def is_own(doubt: Doubt) -> bool:
        text, end = doubt.proposal.text, doubt.proposal.valid_until
        if doubt.reason == "asked":  # the user wants it kept, so any whole sentence of their own will do
            turn = doubt.turns[-1]
            said = [*_sentences(turn), *(proposal.text for proposal in _plain_statements(turn))]
            return wording(text) in map(wording, said)
        is_said = any((turn, wording(text), end) in own for turn in doubt.turns[-1:])
        return is_said and all(Reading.of(text).replaces(Reading.of(old.text)) for old in doubt.replaces)

    return [is_own(doubt) for doubt in doubts]


def _sentences(turn: Turn) -> list[str]:
    return [text[slice(*span)] for text in own_words(turn.text) for span in sentences(text)]


def _plain_statements(turn: Turn) -> Iterator[Proposal]:
    for sentence in _sentences(turn):
        for statement in _statements(sentence) if len(sentence) <= MAX_MEMORY else ():
            if kind := kind_of(statement, is_asked=bool(_REMEMBER.match(sentence))):
                is_essential = _ALLERGY.search(fold(statement)) or "name" in Reading.of(statement).values
                end = valid_until(statement, turn.at) if turn.at and not is_essential else None
                yield Proposal(
                    statement,
                    quote=statement,
                    kind="episodic" if end and kind == "fact" else kind,
                    confidence=_CONFIDENCE,
                    valid_until=end,
                    essential=kind == "fact" and bool(is_essential),
                    core=False if HEDGED.search(fold(statement)) else None,
                )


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
    attributes = (name.partition("_")[0] for name in Reading.of(text).values)
    labels = {*attributes, kind, "liking" if _LIKING.search(fold(text)) else None}
    words = set(terms(text)) - _GENERAL
    return any(
        words.intersection(terms(topic))
        or any(label in labels and named.search(fold(topic)) for label, named in _TOPIC_WORDS.items())
        for topic in topics
    )
