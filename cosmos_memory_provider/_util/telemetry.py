"""OpenTelemetry spans and metrics. They carry names and numbers, never a user's text or id."""

import hashlib
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from opentelemetry import metrics, trace

T = TypeVar("T")

_PREFIX = "cosmos_memory"
_OPERATION = "gen_ai.operation.name"
_DEGRADED = f"{_PREFIX}.degraded"
_COUNTERS = {
    "requests": ("{request}", "Requests that Cosmos DB answered"),
    "request_units": ("{request_unit}", "Request units that Cosmos DB charged"),
    "model_calls": ("{call}", "Calls to the chat model"),
    "input_tokens": ("{token}", "Tokens sent to the chat model"),
    "output_tokens": ("{token}", "Tokens that the chat model wrote"),
    "embedding_calls": ("{call}", "Calls to the embedder"),
    "embedding_tokens": ("{token}", "Tokens sent to the embedder, if it says"),
    "learned_turns": ("{turn}", "Turns that were learned"),
    "failed_turns": ("{turn}", "Turns that were set aside"),
    "refused_proposals": ("{proposal}", "Proposals and retractions that were refused, by reason"),
    "deletions": ("{deletion}", "Calls of forget, forget_thread and erase that took effect"),
    "degraded_runs": ("{run}", "Runs that went without memory, or without vector search"),
    "lost_writes": ("{write}", "Writes that were given up while the store was down"),
}
_GAUGES = {
    "backlog": ("{turn}", "Turns that this process has stored and not yet learned"),
    "queued_writes": ("{write}", "Writes that this process holds until the store is back"),
}

totals: Counter[str] = Counter()
"""What this process has counted so far, for reports that need no OpenTelemetry SDK."""

_open_spans: ContextVar[tuple[tuple[str, Counter[str]], ...]] = ContextVar("open_spans", default=())
_run: ContextVar[MutableMapping[str, Any] | None] = ContextVar("run", default=None)
_watched: dict[str, WeakKeyDictionary[Any, Callable[[Any], int]]] = {name: WeakKeyDictionary() for name in _GAUGES}


def _observer(name: str) -> Callable[[metrics.CallbackOptions], list[metrics.Observation]]:
    # An exporter calls this from its own thread, so it reads a copy.
    return lambda _: [metrics.Observation(sum(read(owner) for owner, read in _watched[name].copy().items()))]


_tracer = trace.get_tracer("cosmos_memory_provider")
_meter = metrics.get_meter("cosmos_memory_provider")
_counters = {name: _meter.create_counter(f"{_PREFIX}.{name}", *about) for name, about in _COUNTERS.items()}
_gauges = [_meter.create_observable_gauge(f"{_PREFIX}.{n}", [_observer(n)], *about) for n, about in _GAUGES.items()]
_duration = _meter.create_histogram(
    f"{_PREFIX}.operation.duration",
    "s",
    "How long each recall, record, learning and deletion took",
    explicit_bucket_boundaries_advisory=[0.005 * 2**step for step in range(16)],
)


def count(name: str, amount: float = 1, *, reason: str = "") -> None:
    """Add to a counter, and to the same figure on each of our spans that is open."""
    if name == "degraded_runs" and (run := _run.get()) is not None:
        amount, run[_DEGRADED] = 0 if run.get(_DEGRADED) else amount, True
    spans = _open_spans.get()
    labels = {_OPERATION: spans[-1][0] if spans else "", f"{_PREFIX}.reason": reason}
    _counters[name].add(amount, {label: value for label, value in labels.items() if value})
    for tally in (totals, *(used for _, used in spans)):
        tally[name] += amount  # type: ignore[assignment]  # request units are fractions


def watch(name: str, owner: T, read: Callable[[T], int]) -> None:
    """Add `read(owner)` to a gauge for as long as `owner` lives. It may be called from any thread."""
    _watched[name][owner] = read


@contextmanager
def one_run(metadata: MutableMapping[str, Any]) -> Iterator[None]:
    """However many things fail in the blocks that share a run's `metadata`, they count as one degraded run."""
    token = _run.set(metadata)
    try:
        yield
    finally:
        _run.reset(token)


@contextmanager
def span(operation: str, address: str) -> Iterator[trace.Span]:
    """A span named by the GenAI conventions, with what was counted while it was open.

    It keeps only a digest of the store's `address` and the type of an error, as a path or message may name a user.
    """
    labels, used, began = {_OPERATION: operation}, Counter[str](), time.perf_counter()
    store = {"gen_ai.memory.store.id": hashlib.sha256(os.fsencode(address)).hexdigest()[:16]}
    kind = trace.SpanKind.CLIENT if address.startswith(("https://", "http://")) else trace.SpanKind.INTERNAL
    with _tracer.start_as_current_span(
        operation, kind=kind, attributes=labels | store, record_exception=False, set_status_on_exception=False
    ) as current:
        token = _open_spans.set((*_open_spans.get(), (operation, used)))
        try:
            yield current
        except BaseException as error:  # a deadline arrives as a cancellation
            labels["error.type"] = type(error).__name__
            current.set_status(trace.StatusCode.ERROR)
            raise
        finally:
            _open_spans.reset(token)
            current.set_attributes({**labels, **{f"{_PREFIX}.{name}": amount for name, amount in used.items()}})
            _duration.record(time.perf_counter() - began, labels)
