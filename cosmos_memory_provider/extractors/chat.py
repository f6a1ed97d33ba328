"""The extractor that asks a chat model."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, Literal

from agent_framework import SupportsChatGetResponse

from .._util import checks
from ..clients.structured import ask_for_json
from ..models import Batch, Doubt, Extraction, Memory, Proposal, Retraction, Turn
from ..text.index.terms import fold
from . import prompt, restatement_prompt, review_prompt
from .answers import ExtractionAnswer, ProposedMemory, RestatementAnswer, ReviewAnswer, schema_of

_KNOWN_CHARACTERS = 8000
_SUMMARY_CHARACTERS = 2000
_LABELLED_SCHEMA = schema_of(ExtractionAnswer)
_SCHEMA = schema_of(ExtractionAnswer, without=("tags", "key"))
_REVIEW_SCHEMA = schema_of(ReviewAnswer)


class ChatExtractor:
    """Proposes memories and a summary with one structured-output call to `client` for each batch.

    A second, short call reviews all of the batch's proposals, if it has any. An unusable answer is asked for again,
    twice at most, and then raises `ValueError`, as a refusal does at once. The client's own errors pass through, and
    the client is never closed. The review sees a reply, or a user's turn of over 2,500 characters, only in part.

    Args:
        review: "none" believes every proposal, for a model that is too small to judge.
        instructions: Added to ours in both calls, such as what matters in your field. They lift no check in code.
    """

    def __init__(
        self, client: SupportsChatGetResponse[Any], *, review: Literal["all", "none"] = "all", instructions: str = ""
    ) -> None:
        if not callable(getattr(client, "get_response", None)):
            raise TypeError(f"client must be a chat client, such as OpenAIChatClient, not {type(client).__name__}")
        checks.one_of("review", review, ("all", "none"))
        self._client, self._review = client, review
        self._instructions = checks.string("instructions", instructions).strip()

    async def extract(self, batch: Batch) -> Extraction:
        known = _aliased(batch.known)
        return await ask_for_json(
            self._client,
            prompt.messages(batch, known, self._instructions),
            name="extraction",
            schema=_LABELLED_SCHEMA if batch.tags or batch.keys else _SCHEMA,
            read=lambda answer: _extraction(answer, batch, known),
        )

    async def review(self, doubts: Sequence[Doubt]) -> Sequence[bool]:
        """Return a verdict for each doubt."""
        if self._review == "none" or not doubts:
            return [True] * len(doubts)
        return await ask_for_json(
            self._client,
            review_prompt.messages(doubts, self._instructions),
            name="review",
            schema=_REVIEW_SCHEMA,
            read=lambda answer: _verdicts(answer, len(doubts)),
        )

    async def restatements(self, memory: Memory, sentences: Sequence[Turn]) -> Sequence[bool]:
        """Return whether each sentence gives away `memory`, which is being deleted."""

        def read(answer: dict[str, Any]) -> list[bool]:
            named, numbers = set(RestatementAnswer.model_validate(answer).delete), range(1, len(sentences) + 1)
            if not named.issubset(numbers):
                raise ValueError("the answer names a sentence that it was not shown")
            return [number in named for number in numbers]

        request, schema = restatement_prompt.messages(memory, sentences), schema_of(RestatementAnswer)
        return (
            await ask_for_json(self._client, request, name="restatements", schema=schema, read=read)
            if sentences
            else []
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


def _extraction(data: dict[str, Any], batch: Batch, known: Mapping[str, Memory]) -> Extraction:
    answer = ExtractionAnswer.model_validate(data)
    if data["memories"] and not answer.memories:
        raise ValueError("no memory in the answer has the required shape")
    if batch.tags and any("tags" not in memory.model_fields_set for memory in answer.memories):
        raise ValueError("a memory was not classified")  # it would pass for one that has no tag
    ids = {name: memory.id for alias, memory in known.items() for name in (alias, fold(memory.text))}
    proposals = []
    for memory in answer.memories:
        proposals.append(_proposal(memory, batch, ids))
        ids.setdefault(fold(memory.text), memory.text)
    retractions = [Retraction(id, quote=asked.quote) for asked in answer.retractions if (id := ids.get(fold(asked.id)))]
    opened = {subject.name: subject.words for subject in answer.new_subjects}
    summary = answer.summary if len(answer.summary) <= _SUMMARY_CHARACTERS else ""
    return Extraction(proposals, summary, retractions, tagged=True, subjects=opened)


def _proposal(memory: ProposedMemory, batch: Batch, ids: Mapping[str, str]) -> Proposal:
    """`ids` gives the memory behind each name that the model may use."""
    return Proposal(
        **memory.model_dump(include={"text", "quote", "source", "kind", "essential", "risky"}),
        confidence=memory.confidence / 100 if memory.confidence > 10 else memory.confidence,  # some give a percentage
        valid_until=_valid_until(memory.valid_until, batch),
        replaces=tuple(dict.fromkeys(ids[name] for name in map(fold, memory.replaces) if name in ids)),
        subjects=tuple(memory.subjects),
        core=memory.core if "core" in memory.model_fields_set else None,
        tags=tuple(memory.tags),
        key=memory.key or None,
    )


def _verdicts(data: dict[str, Any], count: int) -> list[bool]:
    verdicts = sorted({(verdict.id, verdict.keep) for verdict in ReviewAnswer.model_validate(data).verdicts})
    if [number for number, _ in verdicts] != list(range(1, count + 1)):
        raise ValueError("the answer does not have one verdict for each claim")
    return [keep for _, keep in verdicts]


def _valid_until(value: str | None, batch: Batch) -> datetime | None:
    """The end of the day that `value` names, unless that day was over before the batch began."""
    began = next((turn.at for turn in batch.turns if turn.at), None)
    with suppress(ValueError, OverflowError):
        day = date.fromisoformat(str(value)[:10])
        if not began or day >= began.date():
            return datetime.combine(day + timedelta(days=1), time(), began.tzinfo if began else UTC)
    return None
