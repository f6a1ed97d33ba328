"""The lines of an export."""

import json
import re
from typing import Any

# JSON leaves these as they are, yet many tools take them for the end of a line, and UTF-8 has no surrogates.
_ESCAPED = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def json_line(record: dict[str, Any], *, ascii_only: bool = False) -> str:
    """Format a record as a line. Use `ascii_only` for standard output, which a shell may re-encode."""
    return _ESCAPED.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(record, ensure_ascii=ascii_only)) + "\n"
