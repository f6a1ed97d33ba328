"""Our contestant's process: it plays the script through our provider, with its default settings."""

from cosmos_memory_provider import CosmosMemoryContextProvider, CosmosStore
from doubles.script import USER, serve
from doubles.stand_ins import provider_on


async def memories(provider: CosmosMemoryContextProvider) -> list[str]:
    return [memory.text for memory in await provider.bank.memories(USER)]


if __name__ == "__main__":
    serve(lambda url, key, models: provider_on(CosmosStore(url, credential=key), models), memories)
