"""`serve`: the HTTP API."""

import argparse
import os
import secrets
from functools import partial

from ...api import memory_api
from ...bank import engine_of
from ...errors import ConfigurationError, require_extra
from ...extractors.rule_based import RuleExtractor
from ..arguments import Commands, command, port
from ..opening import Services
from ..output import complain, say

KEYS = "MEMORY_API_KEYS"
_SHORTEST_KEY = 16


def add_to(commands: Commands) -> None:
    parser = command(commands, "serve", serve, json=False)
    parser.add_argument("--host", default="127.0.0.1", help="listen on it (default: 127.0.0.1, this machine only)")
    parser.add_argument("--port", type=port, default=8000, metavar="N", help="0 is any free port (default: 8000)")
    parser.add_argument("--entra-issuer", metavar="URL", help="https://login.microsoftonline.com/TENANT_ID/v2.0")
    parser.add_argument("--entra-audience", metavar="ID", help="the client id of the API's app registration")


async def serve(args: argparse.Namespace, services: Services) -> None:
    """Serve memory over HTTP, creating the store if there is none.

    Callers send an Entra token, or one of the comma-separated keys in MEMORY_API_KEYS. With neither, it makes a key.
    """
    require_extra("api")
    from ...api.sign_in import LOOPBACK, EntraTokens, bearer_grant
    from .. import listening

    keys = os.environ.get(KEYS, "").replace(",", " ").split()
    if any(len(key) < _SHORTEST_KEY or not key.isascii() for key in keys):
        raise ConfigurationError(f"Each key in {KEYS} must have at least {_SHORTEST_KEY} random ASCII characters.")
    if bool(args.entra_issuer) != bool(args.entra_audience):
        raise ConfigurationError("Pass both --entra-issuer and --entra-audience, or neither.")
    made_key = "" if keys or args.entra_issuer else secrets.token_urlsafe(32)
    if made_key and args.host not in LOOPBACK:
        raise ConfigurationError(f"To listen beyond this machine, set {KEYS} or pass --entra-issuer.")
    entra = await EntraTokens.discover(args.entra_issuer, args.entra_audience) if args.entra_issuer else None

    listener = services.enter_context(listening.listen(args.host, args.port))
    bank = services.bank(create=True, learns=True)
    if isinstance(engine_of(bank).background.extractor, RuleExtractor):
        complain("No chat model is set up, so RuleExtractor is used, which misses much.")
    await engine_of(bank).warm()

    def announce() -> None:
        host = f"[{args.host}]" if ":" in args.host else args.host
        say(f"The API is at http://{host}:{listener.getsockname()[1]} (see /openapi.json). Ctrl+C stops it.")
        if made_key:
            say(f"Authorization: Bearer {made_key}")
            say(f"That key reaches every user's memory, and is new at each start. To keep one, set {KEYS}.")

    app = memory_api(bank, authorize=partial(bearer_grant, keys or made_key.split(), entra))
    await listening.serve(app, listener, announce)
