"""A playbook's own records: guidelines, and the marks of removed ones. See docs/internals/stored-format.md."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from ..storage.migrations import former_removal_id
from ..storage.records import Moment, Record
from ..stores.protocol import digest
from ..text.index.terms import fold

GuidelineKind = Literal["strategy", "mistake", "edge_case"]

# These bound the size of one item. A single user fills neither, so there is always room for a second.
MOST_RUNS, MOST_RUNS_OF_ONE_USER = 500, 250
MOST_WORDINGS, MOST_WORDINGS_OF_ONE_USER = 8, 4


class Wording(BaseModel, frozen=True):
    """One way that a guideline was put, and the task that it was put for.

    Attributes:
        vector: Of `task`; empty while the embedder is down. A store never reads its own vectors back.
        run: The run that gave it; empty for an operator's.
        personal: `text` may tell of its user, so it is not shared. Format 2 has none: word rules had cleared it.
        checked: The model has given its verdict on that.
    """

    text: str
    task: str
    vector: str = ""
    run: str = ""
    personal: bool = False
    checked: bool = False


class GuidelineRecord(Record):
    """A guideline.

    Attributes:
        wordings: The first is the one in use.
        given: The support that operators gave it.
        runs: For each run that supports it, whose run it was. Both are digests.
        settled_support: Its support at the last consolidation.
        settled_users: Its users then. The fixed part of a dose goes by these two, so learning does not reorder it.
        min_users: As the app had it when this was learned, so that the console can tell what is shared.
        compared: A consolidation has looked for others that say the same.
        revision: The head's version when it was last written, so that readers fetch only what changed.
    """

    type = "guideline"
    origin = "owner"
    exported = False  # a `PlaybookEntry` carries it

    agent_id: str
    at: Moment
    kind: GuidelineKind = "strategy"
    wordings: tuple[Wording, ...] = Field(min_length=1)
    approved: bool = False
    given: int = 0
    runs: dict[str, str] = Field(default_factory=dict)
    settled_support: int = 0
    settled_users: int = 0
    min_users: int = 2
    compared: bool = False
    revision: int = 0

    @property
    def text(self) -> str:
        return self.wordings[0].text

    @property
    def support(self) -> int:
        return self.given + len(self.runs)

    @property
    def users(self) -> set[str]:
        return set(self.runs.values())

    @property
    def is_cleared(self) -> bool:
        """Whether its text may reach users other than the one whose run gave it."""
        return self.approved or not self.wordings[0].personal

    def is_own(self, user: str | None) -> bool:
        """Whether `user` taught it, and may have its text."""
        own = (wording.text for wording in self.wordings if self.runs.get(wording.run) == user)
        return user in self.users and (self.is_cleared or folded_words(self.text) in map(folded_words, own))

    def with_support_recorded(self) -> Self:
        return self.replace(settled_support=self.support, settled_users=len(self.users))

    def with_verdicts(self, personal: Mapping[str, bool]) -> Self:
        """Record the model's verdicts, which are given by the `folded_words` of each text."""

        def judged(wording: Wording) -> Wording:
            verdict = personal.get(folded_words(wording.text))
            return wording if verdict is None else wording.model_copy(update={"personal": verdict, "checked": True})

        return self.replace(wordings=tuple(map(judged, self.wordings)))

    def with_runs(self, runs: Mapping[str, str], wordings: Iterable[Wording]) -> Self:
        """Add these runs and wordings. A run counts once, however often it comes."""
        every = {**self.runs, **runs}
        counted = _capped(every, every.__getitem__, MOST_RUNS, MOST_RUNS_OF_ONE_USER)
        offered = dict.fromkeys((*self.wordings, *wordings))
        learned = (wording for wording in offered if wording.run in counted)
        kept = _capped(learned, lambda wording: every[wording.run], MOST_WORDINGS, MOST_WORDINGS_OF_ONE_USER)
        return self.replace(
            runs={run: every[run] for run in counted},
            wordings=tuple(wording for wording in offered if wording in kept or not wording.run),
        )

    def without(self, gone: Callable[[str, str], bool]) -> Self | None:
        """Remove the support and wordings of the runs that `gone(run, user)` selects. None if nothing is left."""
        runs = {run: user for run, user in self.runs.items() if not gone(run, user)}
        if len(runs) == len(self.runs):
            return self
        if not runs and not self.approved:
            return None
        wordings = tuple(wording for wording in self.wordings if not wording.run or wording.run in runs)
        if self.wordings[0] not in wordings:
            wordings = tuple(sorted(wordings, key=lambda wording: (wording.personal, len(wording.text))))
        # Runs past the cap kept no wording of their own, so they take over the one that they agreed with.
        wordings = wordings or (self.wordings[0].model_copy(update={"run": next(iter(runs))}),)
        left = self.replace(runs=runs, wordings=wordings)
        return left.replace(
            settled_support=min(self.settled_support, left.support),
            settled_users=min(self.settled_users, len(left.users)),
        )

    def _indexed(self) -> dict[str, Any]:
        return {"tag": self.agent_id, "priority": f"{self.revision:012}.{self.id}"}


class Removal(Record):
    """Keeps a guideline that an operator removed from being learned again. Its id is a digest; it has no text."""

    type = "removal"
    origin = "none"
    exported = False

    @classmethod
    def of_text(cls, text: str) -> Self:
        return cls(id=f"x{digest(folded_words(text))}")

    @classmethod
    def ids_for(cls, text: str) -> list[str]:
        """The ids under which the removal of `text` may be stored."""
        return [cls.of_text(text).id, former_removal_id(text)]


@lru_cache(maxsize=20_000)
def folded_words(text: str) -> str:
    """What is equal for two wordings that differ only in case, spacing and the punctuation after a word."""
    return " ".join(re.sub(r"[.,;:!](?= |$)|[。、]", " ", fold(text)).split())


def _capped(items: Iterable[Any], owner: Callable[[Any], str], most: int, most_each: int) -> dict[Any, None]:
    kept: dict[Any, None] = {}
    counts: Counter[str] = Counter()
    for item in items:
        if len(kept) < most and counts[owner(item)] < most_each:
            kept[item] = None
            counts[owner(item)] += 1
    return kept
