"""Large artifacts in Azure Blob Storage. Its SDK is an extra, so it is imported only when a blob is needed."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING
from urllib.parse import parse_qs, urlsplit

from azure.core import MatchConditions
from azure.core.exceptions import AzureError, ResourceExistsError, ResourceModifiedError, ResourceNotFoundError

from ..._util import checks
from ...errors import ConfigurationError, StoreError, describe, http_status
from ..protocol import Partition
from .connection import Credential

if TYPE_CHECKING:
    from azure.storage.blob.aio import BlobClient, BlobServiceClient

CONTAINER = "artifacts"
REQUEST_SECONDS = 120.0


class BlobContainer:
    """The container "artifacts" of one storage account. Without an `endpoint`, every verb says how to set one."""

    def __init__(self, endpoint: str | None, credential: Credential, *, create: bool) -> None:
        if endpoint is not None and not checks.string("blob_endpoint", endpoint).startswith(("https://", "http://")):
            raise ValueError("blob_endpoint must be a URL such as https://ACCOUNT.blob.core.windows.net")
        self._endpoint, self._credential, self._create = endpoint, credential, create
        self._service: BlobServiceClient | None = None

    async def reserve(self, partition: Partition, name: str) -> None:
        async with self._blob(partition, name) as blob:
            try:
                await blob.upload_blob(b"", overwrite=True)
            except ResourceNotFoundError:
                if not self._create:
                    raise
                with suppress(ResourceExistsError):
                    await self._connect().create_container(CONTAINER)
                await blob.upload_blob(b"", overwrite=True)

    async def fill(self, partition: Partition, name: str, data: bytes) -> bool:
        async with self._blob(partition, name) as blob:
            try:
                reserved = await blob.get_blob_properties()
                await blob.upload_blob(
                    data, overwrite=True, etag=reserved.etag, match_condition=MatchConditions.IfNotModified
                )
            except (ResourceNotFoundError, ResourceModifiedError):
                return await blob.exists()  # if it does, an earlier attempt at this upload succeeded
            return True

    async def read(self, partition: Partition, name: str) -> bytes | None:
        async with self._blob(partition, name) as blob:
            return await (await blob.download_blob()).readall()

    async def delete(self, partition: Partition, name: str) -> None:
        async with self._blob(partition, name) as blob:
            await blob.delete_blob(delete_snapshots="include")

    async def close(self) -> None:
        service, self._service = self._service, None
        if service:
            await service.close()

    @asynccontextmanager
    async def _blob(self, partition: Partition, name: str) -> AsyncIterator["BlobClient"]:
        """A missing blob ends the block quietly. A missing container raises, as this is then the wrong account."""
        blob = self._connect().get_blob_client(CONTAINER, f"{partition.key}/{name}")
        try:
            async with asyncio.timeout(REQUEST_SECONDS):
                yield blob
        except TimeoutError:
            raise StoreError(f"Blob Storage did not answer within {REQUEST_SECONDS:g} seconds.") from None
        except AzureError as error:
            if getattr(error, "error_code", None) == "BlobNotFound":
                return
            advice = {
                403: " Give this identity the Storage Blob Data Contributor role, or renew the SAS token.",
                404: f" Check that blob_endpoint names the account with the container {CONTAINER!r}.",
            }.get(http_status(error) or 0, "")
            # The SDK's own message may quote the URL, and with it a SAS token.
            raise StoreError(f"Blob Storage failed: {describe(error)}.{advice}") from None

    def _connect(self) -> "BlobServiceClient":
        if self._service:
            return self._service
        if self._endpoint is None:
            raise ConfigurationError(
                "With Cosmos DB, an artifact over 1 MiB is kept in Azure Blob Storage. To save, load or delete one, set"
                " BLOB_ENDPOINT or pass CosmosStore(blob_endpoint=...)."
            )
        url = urlsplit(self._endpoint)
        signed = "sig" in parse_qs(url.query)
        if not signed and (isinstance(self._credential, str) or url.scheme != "https"):
            raise ConfigurationError(
                "Blob Storage needs an Entra credential and https, or else a SAS token at the end of blob_endpoint."
                " A Cosmos DB key does not open it."
            )
        try:
            from azure.storage.blob.aio import BlobServiceClient
        except ImportError:
            raise ConfigurationError(
                'Blob Storage needs an extra: pip install "cosmos-memory-provider[blob]"'
            ) from None
        self._service = BlobServiceClient(
            self._endpoint,
            None if signed else self._credential,  # type: ignore[arg-type]  # takes sync credentials too
            # The default back-off starts at 15 seconds.
            retry_total=2,
            initial_backoff=0,
            increment_base=1,
            random_jitter_range=1,
        )
        return self._service
