"""A container's definition: its key, TTL, indexing, vector and full-text policies."""

import json
from dataclasses import dataclass

import numpy as np

from .values import UNDEFINED, as_stored, lookup, split_path
from .wire import Refusal

MAX_DIMENSIONS = {"flat": 505, "quantizedFlat": 4096, "diskANN": 4096}
LANGUAGES = {"en-US", "de-DE", "es-ES", "fr-FR", "it-IT", "pt-PT", "pt-BR"}
DEFAULT_INDEXING = {
    "indexingMode": "consistent",
    "automatic": True,
    "includedPaths": [{"path": "/*"}],
    "excludedPaths": [{"path": '/"_etag"/?'}],
}


def check_ttl(ttl):
    if type(ttl) is not int or not (ttl == -1 or 1 <= ttl < 2**31):
        raise Refusal(f"The ttl {json.dumps(ttl)} is invalid: give -1 or 1 to 2147483647, or leave it out.")


@dataclass(frozen=True)
class Embedding:
    dimensions: int
    function: str

    @property
    def ascending(self):
        """Cosine and dot product are similarities; only Euclidean distance is better when smaller."""
        return self.function == "euclidean"

    def prepare(self, numbers):
        vector = np.array(numbers, dtype=np.float32)
        return vector / (np.linalg.norm(vector) or 1) if self.function == "cosine" else vector


class Policy:
    def __init__(self, definition):
        self.default_ttl = definition.get("defaultTtl")
        if self.default_ttl is not None:
            check_ttl(self.default_ttl)
        try:
            self._read_key(definition["partitionKey"])
            self._read_indexing(definition["indexingPolicy"])
            self._read_vectors(definition.get("vectorEmbeddingPolicy") or {}, definition["indexingPolicy"])
            self._read_full_text(definition.get("fullTextPolicy") or {}, definition["indexingPolicy"])
        except (KeyError, TypeError, AttributeError) as error:
            raise Refusal(f"The container's definition is malformed: {error!r}") from None

    def _read_key(self, key):
        self.key_paths = [split_path(path) for path in key["paths"]]
        self.max_key_bytes = 2048 if key.get("version") == 2 else 101
        if not 1 <= len(self.key_paths) <= (3 if key.get("kind") == "MultiHash" else 1):
            raise Refusal("A partition key has one path, or up to three if its kind is MultiHash.")

    def _read_indexing(self, indexing):
        self.rules = [
            (split_path(entry["path"]), included)
            for name, included in (("includedPaths", True), ("excludedPaths", False))
            for entry in indexing.get(name, [])
        ]
        if any(path[-1] not in ("*", "?") for path, _ in self.rules):
            raise Refusal("An included or excluded path must end in /* or /?.")
        self.indexing = indexing.get("indexingMode", "consistent").lower() != "none"
        if self.indexing and self.rules and not any(path == ("*",) for path, _ in self.rules):
            raise Refusal("The indexing policy must include or exclude the root path /*.")
        self.composites = [
            [(split_path(part["path"]), part.get("order") == "descending") for part in index]
            for index in indexing.get("compositeIndexes", [])
        ]

    def _read_vectors(self, policy, indexing):
        self.embeddings = {}
        for entry in policy.get("vectorEmbeddings", []):
            path, embedding = split_path(entry["path"]), Embedding(entry["dimensions"], entry["distanceFunction"])
            if (
                {"*", "?", "[]"} & set(path)
                or entry["dataType"] not in ("float32", "float16", "int8", "uint8")
                or embedding.function not in ("cosine", "dotproduct", "euclidean")
                or embedding.dimensions < 1
            ):
                raise Refusal(f"The vector embedding {entry} is invalid.")
            self.embeddings[path] = embedding
        self.vector_indexes = {split_path(entry["path"]): entry["type"] for entry in indexing.get("vectorIndexes", [])}
        for path, kind in self.vector_indexes.items():
            if path not in self.embeddings:
                raise Refusal(f"The vector index on {path} has no entry in the vector policy.")
            if self.embeddings[path].dimensions > MAX_DIMENSIONS[kind]:
                raise Refusal(f"A {kind} index takes at most {MAX_DIMENSIONS[kind]} dimensions.")

    def _read_full_text(self, policy, indexing):
        entries = policy.get("fullTextPaths", [])
        default = policy.get("defaultLanguage", "en-US")
        if unknown := {default, *(entry.get("language", default) for entry in entries)} - LANGUAGES:
            raise Refusal(f"Full-text search does not support {unknown}.")
        self.full_text_paths = {split_path(entry["path"]) for entry in entries}
        if any(split_path(entry["path"]) not in self.full_text_paths for entry in indexing.get("fullTextIndexes", [])):
            raise Refusal("A full-text index has no entry in the full-text policy.")

    def is_indexed(self, path):
        """The most precise rule decides; `id` and `_ts` are always indexed."""
        if not self.indexing or path in (("id",), ("_ts",)):
            return self.indexing
        path = tuple("[]" if type(step) is int else step for step in path)
        matches = [
            (len(rule), rule[-1] == "?", included)
            for rule, included in self.rules
            if rule[:-1] == (path if rule[-1] == "?" else path[: len(rule) - 1])
        ]
        return max(matches)[2] if matches else True

    def check_order(self, order):
        """Refuse a sort, given as (path, descending) pairs, that no index can serve."""
        if len(order) == 1:
            if not self.is_indexed(order[0][0]):
                raise Refusal("The index path corresponding to the order-by item is excluded.")
        elif order not in self.composites and [(path, not down) for path, down in order] not in self.composites:
            raise Refusal("The order by query has no corresponding composite index.")

    def key(self, parts):
        """A full partition key in canonical JSON, where `{}` stands for a missing value."""
        if type(parts) is not list or len(parts) != len(self.key_paths):
            raise Refusal("The partition key does not match the container's definition.", substatus=1001)
        for part in parts:
            if type(part) in (list, dict) and part != {}:
                raise Refusal("A partition key value must be a string, a number, a boolean or null.")
            if type(part) is str and len(part.encode(errors="replace")) > self.max_key_bytes:
                raise Refusal(f"The partition key value exceeds {self.max_key_bytes} bytes.")
        return json.dumps(as_stored(parts))

    def key_of(self, document):
        parts = [lookup(document, path) for path in self.key_paths]
        return self.key([{} if part is UNDEFINED else part for part in parts])
