"""An Azure embedding deployment, asked for vectors that fit the store."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from agent_framework import GeneratedEmbeddings, SupportsGetEmbeddings

from ..errors import ConfigurationError, http_status


class AzureEmbedder:
    """Asks for `dimensions`, or else for the size of the existing container, or else for the model's own size.

    `sign_in` fetches the client's token, so that it need not wait for the store's.
    """

    def __init__(
        self,
        client: SupportsGetEmbeddings[str, list[float], Any],
        dimensions: int | None,
        container_size: Callable[[], Awaitable[int | None]],
        sign_in: Callable[[], Awaitable[object]] | None = None,
    ) -> None:
        self._sign_in = sign_in
        self._client, self._dimensions, self._container_size = client, dimensions, container_size
        self._resizes = True
        self.additional_properties: dict[str, Any] = {}

    async def get_embeddings(
        self, values: Sequence[str], *, options: Mapping[str, Any] | None = None
    ) -> GeneratedEmbeddings[list[float], Any]:
        options = dict(options or {})
        if sign_in := self._sign_in:
            self._sign_in = None
            await asyncio.gather(sign_in(), self._container_size(), return_exceptions=True)  # a failure recurs below
        if self._resizes and (size := self._dimensions or await self._container_size()):
            try:
                return await self._client.get_embeddings(values, options={"dimensions": size, **options})
            except Exception as error:
                if http_status(error) != 400:
                    raise
        else:
            size = None
        # Models before text-embedding-3 refuse `dimensions`, even their own. If the input was at fault, this raises.
        answer = await self._client.get_embeddings(values, options=options)
        if size and answer:
            if (given := len(answer[0].vector)) == size:
                self._resizes = False
            elif self._dimensions:
                raise ConfigurationError(
                    f"EMBEDDING_DIMENSIONS is {size}, but the embedding model gives only vectors of {given}."
                    " Change or unset it, or deploy a text-embedding-3 model."
                )
        return answer
