"""Write docs/reference/api.md from the public signatures and their docstrings: `python -m tests.api_reference`."""

import ast
import dataclasses
import inspect
import re
import textwrap
from datetime import timedelta
from pathlib import Path

import cosmos_memory_provider
from cosmos_memory_provider import Policy, testing

from .public_surface import exported, members

PAGE = Path(__file__).parent.parent / "docs" / "reference" / "api.md"
INTRODUCTION = """# API reference

`python -m tests.api_reference` generates this page. Call `help()` on a name for its types and its whole docstring.
The providers' hooks and the stores' methods are left out, since only the framework and the bank call them.
"""


def page():
    parts = [INTRODUCTION]
    for module in (cosmos_memory_provider, testing):
        parts.append(f"## `{module.__name__}`\n")
        parts += (_section(name, value) for name, value in sorted(exported(module).items()))
    return "\n".join(parts)


def _section(name, value):
    methods = dict(members(value)) if inspect.isclass(value) else {}
    has_signature = not inspect.isclass(value) or "__init__" in methods
    listed = [
        _wrapped(f"- `{_signature(member, method, value)}`: {_summary(method)}".removesuffix(": "), indent="  ")
        for member, method in methods.items()
        if not member.startswith("_")
    ]
    signature = _wrapped(f"`{_signature(name, value)}`") if has_signature else ""
    return "\n\n".join(filter(None, [f"### {name}", signature, _wrapped(_summary(value)), "\n".join(listed)])) + "\n"


def _signature(name, value, owner=None):
    if isinstance(value, property):
        return name + _returns(value.fget)
    parameters = [
        each.replace(annotation=each.empty, default=_default(value, each))
        for each in inspect.signature(value).parameters.values()
        if each.name != "self"
    ]
    if owner and isinstance(inspect.getattr_static(owner, name), classmethod | staticmethod):
        name = f"{owner.__name__}.{name}"
    is_async = inspect.iscoroutinefunction(value) or inspect.isasyncgenfunction(value)
    returns = "" if inspect.isclass(value) else _returns(value)
    return f"{'async ' * is_async}{name}{inspect.Signature(parameters)}{returns}"


class _Source(str):
    """Text that a signature shows without quotes."""

    __repr__ = str.__str__


def _default(owner, parameter):
    default = parameter.default
    field = getattr(owner, "__dataclass_fields__", {}).get(parameter.name)
    if field and field.default_factory is not dataclasses.MISSING:
        return field.default_factory()
    if isinstance(default, Policy):
        return _Source("Policy()")
    if isinstance(default, timedelta):
        return _Source(repr(default).removeprefix("datetime."))
    return default


def _returns(function):
    """The return type as the source spells it, which is the same in every version of Python."""
    [definition] = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    returns = ast.unparse(definition.returns).strip("'")
    return "" if returns == "None" else f" -> {returns}"


def _summary(value):
    """The first sentence of its docstring."""
    return re.split(r"(?<=\.) ", " ".join((value.__doc__ or "").split()))[0]


def _wrapped(text, indent=""):
    return textwrap.fill(text, 120, subsequent_indent=indent, break_on_hyphens=False)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8", newline="\n")
