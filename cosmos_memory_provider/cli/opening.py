"""The store, models and bank that a command's options and the environment describe."""

import argparse
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from agent_framework import SupportsChatGetResponse, SupportsGetEmbeddings

from ..bank import MemoryBank
from ..clients.local_embedder import LocalEmbedder
from ..errors import ConfigurationError
from ..extractors.chat import ChatExtractor
from ..extractors.rule_based import RuleExtractor
from ..stores.cosmos import CosmosStore
from ..stores.cosmos.settings import CosmosSettings
from ..stores.sqlite import SqliteStore


class Services:
    """Builds what a command needs without connecting, and closes it at the end of `async with`."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        self._location: str | None = getattr(args, "store", None)
        self._is_file = self._location is not None and "://" not in self._location
        self.settings = CosmosSettings(cosmos_endpoint=None if self._is_file else self._location)
        self._openai: Any = None

    async def __aenter__(self) -> "Services":
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.settings.close()
        if self._openai:
            await self._openai.client.close()

    def store(self, *, create: bool) -> SqliteStore | CosmosStore:
        if self._location is not None and self._is_file:
            return SqliteStore(self._location, create=create)
        if not self.settings.get("cosmos_endpoint"):
            raise ConfigurationError("Name a store: pass --store FILE or --store URL, or set COSMOS_ENDPOINT.")
        return self.settings.store(create=create)

    def embedder(self) -> SupportsGetEmbeddings[Any, Any, Any]:
        on_azure = not self._is_file and self.settings.get("embedding_model")
        choice = getattr(self._args, "embedder", None) or ("azure" if on_azure else "local")
        if choice == "azure":
            return self.settings.embedder()
        return LocalEmbedder() if choice == "local" else LocalEmbedder(choice)

    def chat_client(self) -> SupportsChatGetResponse[Any] | None:
        """Return the model that OPENAI_CHAT_MODEL or the Azure settings name, or None if neither does.

        On Cosmos DB, Azure's wins, as in the library: the other may be the app's own, and not meant to see memory.
        """
        on_azure = not self._is_file and self.settings.get("cosmos_endpoint") and self.settings.get("chat_model")
        if not on_azure and (model := os.environ.get("OPENAI_CHAT_MODEL")):
            from agent_framework.openai import OpenAIChatCompletionClient  # slow to import

            url, key = os.environ.get("OPENAI_BASE_URL"), os.environ.get("OPENAI_API_KEY")
            if not (url or key):
                raise ConfigurationError("OPENAI_CHAT_MODEL is set, so set OPENAI_API_KEY or OPENAI_BASE_URL too.")
            self._openai = self._openai or OpenAIChatCompletionClient(model, api_key=key or "none", base_url=url)
            return self._openai  # type: ignore[no-any-return]
        return self.settings.chat_client() if self.settings.get("chat_model") else None

    def bank(self, *, create: bool = False, learns: bool = False, **options: Any) -> MemoryBank:
        """Build a bank. With `learns`, it extracts memories from pending turns, with the chat model if there is one."""
        if learns and "extractor" not in options:
            client = self.chat_client()
            options["extractor"] = ChatExtractor(client) if client else RuleExtractor()
        options.setdefault("namespace", getattr(self._args, "namespace", "default"))
        store, embedder = self.store(create=create), options.pop("embedder", None) or self.embedder()
        return MemoryBank(store, embedder=embedder, worker=learns, **options)


@asynccontextmanager
async def open_bank(args: argparse.Namespace, **options: Any) -> AsyncIterator[MemoryBank]:
    """Yield `Services.bank(**options)`, and close it afterwards. No model is loaded until something needs it."""
    async with Services(args) as services:
        bank = services.bank(**options)
        try:
            yield bank
        finally:
            await bank.close()
