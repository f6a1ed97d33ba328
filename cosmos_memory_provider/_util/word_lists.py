"""Loads the word lists, which are TOML files beside the code that uses them."""

import tomllib
from collections.abc import Iterable
from importlib.resources import files
from typing import Any

_BOUNDARIES = {"words": r"\b(?:{})\b", "stems": r"\b(?:{})", "patterns": "{}"}


def load(path: str) -> dict[str, Any]:
    """Read the TOML file at `path` in this package, such as "text/index/terms.toml"."""
    return tomllib.loads(files("cosmos_memory_provider").joinpath(path).read_text(encoding="utf-8"))


def patterns(path: str) -> dict[str, str]:
    """Read a file of lists, and return for each list's name a regular expression that matches any of its entries.

    A list is a table of up to three arrays of regular expressions, which are tried in the order of the file. `words`
    match whole words, `stems` match the start of a word, and `patterns` are used as they are written.
    """
    return {
        name: any_of(_BOUNDARIES[kind].format(any_of(entries)) for kind, entries in table.items())
        for name, table in load(path).items()
    }


def any_of(alternatives: Iterable[str]) -> str:
    return "|".join(alternatives)
