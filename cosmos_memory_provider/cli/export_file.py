"""Reading the JSON Lines that `export` writes."""

import base64
import json
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import IO, Any, NoReturn

from pydantic import ValidationError

from ..engine import transfer
from ..engine.record_types import RECORD_TYPES
from ..models import Owner
from ..sessions.records import Chunk, FileRecord
from ..storage.records import MemoryRecord, Record
from .decoding import decoded
from .times import read_time

MAX_LINE = 4 * 2**20
_MOST_FAULTS = 10
_UNLIKELY_TIMESTAMP = re.compile(r"(?!(?:\d{9,10}|\d{12,13})(?:\.\d+)?$)-?[\d.]+")
_NOT_TEXT = (
    "it is not UTF-8 or UTF-16. Save the file as UTF-8. A zip or gzip file must be unpacked first, and a SQLite store"
    " written out with `cosmos-memory export`"
)


class ExportFile:
    """Reads the records of a seekable file, one line at a time. It can be iterated more than once.

    Attributes:
        zoneless: The first line, if any, with a time that named no zone and was taken as UTC.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.zoneless: int | None = None

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Yield the good records. Raise one `ValueError` for all bad lines, at the end or after the tenth."""
        faults: list[str] = []
        text, number, chunks = decoded(self._file), 0, _Chunks()
        try:
            while len(faults) < _MOST_FAULTS and (line := text.readline(MAX_LINE + 1)):
                number += 1
                if len(line) > MAX_LINE and not line.endswith("\n"):
                    faults.append(f"line {number}: it is over 4 MB, which no exported record is")
                    break
                # Joining files leaves their byte-order marks inside, and `copy` on Windows ends them with Ctrl-Z.
                if line := line.strip().strip("\ufeff\x1a"):
                    try:
                        record = self._record(line, number, chunks)
                    except (TypeError, ValueError, OverflowError) as error:
                        faults.append(f"line {number}: {error}")
                    else:
                        yield record
            if chunks.expected and not faults:
                faults.append(f"after line {number}: the file ends before the last chunk of an artifact or attachment")
        except UnicodeDecodeError as error:  # text is decoded some lines ahead
            number += error.object.count(b"\n", 0, error.start)
            faults.append(f"line {number + 1}: {_NOT_TEXT}")
        finally:
            if not self._file.closed:
                text.detach()
        if faults:
            raise ValueError("\n".join(faults))

    def _record(self, line: str, number: int, chunks: "_Chunks") -> dict[str, Any]:
        data = _object(line)
        for *path, last in _loose_times(data):
            holder: Any = data
            for step in path:
                holder = holder[step]
            try:
                moment = read_time(str(holder[last]), zone=None)
            except ValueError as error:
                raise ValueError(f"{'.'.join(map(str, (*path, last)))}: {error}") from None
            if moment.tzinfo is None:
                moment, self.zoneless = moment.replace(tzinfo=UTC), self.zoneless or number
            holder[last] = moment.isoformat()
        user_id, record = transfer.parse(data)
        chunks.follow(user_id, record)
        if isinstance(record, MemoryRecord) and any(name != name.strip() for name in (*record.tags, record.key or "")):
            raise ValueError("a tag or key has a space at one end, so nothing could match it. Remove the space")
        return {"user_id": None} | data


class _Chunks:
    """Checks that each file record is followed by all its chunks. `load` would notice only after writing some."""

    def __init__(self) -> None:
        self.expected: list[tuple[Owner, str]] = []
        self._size = 0

    def follow(self, user_id: Owner, record: Record) -> None:
        expected, self.expected = self.expected, []
        if isinstance(record, Chunk):
            if expected[:1] != [(user_id, record.id)]:
                raise ValueError("this chunk does not follow the record or chunk that it belongs after")
            self.expected = expected[1:]
            self._size -= len(base64.b64decode(record.data, validate=True))
            if self._size and not self.expected:
                raise ValueError("the chunks up to here do not add up to their record's size")
            return
        if isinstance(record, FileRecord):
            self.expected, self._size = (
                [(user_id, f"{record.id}-{n}") for n in range(len(record.chunk_ids))],
                record.size,
            )
        if expected:
            raise ValueError("a chunk of an artifact or attachment is missing before this line")


def _object(line: str) -> dict[str, Any]:
    if not line.startswith("{") or line == "{":
        raise ValueError("each line must be one whole JSON object. `jq -c .` or, for a list, `jq -c '.[]'` makes it so")
    try:
        data: dict[str, Any] = json.loads(line, parse_constant=_no_constant, object_pairs_hook=_no_repeats)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON, or is cut short (column {error.colno}: {error.msg})") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    # Some tools quote every number. The other fields are read either way.
    if isinstance(version := data.get("format"), str) and version.isdecimal():
        data["format"] = int(version)
    return data


def _no_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def _no_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("an object has the same field twice")
    return fields


def _loose_times(data: dict[str, Any]) -> Iterator[Sequence[str | int]]:
    """Yield the path of each time that needs `read_time`. The caller must fix each before taking the next."""
    kind = RECORD_TYPES.get(data["type"]) if isinstance(data.get("type"), str) else None
    if kind is None:
        return
    try:
        record = kind.model_validate(data)
    except ValidationError as error:
        yield from (fault["loc"] for fault in error.errors() if fault["type"].startswith(("datetime", "timezone")))
        try:
            record = kind.model_validate(data)
        except ValidationError:
            return  # `transfer.parse` names what else is wrong
    # Pydantic reads any number as a time since 1970, even 20260302. Leave it only those of a likely size.
    times = (name for name, value in record if isinstance(value, datetime))
    yield from ([name] for name in times if _UNLIKELY_TIMESTAMP.fullmatch(str(data.get(name))))
