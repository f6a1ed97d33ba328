"""The grants that `cosmos-memory serve` gives to API keys and to Entra access tokens."""

import hmac
from collections.abc import Sequence
from functools import partial
from typing import Self
from urllib.parse import urlsplit

import aiohttp
import jwt
from starlette.requests import Request

from .._util.tasks import WorkerThread
from ..errors import ConfigurationError, StoreError
from .grants import Grant

LOOPBACK = ("127.0.0.1", "::1", "localhost")
_TIMEOUT = 10
_CLOCK_SKEW = 60


class EntraTokens:
    """Checks the version 2 access tokens that one tenant issues for one app registration."""

    def __init__(self, issuer: str, audience: str, keys_url: str) -> None:
        self._issuer, self._audience = issuer, audience
        self._keys = jwt.PyJWKClient(keys_url, timeout=_TIMEOUT)
        self._thread = WorkerThread("entra")  # a slow issuer must not take the threads that recall uses

    @classmethod
    async def discover(cls, issuer: str, audience: str) -> Self:
        if not issuer.startswith("https://") and urlsplit(issuer).hostname not in LOOPBACK:
            raise ConfigurationError(
                "--entra-issuer must be a URL such as https://login.microsoftonline.com/TENANT_ID/v2.0."
            )
        url = f"{issuer.rstrip('/')}/.well-known/openid-configuration"
        try:
            async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_TIMEOUT), trust_env=True) as session:
                found = await (await session.get(url, raise_for_status=True)).json()
            named, keys_url = found["issuer"], found["jwks_uri"]
        except (aiohttp.ClientError, TimeoutError, ValueError, KeyError) as error:
            raise ConfigurationError(f"{url} could not be read. Check --entra-issuer.") from error
        if named.rstrip("/") != issuer.rstrip("/"):
            raise ConfigurationError(f"--entra-issuer must name one tenant by its id, as its tokens do: {named}")
        return cls(named, audience, keys_url)

    async def grant(self, token: str) -> Grant | None:
        return await self._thread.run(partial(self._grant, token))

    def _grant(self, token: str) -> Grant | None:
        try:
            claims = jwt.decode(
                token,
                self._keys.get_signing_key_from_jwt(token).key,
                algorithms=["RS256"],
                issuer=self._issuer,
                audience=self._audience,
                leeway=_CLOCK_SKEW,
                options={"require": ["exp", "oid"]},
            )
        except jwt.PyJWKClientConnectionError as error:
            raise StoreError(f"The issuer's keys could not be fetched. {error}") from error
        except jwt.PyJWTError:
            return None
        if claims.get("scp"):  # only a token that acts for a person has scopes
            return Grant(claims["oid"])
        roles = {"Memory.Operator", "Memory.Reader"}.intersection(claims.get("roles", ()))
        return Grant.operator(read_only="Memory.Operator" not in roles) if roles else None


async def bearer_grant(keys: Sequence[str], entra: EntraTokens | None, request: Request) -> Grant | None:
    """An API key is the operator's. A person's token is for their own memory, and an app's needs a role."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        return None
    if any(hmac.compare_digest(token.encode(), key.encode()) for key in keys):
        return Grant.operator()
    return await entra.grant(token) if entra else None
