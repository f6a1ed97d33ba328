"""The store, models and bank that a command's options and the environment describe."""

import argparse
import os
from contextlib import AsyncExitStack
from functools import cached_property
from tempfile import TemporaryDirectory
from typing import Any, cast

from agent_framework import SupportsChatGetResponse, SupportsGetEmbeddings

from ..bank import MemoryBank
from ..clients.local_embedder import LocalEmbedder
from ..errors import ConfigurationError
from ..extractors.chat import ChatExtractor
from ..models import Extractor
from ..policy import Policy
from ..stores.cosmos import CosmosStore
from ..stores.cosmos.settings import CosmosSettings
from ..stores.sqlite import SqliteStore
from .user_code import names_in


class Services(AsyncExitStack):
    """Builds what a command needs without connecting, and closes it when the command ends.

    A command with a default store of its own sets `args.store` before it asks for anything.
    """

    def __init__(self, args: argparse.Namespace) -> None:
        super().__init__()
        self._args = args

    @property
    def is_file(self) -> bool:
        return self._args.store is not None and "://" not in self._args.store

    @cached_property
    def settings(self) -> CosmosSettings:
        return self.push_async_exit(CosmosSettings(cosmos_endpoint=None if self.is_file else self._args.store))

    @cached_property
    def app(self) -> dict[str, Any]:
        """Those of `policy`, `embedder` and `extractor` that the --app file defines."""
        if self._args.app is None:
            return {}
        names = names_in(self._args.app)
        fits = {
            "policy": isinstance(names.get("policy"), Policy),
            "embedder": hasattr(names.get("embedder"), "get_embeddings"),
            "extractor": isinstance(names.get("extractor"), Extractor),
        }
        app = {name: names[name] for name in fits if names.get(name) is not None}
        if not app or not all(fits[name] for name in app):
            raise ValueError(f"{self._args.app} must define policy, embedder or extractor, as `MemoryBank` takes them.")
        if "embedder" in app and self._args.embedder:
            raise ValueError(f"{self._args.app} defines embedder, so leave out --embedder.")
        return app

    @property
    def policy(self) -> Policy:
        return self.app.get("policy") or Policy()

    def use_temporary_store(self) -> None:
        """Make the store a new SQLite file, which is deleted when the command ends."""
        folder = self.enter_context(TemporaryDirectory(prefix="cosmos-memory-", ignore_cleanup_errors=True))
        self._args.store = os.path.join(folder, "memory.db")

    def store(self, *, create: bool) -> SqliteStore | CosmosStore:
        if self.is_file:
            return SqliteStore(self._args.store, create=create)
        if not self.settings.get("cosmos_endpoint"):
            raise ConfigurationError("Name a store: pass --store FILE or --store URL, or set COSMOS_ENDPOINT.")
        return self.settings.store(create=create)

    def embedder(self) -> SupportsGetEmbeddings[Any, Any, Any]:
        if "embedder" in self.app:
            return cast("SupportsGetEmbeddings[Any, Any, Any]", self.app["embedder"])
        on_azure = not self.is_file and self.settings.get("embedding_model")
        choice = self._args.embedder or ("azure" if on_azure else "local")
        if choice == "azure":
            return self.settings.embedder()
        return LocalEmbedder() if choice == "local" else LocalEmbedder(choice)

    @cached_property
    def chat_client(self) -> SupportsChatGetResponse[Any] | None:
        """The model that OPENAI_CHAT_MODEL or the Azure settings name, or None if neither does.

        On Cosmos DB, Azure's wins, as in the library: the other may be the app's own, and not meant to see memory.
        """
        on_azure = not self.is_file and self.settings.get("cosmos_endpoint") and self.settings.get("chat_model")
        if not on_azure and (model := os.environ.get("OPENAI_CHAT_MODEL")):
            from agent_framework.openai import OpenAIChatCompletionClient  # slow to import

            url, key = os.environ.get("OPENAI_BASE_URL"), os.environ.get("OPENAI_API_KEY")
            if not (url or key):
                raise ConfigurationError("OPENAI_CHAT_MODEL is set, so set OPENAI_API_KEY or OPENAI_BASE_URL too.")
            client: OpenAIChatCompletionClient[Any] = OpenAIChatCompletionClient(
                model, api_key=key or "none", base_url=url
            )
            self.push_async_callback(client.client.close)
            return client
        return self.settings.chat_client() if self.settings.get("chat_model") else None

    def extractor(self) -> Extractor | None:
        return self.app.get("extractor") or (ChatExtractor(self.chat_client) if self.chat_client else None)

    def bank(self, *, create: bool = False, learns: bool = False, forgets: bool = False, **options: Any) -> MemoryBank:
        """Build a bank, which loads no model until it needs one.

        With `learns` it learns from pending turns, and with that or `forgets` it has the configured chat model.
        """
        options = self.app | options
        if learns or forgets:
            options["extractor"] = self.extractor()
        store, embedder = self.store(create=create), options.pop("embedder", None) or self.embedder()
        bank = MemoryBank(store, embedder=embedder, namespace=self._args.namespace, worker=learns, **options)
        self.push_async_callback(bank.close)
        return bank
