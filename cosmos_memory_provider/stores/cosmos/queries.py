"""Every query that we send. Values travel as parameters; only our own field names and counts are in the text."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

from ..._util.batching import batched
from ..protocol import MAX_TERMS, Holds, Partition, Probe, SortKey, Vector, Where
from .documents import FIELDS, numbers

_ITEM = ", ".join(f"c.{field}" for field in FIELDS)
_DISTANCE = "VectorDistance(c.embedding, @vector)"
_MOST_FUSED = 1000
_MOST_FOUND = 50_000  # the service refuses a TOP past 32 bits, and the SDK will sort no more rows than this


class SqlQuery:
    """Builds a query. One with a `partition` is sent with its key, and takes one request.

    Attributes:
        fallback: A name for what the service may refuse in this query, and the text without it.
    """

    def __init__(self, partition: Partition | None, where: Where) -> None:
        self.partition = partition
        self.parameters: list[dict[str, Any]] = []
        self.text = ""
        self.uses_full_text = False
        self.fallback: tuple[str, str] | None = None
        self._conditions: list[str] = []
        if partition:
            self.where("c.pk = {}", partition.key)
        for field, values in (("type", where.types), ("state", where.states)):
            if values:
                self.where(f"c.{field} IN ({{}})", *values)
        if where.tag is not None:
            self.where("c.tag = {}", where.tag)
        if where.due is not None:
            self.where("c.at > {}", 0).where("c.at <= {}", where.due)
        for comparison, bound in (("at >=", where.since), ("at <", where.until), ("priority <", where.below)):
            if bound is not None:
                self.where(f"c.{comparison} {{}}", bound)
        first_on_body = len(self._conditions)
        for alternatives in where.required:
            self._conditions.append(f"({' OR '.join(test for holds in alternatives for test in self._tests(holds))})")
        if where.excluded:
            field = f"c.body.{where.excluded.field}"
            for value in where.excluded.values:  # a test of a missing field is neither true nor false
                self.where(f"(NOT IS_DEFINED({field}) OR NOT ARRAY_CONTAINS({field}, {{}}))", value)
        self._on_body = self._conditions[first_on_body:]
        self.containing(where.terms)

    def _tests(self, holds: Holds) -> Iterator[str]:
        field = f"c.body.{holds.field}"
        for value in holds.values:
            name = "" if value is None else self.bind([value])
            yield f"{field} = {name} OR ARRAY_CONTAINS({field}, {name})" if name else f"NOT IS_DEFINED({field})"

    def where(self, condition: str, *values: object) -> Self:
        self._conditions.append(condition.format(self.bind(values)))
        return self

    def containing(self, terms: Sequence[str]) -> Self:
        """Keep the items that hold any of `terms`. The service takes only so many in one call."""
        if terms:
            groups = [self.bind(some) for some in batched(terms, MAX_TERMS)]
            self._conditions.append("(" + " OR ".join(f"FullTextContainsAny(c.terms, {g})" for g in groups) + ")")
            self.uses_full_text = True
        return self

    def bind(self, values: Sequence[object]) -> str:
        names = [f"@p{len(self.parameters) + index}" for index in range(len(values))]
        self.parameters += ({"name": name, "value": value} for name, value in zip(names, values, strict=True))
        return ", ".join(names)

    def select(self, fields: str, *, top: int | None = None, order: str = "") -> Self:
        self.text = f"SELECT {'' if top is None else f'TOP {top:d} '}{fields} FROM c"
        self.text += f" WHERE {' AND '.join(self._conditions)}" if self._conditions else ""
        self.text += f" ORDER BY {order}" if order else ""
        return self

    def sort(self, field: str, *, top: int, descending: bool) -> Self:
        """Select the first `top` items in the order of `field`. Naming the key too uses their composite index."""
        direction = "DESC" if descending else "ASC"
        self.fallback = "indexed sort", self.select(_ITEM, top=top, order=f"c.{field} {direction}").text
        return self.select(_ITEM, top=top, order=f"c.pk {direction}, c.{field} {direction}")

    def rank(self, vector: Vector, *, top: int, order: str) -> Self:
        """Select the best `top` items. The emulator crashes on conditions on the body, which callers test again."""
        self.parameters.append({"name": "@vector", "value": numbers(vector)})
        self.select(f"{_ITEM}, {_DISTANCE} AS similarity", top=top, order=order)
        if self._on_body:
            self.fallback = "filtered vector", self.text.replace(f" AND {' AND '.join(self._on_body)}", "")
        return self


def read(partition: Partition, ids: Sequence[str]) -> SqlQuery:
    return SqlQuery(partition, Where()).where("ARRAY_CONTAINS({}, c.id)", list(ids)).select(_ITEM)


def scan(partition: Partition, where: Where, limit: int, by: SortKey, descending: bool, after: str | None) -> SqlQuery:
    query = SqlQuery(partition, where).where(f"c.{by} > {{}}", "" if descending or after is None else after)
    if descending and after is not None:
        query.where(f"c.{by} < {{}}", after)
    return query.sort(by, top=limit, descending=descending)


def unsorted(partition: Partition, where: Where, limit: int) -> SqlQuery:
    return SqlQuery(partition, where).select(_ITEM, top=limit)


def find(namespace: str | None, where: Where) -> SqlQuery:
    """Select across partitions. With no ordering or aggregate, it needs no query plan and can be read by the page."""
    query = SqlQuery(None, where)
    if namespace is not None:
        query.where("c.namespace = {}", namespace)
    return query.select("c.pk, c.namespace, c.id, c.type, c.state, c.tag")


def nearest(partition: Partition, probe: Probe, top: int) -> SqlQuery:
    query = _searching(partition, probe)
    return _best(query.where("c.priority != {}", probe.minor) if probe.minor and probe.terms else query, probe, top)


def matching(partition: Partition, probe: Probe, top: int) -> SqlQuery:
    """Select the keyword matches, nearest vector first. `ORDER BY RANK` does not rank when sent with a key."""
    return _best(_searching(partition, probe).containing(probe.terms), probe, top)


def matching_all(partition: Partition, probe: Probe, top: int) -> SqlQuery:
    query = _searching(partition, probe).where("FullTextContainsAll(c.terms, {})", *probe.terms)
    query.uses_full_text = True
    return _best(query, probe, top)


def dated(partition: Partition, probe: Probe, top: int) -> SqlQuery:
    assert probe.period
    start, end = probe.period
    return _best(_searching(partition, probe).where("c.at >= {}", start).where("c.at <= {}", end), probe, top)


def fused(partition: Partition, probe: Probe, top: int) -> SqlQuery:
    """Use the service's own hybrid ranking. It must be sent without a key, so only its filter picks the user."""
    query = _searching(partition, probe)
    query.partition, query.uses_full_text = None, True
    order = f"RANK RRF({_DISTANCE}, FullTextScore(c.terms, {query.bind(probe.terms)}))"
    return _best(query, probe, min(top, _MOST_FUSED), order)


def _searching(partition: Partition, probe: Probe) -> SqlQuery:
    query = SqlQuery(partition, probe.where)
    return query if probe.skip_tag is None else query.where("c.tag != {}", probe.skip_tag)


def _best(query: SqlQuery, probe: Probe, top: int, order: str = _DISTANCE) -> SqlQuery:
    top = min(top, _MOST_FOUND)
    if probe.vector is None:
        return query.sort("at", top=top, descending=True)
    return query.rank(probe.vector, top=top, order=order)
