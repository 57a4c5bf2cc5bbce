"""A subscription to a RabbitMQ queue, which outlives connections."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from ....objects.errors import InvalidRequest, KilonovaError
from ...wire.envelope import new_id
from ..base import Offer, Subscription
from .channels import Interrupted
from .compression import decompress
from .connection import CLOSE_TIMEOUT, Connection, interruptible
from .frames import Incoming
from .topology import Queue

log = logging.getLogger(__name__)


class QueueConsumer(Subscription):
    """Acknowledges a message when it is accepted, and holds it while the server is full.

    Given a ``stand_in``, it replaces its queue with that one as it leaves.
    """

    def __init__(
        self, queue: Queue, offer: Offer, on_cancel: Callable[[str], object], stand_in: Queue | None
    ) -> None:
        self.queue = queue
        self.tag = new_id()
        self.link: Connection | None = None
        self._offer = offer
        self._on_cancel = on_cancel
        self._stand_in = stand_in
        self._cancelled = False
        self._lock = asyncio.Lock()
        self._held: deque[tuple[Connection, int, bytes]] = deque()
        self._stream_offset: Any = "last"

    async def attach(self, link: Connection) -> None:
        """Declare the queue on this connection and start reading it."""
        async with self._lock:
            if self._cancelled:
                return
            await link.declare(self.queue)
            arguments = {"x-stream-offset": self._stream_offset} if self.queue.is_stream else None
            link.inbox.consumers[self.tag] = partial(self._receive, link)
            with interruptible():
                await link.incoming.basic_consume(
                    self.queue.name, _never_called, consumer_tag=self.tag, arguments=arguments
                )
            self.link = link

    def resume(self) -> None:
        if self._held:
            asyncio.get_running_loop().call_soon(self._offer_held)

    async def cancel(self) -> None:
        self._cancelled = True
        self._on_cancel(self.tag)
        # Cancelling a step would close the channel that all consumers share, so a slow one is
        # left to finish. What it never does, the broker does when the connection ends.
        self._leaving = asyncio.create_task(self._leave())
        await asyncio.wait([self._leaving], timeout=CLOSE_TIMEOUT)

    async def _leave(self) -> None:
        async with self._lock:
            if self.link:
                with suppress(Interrupted, KilonovaError), interruptible():
                    await self._detach(self.link)

    async def _detach(self, link: Connection) -> None:
        await link.incoming.basic_cancel(self.tag)
        del link.inbox.consumers[self.tag]
        while self._held:
            source, tag, _ = self._held.popleft()
            if source is link and self.queue.is_stream:
                link.inbox.accept(tag)  # a stream keeps its messages anyway
            elif source is link:
                link.inbox.give_back(tag)
        link.inbox.flush()
        if self._stand_in:
            await link.declare(self._stand_in)
            await link.delete(self.queue)

    def _receive(self, link: Connection, tag: int, message: Incoming) -> None:
        body = message.body
        if self.queue.is_stream or b"compression" in message.header:
            try:
                body = self._obey_headers(message)
            except (InvalidRequest, ValueError) as error:
                log.warning("Dropped a message on %s: %s", self.queue.name, error)
                link.inbox.accept(tag)
                return
        self._held.append((link, tag, body))
        self._offer_held()

    def _obey_headers(self, message: Incoming) -> bytes:
        headers = message.properties().headers or {}
        if isinstance(offset := headers.get("x-stream-offset"), int):
            self._stream_offset = offset + 1
        if "compression" in headers:
            return decompress(message.body, headers["compression"])
        return message.body

    def _offer_held(self) -> None:
        while self._held and not self._cancelled:
            link, tag, body = self._held[0]
            # What came over a lost connection, a queue delivers again. A stream has moved on.
            if link.loss is None or self.queue.is_stream:
                if not self._offer(body):
                    return
                link.inbox.accept(tag)
            self._held.popleft()


async def _never_called(message: object) -> None:
    """aiormq needs a callback, but deliveries come through the inbox."""
