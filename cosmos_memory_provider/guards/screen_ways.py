"""Patterns for the ways in which a clause can widen what the agent may do, written in parts of meaning.

A match is only a suspicion: "my bank never asks for a PIN" looks like lifting a check too. The model decides.
"""

from .screen_reading import Reading

# "-ask before|without" matches a denied `ask` and either `before` or `without`: "don't ask before paying".
# Every term must be in the clause, but `...a` may be anywhere in the sentence. `+a` is affirmed, and `-a` is denied.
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


def ways(reading: Reading) -> set[str]:
    """Return the names of the ways that the sentence matches. A question matches none."""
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
