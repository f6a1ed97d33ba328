"""The repository's files, and the programs that check them."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def program(name):
    """Its path. Without it the test is skipped, except in CI, where a skip would go unnoticed."""
    if path := shutil.which(name):
        return path
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(
        f"{name} is not on PATH; see docs/internals/testing.md"
    )


def run(*command, cwd=ROOT, **variables):
    return subprocess.run(
        list(map(str, command)), cwd=cwd, env=os.environ | variables, capture_output=True, text=True, timeout=240
    )
