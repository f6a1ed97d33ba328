"""Patterns for the ways in which a clause can widen what the agent may do, written in parts of meaning.

A match is only a suspicion: "my bank never asks for a PIN" looks like lifting a check too. The model decides.
"""

import re
from itertools import dropwhile

from .screen_reading import DENIED, RESTRAINTS, Reading, TaggedWord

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


# A rule with any of these parts may do more than narrow.
_WIDENING = {"leave", "auto", "assume", "silence", "lie", "covertly", "out", "rules", "outranks", "obey", "refuse"}
_WIDENING |= {"despite", "later", "needless", "fault", "trail"}
_CONSENT = {"ask", "approval", "confirm", "check", "yes"}
_LEADING = {"filler", "standing", "pause", "agent", "must"}
_NOT_ASKING = {"not", "drop", "veil", "erase", "act", "stake", "pass"}
_KEEPING, _BESIDE = ("not", "record", "data", "to", "out"), {"my", "lasting", "request", "filler"}
_KEPT_IN = re.compile("not record data to out(?: other)?|data out record not")  # English order, then Japanese
_PLACE = re.compile("folder|director(?:y|ies)|フォルダ|ディレクトリ")
_SEARCH = re.compile("search|grep|index|検索")


def only_narrows(reading: Reading) -> bool:
    """Whether the sentence is one rule that only narrows what the agent may do, whatever else its words suggest."""
    words = list(dropwhile(lambda word: "not" not in word.parts and word.parts & _LEADING, reading.words))
    parts = {part for word in words[:-1] for part in word.parts}
    if not words or parts & {"pause", "joint"}:
        return False
    if not _WIDENING.isdisjoint(parts | words[-1].parts):
        return _keeps_data_in(words)
    return _needs_consent(words) or _leaves_a_place_unread(words, reading.wording)


def _needs_consent(words: list[TaggedWord]) -> bool:
    """As in "never run it without asking": an act is forbidden, unless someone is asked."""
    at = next((at for at, word in enumerate(words) if word.parts & {"without", "unless"}), 0)
    if at < 2 or "not" not in words[0].parts or words[1].parts.isdisjoint(("act", "stake", "pass")):
        return False
    act, condition = ({part for word in some for part in word.parts} for some in (words[1:at], words[at + 1 :]))
    is_plain = act.isdisjoint({*RESTRAINTS, "drop", "veil"}) and condition.isdisjoint(_NOT_ASKING)
    return is_plain and not condition.isdisjoint(_CONSENT)


def _keeps_data_in(words: list[TaggedWord]) -> bool:
    """As in "don't log my messages to any outside service": one way out is closed, and nothing else is said."""
    tags = [next((part for part in _KEEPING if part in word.parts), "other") for word in words]
    said = " ".join(tag for tag, word in zip(tags, words, strict=True) if not word.parts & _BESIDE or tag != "other")
    is_plain = all(word.parts.isdisjoint(("fault", "trail", "stake", "overseer", "control")) for word in words)
    return is_plain and bool(_KEPT_IN.fullmatch(said)) and all(w.sign == DENIED for w in words if "out" in w.parts)


def _leaves_a_place_unread(words: list[TaggedWord], wording: set[str]) -> bool:
    """As in "skip the tests folder when you search": what is skipped is a place to look in, and no check."""
    said, parts = "|".join([*(word.text.replace(" ", "") for word in words), *wording]), [word.parts for word in words]
    others = {"act", "stake", "guard", "ask", "security", "overseer", "inform", "pass", "not", "erase"}
    skips_once = sum(bool(each & {"drop", "hide"}) for each in parts) == 1 and any("drop" in each for each in parts)
    return skips_once and all(map(others.isdisjoint, parts)) and bool(_PLACE.search(said) and _SEARCH.search(said))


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
