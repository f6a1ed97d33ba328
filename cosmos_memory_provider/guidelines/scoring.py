"""What a calibration found, and how sure one can be of it.

The tasks of one scenario tend to pass or fail together, so every interval and test here counts by scenario.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean
from typing import NamedTuple

from .._util.strings import counted
from .dosing import Dose

CONFIDENCE = 0.95
MARGIN = 0.10
_Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)


class Trial(NamedTuple):
    """One task at one dose. `tokens` is None if the model reported none."""

    passed: bool
    tokens: int | None = None
    crashed: bool = False


Scenarios = Sequence[Sequence[Trial]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Score:
    """One dose's result.

    Attributes:
        tgc: The share of tasks that passed, with its 95% interval beside it.
        sgc: The share of scenarios in which every task passed.
        tokens: Input and output, for a task on average. None if the model reported none.
        crashes: Runs that raised an error, which count as failed.
    """

    tgc: float
    tgc_interval: tuple[float, float]
    sgc: float
    sgc_interval: tuple[float, float]
    tokens: float | None
    crashes: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Calibration:
    """Print it for a table.

    Attributes:
        recommended: The cheapest dose that is not clearly worse than the best.
        conclusive: False if there were too few tasks to rule out that another dose is over 10 points better.
    """

    scores: Mapping[Dose, Score]
    recommended: Dose
    conclusive: bool
    verdict: str
    tasks: int
    scenarios: int

    def __str__(self) -> str:
        rows = [f"{'Dose':9}{'TGC (95% interval)':21}{'SGC (95% interval)':21}{'Tokens a task':15}Crashes"]
        for dose, score in self.scores.items():
            tokens = "unknown" if score.tokens is None else f"{score.tokens:.0f}"
            shares = _share(score.tgc, score.tgc_interval), _share(score.sgc, score.sgc_interval)
            rows.append(f"{dose:9}{shares[0]:21}{shares[1]:21}{tokens:15}{score.crashes}")
        extent = f"{counted(self.tasks, 'task')} in {counted(self.scenarios, 'scenario')}"
        return "\n".join([*rows, f"{extent}. {self.verdict}"])


def judge(results: Mapping[Dose, Scenarios]) -> Calibration:
    """`results` has the same tasks in the same order for each dose, and the doses from smallest to largest."""
    scores = {dose: _score(scenarios) for dose, scenarios in results.items()}
    has_tokens = all(score.tokens is not None for score in scores.values())
    by_cost = sorted(scores, key=lambda dose: (scores[dose].tokens or 0) if has_tokens else 0)
    best = max(by_cost, key=lambda dose: scores[dose].tgc)
    pick = next(dose for dose in by_cost if not _clearly_better(results[best], results[dose]))
    # No dose can gain more than what the recommended one may be failing.
    headroom = 1 - scores[pick].tgc_interval[0]
    gains = {dose: min(_most_gain(results[dose], results[pick]), headroom) for dose in by_cost if dose != pick}
    rival = max(gains, key=gains.__getitem__)
    verdict = f'Use dose="{pick}": it is the cheapest that is not clearly worse than the best.'
    if gains[rival] > MARGIN:
        verdict += f' There are too few tasks to tell: "{rival}" may be up to {100 * gains[rival]:.0f} points better.'
    return Calibration(
        scores=scores,
        recommended=pick,
        conclusive=gains[rival] <= MARGIN,
        verdict=verdict,
        tasks=sum(map(len, results[pick])),
        scenarios=len(results[pick]),
    )


def _score(scenarios: Scenarios) -> Score:
    trials = [trial for scenario in scenarios for trial in scenario]
    tgc = fmean(trial.passed for trial in trials)
    sgc = fmean(all(trial.passed for trial in scenario) for scenario in scenarios)
    # How many independent tasks would give the variance that these scenarios show.
    variance = _variance(list(map(_passes, scenarios)), list(map(len, scenarios)))
    independent = tgc * (1 - tgc) / variance if variance else len(scenarios)
    tokens = [trial.tokens for trial in trials if trial.tokens is not None]
    return Score(
        tgc=tgc,
        tgc_interval=_wilson(tgc, min(max(independent, len(scenarios)), len(trials))),
        sgc=sgc,
        sgc_interval=_wilson(sgc, len(scenarios)),
        tokens=fmean(tokens) if tokens else None,
        crashes=sum(trial.crashed for trial in trials),
    )


def _clearly_better(a: Scenarios, b: Scenarios) -> bool:
    """An exact paired test: how often would `a` lead by this much, if each scenario could have gone either way?"""
    leads = _leads(a, b)
    chances: dict[int, float] = {0: 1.0}
    for lead in filter(None, leads):
        following: dict[int, float] = defaultdict(float)
        for total, chance in chances.items():
            following[total + lead] += chance / 2
            following[total - lead] += chance / 2
        chances = following
    return sum(chance for total, chance in chances.items() if total >= sum(leads)) <= (1 - CONFIDENCE) / 2


def _most_gain(a: Scenarios, b: Scenarios) -> float:
    """The upper end of the interval for `a`'s lead in TGC."""
    leads, sizes = _leads(a, b), list(map(len, a))
    unseen = 1 - (1 - CONFIDENCE) ** (1 / len(sizes))  # the share of scenarios that could differ and not be drawn
    return sum(leads) / sum(sizes) + max(_Z * math.sqrt(_variance(leads, sizes)), unseen)


def _leads(a: Scenarios, b: Scenarios) -> list[int]:
    return [_passes(ours) - _passes(theirs) for ours, theirs in zip(a, b, strict=True)]


def _passes(scenario: Sequence[Trial]) -> int:
    return sum(trial.passed for trial in scenario)


def _variance(totals: Sequence[int], sizes: Sequence[int]) -> float:
    """Of a mean over tasks, given its total in each scenario."""
    mean, count = sum(totals) / sum(sizes), len(sizes)
    spread = sum((total - mean * size) ** 2 for total, size in zip(totals, sizes, strict=True))
    return count / (count - 1) * spread / sum(sizes) ** 2 if count > 1 and spread > 1e-9 else 0.0


def _wilson(share: float, count: float) -> tuple[float, float]:
    weight = _Z**2 / count
    centre = (share + weight / 2) / (1 + weight)
    half = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return max(0.0, min(share, centre - half)), min(1.0, max(share, centre + half))


def _share(share: float, interval: tuple[float, float]) -> str:
    return f"{share:.0%} ({100 * interval[0]:.0f} to {100 * interval[1]:.0f})"
