"""Fitting stored history to a run: what its input repeats, and where the last few messages may begin."""

from collections.abc import Sequence
from typing import NamedTuple

from agent_framework import Message

from ..sessions.redaction import FORGOTTEN
from ..text.sentences import clauses

COMPARED = 8000
"""Long messages are told apart by this many of their first characters."""


class Line(NamedTuple):
    """What is compared of a message. `cut` means that a `forget` may have taken some of its text."""

    role: str
    text: str
    id: str | None
    cut: bool = False

    def matches(self, sent: "Line") -> bool:
        if self.role != sent.role or not self.cut:
            return self.role == sent.role and self.text[:COMPARED] == sent.text[:COMPARED]
        return self.is_blank or all(self.text[slice(*span)] in sent.text for span in clauses(self.text[:COMPARED]))

    @property
    def is_blank(self) -> bool:
        return self.cut and self.text == FORGOTTEN


class Replay(NamedTuple):
    """The messages of an input up to `end` were sent before, and stand for the stored ones from `start` on."""

    end: int
    start: int


def replay(stored: Sequence[Line], sent: Sequence[Line], answered: int, *, complete: bool) -> Replay:
    """Find how much of `sent` is already stored. Hosts reshape tool calls, so only spoken text is compared.

    Args:
        answered: Where the agent's own last message in `sent` ends.
        complete: Nothing was ever deleted. Otherwise a transcript that we do not know may be one that was.
    """
    old, new = _spoken(stored), _spoken(sent)
    pairs = _overlap(stored, sent, old, new)
    # An edited or regenerated conversation no longer ends as the stored one does, but has a question of it.
    asked = [j for j in new if j < answered and sent[j].role == "user"]
    known = [i for i in old if not stored[i].is_blank]
    pairs = pairs or next(([(i, j)] for j in asked for i in known if stored[i].matches(sent[j])), [])
    ids = {line.id: i for i, line in enumerate(stored) if line.id}
    pairs += [(ids[s.id], j) for j, s in enumerate(sent) if s.id in ids and stored[ids[s.id]].matches(s)]
    end = max([answered if pairs or not complete else 0, *(j + 1 for _, j in pairs)])
    return Replay(end, min((i for i, _ in pairs), default=len(stored)))


def window(history: Sequence[Message], most: int | None, coming: Sequence[Message]) -> list[Message]:
    """At most the last `most` messages, with no result that lacks its call. A call that `coming` answers stays."""
    start = 0 if most is None else max(0, len(history) - most)
    for call_id in _ids(coming, "function_result", "function_approval_response"):
        calls = [at for at, message in enumerate(history) if call_id in _ids([message], "function_call")]
        start = min([start, *calls[-1:]])
    kept, called = [], set[str | None]()
    for message in history[start:]:
        called |= _ids([message], "function_call", "function_approval_request")
        message.contents = [c for c in message.contents if c.type != "function_result" or c.call_id in called]
        kept += [message] if message.contents else []
    return kept


def in_steps(most: int, total: int) -> int:
    """How many of `total` messages to load, so that the first stays the same for as long as `most` allows."""
    step = min(most, 2 * (most // 4 + 1))  # even, so that a plain talk's window opens with the user's message
    return most - (most - total) % step


def _spoken(lines: Sequence[Line]) -> list[int]:
    return [at for at, line in enumerate(lines) if line.role in ("user", "assistant") and line.text]


def _overlap(stored: Sequence[Line], sent: Sequence[Line], old: list[int], new: list[int]) -> list[tuple[int, int]]:
    """Pair up the positions where the start of `sent` matches the end of `stored`. Either may begin earlier."""
    for end in (*range(min(len(old), len(new)), 0, -1), *range(len(new), len(old), -1)):
        pairs = list(zip(reversed(old), reversed(new[:end]), strict=False))
        if not all(stored[i].matches(sent[j]) for i, j in pairs):
            continue
        # A match must include a reply, as people repeat themselves. Forgotten messages alone would match anything.
        meaningful = end < len(new) or not all(stored[i].is_blank for i, _ in pairs)
        if meaningful and any(sent[j].role == "assistant" for _, j in pairs):
            return pairs
    return []


def _ids(messages: Sequence[Message], *types: str) -> set[str | None]:
    contents = (content for message in messages for content in message.contents if content.type in types)
    return {(content.function_call or content).call_id for content in contents}
