"""The Cosmos DB store that the environment, or a provider's arguments, describe."""

from ...clients.settings import Settings
from ...errors import ConfigurationError
from .inspection import existing_vector_size
from .store import CosmosStore


class CosmosSettings(Settings):
    """Builds the store as well as the models' clients. Its embedder asks for vectors that fit that store."""

    _store: CosmosStore | None = None

    def store(self, *, create: bool = True) -> CosmosStore:
        regions = (self.get("cosmos_preferred_locations") or "").split(",")
        try:
            self._store = CosmosStore(
                self.url("cosmos_endpoint", "https://NAME.documents.azure.com"),
                credential=self.key("cosmos_key") or self.credential,
                database=self.get("cosmos_database") or "ai_memory",
                container=self.get("cosmos_container") or "memory",
                blob_endpoint=self.get("blob_endpoint"),
                preferred_locations=[region.strip() for region in regions if region.strip()],
                create=create,
            )
        except ValueError as error:
            raise ConfigurationError(f"Check COSMOS_KEY and the other storage settings: {error}") from None
        return self._store

    async def container_size(self) -> int | None:
        return await existing_vector_size(self._store) if self._store else None
