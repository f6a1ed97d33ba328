"""`mcp`: one user's memory for editors and desktop assistants."""

import argparse
import signal
from dataclasses import replace

from ...errors import ConfigurationError
from ..arguments import Commands, command
from ..opening import Services


def add_to(commands: Commands) -> None:
    command(commands, "mcp", mcp, user=True, json=False)


async def mcp(args: argparse.Namespace, services: Services) -> None:
    """Serve one user's memory to an MCP client over stdio, creating the store if there is none."""
    try:
        from ...mcp.server import MemoryServer
    except ImportError as error:
        raise ConfigurationError("This command needs the extra `mcp`: install cosmos-memory-provider[mcp].") from error
    # A search may wait longer than an agent's run would, before it does without the embedder.
    server = MemoryServer(
        services.bank(create=True, forgets=True, policy=replace(services.policy, timeout=10)), args.user
    )
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the SDK cannot cancel its read of stdin, so Ctrl+C would hang
    await server.run_stdio_async()
