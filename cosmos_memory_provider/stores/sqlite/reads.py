"""Reading items. Everything here runs on the store's reading thread."""

import json
import sqlite3
from collections.abc import Sequence
from typing import Any

from pydantic_core import from_json

from ..protocol import Entry, Holds, Item, Partition, SortKey, Where

COLUMNS = "items.number, id, type, body, state, tag, seq, priority, at, items.terms, expires"
_IN_LIST = "IN (SELECT value FROM json_each(?))"


def to_item(row: Sequence[Any]) -> Item:
    return Item(row[1], row[2], from_json(row[3]), *row[4:])


def partition_number(db: sqlite3.Connection, partition: Partition) -> int | None:
    row = db.execute("SELECT number FROM partitions WHERE key = ?", (partition.key,)).fetchone()
    return row[0] if row else None


def tokens(partition: int, terms: Sequence[str]) -> list[str]:
    """Prefix each term with the partition's number, so that one user's search never reads another's postings."""
    return [f"{partition}x{term}" for term in terms]


def any_of(partition: int, terms: Sequence[str]) -> str:
    return " OR ".join(f'"{token}"' for token in tokens(partition, terms))


def conditions(where: Where, skip_tag: str | None = None) -> tuple[str, list[object]]:
    """Build the SQL and parameters for `where`, except for its terms. Each condition starts with AND."""
    sql = ""
    parameters: list[object] = []
    tags = () if where.tag is None else (where.tag,)
    for column, values in (("type", where.types), ("state", where.states), ("tag", tags)):
        if values:
            sql += f" AND {column} IN ({', '.join('?' * len(values))})"
            parameters += values
    if where.due is not None:
        sql += " AND at > 0 AND at <= ?"
        parameters.append(where.due)
    for comparison, bound in (("at >=", where.since), ("at <", where.until), ("priority <", where.below)):
        if bound is not None:
            sql += f" AND {comparison} ?"
            parameters.append(bound)
    for alternatives in where.required:
        sql += f" AND ({' OR '.join(_holds(holds, parameters) for holds in alternatives)})"
    if where.excluded:
        sql += f" AND NOT {_holds(where.excluded, parameters)}"
    if skip_tag is not None:
        sql += " AND tag != ?"
        parameters.append(skip_tag)
    return sql, parameters


def _holds(condition: Holds, parameters: list[object]) -> str:
    """Return the SQL for `condition`, and add its values to `parameters`."""
    parameters.append(json.dumps(list(condition.values)))
    path = f"'$.{condition.field}'"
    sql = f"EXISTS (SELECT 1 FROM json_each(body, {path}) WHERE value {_IN_LIST})"
    return f"({sql} OR json_type(body, {path}) IS NULL)" if None in condition.values else sql


def read(db: sqlite3.Connection, partition: Partition, ids: Sequence[str]) -> list[Item]:
    sql = f"SELECT {COLUMNS} FROM items WHERE partition = ? AND id {_IN_LIST}"
    return [to_item(row) for row in db.execute(sql, (partition_number(db, partition), json.dumps(list(ids))))]


def by_number(db: sqlite3.Connection, numbers: Sequence[int], where: Where, skip_tag: str | None) -> dict[int, Item]:
    filters, parameters = conditions(where, skip_tag)
    sql = f"SELECT {COLUMNS} FROM items NOT INDEXED WHERE number {_IN_LIST}{filters}"
    return {row[0]: to_item(row) for row in db.execute(sql, (json.dumps(list(numbers)), *parameters))}


def scan(
    db: sqlite3.Connection,
    partition: Partition,
    where: Where,
    limit: int,
    by: SortKey,
    descending: bool,
    after: str | None,
) -> list[Item]:
    number = partition_number(db, partition)
    if number is None:
        return []
    filters, parameters = conditions(where)
    if where.terms:
        filters += " AND number IN (SELECT rowid FROM keywords WHERE keywords MATCH ?)"
        parameters.append(any_of(number, where.terms))
    if after is not None:
        filters += f" AND {by} {'<' if descending else '>'} ?"
        parameters.append(after)
    sql = (
        f"SELECT {COLUMNS} FROM items {_index(where, by)} WHERE partition = ? AND {by} != ''{filters}"
        f" ORDER BY {by} {'DESC' if descending else 'ASC'} LIMIT ?"
    )
    return [to_item(row) for row in db.execute(sql, (number, *parameters, limit))]


def _index(where: Where, by: SortKey) -> str:
    # With no statistics to go on, the planner may walk all of a user's turns to find the few that are pending.
    if where.terms and not where.states:
        return "NOT INDEXED"
    if by == "priority":
        return "INDEXED BY items_by_priority"
    name = "tag" if where.tag is not None else "state" if where.states else "type" if where.types else "seq"
    return f"INDEXED BY items_by_{name}"


def find(db: sqlite3.Connection, namespace: str | None, where: Where) -> list[Entry]:
    filters, parameters = conditions(where)
    # Items in a given state are few; otherwise, go partition by partition.
    tables = "items CROSS JOIN partitions" if where.states else "partitions CROSS JOIN items"
    rows = db.execute(
        f"SELECT key, namespace, id, type, state, tag FROM {tables} ON partitions.number = partition"
        f" WHERE namespace = coalesce(?, namespace){filters}",
        (namespace, *parameters),
    )
    return [Entry(Partition(key, space), *rest) for key, space, *rest in rows]
