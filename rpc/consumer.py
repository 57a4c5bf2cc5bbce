"""A subscription to a RabbitMQ queue, which outlives connections."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from aiormq.abc import DeliveredMessage

from ..objects.errors import InvalidRequest
from .compression import decompress
from .envelope import new_id
from .layout import Queue
from .link import CLOSE_TIMEOUT, Interrupted, Link, interruptible
from .transport import Offer, Subscription

log = logging.getLogger(__name__)


class Consumer(Subscription):
    """Acknowledges a message when it is accepted, and holds it while the server is full."""

    def __init__(
        self, queue: Queue, offer: Offer, on_cancel: Callable[[str], object], *, disposable: bool
    ) -> None:
        self.queue = queue
        self.tag = new_id()
        self.link: Link | None = None
        self._offer = offer
        self._on_cancel = on_cancel
        self._disposable = disposable
        self._cancelled = False
        self._lock = asyncio.Lock()
        self._held: deque[tuple[Link, int, bytes]] = deque()
        self._stream_offset: Any = "last"

    async def attach(self, link: Link) -> None:
        """Declare the queue on this connection and start reading it."""

        async def receive(message: DeliveredMessage) -> None:
            self._receive(link, message)

        async with self._lock:
            if self._cancelled:
                return
            await link.declare(self.queue)
            arguments = {"x-stream-offset": self._stream_offset} if self.queue.is_stream else None
            with interruptible():
                await link.incoming.basic_consume(
                    self.queue.name, receive, consumer_tag=self.tag, arguments=arguments
                )
            self.link = link

    def resume(self) -> None:
        if self._held:
            asyncio.get_running_loop().call_soon(self._offer_held)

    async def cancel(self) -> None:
        self._cancelled = True
        self._on_cancel(self.tag)
        # Whatever is left undone here, the broker does when the connection ends.
        with suppress(Interrupted, TimeoutError):
            async with asyncio.timeout(CLOSE_TIMEOUT), self._lock:
                if self.link:
                    with interruptible():
                        await self._detach(self.link)

    async def _detach(self, link: Link) -> None:
        await link.incoming.basic_cancel(self.tag)
        while self._held:
            source, tag, _ = self._held.popleft()
            if source is link and self.queue.is_stream:
                link.acks.accept(tag)  # a stream keeps its messages anyway
            elif source is link:
                await link.acks.give_back(tag)
        await link.acks.flush()
        if self._disposable:
            await link.delete(self.queue)

    def _receive(self, link: Link, message: DeliveredMessage) -> None:
        tag, body = message.delivery_tag or 0, message.body
        headers = message.header.properties.headers or {}
        if isinstance(offset := headers.get("x-stream-offset"), int):
            self._stream_offset = offset + 1
        if "compression" in headers:
            try:
                body = decompress(body, headers["compression"])
            except InvalidRequest as error:
                log.warning("Dropped a message on %s: %s", self.queue.name, error)
                link.acks.accept(tag)
                return
        self._held.append((link, tag, body))
        self._offer_held()

    def _offer_held(self) -> None:
        while self._held and not self._cancelled:
            link, tag, body = self._held[0]
            # What came over a lost connection, a queue delivers again. A stream has moved on.
            if link.loss is None or self.queue.is_stream:
                if not self._offer(body):
                    return
                link.acks.accept(tag)
            self._held.popleft()
