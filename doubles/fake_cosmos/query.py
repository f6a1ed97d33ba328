"""Evaluate a query over the items of one physical partition."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

from . import charges
from .compiler import Compiler, is_call
from .functions import AGGREGATES
from .sql import parse, walk
from .text import bm25
from .values import NUMBERS, UNDEFINED, dumps, sort_key
from .wire import Refusal


@dataclass
class Result:
    """Entries in order. With `render` they are items, which become rows only when their page is asked for."""

    entries: list
    charge: float
    render: Callable | None = None


class Query:
    """A query that has passed every check."""

    def __init__(self, body, policy, full_text):
        self.text = body.get("query")
        if type(self.text) is not str:
            raise Refusal("The request has no query text.")
        self.select = select = parse(self.text)
        self.policy = policy
        self.compiler = compiler = Compiler(select.alias, _parameters(body.get("parameters") or []), policy)

        clauses = [select.projection, select.where, select.rank, *(node for node, _ in select.order)]
        calls = [node for clause in clauses for node in walk(clause) if node[0] == "call"]
        if not full_text and any(name.startswith("FULLTEXT") for _, name, _ in calls):
            raise Refusal("SC2005: The full-text functions are not recognised built-in functions.")
        vectors = [compiler.embedding(node)[1] for node in calls if node[1] == "VECTORDISTANCE"]
        self.dimensions = max((embedding.dimensions for embedding in vectors), default=0)

        self.is_aggregate = any(is_call(node, *AGGREGATES) for node in walk(select.projection))
        self.project = (compiler.aggregate if self.is_aggregate else compiler.compile)(select.projection)
        self.where = compiler.compile(select.where or ("literal", True))
        self.by_vector = any(is_call(node, "VECTORDISTANCE") for node, _ in select.order)
        self.order = self._order()
        self.components, self.weights = self._rank()
        self.offset, self.limit = self._count(select.offset), self._count(select.limit)

    def _count(self, node):
        if node is None:
            return None
        if self.select.rank and node[0] == "parameter":
            raise Refusal("With ORDER BY RANK, TOP, OFFSET and LIMIT must be literals.")
        count = self.compiler.constant(node)
        if type(count) is not int or not 0 <= count < 2**31:
            raise Refusal("TOP, OFFSET and LIMIT take whole numbers from 0 to 2147483647.")
        return count

    def _order(self):
        """The sort, as (closure, descending) pairs."""
        order, compiler = self.select.order, self.compiler
        if self.by_vector:
            node, direction = order[0]
            if direction or len(order) > 1:
                raise Refusal("ORDER BY VectorDistance takes neither ASC, DESC nor another sort.")
            return [(compiler.compile(node), self.descends(node))]
        if order:
            self.policy.check_order([(compiler.path(node), direction == "DESC") for node, direction in order])
        return [(compiler.compile(node), direction == "DESC") for node, direction in order]

    def _rank(self):
        """The scoring calls of ORDER BY RANK, and their weights if any."""
        rank, weights = self.select.rank, None
        if rank is None:
            return [], None
        components = [rank]
        if is_call(rank, "RRF"):
            components = list(rank[2])
            if components and not is_call(components[-1], "VECTORDISTANCE", "FULLTEXTSCORE"):
                weights = self.compiler.constant(components.pop())
                if type(weights) is not list or [type(w) in NUMBERS for w in weights] != [True] * len(components):
                    raise Refusal("RRF takes one weight for each scoring function.")
            if len(components) < 2:
                raise Refusal("RRF takes at least two scoring functions.")
        for node in components:
            if is_call(node, "FULLTEXTSCORE"):
                self.compiler.search_terms(node)
            elif is_call(node, "VECTORDISTANCE"):
                self.compiler.compile(node)
            else:
                raise Refusal("ORDER BY RANK takes FullTextScore, VectorDistance, or RRF of them.")
        return components, weights

    def descends(self, score):
        return is_call(score, "FULLTEXTSCORE") or not self.compiler.embedding(score)[1].ascending

    def scorer(self, node, documents, statistics):
        """A closure for one component of ORDER BY RANK. An item with no vector gets the worst score."""
        if is_call(node, "FULLTEXTSCORE"):
            path, phrases = self.compiler.search_terms(node)
            return lambda item: bm25(item.text(path), phrases, documents, *statistics)
        distance, worst = self.compiler.compile(node), -999999 if self.descends(node) else 999999
        return lambda item: worst if (score := distance(item)) is UNDEFINED else score

    def filter(self, items):
        """The matching items, and the charge for finding them: a filter on a path with no index reads every row."""
        where, policy = self.where, self.policy
        matches = [item for item in items if where(item) is True]
        paths = {node[2] for node in walk(self.select.where) if node[0] == "path"}
        paths -= {*policy.key_paths, *policy.full_text_paths}
        unindexed = 0 if all(map(policy.is_indexed, paths)) else len(items) - len(matches)
        read = opened = matches
        if self.limit is not None and not self.is_aggregate:
            wanted = (self.offset or 0) + self.limit
            if self.by_vector or self.select.rank:
                opened = matches[: charges.CANDIDATES_PER_RESULT * wanted]
            else:
                read = opened = matches[:wanted]
        return matches, charges.scan(len(read), self.dimensions) + charges.scan(unindexed) + charges.load(opened)

    def run(self, items, skip=True):
        """The whole answer. With `skip` false, OFFSET is left to the client."""
        matches, charge = self.filter(items)
        start, stop = self.offset or 0, None if self.limit is None else (self.offset or 0) + self.limit
        window = slice(start if skip else 0, stop)
        if self.is_aggregate:
            return Result([row for row in [self.project(matches)] if row is not UNDEFINED][window], charge)
        if self.select.rank:
            # Fusion and BM25 statistics are steps of the client's plan. Without one, relevance plays no part.
            matches.sort(key=lambda item: zlib.crc32(item.id.encode()))
        for value, descending in reversed(self.order):
            if self.by_vector:
                matches.sort(key=self.scorer(self.select.order[0][0], 0, None), reverse=descending)
            else:
                matches.sort(key=lambda item, value=value: sort_key(value(item)), reverse=descending)
        if self.select.is_value:
            matches = [item for item in matches if self.project(item) is not UNDEFINED]
        if self.select.distinct:
            firsts = {}
            for item in matches:
                firsts.setdefault(dumps(self.project(item)), item)
            matches = list(firsts.values())
        return Result(matches[window], charge, self.row)

    def row(self, item):
        return self.project(item) if self.where(item) is True else UNDEFINED


def _parameters(entries):
    parameters = {}
    for entry in entries:
        match entry:
            case {"name": str(name)} if name.startswith("@") and name not in parameters:
                parameters[name] = entry.get("value", UNDEFINED)
            case _:
                raise Refusal("Each parameter needs a name of its own that starts with @.")
    return parameters
