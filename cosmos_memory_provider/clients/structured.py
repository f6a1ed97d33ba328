"""Asking a chat model for a JSON object, and reading it out of an untidy answer."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from agent_framework import ChatOptions, ChatResponse, Message, SupportsChatGetResponse
from agent_framework.exceptions import ChatClientContentFilterException

from .._util import telemetry
from ..errors import causes, http_status

T = TypeVar("T")

ATTEMPTS = 3
_MAX_TOKENS = 4096
_MOST_STARTS = 50
_OBJECT_START = re.compile(r'\{\s*+"')
_THINKING = re.compile(r"\A\s*+<think>.*?(?:</think>|\Z)", re.DOTALL)
_REMINDER = "Answer with one complete JSON object of the required shape. Keep it short and repeat nothing."


def strict_object(**properties: Mapping[str, Any]) -> dict[str, Any]:
    """The schema of an object as strict structured output wants it. A model writes the properties in this order."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


async def ask_for_json(
    client: SupportsChatGetResponse[Any],
    messages: Sequence[Message],
    *,
    name: str,
    schema: Mapping[str, Any],
    read: Callable[[dict[str, Any]], T],
) -> T:
    """Ask the model, and return `read` of its answer, which may be fenced or wrapped in prose.

    `read` raises `ValueError` for an object of the wrong shape. The client's own errors pass through.

    Raises:
        ValueError: The model refused, or gave no usable answer in `ATTEMPTS` calls. The error quotes nothing.
    """
    # Given a model class in place of a schema, a client parses the answer itself and raises with the text in hand.
    response_format = {"type": "json_schema", "json_schema": {"name": name, "strict": True, "schema": schema}}
    max_tokens, asked = _MAX_TOKENS, list(messages)
    for _ in range(ATTEMPTS):
        options: ChatOptions[Any] = {"response_format": response_format, "store": False, "max_tokens": max_tokens}
        response = await client.get_response(asked, options=options)
        _count(response)
        if _refused(response):
            raise ValueError("the model or its content filter refused to answer")
        for value in _objects(response.text):
            with suppress(ValueError):
                return read(value)
        cut_off, empty = response.finish_reason == "length", not response.text.strip()
        fault = "cut off" if cut_off else "empty" if empty else "not JSON of the required shape"
        if cut_off and empty:  # a reasoning model spent the whole allowance on thinking
            max_tokens *= 2
        asked = [*messages[:-1], Message(messages[-1].role, [f"{messages[-1].text}\n\n{_REMINDER}"])]
    raise ValueError(f"the model gave no usable answer in {ATTEMPTS} attempts: the last was {fault}")


def is_refusal(error: Exception) -> bool:
    """Whether the service or the model will never answer this request, so that asking again would not help."""
    filtered = any(isinstance(cause, ChatClientContentFilterException) for cause in causes(error))
    status = http_status(error)
    return filtered or status in (400, 413, 422) or (status is None and isinstance(error, ValueError))


def _count(response: ChatResponse[Any]) -> None:
    usage = response.usage_details or {}
    telemetry.count("model_calls", 1)
    telemetry.count("input_tokens", usage.get("input_token_count") or 0)
    telemetry.count("output_tokens", usage.get("output_token_count") or 0)


def _refused(response: ChatResponse[Any]) -> bool:
    marks = [content.additional_properties or {} for message in response.messages for content in message.contents]
    return response.finish_reason == "content_filter" or any(m.get("model_output_kind") == "refusal" for m in marks)


def _objects(text: str) -> Iterator[dict[str, Any]]:
    """The JSON objects in `text`, whatever surrounds them. Those inside a broken one are not offered."""
    text, at = _THINKING.sub("", text), 0
    decoder = json.JSONDecoder(strict=False)  # models put raw line breaks in strings
    for _ in range(_MOST_STARTS):
        if not (start := _OBJECT_START.search(text, at)):
            return
        try:
            value, at = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            at = max(error.pos, start.end())
        except (ValueError, RecursionError):  # a number or a nesting beyond Python's limits
            return
        else:
            yield value
