"""Asking a chat model for a JSON object, and reading it out of an untidy answer."""

import json
import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from agent_framework import ChatResponse, Message, SupportsChatGetResponse
from agent_framework.exceptions import ChatClientContentFilterException, ChatClientInvalidRequestException

from .._util import telemetry
from ..errors import (
    ConfigurationError,
    MemoryProviderError,
    UnusableAnswer,
    causes,
    describe,
    error_code,
    http_status,
    mentions,
)
from ..text.thinking import final_answer
from .dialect import FIRST_LIMIT, LIMITS, Dialect, names_limit, shape_in_words

logger = logging.getLogger(__name__)

T = TypeVar("T")

ATTEMPTS = 3
_MOST_STARTS = 50
_OBJECT_START = re.compile(r'\{\s*+"')
_REMINDER = "Answer with one complete JSON object of the required shape. Keep it short and repeat nothing."
_FILTER_CODES = ("content_filter", "content_policy_violation", "ResponsibleAIPolicyViolation", "invalid_prompt")
_LENGTH_CODES = ("context_length_exceeded", "string_above_max_length", "exceed_context_size_error")
# Anthropic, Bedrock, Gemini, Mistral and most local servers have no code for that, only words.
_TOO_LONG = re.compile(
    r"(?:prompt|input) (?:is )?too long|maximum context length|exceeds? (?:the )?(?:available )?context"
    r"|input token count.{0,30} exceeds|too many input tokens",
    re.IGNORECASE,
)
_CLIENT_FAULTS = (ChatClientInvalidRequestException, TypeError, ValueError, LookupError, AttributeError)

_dialects: WeakKeyDictionary[Any, Dialect] = WeakKeyDictionary()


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
    """Ask the model, and return `read` of its answer, which may be fenced, wrapped in prose or follow thinking.

    `read` raises `ValueError` for an object of the wrong shape. The client's own errors pass through if they are
    about this input (see `is_refusal`), the network, a quota, a key or a deployment.

    Raises:
        UnusableAnswer: The model refused, or gave no usable answer in `ATTEMPTS` calls. There are more calls while
            each is cut off and the limit on tokens can still rise.
        ConfigurationError: The client or its service takes no form of the request, and does not blame the input.
    """
    dialect, asked = Dialect.of(client), list(messages)
    with suppress(TypeError):  # it cannot be a weak key
        dialect = _dialects.get(client, dialect)
    known, highest = dialect, LIMITS[-1]
    for attempt in count(1):
        wanted = dialect.max_tokens
        response, dialect = await _send(client, dialect, asked, name, schema)
        if dialect != known:  # only a form that got an answer is remembered
            with suppress(TypeError):
                _dialects[client] = known = dialect
        _count(response)
        if _refused(response):
            raise UnusableAnswer("the model or its content filter refused to answer")
        answer = final_answer(response.text)
        cut_off = response.finish_reason == "length" or (bool(response.text) and not answer)
        for value in _candidates(answer, cut_off=cut_off):
            with suppress(ValueError):
                return read(value)
        limit = dialect.max_tokens
        if limit and limit != wanted:  # the service takes no more with this input
            highest = limit
        if cut_off and limit and limit < highest:
            dialect = replace(dialect, max_tokens=min(2 * limit, highest))
        elif attempt >= ATTEMPTS:
            break
        # Some servers take a schema and ignore it.
        reminder = f"{_REMINDER} {shape_in_words(schema)}" if dialect.format == "schema" else _REMINDER
        asked = [*messages[:-1], Message(messages[-1].role, [f"{messages[-1].text}\n\n{reminder}"])]
    fault = "cut off" if cut_off else "not JSON of the required shape" if answer else "empty"
    raise UnusableAnswer(f"the model gave no usable answer in {attempt} attempts: the last was {fault}")


def is_refusal(error: Exception) -> bool:
    """Whether the fault is shown to be the input's: it was filtered, is too long, or got no usable answer."""
    if isinstance(error, MemoryProviderError):
        return False
    return is_filtered(error) or _too_long(error) or (http_status(error) is None and isinstance(error, ValueError))


def is_filtered(error: Exception) -> bool:
    if any(isinstance(cause, ChatClientContentFilterException) for cause in causes(error)):
        return True
    in_words = mentions(error, "content filtering policy", "content management policy")
    return http_status(error) in (400, 422) and (error_code(error) in _FILTER_CODES or in_words)


def _too_long(error: Exception) -> bool:
    if (status := http_status(error)) not in (400, 422):
        return status == 413
    return error_code(error) in _LENGTH_CODES or any(_TOO_LONG.search(str(cause)) for cause in causes(error))


async def _send(
    client: SupportsChatGetResponse[Any],
    first: Dialect,
    messages: Sequence[Message],
    name: str,
    schema: Mapping[str, Any],
) -> tuple[ChatResponse[Any], Dialect]:
    """Send the request, in plainer forms while it is rejected. Returns the answer, and the form that got it."""
    dialect = first
    guesses: list[Dialect] | None = None
    while True:
        options: Any = dialect.options(name, schema)
        try:
            response = await client.get_response(dialect.messages(messages, schema), options=options)
            break
        except Exception as error:
            if http_status(error) == 400 and mentions(error, "higher max_tokens", "output limit was reached"):
                response = ChatResponse(finish_reason="length")  # Azure's way to say so
                break
            if plainer := _adapted(dialect, error):
                dialect, guesses = plainer, None
                continue
            if not _rejected(error):
                raise
            if guesses is None:  # on a guess, never let a service keep the conversation
                guesses = dialect.guesses(keep_store=getattr(client, "STORES_BY_DEFAULT", False))
            if not guesses:
                raise ConfigurationError(
                    f"The chat model refuses even a plain request: {describe(error)}. Check the client's model name,"
                    " endpoint and API version, the tenant of its key or token, and the account's credit."
                ) from error
            dialect = guesses.pop(0)
    if dialect != first:
        logger.info("%s refused a request, and is now asked with %s.", type(client).__name__, dialect)
    return response, dialect


def _adapted(dialect: Dialect, error: Exception) -> Dialect | None:
    """`dialect` without what `error` complains of, if that is anything of ours."""
    rejected = _rejected(error)
    may_be_an_option = rejected or http_status(error) in (500, 501)  # some local servers answer a bad one with these
    if may_be_an_option and (plainer := dialect.without_named(error)):
        return plainer
    # In a small context, the room kept for the answer makes every input too long.
    may_be_the_limit = (dialect.max_tokens or 0) > FIRST_LIMIT or names_limit(error)
    return dialect.with_lower_limit() if may_be_the_limit and (rejected or _too_long(error)) else None


def _rejected(error: Exception) -> bool:
    """Whether the client or its service would not take the request, without blaming the input."""
    if status := http_status(error):
        return status in (400, 422) and not is_refusal(error)
    if any(isinstance(cause, (ChatClientContentFilterException, MemoryProviderError)) for cause in causes(error)):
        return False
    old_boto = type(error).__name__ == "ParamValidationError"  # it checks a request against the API that it knows
    return old_boto or isinstance(error, _CLIENT_FAULTS) or isinstance(error.__cause__, _CLIENT_FAULTS)


def _count(response: ChatResponse[Any]) -> None:
    usage = response.usage_details or {}
    telemetry.count("model_calls", 1)
    telemetry.count("input_tokens", usage.get("input_token_count") or 0)
    telemetry.count("output_tokens", usage.get("output_token_count") or 0)


def _refused(response: ChatResponse[Any]) -> bool:
    marks = [content.additional_properties or {} for message in response.messages for content in message.contents]
    return response.finish_reason == "content_filter" or any(m.get("model_output_kind") == "refusal" for m in marks)


def _candidates(answer: str, *, cut_off: bool) -> list[dict[str, Any]]:
    """The objects that may be the answer, likeliest first. Prose may be thinking with no markers, and hold drafts."""
    if cut_off and not (answer.startswith("{") and answer.endswith("}")):  # some models pad a whole answer with spaces
        return []
    objects = list(_objects(answer))
    return objects if answer.startswith(("{", "```")) else objects[::-1]


def _objects(text: str) -> Iterator[dict[str, Any]]:
    """The JSON objects in `text`, whatever surrounds them. Those inside a broken one are not offered."""
    at, decoder = 0, json.JSONDecoder(strict=False)  # models put raw line breaks in strings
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
