"""Serving an ASGI app from a command. It needs uvicorn, so a command imports it once it has checked its extra."""

import socket
from collections.abc import Callable
from types import FrameType

import uvicorn
from starlette.types import ASGIApp

from ..errors import ConfigurationError


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise ConfigurationError(f"Port {port} is taken or not allowed on {host}. Pass another --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms for an acknowledgement
    return listener


async def serve(app: ASGIApp, listener: socket.socket, announce: Callable[[], None]) -> None:
    """Serve until a signal arrives. `announce` is called once a signal would stop it cleanly."""
    config = uvicorn.Config(
        app,
        access_log=False,  # it would hold the console's token
        log_config=None,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        timeout_graceful_shutdown=5,
    )
    server = _Server(config)
    with server.capture_signals():
        announce()
        await server.serve([listener])


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Stop serving. Uvicorn's own handler raises the signal again, before the bank has saved its audit events."""
        self.should_exit = True
