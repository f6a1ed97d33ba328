"""The words in a stored message, so that masking and forgetting reach all of them and leave its structure alone."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from .._util.checks import is_within_depth

Stored = dict[str, Any]
"""A message as the framework's `Message.to_dict` writes it."""

Edit = Callable[[str, str], str]
"""Given a text, and the key that it stands under or "", returns what should be there instead."""

DATA_URI = re.compile(r"data:[^,\s]{0,300};base64,")

# Any other field of a content is taken to hold words, so that one which the framework adds later is covered.
_STRUCTURE = re.compile(
    r"type|(?:\w+_)?id|(?:tool_|server_)?name|uri|media_type|status|merge_mode|protected_data|exception|consent_link"
    r"|(?:error|exit)_code|usage_details|timeout_ms|max_output_length"
)
_DEEPEST = 100
_NESTING = ("function_call", "items", "inputs", "outputs", "output", "screenshot")
_METADATA = ("additional_properties", "annotations")
_HANDLE = re.compile(r"(?:^|_)(?:ids?|type|index)$|signature|encrypted")


def to_json(value: object, **options: Any) -> str:
    """JSON is stored as text, as Cosmos DB would round large integers. A lone surrogate becomes its escape."""
    return json.dumps(value, ensure_ascii=False, **options).encode(errors="backslashreplace").decode()


def reworded(message: Stored, edit: Edit) -> Stored:
    """`message` with `edit` applied to its text, its tool calls' arguments and results, and its metadata."""
    changed = {"contents": [_content(content, edit, spoken=True) for content in message["contents"]]}
    return message | changed | {key: _metadata(message[key], edit, "") for key in _METADATA if key in message}


def words(message: Stored) -> list[tuple[str, str]]:
    """List each text, with its label, that `reworded` would pass to its `edit`."""
    found: list[tuple[str, str]] = []

    def collect(text: str, label: str) -> str:
        found.append((text, label))
        return text

    reworded(message, collect)
    return found


def strings(value: Any) -> Iterator[str]:
    """Every string in a JSON value, words or not."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from strings(child)


def swapped(value: Any, swaps: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: swapped(child, swaps) for key, child in value.items()}
    if isinstance(value, list):
        return [swapped(child, swaps) for child in value]
    return swaps.get(value, value) if isinstance(value, str) else value


def _content(content: Stored, edit: Edit, *, spoken: bool = False) -> Stored:
    def field(key: str, value: Any) -> Any:
        if _STRUCTURE.fullmatch(key):
            return value
        if key in _METADATA:
            return _metadata(value, edit, "")
        if key == "text" and spoken and isinstance(value, str):
            return edit(value, "")
        return _nested(value, edit) if key in _NESTING else _data(value, edit, "")

    return {key: field(key, value) for key, value in content.items()}


def _nested(value: Any, edit: Edit) -> Any:
    if isinstance(value, list):
        return [_nested(child, edit) for child in value]
    is_content = isinstance(value, dict) and "type" in value and "additional_properties" in value
    return _content(value, edit) if is_content else _data(value, edit, "")


def _metadata(value: Any, edit: Edit, label: str) -> Any:
    """Edit metadata, but not a service's ids and signatures: they look like secrets, and it needs them back."""
    if isinstance(value, dict):
        return {key: child if _HANDLE.search(key) else _metadata(child, edit, key) for key, child in value.items()}
    if isinstance(value, list):
        return [_metadata(child, edit, label) for child in value]
    return _data(value, edit, label) if isinstance(value, str) else value


def _data(value: Any, edit: Edit, label: str) -> Any:
    """Edit a tool's arguments or result. JSON inside a string stays JSON."""
    match value:
        case dict():
            return {edit(key, ""): _data(child, edit, key) for key, child in value.items()}
        case list():
            return [_data(child, edit, label) for child in value]
        case int() if not isinstance(value, bool):
            return value if (text := edit(str(value), label)) == str(value) else text
        case str() if (inner := _parsed(value)) is not None:
            return value if (edited := _data(inner, edit, label)) == inner else to_json(edited)
        case str() if value and not DATA_URI.match(value):
            return edit(value, label)
    return value


def _parsed(text: str) -> Any:
    """Parse JSON, or return None. What is nested too deeply for `_data` to walk is left as text."""
    try:
        value = json.loads(text) if text.lstrip().startswith(("{", "[", '"')) else None
    except (ValueError, RecursionError):
        return None
    return value if is_within_depth(value, _DEEPEST) else None
