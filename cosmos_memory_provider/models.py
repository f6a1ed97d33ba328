"""The values that go into and come out of the library."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from typing import Any, Literal, Protocol, get_args, runtime_checkable

from ._util import checks

Role = Literal["user", "assistant", "tool"]
Kind = Literal["fact", "procedural", "episodic", "unclassified"]
MemoryStatus = Literal["active", "ended", "superseded", "quarantined", "retracted"]
SearchMode = Literal["hybrid", "vector", "keyword"]


@dataclass(frozen=True, slots=True)
class Space:
    """What a team, account or project knows. Only the app writes to one, and it is never equal to a user id."""

    name: str

    def __post_init__(self) -> None:
        checks.identifier("a space's name", self.name)

    def __str__(self) -> str:
        return self.name


Owner = str | Space


@dataclass(frozen=True, slots=True)
class Filter:
    """Narrows what is listed or recalled. An item must meet every field that is given.

    Attributes:
        tags: It has any of these.
        exclude_tags: It has none of these. If the extractor assigns one, what was not classified is left out too.
        kinds: It is a memory of one of these kinds, or a "turn" or "summary" if those are named.
        since: It was last said at or after this time,
        until: and before this one.
        subjects: It is a memory that is filed under any of these, in any case.
    """

    tags: Sequence[str] = ()
    exclude_tags: Sequence[str] = ()
    kinds: Sequence[Kind | Literal["turn", "summary"]] = ()
    since: datetime | None = None
    until: datetime | None = None
    subjects: Sequence[str] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "subjects", checks.subjects(self.subjects))
        object.__setattr__(self, "tags", checks.tags("tags", self.tags))
        object.__setattr__(self, "exclude_tags", checks.tags("exclude_tags", self.exclude_tags))
        object.__setattr__(self, "kinds", checks.listed("kinds", self.kinds, '"fact"', checks.MOST_LABELS))
        for kind in self.kinds:
            checks.one_of("each of kinds", kind, (*get_args(Kind), "turn", "summary"))
        for name in ("since", "until"):
            if getattr(self, name) is not None:
                checks.moment(name, getattr(self, name))
        if self.since and self.until and self.since > self.until:
            raise ValueError("since must not be after until: swap them")


@dataclass(frozen=True, slots=True)
class Turn:
    """One message of a conversation. `at` is now at the latest. An `id` is stored once in a thread."""

    role: Role
    text: str
    _: KW_ONLY
    at: datetime | None = None
    author: str | None = None
    id: str | None = None

    def __post_init__(self) -> None:
        checks.one_of("role", self.role, get_args(Role))
        checks.string("text", self.text)
        if self.at is not None:
            checks.moment("at", self.at)
        if self.author is not None:
            checks.string("author", self.author)
        if self.id is not None:
            checks.identifier("id", self.id)


@dataclass(frozen=True, slots=True, kw_only=True)
class Memory:
    """Something known about a user. `at` is when it was last said, and `quote` the words it rests on.

    Once `valid_until` has passed its status is "ended", and it is history. At `expires_at` it is removed.
    """

    id: str
    text: str
    at: datetime
    kind: Kind = "fact"
    status: MemoryStatus = "active"
    confidence: float = 1.0
    quote: str = ""
    expires_at: datetime | None = None
    replaces: tuple[str, ...] = ()
    pinned: bool = False
    thread_ids: tuple[str, ...] = ()
    source: Role = "user"
    essential: bool = False
    tags: tuple[str, ...] = ()
    key: str | None = None
    metadata: dict[str, Any] | None = field(default=None, hash=False)
    subjects: tuple[str, ...] = ()
    core: bool | None = None
    valid_until: datetime | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Subject:
    """What memories are filed under: how many are active or ended, and when the latest of those was said."""

    name: str
    count: int
    at: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    """What `on_change` is told after a commit. `reason` quotes nothing.

    `memory` is None for what was erased or refused. A forgotten one has its id, and no text, quote or metadata.
    """

    action: Literal["learned", "replaced", "quarantined", "refused", "retracted", "forgotten", "erased"]
    user_id: str | Space
    namespace: str
    memory: Memory | None = None
    reason: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Hit:
    """A memory, turn or summary that was found. Scores compare only within one result; `why` is for people.

    Attributes:
        status: A memory's own status. A turn or summary that holds a value which has ended or been replaced says so.
        replaced_at: When a memory stopped being true, if that is known.
    """

    id: str
    text: str
    kind: Kind | Literal["turn", "summary"]
    score: float
    at: datetime
    thread_id: str | None = None
    why: str = ""
    status: MemoryStatus = "active"
    replaced_at: datetime | None = None


@dataclass(frozen=True, slots=True)
class Recall:
    """The block that a model is handed (`""` if there is nothing to recall), and the items in it."""

    text: str = ""
    hits: Sequence[Hit] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class AuditEvent:
    """One reading or change of a user's memory: ids and a time, never text.

    Attributes:
        thread_id: The thread that it was for, until that is forgotten.
        caller: "agent", "app", "http", "mcp", "command", "console", "pages" or "background". Empty if it is not known.
    """

    id: str
    action: str
    at: datetime
    item_ids: tuple[str, ...] = ()
    thread_id: str | None = None
    caller: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Explanation:
    """What one reply was handed or found with a tool, as it may be seen now.

    A hit's `why` names its space and says how it has changed. One that is gone has no text, and is "retracted".
    """

    at: datetime
    turn_id: str
    hits: Sequence[Hit] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Thread:
    """One conversation: how many turns it has had, when the last was said, and its summary if one is visible."""

    id: str
    at: datetime
    turns: int
    summary: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Failure:
    """A turn that was set aside because the model refused it or always garbled its answer."""

    user_id: str
    thread_id: str
    item_id: str
    at: datetime
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Status:
    """The work that a namespace has left. Counts stop at 10,000, and `failures` at 100.

    Attributes:
        pending: Stored turns that wait to be learned.
        failed: Turns that were set aside. `MemoryBank.retry` queues them again.
        unembedded: Items that only keywords can find until the embedder has seen them.
        cleanups: Users with a deletion or supersession that reads obey but that is not yet fully applied.
        queued: Writes that this process holds until the store is back.
        quarantined: Memories that the screen holds. No agent sees one until it is restored.
        last_error: Why background work last failed in any process, if it has not succeeded since. Or else what a
            content filter has made this process leave out of a user's latest run or learning.
    """

    pending: int
    failed: int
    unembedded: int
    cleanups: int
    queued: int
    quarantined: int = 0
    failures: tuple[Failure, ...] = ()
    last_error: str | None = None


@dataclass(frozen=True, slots=True)
class Batch:
    """What an extractor is shown. Every turn has its `at`.

    Attributes:
        turns: The unlearned turns of one thread, oldest first.
        before: The exchange that led to them.
        summary: The thread's summary so far.
        topics: If any, the only subjects to keep.
        known: Every active or ended memory up to a few dozen. Past that, the nearest, and those of the subjects that
            the turns name.
        tags: The tags that a proposal may have, each with its description.
        keys: The same for keys.
        subjects: The user's subjects, up to 100, each with its other words.
    """

    turns: Sequence[Turn]
    before: Sequence[Turn] = ()
    summary: str = ""
    topics: Sequence[str] = ()
    known: Sequence[Memory] = ()
    tags: Mapping[str, str] = field(default_factory=dict, hash=False)
    keys: Mapping[str, str] = field(default_factory=dict, hash=False)
    subjects: Mapping[str, Sequence[str]] = field(default_factory=dict, hash=False)


@dataclass(frozen=True, slots=True)
class Proposal:
    """A memory that an extractor suggests. Admission decides what becomes of it.

    Attributes:
        quote: The words that support `text`, from a turn whose role is `source`.
        valid_until: When it stops being true, if it does. It then replaces no lasting memory, and fills no key.
        replaces: Ids from `Batch.known`, or the text of an earlier proposal in the same extraction.
        risky: It would widen what an agent may do, so it is quarantined whatever our own screen says.
        source: Whose turn holds the quote. Only what the user said can be `procedural` or `essential`.
        essential: It must never drop out of the profile: an allergy, a name, a language.
        tags: Every one of `Batch.tags` that applies to it. Others are ignored.
        key: The one of `Batch.keys` whose value it gives, if any.
        subjects: Up to three names from `Batch.subjects`, or new ones.
        core: True if it says who the user is, and so belongs in every block. False recalls it only when relevant.
    """

    text: str
    _: KW_ONLY
    quote: str
    kind: Kind = "fact"
    confidence: float = 1.0
    valid_until: datetime | None = None
    replaces: Sequence[str] = ()
    risky: bool = False
    source: Role = "user"
    essential: bool = False
    tags: Sequence[str] = ()
    key: str | None = None
    subjects: Sequence[str] = ()
    core: bool | None = None


@dataclass(frozen=True, slots=True)
class Retraction:
    """The user took a memory back, or called it a mistake. `quote` is their request.

    `memory_id` is from `Batch.known`, or is the text of a proposal in the same extraction.
    """

    memory_id: str
    _: KW_ONLY
    quote: str


@dataclass(frozen=True, slots=True)
class Extraction:
    """An extractor's answer.

    Attributes:
        summary: An empty one keeps the summary that the thread has.
        tagged: Every proposal was checked against `Batch.tags`. If not, a filter that excludes one leaves them all out.
        subjects: The other words of each subject that it opens, by name. They serve only to match a query.
    """

    proposals: Sequence[Proposal]
    summary: str = ""
    retractions: Sequence[Retraction] = ()
    tagged: bool = False
    subjects: Mapping[str, Sequence[str]] = field(default_factory=dict, hash=False)


@dataclass(frozen=True, slots=True)
class Doubt:
    """A proposal that awaits its review. A retraction comes as a proposal of the user's request.

    Attributes:
        reason: What it would do: "adds" a memory, or "replaces" or "retracts" those in `replaces`. It is "asked" if an
            agent wants it added with `memory_remember`.
        turns: The turn before the quoted one, if there is one, and then the quoted turn.
    """

    proposal: Proposal
    reason: str
    turns: Sequence[Turn] = ()
    replaces: Sequence[Memory] = ()


@runtime_checkable
class Extractor(Protocol):
    """Reads a batch of turns and proposes memories.

    Raise `ValueError` if this batch can never be read: it is split, and the turn at fault is set aside. So is a turn
    that a service rejects, or that meets a bug such as a `KeyError`, while other turns succeed. After any other error
    the turns stay pending, and are retried.
    """

    async def extract(self, batch: Batch) -> Extraction: ...


@runtime_checkable
class Reviewer(Protocol):
    """An extractor that also checks every proposal, with a verdict for each, in order. One without it is believed.

    True keeps the proposal as it was made, and False refuses it. After any other answer it is asked again.
    """

    async def review(self, doubts: Sequence[Doubt]) -> Sequence[bool]: ...


@runtime_checkable
class RestatementFinder(Protocol):
    """An extractor that also says, of each sentence, whether it gives away a memory that is being deleted."""

    async def restatements(self, memory: Memory, sentences: Sequence[Turn]) -> Sequence[bool]: ...
