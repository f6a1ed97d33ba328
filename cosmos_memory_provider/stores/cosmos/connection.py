"""The SDK's client, with what it leaves to us: deadlines, session tokens after a batch, and some retries."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from azure.core.credentials import TokenCredential
from azure.core.credentials_async import AsyncTokenCredential
from azure.core.exceptions import AzureError, ClientAuthenticationError
from azure.core.pipeline import PipelineResponse
from azure.cosmos import PartitionKey
from azure.cosmos.aio import ContainerProxy, CosmosClient, DatabaseProxy
from azure.cosmos.exceptions import (
    CosmosBatchOperationError,
    CosmosHttpResponseError,
    CosmosResourceExistsError,
    CosmosResourceNotFoundError,
)

from ..._util import retry, telemetry
from ..._util.lru import Lru
from ...errors import ConfigurationError, StoreError, causes, describe, http_status
from ..protocol import Conflict, Partition, Write
from . import container, documents
from .queries import SqlQuery
from .refusals import Refusals, is_refusal

logger = logging.getLogger(__name__)

T = TypeVar("T")
Credential = str | TokenCredential | AsyncTokenCredential

REQUEST_SECONDS = 15.0
SIGN_IN_SECONDS = 60.0
_ATTEMPTS = 5
_REPLICA_BEHIND = 1002
_PARTITION_FULL = 1014
_ADVICE = {
    401: "Check the key or credential.",
    403: "Give this identity the Cosmos DB Built-in Data Contributor role, and check the account's firewall.",
    429: "The account is out of request units.",
}


class CosmosConnection:
    """An open container. Every failure leaves it as a `StoreError` or a `Conflict`."""

    def __init__(self, client: CosmosClient, proxy: ContainerProxy, properties: Mapping[str, Any]) -> None:
        self.properties = properties
        self.refusals = Refusals()
        self._client, self._container = client, proxy
        self._closed = False
        # The SDK does not track the session token of a batch, so without these we could miss our own writes.
        self._tokens: Lru[str, str] = Lru(50_000)

    @classmethod
    async def open(
        cls,
        endpoint: str,
        credential: Credential,
        database: str,
        name: str,
        dimensions: Callable[[], Awaitable[int]] | None,
        regions: Sequence[str],
    ) -> "CosmosConnection":
        """Sign in and read the container, creating it if it is missing and there are `dimensions` to give it."""
        client = CosmosClient(
            endpoint,
            credential,  # type: ignore[arg-type]  # takes sync credentials too
            preferred_locations=list(regions),
            retry_throttle_total=3,
            retry_throttle_backoff_max=5,
        )
        proxy = client.get_database_client(database).get_container_client(name)

        async def connect() -> Mapping[str, Any]:
            await client.__aenter__()
            with suppress(CosmosResourceNotFoundError):
                return await proxy.read()
            if dimensions is None:
                raise ConfigurationError(f"There is no container {database}/{name} at {endpoint}. Check the names.")
            await _create(client, database, container.definition(name, await dimensions()))
            return await proxy.read()

        try:
            return cls(client, proxy, await _send(connect, SIGN_IN_SECONDS))
        except BaseException:
            await client.close()
            raise

    async def close(self) -> None:
        self._closed = True
        await self._client.close()

    async def consistency(self) -> str:
        """The account's default level, such as "Session"."""
        account = await _send(self._client.client_connection.GetDatabaseAccount)
        return str((account.ConsistencyPolicy or {}).get("defaultConsistencyLevel"))

    async def read(self, partition: Partition, id: str) -> Mapping[str, Any] | None:
        async def request() -> Mapping[str, Any] | None:
            try:
                return await self._container.read_item(id, partition.key, **self._session(partition))
            except CosmosResourceNotFoundError as error:
                if error.sub_status:  # a lagging replica or a missing container, which is not "no such item"
                    raise
                self._note(partition, error.headers)
                return None

        return await self._in_session(partition, request)

    async def query(self, query: SqlQuery, partition: Partition) -> list[dict[str, Any]]:
        """Run a query within one partition, or its fallback if the service refuses it."""
        name, plainer = query.fallback or ("", query.text)
        plain = partial(self._rows, plainer, query, partition, has_fallback=query.uses_full_text)
        if not query.fallback:
            return await plain()
        whole = partial(self._rows, query.text, query, partition, has_fallback=True)
        return await self.refusals.attempt(name, whole, plain)

    async def _rows(
        self, text: str, query: SqlQuery, partition: Partition, *, has_fallback: bool
    ) -> list[dict[str, Any]]:
        scope: dict[str, Any] = (
            {"partition_key": partition.key} if query.partition else {"full_text_score_scope": "Local"}
        )
        if has_fallback:
            scope["raw_response_hook"] = _fail_at_once

        async def request() -> list[dict[str, Any]]:
            rows = self._container.query_items(
                text, parameters=query.parameters, max_item_count=1000, **scope, **self._session(partition)
            )
            return [row async for row in rows]

        return await self._in_session(partition, request)

    async def _in_session(self, partition: Partition, request: Callable[[], Awaitable[T]]) -> T:
        try:
            return await _send(request)
        except StoreError as error:
            if substatus(error) == _REPLICA_BEHIND:  # no replica will reach a token of a container that was replaced
                self._tokens.pop(partition.key, None)
                # Take the replica's own token, or the SDK would send the old one that it keeps too.
                self._note(partition, getattr(error.__cause__, "headers", None))
            raise

    async def across_partitions(self, query: SqlQuery) -> AsyncIterator[dict[str, Any]]:
        """Yield the rows of a query across partitions. Each page is a request with a deadline of its own."""
        continuation = None
        while True:
            if self._closed:
                raise StoreError("The store was closed while it was in use.")
            rows, continuation = await self._page(query, continuation)
            for row in rows:
                yield row
            if not continuation:
                return

    async def _page(self, query: SqlQuery, continuation: str | None) -> tuple[list[dict[str, Any]], str | None]:
        """One page of a query across partitions, and the token for the next if there is one."""

        async def request() -> tuple[list[dict[str, Any]], str | None]:
            pages = self._container.query_items(
                query.text, parameters=query.parameters, max_item_count=1000, response_hook=lambda h, _: _charge(h)
            ).by_page(continuation)
            async for page in pages:
                return [row async for row in page], pages.continuation_token  # type: ignore[attr-defined]
            return [], None

        return await _send(request)

    async def batch(self, partition: Partition, writes: Sequence[Write], now: float) -> None:
        async def request() -> None:
            operations = [documents.operation(partition, write, now) for write in writes]
            try:
                result = await self._container.execute_item_batch(operations, partition.key)
            except CosmosBatchOperationError as error:
                self._note(partition, error.headers)
                if error.status_code in (404, 409, 412):
                    raise Conflict from None
                raise
            self._note(partition, result.get_response_headers())

        await _send(request)

    def _session(self, partition: Partition) -> dict[str, Any]:
        options: dict[str, Any] = {"response_hook": lambda headers, _: self._note(partition, headers)}
        return options | ({"session_token": token} if (token := self._tokens.get(partition.key)) else {})

    def _note(self, partition: Partition, headers: Mapping[str, Any] | None) -> None:
        headers = headers or {}
        _charge(headers)
        if token := headers.get("x-ms-session-token"):
            self._tokens[partition.key] = _later(self._tokens.get(partition.key, token), token)


def _charge(headers: Mapping[str, Any]) -> None:
    telemetry.count("requests")
    telemetry.count("request_units", float(headers.get("x-ms-request-charge", 0)))


def _later(known: str, seen: str) -> str:
    """Of two tokens like `range:version#position`, the further on. Answers do not arrive in order."""
    try:
        (old_range, old), (new_range, new) = ((t.split(":")[0], int(t.split("#")[1])) for t in (known, seen))
    except (IndexError, ValueError):
        return seen
    return known if old_range == new_range and old > new else seen


async def _send(request: Callable[[], Awaitable[T]], seconds: float = REQUEST_SECONDS) -> T:
    try:
        async with asyncio.timeout(seconds):
            async for attempt in retry.attempts(first=0.04, most=1):
                try:
                    return await request()
                except AzureError as error:
                    if attempt == _ATTEMPTS or not _ours_to_retry(error):
                        raise
            raise AssertionError("attempts without a limit never end")
    except TimeoutError as error:
        raise StoreError(f"Cosmos DB did not answer within {seconds:g} seconds.") from error
    except ClientAuthenticationError as error:
        raise StoreError("Could not sign in to Cosmos DB. Run `az login`, or pass a credential.") from error
    except AzureError as error:
        raise _failure(error) from error


def _fail_at_once(answer: PipelineResponse[Any, Any]) -> None:
    """For a query that has a fallback. The SDK would repeat a 500 for longer than a reply can wait."""
    response = answer.http_response
    if response.status_code == 500:
        error = CosmosHttpResponseError(message=response.text(), response=response)  # type: ignore[no-untyped-call]
        raise _failure(error) from error


def _failure(error: AzureError) -> StoreError:
    advice = _ADVICE.get(http_status(error) or 0, "")
    if substatus(error) == _PARTITION_FULL:
        advice = "One user's memory has reached 20 GB. Erase some of it, and give each person a user id."
    return StoreError(f"Cosmos DB failed: {_identify(error)}. {advice}".strip())


def substatus(error: BaseException) -> int | None:
    return next(filter(None, (getattr(cause, "sub_status", None) for cause in causes(error))), None)


def _identify(error: AzureError) -> str:
    """Name an error as Azure's support would want it. Its message is left out, as it may quote a user."""
    if not (status := http_status(error)):
        return describe(error)
    details = {
        "HTTP": status,
        "code": getattr(getattr(error, "error", None), "code", None),
        "substatus": substatus(error),
        "activity id": (getattr(error, "headers", None) or {}).get("x-ms-activity-id"),
    }
    return ", ".join(f"{name} {value}" for name, value in details.items() if value)


def _ours_to_retry(error: AzureError) -> bool:
    status = http_status(error)
    throttled_in_batch = status == 429 and isinstance(error, CosmosBatchOperationError)
    return status == 449 or throttled_in_batch or substatus(error) == _REPLICA_BEHIND


async def _create(client: CosmosClient, database: str, wanted: Mapping[str, Any]) -> None:
    try:
        with suppress(CosmosResourceExistsError):  # another process may be creating it at the same moment
            await client.create_database_if_not_exists(database)
        await _create_container(client.get_database_client(database), wanted)
    except AzureError as error:
        fix = {
            400: "the account refused its policies. Enable the capability EnableNoSQLVectorSearch.",
            403: "this identity may not create it. Run `azd up`, or deploy infra/main.bicep.",
        }.get(http_status(error) or 0)
        if fix is None:
            raise
        missing = f"The container {database}/{wanted['id']} is missing"
        raise ConfigurationError(f"{missing}, and {fix} ({_identify(error)})") from error


async def _create_container(database: DatabaseProxy, wanted: Mapping[str, Any]) -> None:
    # `wanted` is tried twice, so that one passing fault does not leave a container without its indexes for good.
    choices = [wanted, wanted, *container.plainer(wanted)]
    for definition in choices:
        try:
            await database.create_container(
                definition["id"],
                PartitionKey(definition["partitionKey"]["paths"][0]),
                default_ttl=definition["defaultTtl"],
                indexing_policy=definition["indexingPolicy"],
                vector_embedding_policy=definition["vectorEmbeddingPolicy"],
                full_text_policy=definition["fullTextPolicy"],
            )
        except CosmosResourceExistsError:
            return
        except AzureError as error:
            if not is_refusal(error) or definition is choices[-1]:
                raise
        else:
            if definition is not wanted:
                logger.warning(
                    "Cosmos DB refused some indexes, so the container lacks them. Run `cosmos-memory doctor`."
                )
            return
