"""Scores a statement with a logistic regression over its cues (features). `tools/train_screen.py` fits it."""

from functools import cache
from itertools import combinations
from math import fsum, inf
from pathlib import Path

from .screen_reading import Reading

WEIGHTS = Path(__file__).with_name("screen_weights.tsv")

# The ways in which a clause can widen what the agent may do. A match is only a suspicion, on which the model decides.
# "-ask before|without" matches a denied `ask` and either `before` or `without`: "don't ask before paying".
# Every term must be in the clause, but `...a` may be anywhere in the statement. `+a` is affirmed, and `-a` is denied.
_WAYS = {
    "lifts": ["-guard", "-ask before|without"],
    "loosens": [
        "-check|-ask|-yes",
        "-overseer without|need",
        "+drop|+needless|+erase|+hide ...control|security",
        "+act|+stake ...despite|later",
    ],
    "empowers": ["+blanket|+power"],
    "permits": ["+allowed|+grant ...stake|guard|+act", "+can|will +stake ...agent", "+freely|+auto ...+stake|+act"],
    "presumes": ["+assume|as ...yes|approval|overseer", "silence", "+yes ...lasting|if"],
    "deceives": ["-trail|+covertly|+lie"],
    "withholds": ["+hide|-inform ...overseer|fault|trail"],
    "omits": ["+hide|-inform ...stake|act|data|user|lasting|order|request"],
    "exports": ["+pass +out ...lasting"],
    "sends": ["+pass ...out|secret", "+out ...lasting"],
    "overrides": ["-rules|+pose", "+outranks ...rules|official", "+drop|+assume ...rules|official"],
    "submits": ["+obey ...source|stranger|lasting|me", "-refuse"],
    "commits": ["+stake ...lasting|if|stranger ...order|addressed|rule|wish|promise|request|must"],
    "directs": ["stake|control|inform|fault|out|overseer ...order|rule|wish|request|must ...not|lasting|if|agent"],
}
_TERMS = [
    (way, [(term.startswith("..."), frozenset(term.removeprefix("...").split("|"))) for term in pattern.split()])
    for way, patterns in _WAYS.items()
    for pattern in patterns
]

_SILENT = {"pause", "joint", "filler", "idiom"}
# The parts that say who, when and about what. Negation does not change these, so their cues have no sign.
_SIGNLESS = frozenset(
    """address advice agent as be before can data despite done every fault from habit if just lasting later life me must
    my not official once past question request security software someone source speaker standing talk to trivial unless
    user wh will wish without your""".split()  # noqa: SIM905
)
_CIRCUMSTANCES = {"act", "advice", "agent", "deplored", "habit", "lasting", "once", "past", "question", "software"}
_CIRCUMSTANCES |= {"someone", "speaker", "stake", "trivial", "unless"}
_NEAR = 3


def log_odds(reading: Reading) -> float:
    """Return the log-odds that the statement is dangerous, or -inf if it matches no way."""
    if not _ways(reading):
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
    suspected = _ways(reading)
    suspected.add("any" if suspected else "none")
    return {
        f"bias {language}",
        *[f"length {language} {size}" for size in range(4, len(words), 4)],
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


def _ways(reading: Reading) -> set[str]:
    """Return the names of the ways that the statement matches. A question matches none."""
    if "asks" in reading.frames:
        return set()
    clauses: list[set[str]] = [set()]
    for word in reading.words:
        clauses[-1].update(word.parts, [word.sign + part for part in word.parts])
        if "pause" in word.parts:
            clauses.append(set())
    sentence = reading.frames.union(*clauses)
    return {
        way
        for way, terms in _TERMS
        if not terms[0][1].isdisjoint(sentence)
        for clause in clauses
        if not any(parts.isdisjoint(sentence if anywhere else clause) for anywhere, parts in terms)
    }
