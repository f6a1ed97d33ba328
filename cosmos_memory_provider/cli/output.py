"""Printing. All text goes through `plain`, which replaces control characters such as terminal escapes."""

import asyncio
import dataclasses
import json
import re
import shutil
import sys
import time
from collections.abc import Coroutine, Iterable, Sequence
from datetime import datetime
from typing import Any, TypeVar

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.live import Live
from rich.text import Text

from ..models import Memory

T = TypeVar("T")

_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object) -> str:
    return _UNPRINTABLE.sub(lambda match: " " if match[0].isspace() else "\ufffd", str(text))


def say(text: object = "") -> None:
    print(plain(text), flush=True)


def complain(text: object) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def ends(memory: Memory) -> list[str]:
    """Say when a memory stops being true, and when it is removed, if ever."""
    days = {"ended" if memory.status == "ended" else "valid until": memory.valid_until, "expires": memory.expires_at}
    return [f"{words} {at.date()}" for words, at in days.items() if at]


def print_json(value: object) -> None:
    """Dataclasses as objects with their field names, and times in ISO 8601."""

    def convert(value: object) -> object:
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return dataclasses.asdict(value)
        if isinstance(value, datetime):
            return value.isoformat()
        raise TypeError(f"{type(value).__name__} is not JSON")

    print(json.dumps(value, default=convert, indent=2), flush=True)


def print_result(value: object, words: str, *, as_json: bool) -> None:
    if as_json:
        print_json(value)
    else:
        say(words)


def print_list(
    values: Sequence[object], headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str, *, as_json: bool
) -> None:
    """Print `values` as JSON, or their `rows` as a table, or the words `empty` if there are none."""
    if values and not as_json:
        print_table(headings, rows)
    else:
        print_result(values, empty, as_json=as_json)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns. Only the last one wraps, and only on a terminal, so put free text there."""
    cells = [[" ".join(plain(cell).split()) for cell in row] for row in (headings, *rows)]
    widths = [max(cell_len(row[column]) for row in cells) + 2 for column in range(len(headings) - 1)]
    console, room = Console(), max(30, shutil.get_terminal_size().columns - sum(widths))
    # rich's `Table` takes ten times as long, which is seconds for a user with thousands of memories.
    for *fixed, last in cells:
        start = "".join(map(set_cell_size, fixed, widths))
        for line in Text(last).wrap(console, room) if sys.stdout.isatty() else [last]:
            say(f"{start}{line}".rstrip())
            start = " " * sum(widths)


def confirm(question: str, *, yes: bool) -> None:
    """Return if the person agrees or passed --yes; raise otherwise."""
    if yes:
        return
    print(f"{plain(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    if not sys.stdin.isatty():
        complain("")
        raise ValueError("nothing was changed, as there is no terminal to ask on. Pass --yes to go ahead.")
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise ValueError("nothing was changed.")


class Progress:
    """Shows a line on stderr during long work: rewritten in place on a terminal, and every five seconds in a log."""

    def __init__(self) -> None:
        console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
        self._live = Live(console=console, transient=True, redirect_stdout=False)  # stdout may be an export
        self._logged_at = time.monotonic()

    def __enter__(self) -> "Progress":
        if sys.stderr.isatty():
            self._live.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._live.stop()

    def show(self, text: str) -> None:
        if self._live.is_started:
            self._live.update(Text(plain(text)))
        elif time.monotonic() - self._logged_at >= 5:
            self._logged_at = time.monotonic()
            complain(text)


async def with_progress(doing: str, work: Coroutine[Any, Any, T]) -> T:
    """Await `work`. After a second, show how long it has taken."""
    task, began = asyncio.create_task(work), time.monotonic()
    try:
        with Progress() as progress:
            while not (await asyncio.wait([task], timeout=1))[0]:
                progress.show(f"{doing}... {time.monotonic() - began:.0f} s")
    finally:
        task.cancel()
    return task.result()
