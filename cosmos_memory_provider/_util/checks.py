"""Checks on arguments. Each error names the argument and never repeats a user's text."""

import json
import math
import re
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime
from itertools import islice
from typing import Any

MAX_ID = 256
MAX_MEMORY = 2000
MAX_LABEL = 64
MOST_SUBJECTS = 8
MOST_LABELS = 32
MAX_METADATA = 4096
_SURROGATE = re.compile("[\ud800-\udfff]")


def instance(name: str, value: object, kind: Any, expected: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be {expected}, not {type(value).__name__}")


def string(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a str, not {type(value).__name__}")
    return value


def identifier(name: str, value: object) -> str:
    """An exact, opaque id: never trimmed, folded or parsed."""
    text = string(name, value)
    if not 1 <= len(text) <= MAX_ID:
        raise ValueError(f"{name} must have 1 to {MAX_ID} characters, not {len(text)}")
    return unicode(name, text)


def is_identifier(text: str) -> bool:
    return 1 <= len(text) <= MAX_ID and not _SURROGATE.search(text)


def unicode(name: str, text: str) -> str:
    if _SURROGATE.search(text):
        raise ValueError(f"{name} must be valid Unicode, but holds a lone surrogate")
    return text


def memory_text(name: str, value: object) -> str:
    text = string(name, value).strip()
    if not 1 <= len(text) <= MAX_MEMORY:
        raise ValueError(f"{name} must have 1 to {MAX_MEMORY} characters, not {len(text)}")
    return text


def label(name: str, value: object) -> str:
    """A tag or a key. It is compared exactly, so a stray space is refused."""
    text = identifier(name, value)
    if len(text) > MAX_LABEL or text != text.strip() or not text.isprintable():
        raise ValueError(f"{name} must have at most {MAX_LABEL} printable characters, and no space at either end")
    return text


def listed(name: str, values: object, example: str, most: int) -> tuple[Any, ...]:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a list, such as [{example}], not {type(values).__name__}")
    if len(found := tuple(islice(values, most + 1))) > most:
        raise ValueError(f"{name} must have at most {most} entries")
    return found


def subjects(values: Iterable[str]) -> tuple[str, ...]:
    return tuple(string("each of subjects", name) for name in listed("subjects", values, '"Travel"', MOST_SUBJECTS))


def tags(name: str, values: object) -> tuple[str, ...]:
    return tuple(dict.fromkeys(label(f"each of {name}", tag) for tag in listed(name, values, '"billing"', MOST_LABELS)))


def described(name: str, values: Any) -> dict[str, str]:
    """The tags or keys of a policy, each with the description that the extractor goes by."""
    instance(name, values, Mapping, 'a dict of names and descriptions, such as {"health": "illness, medicine"}')
    return {tag: memory_text(f"each description in {name}", values[tag]) for tag in tags(name, list(values))}


def metadata(value: object) -> str:
    """Return `value` as the JSON text that is stored."""
    instance("metadata", value, dict, "a dict or None")
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        size, is_plain = len(text.encode()), json.loads(text) == value
    except (TypeError, ValueError, RecursionError):
        is_plain = False
    if not is_plain:
        raise TypeError("metadata must be plain JSON: dicts with string keys, lists, strings, numbers, bools and None")
    if size > MAX_METADATA:
        raise ValueError(f"metadata must be at most {MAX_METADATA} bytes of JSON, not {size}: keep more in Artifacts")
    return text


def is_within_depth(value: object, depth: int) -> bool:
    """Whether `value` has at most `depth` levels, counting itself."""
    inner = value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else ()
    return depth > 0 and all(is_within_depth(child, depth - 1) for child in inner)


def one_of(name: str, value: object, choices: Collection[object]) -> None:
    if value not in tuple(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def integer(name: str, value: object, *, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, int):
        raise TypeError(f"{name} must be an int, not {type(value).__name__}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")


def number(name: str, value: object, *, most: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    if not 0 <= value <= most:
        raise ValueError(f"{name} must be between 0 and {most}, not {value}")


def moment(name: str, value: object) -> None:
    if not isinstance(value, datetime):
        raise TypeError(f"{name} must be a datetime, not {type(value).__name__}")
    if value.utcoffset() is None:
        raise ValueError(f"{name} must be timezone-aware: pass tzinfo=UTC, or in JSON end it with Z")
    if not datetime.min.replace(tzinfo=UTC) <= value <= datetime.max.replace(tzinfo=UTC):
        raise ValueError(f"{name} must be within the years 1 to 9999 in UTC")


def page(limit: object, after: object) -> None:
    if limit is not None:
        integer("limit", limit)
    if after is not None:
        identifier("after", after)
