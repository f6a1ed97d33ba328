"""Entering a provider signs in to the store and to the embedding model side by side."""

import asyncio

from cosmos_memory_provider import CosmosMemoryContextProvider
from doubles.fake_cosmos import FakeCosmos
from doubles.fake_openai import FakeCredential, FakeOpenAI

from ..test_samples import provision


class WaitsForBoth(FakeCredential):
    """Gives no token until it has been asked for two."""

    def __init__(self):
        super().__init__()
        self.asked, self.both = set(), asyncio.Event()

    async def get_token(self, *scopes, **options):
        self.asked.update(scopes)
        if len(self.asked) == 2:
            self.both.set()
        await self.both.wait()
        return await super().get_token(*scopes, **options)


async def test_both_tokens_are_fetched_at_once(monkeypatch):
    credential = WaitsForBoth()
    with FakeCosmos(tls=True) as cosmos, FakeOpenAI(tls=True) as azure:
        await provision(cosmos, azure.dimensions)
        monkeypatch.setenv("SSL_CERT_FILE", azure.ca_file)
        models = {"foundry_endpoint": azure.url, "chat_model": "chat", "embedding_model": "embedding"}
        memory = CosmosMemoryContextProvider(cosmos_endpoint=cosmos.url, credential=credential, **models)

        async with asyncio.timeout(20), memory:
            assert [request.kind for request in azure.requests] == ["embeddings"]

    assert sum("cognitiveservices" in scope for scope in credential.scopes) == 1
