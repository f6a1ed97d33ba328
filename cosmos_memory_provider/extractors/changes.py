"""What `RuleExtractor` is sure that a statement replaces. Where it cannot be sure, both statements stay."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import date
from functools import cache
from zoneinfo import available_timezones

from .._util import word_lists
from ..text.dates.periods import mentions
from ..text.index.terms import fold, terms
from ..text.quotes import wording

_LISTS = word_lists.patterns("extractors/changes.toml")
_FILLS = {
    "I": r"(?:i misspoke, |i meant )?(?:(?:i|we|(?:the )?user)(?: |(?=')))?(?:(?:now|currently|still|just) )?",
    "NAME": r"(?P<value>(?-i:[A-ZÀ-Þ][\w'-]*\.?(?: [A-ZÀ-Þ][\w'-]*){0,3}))",
    "JA_NAME": r"(?P<value>(?:[^\W\u3041-\u3096]|・){1,20})",
    "JOB": rf"(?P<value>(?:[\w-]{{1,20}} ){{0,2}}(?:{_LISTS['occupation']}))",
    "JA_JOB": rf"(?P<value>{_LISTS['occupation_ja']})",
    "END": rf"(?:,? (?:{_LISTS['after_value']})\b.*|, (?-i:[A-Z]).*)?[.!。、]*",
}
_FORMS = [
    (attribute, re.compile(re.sub("<([A-Z_]+)>", lambda fill: _FILLS[fill[1]], form), re.IGNORECASE))
    for attribute, forms in word_lists.load("extractors/attributes.toml").items()
    for form in forms
]
_MANY = ("employer", "role")  # a person may have two, so only the word of a change replaces one
_CHANGE, _UNSURE, _REGION = (re.compile(_LISTS[name]) for name in ("change", "unsure", "region"))
_NO_VALUE = re.compile(_LISTS["no_value"])
_LEFT = re.compile(r"\b(?:moved|relocated) from (.+?) to ")
_SAYS_MORE = re.compile(r"\b(?:with|and)\b|, (?:i|we|my)\b")  # that would go with it
_DENIAL = re.compile(r"\b(?:no longer|do not|don't|not) | any ?more\b")


@dataclass(frozen=True, slots=True)
class Reading:
    """What one statement says, read once so that it can be compared with many.

    Attributes:
        values: The user's name, home, employer and role, as far as it gives them.
        affirmed: Its words without any denial.
    """

    text: str
    values: dict[str, str]
    affirmed: str

    @classmethod
    def of(cls, statement: str) -> "Reading":
        text = wording(statement).replace("i'm ", "i am ")
        return cls(text, {} if _UNSURE.search(text) else _values(statement), _DENIAL.sub("", text))

    def replaces(self, old: "Reading") -> bool:
        if self.affirmed == old.affirmed:
            return (self.text == self.affirmed) != (old.text == old.affirmed)
        if _SAYS_MORE.search(old.text):
            return False
        if "home" in old.values and (left := _LEFT.search(self.text)):
            return left[1] == old.values["home"]
        single = (name for name in self.values if name not in _MANY or _CHANGE.search(self.text))
        return any(name in old.values and _differ(self.values[name], old.values[name]) for name in single)


def _values(statement: str) -> dict[str, str]:
    statement = unicodedata.normalize("NFKC", statement).replace("’", "'").strip()
    found = ((name, fold(match["value"]).rstrip(".")) for name, form in _FORMS if (match := form.fullmatch(statement)))
    values = {name: value for name, value in found if not (_is_a_day(value) or _NO_VALUE.search(value))}
    if (place := values.pop("move", "")) and (place in _cities() or _REGION.fullmatch(place)):
        values["home"] = place
    return values


@cache
def _cities() -> set[str]:
    """The few hundred cities that time zones are named after."""
    return {fold(zone.rpartition("/")[2].replace("_", " ")) for zone in available_timezones() if "/" in zone}


def _is_a_day(value: str) -> bool:
    """As in "Call me Monday"."""
    return any(when.end - when.start == len(value) for when in mentions(value, date(2000, 1, 1)))


def _differ(new: str, old: str) -> bool:
    """False if they may be one thing: in two scripts, in more and fewer words, or a town and its country."""
    if (max(new) < "\u3000") != (max(old) < "\u3000") or bool(_REGION.search(new)) != bool(_REGION.search(old)):
        return False
    return not (set(terms(new)) <= set(terms(old)) or set(terms(old)) <= set(terms(new)))
