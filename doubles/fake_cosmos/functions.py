"""SQL's operators and scalar functions. An argument of the wrong type gives undefined, never an error."""

import operator

from .values import ARRAYS, NUMBERS, TYPE_ORDER, UNDEFINED, equal, lookup, same, sort_key


def _not(value):
    return not value if type(value) is bool else UNDEFINED


def _ordering(compare):
    def apply(left, right):
        order = TYPE_ORDER[type(left)]
        if order != TYPE_ORDER[type(right)] or not 1 <= order <= 4:
            return UNDEFINED
        return compare(0, 0) if left is None else compare(left, right)

    return apply


def _typed(types, function):
    return lambda *values: function(*values) if all(type(value) in types for value in values) else UNDEFINED


def _string_test(test):
    def apply(text, part, ignore_case=False):
        if type(text) is not str or type(part) is not str:
            return UNDEFINED
        return test(text.lower(), part.lower()) if ignore_case is True else test(text, part)

    return apply


def _in(value, *choices):
    return UNDEFINED if value is UNDEFINED else any(equal(value, choice) is True for choice in choices)


def _array_contains(values, wanted, partial=False):
    if type(values) not in ARRAYS or wanted is UNDEFINED:
        return UNDEFINED
    if type(wanted) is str:
        return wanted in values
    if partial is True and type(wanted) is dict:
        return any(all(same(lookup(value, [name]), part) for name, part in wanted.items()) for value in values)
    return any(same(value, wanted) for value in values)


def _object(*parts):
    return {name: value for name, value in zip(parts[::2], parts[1::2], strict=True) if value is not UNDEFINED}


MANY = 1_000_000

# name: (function, fewest arguments, most arguments)
SCALARS = {
    "=": (equal, 2, 2),
    "!=": (lambda left, right: _not(equal(left, right)), 2, 2),
    "<>": (lambda left, right: _not(equal(left, right)), 2, 2),
    "<": (_ordering(operator.lt), 2, 2),
    "<=": (_ordering(operator.le), 2, 2),
    ">": (_ordering(operator.gt), 2, 2),
    ">=": (_ordering(operator.ge), 2, 2),
    "+": (_typed(NUMBERS, operator.add), 2, 2),
    "-": (_typed(NUMBERS, operator.sub), 2, 2),
    "*": (_typed(NUMBERS, operator.mul), 2, 2),
    "/": (_typed(NUMBERS, lambda left, right: left / right if right else UNDEFINED), 2, 2),
    "??": (lambda left, right: right if left is UNDEFINED else left, 2, 2),
    ".": (lambda value, step: lookup(value, [step]) if type(step) in (str, int) else UNDEFINED, 2, 2),
    "[]": (lambda *values: [value for value in values if value is not UNDEFINED], 0, MANY),
    "{}": (_object, 0, MANY),
    "NOT": (_not, 1, 1),
    "IN": (_in, 2, MANY),
    "IS_DEFINED": (lambda value: value is not UNDEFINED, 1, 1),
    "IS_NULL": (lambda value: value is None, 1, 1),
    "IS_BOOL": (lambda value: type(value) is bool, 1, 1),
    "IS_NUMBER": (lambda value: type(value) in NUMBERS, 1, 1),
    "IS_STRING": (lambda value: type(value) is str, 1, 1),
    "IS_ARRAY": (lambda value: type(value) in ARRAYS, 1, 1),
    "IS_OBJECT": (lambda value: type(value) is dict, 1, 1),
    "ARRAY_CONTAINS": (_array_contains, 2, 3),
    "ARRAY_LENGTH": (_typed(ARRAYS, len), 1, 1),
    "STARTSWITH": (_string_test(str.startswith), 2, 3),
    "ENDSWITH": (_string_test(str.endswith), 2, 3),
    "CONTAINS": (_string_test(operator.contains), 2, 3),
    "STRINGEQUALS": (_string_test(operator.eq), 2, 3),
    "LOWER": (_typed([str], str.lower), 1, 1),
    "UPPER": (_typed([str], str.upper), 1, 1),
    "LENGTH": (_typed([str], len), 1, 1),
}

# Each takes the defined values of its argument.
AGGREGATES = {
    "COUNT": len,
    "SUM": lambda values: _typed(NUMBERS, lambda *numbers: sum(numbers))(*values),
    "AVG": lambda values: _typed(NUMBERS, lambda *n: sum(n) / len(n))(*values) if values else UNDEFINED,
    "MIN": lambda values: min(values, key=sort_key, default=UNDEFINED),
    "MAX": lambda values: max(values, key=sort_key, default=UNDEFINED),
}
