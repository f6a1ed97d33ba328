"""Cuts forgotten words out of stored messages, by the same rules as out of turns."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from ..storage.cleanups import Forget
from ..storage.restatements import Context, Voice
from ..text.framing import without_blocks
from ..text.sentences import Span, around
from .message_text import Stored, reworded, words

FORGOTTEN = "[forgotten]"

_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")


@dataclass(frozen=True, slots=True)
class Redactor:
    """Applies one `forget` to one thread's history."""

    forget: Forget
    thread_id: str
    at: datetime

    def messages(self, messages: list[Stored], *, about_forgetting: bool) -> list[Stored]:
        """Redact one run's messages. A reply to the deleted words, or a request to forget, is matched more loosely."""
        said = [text for message in messages if message["role"] == "user" for text, _ in words(message)]
        asking = Context(self.thread_id, answers=about_forgetting)
        replying = asking if about_forgetting else self.forget.context(self.thread_id, self.at, said)
        left = []
        for message in messages:
            spoken = [content.get("text") for content in message["contents"]]
            context = replace(asking, author=message.get("author_name")) if message["role"] == "user" else replying
            left.append(reworded(message, partial(self.text, role=message["role"], context=context, spoken=spoken)))
        return messages if left == messages else [_without_encrypted_reasoning(message) for message in left]

    def text(
        self,
        text: str,
        label: str = "",
        *,
        role: str,
        context: Context | None = None,
        spoken: Collection[str] | None = None,
    ) -> str:
        """Redact one text of a message. `spoken` has those of its texts that are not a tool's data."""
        is_data = role == "tool" or (spoken is not None and text not in spoken)
        voice: Voice = "user" if role == "user" else "data" if is_data else "assistant"

        def spans(text: str) -> list[Span]:
            return self.forget.said(text, voice, context or self.forget.context(self.thread_id, self.at, []))

        # Drop search results whole: they may quote deleted words from any thread, and can be fetched again.
        left = without_blocks(text)
        if label and not spans(left) and not spans(label):
            # {"job": "nurse"} says more than "nurse" does.
            left = "" if spans(f"{label.replace('_', ' ')}: {left}") else left
        left = _cut(left, spans(left))
        if _ESCAPE.search(left) and spans(_ESCAPE.sub(lambda match: chr(int(match[1], 16)), left)):
            left = ""
        return text if left == text else left.strip() or FORGOTTEN


def _cut(text: str, spans: list[Span]) -> str:
    """Remove `spans`. Unlike `sentences.without`, this keeps line breaks and indentation."""
    return "".join(around(text, [(start, end + text.startswith(" ", end)) for start, end in spans]))


def _without_encrypted_reasoning(message: Stored) -> Stored:
    """Drop a model's encrypted reasoning, which cannot be searched for the deleted words."""
    encrypted = [
        content
        for content in message["contents"]
        if content["type"] == "text_reasoning" and "protected_data" in content
    ]
    return message | {"contents": [content for content in message["contents"] if content not in encrypted]}
