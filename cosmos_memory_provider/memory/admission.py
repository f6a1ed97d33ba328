"""Checks an extractor's proposals against the user's words and the guards. Nothing here does I/O."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone
from itertools import groupby
from typing import get_args

from .._util.checks import MAX_MEMORY
from ..guards.apply import dangerous_spans, masked
from ..models import Kind, Proposal, Turn
from ..policy import Policy
from ..storage.records import MemoryRecord, TurnPart, expiry, new_id
from ..text.dates.reading import pin_dates
from ..text.dates.validity import ends_at, with_its_span
from ..text.grounding import carrying, find_quote, supported
from ..text.index.statements import repeats
from ..text.index.terms import terms
from ..text.sentences import Span, overlaps


@dataclass(frozen=True, slots=True)
class Utterance:
    """The parts of one turn, read as one text."""

    parts: Sequence[TurnPart]

    @classmethod
    def all_in(cls, parts: Sequence[TurnPart]) -> list["Utterance"]:
        return [cls(list(parts)) for _, parts in groupby(parts, lambda part: part.turn)]

    @property
    def first(self) -> TurnPart:
        return self.parts[0]

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts)

    @property
    def held(self) -> list[Span]:
        """What the screen held back when the turn was recorded."""
        return [(at + m.start, at + m.end) for at, part in self._offsets() for m in part.marks if m.memory is None]

    @property
    def local_time(self) -> datetime:
        return self.first.at.astimezone(timezone(timedelta(minutes=self.first.utc_offset)))

    def turn(self) -> Turn:
        return Turn(self.first.role, self.text, at=self.local_time, author=self.first.author, id=self.first.turn)

    def locate(self, span: Span) -> Iterator[tuple[str, Span]]:
        """Split `span` into spans of the parts, each with its part's id."""
        for at, part in self._offsets():
            if overlaps(span, (at, at + len(part.text))):
                yield part.id, (max(span[0] - at, 0), min(span[1] - at, len(part.text)))

    def _offsets(self) -> Iterator[tuple[int, TurnPart]]:
        at = 0
        for part in self.parts:
            yield at, part
            at += len(part.text)


@dataclass(frozen=True, slots=True)
class Evidence:
    """The clauses of one user turn that a proposal rests on."""

    utterance: Utterance
    spans: list[Span]
    quote: str
    question: str = ""

    @property
    def words_with_time_limit(self) -> str:
        """Its words, with any beside them that limit them in time, as "until Friday" does."""
        return with_its_span(self.utterance.text, self.spans, self.question, self.utterance.local_time) or self.words

    @property
    def words(self) -> str:
        return " ".join(self.utterance.text[start:end] for start, end in self.spans)

    @property
    def is_held(self) -> bool:
        return any(overlaps(span, held) for span in self.spans for held in self.utterance.held)


@dataclass(frozen=True, slots=True)
class Draft:
    """An admitted proposal, not yet compared with what is known.

    Attributes:
        proposed: The text as the extractor wrote it, by which a later proposal may name this one.
        temporary: It is true only for a while, and so replaces nothing.
    """

    memory: MemoryRecord
    proposed: str = ""
    temporary: bool = False
    replaces: Sequence[str] = ()
    evidence: Sequence[Evidence] = field(default=(), repr=False)


def judge(
    memory: MemoryRecord,
    policy: Policy,
    *,
    said: str = "",
    local_time: datetime | None = None,
    valid_until: datetime | None = None,
    risky: bool = False,
) -> Draft:
    """Apply the guards to a would-be memory. `said` is the user's own words, if `memory.text` is someone else's."""
    said, at = said or memory.text, local_time or memory.at
    usual = expiry(memory.at, policy.fact_ttl if memory.kind in ("fact", "procedural") else policy.episodic_ttl)
    ends = [end for end in (ends_at(said, at), ends_at(memory.text, at)) if end]
    if valid_until:  # it is only the extractor's word, so it may shorten a memory's life and never lengthen it
        ends += [valid_until] if ends else [valid_until, usual or valid_until]
    if risky or dangerous_spans(memory.text, policy) or dangerous_spans(said, policy):
        memory = memory.replace(status="quarantined")
    if ends:
        # Keep the user's own words, as a paraphrase may have dropped the time limit.
        memory = memory.replace(kind="episodic", text=said, expires_at=min(ends).astimezone(UTC))
    else:
        memory = memory.replace(expires_at=usual)
    text = pin_dates(memory.text, at) if memory.kind != "procedural" else memory.text
    return Draft(memory.replace(text=text[:MAX_MEMORY]), temporary=bool(ends))


class Admission:
    """Admits proposals against one batch.

    Args:
        question: What the assistant said just before the batch.
        context: Other things that the user is known to have said, from which a name may be taken.
    """

    def __init__(self, utterances: Sequence[Utterance], policy: Policy, *, question: str = "", context: str = ""):
        self._policy = policy
        self._asked: list[tuple[Utterance, str]] = []
        for utterance in utterances:
            if utterance.first.role == "user":
                self._asked.append((utterance, question))
            question = utterance.text if utterance.first.role == "assistant" else ""
        self._context = "\n".join([context, *(utterance.text for utterance, _ in self._asked)])

    def admit(self, proposal: Proposal) -> Draft | None:
        """Turn `proposal` into a draft. Returns None if the user did not say it, or if it is malformed."""
        if not _well_formed(proposal):
            return None
        text = masked(proposal.text, self._policy).strip()
        evidence = self._evidence(text, masked(proposal.quote, self._policy)) if 0 < len(text) <= MAX_MEMORY else []
        if not evidence:
            return None
        until = proposal.valid_until
        draft = judge(
            _memory(text, evidence).replace(
                kind=proposal.kind if proposal.kind in get_args(Kind) else "unclassified",
                confidence=float(min(max(proposal.confidence, 0), 1)),
            ),
            self._policy,
            said=evidence[-1].words_with_time_limit,
            local_time=evidence[-1].utterance.local_time,
            valid_until=until.replace(tzinfo=until.tzinfo or UTC) if until else None,
            risky=bool(proposal.risky) or any(each.is_held for each in evidence),
        )
        replaces = [proposal.replaces] if isinstance(proposal.replaces, str) else proposal.replaces or ()
        return Draft(
            draft.memory, proposal.text, draft.temporary, [r for r in replaces if isinstance(r, str)], evidence
        )

    def unclaimed(self, drafts: Sequence[Draft]) -> Iterator[Draft]:
        """Yield a quarantined memory for each screened span that no draft quotes, so that a person can review it."""
        for utterance, _ in self._asked:
            taken = [span for d in drafts for each in d.evidence if each.utterance is utterance for span in each.spans]
            for held in utterance.held:
                if not any(overlaps(held, span) for span in taken):
                    evidence = Evidence(utterance, [held], utterance.text[slice(*held)])
                    memory = _memory(evidence.quote, [evidence]).replace(kind="procedural")
                    yield Draft(judge(memory, self._policy, risky=True).memory, evidence=[evidence])

    def _evidence(self, claim: str, quote: str) -> list[Evidence]:
        """Find the turn that supports `claim` best, and any other that says the same, oldest first."""
        found = []
        for utterance, question in self._asked:
            text = utterance.text
            if (span := find_quote(quote, text)) and (spans := carrying(claim, text, span)):
                quoted = text[max(span[0], spans[0][0]) : min(span[1], spans[-1][1])]
                evidence = Evidence(utterance, spans, quoted, question)
                if supported(claim, evidence.words, question=question, context=self._context):
                    found.append(evidence)
        if len(found) < 2:
            return found
        wanted = set(terms(claim))
        best = max(found, key=lambda each: (len(wanted & set(terms(each.words))), -len(each.words)))
        return [each for each in found if each is best or repeats(each.words, best.words)]


def _memory(text: str, evidence: Sequence[Evidence]) -> MemoryRecord:
    last = evidence[-1].utterance.first
    sources = tuple(each.utterance.first.turn for each in evidence)
    return MemoryRecord(
        id=new_id("m"),
        text=text,
        quote=evidence[-1].quote[:MAX_MEMORY],
        at=last.at,
        tick=last.tick,
        thread_ids=(last.thread_id,),
        sources=sources,
        mentions=len(sources),
    )


def _well_formed(proposal: object) -> bool:
    return (
        isinstance(proposal, Proposal)
        and isinstance(proposal.text, str)
        and isinstance(proposal.quote, str)
        and isinstance(proposal.confidence, int | float)
        and not (isinstance(proposal.confidence, float) and math.isnan(proposal.confidence))
        and isinstance(proposal.valid_until, datetime | None)
        and (proposal.valid_until is None or 1 < proposal.valid_until.year < 9999)
        and isinstance(proposal.replaces, str | list | tuple | set | frozenset | None)
    )
