"""The message path that reads and writes frames at the socket, and so bypasses aiormq."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import aio_pika
from oslo_messaging import MessageDeliveryFailure

from ..base import Unroutable
from .frames import ACK, REJECT, Incoming, Socket, publish_frames, settle_frame
from .message_path import Interrupted, MessagePath, Nacked, Outgoing, Receive

ACK_DELAY = 0.005
DEFAULT_FRAME_MAX = 131_072
MAX_UNSENT_BYTES = 64_000_000


class FramePath(MessagePath):
    """Opens the channels with aiormq, and then reads and writes their message frames itself.

    It must be made before the connection connects, because it supplies the socket.
    """

    def __init__(self, connection: aio_pika.Connection) -> None:
        self._connection = connection
        self._socket = connection.kwargs["transport_factory"] = Socket()

    async def open(self, prefetch: int) -> None:
        assert self._connection.transport
        amqp = self._connection.transport.connection
        self.outgoing = await amqp.channel()
        self.incoming = await amqp.channel(publisher_confirms=False)
        await self.incoming.basic_qos(prefetch_count=prefetch)
        frame_max = amqp.connection_tune.frame_max or DEFAULT_FRAME_MAX
        self._outbox = Outbox(self._socket, self.outgoing.number, frame_max)
        self._inbox = Inbox(self._socket, self.incoming.number, prefetch)

    async def publish(self, exchange: str, key: str, message: Outgoing) -> None:
        await self._outbox.publish(exchange, key, message)

    async def consume(
        self, queue: str, consumer_tag: str, arguments: dict[str, Any] | None, receive: Receive
    ) -> None:
        self._inbox.consumers[consumer_tag] = receive
        await self.incoming.basic_consume(
            queue, _never_called, consumer_tag=consumer_tag, arguments=arguments
        )

    async def cancel(self, consumer_tag: str) -> None:
        await self.incoming.basic_cancel(consumer_tag)
        del self._inbox.consumers[consumer_tag]

    def acknowledge(self, delivery_tag: int) -> None:
        self._inbox.acknowledge(delivery_tag)

    def requeue(self, delivery_tag: int) -> None:
        self._inbox.requeue(delivery_tag)

    async def flush(self) -> None:
        self._inbox.flush()
        self._socket.flush()

    def close(self, error: Callable[[], Exception]) -> None:
        self._inbox.close()
        self._outbox.close(error)

    def abort(self) -> None:
        self._socket.abort()


class Outbox:
    """Publishes on a channel in confirm mode. Any number of confirms may be outstanding."""

    def __init__(self, socket: Socket, channel: int, frame_max: int) -> None:
        self._socket = socket
        self._channel = channel
        self._frame_max = frame_max
        self._published = 0
        self._unconfirmed: OrderedDict[int, asyncio.Future[Exception | None]] = OrderedDict()
        self._closed = False
        socket.tap.on_message[channel] = self._returned
        socket.tap.on_confirm[channel] = self._confirmed

    async def publish(self, exchange: str, key: str, message: Outgoing) -> None:
        if self._closed:
            raise Interrupted("the connection was lost")
        if self._socket.backlog > MAX_UNSENT_BYTES:
            raise MessageDeliveryFailure("RabbitMQ is not taking messages: check its alarms")
        tag = self._published + 1
        # A returned message comes without its tag, so the tag travels as the message id.
        self._socket.write(
            publish_frames(self._channel, self._frame_max, exchange, key, message, str(tag))
        )
        self._published = tag
        outcome = self._unconfirmed[tag] = asyncio.get_running_loop().create_future()
        if error := await outcome:
            raise Unroutable.for_queue(key) if isinstance(error, Unroutable) else error

    def close(self, error: Callable[[], Exception]) -> None:
        self._closed = True
        for tag in list(self._unconfirmed):
            self._finish(tag, error())

    def _returned(self, message: Incoming) -> None:
        self._finish(int(message.properties().message_id), Unroutable("returned"))

    def _confirmed(self, last: int, multiple: bool, accepted: bool) -> None:
        error = None if accepted else Nacked()
        self._finish(last, error)
        while multiple and (first := next(iter(self._unconfirmed), last)) < last:
            self._finish(first, error)

    def _finish(self, tag: int, error: Exception | None) -> None:
        outcome = self._unconfirmed.pop(tag, None)
        if outcome and not outcome.done():
            outcome.set_result(error)


class Inbox:
    """Hands deliveries to their consumers, and acknowledges many of them with one frame."""

    def __init__(self, socket: Socket, channel: int, prefetch: int) -> None:
        self.consumers: dict[str, Receive] = {}
        self._socket = socket
        self._channel = channel
        self._batch = max(prefetch // 4, 1)
        self._due: list[int] = []
        self._unsettled = 0
        self._closed = False
        socket.tap.on_message[channel] = self._delivered

    def acknowledge(self, tag: int) -> None:
        self._due.append(tag)
        if len(self._due) >= self._batch:
            self.flush()
        elif len(self._due) == 1:
            asyncio.get_running_loop().call_later(ACK_DELAY, self.flush)

    def requeue(self, tag: int) -> None:
        self._unsettled -= 1
        self._settle(REJECT, tag, flag=True)

    def flush(self) -> None:
        tags, self._due = self._due, []
        self._unsettled -= len(tags)
        if self._unsettled:
            # A full server is holding a message, which "multiple" would acknowledge too.
            for tag in tags:
                self._settle(ACK, tag, flag=False)
        elif tags:
            self._settle(ACK, max(tags), flag=True)

    def close(self) -> None:
        self._closed = True

    def _settle(self, method: int, tag: int, *, flag: bool) -> None:
        if not self._closed:
            self._socket.write(settle_frame(self._channel, method, tag, flag=flag))

    def _delivered(self, message: Incoming) -> None:
        consumer, tag = message.consumer_and_tag()
        self._unsettled += 1
        if receive := self.consumers.get(consumer):
            receive(tag, message.body, message.headers, message.expiration)
        else:
            self.requeue(tag)


async def _never_called(message: object) -> None:
    """Do nothing: aiormq needs a callback, but deliveries come through the inbox."""
