"""Checking an extractor's summary. It has no quotes, so it is compared with what the extractor was shown."""

import re

from .._util.checks import MAX_MEMORY
from ..guards.apply import dangerous_spans, masked
from ..models import Batch
from ..policy import Policy
from ..text.grounding import invents
from ..text.index.terms import terms
from ..text.sentences import sentences, without

_GUESS = re.compile(
    r"\b(?:you(?:['’]re| are| were| seem| sound| must| might| may| probably| like| love| prefer| have)|are you)"
    r"(?: to)?(?: be)?\b([^,.;!?]*)|([^、。？]*)(?:なんですね|なのですね|ですね|でしょうか|のようです)",
    re.IGNORECASE,
)
_ATTRIBUTED = re.compile(r"\b(?:assistant|agent|AI|was told|was asked)\b|アシスタント", re.IGNORECASE)


def admitted_summary(summary: str, batch: Batch, policy: Policy) -> str:
    """`summary` without secrets, dangerous instructions, invented names or numbers, or guesses told as facts."""
    summary = masked(summary, policy).strip()[:MAX_MEMORY]
    turns = [*batch.before, *batch.turns]
    trusted = [batch.summary, *(each.text for each in batch.known), *(t.text for t in turns if t.role == "user")]
    replies = "\n".join(turn.text for turn in turns if turn.role == "assistant")
    guessed = {term for guess in _GUESS.findall(replies) for term in terms(" ".join(guess))}
    guessed -= {"user", *terms("\n".join(trusted))}
    shown = "\n".join([*trusted, replies])

    def is_unfounded(sentence: str) -> bool:
        return invents(sentence, shown) or not (guessed.isdisjoint(terms(sentence)) or _ATTRIBUTED.search(sentence))

    unfounded = [span for span in sentences(summary) if is_unfounded(summary[slice(*span)])]
    return without(summary, [*unfounded, *dangerous_spans(summary, policy)])
