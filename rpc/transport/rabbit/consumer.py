"""A subscription to a RabbitMQ queue, which outlives connections."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from ....objects.errors import InvalidRequest, KilonovaError
from ...wire.envelope import new_id
from ..base import Delivery, Offer, Subscription
from .compression import decompress
from .connection import CLOSE_TIMEOUT, Connection
from .message_path import Interrupted, interruptible
from .topology import Queue

log = logging.getLogger(__name__)


class QueueConsumer(Subscription):
    """Reads one queue. It acknowledges each accepted message, and holds the rest until then.

    Given a ``placeholder``, it declares that queue and deletes its own when it is cancelled.
    """

    def __init__(
        self,
        queue: Queue,
        offer: Offer,
        on_cancel: Callable[[str], object],
        placeholder: Queue | None,
    ) -> None:
        self.queue = queue
        self.tag = new_id()
        self.connection: Connection | None = None
        self._offer = offer
        self._on_cancel = on_cancel
        self._placeholder = placeholder
        self._cancelled = False
        self._loop = asyncio.get_running_loop()
        self._lock = asyncio.Lock()
        self._held: deque[tuple[Connection, int, bytes, Delivery]] = deque()
        self._stream_offset: Any = "last"

    async def attach(self, connection: Connection) -> None:
        """Declare the queue on this connection and start reading it."""
        async with self._lock:
            if self._cancelled:
                return
            await connection.declare(self.queue)
            arguments = {"x-stream-offset": self._stream_offset} if self.queue.is_stream else None
            with interruptible():
                await connection.messages.consume(
                    self.queue.name, self.tag, arguments, partial(self._receive, connection)
                )
            self.connection = connection

    def resume(self) -> None:
        if self._held:
            self._loop.call_soon(self._offer_held)

    async def cancel(self) -> None:
        self._cancelled = True
        self._on_cancel(self.tag)
        # Cancelling a step would close the channel that all consumers share, so a slow one is
        # left to finish. If it never does, the broker cleans up when the connection ends.
        self._leaving = asyncio.create_task(self._leave())
        await asyncio.wait([self._leaving], timeout=CLOSE_TIMEOUT)

    async def _leave(self) -> None:
        async with self._lock:
            if self.connection:
                with suppress(Interrupted, KilonovaError), interruptible():
                    await self._detach(self.connection)

    async def _detach(self, connection: Connection) -> None:
        await connection.messages.cancel(self.tag)
        while self._held:
            source, tag, *_ = self._held.popleft()
            if source is connection and self.queue.is_stream:
                connection.messages.acknowledge(tag)  # a stream keeps its messages anyway
            elif source is connection:
                connection.messages.requeue(tag)
        await connection.messages.flush()
        if self._placeholder:
            await connection.declare(self._placeholder)
            await connection.delete(self.queue)

    def _receive(
        self,
        connection: Connection,
        tag: int,
        body: bytes,
        read_headers: Callable[[], Mapping[str, Any]],
        read_expiration: Callable[[], float | None],
    ) -> None:
        try:
            headers = read_headers()
            if self.queue.is_stream and isinstance(offset := headers.get("x-stream-offset"), int):
                self._stream_offset = offset + 1
            if "compression" in headers:
                body = decompress(body, headers["compression"])
        except (InvalidRequest, ValueError) as error:
            log.warning("Dropped a message on %s: %s", self.queue.name, error)
            connection.messages.acknowledge(tag)
            return
        delivery = Delivery(self._loop.time(), read_expiration)
        self._held.append((connection, tag, body, delivery))
        self._offer_held()

    def _offer_held(self) -> None:
        while self._held and not self._cancelled:
            connection, tag, body, delivery = self._held[0]
            # A queue redelivers what came over a lost connection, so that is dropped here.
            # A stream resumes after it, so it must still be offered.
            if connection.loss is None or self.queue.is_stream:
                if not self._offer(body, delivery):
                    return
                connection.messages.acknowledge(tag)
            self._held.popleft()
