"""The options that commands share."""

import argparse
import re
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, TypeAlias

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
Run = Callable[[argparse.Namespace], Coroutine[Any, Any, int | None]]

_MEANT_AS_ENDPOINT = re.compile(
    r"://|Account(?:Key|Endpoint)=|^[\w.-]+(?:\.azure\.(?:com|cn|us)|:\d+)/?$", re.IGNORECASE
)


def command(
    commands: Commands,
    name: str,
    run: Run,
    *,
    store: bool = True,
    default_store: str = "COSMOS_ENDPOINT",
    user: bool = False,
    json: bool = True,
) -> argparse.ArgumentParser:
    """Add a command. The first line of `run`'s docstring is its help, and what `run` returns its exit status."""
    parser = commands.add_parser(name, help=(run.__doc__ or "").partition("\n")[0], description=run.__doc__)
    parser.set_defaults(run=run)
    if user:
        parser.add_argument("--user", required=True, help="the user's id")
    if json:
        parser.add_argument("--json", action="store_true", help="print JSON")
    if store:
        parser.add_argument(
            "--store", type=_store, help=f"a SQLite file or a Cosmos DB endpoint (default: {default_store})"
        )
        parser.add_argument("--namespace", default="default", help="the app's namespace (default: default)")
        parser.add_argument(
            "--embedder",
            metavar="MODEL",
            help='"azure", "local" or a fastembed model (default: azure on Cosmos DB if it is set up, else local)',
        )
    parser.add_argument("--env-file", type=Path, metavar="FILE", help="read settings from it (default: .env)")
    return parser


def endpoint(text: str) -> str:
    """Check an endpoint URL. The error does not quote `text`, which may be a connection string with a key."""
    if text and not re.fullmatch(r"https?://[^\s;]+", text, re.IGNORECASE):
        raise argparse.ArgumentTypeError(
            "an endpoint must be a URL such as https://NAME.documents.azure.com. A key goes in COSMOS_KEY"
        )
    return text


def _store(text: str) -> str:
    """Check --store. A bare host name is refused, or `import` would create a SQLite file of that name."""
    if text.lower().startswith(("sqlite:", "file:")):
        raise argparse.ArgumentTypeError("name a SQLite file by its path alone, such as memory.db")
    return endpoint(text) if _MEANT_AS_ENDPOINT.search(text) else text


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"must be a whole number above 0, not {text!r}")
    return int(text)
