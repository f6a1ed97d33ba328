"""`console`: the operator's web pages, on this machine only."""

import argparse
import secrets
import threading
import webbrowser

from ...errors import require_extra
from ..arguments import Commands, command, port
from ..opening import Services
from ..output import say


def add_to(commands: Commands) -> None:
    parser = command(commands, "console", console, json=False)
    parser.add_argument("--port", type=port, default=0, metavar="N", help="listen on it (default: any free port)")
    parser.add_argument("--no-browser", action="store_true", help="only print the link")


async def console(args: argparse.Namespace, services: Services) -> None:
    """See, correct and delete memory in a browser."""
    require_extra("console")
    from ...console.apps import for_operator
    from ..listening import listen, serve

    def announce() -> None:
        link = f"http://127.0.0.1:{taken}/?token={token}"
        say(f"The console is at {link}\nWhoever has that link can read and erase every user's memory. Ctrl+C stops it.")
        if not args.no_browser:  # a text-mode browser would not return until it is closed
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()

    bank = services.bank(forgets=True)
    await bank.users(limit=1)  # a missing store is better reported here than in a browser
    listener = services.enter_context(listen("127.0.0.1", args.port))
    taken, token = listener.getsockname()[1], secrets.token_urlsafe(32)
    await serve(for_operator(bank, namespace=args.namespace, token=token, port=taken), listener, announce)
