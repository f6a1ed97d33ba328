"""JSON values as Cosmos DB sees them: doubles, `undefined`, and no comparison across types."""

import json
import math
from array import array

from .wire import Refusal


class _Undefined:
    def __repr__(self):
        return "undefined"


UNDEFINED = _Undefined()
ARRAYS = (list, array)  # Stored vectors are packed, at a quarter of a list's memory.
NUMBERS = (int, float)
TYPE_ORDER = {_Undefined: 0, type(None): 1, bool: 2, int: 3, float: 3, str: 4, list: 5, array: 5, dict: 6}


def lookup(value, path):
    for step in path:
        if type(value) is dict:
            value = value.get(step, UNDEFINED)
        elif type(value) in ARRAYS and type(step) is int and 0 <= step < len(value):
            value = value[step]
        else:
            return UNDEFINED
    return value


def split_path(text):
    """The steps of a policy's path, such as `/body/"text"`."""
    if not isinstance(text, str) or not text.startswith("/"):
        raise Refusal(f"The path {text!r} must start with a slash.")
    return tuple(step.strip('"') for step in text[1:].split("/"))


def same(left, right):
    """Deep equality in which `true` is not 1."""
    if TYPE_ORDER[type(left)] != TYPE_ORDER[type(right)]:
        return False
    if type(left) is dict:
        return left.keys() == right.keys() and all(same(value, right[name]) for name, value in left.items())
    if type(left) in ARRAYS:
        return len(left) == len(right) and all(map(same, left, right))
    return left == right


def equal(left, right):
    """SQL's `=`: undefined across types, except that any defined value can be tested against null."""
    if type(left) is str and type(right) is str:
        return left == right
    if left is UNDEFINED or right is UNDEFINED:
        return UNDEFINED
    if left is None or right is None:
        return left is right
    return same(left, right) if TYPE_ORDER[type(left)] == TYPE_ORDER[type(right)] else UNDEFINED


def sort_key(value):
    order = TYPE_ORDER[type(value)]
    return order, value if 2 <= order <= 4 else 0


def as_stored(value):
    """A copy in which each number has been through a double, so 2.0 is 2 and a huge integer is rounded."""
    if type(value) is dict:
        return {name: as_stored(member) for name, member in value.items()}
    if type(value) is list:
        return [as_stored(member) for member in value]
    if type(value) in NUMBERS:
        if not abs(value) <= math.nextafter(math.inf, 0):
            raise Refusal("A number does not fit a double.")
        number = float(value)
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return value


def plain(value):
    """A deep copy made of ordinary lists and dicts."""
    if type(value) is dict:
        return {name: plain(member) for name, member in value.items()}
    if type(value) is list:
        return [plain(member) for member in value]
    return value.tolist() if type(value) is array else value


def dumps(value):
    return json.dumps(value, separators=(",", ":"), default=array.tolist)


def size_of(value):
    """Stored bytes: UTF-8 JSON, with eight bytes for each number of a vector."""
    vectors = []
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False, default=vectors.append)
    try:
        return len(text.encode()) + 8 * sum(map(len, vectors))
    except UnicodeEncodeError:
        raise Refusal("A string holds half of a surrogate pair.") from None
