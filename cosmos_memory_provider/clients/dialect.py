"""What a chat client takes, and what to leave out when its service refuses a request."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from agent_framework import Message

from ..errors import mentions

# The limit on an answer, thinking included, doubles after a cut-off. If a service refuses it, it goes one step down.
FIRST_LIMIT = 4096
LIMITS = (2048, FIRST_LIMIT, 6144, 8192, 12288, 16384, 24576, 32768)
_OLLAMA_PROMPT = 12288  # tokens. Ollama silently cuts what does not fit its context, which may be only 4,096.

# What services call each part of a request when they refuse it. `Dialect.guesses` covers any other wording.
_EFFORT = ("effort", "thinking")
_FORMAT = ("_format", " format", "responseformat", "schema", "json_object", "json mode", "outputconfig", "structured")
_STORE = ("'store", '"store', "`store", ": store")
_SYSTEM = ("system message", "system role", "system prompt", "'system'", "developer instruction", "must alternate")
_LIMIT = ("max_tokens", "maxtokens", "completion_tokens", "output_tokens", "outputtokens", "new_tokens")
_BOUNDS = {"minimum", "maximum", "multipleOf", "minLength", "maxLength", "minItems", "maxItems", "uniqueItems"}


def package_of(client: object) -> str:
    """The framework package that `client` comes from, such as "anthropic", or "". None of them is imported."""
    modules = (kind.__module__.partition(".")[0] for kind in type(client).__mro__)
    return next((name.removeprefix("agent_framework_") for name in modules if name.startswith("agent_framework_")), "")


@dataclass(frozen=True)
class Dialect:
    """How to ask one client for JSON."""

    package: str
    store: bool  # whether to send `store: False`
    format: Literal["schema", "object", "none"] = "schema"
    max_tokens: int | None = FIRST_LIMIT
    effort: Literal["reasoning", "reasoning_effort"] | None = None  # the option that asks for little thinking
    system_role: bool = True

    @classmethod
    def of(cls, client: object) -> Self:
        package = package_of(client)
        if package in ("openai", "foundry"):
            completions = any("ChatCompletion" in kind.__name__ for kind in type(client).__mro__)
            return cls(package, store=True, effort="reasoning_effort" if completions else "reasoning")
        return cls(package, store=package not in ("anthropic", "bedrock", "gemini", "mistral", "ollama"))

    def options(self, name: str, schema: Mapping[str, Any]) -> dict[str, Any]:
        options: dict[str, Any] = {"store": False} if self.store else {}
        if self.max_tokens:
            options["max_tokens"] = self.max_tokens
        if self.package == "ollama" and "OLLAMA_CONTEXT_LENGTH" not in os.environ:
            options["num_ctx"] = _OLLAMA_PROMPT + (self.max_tokens or FIRST_LIMIT)
        if self.effort:
            options[self.effort] = {"effort": "low"} if self.effort == "reasoning" else "low"
        # Given a model class in place of a schema, a client parses the answer itself and raises with the text in hand.
        if self.format == "schema":
            schema = _for_claude(schema) if self.package in ("anthropic", "bedrock") else schema
            named = {"type": "json_schema", "json_schema": {"name": name, "strict": True, "schema": schema}}
            options["response_format"] = schema if self.package == "ollama" else named
        elif self.format == "object":
            options["response_format"] = {"type": "json_object"}
        return options

    def messages(self, messages: Sequence[Message], schema: Mapping[str, Any]) -> list[Message]:
        first, *rest = messages
        if self.format != "schema":
            first = Message(first.role, [f"{first.text}\n\n{shape_in_words(schema)}"])
        if first.role == "system" and rest and not self.system_role:
            first = Message("user", [f"{first.text}\n\n{rest.pop(0).text}"])
        return [first, *rest]

    def without_named(self, error: Exception) -> Self | None:
        """Give up the part that a service's `error` names. Returns None if it names none that is left."""
        if self.effort and mentions(error, *_EFFORT):
            return replace(self, effort=None)
        if self.format != "none" and mentions(error, *_FORMAT):
            has_json_mode = self.package not in ("anthropic", "bedrock", "ollama")
            return replace(self, format="object" if self.format == "schema" and has_json_mode else "none")
        if self.store and mentions(error, *_STORE):
            return replace(self, store=False)
        if self.system_role and mentions(error, *_SYSTEM):
            return replace(self, system_role=False)
        return self.with_lower_limit() if names_limit(error) else None

    def with_lower_limit(self) -> Self | None:
        """Go one step down, and in the end leave the limit to the client."""
        if not self.max_tokens:
            return None
        return replace(self, max_tokens=max((limit for limit in LIMITS if limit < self.max_tokens), default=None))

    def guesses(self, *, keep_store: bool) -> list[Self]:
        """What to try when a service gives no reason: the same again, then without each option, then without all."""
        base, store = replace(self, effort=None), self.store and keep_store
        plainer = replace(base, store=store), replace(base, max_tokens=None), replace(base, format="none")
        return list(dict.fromkeys([self, base, *plainer, replace(base, store=store, max_tokens=None, format="none")]))


def names_limit(error: Exception) -> bool:
    return mentions(error, *_LIMIT, "tokens you requested", "in the completion")


def shape_in_words(schema: Mapping[str, Any]) -> str:
    return f"Answer with one JSON object that fits this JSON Schema: {json.dumps(schema, ensure_ascii=False)}"


def _for_claude(schema: Mapping[str, Any]) -> dict[str, Any]:
    """`schema` without what Anthropic and Bedrock refuse: bounds, and a list of types beside an enum."""
    kept = {key: value for key, value in schema.items() if key not in _BOUNDS}
    if "enum" in kept and isinstance(kept.get("type"), list):
        del kept["type"]
    for key in kept.keys() & {"properties", "$defs"}:
        kept[key] = {name: _for_claude(inner) for name, inner in kept[key].items()}
    if "items" in kept:
        kept["items"] = _for_claude(kept["items"])
    if "anyOf" in kept:
        kept["anyOf"] = [_for_claude(choice) for choice in kept["anyOf"]]
    return kept
