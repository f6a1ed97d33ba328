"""The container's definition, and the check that an existing container fits it."""

from collections.abc import Mapping
from typing import Any

from ...errors import ConfigurationError

_INDEXED = ("pk", "namespace", "type", "state", "tag", "seq", "priority", "at")
SORTED = ("seq", "priority", "at")
# What a `Filter` tests. Without an index, the service opens each of the user's items, vector and all.
FILTERED = tuple(f"/body/{field}/*" for field in ("tags", "offered_tags", "explicit", "kind", "subject_ids"))


def definition(name: str, dimensions: int) -> dict[str, Any]:
    """The container as the service, and Bicep's `properties.resource`, spell it."""
    return {
        "id": name,
        "partitionKey": {"paths": ["/pk"], "kind": "Hash", "version": 2},
        "defaultTtl": -1,
        "vectorEmbeddingPolicy": {
            "vectorEmbeddings": [
                {"path": "/embedding", "dataType": "float32", "distanceFunction": "cosine", "dimensions": dimensions}
            ]
        },
        "fullTextPolicy": {"defaultLanguage": "en-US", "fullTextPaths": [{"path": "/terms", "language": "en-US"}]},
        "indexingPolicy": {
            "indexingMode": "consistent",
            "automatic": True,
            "includedPaths": [{"path": path} for path in (*(f"/{field}/?" for field in _INDEXED), *FILTERED)],
            "excludedPaths": [{"path": "/*"}, {"path": "/embedding/*"}],
            # An index is shared by all the users of a physical partition. These keep a sort to one user's items.
            "compositeIndexes": [
                [{"path": "/pk", "order": "ascending"}, {"path": f"/{field}", "order": "ascending"}] for field in SORTED
            ],
            "vectorIndexes": [{"path": "/embedding", "type": "quantizedFlat"}],
            "fullTextIndexes": [{"path": "/terms"}],
        },
    }


def plainer(wanted: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return `wanted` without its full-text index, then without all that an emulator has been seen to refuse."""
    indexing = wanted["indexingPolicy"]
    bare = {"includedPaths": indexing["includedPaths"], "excludedPaths": [{"path": "/*"}]}
    return [
        {**wanted, "indexingPolicy": {name: value for name, value in indexing.items() if name != "fullTextIndexes"}},
        {**wanted, "indexingPolicy": bare, "fullTextPolicy": None},
    ]


def indexed_sorts(properties: Mapping[str, Any]) -> set[str]:
    """Return the fields that have a composite index with the partition key."""
    indexes = [
        [(part["path"].replace('"', ""), part.get("order", "ascending").lower()) for part in index]
        for index in properties.get("indexingPolicy", {}).get("compositeIndexes") or ()
    ]
    return {field for field in SORTED if [("/pk", "ascending"), (f"/{field}", "ascending")] in indexes}


def vector_size(properties: Mapping[str, Any]) -> int:
    """Return the vector size of an existing container. Raises if its partition key or vector policy is not ours."""
    fix = "Name a new container, or create one with infra/main.bicep."
    if properties["partitionKey"]["paths"] != ["/pk"]:
        raise ConfigurationError(f"The container {properties['id']!r} is not partitioned by /pk. {fix}")
    for policy in properties.get("vectorEmbeddingPolicy", {}).get("vectorEmbeddings", []):
        if policy["path"] == "/embedding" and policy["distanceFunction"] == "cosine":
            return int(policy["dimensions"])
    raise ConfigurationError(f"The container {properties['id']!r} has no cosine vector policy on /embedding. {fix}")
