"""Reading settings from a `.env` file."""

import io
import os
import re
from pathlib import Path

from dotenv.parser import parse_stream

from .decoding import UNDECODED, decoded
from .output import complain

MAX_BYTES = 1_000_000

# Rewrites lines pasted from a shell script or a web page into .env syntax.
_RESPELLINGS = [
    (re.compile(pattern, re.IGNORECASE | re.MULTILINE), replacement)
    for pattern, replacement in {
        r"[\ufeff\u200b\x1a]": "",
        r"[\xa0\u3000]": " ",
        r'^[ \t]*set[ \t]+"(\w+=.*)"[ \t]*$': r"\1",
        r"^[ \t]*(?:set[ \t]+|\$env:)(?=\w+[ \t]*=)": "",
        r"^([\w \t]+=[ \t]*)[“”„‘’](.*)[“”‘’]": r'\1"\2"',
        r"""^([\w \t]+=[ \t]*(["']).*\2);[ \t]*$""": r"\1",
    }.items()
]


def load_env_file(path: Path | None) -> None:
    """Load `path`, or `.env` if there is one. Variables that are already set win.

    A line that cannot be read is an error in a file that was named. In `.env`, which may be the app's, it is a warning.
    """
    if path is not None and (not path.exists() or path.is_dir()):
        raise ValueError(f"--env-file: there is no file {path}")
    if path is None and not Path(".env").is_file():
        return
    values, faults = _read(path or Path(".env"))
    if faults and path:
        raise ValueError(f"{path}: {faults[0]}")
    for fault in faults[:5]:
        complain(f"warning: .env: {fault} It was left out.")
    os.environ.update({name: value for name, value in values.items() if not os.environ.get(name)})


def _read(path: Path) -> tuple[dict[str, str], list[str]]:
    """Return a file's variables and its faults. A fault never quotes its line, which may hold a key."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        return {}, ["it is over 1 MB, so it is not a file of settings."]
    try:
        text = decoded(io.BytesIO(content)).read()
    except UnicodeError:
        return {}, ["it is not valid UTF-16. Save it as UTF-8."]
    for pattern, replacement in _RESPELLINGS:
        text = pattern.sub(replacement, text)
    values, faults = {}, []
    for binding in parse_stream(io.StringIO(text)):
        written, name, value = binding.original.string, binding.key, binding.value
        line = binding.original.line + written[: len(written) - len(written.lstrip())].count("\n")
        if binding.error or (name and (value is None or not re.fullmatch(r"[\w.-]+", name) or "\0" in value)):
            faults.append(f"line {line} is not of the form NAME=value, or has a quote that is not closed.")
        elif re.search(UNDECODED, value or ""):
            faults.append(f"line {line} is not UTF-8. Save the file as UTF-8.")
        elif name and value is not None:
            values[name] = value
    return values, faults
