"""The provider with no arguments, through the real Cosmos DB and OpenAI SDKs."""

import asyncio
import threading
import time

import pytest
from agent_framework import Agent
from azure.core.credentials import AccessToken

from cosmos_memory_provider import ConfigurationError, CosmosMemoryContextProvider, MemoryBank
from doubles.fake_openai import FakeCredential
from doubles.fakes import ScriptedClient

from ..azure_account import account
from ..talk import session_of, texts


@pytest.fixture
def keyed(monkeypatch):
    with account(monkeypatch, keys=True) as deployed:
        yield deployed


@pytest.fixture
def keyless(monkeypatch):
    with account(monkeypatch, keys=False) as deployed:
        yield deployed


async def remembers(memory, fact="I keep bees."):
    client = ScriptedClient()
    agent = Agent(client, context_providers=[memory])
    async with memory:
        await agent.run(fact, session=session_of("ines"))
        assert await memory.flush(timeout=20)
        assert fact in await texts(memory.bank)
        await agent.run("What do I keep?", session=session_of("ines"))
        assert fact in client.block
        await agent.run("What do I keep?", session=session_of(f"someone who has not said {fact}"))
        assert client.block == ""


def stored_sizes(deployed):
    return {len(document["embedding"]) for document in deployed.cosmos.documents() if "embedding" in document}


async def test_with_entra_over_tls(keyless):
    await keyless.deploy()
    keyless.cosmos.requests.clear()
    await remembers(CosmosMemoryContextProvider())
    [credential] = keyless.credentials
    assert credential.closed
    assert "https://cognitiveservices.azure.com/.default" in credential.scopes
    assert all(FakeCredential.token in request.headers["Authorization"] for request in keyless.cosmos.requests)
    assert {(request.path, request.query["api-version"]) for request in keyless.openai.requests} == {
        ("/openai/deployments/chat/chat/completions", "2025-04-01-preview"),
        ("/openai/deployments/embed/embeddings", "2024-10-21"),
    }
    assert stored_sizes(keyless) == {512}


async def test_with_keys_it_creates_the_container_and_never_signs_in(keyed):
    await remembers(CosmosMemoryContextProvider())
    assert keyed.credentials == []
    assert stored_sizes(keyed) == {512}


async def test_entra_cannot_create_the_container_and_is_told_what_can(keyless):
    with pytest.raises(ConfigurationError, match="azd up"):
        await CosmosMemoryContextProvider().__aenter__()
    assert keyless.credentials[0].closed


def test_it_works_again_after_closing_even_on_another_event_loop(keyless):
    asyncio.run(keyless.deploy())
    memory = CosmosMemoryContextProvider()
    asyncio.run(remembers(memory))
    asyncio.run(remembers(memory, "I keep goats."))
    assert [credential.closed for credential in keyless.credentials] == [True, True]


async def test_the_previews_connection_arguments_win_over_the_environment(keyless, monkeypatch):
    await keyless.deploy(database="other")
    for name in ("COSMOS_ENDPOINT", "FOUNDRY_ENDPOINT", "CHAT_MODEL", "EMBEDDING_MODEL", "COSMOS_KEY"):
        monkeypatch.setenv(name, "wrong")
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "wrong")
    credential = FakeCredential()
    memory = CosmosMemoryContextProvider(
        "cosmos_memory",
        cosmos_endpoint=keyless.cosmos.url,
        cosmos_database="other",
        foundry_endpoint=f"{keyless.openai.url}/api/projects/shop",
        embedding_model="embed",
        chat_model="chat",
        credential=credential,
    )
    await remembers(memory)
    assert keyless.cosmos.documents("other")
    assert not credential.closed and not keyless.credentials
    assert not any("api-key" in request.headers for request in keyless.openai.requests)


async def test_a_synchronous_credential_is_asked_off_the_event_loop(keyless):
    threads = set()

    class Synchronous:
        def get_token(self, *scopes, **options):
            threads.add(threading.current_thread())
            return AccessToken(FakeCredential.token, int(time.time()) + 3600)

    await keyless.deploy()
    await remembers(CosmosMemoryContextProvider(credential=Synchronous()))
    assert threads and threading.current_thread() not in threads


@pytest.mark.parametrize(
    ("variables", "version"),
    [
        ({"FOUNDRY_PROJECT_ENDPOINT": "{}/api/projects/shop/", "FOUNDRY_ENDPOINT": "wrong"}, "2024-10-21"),
        ({"FOUNDRY_ENDPOINT": ' "{}/openai/v1/" ', "EMBEDDING_MODEL": "'embed'"}, "2024-10-21"),
        ({"AZURE_OPENAI_BASE_URL": "{}/elsewhere", "AZURE_OPENAI_API_VERSION": "preview"}, "2024-10-21"),
        ({"OPENAI_BASE_URL": "{}/elsewhere", "AZURE_OPENAI_API_VERSION": "2023-05-15"}, "2024-10-21"),
        ({"AZURE_OPENAI_API_VERSION": "2024-12-01-preview"}, "2024-12-01-preview"),
    ],
)
async def test_settings_as_people_have_them(keyed, monkeypatch, variables, version):
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(keyed.openai.url))
    async with MemoryBank.from_env() as bank:
        await bank.remember("ines", "Keeps bees.", subjects=["Bees"])  # filed, so only the embedder is called
    assert stored_sizes(keyed) == {512}
    assert {request.query["api-version"] for request in keyed.openai.requests} == {version}


@pytest.mark.parametrize(("deployed", "size"), [(True, 512), (False, 1536)])
async def test_with_no_size_set_it_follows_the_container_or_else_the_model(keyed, monkeypatch, deployed, size):
    monkeypatch.delenv("EMBEDDING_DIMENSIONS")
    if deployed:
        await keyed.deploy()
    await remembers(CosmosMemoryContextProvider())
    assert stored_sizes(keyed) == {size}


async def test_a_model_that_refuses_dimensions_serves_its_own_size_only(keyed, monkeypatch):
    keyed.openai.models = None
    monkeypatch.setenv("EMBEDDING_MODEL", "text-embedding-ada-002")
    with pytest.raises(ConfigurationError, match=r"EMBEDDING_DIMENSIONS is 512.* 1536"):
        await MemoryBank.from_env().__aenter__()
    keyed.openai.requests.clear()
    monkeypatch.setenv("EMBEDDING_DIMENSIONS", "1536")
    await remembers(CosmosMemoryContextProvider())
    # Entering tries the embedder while the new container asks for its size. Later calls have learned from those two.
    assert {"dimensions" in request.body for request in keyed.sent("embeddings")[4:]} == {False}


def test_every_missing_setting_is_named_at_once(monkeypatch):
    with pytest.raises(ConfigurationError, match="COSMOS_ENDPOINT, FOUNDRY_ENDPOINT, EMBEDDING_MODEL, CHAT_MODEL"):
        CosmosMemoryContextProvider()
    monkeypatch.setenv("EMBEDDING_MODEL", "embed")
    monkeypatch.setenv("CHAT_MODEL", '""')
    with pytest.raises(ConfigurationError, match="Set FOUNDRY_ENDPOINT, CHAT_MODEL "):
        CosmosMemoryContextProvider(cosmos_endpoint="http://127.0.0.1:1")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("COSMOS_ENDPOINT", "AccountEndpoint=https://127.0.0.1/;AccountKey=hush=="),
        ("COSMOS_KEY", "hush hush"),
        ("FOUNDRY_ENDPOINT", "http://127.0.0.1:port"),
        ("EMBEDDING_DIMENSIONS", "large"),
        ("EMBEDDING_DIMENSIONS", "0"),
    ],
)
def test_a_bad_setting_is_named_and_no_key_is_repeated(keyed, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(ConfigurationError, match=name) as raised:
        CosmosMemoryContextProvider()
    assert "hush" not in str(raised.value)
