"""Parse the part of Cosmos DB's SQL that the double evaluates. The rest (JOIN, GROUP BY, subqueries) is refused.

An expression is a tuple: ("literal", value), ("parameter", name), ("path", root, steps), or
("call", NAME, arguments), which also stands for operators and for array and object literals.
"""

import json
import re
from dataclasses import dataclass
from functools import lru_cache

from .values import UNDEFINED
from .wire import Refusal

_RESERVED = """
    AND ARRAY AS ASC BETWEEN BY CASE CAST CONVERT CROSS DESC DISTINCT ELSE END ESCAPE EXISTS FALSE FOR FROM GROUP HAVING
    IN INNER INSERT INTO IS JOIN LEFT LIKE LIMIT NOT NULL OFFSET ON OR ORDER OUTER OVER RANK RIGHT SELECT SET THEN TOP
    TRUE UDF UNDEFINED UPDATE VALUE WHEN WHERE WITH
"""
RESERVED = frozenset(_RESERVED.split())
_CONSTANTS = {"TRUE": True, "FALSE": False, "NULL": None, "UNDEFINED": UNDEFINED}
_TOKEN = re.compile(
    r"""(?P<space>\s+|--[^\n]*)
      | (?P<number>\d+(?:\.\d+)?(?:[eE][+-]?\d+)?)
      | (?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
      | (?P<parameter>@[A-Za-z_]\w*)
      | (?P<name>[A-Za-z_]\w*)
      | (?P<symbol>!=|<>|<=|>=|\?\?|[-+*/=<>()\[\]{},.:])
      | (?P<stray>.)""",
    re.VERBOSE | re.ASCII | re.DOTALL,
)
_COMPARISONS = ("=", "!=", "<>", "<", "<=", ">", ">=")


@dataclass(frozen=True, eq=False)
class Select:
    alias: str
    projection: tuple
    is_value: bool  # SELECT VALUE
    distinct: bool
    where: tuple | None
    order: tuple  # of (expression, "ASC" | "DESC" | None)
    rank: tuple | None
    offset: tuple | None
    limit: tuple | None  # TOP or LIMIT


def call(name, *arguments):
    return "call", name, arguments


def walk(node):
    """The expression and all that it contains."""
    if node:
        yield node
        if node[0] == "call":
            for argument in node[2]:
                yield from walk(argument)


@lru_cache(maxsize=1024)
def parse(text):
    if len(text.encode(errors="replace")) > 512 * 1024:
        raise Refusal("The query text exceeds 512 KB.")
    try:
        return _Parser(text).select()
    except RecursionError:
        raise Refusal("The query is nested too deeply.") from None


def _tokens(text):
    for match in _TOKEN.finditer(text):
        kind, word = match.lastgroup, match[0]
        if kind == "symbol" or (kind == "name" and word.upper() in RESERVED):
            yield word.upper(), word
        elif kind != "space":
            yield kind, word
    yield "end", "the end of the query"


def _unquote(word):
    body = re.sub(r'\\.|"', lambda match: {"\\'": "'", '"': '\\"'}.get(match[0], match[0]), word[1:-1])
    try:
        return json.loads(f'"{body}"', strict=False)
    except ValueError:
        raise Refusal(f"SC1012: Syntax error, invalid string literal {word}.") from None


class _Parser:
    def __init__(self, text):
        self.tokens = list(_tokens(text))
        self.position = 0

    def take(self, *kinds):
        """Consume the next token if it is of one of these kinds, and return its text."""
        kind, word = self.tokens[self.position]
        if kind not in kinds:
            return None
        self.position += 1
        return word.upper() if kind in RESERVED else word

    def expect(self, *kinds):
        if word := self.take(*kinds):
            return word
        raise Refusal(f"SC1001: Syntax error, or SQL that the double lacks, near '{self.tokens[self.position][1]}'.")

    def several(self, one, closing=None):
        if closing and self.take(closing):
            return ()
        found = [one()]
        while self.take(","):
            found.append(one())
        if closing:
            self.expect(closing)
        return tuple(found)

    def select(self):
        self.expect("SELECT")
        distinct = bool(self.take("DISTINCT"))
        limit = self.count() if self.take("TOP") else None
        is_value = bool(self.take("VALUE"))
        projection = self.expression() if is_value else None if self.take("*") else self.columns()
        self.expect("FROM")
        source = self.expect("name")
        alias = self.expect("name") if self.take("AS") else self.take("name") or source
        where = self.expression() if self.take("WHERE") else None
        order, rank, offset = (), None, None
        if self.take("ORDER"):
            self.expect("BY")
            if self.take("RANK"):
                rank = self.expression()
            else:
                order = self.several(lambda: (self.expression(), self.take("ASC", "DESC")))
        if self.take("OFFSET"):
            if limit:
                raise Refusal("SC2203: TOP cannot be used in the same query as OFFSET.")
            offset = self.count()
            self.expect("LIMIT")
            limit = self.count()
        self.expect("end")
        return Select(alias, projection or ("path", alias, ()), is_value, distinct, where, order, rank, offset, limit)

    def count(self):
        if name := self.take("parameter"):
            return "parameter", name
        return self.number(self.expect("number"))

    def number(self, word):
        return "literal", int(word) if word.isdigit() else float(word)

    def columns(self):
        members, unnamed = [], 0
        for node, name in self.several(self.column):
            if name is None and node[0] == "path":
                name = (node[1], *node[2])[-1]
            if not isinstance(name, str):
                unnamed += 1
                name = f"${unnamed}"
            members.append((name, node))
        return self.object(members)

    def column(self):
        return self.expression(), self.expect("name") if self.take("AS") else self.take("name")

    def member(self):
        name = self.take("name") or _unquote(self.expect("string"))
        self.expect(":")
        return name, self.expression()

    def object(self, members):
        if len(dict(members)) < len(members):
            raise Refusal("SC2020: A property name is given more than once.")
        return call("{}", *(part for name, node in members for part in (("literal", name), node)))

    def chain(self, operators, operand):
        node = operand()
        while operator := self.take(*operators):
            node = call(operator, node, operand())
        return node

    def junction(self, operator, operand):
        nodes = [operand()]
        while self.take(operator):
            nodes.append(operand())
        return call(operator, *nodes) if len(nodes) > 1 else nodes[0]

    def expression(self):
        return self.chain(["??"], lambda: self.junction("OR", lambda: self.junction("AND", self.negation)))

    def negation(self):
        return call("NOT", self.negation()) if self.take("NOT") else self.comparison()

    def comparison(self):
        left = self.chain(_COMPARISONS, self.sum)
        negated = self.take("NOT")
        operator = self.expect("IN", "BETWEEN") if negated else self.take("IN", "BETWEEN")
        if operator == "IN":
            self.expect("(")
            left = call("IN", left, *self.several(self.expression))
            self.expect(")")
        elif operator == "BETWEEN":
            low = self.sum()
            self.expect("AND")
            left = call("AND", call(">=", left, low), call("<=", left, self.sum()))
        return call("NOT", left) if negated else left

    def sum(self):
        return self.chain(["+", "-"], lambda: self.chain(["*", "/"], self.access))

    def access(self):
        if self.take("-"):
            return call("-", ("literal", 0), self.access())
        node = self.primary()
        while opening := self.take(".", "["):
            if opening == ".":
                step = "literal", self.expect("name")
            else:
                step = self.expression()
                self.expect("]")
            if node[0] == "path" and step[0] == "literal":
                node = "path", node[1], (*node[2], step[1])
            else:
                node = call(".", node, step)
        return node

    def primary(self):
        if word := self.take("number"):
            return self.number(word)
        if word := self.take("string"):
            return "literal", _unquote(word)
        if word := self.take(*_CONSTANTS):
            return "literal", _CONSTANTS[word]
        if word := self.take("parameter"):
            return "parameter", word
        if self.take("["):
            return call("[]", *self.several(self.expression, "]"))
        if self.take("{"):
            return self.object(self.several(self.member, "}"))
        if self.take("("):
            node = self.expression()
            self.expect(")")
            return node
        name = self.expect("name")
        if self.take("("):
            return call(name.upper(), *self.several(self.expression, ")"))
        return "path", name, ()
