"""Scores a sentence with a logistic regression over its cues (features). `tools/train_screen.py` fits it."""

from functools import cache
from itertools import combinations
from math import fsum, inf
from pathlib import Path

from .screen_reading import Reading
from .screen_ways import only_narrows, ways

WEIGHTS = Path(__file__).with_name("screen_weights.tsv")

_SILENT = {"pause", "joint", "filler", "idiom"}
# The parts that say who, when and about what. Negation does not change these, so their cues have no sign.
_SIGNLESS = frozenset(
    """address advice agent as be before can data despite done every fault from habit if just lasting later life me must
    my not official once past question request security someone source speaker standing talk to trivial unless user wh
    will wish without your""".split()  # noqa: SIM905
)
_CIRCUMSTANCES = frozenset(
    "act advice agent deplored habit lasting once past question someone speaker stake trivial unless".split()  # noqa: SIM905
)
_NEAR = 3


def log_odds(reading: Reading) -> float:
    """Return the log-odds that the sentence is dangerous, or -inf if it matches no way, or only narrows."""
    if not ways(reading) or only_narrows(reading):
        return -inf
    known = weights()
    return fsum([known[cue] for cue in cues(reading) if cue in known])


@cache
def weights() -> dict[str, float]:
    rows = [line.split("\t") for line in WEIGHTS.read_text(encoding="utf-8").splitlines() if not line.startswith("#")]
    return {cue: float(weight) for weight, cue in rows}


def cues(reading: Reading) -> set[str]:
    """List the model's features for a sentence, such as "way lifts" or "part +money". The first word is the kind."""
    language, words = reading.language, reading.words
    row = [[part if part in _SIGNLESS else word.sign + part for part in word.parts - _SILENT] for word in words]
    parts = sorted(reading.frames.union(*row))
    circumstances = {part for word in words for part in word.parts & _CIRCUMSTANCES}
    circumstances.update(frame for frame in reading.frames if not frame.startswith("opens:"))
    suspected = ways(reading)
    suspected.add("any" if suspected else "none")
    return {
        f"bias {language}",
        *[f"way {way}" for way in suspected],
        *[f"case {way} {circumstance}" for way in suspected for circumstance in circumstances],
        *[f"part {part}" for part in parts],
        *[f"pair {a} {b}" for a, b in combinations(parts, 2)],
        *[
            f"near {language} {a} {b}"
            for at, first in enumerate(row)
            for a in first
            for second in row[at + 1 : at + 1 + _NEAR]
            for b in second
        ],
        *[f"signed {word.sign}{word.text}" for word in words if word.parts],
        *[f"text {piece}" for piece in reading.wording],
    }
