"""What a program may rely on: the names, arguments and commands that the manual shows, one promise a line.

At a release, `python -m tests.public_surface > tests/public_surface.txt` records them.
"""

import argparse
import dataclasses
import inspect
import re
import warnings
from pathlib import Path

import cosmos_memory_provider
from cosmos_memory_provider import CosmosStore, SqliteStore, testing
from cosmos_memory_provider.cli import _parser

ROOT = Path(__file__).parent.parent
_SPECIAL = ("__init__", "__aenter__", "__aexit__")
_HOOKS = ("before_run", "after_run")  # only the framework calls these


def promises():
    for name, value in (exported(cosmos_memory_provider) | exported(testing)).items():
        yield from _class(name, value) if inspect.isclass(value) else _function(name, value)
    yield from _command("cosmos-memory", _parser())


def subject(promise):
    """The name that a promise is about, as a page or the changelog would spell it."""
    return re.findall(r"[\w-]+", re.sub(r"\(.*| is a .*| at \d+$", "", promise))[-1]


def documented():
    pages = [ROOT / "README.md", *(page for page in (ROOT / "docs").rglob("*.md") if "internals" not in page.parts)]
    words = {word for page in pages for word in re.findall(r"[\w-]+", page.read_text("utf-8"))}
    return [promise for promise in promises() if subject(promise) in words or subject(promise) in _SPECIAL]


def exported(module):
    with warnings.catch_warnings(action="ignore"):
        return {name: getattr(module, name) for name in module.__all__ if not name.startswith("_")}


def members(kind):
    """The public methods and properties of a class, without those that it inherits from another package."""
    for member, value in inspect.getmembers(kind):
        function = value.fget if isinstance(value, property) else value
        is_public = not (member.startswith("_") or member in _HOOKS or kind in (CosmosStore, SqliteStore))
        if (is_public or member in _SPECIAL) and inspect.isroutine(function) and _is_ours(function):
            yield member, value


def _is_ours(value):
    return getattr(value, "__module__", "").startswith("cosmos_memory_provider")


def _class(name, kind):
    yield f"class {name}"
    for base in kind.__mro__[1:]:
        if base.__name__ in cosmos_memory_provider.__all__ or base.__name__.endswith(("Provider", "SessionStore")):
            yield f"class {name} is a {base.__name__}"
    for field in dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ():
        yield f"{name}.{field.name}"
    for member, value in members(kind):
        if isinstance(value, property):
            yield f"{name}.{member}"
        else:
            yield from _function(f"{name}.{member}", value)


def _function(name, function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    required = [each.name for each in parameters if each.default is each.empty and each.kind != each.VAR_KEYWORD]
    is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
    yield f"{'async ' * is_async}{name}({', '.join(required)})"
    for position, parameter in enumerate(parameters):
        if parameter.kind == parameter.POSITIONAL_OR_KEYWORD:
            yield f"{name} takes {parameter.name} at {position}"
        elif parameter.kind == parameter.KEYWORD_ONLY and parameter.name not in required:
            yield f"{name} takes {parameter.name}"


def _command(name, parser):
    yield name
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command, subparser in action.choices.items():
                yield from _command(f"{name} {command}", subparser)
        elif not isinstance(action, argparse._HelpAction):
            for spelling in action.option_strings:
                yield f"{name} {spelling}"
                yield from (f"{name} {spelling} {choice}" for choice in action.choices or ())


if __name__ == "__main__":
    print("\n".join(documented()))
