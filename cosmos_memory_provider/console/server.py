"""Serving the operator's app on loopback."""

import secrets
import socket
from collections.abc import Callable
from types import FrameType

import uvicorn

from ..bank import MemoryBank
from ..errors import ConfigurationError
from .apps import for_operator

_HOST = "127.0.0.1"


async def serve(bank: MemoryBank, port: int, announce: Callable[[str], None], *, namespace: str) -> None:
    """Serve until a signal arrives. `announce` is called with the link once the server is listening."""
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        raise ConfigurationError(f"Port {port} is taken or not allowed. Pass another --port, or none.") from error
    with listener:
        port, token = listener.getsockname()[1], secrets.token_urlsafe(32)
        config = uvicorn.Config(
            for_operator(bank, namespace=namespace, token=token, port=port),
            access_log=False,  # it would hold the token
            log_config=None,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=5,
        )
        server = _Server(config)
        with server.capture_signals():  # from the moment that the link is out
            announce(f"http://{_HOST}:{port}/?token={token}")
            await server.serve([listener])


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Stop serving. Uvicorn's own handler raises the signal again, before the bank has saved its audit events."""
        self.should_exit = True
