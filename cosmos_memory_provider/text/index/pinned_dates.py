"""Removes the dates that `dates.reading.pin_dates` adds to a text, so that they do not count as its words."""

import re

_PINNED = re.compile(r" \((?:\d\d? [A-Z][a-z]+ \d{4}(?:; )?)++\)$|（(?:\d{4}年\d\d?月\d\d?日、?)++）$")


def unpinned(text: str) -> str:
    """Return `text` without its pinned dates: "I fell yesterday. (2 March 2026)" gives "I fell yesterday."."""
    return _PINNED.sub("", text)
