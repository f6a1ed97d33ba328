"""Text files as editors and shells save them."""

import codecs
import io
from typing import IO

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16's, with which it starts
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
UNDECODED = "[\udc80-\udcff]"


def decoded(file: IO[bytes]) -> io.TextIOWrapper:
    """`file`, which can seek, from its start: in UTF-8, 16 or 32, with any line ends.

    A byte that is not UTF-8 becomes a character that `UNDECODED` matches, so that an error can name its line.
    """
    file.seek(0)
    start = file.read(4)
    file.seek(0)
    encoding = next((name for mark, name in _MARKS.items() if start.startswith(mark)), None)
    if encoding is None and 0 in start[:2] and any(start[:2]):  # ASCII in UTF-16 with no mark
        encoding = "utf-16-le" if start[0] else "utf-16-be"
    return io.TextIOWrapper(file, encoding or "utf-8-sig", errors="surrogateescape")
