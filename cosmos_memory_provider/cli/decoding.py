"""Opening a file's bytes as text, for `.env` files and exports."""

import io
import json
from typing import IO


def decoded(file: IO[bytes], *, errors: str = "strict") -> io.TextIOWrapper:
    """Read a seekable file from its start, as UTF-8, UTF-16 or UTF-32. A PowerShell redirect writes UTF-16."""
    file.seek(0)
    encoding = json.detect_encoding(file.read(4))
    file.seek(0)
    return io.TextIOWrapper(file, encoding, errors)
