"""Containers and documents in the shapes of Microsoft's preview package."""

import hashlib
import uuid
from datetime import UTC, datetime, timedelta

from azure.cosmos.aio import CosmosClient

from doubles.fake_cosmos import KEY

NOW = datetime.now(UTC).replace(microsecond=0)
_CONTAINERS = {"turn": "memories_turns", "thread_summary": "memories_summaries", "user_summary": "memories_summaries"}
_TTLS = {"memories": -1, "memories_turns": 2592000, "memories_summaries": -1}


def ago(days):
    return NOW - timedelta(days=days)


def _hash(*parts):
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:32]


def document(type, content, days, *, user="ines", thread="t1", **fields):
    lists = ("tags", "supersedes_ids", "source_memory_ids", "source_fact_ids", "source_episodic_ids")
    envelope = {"user_id": user, "thread_id": thread, "role": "system", "content": content, "metadata": {}}
    envelope |= {"created_at": ago(days).isoformat(), "embedding": [0.5, 0.5]} | {name: [] for name in lists}
    return {"id": f"{type}_{_hash(user, thread, content)}", "type": type, **envelope, **fields}


def fact(content, days, *, by=None, when=None, source="user", **fields):
    """`by` is the fact that superseded it."""
    usual = {"metadata": {"category": "other", "temporal_context": when, "source": source}, "confidence": 0.9}
    usual |= {"salience": 0.8, "prompt_id": "extract_memories-v2.prompty", "tags": ["sys:auto-extracted", "sys:fact"]}
    if by:
        usual |= {"superseded_by": by["id"], "supersede_reason": "contradict", "superseded_at": by["created_at"]}
    return document("fact", content, days, **usual | fields)


def procedure(content, days, **fields):
    usual = {"thread": "__procedural__", "name": "A rule", "summary": content, "status": "active", "steps": []}
    usual |= {"procedure_kind": "behavioral_policy", "source_kind": "explicit_user_instruction", "utility_score": 0.9}
    return document("procedural", content, days, **usual | fields)


def exchange(said, reply, days, *, processed=True, **fields):
    fields |= {"ttl": 2592000} | ({"extracted_at": ago(days).isoformat()} if processed else {})
    return [
        document("turn", text, days + offset, role=role, id=str(uuid.uuid4()), **fields)
        for role, text, offset in (("user", said, 1e-5), ("agent", reply, 0))
    ]


async def fill(cosmos, documents, database="ai_memory"):
    """Create what is missing, and upsert `documents`."""
    key = {"paths": ["/user_id", "/thread_id"], "kind": "MultiHash", "version": 2}
    async with CosmosClient(cosmos.url, KEY) as client:
        db = await client.create_database_if_not_exists(database)
        existing = {container["id"] async for container in db.list_containers()}
        for name in _TTLS.keys() - existing:
            body = {"id": name, "partitionKey": key, "defaultTtl": _TTLS[name]}
            await client.client_connection.CreateContainer(f"dbs/{database}", body)
        for row in documents:
            await db.get_container_client(_CONTAINERS.get(row.get("type"), "memories")).upsert_item(row)
