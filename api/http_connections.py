"""The limits on a client's connection, which apply before it has shown any token.

uvicorn bounds neither the size of a request's headers nor the time that they take to arrive.
"""

import asyncio
import ssl
import sys
from http import HTTPStatus
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEADER_BYTES = 64 * 1024
MAX_CONNECTIONS = 4096
REQUEST_SECONDS = 20.0
_MAX_PIPELINED = 32


def connection_limit() -> int:
    """Return how many clients a port may have, leaving files for the database and the broker."""
    if sys.platform == "win32":
        return MAX_CONNECTIONS
    import resource

    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return MAX_CONNECTIONS if files < 0 else min(MAX_CONNECTIONS, files * 3 // 4)


class LimitedConnection(HttpToolsProtocol):
    """One connection. It does its own TLS handshake, so that the limits cover that too."""

    def __init__(self, tls: ssl.SSLContext | None, max_connections: int, **usual: Any) -> None:
        super().__init__(**usual)
        self._tls, self._max_connections = tls, max_connections
        self._handshake: asyncio.Task[None] | None = None
        self._early = b""  # what came before the handshake began, or with its end
        self._header_bytes = 0  # all of the present request that is not its body
        self._is_receiving = True
        self._deadline: asyncio.TimerHandle | None = None
        self._heard_at = self.loop.time()  # when it connected, or last completed a request

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._socket = transport
        self._set_deadline()
        if self._tls:
            self._handshake = self.loop.create_task(self._shake_hands(self._tls))
        if len(self.connections) > self._max_connections:
            self._make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        self._clear_deadline()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._handshake:
            self._early += data
            if self._socket.get_protocol() is self:
                self._socket.pause_reading()
            return
        self._is_receiving = True
        while data and not self.transport.is_closing():
            if (room := MAX_HEADER_BYTES - self._header_bytes) <= 0:
                self._refuse(431, f"A URL and its headers may have {MAX_HEADER_BYTES:,} bytes.")
            elif len(self.pipeline) > _MAX_PIPELINED:
                self._socket.abort()
                return
            else:
                piece, data = data[:room], data[room:]
                self._header_bytes += len(piece)
                super().data_received(piece)
        if self._is_receiving and not self._deadline:
            self._set_deadline()

    def on_message_begin(self) -> None:
        self._is_receiving = True
        super().on_message_begin()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = max(0, self._header_bytes - len(body))
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._is_receiving, self._header_bytes, self._heard_at = False, 0, self.loop.time()
        self._clear_deadline()
        super().on_message_complete()

    async def _shake_hands(self, tls: ssl.SSLContext) -> None:
        secured = None
        try:
            if not self._socket.is_closing():
                self.loop.call_soon(self._pass_to_tls, self._early)
                self._early = b""
                secured = await self.loop.start_tls(self._socket, self, tls, server_side=True)
        except OSError:
            self._socket.abort()
        self._handshake = None
        if secured is None or self._socket.is_closing():
            self.connection_lost(None)
        else:
            super().connection_made(secured)
            self.data_received(self._early)

    def _pass_to_tls(self, hello: bytes) -> None:
        """Give the TLS layer what a quick client sent before that layer had taken the socket.

        Pausing cannot prevent this, as uvloop starts to read after ``connection_made`` regardless.
        """
        if hello and not self._socket.is_closing():
            layer = cast(asyncio.BufferedProtocol, self._socket.get_protocol())
            memoryview(layer.get_buffer(len(hello)))[: len(hello)] = hello
            layer.buffer_updated(len(hello))

    def _make_room(self) -> None:
        """Drop the connection that has kept the server waiting longest, or else refuse this one."""
        others = cast(set[LimitedConnection], self.connections) - {self}
        if waiting := [each for each in others if each._awaits_client()]:
            oldest = min(waiting, key=lambda each: each._heard_at)
            self.connections.discard(oldest)
            oldest._socket.abort()
        else:
            self._refuse(503, f"All {self._max_connections:,} connections are busy. Try again.")

    def _awaits_client(self) -> bool:
        return self._is_receiving or self.cycle.response_complete or self.flow.write_paused

    def _set_deadline(self) -> None:
        message = f"A request has to arrive whole within {REQUEST_SECONDS:g} s."
        self._deadline = self.loop.call_later(REQUEST_SECONDS, self._refuse, 408, message)

    def _clear_deadline(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None

    def _refuse(self, status: int, message: str) -> None:
        """Close the connection, and say why unless that would break into TLS or another reply."""
        cycle = self.cycle
        has_replied = (
            cycle and cycle.response_started and (cycle.more_body or self.flow.write_paused)
        )
        if self._handshake or self.pipeline or has_replied:
            self._socket.abort()
        elif not self.transport.is_closing():
            reply = (
                f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nconnection: close\r\n"
                f"content-type: text/plain\r\ncontent-length: {len(message)}\r\n\r\n{message}"
            )
            self.transport.write(reply.encode())
            self.transport.close()
