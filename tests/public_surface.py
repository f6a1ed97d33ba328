"""All that a program may rely on, one promise a line.

At a release, `python -m tests.public_surface > tests/public_surface.txt` adds what is new.
"""

import argparse
import dataclasses
import inspect
import warnings

from starlette.routing import Mount

import cosmos_memory_provider
from cosmos_memory_provider import testing
from cosmos_memory_provider.cli import _parser
from cosmos_memory_provider.console import apps, operating

_SPECIAL = ("__init__", "__aenter__", "__aexit__")


def promises():
    for name, value in (exported(cosmos_memory_provider) | exported(testing)).items():
        yield from _class(name, value) if inspect.isclass(value) else _function(name, value)
    yield from _command("cosmos-memory", _parser())
    yield from _routes("user", apps._USER_ROUTES)
    yield from _routes("space", apps._SPACE_ROUTES)
    yield from _routes("operator", operating.ROUTES)


def exported(module):
    with warnings.catch_warnings(action="ignore"):
        return {name: getattr(module, name) for name in module.__all__}


def members(kind):
    """The public methods and properties of a class, without those that it inherits from another package."""
    for member, value in inspect.getmembers(kind):
        function = value.fget if isinstance(value, property) else value
        if (not member.startswith("_") or member in _SPECIAL) and inspect.isroutine(function) and _is_ours(function):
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
    for position, each in enumerate(parameters):
        if each.kind == each.POSITIONAL_OR_KEYWORD:
            yield f"{name} takes {each.name} at {position}"
        if each.default is not each.empty:
            is_policy = isinstance(each.default, cosmos_memory_provider.Policy)  # its fields have their own lines
            yield f"{name} defaults {each.name}={'Policy()' if is_policy else repr(each.default)}"


def _command(name, parser):
    yield name
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command, subparser in action.choices.items():
                yield from _command(f"{name} {command}", subparser)
        elif not isinstance(action, argparse._HelpAction):
            for spelling in action.option_strings or [f"<{action.dest}>"]:
                yield f"{name} {spelling}{' (required)' * action.required}"
                yield from (f"{name} {spelling} {choice}" for choice in action.choices or ())


def _routes(site, routes):
    for route in routes:
        assert not isinstance(route, Mount)
        yield from (f"{site} {method} {route.path}" for method in sorted(route.methods - {"HEAD"}))


if __name__ == "__main__":
    print("\n".join(promises()))
