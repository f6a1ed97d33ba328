"""Ranking: a base score from meaning and keywords, what a turn's surroundings add to it, and what kind of line it is.

The weights are round figures from a fit to chat logs, and none is delicate. See docs/reference/performance.md.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from .._util import word_lists
from ..models import SearchMode
from ..storage.records import TurnPart
from ..stores.protocol import rarity
from ..text.dates.reading import asks_when
from ..text.index.terms import index_terms
from .candidates import Candidate, Pool
from .intent import asks_about_the_assistant
from .query import Query

K1, B = 1.2, 0.75
MEANING, KEYWORDS = 0.35, 0.35
MEANING_IN_UNKNOWN_LANGUAGE = 0.005
ORDINARY_RANK = 50  # the similarity of the candidate at this rank counts for nothing, whatever an embedder's scale
LEAST_LEAD = 0.15  # how far from there towards 1 the nearest item must be, to count in full

# By offset in the thread: the share of a neighbour's score that a turn gains, and the weight of the neighbour's terms.
NEIGHBOURS = {-2: 0.2, -1: 0.4, 1: 0.25, 2: 0.2}
NEARBY_TERMS = {-2: 0.7, -1: 0.85, 1: 0.7, 2: 0.5}
WINDOW, THREAD = 0.6, 0.2
DATE, SPEAKER = 0.6, 0.25

# Bonuses for kinds of line that tend to be more useful. Each is a share of the line's score.
WHEN, PERSONAL, SPECIFIC, TASTE, NOT_THE_ASSISTANT = 0.3, 0.1, 0.1, 0.2, 0.1
REPLY = 0.7  # what is left of the assistant's score, unless it is asked about
# What a single statement gains beside its meaning, which counts 1 for the nearest.
STATEMENT_KEYWORDS, STATEMENT_TASTE, STATEMENT_PERSONAL = 0.5, 0.35, 0.15
_CHANCE = 0.01

_PERSONAL = re.compile(r"\b(?:I|[Mm]y|me|[Ww]e|[Oo]ur)\b|[私僕俺]")
_SPECIFIC = re.compile(r'[A-Z](?<=[a-z] .)[a-z]|[\d"“「]')
_LISTS = word_lists.load("recall/intent.toml")
_TASTES, _TIMES = frozenset(index_terms(_LISTS["tastes"])), frozenset(index_terms(_LISTS["times"]))

Rows = NDArray[np.int64]


def rank(pool: Pool, query: Query, mode: SearchMode = "hybrid", *, limit: int) -> list[Candidate]:
    """The candidates that `mode` finds, best first, with `score` and `why`. Most care goes to the first `limit`."""
    if not (candidates := pool.candidates):
        return []
    if mode == "vector" and pool.has_vectors:
        for candidate in candidates:
            candidate.score, candidate.why = candidate.similarity or 0.0, ["meaning"]
        return _best_first(candidate for candidate in candidates if candidate.similarity is not None)
    if mode != "hybrid":
        _match(pool, query.terms)
        for candidate in candidates:
            candidate.score, candidate.why = candidate.match, ["keywords"]
        return _best_first(candidate for candidate in candidates if candidate.match)

    # A speaker's name is on all that they said, and in much that was said to them, so it is no keyword.
    names = {author: query.terms.keys() & index_terms(author) for author in set(map(_author, candidates)) if author}
    named = {author for author, terms in names.items() if terms}
    wanted = {term: weight for term, weight in query.terms.items() if not any(term in name for name in names.values())}
    shares = _match(pool, wanted or query.terms)
    _score_alone(candidates, query, shares)
    _add_surroundings(candidates, shares)
    _add_facets(candidates, query, named)
    _weigh_kinds(_best_first(candidates)[: 2 * limit], query, named)
    return _best_first(candidate for candidate in candidates if pool.has_vectors or candidate.score)


def _match(pool: Pool, wanted: Mapping[str, float]) -> dict[str, float]:
    """BM25 as a share of the query's whole weight, so that one stray word stays a weak match. Returns the shares."""
    candidates = pool.candidates
    for candidate in candidates:
        candidate.matched = wanted.keys() & candidate.terms
    frequencies = pool.frequencies or Counter(term for candidate in candidates for term in candidate.matched)
    total = max(pool.visibility.head.passages, len(candidates), *frequencies.values())
    weights = {term: weight * rarity(frequencies.get(term, 0), total) for term, weight in wanted.items()}
    whole = sum(weights.values())
    shares = {term: weight / whole for term, weight in weights.items()}
    average = sum(len(candidate.terms) for candidate in candidates) / max(len(candidates), 1)
    for candidate in candidates:
        for term in candidate.matched:
            count, length = candidate.terms.count(term), len(candidate.terms)
            candidate.match += shares[term] * count * (K1 + 1) / (count + K1 * (1 - B + B * length / average))
    return shares


def _score_alone(candidates: Sequence[Candidate], query: Query, shares: Mapping[str, float]) -> None:
    of_turn = _scale([candidate.similarity for candidate in candidates if candidate.similarity is not None], query)
    # Some embedders put all single sentences farther away than whole turns.
    cosines = [cosine for candidate in candidates for cosine in candidate.cosines.values()]
    of_sentence = _scale(cosines, query) if len(cosines) >= ORDINARY_RANK else of_turn
    # And all memories, which are not worded as a message is.
    filed = {line.record.id: line.similarity for line in candidates if line.similarity and line.subjects}
    of_filed = _scale(list(filed.values()), query) if len(filed) >= ORDINARY_RANK // 2 else of_turn
    for candidate in candidates:
        candidate.statements = {
            sentence: _as_statement(of_sentence(cosine), sentence, index_terms(sentence), shares)
            for sentence, cosine in candidate.cosines.items()
        }
        if candidate.similarity is not None:
            scale = of_filed if candidate.record.id in filed else of_turn
            candidate.meaning = max([scale(candidate.similarity), *map(of_sentence, candidate.cosines.values())])
            candidate.score = MEANING * candidate.meaning
            candidate.why.append(f"meaning {candidate.similarity:.2f}")
        if candidate.match:
            candidate.score += KEYWORDS * candidate.match
            candidate.why.append(f"keywords {candidate.match:.2f}")


def _scale(cosines: Sequence[float], query: Query) -> Callable[[float], float]:
    """Return a function that gives 0 for an ordinary one of `cosines`, and 1 for the nearest if it stands out."""
    nearest = sorted(cosines, reverse=True) or [0.0]
    ordinary = nearest[:ORDINARY_RANK][-1]
    lead = max(nearest[0] - ordinary, LEAST_LEAD * (1 - ordinary), 1e-6)
    weight = 1.0 if query.understood else MEANING_IN_UNKNOWN_LANGUAGE / MEANING
    return lambda cosine: weight * max(cosine - ordinary, 0.0) / lead


def best_statement(candidate: Candidate) -> float:
    """Score what the user states in `candidate`, whatever was said around it."""
    if candidate.statements:
        return max(candidate.statements.values())
    return _as_statement(candidate.meaning + STATEMENT_KEYWORDS * candidate.match, candidate.text, candidate.terms, {})


def _as_statement(meaning: float, text: str, terms: Sequence[str], shares: Mapping[str, float]) -> float:
    score = meaning + STATEMENT_KEYWORDS * sum(shares[term] for term in shares.keys() & terms)
    bonus = STATEMENT_TASTE * (not _TASTES.isdisjoint(terms)) + STATEMENT_PERSONAL * bool(_PERSONAL.search(text))
    return score + bonus if score > _CHANCE else 0.0


def _add_surroundings(candidates: Sequence[Candidate], shares: Mapping[str, float]) -> None:
    """Add to each turn's score from its neighbours and thread. An answer is often next to the turn that matches."""
    weights = np.array(list(shares.values()))
    # One more row than there are candidates: a neighbour that was not fetched is neither near nor a match.
    scores = np.array([*(candidate.score for candidate in candidates), 0.0])
    matched = [*(candidate.matched for candidate in candidates), set()]
    has_term = np.array([[term in terms for term in shares] for terms in matched])
    threads, neighbours = _layout(candidates)
    around = scores[neighbours] @ np.array(list(NEIGHBOURS.values()))
    nearby = (has_term[neighbours] * np.array(list(NEARBY_TERMS.values()))[:, None]).max(axis=1)
    in_thread = np.zeros_like(has_term)
    np.logical_or.at(in_thread, threads, has_term[:-1])
    added = around + (WINDOW * np.maximum(has_term[:-1], nearby) + THREAD * in_thread[threads]) @ weights
    for candidate, more, borrowed in zip(candidates, added.tolist(), around.tolist(), strict=True):
        if borrowed > 1.5 * candidate.score:
            candidate.why.append("next to a match")
        candidate.score += more


def _layout(candidates: Sequence[Candidate]) -> tuple[Rows, Rows]:
    """For each candidate, a row that stands for its thread, and the rows of its `NEIGHBOURS`, or -1.

    A candidate stands in for a neighbour that does not exist, or a memory could never outrank a turn.
    """
    threads: dict[str, dict[int, int]] = defaultdict(dict)
    for row, candidate in enumerate(candidates):
        if isinstance(turn := candidate.record, TurnPart) and turn.position is not None:
            threads[turn.thread_id][turn.position] = row
    firsts = list(range(len(candidates)))
    neighbours = [[row] * len(NEIGHBOURS) for row in firsts]
    for rows in threads.values():
        first, end = min(rows.values()), max(rows)
        for at, row in rows.items():
            firsts[row] = first
            neighbours[row] = [rows.get(at + step, -1) if 0 <= at + step <= end else row for step in NEIGHBOURS]
    return np.array(firsts), np.array(neighbours)


def _add_facets(candidates: Sequence[Candidate], query: Query, named: Collection[str]) -> None:
    for candidate in candidates:
        if query.is_in_period(candidate.record.at):
            candidate.score += DATE
            candidate.why.append("date")
        if _author(candidate) in named:
            candidate.score += SPEAKER
            candidate.why.append("speaker")


def _weigh_kinds(contenders: Sequence[Candidate], query: Query, named: Collection[str]) -> None:
    when, about_replies = asks_when(query.text), asks_about_the_assistant(query.text)
    for candidate in contenders:
        turn = candidate.record if isinstance(candidate.record, TurnPart) else None
        weight = 1 + SPECIFIC * bool(_SPECIFIC.search(candidate.text))
        weight += TASTE * (not _TASTES.isdisjoint(candidate.terms))
        weight += PERSONAL * (not turn or bool(_PERSONAL.search(candidate.text)))
        is_reply = turn and turn.role == "assistant" and turn.author not in named and not about_replies
        weight += NOT_THE_ASSISTANT * (not is_reply)
        if when and not _TIMES.isdisjoint(candidate.terms):
            weight += WHEN
            candidate.why.append("says when")
        candidate.score *= weight * (REPLY if is_reply else 1)


def _author(candidate: Candidate) -> str | None:
    return candidate.record.author if isinstance(candidate.record, TurnPart) else None


def _best_first(candidates: Iterable[Candidate]) -> list[Candidate]:
    return sorted(
        candidates, key=lambda line: (line.score, line.similarity or 0.0, line.record.at, line.record.id), reverse=True
    )
