"""Both doubles as one Azure deployment, named by the variables that `azd up` writes."""

from contextlib import contextmanager
from dataclasses import dataclass

import azure.identity.aio
from azure.cosmos.aio import CosmosClient

from cosmos_memory_provider.stores.cosmos.container import definition
from doubles.fake_cosmos import KEY, FakeCosmos
from doubles.fake_openai import FakeCredential, FakeOpenAI


@dataclass
class Account:
    cosmos: FakeCosmos
    openai: FakeOpenAI
    credentials: list

    async def deploy(self, body=None, database="ai_memory"):
        """Create a container as Bicep would, from its definition."""
        body = body or definition("memory", 512)
        async with CosmosClient(self.cosmos.url, KEY) as client:
            await client.create_database_if_not_exists(database)
            await client.client_connection.CreateContainer(f"dbs/{database}", body)

    def sent(self, kind):
        return [request for request in self.openai.requests if request.kind == kind]


@contextmanager
def account(monkeypatch, *, keys):
    """With `keys` it speaks plain HTTP. Without, TLS, and each `DefaultAzureCredential()` is a fake one."""
    credentials = []

    def sign_in():
        credentials.append(FakeCredential())
        return credentials[-1]

    monkeypatch.setattr(azure.identity.aio, "DefaultAzureCredential", sign_in)
    with FakeCosmos(tls=not keys) as cosmos, FakeOpenAI(tls=not keys) as openai:
        openai.models, openai.secrets = {"chat", "embed"}, {"model-key" if keys else FakeCredential.token}
        variables = {"COSMOS_ENDPOINT": cosmos.url, "COSMOS_DATABASE": "ai_memory", "COSMOS_CONTAINER": "memory"}
        variables |= {"FOUNDRY_ENDPOINT": openai.url, "CHAT_MODEL": "chat", "EMBEDDING_MODEL": "embed"}
        variables |= {"EMBEDDING_DIMENSIONS": "512"}
        variables |= {"COSMOS_KEY": KEY, "FOUNDRY_API_KEY": "model-key"} if keys else {"SSL_CERT_FILE": openai.ca_file}
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield Account(cosmos, openai, credentials)
