"""Brings what an earlier release stored or exported up to this format. No other module knows an older one.

A migration is a pure function from the JSON of one record to that of the next format. A record is migrated whenever
it is read, so nothing has to be rewritten first. See docs/internals/stored-format.md.
"""

import re
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import Any

from ..errors import ConfigurationError
from ..stores.protocol import digest
from ..text.index.terms import fold, index_terms
from ..text.signatures import specific, values

Body = dict[str, Any]


def migrated(type: str, body: Body) -> Body:
    """Return the `body` of a record of this `type` in today's format. The argument is left as it is."""
    stored = body.get("format", 1)  # an item of format 2 does not say so either, and `_to_2` does it no harm
    if stored > FORMAT:
        raise ConfigurationError(
            f"The store has format version {stored}, and this release reads up to {FORMAT}."
            " Upgrade cosmos-memory-provider."
        )
    for migration in _MIGRATIONS[stored - 1 :]:
        body = migration(type, body)
    return body


def _to_2(type: str, body: Body) -> Body:
    """A deletion had one step, for all of its ids."""
    if type == "head" and "ids" in (cleanup := body.get("cleanup", {})):
        return body | {"cleanup": {"step": cleanup["ids"]} | cleanup}
    return body


def _to_3(type: str, body: Body) -> Body:
    match type:
        case "about":
            return {"model": body.get("model", ""), "dimensions": body.get("dimensions", 0)}
        case "summary" if body.get("stale_at") or body.get("confidence", 1) < 1:  # they were for the whole of it
            fading = {"until": body.get("stale_at"), "confidence": body.get("confidence", 1), "echo": True}
            return body | {"marks": [{"start": 0, "end": len(body.get("text", ""))} | fading]}
        case "head":
            return _head_to_3(body)
        case "memory" if body.get("explicit") and _has_chosen_expiry(body):
            return body | {"has_own_expiry": True}
        case "memory" if body.get("kind") == "episodic" and _has_chosen_expiry(body):  # by the speaker's words
            return body | {"valid_until": body["expires_at"]}
    return body


_MIGRATIONS: tuple[Callable[[str, Body], Body], ...] = (_to_2, _to_3)
FORMAT = len(_MIGRATIONS) + 1


def _has_chosen_expiry(memory: Body) -> bool:
    """Nothing said where an expiry came from. One from the policy is taken to be a whole number of days away."""
    try:
        lifetime = datetime.fromisoformat(memory["expires_at"]) - datetime.fromisoformat(memory["at"])
    except (KeyError, TypeError, ValueError):  # it has none, or validation will say what is wrong
        return False
    return bool(lifetime % timedelta(days=1))


def _head_to_3(head: Body) -> Body:
    """Signatures had other names and stems. The head listed no deletions, and the keywords had no version."""
    changes = {"hide_rules": list(map(_restemmed, head.get("veils", ()))), "unlisted_at": head.get("deleted_at", 0)}
    changes["was_merged"] = head.get("merged", False)
    if cleanup := head.get("cleanup"):
        rules, carried = (list(map(_restemmed, cleanup.get(name, ()))) for name in ("veils", "carried"))
        changes["cleanup"] = cleanup | {
            "rules": rules,
            "carried": carried,
            "kept": cleanup.get("earlier_questions", ()),
        }
    return head | changes | {"index_version": 0}


def _restemmed(rule: Body) -> Body:
    """Make a hide rule or redaction of format 2, whose stems were our own, match the same words today.

    Its text may be deleted already, and a stem does not say which word it came from: "car" also stood for "care". So
    each stem becomes every word that it may have stood for.
    """

    def words(texts: Iterable[str]) -> str:
        return " ".join(word for text in texts for old in re.findall(r"[^ +-]+", text) for word in _inflections(old))

    old = rule["trace"]
    own, successor = (
        words([*old.get("terms", ()), *old.get("statements", ())]),
        specific(words(old.get("successor", ()))),
    )
    terms = specific(own) - successor
    # It said only whether surviving memories share its words, and not which words.
    shared = "shared" if rule.get("neighbours") or rule.get("wider") else "terms"
    signature = {shared: terms, "values": values("\n".join(old.get("values", ())))}
    changes = {"words": index_terms(own), "successor": successor - specific(own) if old.get("successor") else None}
    return rule | changes | {"signature": signature}


def _inflections(old_stem: str) -> list[str]:
    """The words that format 2 cut down to `old_stem`. Most are not English, which does no harm."""
    if len(old_stem) < 3 or not old_stem.isalpha() or not old_stem[-1].isascii():
        return [old_stem]
    endings = ["", "e", "s", "es", "ed", "ing", old_stem[-1] + "ed", old_stem[-1] + "ing"]
    return [old_stem + ending for ending in endings] + ([old_stem[:-1] + "ies"] if old_stem[-1] == "y" else [])


_NUMBERS = "zero one two three four five six seven eight nine ten".split()  # noqa: SIM905
_REWORDED = {
    r"(?<=\d),(?=\d{3}(?!\d))": "",
    r"\bcan(?:'t|not)\b": "can not",
    r"n't\b": " not",
    r"(?<=\bit)'s\b|'re\b": " is",
    r"'ve\b|\bhas\b": " have",
    r"(never|not)(.*) again\b": r"\1\2 anymore",
    r"\b(?:actually|currently|really|also|please|now)\b|\b(?:again|too|as well)(?=[.!]*$|,)": "",
    r"\b(?:the )?user's\b": "my",
    r"\bthe user\b|\bme\b": "i",
    r"(^|\b(?:and|but|not|never|always|only) )i\b": r"\1",
    r"(?<=\bi )(\w+[^\Wsu])s\b": r"\1",
    r"する(?=。|$)": "し",
    r"ない(?=。|$)": "¬",
}


def former_removal_id(wording: str) -> str:
    """The id under which format 2 marked a removed guideline. Only this digest was stored, so it cannot be migrated.

    That format reduced a wording by many rules. These are the ones that advice to an agent tends to meet.
    """
    text = re.sub(rf"\b(?:{'|'.join(_NUMBERS)})\b", lambda found: str(_NUMBERS.index(found[0])), fold(wording))
    for pattern, replacement in _REWORDED.items():
        text = re.sub(pattern, replacement, text)
    words = re.findall(r"(?<!\w)-(?=\d)|\d+(?:[.:/]\d+)*|[^\W\d_]+(?:-(?!\w))?|[^\w\s.,;:!\"'()\-–—…。、「」]", text)
    silent = ("am", "is", "are", "do", "does", "a", "an", "the", "my", "their")
    return f"x{digest(' '.join(word for word in words if word not in silent))}"
