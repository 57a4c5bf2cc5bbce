"""The socket, and uvicorn on it in the service's own event loop."""

import asyncio
import contextlib
import errno
import socket
import ssl
from collections.abc import AsyncIterator, Iterator

import uvicorn

from ..objects.errors import KilonovaError
from ..settings.sections.api import ApiSettings
from .app import open_app
from .common.backend import Backend

_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class PortTaken(KilonovaError):
    pass


def listen(options: ApiSettings) -> socket.socket:
    """Take the port and try the certificate, so that either fails before anything is started."""
    if options.cert_file:
        try:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(options.cert_file, options.key_file, password=str)
        except OSError as error:
            raise KilonovaError(
                f"[kilonova_api] cert_file ({options.cert_file}) and key_file must be a "
                f"certificate and its unencrypted key, in PEM: {error.strerror}."
            ) from None
    family = socket.AF_INET6 if ":" in options.listen else socket.AF_INET
    try:
        listener = socket.create_server((options.listen, options.port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise PortTaken(
                f"The port {options.port} on {options.listen} is taken. Choose another with "
                "--port or [kilonova_api] port; 0 is any free one."
            ) from None
        raise KilonovaError(
            f"Cannot listen on {options.listen}, port {options.port}: {error.strerror}."
        ) from None
    # Connections inherit this. asyncio's own loop would not set it on a socket made this way.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def local_url(options: ApiSettings, listener: socket.socket) -> str:
    host = _ANY_ADDRESS.get(options.listen, options.listen)
    scheme = "https" if options.cert_file else "http"
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"


@contextlib.asynccontextmanager
async def serve_api(backend: Backend, listener: socket.socket) -> AsyncIterator[None]:
    """On leaving, the requests in hand are answered."""
    options = backend.settings.kilonova_api
    async with open_app(backend) as app:
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            ssl_certfile=options.cert_file,
            ssl_keyfile=options.key_file,
            timeout_keep_alive=60,
            timeout_graceful_shutdown=int(backend.settings.default.rpc_response_timeout) + 1,
        )
        server = _Server(config)
        # The socket is listening already, so a client that comes early only waits.
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield
        finally:
            server.should_exit = True
            await serving


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The process handles signals, as it has other services to stop too."""
        yield
