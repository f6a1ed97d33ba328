"""The containers of Microsoft's preview package. Nothing here can write."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from ...errors import ConfigurationError
from ..protocol import Where
from .connection import CosmosConnection
from .inspection import connected
from .queries import SqlQuery
from .store import CosmosStore

# All that the importer reads. The vectors, which are most of each document, stay behind.
_FIELDS = (
    "id _rid _ts ttl type thread_id role content created_at extracted_at metadata tags confidence prompt_id"
    " superseded_by superseded_at status source_kind source_fact_ids utility_score steps activation_conditions"
)


class PreviewContainers:
    def __init__(self, connections: Sequence[CosmosConnection]) -> None:
        self._connections = connections

    async def users(self) -> list[str]:
        # `DISTINCT` across partitions needs a query plan and cannot be read a page at a time.
        rows = self._rows(SqlQuery(None, Where()).select("c.user_id"))
        return sorted({user async for row in rows if isinstance(user := row.get("user_id"), str)})

    async def documents(self, user_id: str) -> list[dict[str, Any]]:
        fields = ", ".join(f"c.{field}" for field in _FIELDS.split())
        return [
            row async for row in self._rows(SqlQuery(None, Where()).where("c.user_id = {}", user_id).select(fields))
        ]

    async def _rows(self, query: SqlQuery) -> AsyncIterator[dict[str, Any]]:
        for connection in self._connections:
            async for row in connection.across_partitions(query):
                yield row


@asynccontextmanager
async def preview_containers(account: CosmosStore, names: Sequence[str]) -> AsyncIterator[PreviewContainers]:
    """The containers of these `names` in the database of `account`."""
    async with AsyncExitStack() as stack:
        connections = [await stack.enter_async_context(connected(account, name)) for name in dict.fromkeys(names)]
        for connection in connections:
            if connection.properties["partitionKey"]["paths"][0] != "/user_id":
                name = connection.properties["id"]
                raise ConfigurationError(f"The container {name!r} is not the preview's: its key is not /user_id.")
        yield PreviewContainers(connections)
