"""Looking at an account without changing it: the container as it was deployed, and the preview's containers."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from ...errors import ConfigurationError
from .connection import CosmosConnection
from .container import FILTERED, definition, vector_size
from .store import CosmosStore

_DEFAULT_INDEXING = {"includedPaths": [{"path": "/*"}]}


@asynccontextmanager
async def connected(store: CosmosStore, container: str | None = None) -> AsyncIterator[CosmosConnection]:
    """A connection of its own to the store's container, or to one beside it. Nothing is created."""
    connection = await store._connect(container or store.container, None)
    try:
        yield connection
    finally:
        await connection.close()


async def existing_vector_size(store: CosmosStore) -> int | None:
    """None if there is no container yet. This may be asked while the store is opening, so it never waits for that."""
    if store._connection:
        return vector_size(store._connection.properties)
    try:
        async with connected(store) as connection:
            return vector_size(connection.properties)
    except ConfigurationError:
        return None


def unindexed(properties: Mapping[str, Any]) -> set[str]:
    """The paths that we would have indexed, and this container does not."""
    wanted = definition(properties["id"], vector_size(properties))["indexingPolicy"]
    indexing = properties.get("indexingPolicy", _DEFAULT_INDEXING)
    included, excluded = _paths(indexing, "includedPaths"), _paths(indexing, "excludedPaths")
    return {
        path
        for path in _paths(wanted, "includedPaths")
        if not included & {path, f"{path[:-1]}*"} and ("/*" not in included or excluded & {path, f"{path[:-1]}*"})
    }


def shortfalls(properties: Mapping[str, Any]) -> list[str]:
    """Where a container that we can open lacks something that every release has given it."""
    indexing, missing = properties.get("indexingPolicy", _DEFAULT_INDEXING), unindexed(properties) - set(FILTERED)
    searchable = _paths(properties.get("fullTextPolicy") or {}, "fullTextPaths") & _paths(indexing, "fullTextIndexes")
    ttl = properties.get("defaultTtl")
    faults = {
        "time to live is off, so expired text is never removed": ttl is None,
        f"the default time to live is {ttl} seconds, where -1 is expected": ttl not in (None, -1),
        "indexing is not consistent": indexing.get("indexingMode", "consistent").lower() != "consistent",
        f"{', '.join(sorted(missing))} is not indexed": bool(missing),
        "/embedding has no vector index": "/embedding" not in _paths(indexing, "vectorIndexes"),
        "/terms has no full-text policy and index": "/terms" not in searchable,
    }
    return [fault for fault, found in faults.items() if found]


def _paths(policy: Mapping[str, Any], name: str) -> set[str]:
    return {entry["path"].replace('"', "") for entry in policy.get(name) or ()}
