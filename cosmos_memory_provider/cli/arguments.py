"""The options that commands share."""

import argparse
import re
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeAlias

from .._util import checks
from ..models import Space
from .opening import Services
from .output import complain
from .times import read_time

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
Run = Callable[[argparse.Namespace, Services], Coroutine[Any, Any, int | None]]

_MEANT_AS_ENDPOINT = re.compile(
    r"://|Account(?:Key|Endpoint)=|^[\w.-]+(?:\.azure\.(?:com|cn|us)|:\d+)/?$", re.IGNORECASE
)


class Once(argparse.Action):
    """Stores an option that names one thing. By default, `erase --user ana --user ben` would pass over ana."""

    def __call__(self, parser: argparse.ArgumentParser, args: argparse.Namespace, value: Any, *_: Any) -> None:
        if getattr(args, self.dest) not in (None, value):
            raise argparse.ArgumentError(self, "takes only one here. Run the command once for each")
        setattr(args, self.dest, value)


def command(
    commands: Commands,
    name: str,
    run: Run,
    *,
    store: bool = True,
    default_store: str = "COSMOS_ENDPOINT",
    user: bool = False,
    owner: bool = False,
    json: bool = True,
) -> argparse.ArgumentParser:
    """Add a command. The first line of `run`'s docstring is its help, and what `run` returns its exit status.

    With `owner`, it takes --user or --space, and `args.owner` is that id or `Space`.
    """
    parser = commands.add_parser(name, help=(run.__doc__ or "").partition("\n")[0], description=run.__doc__)
    parser.set_defaults(run=run, app=None)
    if user:
        parser.add_argument("--user", action=Once, required=True, help="the user's id")
    if owner:
        either = parser.add_mutually_exclusive_group(required=True)
        either.add_argument("--user", dest="owner", action=Once, metavar="USER", help="the user's id")
        either.add_argument("--space", dest="owner", action=Once, type=space, metavar="NAME", help="or a space's name")
    if json:
        parser.add_argument("--json", action="store_true", help="print JSON")
    if store:
        parser.add_argument(
            "--store", type=store_address, help=f"a SQLite file or a Cosmos DB endpoint (default: {default_store})"
        )
        parser.add_argument("--namespace", default="default", help="the app's namespace (default: default)")
        add_app(parser, default_embedder="azure on Cosmos DB if it is set up, else local")
    else:
        parser.set_defaults(embedder=None, namespace="default")
    parser.add_argument("--env-file", type=Path, metavar="FILE", help="read settings from it (default: .env)")
    return parser


def add_app(parser: argparse.ArgumentParser, *, default_embedder: str) -> None:
    embedders = f'"azure", "local" or a fastembed model (default: {default_embedder})'
    parser.add_argument("--embedder", metavar="MODEL", help=embedders)
    parser.add_argument(
        "--app", type=Path, metavar="FILE", help="a Python file that defines your policy, embedder or extractor"
    )


def add_owners(parser: argparse.ArgumentParser) -> None:
    """Add --user and --space as options that may be repeated. `args.owners` is None if neither is given."""
    group = parser.add_argument_group("whose", "Both may be repeated. With neither, the whole namespace is taken.")
    group.add_argument("--user", dest="owners", action="append", metavar="USER", help="only this user")
    group.add_argument("--space", dest="owners", action="append", type=space, metavar="NAME", help="only this space")


def endpoint(text: str) -> str:
    """Check an endpoint URL. The error does not quote `text`, which may be a connection string with a key."""
    if text and not re.fullmatch(r"https?://[^\s;]+", text, re.IGNORECASE):
        raise argparse.ArgumentTypeError(
            "an endpoint must be a URL such as https://NAME.documents.azure.com. A key goes in COSMOS_KEY"
        )
    return text


def store_address(text: str) -> str:
    """Check --store. A bare host name is refused, or `import` would create a SQLite file of that name."""
    if text.lower().startswith(("sqlite:", "file:")):
        raise argparse.ArgumentTypeError("name a SQLite file by its path alone, such as memory.db")
    return endpoint(text) if _MEANT_AS_ENDPOINT.search(text) else text


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"must be a whole number above 0, not {text!r}")
    return int(text)


def port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"must be a number from 0 to 65535, not {text!r}")
    return int(text)


def space(name: str) -> Space:
    with _as_bad_argument():
        return Space(name)


def label(text: str) -> str:
    """Check a key or a tag."""
    with _as_bad_argument():
        return checks.label("it", text)


def tag(text: str) -> str:
    if "," in text:  # which a tag may hold, so it is not refused
        complain(f"warning: {text!r} is taken as one tag. For several, repeat the option.")
    return label(text)


def moment(text: str) -> datetime:
    """Read a day or a time, in UTC unless it names a zone."""
    with _as_bad_argument():
        return read_time(text).astimezone(UTC)


@contextmanager
def _as_bad_argument() -> Iterator[None]:
    """Keep an error's own message, which argparse would replace with "invalid value"."""
    try:
        yield
    except (ValueError, OverflowError) as error:
        raise argparse.ArgumentTypeError(str(error)) from None
