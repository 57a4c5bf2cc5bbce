"""Opening the API's port, and serving the APIs on it."""

import contextlib
import errno
import socket
import ssl
from collections.abc import AsyncIterator

from ..objects.errors import KilonovaError
from ..settings.sections.api import ApiSettings
from .app import open_app
from .common.backend import Backend
from .http_connections import connection_limit
from .http_server import host_and_port, open_listener, serve_http

_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class PortTaken(KilonovaError):
    """Another program listens on the API's port."""


def listen(options: ApiSettings) -> socket.socket:
    """Take the port and try the certificate, so that either fails before anything is started."""
    _tls(options)
    try:
        return open_listener(options.listen, options.port)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise PortTaken(
                f"The port {options.port} on {options.listen} is taken. Choose another with "
                "--port or [kilonova_api] port; 0 is any free one."
            ) from None
        raise KilonovaError(
            f"Cannot listen on {options.listen}, port {options.port}: {error.strerror}."
        ) from None


def _tls(options: ApiSettings) -> ssl.SSLContext | None:
    if not options.cert_file:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(options.cert_file, options.key_file, password=str)
    except OSError as error:
        raise KilonovaError(
            f"[kilonova_api] cert_file ({options.cert_file}) and key_file must be a "
            f"certificate and its unencrypted key, in PEM: {error.strerror}."
        ) from None
    return context


def local_url(options: ApiSettings, listener: socket.socket) -> str:
    """Return the URL at which this machine reaches the listener."""
    host = _ANY_ADDRESS.get(options.listen, options.listen)
    scheme = "https" if options.cert_file else "http"
    return f"{scheme}://{host_and_port(host, listener.getsockname()[1])}"


@contextlib.asynccontextmanager
async def serve_api(
    backend: Backend, listener: socket.socket, read_only: bool = False
) -> AsyncIterator[None]:
    """Serve the APIs inside the block. On leaving, the running requests are answered first."""
    options = backend.settings.kilonova_api
    async with (
        open_app(backend, read_only) as app,
        serve_http(
            app,
            listener,
            max_connections=connection_limit(),
            tls=_tls(options),
            timeout_keep_alive=60,
            timeout_graceful_shutdown=int(backend.settings.default.rpc_response_timeout) + 1,
        ),
    ):
        yield
