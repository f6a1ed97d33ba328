"""Reading settings from a `.env` file."""

import io
import os
import re
from pathlib import Path

from dotenv.parser import parse_stream

from .decoding import decoded
from .output import complain

# A byte that is not UTF-8, or what a word processor leaves. python-dotenv would take either as part of the value.
_MANGLED = re.compile("[\0\ufffd\u200b]|^[“”„‘’]")


def load_env_file(path: Path | None) -> None:
    """Load `path`, or `.env` if there is one. Variables that are already set win.

    A line that cannot be read is an error in a file that was named. In `.env`, which may be the app's, it is a warning.
    Neither quotes the line, which may hold a key.
    """
    if path is not None and (not path.exists() or path.is_dir()):
        raise ValueError(f"--env-file: there is no file {path}")
    if path is None and not Path(".env").is_file():
        return
    values = {}
    for binding in parse_stream(decoded(io.BytesIO((path or Path(".env")).read_bytes()), errors="replace")):
        name, value = (binding.key or "").removeprefix("$env:"), binding.value
        if re.fullmatch(r"[\w.-]+", name) and value is not None and not _MANGLED.search(value):
            values[name] = value
        elif binding.key or binding.error:
            written = binding.original.string  # it starts with any blank lines before it
            line = binding.original.line + written.removesuffix(written.lstrip()).count("\n")
            fault = f"line {line} is not NAME=value in UTF-8, with any quotes straight and closed."
            if path:
                raise ValueError(f"{path}: {fault}")
            complain(f"warning: .env: {fault} It was left out.")
    os.environ.update({name: value for name, value in values.items() if not os.environ.get(name)})
