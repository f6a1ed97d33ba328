"""`cosmos-memory chat`."""

import argparse
import asyncio
import io
import os
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path

from ..._util import checks
from ..._util.strings import counted
from ..arguments import Commands, command
from ..conversation import Conversation, show
from ..opening import Services
from ..output import say

_HELP = "/new starts a new session, /memories lists what is on record, and /quit leaves."


def add_to(commands: Commands) -> None:
    command(commands, "chat", chat, default_store="a file in your data folder", user=True, json=False)


async def chat(args: argparse.Namespace, services: Services) -> int:
    """Talk to an agent that remembers you, and see what it is handed and what it learns.

    It reads a message from each line, typed or piped in. What it learns is still there the next time.
    """
    checks.identifier("--user", args.user)
    args.store = args.store or str(_data_folder() / "cosmos-memory" / "memory.db")
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="replace")
    say(f"Chatting as {args.user}. {_HELP}\n")
    conversation = Conversation(services, args.store)
    async with conversation.bank as bank:
        count = len(await bank.memories(args.user))
        show("known", f"{counted(count, 'memory', 'memories') if count else 'No memories'} of {args.user} so far.")
        try:
            return 0 if await _talk(conversation, args.user) else 1
        except asyncio.CancelledError:  # Ctrl-C while a model was at work
            say("\nStopping. What you said is kept.")
            raise


async def _talk(conversation: Conversation, user_id: str) -> bool:
    went_well = True
    conversation.new_session(user_id)
    while (line := _read_line()) not in (None, "/quit", "/exit"):
        if line == "/new":
            conversation.new_session(user_id)
            show("session", "This is a new one: only memory carries over.")
        elif line == "/memories":
            show("known", await conversation.described_memories(user_id) or "nothing")
        elif line and re.fullmatch(r"/[a-z?]*", line):
            show("help", _HELP)
        elif line:
            went_well &= await conversation.tell(line)
    return went_well


def _read_line() -> str | None:
    """Read a line. Returns None at the end of input or on Ctrl-C.

    It blocks the event loop, which has nothing to do between turns. A thread could not be interrupted.
    """
    if sys.stdin is None:
        return None
    typed = sys.stdin.isatty()
    if typed:
        with suppress(ImportError):
            import readline  # noqa: F401  # gives `input` line editing and history
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # asyncio's would wait for the line
    try:
        say()
        line = input("you> " if typed else "").lstrip("\ufeff").strip()
    except (EOFError, KeyboardInterrupt):
        if typed:
            say()
        return None
    finally:
        signal.signal(signal.SIGINT, handler)
    if not typed:
        say(f"you> {line}")
    return line


def _data_folder() -> Path:
    usual = {"win32": "AppData/Local", "darwin": "Library/Application Support"}.get(sys.platform, ".local/share")
    chosen = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_DATA_HOME")
    return Path(chosen) if chosen else Path.home() / usual
