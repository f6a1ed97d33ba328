"""What becomes of the arguments of Microsoft's preview provider. See docs/guide/from-the-preview.md."""

from collections.abc import Iterable
from dataclasses import replace

from .._util import checks
from ..policy import Policy
from ..recall.focus import Focus
from ..text.framing import CLOSING, OPENING, line

_TYPES = ("fact", "procedural", "episodic")


def policy_of(shared: Policy | None, *, min_confidence: float | None, auto_extract: bool) -> Policy:
    """The provider's policy. It may be stricter than that of a bank which it was given, but never looser."""
    checks.one_of("auto_extract", auto_extract, (True, False))
    base = shared or Policy()
    floor = base.min_confidence if min_confidence is None else min_confidence
    policy = replace(base, min_confidence=floor, extract=base.extract and auto_extract)
    if shared and floor < shared.min_confidence:
        raise ValueError(
            f"min_confidence cannot be below the bank's {shared.min_confidence}:"
            f" give the bank policy=Policy(min_confidence={floor})."
        )
    return policy


def focus_of(
    policy: Policy, *, top_k: int | None, memory_types: Iterable[str] | None, context_prompt: str | None
) -> Focus:
    if top_k is not None:
        checks.integer("top_k", top_k)
    heading = "" if context_prompt is None else checks.string("context_prompt", context_prompt)
    heading = "\n".join(map(line, heading.strip().splitlines()))
    if heading and len(heading) > (room := max(policy.budget - len(OPENING) - len(CLOSING), 0) // 2):
        raise ValueError(
            f"context_prompt has {len(heading)} characters, and the budget leaves it {room}. Shorten it, move it to"
            " the agent's instructions, or raise Policy(budget=...)."
        )
    return Focus(top_k, _kinds(memory_types), heading)


def _kinds(memory_types: Iterable[str] | None) -> frozenset[str] | None:
    if memory_types is None:
        return None
    kinds = checks.listed("memory_types", memory_types, '"fact", "procedural"', checks.MOST_LABELS)
    for kind in kinds:
        checks.one_of("each of memory_types", kind, _TYPES)
    if not kinds or set(kinds) == set(_TYPES):
        return None
    return frozenset([*kinds, *(["unclassified"] if "episodic" in kinds else [])])
