"""The checks on a proposal that code can make, and that no review can lift. Nothing here does I/O.

They cover the quote, the speaker's rights, keys, tags, masking, the screen and retention. What a proposal means is for
the extractor's review to judge.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import reduce
from itertools import pairwise
from typing import get_args

from .._util.checks import MAX_MEMORY
from ..guards.apply import dangerous_spans, masked
from ..models import Doubt, Kind, Proposal, Retraction, Role
from ..policy import Policy
from ..storage.records import ALWAYS, MemoryRecord, expiry, new_id
from ..text.framing import CLOSING, OPENING
from ..text.index.terms import terms
from ..text.quotes import wording
from ..text.sentences import overlaps
from .evidence import Evidence, Utterance
from .filing import MOST_SUBJECTS, safe_names

_TELLING_QUOTE = 32  # bytes. A few words out of their sentence, which was screened whole, may read as anything


class Inadmissible(Exception):
    """A check refuses a proposal. The message says which, and quotes nothing."""


@dataclass(frozen=True, slots=True)
class Draft:
    """A would-be memory, not yet compared with what is known. It `replaces` known memories or earlier drafts, by id."""

    memory: MemoryRecord
    replaces: Sequence[str] = ()
    evidence: Sequence[Evidence] = field(default=(), repr=False)


@dataclass(frozen=True, slots=True)
class Withdrawal:
    """An admitted retraction: the id of a known memory or of a draft, and the user's request."""

    memory_id: str
    request: Evidence


def usual_expiry(memory: MemoryRecord, policy: Policy) -> datetime | None:
    """When the policy removes `memory`. An episode's time counts from its end, but never outlasts a fact's."""
    as_a_fact = expiry(memory.at, policy.fact_ttl)
    if not memory.is_episode:
        return as_a_fact
    if memory.valid_until is None:
        return expiry(memory.at, policy.episodic_ttl)
    return min(filter(None, [expiry(max(memory.at, memory.valid_until), policy.episodic_ttl), as_a_fact]), default=None)


def dated(memory: MemoryRecord, at: datetime, policy: Policy) -> MemoryRecord:
    """`memory` as if it were said `at`. The policy's lifetime counts from then."""
    moved = memory.replace(at=at)
    return moved.replace(expires_at=memory.own_expiry or usual_expiry(moved, policy))


def guarded(memory: MemoryRecord, policy: Policy, *, risky: bool = False) -> MemoryRecord:
    """Screen a would-be memory, and give it its expiry."""
    is_held = risky or dangerous_spans(memory.text, policy)
    return memory.replace(status="quarantined" if is_held else memory.status, expires_at=usual_expiry(memory, policy))


class Admission:
    """Admits proposals against one batch.

    Args:
        before: The turns that led to the batch.
        known: The user's memories that bear on it, of any status.
        tagged: The proposals were checked against the policy's tags.
    """

    def __init__(
        self,
        utterances: Sequence[Utterance],
        policy: Policy,
        *,
        before: Sequence[Utterance] = (),
        known: Sequence[MemoryRecord] = (),
        tagged: bool = False,
    ):
        self._policy, self._offered_tags = policy, tuple(policy.tags) if tagged and policy.tags else None
        turns = [*before, *utterances]
        self._said = [(said, earlier) for earlier, said in pairwise([None, *turns]) if said][len(before) :]
        self._known = {memory.id: memory for memory in known}
        self._proposed: dict[str, list[MemoryRecord]] = {}  # each proposal so far, by its text
        said_at = max((said.first.at for said in utterances), default=ALWAYS)
        self._app_keys = {old.key for old in known if old.is_app_key and old.status_at(said_at) == "active"}
        self._recalled = {wording(old.text) for old in known if old.source == "user" or old.status != "active"}

    def admit(self, proposal: Proposal) -> tuple[Draft, Doubt]:
        """Return what `proposal` would store and what its review is shown, or raise `Inadmissible`."""
        proposal, name = self._checked(proposal), proposal.text
        evidence = self._evidence(proposal, speakers=[memory.author for memory in self._proposed.get(name, ())])
        risky = proposal.risky or any(said.is_held for said in evidence)
        quote = evidence[-1].quote
        if len(quote.encode()) >= _TELLING_QUOTE:
            risky = risky or bool(dangerous_spans(quote, self._policy, is_reply=proposal.source == "assistant"))
        memory = _memory(proposal, evidence).replace(offered_tags=self._offered_tags)
        memory = guarded(memory, self._policy, risky=risky)
        named = list(filter(None, (self._named(old, memory.author) for old in proposal.replaces)))
        memory = reduce(MemoryRecord.as_update_of, named, memory)
        replaced = [old.for_extractor(memory.at) for old in named if _may_replace(memory, old)]
        self._proposed.setdefault(name, []).append(memory)
        # What is dangerous, temporary or unsure keeps its whole clause, so that none of it outlives the memory.
        if memory.status == "active" and not proposal.valid_until and memory.confidence >= self._policy.min_confidence:
            evidence = [said.narrowed(memory.text) for said in evidence]
            memory = memory.replace(quote=evidence[-1].quote[:MAX_MEMORY])
        doubt = Doubt(proposal, "replaces" if replaced else "adds", evidence[-1].turns, replaced)
        return Draft(memory, [old.id for old in replaced], evidence), doubt

    def admit_retraction(self, retraction: Retraction) -> tuple[Withdrawal, Doubt]:
        """As `admit`, for the user's request to take a memory back."""
        if not (isinstance(retraction, Retraction) and _are_strings(retraction.memory_id, retraction.quote)):
            raise Inadmissible("it is malformed")
        request = self._quoting("", masked(retraction.quote, self._policy), "user")[-1]
        if not (old := self._named(retraction.memory_id, author := request.utterance.first.author)):
            raise Inadmissible("it names no known memory")
        if old.is_app_key:
            raise Inadmissible("the app has set its key")
        if request.is_set_off:
            raise Inadmissible("its quote is marked as someone else's text")
        if _is_anothers(old, author):
            raise Inadmissible("its memory was said by someone else")
        doubt = Doubt(
            Proposal(request.quote, quote=request.quote), "retracts", request.turns, [old.for_extractor(old.at)]
        )
        return Withdrawal(old.id, request), doubt

    def unclaimed(self, drafts: Sequence[Draft]) -> Iterator[Draft]:
        """Yield a quarantined memory for each screened span that no draft quotes, so that a person can review it."""
        quoted = [said for draft in drafts for said in draft.evidence if said.is_held]
        for utterance in (said for said, _ in self._said if said.first.role == "user"):
            taken = [span for said in quoted if said.utterance is utterance for span in said.spans]
            for held in utterance.held:
                if not any(overlaps(held, span) for span in taken):
                    evidence = Evidence(utterance, [held], utterance.text[slice(*held)])
                    memory = _memory(Proposal(evidence.quote, quote=evidence.quote, kind="procedural"), [evidence])
                    memory = memory.replace(text=memory.text[:MAX_MEMORY])
                    yield Draft(guarded(memory, self._policy, risky=True), evidence=[evidence])

    def _named(self, name: str, author: str | None) -> MemoryRecord | None:
        """The known memory with this id, or the latest proposal with this text, and `author`'s if there is one."""
        proposed = reversed(self._proposed.get(name, ()))
        return self._known.get(name) or max(proposed, key=lambda memory: memory.author == author, default=None)

    def _checked(self, proposal: Proposal) -> Proposal:
        """Return `proposal` masked, with each field in range and within what its source may do."""
        if not _well_formed(proposal):
            raise Inadmissible("it is malformed")
        if not 0 < len(text := masked(proposal.text, self._policy).strip()) <= MAX_MEMORY:
            raise Inadmissible("it is empty or too long")
        kind = proposal.kind if proposal.kind in get_args(Kind) else "unclassified"
        names = [proposal.replaces] if isinstance(proposal.replaces, str) else proposal.replaces or ()
        until = proposal.valid_until
        lasts = kind in ("fact", "procedural") and not until  # a week in Osaka is not the value of "home"
        may_fill_key = lasts and proposal.source == "user" and proposal.confidence >= self._policy.min_confidence
        key = next((key for key in self._policy.keys if key == proposal.key and may_fill_key), None)
        if key in self._app_keys:
            raise Inadmissible("the app has set its key")
        tags = [proposal.tags] if isinstance(proposal.tags, str) else proposal.tags or ()
        named = {str(tag).strip().casefold() for tag in tags}
        return replace(
            proposal,
            text=text,
            quote=masked(proposal.quote, self._policy),
            kind="fact" if kind == "procedural" and proposal.source != "user" else kind,
            confidence=float(min(max(proposal.confidence, 0), 1)),
            valid_until=until.replace(tzinfo=until.tzinfo or UTC) if until else None,
            replaces=tuple(name for name in names if isinstance(name, str)),
            essential=bool(proposal.essential) and proposal.source == "user",
            tags=tuple(tag for tag in self._policy.tags if tag.casefold() in named),
            key=key,
            subjects=safe_names(proposal.subjects, self._policy, MOST_SUBJECTS),
            core=proposal.core if isinstance(proposal.core, bool) else None,
        )

    def _quoting(self, claim: str, quote: str, source: str) -> list[Evidence]:
        """Find the turns of `source` that hold `quote`, oldest first. Raises `Inadmissible` if there are none."""
        found = [e for said in self._said if said[0].first.role == source and (e := Evidence.find(claim, quote, *said))]
        if not found:
            raise Inadmissible(f"its quote is in no turn of the {source}")
        return found

    def _evidence(self, proposal: Proposal, speakers: Sequence[str | None]) -> list[Evidence]:
        """Find the turn that fits `proposal` best, and any other in which its speaker says the same.

        If two speakers say the same words, a second proposal of them is not from the `speakers` of the first.
        """
        found, wanted = self._quoting(proposal.text, proposal.quote, proposal.source), set(terms(proposal.text))

        def fit(said: Evidence) -> tuple[int, int, bool]:
            is_new = said.utterance.first.author not in speakers
            return len(wanted.intersection(terms(said.words))), -len(said.words), is_new

        best = max(found, key=fit)
        if proposal.source != "user":
            earlier = best.utterance.text[: best.spans[0][0] + 1]
            if earlier.rfind(OPENING[:8]) > earlier.rfind(CLOSING) or wording(proposal.text) in self._recalled:
                raise Inadmissible("it is text that was recalled")
        same = best.utterance.first.author, wording(best.words)
        return [said for said in found if (said.utterance.first.author, wording(said.words)) == same]


def _may_replace(new: MemoryRecord, old: MemoryRecord) -> bool:
    if _is_anothers(old, new.author) or (old.is_lasting and not new.is_lasting):
        return False
    return new.source == "user" or old.source != "user"


def _is_anothers(memory: MemoryRecord, author: str | None) -> bool:
    return memory.source == "user" and bool(memory.author and author) and memory.author != author


def _memory(proposal: Proposal, evidence: Sequence[Evidence]) -> MemoryRecord:
    last = evidence[-1].utterance.first
    sources = tuple(said.utterance.first.turn for said in evidence)
    return MemoryRecord(
        id=new_id("m"),
        text=proposal.text,
        quote=evidence[-1].quote[:MAX_MEMORY],
        kind=proposal.kind,
        confidence=proposal.confidence,
        essential=proposal.essential,
        tags=tuple(dict.fromkeys((*proposal.tags, *(tag for said in evidence for tag in said.utterance.first.tags)))),
        key=proposal.key,
        subjects=tuple(proposal.subjects),
        core=proposal.core,
        valid_until=proposal.valid_until and proposal.valid_until.astimezone(UTC),
        source=last.role,
        author=last.author,
        at=last.at,
        tick=last.tick,
        thread_ids=(last.thread_id,),
        sources=sources,
        mentions=len(sources),
    )


def _are_strings(*values: object) -> bool:
    return all(isinstance(value, str) for value in values)


def _well_formed(proposal: object) -> bool:
    return (
        isinstance(proposal, Proposal)
        and _are_strings(proposal.text, proposal.quote)
        and proposal.source in get_args(Role)
        and isinstance(proposal.confidence, int | float)
        and not (isinstance(proposal.confidence, float) and math.isnan(proposal.confidence))
        and isinstance(proposal.valid_until, datetime | None)
        and (proposal.valid_until is None or 1 < proposal.valid_until.year < 9990)
        and isinstance(proposal.replaces, str | list | tuple | set | frozenset | None)
        and isinstance(proposal.tags, str | list | tuple | set | frozenset | None)
    )
