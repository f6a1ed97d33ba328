"""One Entra credential for the store and the models."""

import asyncio
import inspect
from functools import partial
from typing import Any, Self

from azure.core.credentials import AccessToken

from .._util.tasks import resolved


class Credential:
    """Tokens from the credential that was `given`, which is left open, or from a `DefaultAzureCredential`.

    The default one is made on first use, and made again after `close`.
    """

    def __init__(self, given: Any) -> None:
        if given is not None and not (hasattr(given, "get_token") or hasattr(given, "get_token_info")):
            raise TypeError(f"credential must be an Entra credential or an account key, not {type(given).__name__}")
        self._given = given
        self._default: Any = None

    async def get_token(self, *scopes: str, **options: Any) -> AccessToken:
        if self._given is None and self._default is None:
            from azure.identity.aio import DefaultAzureCredential  # slow to import

            self._default = DefaultAzureCredential()
        credential = self._default if self._given is None else self._given
        if hasattr(credential, "get_token"):
            ask = credential.get_token
        else:
            ask, options = credential.get_token_info, {"options": options}
        if not inspect.iscoroutinefunction(ask):  # it may run `az` for seconds, and stall every run on this loop
            ask = partial(asyncio.to_thread, ask)
        token = await resolved(await ask(*scopes, **options))
        return AccessToken(token.token, token.expires_on)

    async def close(self) -> None:
        default, self._default = self._default, None
        if default is not None:
            await default.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
