"""Looking at an account without changing it: the container as it was deployed, and the preview's containers."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from ...errors import ConfigurationError
from .connection import CosmosConnection
from .container import definition, vector_size
from .store import CosmosStore

_DEFAULT_INDEXING = {"includedPaths": [{"path": "/*"}]}


@asynccontextmanager
async def connected(store: CosmosStore, container: str | None = None) -> AsyncIterator[CosmosConnection]:
    """A connection of its own to the store's container, or to one beside it. Nothing is created."""
    name = container or store.container
    connection = await CosmosConnection.open(store.endpoint, store._credential, store.database, name, None)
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


def shortfalls(properties: Mapping[str, Any]) -> list[str]:
    """Where a container that we can open lacks something that we would have given it."""
    wanted = definition(properties["id"], vector_size(properties))["indexingPolicy"]
    indexing = properties.get("indexingPolicy", _DEFAULT_INDEXING)

    def paths(policy: Mapping[str, Any], name: str) -> set[str]:
        return {entry["path"].replace('"', "") for entry in policy.get(name) or ()}

    included, excluded = paths(indexing, "includedPaths"), paths(indexing, "excludedPaths")
    unindexed = {
        path
        for path in paths(wanted, "includedPaths")
        if not included & {path, f"{path[:-1]}*"} and ("/*" not in included or excluded & {path, f"{path[:-1]}*"})
    }
    searchable = paths(properties.get("fullTextPolicy") or {}, "fullTextPaths") & paths(indexing, "fullTextIndexes")
    ttl = properties.get("defaultTtl")
    faults = {
        "time to live is off, so expired text is never removed": ttl is None,
        f"the default time to live is {ttl} seconds, where -1 is expected": ttl not in (None, -1),
        "indexing is not consistent": indexing.get("indexingMode", "consistent").lower() != "consistent",
        f"{', '.join(sorted(unindexed))} is not indexed": bool(unindexed),
        "/embedding has no vector index": "/embedding" not in paths(indexing, "vectorIndexes"),
        "/terms has no full-text policy and index": "/terms" not in searchable,
    }
    return [fault for fault, found in faults.items() if found]
