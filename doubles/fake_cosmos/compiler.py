"""Turn parsed expressions into closures over one item. Whatever is wrong is refused before any item is read."""

import numpy as np

from .functions import AGGREGATES, SCALARS
from .sql import walk
from .text import tokens
from .values import NUMBERS, UNDEFINED, lookup
from .wire import Refusal

MAX_TERMS = 30


def is_call(node, *names):
    return node[0] == "call" and node[1] in names


class Compiler:
    """Binds a query's parameters and a container's policy."""

    def __init__(self, alias, parameters, policy):
        self.alias = alias
        self.parameters = parameters
        self.policy = policy

    def compile(self, node):
        match node:
            case ("literal", _) | ("parameter", _):
                value = self.constant(node)
                return lambda item: value
            case "path", _, [name]:
                self.path(node)
                return lambda item: item.document.get(name, UNDEFINED)
            case "path", _, _:
                steps = self.path(node)
                return lambda item: lookup(item.document, steps)
            case "call", "AND" | "OR" as name, arguments:
                return _junction([self.compile(argument) for argument in arguments], decisive=name == "OR")
            case "call", "VECTORDISTANCE", _:
                return self.vector_distance(node)
            case "call", "FULLTEXTCONTAINS" | "FULLTEXTCONTAINSALL" | "FULLTEXTCONTAINSANY", _:
                return self.full_text_contains(node)
            case "call", "FULLTEXTSCORE" | "RRF", _:
                raise Refusal("SC2240: FullTextScore and RRF are allowed only in ORDER BY RANK.")
        return self.scalar(node, self.compile)

    def aggregate(self, node):
        """Compile a projection with aggregates into a closure over all the matching items."""
        if is_call(node, *AGGREGATES) and len(node[2]) == 1:
            fold, argument = AGGREGATES[node[1]], self.compile(node[2][0])
            return lambda items: fold([value for value in map(argument, items) if value is not UNDEFINED])
        if node[0] == "path":
            raise Refusal("SC2102: A property cannot be selected beside an aggregate.")
        return self.scalar(node, self.aggregate) if node[0] == "call" else self.compile(node)

    def scalar(self, node, compile_argument):
        _, name, arguments = node
        if name not in SCALARS:
            raise Refusal(f"SC2005: '{name}' is not a function that the double knows in this position.")
        function, fewest, most = SCALARS[name]
        if not fewest <= len(arguments) <= most:
            raise Refusal(f"SC2050: Wrong number of arguments for {name}.")
        match [compile_argument(argument) for argument in arguments]:
            case [only]:
                return lambda item: function(only(item))
            case [left, right]:
                return lambda item: function(left(item), right(item))
            case parts:
                return lambda item: function(*[part(item) for part in parts])

    def constant(self, node):
        match node:
            case "literal", value:
                return value
            case "parameter", name:
                if name not in self.parameters:
                    raise Refusal(f"SC2001: The parameter {name} has no value.")
                return self.parameters[name]
        if any(part[0] == "path" for part in walk(node)):
            raise Refusal("Expected a literal or a parameter, not a property.")
        return self.compile(node)(None)

    def path(self, node):
        if node[0] != "path":
            raise Refusal("Expected a property path.")
        if node[1] != self.alias:
            raise Refusal(f"SC2001: Identifier '{node[1]}' could not be resolved.")
        return node[2]

    def embedding(self, node):
        """The path that a VectorDistance call reads, and its entry in the vector policy."""
        if not 2 <= len(node[2]) <= 3:
            raise Refusal("VectorDistance takes a path, a vector and an optional boolean.")
        path = self.path(node[2][0])
        if path not in self.policy.embeddings:
            raise Refusal(f"The path {path} is not in the container's vector policy.")
        return path, self.policy.embeddings[path]

    def vector_distance(self, node):
        path, embedding = self.embedding(node)
        numbers = self.constant(node[2][1])
        if type(numbers) is not list or not set(map(type, numbers)) <= set(NUMBERS):
            raise Refusal("The second argument of VectorDistance must be an array of numbers.")
        if len(numbers) != embedding.dimensions:
            raise Refusal(f"The query vector has {len(numbers)} dimensions, not {embedding.dimensions}.")
        query = embedding.prepare(numbers)
        measure = (lambda vector: np.linalg.norm(vector - query)) if embedding.ascending else query.dot

        def distance(item):
            vector = item.vectors.get(path)
            return UNDEFINED if vector is None else float(measure(vector))

        return distance

    def search_terms(self, node):
        """The path that a full-text call reads, and its analysed terms."""
        _, name, arguments = node
        most = 1 if name == "FULLTEXTCONTAINS" else MAX_TERMS
        if not 1 <= len(arguments) - 1 <= most:
            raise Refusal(f"{name} takes a path and 1 to {most} terms.")
        path = self.path(arguments[0])
        if path not in self.policy.full_text_paths:
            raise Refusal(f"The path {path} is not in the container's full-text policy.")
        terms = [self.constant(argument) for argument in arguments[1:]]
        if not all(type(term) is str for term in terms):
            raise Refusal(f"Each term of {name} must be a separate string.")
        return path, [tokens(term) for term in terms]

    def full_text_contains(self, node):
        path, phrases = self.search_terms(node)
        if node[1] != "FULLTEXTCONTAINSANY":
            return lambda item: all(map(item.text(path).count, phrases))
        openers = {phrase[0] for phrase in phrases if phrase}

        def contains_any(item):
            text = item.text(path)
            return not openers.isdisjoint(text.tokens) and any(map(text.count, phrases))

        return contains_any


def _junction(parts, decisive):
    """AND (which false decides) or OR (which true decides), in three-valued logic."""
    neutral = not decisive

    def evaluate(item):
        result = neutral
        for part in parts:
            value = part(item)
            if value is decisive:
                return decisive
            if value is not neutral:
                result = UNDEFINED
        return result

    return evaluate
