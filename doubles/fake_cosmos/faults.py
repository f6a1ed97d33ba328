"""Faults to inject, and the requests that each strikes."""

from collections.abc import Callable
from dataclasses import dataclass

KINDS = ("read", "write", "batch", "query", "plan", "feed", "meta")
NETWORK_FAULTS = ("hang", "disconnect", "commit-then-disconnect")


@dataclass
class Fault:
    effect: int | str
    times: int | None
    on: str | Callable | None
    after: int
    substatus: int | None

    def __post_init__(self):
        if self.effect not in NETWORK_FAULTS and self.effect not in range(400, 600):
            raise ValueError(f"A fault is an HTTP error status or one of {NETWORK_FAULTS}, not {self.effect!r}.")
        if not (self.on is None or callable(self.on) or self.on in KINDS):
            raise ValueError(f"`on` is a predicate or one of {KINDS}, not {self.on!r}.")
        if type(self.after) is not int or not (self.times is None or type(self.times) is int):
            raise ValueError("`times` and `after` are whole numbers.")

    def strikes(self, request):
        """Whether this request is hit. Each request that matches is counted."""
        if self.times == 0 or not (self.on(request) if callable(self.on) else self.on in (None, request.kind)):
            return False
        if self.after > 0:
            self.after -= 1
            return False
        if self.times is not None:
            self.times -= 1
        return True
