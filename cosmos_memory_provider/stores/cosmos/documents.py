"""Items as documents, and writes as the operations of a transactional batch."""

import math
from collections.abc import Mapping
from typing import Any

from ..protocol import Amend, Create, Delete, Item, Partition, Put, Require, Vector, Write

FIELDS = ("id", "type", "body", "state", "tag", "seq", "priority", "at", "terms")
_LONGEST_TTL = 2**31 - 1


def to_item(document: Mapping[str, Any]) -> Item:
    return Item(**{field: document[field] for field in FIELDS})


def numbers(vector: Vector) -> list[float]:
    """Round `vector` to six decimals, which ranks the same in less than half the JSON."""
    return list(vector.astype(float).round(6).tolist())


def operation(partition: Partition, write: Write, now: float) -> tuple[Any, ...]:
    """Build the batch operation for `write`. Call it again for each attempt: the SDK removes its conditions."""
    match write:
        case Create(item):
            return ("create", (_document(partition, item, now),))
        case Put(item):
            return ("upsert", (_document(partition, item, now),))
        case Amend(item, expect):
            return _patch(item.id, _values(item, now), expect)
        case Require(id, expect):
            # A batch has no bare condition, so this is a patch that changes nothing of ours.
            return _patch(id, {"checked": True}, expect)
        case Delete(id):
            return ("delete", (id,))


def _values(item: Item, now: float) -> dict[str, Any]:
    # The service counts a TTL from the last write, and refuses both 0 and null.
    ttl = -1 if item.expires is None else min(max(1, math.ceil(item.expires - now)), _LONGEST_TTL)
    return {field: getattr(item, field) for field in FIELDS if field != "id"} | {"ttl": ttl}


def _document(partition: Partition, item: Item, now: float) -> dict[str, Any]:
    document = {"id": item.id, "pk": partition.key, "namespace": partition.namespace} | _values(item, now)
    return document if item.vector is None else document | {"embedding": numbers(item.vector)}


def _patch(id: str, values: Mapping[str, Any], expect: Mapping[str, int]) -> tuple[Any, ...]:
    steps = [{"op": "set", "path": f"/{field}", "value": value} for field, value in values.items()]
    condition = " AND ".join(f"c.body.{field} = {value:d}" for field, value in expect.items())
    return ("patch", (id, steps), {"filter_predicate": f"FROM c WHERE {condition}"} if expect else {})
