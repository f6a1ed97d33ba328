"""A pending turn carries its app's policy, so that a worker elsewhere learns it as the app would have."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from typing import Any

from ..policy import Policy, sets_turn_ttl

_CARRIED = ("min_confidence", "budget", "extract", "topics", "fact_ttl", "episodic_ttl", "turn_ttl", "tags", "keys")
_DEFAULT = Policy()


def rules_of(policy: Policy) -> dict[str, Any]:
    """Return, as JSON, the settings of `policy` that affect learning and differ from the default."""
    values = {name: getattr(policy, name) for name in _CARRIED if getattr(policy, name) != getattr(_DEFAULT, name)}
    values |= {"turn_ttl": policy.turn_ttl} if sets_turn_ttl(policy) else {}
    return {name: value.total_seconds() if isinstance(value, timedelta) else value for name, value in values.items()}


def under_rules(policy: Policy, rules: Mapping[str, Any]) -> Policy:
    """Return `policy` with the recording app's settings: those in `rules`, and the default for the rest."""
    changes = {name: value for name, value in rules.items() if name in _CARRIED}
    for name, value in changes.items():
        if name.endswith("_ttl") and value is not None:
            changes[name] = timedelta(days=min(value / 86_400, timedelta.max.days))
    return replace(policy, **{name: getattr(_DEFAULT, name) for name in _CARRIED} | changes)
