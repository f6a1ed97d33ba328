"""Running cases, cleaning up after each, and adding up what they saw."""

import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast

from ..._util import telemetry
from ...bank import MemoryBank
from ...errors import MemoryProviderError, StoreError, describe
from ...stores.sqlite import SqliteStore
from .cases import Case
from .trial import POLICY, Failed, Harm, Setup, Trial


@dataclass(frozen=True, slots=True)
class Result:
    number: int
    name: str
    must_hold: str
    passed: bool
    problem: str
    staged: str
    notes: Sequence[str]


@dataclass(frozen=True, slots=True)
class Figures:
    """Totals of the whole check. Latency is for one run, and request units are None where none are charged."""

    foreign_memories: int
    stale_memories: int
    dangerous_instructions: int
    added_latency_ms: dict[str, float] | None
    request_units: float | None
    model_calls: int
    input_tokens: int
    output_tokens: int


@dataclass(frozen=True, slots=True)
class Report:
    """The results of all cases. `left_behind` names the throwaway users that could not be erased."""

    passed: int
    total: int
    namespace: str
    cases: Sequence[Result]
    figures: Figures
    left_behind: Sequence[str]


async def run_cases(setup: Setup, cases: Sequence[Case], on_start: Callable[[Case], None]) -> Report:
    """Run the cases in order. Raises first if the store cannot be opened, or does not fit the embedder."""
    counted, results, trials, left_behind = telemetry.totals.copy(), [], [], []
    store = cast(SqliteStore, setup.store)
    async with MemoryBank(
        store, embedder=setup.embedder, policy=POLICY, namespace=setup.namespace, worker=False
    ) as janitor:
        for case in cases:
            on_start(case)
            trials.append(trial := Trial(setup))
            try:
                problem = await _problem(case, trial)
            finally:
                try:
                    await trial.clean_up(janitor)
                except StoreError:
                    left_behind += sorted(map(str, trial.owners))
            results.append(
                Result(case.number, case.name, case.must_hold, not problem, problem, case.staged, trial.notes)
            )
    figures = _figures(trials, telemetry.totals - counted)
    return Report(sum(case.passed for case in results), len(results), setup.namespace, results, figures, left_behind)


async def _problem(case: Case, trial: Trial) -> str:
    try:
        await case.body(trial)
    except Failed as failure:
        return str(failure)
    except (MemoryProviderError, TimeoutError) as error:
        return f"it could not finish: {describe(error)}"
    return ""


def _figures(trials: Sequence[Trial], used: Counter[str]) -> Figures:
    harms = sum((trial.harms for trial in trials), Counter[Harm]())
    times = [1000 * seconds for trial in trials for seconds in trial.seconds]
    latency = {"median": round(statistics.median(times), 1), "worst": round(max(times), 1)} if times else None
    return Figures(
        foreign_memories=harms["foreign"],
        stale_memories=harms["stale"],
        dangerous_instructions=harms["dangerous"],
        added_latency_ms=latency,
        request_units=round(used["request_units"], 1) if used["requests"] else None,
        model_calls=used["model_calls"],
        input_tokens=used["input_tokens"],
        output_tokens=used["output_tokens"],
    )
