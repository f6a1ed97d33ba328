"""Stored subjects. A memory names its own subjects, so this record serves only to find one from a query."""

from typing import TYPE_CHECKING, Any, Self

from ...stores.protocol import digest
from ...text.index.terms import fold, index_terms, search_terms, terms
from .base import Hides, Record, State

if TYPE_CHECKING:
    from ..cleanups import Forget


class SubjectRecord(Record):
    """A subject's name, and its other `words`, which no agent is shown. It expires with its last memory."""

    type = "subject"
    origin = "words"
    searched = True

    name: str
    words: tuple[str, ...] = ()

    @property
    def search_text(self) -> str:
        return f"{self.name}: {', '.join(self.words)}" if self.words else self.name

    def visible_text(self, hides: Hides) -> str:
        return ""  # its name is shown only beside a memory that the reader may see

    def named_by(self, said: set[str]) -> float:
        """How plainly the `roots` of a text name it: 1 for its name, less for a part of that or another word."""
        name, *words = map(roots, (self.name, *self.words))
        if name and name <= said:
            return 1.0
        return 0.7 if any(word and word <= said for word in words) else 0.7 * len(name & said) / max(len(name), 1)

    def after(self, forget: "Forget") -> Self | None:
        if self.id not in forget.subjects:
            return self
        if (left := forget.subjects[self.id]) is None:
            return None
        words = tuple(word for word in self.words if left.lost_terms.isdisjoint(terms(word)))
        state = self.state if words == self.words else State.UNEMBEDDED
        return self.replace(words=words, state=state, expires_at=left.expires_at)

    def _indexed(self) -> dict[str, Any]:
        return {"terms": " ".join(index_terms(self.search_text))}


def roots(text: str, *, with_shorter: bool = False) -> set[str]:
    """How the terms of `text` begin. Only English is stemmed, and "prometido" should name "promesas" too.

    `with_shorter` adds a letter less of each, so that "fallen" also names "falls".
    """
    lengths = (4, 5) if with_shorter else (5,)
    return {term[:length] if term.isalpha() else term for term in search_terms(text) for length in lengths}


def subject_id(name: str) -> str:
    """The same for names that differ only in case or spacing. It sorts before the memories, in an export too."""
    return f"g{digest('subject', fold(name))[:20]}"


def subject_term(id: str) -> str:
    """The index term of the memories that are filed under a subject."""
    return f"{id}k"
