"""The store on Azure Cosmos DB for NoSQL: one container."""

from .store import CosmosStore

__all__ = ["CosmosStore"]
