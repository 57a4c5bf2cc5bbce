"""A load generator that leaves the cores to the servers.

py-amqp opens the connection. After that, frames go straight to and from its socket.
"""

import itertools
import re
import socket
import struct
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

import amqp

from .messages import RecordedCall
from .replies import WrongRun

EXCHANGE = b"nova"
TOPIC = "scheduler"
# A working server sends a heartbeat every 30 s.
LONGEST_SILENCE = 120

METHOD, HEADER, BODY = 1, 2, 3
FRAME_START = struct.Struct(">BHI")
FRAME_END = b"\xce"
BASIC, PUBLISH, DELIVER = 60, 40, 60
MSG_ID = re.compile(rb'"_msg_id\\": ?\\"([0-9a-f]{32})')
HEARTBEAT = re.compile(rb'"ending\\": ?false')


@dataclass(frozen=True, slots=True)
class Answer:
    """The reply to one call, and how long it took."""

    call: RecordedCall
    seconds: float
    body: bytes


def connect(transport_url: str) -> amqp.Connection:
    url = urlsplit(transport_url)
    connection = amqp.Connection(
        f"{url.hostname}:{url.port}", url.username, url.password, virtual_host=url.path[1:]
    )
    connection.connect()
    return connection


def count_servers(transport_url: str) -> int:
    """How many processes read the scheduler's topic."""
    with connect(transport_url) as connection:
        try:
            return int(connection.channel().queue_declare(TOPIC, passive=True).consumer_count)
        except amqp.NotFound:
            return 0


class LoadGenerator:
    """Keeps a number of calls in flight on one connection to the broker."""

    def __init__(self, transport_url: str) -> None:
        self.reply_id = uuid.uuid4().hex.encode()
        self._connection = connect(transport_url)
        channel = self._connection.channel()
        queue = f"reply_{self.reply_id.decode()}"
        channel.queue_declare(queue, exclusive=True)
        channel.basic_consume(queue, no_ack=True, callback=lambda message: None)
        self._channel: int = channel.channel_id
        self._socket: socket.socket = self._connection.sock
        self._socket.settimeout(LONGEST_SILENCE)
        self._body_limit: int = self._connection.frame_max - FRAME_START.size - len(FRAME_END)
        route = _short(EXCHANGE) + _short(TOPIC.encode())
        self._publish = self._frame(METHOD, struct.pack(">HHH", BASIC, PUBLISH, 0) + route + b"\0")
        # Nova's: content type and encoding, no headers, persistent, priority 0, and an expiry.
        self._properties = b"".join(
            (
                struct.pack(">H", 0b1111_1001_0000_0000),
                _short(b"application/json"),
                _short(b"utf-8"),
                struct.pack(">IBB", 0, 2, 0),
                _short(b"1800000"),
            )
        )
        self._unread = bytearray()
        self._body = bytearray()
        self._body_size = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._connection.close()

    def drive(self, calls: Iterator[RecordedCall], concurrency: int) -> list[Answer]:
        """Keep `concurrency` calls in flight until there are no more."""
        waiting: dict[bytes, tuple[RecordedCall, float]] = {}
        answers: list[Answer] = []
        while True:
            if new := list(itertools.islice(calls, concurrency - len(waiting))):
                frames = b"".join(self._encode(call.body) for call in new)
                sent = time.perf_counter()
                self._socket.sendall(frames)
                waiting |= {call.msg_id: (call, sent) for call in new}
            if not waiting:
                return answers
            for body in self._receive():
                if HEARTBEAT.search(body):
                    continue
                match = MSG_ID.search(body)
                if not match or match[1] not in waiting:
                    raise WrongRun(f"a reply matches no call in flight: {body[:300]!r}")
                call, sent = waiting.pop(match[1])
                answers.append(Answer(call, time.perf_counter() - sent, body))

    def _frame(self, kind: int, payload: bytes) -> bytes:
        return FRAME_START.pack(kind, self._channel, len(payload)) + payload + FRAME_END

    def _encode(self, body: bytes) -> bytes:
        header = self._frame(HEADER, struct.pack(">HHQ", BASIC, 0, len(body)) + self._properties)
        limit = self._body_limit
        pieces = [self._frame(BODY, body[at : at + limit]) for at in range(0, len(body), limit)]
        return b"".join([self._publish, header, *pieces])

    def _receive(self) -> Iterator[bytes]:
        """Read the socket once, and yield the messages that this completes."""
        try:
            data = self._socket.recv(1 << 17)
        except TimeoutError:
            raise WrongRun(f"the scheduler was silent for {LONGEST_SILENCE} s") from None
        if not data:
            raise WrongRun("the broker closed the connection")
        unread = self._unread
        unread += data
        while len(unread) >= FRAME_START.size:
            kind, _, size = FRAME_START.unpack_from(unread)
            end = FRAME_START.size + size
            if len(unread) <= end:
                return
            payload = unread[FRAME_START.size : end]
            del unread[: end + len(FRAME_END)]
            if kind == METHOD and struct.unpack_from(">HH", payload) != (BASIC, DELIVER):
                raise WrongRun(f"the broker refused: {bytes(payload)!r}")
            if kind == HEADER:
                _, _, self._body_size = struct.unpack_from(">HHQ", payload)
            elif kind == BODY:
                self._body += payload
                if len(self._body) == self._body_size:
                    yield bytes(self._body)
                    self._body.clear()


def _short(text: bytes) -> bytes:
    return bytes([len(text)]) + text
