"""`console`: the operator's web pages, on this machine only."""

import argparse
import threading
import webbrowser

from ...console import require_extra
from ..arguments import Commands, command
from ..opening import Services
from ..output import say


def add_to(commands: Commands) -> None:
    parser = command(commands, "console", console, json=False)
    parser.add_argument("--port", type=_port, default=0, metavar="N", help="listen on it (default: any free port)")
    parser.add_argument("--no-browser", action="store_true", help="only print the link")


async def console(args: argparse.Namespace, services: Services) -> None:
    """See, correct and delete memory in a browser."""
    require_extra()
    from ...console.server import serve

    def announce(link: str) -> None:
        say(f"The console is at {link}\nWhoever has that link can read and erase every user's memory. Ctrl+C stops it.")
        if not args.no_browser:  # a text-mode browser would not return until it is closed
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()

    bank = services.bank()
    await bank.users(limit=1)  # a missing store is better reported here than in a browser
    await serve(bank, args.port, announce, namespace=args.namespace)


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"must be a number from 0 to 65535, not {text!r}")
    return int(text)
