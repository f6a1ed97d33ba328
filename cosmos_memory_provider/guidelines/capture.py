"""Turning a run's messages into a trajectory: masked, and cut to a size that one model call takes."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from agent_framework import Message

from .._util.strings import shortened
from ..guards.apply import masked_dialogue
from ..policy import Policy
from ..text.thinking import final_answer
from .records import Step

MOST_STEPS = 24
LONGEST_TEXT = 2000
LONGEST_IN_STEP = 600
_LONGEST_MASKED = 8000


@dataclass(frozen=True, slots=True)
class Transcript:
    """What happened in one run. With `secret_asked`, its task answers a request for a password or the like."""

    task: str
    steps: Sequence[Step] = ()
    answer: str = ""
    feedback: str = ""
    error: str = ""
    secret_asked: bool = False

    def stored(self, policy: Policy) -> dict[str, Any]:
        """Return the fields of its `Trajectory`, masked and shortened. A long run keeps its first and last steps."""
        half = MOST_STEPS // 2
        steps = self.steps if len(self.steps) <= MOST_STEPS else [*self.steps[:half], *self.steps[-half:]]
        inner = [text for step in steps for text in (step.arguments, step.result, step.error)]
        # Cut twice: masking must see past the final cut. It reads them as one dialogue, so that a password in the
        # task is also caught where a tool's arguments repeat it bare.
        texts = [shortened(t, _LONGEST_MASKED) for t in (self.task, *inner, self.answer, self.feedback, self.error)]
        task, *inner, answer, feedback, error = masked_dialogue(texts, policy, secret_asked=self.secret_asked)
        parts = (shortened(text, LONGEST_IN_STEP) for text in inner)
        kept = [Step(tool=step.tool, arguments=next(parts), result=next(parts), error=next(parts)) for step in steps]
        outer = {"task": task, "answer": answer, "feedback": feedback, "error": error}
        return {"steps": kept} | {name: shortened(text, LONGEST_TEXT) for name, text in outer.items()}


def steps_in(messages: Sequence[Message]) -> list[Step]:
    """The tool calls in order, each with what came of it. A call that is still unanswered has neither."""
    steps: list[Step] = []
    unanswered: dict[str | None, int] = {}
    # An approval wraps its call.
    for content in (part.function_call or part for message in messages for part in message.contents):
        if content.type == "function_call" and content.call_id not in unanswered:
            unanswered[content.call_id] = len(steps)
            tool = "".join(filter(str.isprintable, content.name or ""))[:100]
            steps.append(Step(tool=tool, arguments=as_text(content.arguments)))
        elif content.type == "function_result" and (at := unanswered.pop(content.call_id, None)) is not None:
            # Of a failure the model saw only "Error: Function failed." The cause is what there is to learn from.
            outcome = (
                {"error": as_text(content.exception)} if content.exception else {"result": as_text(content.result)}
            )
            steps[at] = steps[at].model_copy(update=outcome)
    return steps


def answer_in(messages: Sequence[Message]) -> str:
    return next((text for m in reversed(messages) if m.role == "assistant" and (text := final_answer(m.text))), "")


def as_text(value: object) -> str:
    """Return a tool's arguments or result as text."""
    if isinstance(value, str):
        # Escapes such as \u00e9 would hide words from the mask, from `forget` and from the scrubbing.
        with suppress(ValueError, RecursionError):
            value = json.loads(value) if "\\" in value and value.lstrip()[:1] in "{[" else value
    text = "" if value is None else value if isinstance(value, str) else _json(value)
    return text.encode(errors="replace").decode()


def _json(value: object) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, default=str)
    except (TypeError, ValueError, RecursionError):
        return str(value)
