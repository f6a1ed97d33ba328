"""The checks of `doctor`. Each ends in a finding, and each finding but a pass names its fix."""

import asyncio
import os
import secrets
import sqlite3
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Literal

from agent_framework import Message, SupportsChatGetResponse
from agent_framework.exceptions import ChatClientContentFilterException
from azure.core.exceptions import ClientAuthenticationError

from ..clients.structured import is_filtered
from ..errors import ConfigurationError, MemoryProviderError, StoreError, UnusableAnswer, causes, describe, http_status
from ..extractors.chat import ChatExtractor
from ..models import Batch, Turn
from ..storage.connection import ABOUT
from ..storage.migrations import FORMAT
from ..stores.cosmos import CosmosStore
from ..stores.cosmos.container import FILTERED, SORTED, indexed_sorts
from ..stores.cosmos.inspection import connected, shortfalls, unindexed
from ..stores.cosmos.probes import CHARGED_ITEMS, Behaviour, Probes
from ..stores.protocol import Conflict, Partition, Store
from ..text.framing import CLOSING, OPENING
from .opening import Services

MODEL_SECONDS = 120.0
_BACKPORTS = ((3, 44, 6), (3, 50, 7))
_SAID = "I live in Graz, and I am allergic to peanuts. Please always answer briefly."


@dataclass(frozen=True, slots=True)
class Finding:
    check: str
    result: Literal["ok", "warn", "fail", "skip"]
    detail: str
    fix: str = ""
    service_said: str = ""

    def quoting(self, error: BaseException | None) -> "Finding":
        """Add the service's whole message. Logs leave it out, but `doctor` sends only made-up text."""
        said = (str(cause) for cause in causes(error) if isinstance(getattr(cause, "status_code", None), int))
        return replace(self, service_said=" ".join(next(said, "").split()))


class Doctor:
    """Runs the checks. It creates no store, and reads no user's data."""

    def __init__(self, services: Services, embedder: str | None) -> None:
        self._services, self._on_cosmos = services, not services.is_file
        self._embedder_name = "app" if "embedder" in services.app else embedder
        self._container_size: int | None = None
        self._about: dict[str, Any] = {}

    async def findings(self) -> AsyncIterator[Finding]:
        for check in (self._settings, self._store, self._embedder, self._chat_model):
            async for finding in check():
                yield finding

    async def _settings(self) -> AsyncIterator[Finding]:
        # An app may bring models of its own, which --embedder and OPENAI_CHAT_MODEL stand for.
        models = {"embedding_model": self._embedder_name in (None, "azure")}
        models["chat_model"] = not os.environ.get("OPENAI_CHAT_MODEL")
        wanted = {"cosmos_endpoint": True, "foundry_endpoint": any(models.values()), **models}
        needed = [name for name in wanted if wanted[name] and self._on_cosmos]
        if missing := [name.upper() for name in needed if not self._services.settings.get(name)]:
            fix = "Run `azd env get-values > .env`, or set them yourself. For a SQLite file, pass --store FILE."
            yield Finding("settings", "fail", f"not set: {', '.join(missing)}", fix)
        elif needed:
            yield Finding("settings", "ok", f"found {', '.join(map(str.upper, needed))}")

    async def _store(self) -> AsyncIterator[Finding]:
        if self._on_cosmos and not self._services.settings.get("cosmos_endpoint"):
            yield Finding("store", "skip", "no store is named")
            return
        try:
            store = self._services.store(create=False)
            self._container_size = await store.open(_no_size)
            self._services.push_async_callback(store.close)
            about = await store.read(ABOUT, ["about"])
        except (MemoryProviderError, ValueError) as error:
            yield _unopened(error).quoting(error)
            return
        self._about = about[0].body if about else {}
        if self._about.get("format", FORMAT) > FORMAT:
            yield Finding("store", "fail", "a later release wrote it", "Upgrade cosmos-memory-provider.")
        elif isinstance(store, CosmosStore):
            way = "a key" if self._services.settings.key("cosmos_key") else "Entra"
            yield Finding("sign-in", "ok", f"read {store.database}/{store.container} with {way}")
            async for finding in _container(store):
                yield finding
            if self._services.settings.get("blob_endpoint"):
                yield await _blobs(store)
        else:
            yield Finding("store", "ok", f"opened {store.path}")
            if _has_wal_reset_bug(sqlite3.sqlite_version_info):
                detail = f"SQLite {sqlite3.sqlite_version} can, rarely, corrupt a file that two processes write at once"
                yield Finding("sqlite", "warn", detail, "Write from one process, or use a Python with SQLite 3.51.3.")

    async def _embedder(self) -> AsyncIterator[Finding]:
        name = "embedding model"
        if self._on_cosmos and not (self._embedder_name or self._services.settings.get("embedding_model")):
            yield Finding(name, "skip", "none is named", "Set EMBEDDING_MODEL, or pass --embedder.")
            return
        try:
            embedder = self._services.embedder()
            async with asyncio.timeout(MODEL_SECONDS):
                [answer] = await embedder.get_embeddings(["memory"])
        except Exception as error:  # noqa: BLE001  # whatever went wrong is the finding
            yield _model_failed(name, "EMBEDDING_MODEL", error).quoting(error)
            return
        model, size = str(answer.model or getattr(embedder, "model", "")), len(answer.vector)
        yield Finding(name, "ok", f"{model} gives vectors of {size} dimensions")
        stored = self._container_size or self._about.get("dimensions") or None
        move = "move to a new store with `cosmos-memory sync`."
        if stored not in (None, size):
            fix = f"Set EMBEDDING_DIMENSIONS={stored} if the model can give that, or {move}"
            yield Finding("vectors", "fail", f"the store takes {stored} dimensions, not {size}", fix)
        elif model and self._about.get("model") not in (None, "", model):
            detail = f"the store holds vectors of {self._about['model']}"
            yield Finding("vectors", "fail", detail, f"Use that model, or {move}")
        elif stored:
            yield Finding("vectors", "ok", "they fit the store")

    async def _chat_model(self) -> AsyncIterator[Finding]:
        try:
            client = self._services.chat_client
        except ConfigurationError as error:
            yield _model_failed("chat model", "CHAT_MODEL", error)
            return
        if client is None:
            yield Finding("chat model", "skip", "none is named", "Set CHAT_MODEL, or OPENAI_CHAT_MODEL.")
            return
        for name, ask in (("extraction", _extracts), ("preamble", _takes_a_block)):
            try:
                async with asyncio.timeout(MODEL_SECONDS):
                    finding = await ask(client)
            except Exception as error:  # noqa: BLE001  # whatever went wrong is the finding
                finding = _model_failed(name, "CHAT_MODEL", error).quoting(error)
            yield finding


async def _no_size() -> int:
    raise AssertionError("a store that may not be created needs no vector size")


def _has_wal_reset_bug(version: tuple[int, ...]) -> bool:
    """See https://sqlite.org/wal.html#walresetbug."""
    return version < (3, 51, 3) and not any(version >= fix and version[:2] == fix[:2] for fix in _BACKPORTS)


def _not_signed_in(error: Exception) -> bool:
    return any(isinstance(cause, ClientAuthenticationError) for cause in causes(error))


def _unopened(error: Exception) -> Finding:
    if _not_signed_in(error):
        fix = "Run `az login` or `azd auth login`. On Azure, set AZURE_CLIENT_ID to the managed identity's."
        return Finding("sign-in", "fail", "no Entra token could be had", fix)
    status = http_status(error)
    if status == 401:
        fix = "Check COSMOS_KEY, or unset it: `azd up` turns keys off. With Entra, sign in to the account's tenant."
        return Finding("sign-in", "fail", "Cosmos DB did not accept the key or token", fix)
    if status == 403:
        return _forbidden("read the container")
    if isinstance(error, StoreError):
        return Finding("store", "fail", str(error), "Check the endpoint or path, the network and any firewall.")
    missing = "There is no" in str(error)
    fix = "`azd up` creates the container. With a key or a file, so does the app's first run." if missing else ""
    detail, _, own_fix = str(error).partition(". ")
    return Finding("store", "fail", detail, f"{own_fix} {fix}".strip() or detail)


def _forbidden(action: str) -> Finding:
    fix = (
        "Run `az cosmosdb sql role assignment create --account-name NAME --resource-group GROUP --scope /"
        " --role-definition-id 00000000-0000-0000-0000-000000000002 --principal-id ID`. Azure roles such as Owner give"
        " no access to data. If it has that role, check the account's firewall."
    )
    return Finding("roles", "fail", f"this identity may not {action}", fix)


async def _container(store: CosmosStore) -> AsyncIterator[Finding]:
    try:
        async with connected(store) as connection:
            if faults := shortfalls(connection.properties):
                fix = "Deploy it from infra/main.bicep. If its vector policy must change, sync to a new container."
                yield Finding("container", "fail", "; ".join(faults), fix)
            else:
                yield Finding("container", "ok", "its key, time to live, indexes and search policies are ours")
            fix = "Run `azd provision`, or apply the indexingPolicy of infra/modules/container.bicep. No data moves."
            if unindexed(connection.properties).intersection(FILTERED):
                yield Finding("filters", "warn", "without indexes on tags and kinds, a Filter costs more", fix)
            if indexed_sorts(connection.properties) != set(SORTED):
                yield Finding("sorting", "warn", "without composite indexes, sorts cost more as users are added", fix)
            probes = Probes(connection)
            await probes.plant()
            yield Finding("roles", "ok", "this identity may read and write items")
            try:
                for behaviour in probes.behaviours():
                    yield await _tried(behaviour)
                yield await _charges(probes, store)
            finally:
                with suppress(StoreError, Conflict):  # they expire by themselves
                    await probes.remove()
    except StoreError as error:
        yield (_forbidden("write items") if http_status(error) == 403 else _unopened(error)).quoting(error)


async def _tried(behaviour: Behaviour) -> Finding:
    name, claim, holds, fix, vital = behaviour
    error = None
    try:
        if await holds():
            return Finding(name, "ok", claim)
        fault = "It gave another answer."
    except (StoreError, Conflict) as raised:
        error, fault = raised, str(raised) or "It reported a conflict."
    return Finding(name, "fail" if vital else "warn", f"expected that {claim}. {fault}", fix).quoting(error)


async def _charges(probes: Probes, store: Store) -> Finding:
    try:
        write, recall, filtered = await probes.charges(store)
    except (StoreError, Conflict) as error:
        return Finding("charges", "skip", f"they could not be measured. {error}").quoting(error)
    detail = f"{write:.1f} request units to store a turn with its vector, {recall:.1f} to recall among {CHARGED_ITEMS}"
    return Finding("charges", "ok", f"{detail}, {filtered:.1f} with a filter")


async def _blobs(store: Store) -> Finding:
    assert store.blobs
    partition, name = Partition.of("store", "", "probe"), secrets.token_hex(8)
    try:
        await store.blobs.reserve(partition, name)
        await store.blobs.delete(partition, name)
    except MemoryProviderError as error:
        return Finding("blob storage", "fail", str(error), "Only artifacts over 1 MiB need it. Check BLOB_ENDPOINT.")
    return Finding("blob storage", "ok", "this identity may write and delete blobs")


async def _extracts(client: SupportsChatGetResponse[Any]) -> Finding:
    extraction = await ChatExtractor(client).extract(Batch([Turn("user", _SAID, at=datetime.now(UTC))]))
    if any(proposal.quote and proposal.quote.casefold() in _SAID.casefold() for proposal in extraction.proposals):
        return Finding("extraction", "ok", "the chat model took our prompt, and quoted the user")
    return Finding("extraction", "warn", "the chat model found nothing in three plain facts", "Use a stronger model.")


async def _takes_a_block(client: SupportsChatGetResponse[Any]) -> Finding:
    block = "\n".join([OPENING, "Profile:", "- Always answer briefly.", "- Lives in Graz.", CLOSING])
    response = await client.get_response([Message("user", [block]), Message("user", ["Where do I live?"])])
    if response.finish_reason == "content_filter":
        raise ChatClientContentFilterException("filtered")
    return Finding("preamble", "ok", "the chat model took a block of recalled memory")


def _model_failed(check: str, variable: str, error: Exception) -> Finding:
    status = http_status(error)
    if isinstance(error, MemoryProviderError):
        return Finding(check, "fail", "it is not set up", str(error))
    if _not_signed_in(error):
        return Finding(check, "fail", "no Entra token could be had", "Run `az login`, or set FOUNDRY_API_KEY.")
    if is_filtered(error):
        fix = "In the deployment's content filter, set the jailbreak and indirect attack shields to annotate only."
        return Finding(check, "fail", "the content filter refused our text", fix)
    if isinstance(error, UnusableAnswer):
        fix = "Deploy a model with structured output, and check that its content filter lets the answer through."
        return Finding(check, "fail", str(error), fix)
    role = "Give this identity the Cognitive Services OpenAI User role, or check the key. A role can take minutes."
    fixes = {
        400: f"Check that {variable} names the right kind of model, and that AZURE_OPENAI_API_VERSION suits it.",
        401: role,
        403: role,
        404: f"Set {variable} to the name of a deployment, not of a model, in the account at FOUNDRY_ENDPOINT.",
        410: f"The model has been retired. Deploy a current one, and set {variable} to it.",
        429: "The deployment is out of quota. Raise its capacity.",
    }
    fix = fixes.get(status or 0, "Check the model's endpoint, the network and any proxy or firewall.")
    return Finding(check, "fail", f"the request failed: {describe(error)}", fix)
