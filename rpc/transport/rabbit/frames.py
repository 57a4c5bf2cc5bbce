"""Reading and writing, at the socket, the AMQP frames that every call needs.

aiormq spends several tasks, locks and queues on each message (``benchmarks/transport.py`` measures
the cost). So the frame path keeps deliveries, publishes, confirms and acknowledgements away from
it. aiormq still handles the handshake, heartbeats, channels, declarations and errors.
"""

import asyncio
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

from aiormq.connection import TransportFactory
from pamqp.encode import field_table
from pamqp.header import ContentHeader
from yarl import URL

from .message_path import Outgoing

_METHOD, _HEADER, _BODY = 1, 2, 3
_BASIC = 60
PUBLISH, RETURN, DELIVER, ACK, REJECT, NACK = 40, 50, 60, 80, 90, 120

_PREFIX = struct.Struct(">BHI")  # type, channel, size
_METHOD_ID = struct.Struct(">HH")  # class, method
_CONTENT = struct.Struct(">HHQ")  # class, weight, body size
_SETTLE = struct.Struct(">HHQB")  # class, method, delivery tag, flags
_END = b"\xce"
_HEARTBEAT = _PREFIX.pack(8, 0, 0) + _END
_OVERHEAD = _PREFIX.size + len(_END)

# Which properties follow: content type and encoding, headers, delivery mode, priority, message id.
_PROPERTY_FLAGS, _EXPIRATION_FLAG = 0xF880, 0x0100
_JSON_IN_UTF8 = b"\x10application/json\x05utf-8"
_PERSISTENT_WITH_NO_PRIORITY = b"\x02\x00"


class Incoming(NamedTuple):
    """A delivered or returned message. Most need only the body, so the rest is left unparsed."""

    method: int
    arguments: bytes
    header: bytes
    body: bytes

    def consumer_and_tag(self) -> tuple[str, int]:
        end = 1 + self.arguments[0]
        return self.arguments[1:end].decode(), int.from_bytes(self.arguments[end : end + 8])

    def headers(self) -> dict[str, Any]:
        """Return the headers, which are parsed only if they hold one that a consumer reads."""
        if b"compression" in self.header or b"x-stream-offset" in self.header:
            return self.properties().headers or {}
        return {}

    def expiration(self) -> float | None:
        """Return the message's time to live, in seconds."""
        milliseconds = self.properties().expiration
        return int(milliseconds) / 1000 if milliseconds else None

    def properties(self) -> Any:
        header = ContentHeader()
        header.unmarshal(self.header)
        return header.properties


class FrameTap(asyncio.StreamReader):
    """Takes message traffic out of the stream that aiormq reads."""

    def __init__(self) -> None:
        super().__init__()
        self.on_message: dict[int, Callable[[Incoming], None]] = {}
        self.on_confirm: dict[int, Callable[[int, bool, bool], None]] = {}
        self._unread = b""
        self._partial: dict[int, _Partial] = {}
        self._last_heartbeat = 0.0

    def feed_data(self, data: Any) -> None:
        data = self._unread + data
        start = 0
        while start + _OVERHEAD <= len(data):
            kind, channel, size = _PREFIX.unpack_from(data, start)
            end = start + size + _OVERHEAD
            if end > len(data):
                break
            if channel not in self.on_message or not self._take(
                kind, channel, data[start + _PREFIX.size : end - 1]
            ):
                super().feed_data(data[start:end])
            start = end
        self._unread = data[start:]
        if not self.on_message:
            return
        # A busy broker sends no heartbeats, and aiormq would take the silence for a lost
        # connection. So it is given a heartbeat in place of the frames that were taken out.
        now = asyncio.get_running_loop().time()
        if now - self._last_heartbeat > 0.5:
            self._last_heartbeat = now
            super().feed_data(_HEARTBEAT)

    def _take(self, kind: int, channel: int, payload: bytes) -> bool:
        if kind == _METHOD:
            return self._take_method(channel, payload)
        partial = self._partial[channel]
        if kind == _HEADER:
            partial.header = payload
            partial.missing = _CONTENT.unpack_from(payload)[2]
        else:
            partial.chunks.append(payload)
            partial.missing -= len(payload)
        if partial.missing <= 0:
            del self._partial[channel]
            body = b"".join(partial.chunks)
            self.on_message[channel](
                Incoming(partial.method, partial.arguments, partial.header, body)
            )
        return True

    def _take_method(self, channel: int, payload: bytes) -> bool:
        class_id, method = _METHOD_ID.unpack_from(payload)
        if class_id == _BASIC and method in (DELIVER, RETURN):
            self._partial[channel] = _Partial(method, payload[_METHOD_ID.size :])
        elif class_id == _BASIC and method in (ACK, NACK):
            _, _, tag, flags = _SETTLE.unpack(payload)
            self.on_confirm[channel](tag, bool(flags & 1), method == ACK)
        else:
            return False
        return True


class _Partial:
    """A message whose frames have not all arrived."""

    __slots__ = ("arguments", "chunks", "header", "method", "missing")

    def __init__(self, method: int, arguments: bytes) -> None:
        self.method = method
        self.arguments = arguments
        self.header = b""
        self.missing = 0
        self.chunks: list[bytes] = []


class Socket(TransportFactory):
    """The socket under one aiormq connection. It joins the writes of one loop turn into one."""

    def __init__(self) -> None:
        self.tap = FrameTap()
        self._unsent: list[bytes] = []

    async def create(
        self, url: URL, **kwargs: Any
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        tls = await kwargs["ssl_context_provider"].get_context() if url.scheme == "amqps" else None
        loop = asyncio.get_running_loop()
        self._transport, protocol = await loop.create_connection(
            lambda: asyncio.StreamReaderProtocol(self.tap), url.host or "", url.port or 0, ssl=tls
        )
        return self.tap, asyncio.StreamWriter(self._transport, protocol, self.tap, loop)

    @property
    def backlog(self) -> int:
        """The number of bytes that the broker has not read yet."""
        return self._transport.get_write_buffer_size()

    def write(self, frames: bytes) -> None:
        if not self._unsent:
            asyncio.get_running_loop().call_soon(self.flush)
        self._unsent.append(frames)

    def flush(self) -> None:
        unsent, self._unsent = self._unsent, []
        if unsent and not self._transport.is_closing():
            self._transport.write(b"".join(unsent))

    def abort(self) -> None:
        self._transport.abort()


def publish_frames(
    channel: int, frame_max: int, exchange: str, key: str, message: Outgoing, message_id: str
) -> bytes:
    """Return the frames of a mandatory Basic.Publish."""
    body, headers, expiration = message
    method = (_METHOD_ID.pack(_BASIC, PUBLISH), b"\0\0", _short(exchange), _short(key), b"\x01")
    header = (
        _CONTENT.pack(_BASIC, 0, len(body)),
        (_PROPERTY_FLAGS | (_EXPIRATION_FLAG if expiration else 0)).to_bytes(2),
        _JSON_IN_UTF8,
        field_table(headers),
        _PERSISTENT_WITH_NO_PRIORITY,
        _short(expiration) if expiration else b"",
        _short(message_id),
    )
    frames = [
        _frame(_METHOD, channel, b"".join(method)),
        _frame(_HEADER, channel, b"".join(header)),
    ]
    step = frame_max - _OVERHEAD
    frames += [_frame(_BODY, channel, body[at : at + step]) for at in range(0, len(body), step)]
    return b"".join(frames)


def settle_frame(channel: int, method: int, tag: int, *, flag: bool) -> bytes:
    """Return a Basic.Ack, whose flag is ``multiple``, or a Basic.Reject, whose is ``requeue``."""
    return _frame(_METHOD, channel, _SETTLE.pack(_BASIC, method, tag, flag))


def _frame(kind: int, channel: int, payload: bytes) -> bytes:
    return _PREFIX.pack(kind, channel, len(payload)) + payload + _END


def _short(text: str) -> bytes:
    encoded = text.encode()
    return len(encoded).to_bytes() + encoded
