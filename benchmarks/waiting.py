"""The waiting that memory adds to a turn on Cosmos DB, beside Microsoft's preview: `python -m benchmarks.waiting`.

The agent's own model answers at once, so a run's time is the memory's. Each turn is learned before the next, outside
the timing. Round trips are those on the critical path: requests that go out together count as one.
"""

from collections.abc import Sequence
from statistics import median_high

from doubles.fake_cosmos.wire import Request

from .common import Json, milliseconds, progress, report
from .contest import PREVIEW, STAND_INS, contestants, options, perform


def critical_path(run: Sequence[float], embeddings: Sequence[Json], requests: Sequence[Request]) -> list[str]:
    """What the run waited for, one after another: from its last call, back to whatever ended before that began."""
    began, ended = run
    calls = [(call["ended"], call["began"], "embedding") for call in embeddings]
    calls += [(request.ended, request.started, "cosmos") for request in requests]
    path = []
    for end, start, name in sorted(calls, reverse=True):
        if began <= start and end <= ended:
            path.append(name)
            ended = start
    return path[::-1]


def measure(command: Sequence[str]) -> Json:
    played, requests = perform(command, paced=True)
    paths = [critical_path(run, played["embeddings"], requests) for run in played["runs"]]
    return {
        "added_ms": milliseconds([ended - began for began, ended in played["runs"]]),
        "median_embeddings": median_high(path.count("embedding") for path in paths),
        "median_round_trips": median_high(path.count("cosmos") for path in paths),
        "round_trips_by_turn": " ".join(str(path.count("cosmos")) for path in paths),
    }


def main() -> None:
    args = options(__doc__).parse_args()
    results = {}
    for name, command in contestants(args).items():
        progress(f"{name}: 20 turns")
        results[name] = measure(command)
    report({"waiting": results, "stand_ins": STAND_INS, "preview": PREVIEW}, args.output)


if __name__ == "__main__":
    main()
