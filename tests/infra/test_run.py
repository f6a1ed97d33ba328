"""`run.py` says at once when it needs another Python."""

import runpy
import sys

import pytest

from .tools import ROOT


def load(monkeypatch, minor, system, machine):
    with monkeypatch.context() as patch:
        patch.setattr("platform.machine", lambda: machine)
        patch.setattr("venv.create", None)  # imported before the platform is changed
        patch.setattr(sys, "platform", system)
        patch.setattr(sys, "version_info", (3, minor, 0))
        return runpy.run_path(str(ROOT / "run.py"))


@pytest.mark.parametrize(
    ("system", "machine", "newest"), [("linux", "x86_64", 14), ("darwin", "arm64", 14), ("darwin", "x86_64", 13)]
)
def test_it_takes_the_pythons_that_the_readme_names_and_no_other(monkeypatch, system, machine, newest):
    assert "Python 3.11 to 3.14" in (ROOT / "README.md").read_text("utf-8")
    for minor in (11, newest):
        assert "main" in load(monkeypatch, minor, system, machine)
    for minor in (10, newest + 1):
        with pytest.raises(SystemExit, match=f"needs Python 3.11 to 3.{newest}"):
            load(monkeypatch, minor, system, machine)
