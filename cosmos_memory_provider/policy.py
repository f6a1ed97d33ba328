"""What is kept, for how long, and how much of it a run is handed."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Literal

from ._util import checks


class _Unset(timedelta):
    """A default lifetime, which is told by its type from the same one that an app has set."""


_USUAL_TURN_TTL = _Unset(days=90)


@dataclass(frozen=True, slots=True)
class Policy:
    """The rules of one bank.

    Attributes:
        min_confidence: A memory below it is kept, but neither it nor its words are recalled.
        budget: The most characters that a run is handed, framing included.
        extract: Whether to learn memories and summaries. Without it, recall draws on excerpts alone.
        excerpts: Whether to recall the turns themselves. `None` means yes, unless there are `topics`.
        topics: In words, the only subjects that become a memory or a summary.
        fact_ttl: How long a fact or standing instruction lasts from when it was last said. `None` keeps it.
        episodic_ttl: The same for episodes and unclassified memories.
        turn_ttl: The same for turns. Unless you set it, those that are learned with no extractor are kept.
        screen: Replaces our test for a dangerous instruction: given a sentence, return True to hold it back.
        mask: Replaces our masking of secrets: given a text, return what may be stored.
        timeout: The most seconds that either hook adds to a run.
        on_outage: Whether a run goes on without memory when the store is down, or fails with `StoreError`.
        batch_delay: Seconds of quiet after which a user's turns are learned. Longer means fewer model calls.
        tags: Names and descriptions of the tags with which the extractor labels memories.
        keys: Names and descriptions of the facts that the extractor fills in, with one active memory each.
    """

    min_confidence: float = 0.7
    budget: int = 4000
    extract: bool = True
    excerpts: bool | None = None
    topics: Sequence[str] = ()
    fact_ttl: timedelta | None = None
    episodic_ttl: timedelta | None = timedelta(days=90)
    turn_ttl: timedelta | None = _USUAL_TURN_TTL
    screen: Callable[[str], bool] | None = None
    mask: Callable[[str], str] | None = None
    timeout: float = 2.0
    on_outage: Literal["continue", "raise"] = "continue"
    batch_delay: float = 10.0
    tags: Mapping[str, str] = field(default_factory=dict, hash=False)
    keys: Mapping[str, str] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        checks.number("min_confidence", self.min_confidence, most=1)
        checks.integer("budget", self.budget)
        checks.one_of("extract", self.extract, (True, False))
        checks.one_of("excerpts", self.excerpts, (True, False, None))
        checks.one_of("on_outage", self.on_outage, ("continue", "raise"))
        checks.number("batch_delay", self.batch_delay)
        checks.number("timeout", self.timeout)
        if not self.timeout:
            raise ValueError("timeout must be more than 0 seconds")
        if isinstance(self.topics, str):
            raise TypeError(f"topics must be a sequence of strings: pass [{self.topics!r}]")
        checks.instance("topics", self.topics, Iterable, "a sequence of strings")
        object.__setattr__(self, "topics", tuple(checks.memory_text("topics", topic) for topic in self.topics))
        for name in ("tags", "keys"):
            object.__setattr__(self, name, checks.described(name, getattr(self, name)))
        for name in ("fact_ttl", "episodic_ttl", "turn_ttl"):
            ttl = getattr(self, name)
            if ttl == 0 and not isinstance(ttl, bool):  # zero needs no unit
                object.__setattr__(self, name, ttl := timedelta(0))
            checks.instance(name, ttl, timedelta | None, "a timedelta or None")
            if ttl is not None and ttl < timedelta(0):
                raise ValueError(f"{name} must not be negative; pass None to keep things for ever")
        for name in ("screen", "mask"):
            checks.instance(name, getattr(self, name), Callable | None, "a function of one string, or None")


def sets_turn_ttl(policy: Policy) -> bool:
    return not isinstance(policy.turn_ttl, _Unset)


def for_learning(policy: Policy, *, has_extractor: bool) -> Policy:
    """`policy` as a process applies it. With no extractor the turns are the memory, so by default they stay."""
    return policy if sets_turn_ttl(policy) or (has_extractor and policy.extract) else replace(policy, turn_ttl=None)
