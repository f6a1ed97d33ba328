"""Which of a turn's sentences to show, and which turns tell nothing."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import filterfalse

from ..storage.records import TurnPart
from ..storage.sentence_vectors import is_question
from ..text.framing import is_code
from ..text.index.terms import index_terms
from ..text.sentences import sentences
from .candidates import Candidate
from .intent import subject_terms
from .query import Query

SHORT_TURN = 200
NEARLY_AS_GOOD = 0.75  # of the best sentence's score
_ANSWER = re.compile(r"\W*(?:yes|yeah|yep|no|nope|sure)\b", re.IGNORECASE)


def tells_nothing(candidate: Candidate) -> bool:
    """True for "OK." and "Tell me more.", but not for a user's yes or no, which answers something."""
    if not isinstance(turn := candidate.record, TurnPart) or len(candidate.text) > 60:
        return False
    return not subject_terms(candidate.text) and not (turn.role == "user" and _ANSWER.match(candidate.text))


def only_asks(candidate: Candidate) -> bool:
    text = candidate.text
    return is_question(text) and not any(map(subject_terms, filterfalse(is_question, _sentences(text))))


def of_user(candidate: Candidate, query: Query) -> Candidate:
    """Keep the statements that score best, and any sentence that holds much of the query."""
    if not candidate.statements or len(candidate.text) <= SHORT_TURN:
        return candidate
    least = NEARLY_AS_GOOD * max(candidate.statements.values())
    chosen = [
        number
        for number, sentence in enumerate(_sentences(candidate.text))
        if candidate.statements.get(sentence, -1.0) >= least or _share(sentence, query) >= 0.4
    ]
    return excerpt(candidate, chosen)


def of_assistant(candidate: Candidate, query: Query, room: int) -> Candidate:
    """Keep about `room` characters: the sentences with the query's words, and then the earliest."""
    if len(candidate.text) <= room or is_code(candidate.text):
        return candidate
    texts, chosen = _sentences(candidate.text), []
    for number in sorted(range(len(texts)), key=lambda number: -_share(texts[number], query)):
        if room > 0 and subject_terms(texts[number]):
            room -= len(texts[number])
            chosen.append(number)
    return excerpt(candidate, sorted(chosen))


def excerpt(candidate: Candidate, numbers: Sequence[int]) -> Candidate:
    """`candidate` cut down to the sentences with these numbers, or whole if it has none of them."""
    text = ""
    for number, sentence in enumerate(_sentences(candidate.text) if numbers else ()):
        if number in numbers:
            text += ("" if not text else " " if number - 1 in numbers else " … ") + sentence
    return replace(candidate, text=text, sentence_numbers=tuple(numbers)) if text else candidate


def _sentences(text: str) -> list[str]:
    return [text[start:end] for start, end in sentences(text)]


def _share(sentence: str, query: Query) -> float:
    return len(query.terms.keys() & index_terms(sentence)) / max(len(query.terms), 1)
