"""The `cosmos-memory` command."""

import argparse
import asyncio
import io
import logging
import os
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module

from agent_framework.exceptions import AgentFrameworkException

from .._version import __version__
from ..errors import MemoryProviderError, describe
from ..storage.audit import Caller
from . import commands
from .environment import load_env_file
from .opening import Services
from .output import complain


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 on success, 1 on failure, and 2 for arguments that make no sense."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    args = _parser().parse_args(argv)
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    try:
        load_env_file(args.env_file)
        return asyncio.run(_run(args))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again as it exits
        return 1
    except (MemoryProviderError, ValueError, OSError, AgentFrameworkException) as error:
        complain(f"error: {_explained(error)}")
        return 1
    except KeyboardInterrupt:
        return 130


async def _run(args: argparse.Namespace) -> int:
    async with Services(args) as services:
        with Caller("command").calling():
            status = await args.run(args, services)
    return status or 0


def _explained(error: Exception) -> str:
    if isinstance(error, AgentFrameworkException | TimeoutError):
        return f"a request failed: {describe(error)}. `cosmos-memory doctor` names the fix."
    return f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="cosmos-memory", description="Try, inspect and operate an agent's memory.")
    parser.add_argument("--version", action="version", version=__version__)
    subcommands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in pkgutil.iter_modules(commands.__path__):
        import_module(f"{commands.__name__}.{module.name}").add_to(subcommands)
    return parser
