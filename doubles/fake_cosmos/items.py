"""One stored version of an item, the checks that it had to pass, and patches to it."""

import math
from array import array

from .policy import check_ttl
from .text import Text
from .values import NUMBERS, UNDEFINED, as_stored, lookup, plain, size_of
from .wire import Refusal

MAX_BYTES = 2 * 1024 * 1024
SYSTEM_FIELDS = ("_rid", "_self", "_etag", "_attachments", "_ts")


class Item:
    """Never changed once made, so transactions, cursors and stale reads can share it."""

    __slots__ = ("_texts", "document", "expires", "id", "key", "lsn", "size", "vectors")

    def __init__(self, body, system, lsn, policy):
        self.id = check_id(body)
        self.key = policy.key_of(body)
        self.lsn = lsn
        self.vectors = {}
        for path, embedding in policy.embeddings.items():
            if type(numbers := lookup(body, path)) is list:
                packed = _pack(numbers, embedding.dimensions)
                lookup(body, path[:-1])[path[-1]] = packed
                self.vectors[path] = embedding.prepare(packed)
        self.document = as_stored(body) | system
        self.size = size_of(self.document)
        if self.size > MAX_BYTES:
            raise Refusal("The item is larger than 2 MB.", 413)
        ttl = self.document.get("ttl", policy.default_ttl)
        if "ttl" in body:
            check_ttl(ttl)
        self.expires = math.inf if policy.default_ttl is None or ttl == -1 else system["_ts"] + ttl
        self._texts = {}

    @property
    def etag(self):
        return self.document["_etag"]

    def text(self, path):
        if (text := self._texts.get(path)) is None:
            text = self._texts[path] = Text(lookup(self.document, path))
        return text


def check_id(body):
    name = body.get("id") if type(body) is dict else None
    if type(name) is not str or not 1 <= len(name.encode(errors="replace")) <= 1023 or {"/", "\\"} & set(name):
        raise Refusal("An id must be a string of 1 to 1,023 bytes with no slash or backslash.")
    return name


def _pack(numbers, dimensions):
    if len(numbers) != dimensions or not set(map(type, numbers)) <= set(NUMBERS) or max(map(abs, numbers)) > 3.4e38:
        raise Refusal(f"The container's vector policy asks for {dimensions} float32 numbers.")
    return array("d", numbers)


def patched(document, operations):
    """A copy of the document after the operations."""
    if type(operations) is not list or not 1 <= len(operations) <= 10:
        raise Refusal("A patch takes 1 to 10 operations.")
    document = plain(document)
    for operation in operations:
        match operation:
            case {"op": "add" | "set" as verb, "path": path, "value": value}:
                _put(*_locate(document, path), value, insert=verb == "add")
            case {"op": "replace", "path": path, "value": value}:
                parent, step = _locate(document, path, must_exist=True)
                parent[step] = value
            case {"op": "remove", "path": path}:
                parent, step = _locate(document, path, must_exist=True)
                del parent[step]
            case {"op": "move", "from": source, "path": path}:
                parent, step = _locate(document, source, must_exist=True)
                value = parent.pop(step)
                _put(*_locate(document, path), value, insert=True)
            case {"op": "incr", "path": path, "value": value} if type(value) in NUMBERS:
                parent, step = _locate(document, path)
                current = lookup(parent, [step])
                if current is not UNDEFINED and type(current) not in NUMBERS:
                    raise Refusal(f"The value at {path} is not a number.")
                _put(parent, step, value if current is UNDEFINED else current + value, insert=False)
            case _:
                raise Refusal("A patch operation is unknown or malformed.")
    return document


def _locate(document, pointer, must_exist=False):
    """The object or array that holds a JSON pointer's target, and the target's name or index."""
    if type(pointer) is not str or not pointer.startswith("/"):
        raise Refusal("A patch path must start with a slash.")
    steps = [step.replace("~1", "/").replace("~0", "~") for step in pointer[1:].split("/")]
    if steps[0] in ("id", *SYSTEM_FIELDS):
        raise Refusal(f"{pointer} cannot be patched.")
    target = document
    for step in steps:
        parent = target
        if type(parent) is list and (step == "-" or (step.isdecimal() and int(step) <= len(parent))):
            step = len(parent) if step == "-" else int(step)
        elif type(parent) is not dict:
            raise Refusal(f"The patch path {pointer} leads nowhere.")
        target = lookup(parent, [step])
    if must_exist and target is UNDEFINED:
        raise Refusal(f"There is nothing at {pointer}.")
    return parent, step


def _put(parent, step, value, insert):
    if type(parent) is list and (insert or step == len(parent)):
        parent.insert(step, value)
    else:
        parent[step] = value
