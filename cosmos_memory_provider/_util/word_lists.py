"""Loads the word lists, which are TOML files beside the code that uses them."""

import tomllib
from importlib.resources import files
from typing import Any


def load(path: str) -> dict[str, Any]:
    """Read the TOML file at `path` in this package, such as "text/index/terms.toml"."""
    return tomllib.loads(files("cosmos_memory_provider").joinpath(path).read_text(encoding="utf-8"))
