"""What code can know of whether a clause repeats a deleted statement: its very words, a value, or who had heard it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from ..stores.protocol import digest
from ..text.signatures import Signature, held, specific, values

Voice = Literal["user", "assistant", "tool", "data", "summary"]
"""Whose words a text holds. "data" is one value out of a tool's arguments or result."""

# An excerpt has many terms, so one of them shows little. This share of a clause's terms must be the excerpt's.
IF_HANDED, IF_UNKNOWN = 0.25, 0.5


class Redaction(BaseModel, frozen=True):
    """One statement to delete.

    Attributes:
        id: Of the memory or turn part, as a run is handed it.
        sources: The turns that said it.
        author: Who did, if the turn had a name. The same words from anyone else are another statement.
        share: The least share of a reply's clause that must be its terms. With 0, one term is enough.
    """

    signature: Signature
    id: str = ""
    sources: tuple[str, ...] = ()
    author: str | None = None
    share: float = 0


@dataclass(frozen=True, slots=True)
class Context:
    """Where a text stands.

    Attributes:
        order: When it was said, as `TimedText.order`, if that is known.
        answers: It is the direct reply to words that go.
        raised: The terms of the user's message in its exchange, less what goes. A reply may have them from there.
        part: Its id, if it is a turn part.
    """

    thread_id: str | None = None
    order: str = "~"
    answers: bool = False
    raised: Collection[str] = ()
    author: str | None = None
    part: str | None = None

    def fingerprint(self, voice: Voice, clause: str) -> str:
        """A name for `clause` in this turn part, or else in this thread, that holds none of its words."""
        return digest(self.part or self.thread_id or "", "tool" if voice == "data" else voice, clause)[:16]

    def by_author(self, clause: str) -> str:
        return digest(self.thread_id or "", "author", self.author or "", clause)[:16]


class Matcher:
    """Tests a clause against any number of redactions, at a cost that follows those which share a term with it."""

    def __init__(self, redactions: Sequence[Redaction]) -> None:
        self.values = {value for redaction in redactions for value in redaction.signature.values}
        self.sources = {turn for redaction in redactions for turn in redaction.sources}
        self.terms: dict[str, list[Redaction]] = defaultdict(list)
        self.shared: dict[str, list[Redaction]] = defaultdict(list)
        self.statements: dict[str | None, set[str]] = defaultdict(set)  # by author, and under None all of them
        for redaction in redactions:
            for term in redaction.signature.terms:
                self.terms[term].append(redaction)
            for term in redaction.signature.shared:
                self.shared[term].append(redaction)
            self.statements[None] |= redaction.signature.statements
            self.statements[redaction.author or ""] |= redaction.signature.statements

    def said_by(self, author: str | None) -> set[str]:
        """The statements that would be this speaker's own. One with no name may be anybody's."""
        return self.statements[author] | self.statements[""] if author else self.statements[None]

    def shares(self, text: str) -> bool:
        """Whether `text` has any term or value of theirs, distinctive or not."""
        terms = held(text)
        return not (
            terms.isdisjoint(self.terms) and terms.isdisjoint(self.shared) and self.values.isdisjoint(values(text))
        )

    def is_answer(self, clause: str) -> bool:
        """Whether a clause of the direct reply goes."""
        terms = held(clause)
        sharing = (redaction for term in terms & self.shared.keys() for redaction in self.shared[term])
        return not terms.isdisjoint(self.terms) or any(other.signature.is_answered_by(terms) for other in sharing)

    def repeated(self, clause: str, raised: Collection[str] = (), handed: Collection[str] = ()) -> Iterable[Redaction]:
        """The redactions whose distinctive terms `clause` has, other than those that were `raised`."""
        terms = (held(clause) & self.terms.keys()).difference(raised)
        size = len(specific(clause)) if terms else 0
        for redaction in {id(redaction): redaction for term in terms for redaction in self.terms[term]}.values():
            share = min(redaction.share, IF_HANDED) if redaction.id in handed else redaction.share
            if len(terms & redaction.signature.terms) >= max(share * size, 1 + (share >= IF_UNKNOWN)):
                yield redaction
