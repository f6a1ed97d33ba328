"""A strict stand-in for Azure Cosmos DB for NoSQL that speaks HTTP to the real SDK.

It follows the service's documentation and the SDK's source, and has never been compared with the service itself.
Where the two leave room, it takes the reading that is harder on the caller. It has one physical partition.
"""

from .server import KEY, FakeCosmos

__all__ = ["KEY", "FakeCosmos"]
