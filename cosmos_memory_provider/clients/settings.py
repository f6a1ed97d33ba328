"""The Azure clients that the environment, or a provider's arguments, describe."""

import os
import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import urlsplit

from .._util import checks
from ..errors import ConfigurationError
from .azure_embedder import AzureEmbedder
from .credential import Credential

if TYPE_CHECKING:
    from agent_framework.openai import OpenAIChatCompletionClient
    from openai import AsyncAzureOpenAI

# Of several that are set, the first wins. The project's endpoint comes first, as it does in the preview.
VARIABLES = {
    "cosmos_endpoint": ("COSMOS_ENDPOINT",),
    "cosmos_database": ("COSMOS_DATABASE",),
    "cosmos_container": ("COSMOS_CONTAINER",),
    "cosmos_key": ("COSMOS_KEY",),
    "cosmos_preferred_locations": ("COSMOS_PREFERRED_LOCATIONS",),
    "blob_endpoint": ("BLOB_ENDPOINT",),
    "foundry_endpoint": ("FOUNDRY_PROJECT_ENDPOINT", "FOUNDRY_ENDPOINT", "AZURE_OPENAI_ENDPOINT"),
    "foundry_key": ("FOUNDRY_API_KEY", "AZURE_OPENAI_API_KEY"),
    "chat_model": ("CHAT_MODEL", "AZURE_OPENAI_CHAT_MODEL"),
    "embedding_model": ("EMBEDDING_MODEL", "AZURE_OPENAI_EMBEDDING_MODEL"),
    "embedding_dimensions": ("EMBEDDING_DIMENSIONS", "AI_FOUNDRY_EMBEDDING_DIMENSIONS"),
    "api_version": ("AZURE_OPENAI_API_VERSION",),
}
# Reasoning models need a later version than the last stable one. Embeddings do not.
_API_VERSIONS = {"chat_model": "2025-04-01-preview", "embedding_model": "2024-10-21"}
_OLDEST_API_VERSION = "2024-10-21"  # has structured output, `max_completion_tokens` and `dimensions`
_SCOPE = "https://cognitiveservices.azure.com/.default"


class Settings:
    """Builds clients without connecting. An argument wins over the environment.

    `close` releases all that the clients hold, and they connect again if they are used after it.
    """

    def __init__(self, credential: Any = None, **given: str | None) -> None:
        self._given = {name: checks.string(name, value) for name, value in given.items() if value is not None}
        if isinstance(credential, str):
            self._given["cosmos_key"], credential = credential, None
        self._uses_keys = credential is None
        self.credential = Credential(credential)
        self._models: list[tuple[Any, Callable[[], AsyncAzureOpenAI]]] = []

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def get(self, name: str) -> str | None:
        values = (self._given.get(name), *map(os.environ.get, VARIABLES[name]))
        # `docker run --env-file` and Windows' `set` keep the quotes that `azd env get-values` writes.
        bare = (re.sub(r"""^(["'])(.*)\1$""", r"\2", value.strip()).strip() for value in values if value)
        return next(filter(None, bare), None)

    def require(self, *names: str) -> list[str]:
        if missing := [name for name in dict.fromkeys(names) if not self.get(name)]:
            raise ConfigurationError(
                f"Set {', '.join(name.upper() for name in missing)} (or give the provider {', '.join(missing)})."
                ' `azd env get-values` prints them. To run without Azure, pass bank=MemoryBank("memory.db").'
            )
        return [self.get(name) or "" for name in names]

    def key(self, name: str) -> str | None:
        """The key that stands in for Entra, if any. A credential that was passed wins over a key that is set."""
        return self.get(name) if self._uses_keys else None

    def chat_client(self) -> "OpenAIChatCompletionClient[Any]":
        from agent_framework.openai import OpenAIChatCompletionClient  # slow to import

        client: OpenAIChatCompletionClient[Any] = self._model(
            OpenAIChatCompletionClient, "chat_model", self._token_provider()
        )
        return client

    def embedder(self) -> AzureEmbedder:
        from agent_framework.openai import OpenAIEmbeddingClient

        size = self.get("embedding_dimensions")
        if size and not (re.fullmatch("[0-9]{1,4}", size) and 0 < int(size) <= 4096):
            raise ConfigurationError(f"EMBEDDING_DIMENSIONS must be a whole number up to 4096, not {size!r}.")
        token = self._token_provider()
        client = self._model(OpenAIEmbeddingClient, "embedding_model", token)
        return AzureEmbedder(client, int(size) if size else None, self.container_size, None if size else token)

    async def close(self) -> None:
        for model, connect in self._models:
            # The SDK's client cannot be opened again, and a new one holds nothing until it is used.
            used, model.client = model.client, connect()
            await used.close()
        await self.credential.close()

    async def container_size(self) -> int | None:
        """The vector size that the store is already fixed to, if any."""
        return None

    def url(self, name: str, example: str) -> str:
        [url] = self.require(name)
        try:
            parts = urlsplit(url)
            if parts.scheme in ("https", "http") and parts.hostname and parts.port != 0 and " " not in url:
                return url
        except ValueError:
            pass
        # The value is not repeated: it may be a connection string, key and all.
        raise ConfigurationError(f"{name.upper()} must be a URL such as {example}")

    def _token_provider(self) -> Callable[[], Awaitable[str]] | None:
        from azure.identity.aio import get_bearer_token_provider

        return None if self.key("foundry_key") else get_bearer_token_provider(self.credential, _SCOPE)

    def _model(self, kind: Callable[..., Any], name: str, token: Callable[[], Awaitable[str]] | None) -> Any:
        """Build the framework's client on an SDK client of ours, or it would read the app's own AZURE_OPENAI_*."""
        from openai import AsyncAzureOpenAI

        _, deployment = self.require("foundry_endpoint", name)
        url = self.url("foundry_endpoint", "https://NAME.openai.azure.com")
        # Models belong to the account, whichever of its URLs was copied from the portal.
        account = re.sub(r"(?<!/)/(?:(?:api/projects|openai|models)(?:[/?].*)?)?$", "", url)
        # The app may have set "preview" or "v1" for the Responses API, or a date that is too old for our requests.
        wanted = self.get("api_version") or ""
        fits = re.fullmatch(r"\d{4}-\d\d-\d\d(?:-preview)?", wanted) and wanted >= _OLDEST_API_VERSION
        key = self.key("foundry_key")
        connect = partial(
            AsyncAzureOpenAI,
            azure_endpoint=account,
            azure_deployment=deployment,
            api_version=wanted if fits else _API_VERSIONS[name],
            api_key=key,
            azure_ad_token_provider=token,
        )
        model = kind(model=deployment, async_client=connect())
        self._models.append((model, connect))
        return model
