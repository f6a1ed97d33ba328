"""What a chat client takes, and what to leave out when its service refuses a request."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from agent_framework import Message

MAX_TOKENS = 4096

_NAMES_FORMAT = re.compile(r"(?<![a-z])format\b|responseformat|schema|json.?(?:object|mode)|output.?config|structured")
_NAMES_SYSTEM = re.compile(r"system (?:message|role|prompt)|developer instruction|support 'system'|must alternate")
_NAMES_MAX_TOKENS = re.compile(r"max_?(?:completion_?|output_?|new_)?tokens|tokens you requested|in the completion")
_NAMES_STORE = re.compile(r"""['"`]store\\*['"`]|(?:argument|parameter|field|property|supplied)\W+store\b""")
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
    max_tokens: int | None = MAX_TOKENS
    system_role: bool = True

    @classmethod
    def of(cls, client: object) -> Self:
        package = package_of(client)
        return cls(package, store=package not in ("anthropic", "bedrock", "gemini", "mistral", "ollama"))

    def options(self, name: str, schema: Mapping[str, Any]) -> dict[str, Any]:
        options: dict[str, Any] = {"store": False} if self.store else {}
        if self.max_tokens:
            options["max_tokens"] = self.max_tokens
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

    def without_named(self, complaint: str) -> Self | None:
        """Give up the part that a service's `complaint` names. Returns None if it names none that is left."""
        if self.format != "none" and _NAMES_FORMAT.search(complaint):
            has_json_mode = self.package not in ("anthropic", "bedrock", "ollama")
            return replace(self, format="object" if self.format == "schema" and has_json_mode else "none")
        if self.store and _NAMES_STORE.search(complaint):
            return replace(self, store=False)
        if self.system_role and _NAMES_SYSTEM.search(complaint):
            return replace(self, system_role=False)
        return self.with_fewer_tokens(complaint)

    def with_fewer_tokens(self, complaint: str) -> Self | None:
        """Halve the answer's allowance if `complaint` names it, and in the end leave it to the client."""
        if not self.max_tokens or not _NAMES_MAX_TOKENS.search(complaint):
            return None
        return replace(self, max_tokens=self.max_tokens // 2 if self.max_tokens >= MAX_TOKENS else None)

    def guesses(self, *, keep_store: bool) -> list[Self]:
        """What to try when a service gives no reason: the same again, then without each option, then without all."""
        store = self.store and keep_store
        each = replace(self, store=store), replace(self, max_tokens=None), replace(self, format="none")
        return list(dict.fromkeys([self, *each, replace(self, store=store, max_tokens=None, format="none")]))


def shape_in_words(schema: Mapping[str, Any]) -> str:
    return f"Answer with one JSON object that fits this JSON Schema: {json.dumps(schema, ensure_ascii=False)}"


def _for_claude(schema: Mapping[str, Any]) -> dict[str, Any]:
    """`schema` without what Anthropic and Bedrock refuse: bounds, and a list of types beside an enum."""
    kept = {key: value for key, value in schema.items() if key not in _BOUNDS}
    if "enum" in kept and isinstance(kept.get("type"), list):
        del kept["type"]
    if "properties" in kept:
        kept["properties"] = {name: _for_claude(each) for name, each in kept["properties"].items()}
    if "items" in kept:
        kept["items"] = _for_claude(kept["items"])
    if "anyOf" in kept:
        kept["anyOf"] = [_for_claude(each) for each in kept["anyOf"]]
    return kept
