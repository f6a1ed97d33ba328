"""Converts one user's preview documents into memories and turns. Nothing here does I/O."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from .._util.checks import MAX_MEMORY
from ..extractors.ends import valid_until
from ..guards.apply import masked
from ..memory.admission import Admission, Draft, Inadmissible, guarded
from ..memory.evidence import Evidence, Utterance
from ..memory.reconcile import Reconciler
from ..models import Kind, Proposal, Turn
from ..policy import Policy
from ..storage.records import MemoryRecord, new_id
from ..stores.protocol import digest
from ..text.index.terms import terms
from ..text.quotes import wording
from ..text.sentences import sentences, without
from ..text.signatures import Signature, Survivors, held
from .documents import Document

_KINDS: dict[str, Kind] = {"fact": "fact", "procedural": "procedural", "episodic": "episodic"}
_ROLES = ("user", "agent", "assistant")
_FROM_THE_USER = ("explicit_user_instruction", "observed_user_preference")
_RECENT_TURNS = 12
_ONE_SITTING = timedelta(hours=1)


@dataclass(slots=True)
class Statement:
    """One memory to import. The preview has a separate document for each thread in which it was said.

    Attributes:
        drafts: By `Document.key`, oldest first.
        retired_at: When something else superseded it, unless it was said again after that.
        successor: The `wording` of what superseded it, if that is imported too.
    """

    wording: str
    drafts: dict[str, Draft] = field(default_factory=dict)
    retired_at: datetime | None = None
    successor: str | None = None

    @property
    def first(self) -> MemoryRecord:
        return next(iter(self.drafts.values())).memory

    @property
    def retirement(self) -> str | None:
        """The receipt key of its supersession, which the preview may record between two imports."""
        return digest(*self.drafts, "retired")[:16] if self.retired_at else None

    def merged(self, *, without: Iterable[str] = ()) -> Draft | None:
        """Merge the drafts into one, except those whose keys are in `without`. Returns None if none is left."""
        drafts = [self.drafts[key] for key in self.drafts if key not in without]
        if not drafts:
            return None
        reconciler = Reconciler([], Policy(), now=max(draft.memory.at for draft in drafts))
        ids = [reconciler.add(draft) for draft in drafts]
        return replace(drafts[0], memory=reconciler.memories[ids[0]])


@dataclass(slots=True)
class Conversation:
    """One thread. `unlearned` has the role and time of each turn that the preview had yet to process.

    `tags` are those of the turns, by their time.
    """

    turns: list[Turn] = field(default_factory=list)
    unlearned: set[tuple[str, datetime]] = field(default_factory=set)
    tags: dict[datetime, tuple[str, ...]] = field(default_factory=dict)
    summary: Document | None = None
    utterances: Sequence[Utterance] = ()


def sort_out(rows: Iterable[Mapping[str, Any]], skipped: Counter[str]) -> list[Document]:
    """Return the documents that can be imported, oldest first. Count the rest in `skipped`, by reason."""
    documents = []
    for row in rows:
        try:
            document = Document.model_validate(row)
        except (ValueError, OverflowError):
            skipped["malformed"] += 1
            continue
        if document.type == "episode_cursor":  # the preview's own bookkeeping
            continue
        if reason := _reason_to_skip(document):
            skipped[reason] += 1
        else:
            documents.append(document)
    return sorted(documents, key=lambda document: (document.at, document.role != "user", document.written_at))


def _reason_to_skip(document: Document) -> str | None:
    reasons = {
        "user summaries (our profile is computed)": document.type == "user_summary",
        "of an unknown type": document.type not in (*_KINDS, "turn", "thread_summary"),
        "empty": not document.text,
        "system and tool turns": document.type == "turn" and document.role not in _ROLES,
        "facts that only the assistant said": document.type in _KINDS and document.is_the_assistants,
        "procedures that were not active": document.type == "procedural" and document.status != "active",
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


def conversations(documents: Sequence[Document]) -> dict[str, Conversation]:
    threads: dict[str, Conversation] = {}
    for document in documents:
        if document.type == "thread_summary":
            threads.setdefault(document.thread_id, Conversation()).summary = document
        elif document.type == "turn":
            thread = threads.setdefault(document.thread_id, Conversation())
            role: Any = "user" if document.role == "user" else "assistant"
            thread.turns.append(Turn(role, document.content, at=document.at, id=digest(document.id)))
            thread.tags[document.at] = (*thread.tags.get(document.at, ()), *document.own_tags)
            if not document.extracted_at:
                thread.unlearned.add((role, document.at))
    return threads


def statements(documents: Sequence[Document], threads: Mapping[str, Conversation], policy: Policy) -> list[Statement]:
    """Merge repeated facts, procedures and episodes, and work out supersessions. Ordered by first mention."""
    by_id = {document.id: document for document in documents if document.type in _KINDS}
    found: dict[str, Statement] = {}
    by_key: dict[str, Statement] = {}

    def add(document: Document, text: str) -> None:
        if text := masked(text, policy).strip()[:MAX_MEMORY]:
            draft = _draft(document, text, threads.get(document.thread_id), policy)
            said = wording(draft.memory.text)
            by_key[document.key] = found.setdefault(said, Statement(said))
            found[said].drafts[document.key] = draft

    for document in documents:
        if document.type in ("fact", "procedural"):
            add(document, document.text)
    _retire([document for document in documents if document.key in by_key], by_id, by_key)
    texts = [(s.retired_at, draft.memory.text) for s in found.values() for draft in s.drafts.values()]
    survivors = Survivors(text for retired_at, text in texts if not retired_at)
    stale = {term for retired_at, text in texts if retired_at for term in Signature.of(text, "", survivors).terms}
    for document in documents:
        if document.type == "episodic":  # a model's retelling, which may repeat what has since stopped being true
            text = document.text
            add(document, without(text, [span for span in sentences(text) if stale & held(text[slice(*span)])]))
    return sorted(found.values(), key=lambda statement: statement.first.order)


def _retire(documents: Sequence[Document], by_id: Mapping[str, Document], by_key: Mapping[str, Statement]) -> None:
    last_live = {by_key[document.key].wording: document.at for document in documents if not document.superseded_by}
    for document in documents:
        statement, winner = by_key[document.key], by_id.get(document.superseded_by or "")
        successor = by_key.get(winner.key) if winner else None
        if not document.superseded_by or successor is statement:
            continue
        when = max(document.at, winner.at if winner else document.superseded_at or document.written_at)
        if last_live.get(statement.wording, when) <= when and when >= (statement.retired_at or when):
            statement.retired_at, statement.successor = when, successor.wording if successor else None
    # The preview goes on injecting a procedure after the facts that it was made from have been superseded.
    for document in documents:
        sources = [by_id.get(str(id)) for id in document.source_fact_ids if document.type == "procedural"]
        ends = [by_key[source.key].retired_at if source and source.key in by_key else None for source in sources]
        if ends and all(ends) and len(by_key[document.key].drafts) == 1:
            by_key[document.key].retired_at = max(filter(None, ends))


def _draft(document: Document, text: str, thread: Conversation | None, policy: Policy) -> Draft:
    kind = _KINDS[document.type]
    stated = next((score for score in (document.confidence, document.utility_score) if score is not None), 1.0)
    confidence = 0.0 if math.isnan(stated) else min(max(stated, 0.0), 1.0)
    # The preview stores "next week" apart from the fact. Add it to the text, so that the memory expires.
    context = document.metadata.get("temporal_context")
    dated = masked(f"{text.rstrip('.。')} {context}.", policy)[:MAX_MEMORY] if isinstance(context, str) else text
    if not (end := valid_until(text, document.at)) and (end := valid_until(dated, document.at)):
        text = dated
    memory = MemoryRecord(
        id=new_id("m"),
        text=text,
        at=document.at,
        kind="episodic" if end and kind == "fact" else kind,
        valid_until=end,
        confidence=confidence,
        thread_ids=() if document.thread_id == "__procedural__" else (document.thread_id,),
        tags=document.own_tags,
        explicit=kind == "fact" and (document.prompt_id.startswith("manual") or document.confidence is None),
    )
    grounded = _grounded(memory, thread.utterances, policy) if thread and kind == "fact" else None
    if grounded:
        return replace(
            grounded, memory=grounded.memory.replace(at=memory.at, explicit=memory.explicit, tags=memory.tags)
        )
    # Quarantine a procedure that came from a document or from the model, and not from the user.
    risky = kind == "procedural" and document.source_kind not in _FROM_THE_USER
    memory = guarded(memory, policy, risky=risky)
    if thread and kind == "fact" and not memory.explicit:
        return Draft(memory, evidence=_last_exchange(memory.at, thread.utterances))
    if kind == "episodic" and document.expires_at:
        memory = memory.replace(expires_at=document.expires_at)
    return Draft(memory)


def _last_exchange(at: datetime, utterances: Sequence[Utterance]) -> list[Evidence]:
    """Return the last exchange before `at`, as the evidence for a fact that matches no sentence."""
    recent = [turn for turn in utterances if timedelta(0) <= at - turn.first.at < _ONE_SITTING]
    start = max((index for index, turn in enumerate(recent) if turn.first.role == "user"), default=len(recent))
    return [Evidence(turn, [(0, len(turn.text))], "") for turn in recent[start:]]


def _grounded(memory: MemoryRecord, utterances: Sequence[Utterance], policy: Policy) -> Draft | None:
    """Link `memory` to the user's sentence that it came from, if any, so that forgetting it removes both."""
    recent = [turn for turn in utterances if turn.first.at <= memory.at][-_RECENT_TURNS:]
    wanted = set(terms(memory.text)) - set(terms("user ユーザー"))
    shared: dict[str, int] = {}
    for turn in (turn for turn in reversed(recent) if turn.first.role == "user"):
        # A fact is dated by the newest turn that it came from. In a much older one, a word in common is chance.
        least = 1 if memory.at - turn.first.at < _ONE_SITTING else max(len(wanted) / 2, 1)
        for sentence in (turn.text[slice(*span)] for span in sentences(turn.text)):
            if (count := len(wanted.intersection(terms(sentence)))) >= least:
                shared[sentence] = count
    quote = max(shared, key=lambda sentence: shared[sentence], default="")
    proposal = Proposal(
        memory.text, quote=quote, kind=memory.kind, confidence=memory.confidence, valid_until=memory.valid_until
    )
    try:
        return Admission(recent, policy).admit(proposal)[0]
    except Inadmissible:
        return None
