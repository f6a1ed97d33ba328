"""Checks an extractor's proposals against what was said, and against the guards. Nothing here does I/O."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import get_args

from .._util.checks import MAX_MEMORY
from ..extractors.statements import is_supposed, own_words
from ..guards.apply import dangerous_spans, masked
from ..models import Doubt, Kind, Proposal, Retraction, Role
from ..policy import Policy
from ..storage.records import MemoryRecord, expiry, new_id
from ..text.dates.reading import mentions_time, pin_dates, without_dates
from ..text.dates.validity import ends_at
from ..text.framing import CLOSING, OPENING
from ..text.grounding import GUESS, are_unrelated, objection, share_a_word
from ..text.index.signatures import TextSignature
from ..text.index.statements import repeats
from ..text.index.terms import terms
from ..text.sentences import overlaps
from .evidence import Evidence, Utterance


class Refusal(Exception):
    """A rule that no review can lift refuses a proposal. The message says which, and quotes nothing."""


@dataclass(frozen=True, slots=True)
class Draft:
    """An admitted proposal, not yet compared with what is known.

    Attributes:
        proposed: The text as the extractor wrote it, by which a later proposal may name this one.
        temporary: It is true only for a while, and so replaces only what `replaces` names.
    """

    memory: MemoryRecord
    proposed: str = ""
    temporary: bool = False
    replaces: Sequence[str] = ()
    evidence: Sequence[Evidence] = field(default=(), repr=False)


@dataclass(frozen=True, slots=True)
class Candidate:
    """A proposal that has passed the rules that no review can lift.

    Attributes:
        doubt: Its `reason` is empty if the word rules agree with the proposal.
        as_made: What is kept if a review confirms it.
        cautious: What is kept if a review gives no verdict. None refuses it.
        unreviewed: What is kept if the extractor has no review. Its word on what it replaces then stands.
    """

    doubt: Doubt
    as_made: Draft
    cautious: Draft | None
    unreviewed: Draft | None


def usual_expiry(memory: MemoryRecord, policy: Policy) -> datetime | None:
    """When `memory` ends if only the policy limits it."""
    return expiry(memory.at, policy.fact_ttl if memory.is_lasting else policy.episodic_ttl)


def judge(
    memory: MemoryRecord,
    policy: Policy,
    *,
    said: str = "",
    local_time: datetime | None = None,
    valid_until: datetime | None = None,
    risky: bool = False,
    as_made: bool = False,
) -> Draft:
    """Apply the guards to a would-be memory. `said` is the speaker's own words, if `memory.text` is someone else's.

    With `as_made`, the word rules neither give it an end nor reword it.
    """
    said, at = said or memory.text, local_time or memory.at
    usual = usual_expiry(memory, policy)
    ends = [*([] if as_made else _ends(memory.text, said, at)), *filter(None, [valid_until])]
    if ends and usual:  # it may outlast the policy's lifetime only as far as the speaker's own words say
        ends.append(max(usual, ends_at(said, at) or usual))
    if risky or dangerous_spans(memory.text, policy) or dangerous_spans(said, policy):
        memory = memory.replace(status="quarantined")
    if ends:
        # The speaker's own words are safer, as a paraphrase may have dropped the time limit.
        text = memory.text if as_made else said
        memory = memory.replace(kind="episodic", text=text, expires_at=min(ends).astimezone(UTC))
    else:
        memory = memory.replace(expires_at=usual)
    text = pin_dates(memory.text, at) if memory.kind != "procedural" else memory.text
    return Draft(memory.replace(text=text[:MAX_MEMORY]), temporary=bool(ends))


class Admission:
    """Admits proposals against one batch.

    Args:
        before: The turns that led to the batch.
        known: The user's memories that bear on it, of any status.
        classified: The proposals come from an extractor that was shown the policy's tags, and can judge them.
    """

    def __init__(
        self,
        utterances: Sequence[Utterance],
        policy: Policy,
        *,
        before: Sequence[Utterance] = (),
        known: Sequence[MemoryRecord] = (),
        classified: bool = False,
    ):
        self._offered_tags = tuple(policy.tags) if classified and policy.tags else None
        self._policy, self._known = policy, known
        self._named = {memory.id: memory for memory in known}  # and each proposal so far, by its text
        self._credited: set[tuple[str, str | None]] = set()  # the text and the speaker of each proposal so far
        turns = [*before, *utterances]
        self._said = [(each, earlier) for earlier, each in pairwise([None, *turns]) if each][len(before) :]
        # Where a claim may take a name or a number from.
        self._replies = "\n".join(each.text for each in turns if each.first.role != "user")
        self._context = "\n".join(
            [*(m.text for m in known if m.status == "active"), *(u.text for u in turns if u.first.role == "user")]
        )

    def admit(self, proposal: Proposal) -> Draft | None:
        """Turn `proposal` into a draft by the word rules alone. Returns None if they refuse it."""
        try:
            return self.examine(proposal).unreviewed
        except Refusal:
            return None

    def examine(self, proposal: Proposal) -> Candidate:
        """Work out what may become of `proposal`, or raise `Refusal`."""
        proposal, name = self._checked(proposal), proposal.text
        evidence, unsupported = self._evidence(proposal)
        last, memory = evidence[-1], _memory(proposal, evidence).replace(offered_tags=self._offered_tags)
        said, at = last.words_with_time_limit, last.utterance.local_time
        risky = bool(proposal.risky) or any(each.is_held for each in evidence)

        def draft(*, as_made: bool) -> Draft:
            until = proposal.valid_until
            made = judge(
                memory, self._policy, said=said, local_time=at, valid_until=until, risky=risky, as_made=as_made
            )
            if made.temporary:  # a week in Osaka is not the value of "home"
                made = replace(made, memory=made.memory.replace(key=None))
            return _narrowed(replace(made, proposed=name, evidence=evidence), self._policy)

        replaced = {key: self._named[key] for key in proposal.replaces if key in self._named}
        replaced = {key: old for key, old in replaced.items() if memory.source == "user" or old.source != "user"}
        as_made = ruled = replace(draft(as_made=True), replaces=list(replaced))
        if untimely := _doubt_about_time(proposal, said, at):
            ruled = draft(as_made=False)
        barred = {key: reason for key, old in replaced.items() if (reason := _bar_to_replacing(as_made, old))}
        unlikely = {key for key, old in replaced.items() if are_unrelated(f"{memory.text}\n{proposal.quote}", old.text)}
        reasons = [
            unsupported or _suspicion(proposal, last),
            untimely,
            *barred.values(),
            "what it replaces seems unrelated" if unlikely else "",
        ]
        allowed = [key for key in ruled.replaces if key not in barred]
        self._named[name] = as_made.memory
        return Candidate(
            Doubt(
                proposal,
                "; ".join(dict.fromkeys(filter(None, reasons))),
                [each.turn() for each in (last.before, last.utterance) if each],
                [old.for_extractor() for old in replaced.values()],
            ),
            as_made,
            None if unsupported else replace(ruled, replaces=[key for key in allowed if key not in unlikely]),
            None if unsupported else replace(ruled, replaces=allowed),
        )

    def request(self, retraction: Retraction) -> Evidence:
        """Find the user's request that `retraction` quotes, or raise `Refusal`."""
        if not (isinstance(retraction, Retraction) and _are_strings(retraction.memory_id, retraction.quote)):
            raise Refusal("it is malformed")
        if not (old := self._named.get(retraction.memory_id)):
            raise Refusal("it names no known memory")
        if old.is_app_key:
            raise Refusal("the app has set its key")
        request = self._quoting("", masked(retraction.quote, self._policy), "user")[-1]
        if request.is_pasted and own_words(request.quote) == [request.quote]:  # a request may itself quote something
            raise Refusal("its quote seems to be pasted text")
        if _is_anothers(old, request.utterance.first.author):
            raise Refusal("its memory was said by someone else")
        return request

    def unclaimed(self, drafts: Sequence[Draft]) -> Iterator[Draft]:
        """Yield a quarantined memory for each screened span that no draft quotes, so that a person can review it."""
        for utterance in (each for each, _ in self._said if each.first.role == "user"):
            taken = [span for d in drafts for each in d.evidence if each.utterance is utterance for span in each.spans]
            for held in utterance.held:
                if not any(overlaps(held, span) for span in taken):
                    evidence = Evidence(utterance, [held], utterance.text[slice(*held)])
                    memory = _memory(Proposal(evidence.quote, quote=evidence.quote, kind="procedural"), [evidence])
                    yield Draft(judge(memory, self._policy, risky=True).memory, evidence=[evidence])

    def _checked(self, proposal: Proposal) -> Proposal:
        """Return `proposal` masked, with each field in range and within what its source may do."""
        if not _well_formed(proposal):
            raise Refusal("it is malformed")
        if not 0 < len(text := masked(proposal.text, self._policy).strip()) <= MAX_MEMORY:
            raise Refusal("it is empty or too long")
        kind = proposal.kind if proposal.kind in get_args(Kind) else "unclassified"
        names = [proposal.replaces] if isinstance(proposal.replaces, str) else proposal.replaces or ()
        until = proposal.valid_until
        may_fill_key = proposal.source == "user" and proposal.confidence >= self._policy.min_confidence
        key = next((each for each in self._policy.keys if each == proposal.key and may_fill_key), None)
        if key and any(old.key == key and old.is_app_key and old.status == "active" for old in self._known):
            raise Refusal("the app has set its key")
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
        )

    def _quoting(self, claim: str, quote: str, source: str) -> list[Evidence]:
        """Find the turns of `source` that hold `quote`, oldest first. Raises `Refusal` if there are none."""
        found = [e for said in self._said if said[0].first.role == source and (e := Evidence.find(claim, quote, *said))]
        if not found:
            raise Refusal(f"its quote is in no turn of the {source}")
        return found

    def _evidence(self, proposal: Proposal) -> tuple[list[Evidence], str]:
        """Find the turn that supports `proposal` best and any other that says the same, and any objection to them."""
        found = self._quoting(proposal.text, proposal.quote, proposal.source)
        objections = [self._objection(proposal, each) for each in found]
        found = [each for each, reason in zip(found, objections, strict=True) if not reason] or found
        wanted = set(terms(proposal.text))

        def fit(each: Evidence) -> tuple[int, int, bool]:
            # If two speakers say the same words, a second proposal of them is the second speaker's.
            is_new = (proposal.text, each.utterance.first.author) not in self._credited
            return len(wanted & set(terms(each.words))), -len(each.words), is_new

        best = max(found, key=fit)
        author = best.utterance.first.author
        self._credited.add((proposal.text, author))
        same = [e for e in found if e is best or (e.utterance.first.author == author and repeats(e.words, best.words))]
        return same, objections[-1] if all(objections) else ""

    def _objection(self, proposal: Proposal, evidence: Evidence) -> str:
        claim, words = proposal.text, evidence.words
        day = evidence.utterance.local_time  # a claim may be dated with the day on which it was said
        date = f"{day.day} {day:%B} {day.year}, {day.month}" if str(day.year) in claim else ""
        context = f"{self._context}\n{date}\n{evidence.utterance.first.author or ''}"
        if proposal.source == "user":
            return objection(claim, words, question=evidence.question, context=context)
        earlier = evidence.utterance.text[: evidence.spans[0][0] + 1]
        if earlier.rfind(OPENING[:8]) > earlier.rfind(CLOSING):
            raise Refusal("it is text that was recalled")
        for old in (old for old in self._known if old.source == "user" or old.status != "active"):
            if repeats(old.text, claim):
                raise Refusal("it is text that was recalled")
            if TextSignature.of(old.text).spans(evidence.quote, "copy"):
                return "it seems only to repeat what was recalled"
        if proposal.source == "assistant" and GUESS.search(words):
            return "it seems to be the assistant's guess about the user"
        return objection(claim, words, context=f"{context}\n{self._replies}")


def _suspicion(proposal: Proposal, evidence: Evidence) -> str:
    """A reason to ask for a review that is too weak to refuse a proposal without one."""
    if proposal.source != "user" or proposal.text.rstrip(".。") in evidence.words:
        return ""
    if evidence.is_pasted:
        return "its quote seems to be pasted text"
    if is_supposed(evidence.words) and not is_supposed(proposal.text):
        return "its quote seems to be a wish or a supposition"
    is_spaced = max(proposal.text) < "\u3000"  # in other scripts, a word with another ending looks like another word
    if is_spaced and not share_a_word(proposal.text, f"{evidence.question}\n{evidence.words}"):
        return "it shares no word with its quote"
    return ""


def _ends(text: str, said: str, at: datetime) -> list[datetime]:
    """When the word rules take a claim, and the words that it rests on, to stop being true."""
    spoken, written = ends_at(said, at), ends_at(text, at)
    # "On 3 March, chose PostgreSQL" is only dated with the day on which it was said.
    only_dated = written and not spoken and written - at <= timedelta(days=1) and not mentions_time(without_dates(text))
    return [end for end in (spoken, None if only_dated else written) if end]


def _doubt_about_time(proposal: Proposal, said: str, at: datetime) -> str:
    end = min(_ends(proposal.text, said, at), default=None)
    if not proposal.valid_until:
        return "it seems to be true only for a while, but has no end" if end else ""
    if end and end + timedelta(days=1) < proposal.valid_until:
        return "it seems to end sooner than it says"
    return "its text leaves out the time limit" if end and not mentions_time(proposal.text) else ""


def _bar_to_replacing(draft: Draft, old: MemoryRecord) -> str:
    new = draft.memory
    if draft.temporary and old.is_lasting:
        return "it is temporary, and what it replaces is lasting"
    return "what it replaces was said by someone else" if _is_anothers(old, new.author) else ""


def _is_anothers(memory: MemoryRecord, author: str | None) -> bool:
    return memory.source == "user" and bool(memory.author and author) and memory.author != author


def _narrowed(draft: Draft, policy: Policy) -> Draft:
    """Narrow the evidence of a lasting memory. What is dangerous, temporary or unsure keeps its whole clause."""
    memory = draft.memory
    if memory.status != "active" or draft.temporary or memory.confidence < policy.min_confidence:
        return draft
    evidence = [each.narrowed(memory.text) for each in draft.evidence]
    return replace(draft, memory=memory.replace(quote=evidence[-1].quote[:MAX_MEMORY]), evidence=evidence)


def _memory(proposal: Proposal, evidence: Sequence[Evidence]) -> MemoryRecord:
    last = evidence[-1].utterance.first
    sources = tuple(each.utterance.first.turn for each in evidence)
    return MemoryRecord(
        id=new_id("m"),
        text=proposal.text,
        quote=evidence[-1].quote[:MAX_MEMORY],
        kind=proposal.kind,
        confidence=proposal.confidence,
        essential=proposal.essential,
        tags=tuple(dict.fromkeys((*proposal.tags, *(tag for each in evidence for tag in each.utterance.first.tags)))),
        key=proposal.key,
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
        and (proposal.valid_until is None or 1 < proposal.valid_until.year < 9999)
        and isinstance(proposal.replaces, str | list | tuple | set | frozenset | None)
        and isinstance(proposal.tags, str | list | tuple | set | frozenset | None)
    )
