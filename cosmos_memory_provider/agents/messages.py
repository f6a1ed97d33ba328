"""Reading a run's messages: what is new, who said it, and where a message may go."""

from collections.abc import Sequence

from agent_framework import Message

from ..guards.apply import masked_dialogue
from ..guards.secrets import asks_for_secret
from ..models import Turn
from ..policy import Policy
from ..stores.protocol import digest
from ..text.framing import without_blocks
from ..text.thinking import final_answer
from .framework import WorkflowStep, is_handoff_result, source_of

_ANSWERS_A_CALL = ("function_result", "function_approval_response")
_LONGEST_QUESTION = 4000


def user_text(message: Message) -> str:
    """What a user wrote in `message`. A block of ours that a host sends back is not theirs."""
    return without_blocks(message.text).strip() if message.role == "user" else ""


def new_input(messages: Sequence[Message], author: str | None = None) -> Sequence[Message]:
    """What follows the last reply, or the last by `author`. Some hosts send the whole transcript on every run."""
    replies = (at for at, message in enumerate(messages) if message.role == "assistant")
    last = max((at for at in replies if not author or messages[at].author_name in (None, author)), default=-1)
    return messages[last + 1 :]


def new_in_workflow(messages: Sequence[Message], step: WorkflowStep, agent_name: str | None) -> Sequence[Message]:
    """What the person has newly said in a workflow agent's input. Other agents may have answered it already."""
    if step.is_autonomous:
        return []
    # An enclosing agent's history arrives as input too.
    given = [message for message in messages if not step.wrote(message) and not source_of(message)]
    if step.opens:
        return new_input(given)
    if step.is_handoff:  # only here can the person have had whole exchanges with another agent
        return new_input(given, agent_name)
    while given and not user_text(given[-1]):
        given.pop()
    return new_input(given)


def query(messages: Sequence[Message]) -> str:
    """What the user has just said. In a workflow another agent may have spoken since."""
    said = [text for message in new_input(messages) if (text := user_text(message))]
    return "\n".join(said) or next(filter(None, map(user_text, reversed(messages))), "")


def resumes_a_call(messages: Sequence[Message]) -> bool:
    """Whether the input answers a call that an earlier run waits for. The result of a handoff only closes its call."""
    for message in messages:
        if message.role == "assistant":
            return False
        if answers_a_call(message) and not all(map(is_handoff_result, message.contents)):
            return True
    return False


def answers_a_call(message: Message) -> bool:
    return any(content.type in _ANSWERS_A_CALL for content in message.contents)


def ends_asking_for_secret(messages: Sequence[Message]) -> bool:
    return asks_for_secret(reply_text(messages)[-_LONGEST_QUESTION:])


def reply_text(messages: Sequence[Message]) -> str:
    """The replies without their thinking. Each is read alone, as a lone closing tag drops all that is before it."""
    replies = (final_answer(message.text) for message in messages if message.role == "assistant")
    return "\n".join(filter(None, replies))


def user_turns(
    messages: Sequence[Message], new: Sequence[Message], policy: Policy, place: str
) -> list[tuple[Message, Turn]]:
    """A turn for each of the user's `new` messages. If the input is sent again, its id is the same.

    `place` names where the conversation stands, for a message that has no id and follows no transcript.
    """
    start = next((at for at, message in enumerate(messages) if new and message is new[0]), 0)
    transcript = [message.text for message in messages[:start]]
    found: list[tuple[Message, Turn]] = []
    for at, message in enumerate(new):
        if text := user_text(message):
            context = [message.message_id] if message.message_id else transcript and [*transcript, str(len(found))]
            id = digest(*(context or [place, str(sum(turn.text == text for _, turn in found))]), text)
            if at and ends_asking_for_secret([new[at - 1]]):  # another agent's question, which is not recorded with it
                [text] = masked_dialogue([text], policy, secret_asked=True)
            found.append((message, Turn("user", text, author=message.author_name, id=id)))
    return found


def reply_turns(reply: str, asked: str | None) -> list[Turn]:
    """The reply as a turn, without any block that it repeats. `asked` is the id of the user's turn."""
    text = without_blocks(reply).strip()
    return [Turn("assistant", text, id=asked and f"{asked}-reply")] if text else []
