"""Running a Python file that a command was given."""

import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def names_in(file: Path) -> dict[str, Any]:
    if not file.is_file():
        raise ValueError(f"there is no file {file}")
    sys.path.insert(0, str(file.resolve().parent))  # as `python FILE` would, so that it can import its neighbours
    with errors_located_in(file):
        return runpy.run_path(str(file))


@contextmanager
def errors_located_in(file: Path) -> Iterator[None]:
    """Turn any exception from the user's code into a one-line error that names the line in `file`."""
    try:
        yield
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        where = f"{file}, line {lines[-1]}" if lines else file
        raise ValueError(f"{where}: {type(error).__name__}: {error}") from error
