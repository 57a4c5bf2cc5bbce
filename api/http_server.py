"""Running an ASGI application with uvicorn, on a given socket and in the service's own event loop.

The APIs and the monitoring port both use it. It does not import FastAPI, which is slow to load.
"""

import asyncio
import contextlib
import functools
import socket
import ssl
from collections.abc import AsyncIterator, Iterator
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from .http_connections import LimitedConnection


def open_listener(address: str, port: int) -> socket.socket:
    """Return a socket that listens on an IPv4 or IPv6 address, or raise OSError."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    listener = socket.create_server((address, port), family=family)
    # Connections inherit this. asyncio's own loop would not set it on a socket made this way.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def host_and_port(host: str, port: int) -> str:
    """Return ``host:port`` as a URL writes it, with brackets around an IPv6 address."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@contextlib.asynccontextmanager
async def serve_http(
    app: ASGIApp,
    listener: socket.socket,
    *,
    max_connections: int,
    tls: ssl.SSLContext | None = None,
    **options: Any,
) -> AsyncIterator[None]:
    """Serve ``app`` inside the block, and finish the running requests on leaving.

    ``options`` are passed to ``uvicorn.Config``.
    """
    protocol: Any = functools.partial(LimitedConnection, tls, max_connections)
    config = uvicorn.Config(
        app,
        http=protocol,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        **options,
    )
    server = _ServerWithoutSignals(config)
    # The socket is listening already, so a client that comes early only waits.
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await serving


class _ServerWithoutSignals(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals to the process, which stops its services in order, and monitoring last."""
        yield
