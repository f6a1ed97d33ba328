"""The extractor that asks a chat model."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, get_args

from agent_framework import SupportsChatGetResponse

from .._util.checks import MAX_MEMORY
from ..clients.structured import ask_for_json
from ..models import Batch, Extraction, Kind, Memory, Proposal
from ..text.dates.reading import without_dates
from ..text.index.lexicon import SUBJECTS
from ..text.index.slots import contradicts, slots
from ..text.index.terms import fold, terms
from . import prompt
from .rule_based import plain_statements
from .statements import HEDGED, own_words

_KNOWN_CHARACTERS = 6000
_SUMMARY_CHARACTERS = 2000
_ADDS = re.compile(
    r"\b(?:also|as well|in addition|additionally|besides|on the side)\b|\btoo\W*$|(?<!いつ)(?<!とて)(?<!子ど)"
    r"(?<!どう)(?<=\w)も(?![うのらちっ])"
)
_CHANGES = re.compile(
    r"\b(?:no longer|any ?more|instead|now|these days|actually|correction|mov(?:ed|ing)|switch\w+|swapped|chang\w+"
    r"|replaced|quit"
    r"|stopped|left|sold|gave up|died|broke up|divorced|retired|promoted|became|new)\b|もう|今は|実は|やっぱり|代わり"
    r"|[変替換][えわ]|引っ?越|転職|[や辞]め|なくな|にな[りっ]"
)
_FRAMING = frozenset(terms("user like love prefer want always never please use ユーザー"))


class ChatExtractor:
    """Proposes memories and a summary with one structured-output call to `client` for each batch.

    An unusable answer is asked for again, twice at most, and then raises `ValueError`, as a refusal does at once.
    The client's own errors pass through, and the client is never closed.
    """

    def __init__(self, client: SupportsChatGetResponse[Any]) -> None:
        if not callable(getattr(client, "get_response", None)):
            raise TypeError(f"client must be a chat client, such as OpenAIChatClient, not {type(client).__name__}")
        self._client = client

    async def extract(self, batch: Batch) -> Extraction:
        known = _aliased(batch.known)
        return await ask_for_json(
            self._client,
            prompt.messages(batch, {alias: memory.text for alias, memory in known.items()}),
            name="extraction",
            schema=prompt.SCHEMA,
            read=lambda answer: _extraction(answer, batch, known),
        )


def _aliased(memories: Sequence[Memory]) -> dict[str, Memory]:
    """Give short aliases (m1, m2 and so on) to as many of `memories` as fit the prompt."""
    known: dict[str, Memory] = {}
    room = _KNOWN_CHARACTERS
    for memory in memories:
        if len(memory.text) <= room:
            known[f"m{len(known) + 1}"] = memory
            room -= len(memory.text)
    return known


def _extraction(answer: dict[str, Any], batch: Batch, known: Mapping[str, Memory]) -> Extraction:
    items, summary = answer.get("memories"), answer.get("summary")
    if not isinstance(items, list):
        raise ValueError("the answer has no list of memories")
    replaceable = {alias: (memory.id, memory.text) for alias, memory in known.items()}
    replaceable |= {fold(memory.text): (memory.id, memory.text) for memory in known.values()}
    proposals: list[Proposal] = []
    for item in items:
        if proposal := _proposal(item, batch, replaceable):
            proposals.append(proposal)
            replaceable.setdefault(fold(proposal.text), (proposal.text, proposal.text))
    if items and not any(isinstance(item, dict) and {"text", "quote"} <= item.keys() for item in items):
        raise ValueError("no memory in the answer has the required shape")
    usable = isinstance(summary, str) and len(summary) <= _SUMMARY_CHARACTERS
    return Extraction(proposals, str(summary).strip() if usable else "")


def _proposal(item: object, batch: Batch, replaceable: Mapping[str, tuple[str, str]]) -> Proposal | None:
    """`item` as a proposal, or None if it is malformed. `replaceable` gives the id and text behind each name."""
    if not isinstance(item, dict):
        return None
    text, quote = (value.strip() if isinstance(value, str) else "" for value in (item.get("text"), item.get("quote")))
    confidence = _confidence(item.get("confidence"))
    if not quote or not 0 < len(text) <= MAX_MEMORY or confidence is None:
        return None
    if not _was_said(quote, batch):
        # A small model may put the user's words in the wrong field, or quote the assistant's echo of them.
        quote = text if _was_said(text, batch) else _stated(text, batch) or quote
    names = item.get("replaces")
    names = [fold(name) for name in (names if isinstance(names, list) else [names]) if isinstance(name, str)]
    replaced = dict(replaceable[name] for name in names if name in replaceable)
    kind: Kind = next((kind for kind in get_args(Kind) if kind == (item.get("kind") or "fact")), "unclassified")
    return Proposal(
        text,
        quote=quote,
        kind=kind,
        confidence=confidence,
        valid_until=_valid_until(item.get("valid_until"), kind, batch),
        replaces=tuple(key for key, old in replaced.items() if _may_replace(text, quote, old)),
        risky=item.get("risky") in (True, "true"),
    )


def _was_said(words: str, batch: Batch) -> bool:
    return any(turn.role == "user" and fold(words) in fold(turn.text) for turn in batch.turns)


def _stated(claim: str, batch: Batch) -> str:
    """The user's plain statement that is most like `claim`, from a turn that has every word of it."""
    wanted = set(terms(claim)) - _FRAMING
    turns = (turn.text for turn in batch.turns if turn.role == "user" and wanted <= set(terms(turn.text)))
    said = (each for turn in turns for words in own_words(turn) for each in plain_statements(words))
    shared = {each.text: len(wanted & set(terms(each.text))) for each in said if not HEDGED.search(fold(each.text))}
    best = max(shared, key=lambda text: shared[text], default="")
    return best if 2 * shared.get(best, 0) > len(wanted) else ""


def _confidence(value: Any) -> float | None:
    try:
        number = 1.0 if value is None else float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return None if math.isnan(number) else min(max(number / 100 if number > 10 else number, 0.0), 1.0)


def _valid_until(value: object, kind: Kind, batch: Batch) -> datetime | None:
    """The end of the day that `value` names, unless a model that had no end to give has filled in some other date."""
    said = [turn.at for turn in batch.turns if turn.at]
    with suppress(ValueError, OverflowError):
        day = date.fromisoformat(str(value)[:10])
        already_over = said and day < said[0].date()
        copied_from_a_turn = kind == "fact" and any(day == at.date() for at in said)
        if not (already_over or copied_from_a_turn):
            return datetime.combine(day + timedelta(days=1), time(), said[0].tzinfo if said else UTC)
    return None


def _may_replace(text: str, quote: str, old: str) -> bool:
    """Whether to believe the model that `text` makes `old` untrue. Small models claim this far too often."""
    if fold(text) == fold(old) or fold(quote) == fold(old):
        return False
    changes = _CHANGES.search(fold(quote))
    if _ADDS.search(fold(quote)) and not changes:
        return False
    new_slots, old_slots = slots(text) | slots(quote), slots(old)
    shared = (set(terms(without_dates(f"{text} {quote}"))) - _FRAMING) & set(terms(old))
    if shared or contradicts(text, old) or new_slots.keys() & old_slots.keys():
        return True
    if new_slots or (old_slots and not changes):
        return False
    # "Is vegan" may replace "Is vegetarian" with no term in common, so only two plainly different subjects are kept.
    subjects = _subjects(f"{text} {quote}"), _subjects(old)
    return not all(subjects) or bool(subjects[0] & subjects[1])


def _subjects(text: str) -> set[str]:
    words = set(terms(text))
    return {subject for subject, its_terms in SUBJECTS.items() if words & its_terms}
