"""A program that follows the last release's manual keeps working, unless the changelog says what to do instead."""

import re
from importlib.metadata import version

from cosmos_memory_provider import __version__

from .public_surface import ROOT, promises, subject

CHANGELOG = (ROOT / "CHANGELOG.md").read_text("utf-8")


def broken(released, kept, changelog):
    """The promises that are gone, and that the newest section of the changelog does not name in code."""
    newest = changelog.split("\n## ")[1]
    named = {word for code in re.findall(r"`([^`]+)`", newest) for word in re.findall(r"[\w-]+", code)}
    return [promise for promise in released if promise not in kept and subject(promise) not in named]


def test_what_the_last_release_documented_is_still_there():
    released = (ROOT / "tests" / "public_surface.txt").read_text("utf-8").splitlines()

    assert broken(released, set(promises()), CHANGELOG) == []


def test_a_removal_passes_only_if_the_newest_release_names_it():
    released = ["async Bank.prune(user_id)", "Bank.find takes depth", "cosmos-memory find --deep"]
    changelog = "# Changelog\n\n## 2.0\n\n`Bank.prune` is gone, at any depth.\n\n## 1.0\n\n`--deep` is new.\n"

    assert broken(released, set(), changelog) == released[1:]


def test_the_package_its_metadata_and_the_changelog_agree_on_the_version():
    assert __version__ == version("cosmos-memory-provider") == re.search(r"^## (\S+)", CHANGELOG, re.M)[1]
