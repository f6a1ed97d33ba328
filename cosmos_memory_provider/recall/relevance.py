"""Which lines are worth showing, and how many: few, when nothing in memory is about the query."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import filterfalse, takewhile

from ..storage.records import MemoryRecord, State, ThreadRecord, TurnPart
from . import excerpts, intent
from .candidates import Candidate, Pool
from .query import Query
from .ranking import best_statement

# As `topicality` rises from the first to the second, a block grows from a few lines to its whole budget.
OFF_TOPIC, ON_TOPIC = 0.33, 0.45
A_FEW_LINES, SHORT_LINE = 4, 125
UNLEARNED_LINES = 4
_KEYWORDS_BESIDE_MEANING = 0.3
_PER_SHARED_WORD = 0.1
# If even the farthest item is this near, the embedder's cosines are all high, and chance alone gives a larger lead.
_CROWDED, _CROWDING = 0.4, 0.4
RELATED = 0.5  # the `meaning` that a question or a reply needs, if it has none of the query's words
STRONG_MEANING, STRONG_MATCH = 0.6, 0.4
UNRELATED = 0.1  # a cosine that is low under any embedder
# The share of a block that the user's own statements get first, and that share if the assistant is asked about.
STATEMENTS, STATEMENTS_BESIDE_REPLIES = 0.65, 0.2
BEST_REPLY, OTHER_REPLY = 400, 150  # characters of the assistant's turns; three times as many if it is asked about
LAST_TURNS = 8


def worth_showing(ranked: Sequence[Candidate], pool: Pool, query: Query, budget: int) -> list[Candidate]:
    """What a block may spend its budget on, in order."""
    share = max(topicality(ranked, query) - OFF_TOPIC, 0) / (ON_TOPIC - OFF_TOPIC)
    dated = any(query.is_in_period(line.record.at) for line in ranked)
    about_replies = intent.asks_about_the_assistant(query.text)
    useful = _useful(ranked, pool, query)
    stated = filterfalse(pool.is_between_people, filter(is_the_users, useful))
    best_stated = takewhile(best_statement, sorted(stated, key=best_statement, reverse=True))
    lines = interleaved(
        (excerpts.of_user(line, query) for line in best_stated),
        _excerpts(useful, pool, query, 3 if about_replies else 1),
        STATEMENTS_BESIDE_REPLIES if about_replies or dated else STATEMENTS,
    )
    # Only a question about the past has replaced memories among its candidates. They rank low, having no vectors.
    replaced = [line for line in ranked if isinstance(line.record, MemoryRecord) and line.record.status != "active"]
    lines = interleaved(replaced[:A_FEW_LINES], lines, 0.9)
    return list(_within(lines, 3 * budget if dated or share >= 1 else A_FEW_LINES * SHORT_LINE + share * budget))


def beside_subjects(lines: Sequence[Candidate], query: Query) -> list[Candidate]:
    """Those of `lines` that still help once a subject's record is shown: the strong matches, and the unfiled."""
    is_a_day = query.period is not None and (query.period[1] - query.period[0]).days <= 10

    def helps(line: Candidate) -> bool:
        is_unfiled = isinstance(line.record, MemoryRecord) and not line.record.subjects
        is_strong = (
            line.meaning >= STRONG_MEANING
            or line.match >= STRONG_MATCH
            or (is_a_day and query.is_in_period(line.record.at))
        )
        return is_strong or (is_unfiled and bool(line.match or line.meaning >= RELATED))

    return list(filter(helps, lines))


def with_unlearned(shown: Sequence[Candidate], pool: Pool, budget: int) -> list[Candidate]:
    """Add what the user has just said. It has no vector yet, and may overturn the profile."""
    unlearned = sorted(filter(_is_unlearned, pool.candidates), key=lambda line: line.record.at, reverse=True)
    newest = list(_within(unlearned[:UNLEARNED_LINES], budget / 4))
    for line in newest:
        line.why.append("not yet learned")
    return list({line.record.id: line for line in (*shown[:A_FEW_LINES], *newest, *shown)}.values())


def interleaved(first: Iterable[Candidate], second: Iterable[Candidate], share: float) -> Iterator[Candidate]:
    """Merge two rankings without repeats, so that `first` has `share` of the characters for as long as it lasts."""
    rankings, spent, seen = [iter(first), iter(second)], [0.0, 0.0], set()
    while min(spent) < math.inf:
        side = spent.index(min(spent))
        if (candidate := next(rankings[side], None)) is None:
            spent[side] = math.inf
        elif candidate.record.id not in seen:
            seen.add(candidate.record.id)
            spent[side] += len(candidate.text) / (1 - share if side else share)
            yield candidate


def latest_thread(pool: Pool, query: Query, current: str | None) -> list[Candidate]:
    """The summary and the last turns of the latest thread but the `current` one."""
    told = [line for line in pool.candidates if line.thread_id not in (None, current)]
    told.sort(key=lambda line: (line.record.at, getattr(line.record, "seq", "")), reverse=True)
    last = [line for line in told if line.thread_id == told[0].thread_id and not excerpts.tells_nothing(line)]
    last.sort(key=lambda line: not isinstance(line.record, ThreadRecord))
    for line in last:
        line.why.append("latest thread")
    return [
        line if is_the_users(line) else excerpts.of_assistant(line, query, BEST_REPLY) for line in last[:LAST_TURNS]
    ]


def _useful(ranked: Sequence[Candidate], pool: Pool, query: Query) -> list[Candidate]:
    """Leave out the turns that tell nothing, and those that have nothing to do with the query."""
    related = [line for line in ranked if line.match or line.meaning >= RELATED or query.is_in_period(line.record.at)]
    ids = {line.record.id for line in related}
    threads = {line.thread_id for line in related}
    turns = {line.record.turn for line in related if isinstance(line.record, TurnPart)}

    def is_useful(candidate: Candidate) -> bool:
        if not isinstance(turn := candidate.record, TurnPart) or pool.is_between_people(candidate):
            return True
        if excerpts.tells_nothing(candidate) and not (candidate.match and turn.role == "user"):
            return False
        if turn.id in ids:
            return True
        if turn.role == "assistant":
            return turn.reply_to in turns
        similarity = candidate.similarity
        is_far = similarity is not None and max([similarity, *candidate.cosines.values()]) < UNRELATED
        return not excerpts.only_asks(candidate) and (turn.thread_id in threads or (query.understood and not is_far))

    return list(filter(is_useful, ranked))


def _excerpts(ranked: Sequence[Candidate], pool: Pool, query: Query, scale: int) -> Iterator[Candidate]:
    room = BEST_REPLY
    for candidate in ranked:
        is_reply = isinstance(candidate.record, TurnPart) and candidate.record.role == "assistant"
        if is_reply and not pool.is_between_people(candidate):
            yield excerpts.of_assistant(candidate, query, scale * room)
            room = OTHER_REPLY
        else:
            yield excerpts.of_user(candidate, query)


def is_the_users(candidate: Candidate) -> bool:
    """Whether it is a memory, or a turn in which the user states something."""
    if isinstance(record := candidate.record, TurnPart):
        return record.role == "user" and (bool(candidate.statements) or not excerpts.only_asks(candidate))
    return isinstance(record, MemoryRecord)


def lead(cosine: float, farthest: float) -> float:
    """Unrelated texts have a cosine near 0 under one model and 0.75 under another. The farthest item shows which."""
    return (cosine - farthest) / max(1 - farthest, 1e-6) - _CROWDING * max(farthest - _CROWDED, 0.0)


def topicality(ranked: Sequence[Candidate], query: Query) -> float:
    """About 0.2 if the best candidates are so by chance, and over 0.5 if they are about the query."""
    cosines = [candidate.similarity for candidate in ranked if candidate.similarity is not None and query.understood]
    ahead = lead(max(cosines, default=0.0), max(min(cosines, default=0.0), 0.0))
    strengths = [
        ahead + _KEYWORDS_BESIDE_MEANING * candidate.match
        if cosines and candidate.similarity is not None
        else candidate.match + _PER_SHARED_WORD * sum(query.terms[term] for term in candidate.matched)
        for candidate in ranked
    ]
    return max(strengths, default=0.0)


def _within(candidates: Iterable[Candidate], room: float) -> Iterator[Candidate]:
    """The first of `candidates`, however long, and as many more as fit."""
    for place, candidate in enumerate(candidates):
        room -= max(len(candidate.text), SHORT_LINE)
        if place and room < 0:
            return
        yield candidate


def _is_unlearned(candidate: Candidate) -> bool:
    record = candidate.record
    is_pending = isinstance(record, TurnPart) and record.state == State.PENDING and record.role == "user"
    return is_pending and not excerpts.tells_nothing(candidate)
