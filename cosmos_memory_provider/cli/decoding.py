"""Opening a file's bytes as text, for `.env` files and exports."""

import io
import json
from typing import IO

UNDECODED = "[\udc80-\udcff]"


def decoded(file: IO[bytes]) -> io.TextIOWrapper:
    """Read a seekable file from its start, as UTF-8, UTF-16 or UTF-32, with any line ends.

    A byte that is not UTF-8 becomes a character that `UNDECODED` matches, so that an error can name its line.
    """
    file.seek(0)
    encoding = json.detect_encoding(file.read(4))
    file.seek(0)
    return io.TextIOWrapper(file, encoding, errors="surrogateescape")
