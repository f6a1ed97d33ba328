"""A query as the stores and the ranker read it."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo

from .._util.strings import shortened
from ..guards.apply import masked
from ..storage.transactions import Transactions
from ..stores.protocol import MAX_TERMS
from ..text.dates.reading import named_period
from ..text.index.terms import GRAMMAR, encode, has_hiragana, index_terms, search_terms

MAX_QUERY = 2000
HIRAGANA_WEIGHT = 0.4  # a pair with hiragana in it often straddles two words
_NAME = re.compile(r"(?<=[\w,] )[A-Z]\w+")


@dataclass(frozen=True, slots=True)
class Query:
    """Its text is masked, and no longer than an embedder takes.

    Attributes:
        terms: Index terms, each with how much it counts for.
        common: Terms that may be on a great many items: names, and what looks like grammar.
        period: The time that it names, widened to when the user may have spoken of it.
        understood: False if the embedder is known not to support its language.
    """

    text: str
    terms: dict[str, float]
    common: list[str]
    period: tuple[datetime, datetime] | None
    understood: bool

    @classmethod
    def of(cls, text: str, transactions: Transactions, timezone: tzinfo | None = None) -> "Query":
        # Cut twice: masking must see past the final cut, or half a secret would be left at its edge.
        # Both ends are kept, as a question stands before or after what was pasted.
        text = shortened(masked(shortened(text, 8 * MAX_QUERY, "\n"), transactions.policy), MAX_QUERY, "\n").strip()
        terms = {encode(term): HIRAGANA_WEIGHT if has_hiragana(term) else 1.0 for term in _chosen(text)}
        names = set(index_terms(" ".join(_NAME.findall(text))))
        common = [term for term, weight in terms.items() if weight < 1 or term in names]
        named = named_period(text, transactions.db.now().astimezone(timezone or UTC))
        told = named and named[0].year > 1900 and named[1].year < 9000  # 0001-01-01 is a placeholder, not a day
        period = (named[0] - timedelta(days=1), named[1] + timedelta(days=7)) if named and told else None
        return cls(text, terms, common, period, transactions.db.vectors.knows(text))

    def is_in_period(self, at: datetime) -> bool:
        return self.period is not None and self.period[0] <= at <= self.period[1]


def _chosen(text: str) -> list[str]:
    """Choose as many terms as a store takes: whole words first, and then those nearest to either end."""
    terms = list(dict.fromkeys(search_terms(text)))
    if len(GRAMMAR.intersection(terms)) > 1:  # one alone may be English, as "AI" or "EU" is
        terms = [term for term in terms if term not in GRAMMAR] or terms
    places = sorted(range(len(terms)), key=lambda at: (has_hiragana(terms[at]), min(at, len(terms) - 1 - at)))
    return [terms[at] for at in sorted(places[:MAX_TERMS])]
