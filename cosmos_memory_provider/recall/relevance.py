"""How much of a ranking is worth showing: little, when nothing in memory is about the query."""

from collections.abc import Iterator, Sequence

from ..storage.records import State, TurnPart
from .candidates import Candidate, Pool
from .query import Query

# As `_topicality` rises from the first to the second, a block grows from a few lines to its whole budget.
OFF_TOPIC, ON_TOPIC = 0.33, 0.45
A_FEW_LINES, SHORT_LINE = 4, 125
UNLEARNED_LINES = 4
_KEYWORDS_BESIDE_MEANING = 0.3
_EACH_SHARED_WORD = 0.1


def worth_showing(ranked: Sequence[Candidate], pool: Pool, query: Query, budget: int) -> list[Candidate]:
    """What a block may spend its budget on, in order."""
    share = max(_topicality(ranked, query) - OFF_TOPIC, 0) / (ON_TOPIC - OFF_TOPIC)
    dated = query.period and any("date" in each.why for each in ranked)
    shown = list(ranked if dated or share >= 1 else _within(ranked, A_FEW_LINES * SHORT_LINE + share * budget))
    # What the user has just said has no vector yet, and may overturn the profile.
    unlearned = sorted(filter(_is_unlearned, pool.candidates), key=lambda each: each.record.at, reverse=True)
    newest = list(_within(unlearned[:UNLEARNED_LINES], budget / 4))
    for each in newest:
        each.why.append("not yet learned")
    return list({each.record.id: each for each in (*shown[:A_FEW_LINES], *newest, *shown)}.values())


def _topicality(ranked: Sequence[Candidate], query: Query) -> float:
    """About 0.2 if the best candidates are so by chance, and over 0.5 if they are about the query."""
    cosines = [each.similarity for each in ranked if each.similarity is not None and query.understood]
    # Unrelated texts have a cosine near 0 under one model and 0.75 under another. The farthest item shows which.
    farthest = max(min(cosines, default=0.0), 0.0)
    lead = (max(cosines, default=0.0) - farthest) / max(1 - farthest, 1e-6)
    strengths = [
        lead + _KEYWORDS_BESIDE_MEANING * each.match
        if cosines and each.similarity is not None
        else each.match + _EACH_SHARED_WORD * sum(query.terms[term] for term in each.matched)
        for each in ranked
    ]
    return max(strengths, default=0.0)


def _within(candidates: Sequence[Candidate], room: float) -> Iterator[Candidate]:
    """The first of `candidates`, however long, and as many more as fit."""
    for place, each in enumerate(candidates):
        room -= max(len(each.text), SHORT_LINE)
        if place and room < 0:
            return
        yield each


def _is_unlearned(candidate: Candidate) -> bool:
    record = candidate.record
    return isinstance(record, TurnPart) and record.state == State.PENDING and record.role == "user"
