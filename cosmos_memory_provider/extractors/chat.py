"""The extractor that asks a chat model."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, Literal, get_args

from agent_framework import SupportsChatGetResponse

from .._util import checks
from .._util.checks import MAX_MEMORY
from ..clients.structured import ask_for_json
from ..models import Batch, Doubt, Extraction, Kind, Memory, Proposal, Retraction, Role
from ..text.index.terms import fold
from . import prompt

_KNOWN_CHARACTERS = 6000
_SUMMARY_CHARACTERS = 2000


class ChatExtractor:
    """Proposes memories and a summary with one structured-output call to `client` for each batch.

    A second, short call settles the batch's doubts, if it has any. With `review="all"` it checks every proposal, and
    with `"none"`, for a model too small to judge, the word rules decide.

    An unusable answer is asked for again, twice at most, and then raises `ValueError`, as a refusal does at once.
    The client's own errors pass through, and the client is never closed.
    """

    def __init__(
        self, client: SupportsChatGetResponse[Any], *, review: Literal["doubtful", "all", "none"] = "doubtful"
    ) -> None:
        if not callable(getattr(client, "get_response", None)):
            raise TypeError(f"client must be a chat client, such as OpenAIChatClient, not {type(client).__name__}")
        checks.one_of("review", review, ("doubtful", "all", "none"))
        self._client, self._review = client, review

    async def extract(self, batch: Batch) -> Extraction:
        known = _aliased(batch.known)
        return await ask_for_json(
            self._client,
            prompt.messages(batch, {alias: memory.text for alias, memory in known.items()}),
            name="extraction",
            schema=prompt.schema(batch),
            read=lambda answer: _extraction(answer, batch, known),
        )

    async def review(self, doubts: Sequence[Doubt]) -> Sequence[bool]:
        """Return a verdict for each doubt, or none at all if the model did not give one for each."""
        if self._review == "none" or not doubts:
            return []
        return await ask_for_json(
            self._client,
            prompt.review_messages(doubts),
            name="review",
            schema=prompt.REVIEW_SCHEMA,
            read=lambda answer: _verdicts(answer, len(doubts)),
        )


def reviews_all(extractor: object) -> bool:
    return isinstance(extractor, ChatExtractor) and extractor._review == "all"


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
    ids = {name: memory.id for alias, memory in known.items() for name in (alias, fold(memory.text))}
    proposals: list[Proposal] = []
    for item in items:
        if proposal := _proposal(item, batch, ids):
            proposals.append(proposal)
            ids.setdefault(fold(proposal.text), proposal.text)
    if items and not any(isinstance(item, dict) and {"text", "quote"} <= item.keys() for item in items):
        raise ValueError("no memory in the answer has the required shape")
    if batch.tags and any(isinstance(item, dict) and item.get("tags") is None for item in items):
        raise ValueError("a memory was not classified")  # it would pass for one that has no tag
    retractions = [
        Retraction(ids[name], quote=_string(item, "quote"))
        for item in _listed(answer.get("retractions"))
        if (name := fold(_string(item, "id"))) in ids
    ]
    usable = isinstance(summary, str) and len(summary) <= _SUMMARY_CHARACTERS
    return Extraction(proposals, str(summary).strip() if usable else "", retractions)


def _proposal(item: Any, batch: Batch, ids: Mapping[str, str]) -> Proposal | None:
    """`item` as a proposal, or None if it is malformed. `ids` gives the memory behind each name."""
    text, quote = _string(item, "text"), _string(item, "quote")
    if not quote or not 0 < len(text) <= MAX_MEMORY or (confidence := _confidence(item.get("confidence"))) is None:
        return None
    names = [fold(name) for name in _listed(item.get("replaces")) if isinstance(name, str)]
    kind: Kind = next((kind for kind in get_args(Kind) if kind == (item.get("kind") or "fact")), "unclassified")
    source: Role = next((role for role in get_args(Role) if role == item.get("source")), "user")
    return Proposal(
        text,
        quote=quote,
        kind=kind,
        confidence=confidence,
        valid_until=_valid_until(item.get("valid_until"), batch),
        replaces=tuple(dict.fromkeys(ids[name] for name in names if name in ids)),
        risky=item.get("risky") in (True, "true"),
        source=source,
        essential=item.get("essential") in (True, "true"),
        tags=tuple(tag for tag in _listed(item.get("tags")) if isinstance(tag, str)),
        key=_string(item, "key") or None,
    )


def _verdicts(answer: dict[str, Any], count: int) -> list[bool]:
    given = {
        str(item.get("id")): item.get("keep") for item in _listed(answer.get("verdicts")) if isinstance(item, dict)
    }
    verdicts = [keep for number in range(1, count + 1) if isinstance(keep := given.get(str(number)), bool)]
    return verdicts if len(verdicts) == count else []


def _string(item: object, name: str) -> str:
    value = item.get(name) if isinstance(item, dict) else None
    return value.strip() if isinstance(value, str) else ""


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _confidence(value: Any) -> float | None:
    try:
        number = 1.0 if value is None else float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return None if math.isnan(number) else min(max(number / 100 if number > 10 else number, 0.0), 1.0)


def _valid_until(value: object, batch: Batch) -> datetime | None:
    """The end of the day that `value` names, unless that day was over before the batch began."""
    began = next((turn.at for turn in batch.turns if turn.at), None)
    with suppress(ValueError, OverflowError):
        day = date.fromisoformat(str(value)[:10])
        if not began or day >= began.date():
            return datetime.combine(day + timedelta(days=1), time(), began.tzinfo if began else UTC)
    return None
