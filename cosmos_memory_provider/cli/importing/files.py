"""Finding an export's files, telling their format, and reading them a piece at a time."""

import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import ijson

from ..decoding import decoded
from .formats import FORMATS, Entry

OURS = "export"
_PIECE = 2**16
_CONVERSATIONS = re.compile(r"conversations(-\d+)?\.json")
# JavaScript writes half of an emoji where it has cut a text short, and ijson would stop at it.
_ESCAPE = re.compile(r"\\(?:\\|ud[89ab]\w\w\\ud[c-f]\w\w|(?P<half>ud[89a-f]\w\w))", re.IGNORECASE)
_LISTS = ("item", "results.item", "memories.item", "conversations.item")
_READ = "\n".join(
    [
        "These are read, and --format NAME chooses one:",
        f"  {OURS:<10}what `cosmos-memory export` writes, which is how to copy a SQLite store",
        *(f"  {name:<10}{format.title}" for name, format in FORMATS.items()),
        "A gzip file must be unpacked first.",
    ]
)


class Source(NamedTuple):
    name: str
    file: IO[bytes]
    format: str

    def entries(self) -> Iterator[Entry]:
        """Read from the start. Raises `ValueError` at the first fault, and says where it is."""
        number = 1
        try:
            for value in _pieces(self.file, -1) if self.format == "markdown" else _values(self.file):
                yield from FORMATS[self.format].read(value)
                number += 1
        except UnicodeDecodeError:
            fault = "it is not UTF-8 or UTF-16. Save the file as UTF-8"
        except ijson.JSONError:  # whose message quotes the text
            fault = "it is not JSON, or is cut short"
        except KeyError as error:
            fault = f"it lacks {error}, which the format {self.format} needs"
        except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            fault = str(error)
        else:
            return
        raise ValueError(f"{self.name}, entry {number}: {fault}")


@contextmanager
def opened(names: Sequence[str], format: str | None) -> Iterator[list[Source]]:
    """Open files, zips and folders so that they can be read twice. Without a `format`, each one's is recognised."""
    with ExitStack() as stack:
        sources = []
        try:
            for given in names:
                files = list(_files(given, stack))
                if not files:
                    raise ValueError(f"{given} holds no conversations.json. {_READ}")
                sources += [Source(name, file, format or _format(name, file)) for name, file in files]
                if any(source.format == OURS and source.name not in names for source in sources):
                    raise ValueError(f"{given} holds what looks like our own export. If you trust it, name that file.")
            yield sources
        except (zipfile.BadZipFile, zlib.error, EOFError):
            raise ValueError("the zip file is damaged or cut short. Download it again.") from None


def _files(name: str, stack: ExitStack) -> Iterator[tuple[str, IO[bytes]]]:
    if name != "-" and Path(name).is_dir():
        for path in sorted(path for path in Path(name).iterdir() if _CONVERSATIONS.fullmatch(path.name)):
            yield str(path), stack.enter_context(path.open("rb"))
        return
    file: IO[bytes] = sys.stdin.buffer if name == "-" else stack.enter_context(open(name, "rb"))  # noqa: SIM115
    if not file.seekable():
        copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(file, copy)
        file = copy
    file.seek(0)
    if file.read(2) != b"PK":
        yield name, file
        return
    archive = stack.enter_context(zipfile.ZipFile(file))
    for member in sorted(member for member in archive.namelist() if _CONVERSATIONS.fullmatch(Path(member).name)):
        try:
            yield f"{name}/{member}", stack.enter_context(archive.open(member))
        except RuntimeError:
            raise ValueError(f"{name} has a password, or an unusual compression. Unpack it first.") from None


def _format(name: str, file: IO[bytes]) -> str:
    if name.lower().endswith((".md", ".markdown")):
        return "markdown"
    start = _start(file)
    fault = "is not plain JSON, or its first entry is damaged"
    with suppress(ijson.JSONError), closing(_values(file, errors="replace")) as values:
        first = next(values, {"mapping": None} if start else None)  # an empty list suits any reader
        fields, fault = first if isinstance(first, dict) else {}, "is JSON of an unknown shape"
        for known, format in FORMATS.items():
            if format.mark in fields and (known != "mcp" or fields["type"] in ("entity", "relation")):
                return known
    if not start or ('"format"' in start and '"type"' in start):  # its own reader names any faults
        return OURS
    raise ValueError(f"{name} {fault}. {_READ}")


def _start(file: IO[bytes]) -> str:
    with closing(_pieces(file, _PIECE, errors="replace")) as pieces:
        return next(pieces, "").strip()


def _pieces(file: IO[bytes], size: int, errors: str = "strict") -> Generator[str, None, None]:
    text = decoded(file, errors=errors)
    try:
        while piece := text.read(size):
            while "\\" in piece[-12:] and (more := text.read(64)):  # do not end within an escape
                piece += more
            piece = _ESCAPE.sub(lambda escape: escape[0] if escape["half"] is None else "\ufffd", piece)
            yield piece.replace("\ufeff", "").replace("\x1a", "")  # what joining files leaves inside
    finally:
        if not file.closed:
            text.detach()


def _values(file: IO[bytes], errors: str = "strict") -> Generator[Any, None, None]:
    """Yield the items of the file's list, or else its top-level values, holding one at a time."""
    prefix = ""
    with suppress(ijson.JSONError):  # the start ends in the middle of a value
        for path, event, _ in ijson.parse(_start(file).encode()):
            if event == "start_array" and (items := f"{path}.item".lstrip(".")) in _LISTS:
                prefix = items
                break
    values = ijson.sendable_list()
    parser = ijson.items_coro(values, prefix, multiple_values=True)
    try:
        for piece in _pieces(file, _PIECE, errors):
            parser.send(piece.encode())
            yield from values
            values.clear()
        parser.close()
    except ijson.JSONError:
        yield from values  # so that the fault is counted from the last good one
        raise
    yield from values
