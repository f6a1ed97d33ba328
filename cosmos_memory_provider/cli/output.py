"""Printing. Stored text goes through `plain`, so that it can never drive a terminal."""

import dataclasses
import json
import re
import shutil
import sys
import time
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import datetime

_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object) -> str:
    return _UNPRINTABLE.sub(lambda match: " " if match[0].isspace() else "\ufffd", str(text))


def say(text: object = "") -> None:
    print(plain(text), flush=True)


def complain(text: object) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def print_json(value: object) -> None:
    """Dataclasses as objects with their field names, and times in ISO 8601."""

    def convert(value: object) -> object:
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return dataclasses.asdict(value)
        if isinstance(value, datetime):
            return value.isoformat()
        raise TypeError(f"{type(value).__name__} is not JSON")

    print(json.dumps(value, default=convert, indent=2), flush=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns. On a terminal the last one wraps, so put free text there."""
    cells = [[" ".join(plain(cell).split()) for cell in row] for row in (headings, *rows)]
    widths = [max(_width(row[column]) for row in cells) for column in range(len(headings) - 1)]
    indent = sum(widths) + 2 * len(widths)
    room = max(30, shutil.get_terminal_size().columns - indent) if sys.stdout.isatty() else sys.maxsize
    for *fixed, last in cells:
        start = "".join(cell + " " * (width - _width(cell) + 2) for cell, width in zip(fixed, widths, strict=True))
        say((start + f"\n{' ' * indent}".join(_wrapped(last, room))).rstrip())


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
    """A line on stderr for long work: rewritten in place on a terminal, and repeated now and then in a log."""

    def __init__(self) -> None:
        self._live = sys.stderr.isatty()
        self._shown = time.monotonic()

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._live:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def show(self, text: str) -> None:
        if time.monotonic() - self._shown >= (0.1 if self._live else 5):
            self._shown = time.monotonic()
            print(f"\r\x1b[K{plain(text)}" if self._live else f"{plain(text)}\n", end="", file=sys.stderr, flush=True)


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def _wrapped(text: str, room: int) -> list[str]:
    lines = [""]
    for piece in re.findall(r"[!-\u024f]{1,30} ?|.", text):
        if lines[-1] and _width(lines[-1] + piece.rstrip()) > room:
            lines.append("")
        lines[-1] += piece
    return [line.rstrip() for line in lines]
