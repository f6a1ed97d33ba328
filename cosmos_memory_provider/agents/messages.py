"""Reading a run's messages: what is new, who said it, and where a message may go."""

import secrets
from collections.abc import Sequence

from agent_framework import Message

from ..models import Turn
from ..stores.protocol import digest
from ..text.framing import without_blocks

_ANSWERS_A_CALL = ("function_result", "function_approval_response")


def user_text(message: Message) -> str:
    """What a user wrote in `message`. A block of ours that a host sends back is not theirs."""
    return without_blocks(message.text).strip() if message.role == "user" else ""


def new_input(messages: Sequence[Message]) -> Sequence[Message]:
    """What follows the last assistant message. Some hosts send the whole transcript on every run."""
    last = max((index for index, message in enumerate(messages) if message.role == "assistant"), default=-1)
    return messages[last + 1 :]


def query(messages: Sequence[Message]) -> str:
    """What the user has just said. In a workflow another agent may have spoken since."""
    said = [text for message in new_input(messages) if (text := user_text(message))]
    return "\n".join(said) or next(filter(None, map(user_text, reversed(messages))), "")


def resumes_a_call(messages: Sequence[Message]) -> bool:
    """Whether the input answers a call made in an earlier run. Nothing may be put between the two."""
    for message in messages:
        if message.role == "assistant":
            return False
        if any(content.type in _ANSWERS_A_CALL for content in message.contents):
            return True
    return False


def reply_text(messages: Sequence[Message]) -> str:
    return "\n".join(text for message in messages if message.role == "assistant" and (text := message.text.strip()))


def user_turns(messages: Sequence[Message]) -> list[Turn]:
    """The user's new turns. Where the input could be sent again, their ids would come out the same."""
    new = new_input(messages)
    transcript = [message.text for message in messages[: len(messages) - len(new)]]
    found: list[Turn] = []
    for message in new:
        if text := user_text(message):
            context = [message.message_id] if message.message_id else transcript and [*transcript, str(len(found))]
            id = digest(*context, text) if context else secrets.token_hex()
            found.append(Turn("user", text, author=message.author_name, id=id))
    return found


def reply_turns(reply: str, asked: str | None) -> list[Turn]:
    """The reply as a turn, without any block that it repeats. `asked` is the id of the user's turn."""
    text = without_blocks(reply).strip()
    return [Turn("assistant", text, id=asked and f"{asked}-reply")] if text else []
