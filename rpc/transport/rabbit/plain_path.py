"""The message path that uses only the public API of aio-pika."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

from aio_pika import DeliveryMode, Message
from aio_pika.abc import AbstractConnection, AbstractIncomingMessage, AbstractQueue
from aio_pika.exceptions import DeliveryError, PublishError
from oslo_messaging import MessageDeliveryFailure

from ..base import Unroutable
from .message_path import (
    REFUSALS,
    Interrupted,
    MessagePath,
    Nacked,
    Outgoing,
    Receive,
    interruptible,
)


class PlainPath(MessagePath):
    """Publishes, consumes and acknowledges each message with a call to aio-pika."""

    def __init__(self, connection: AbstractConnection) -> None:
        self._connection = connection
        self._queues: dict[str, AbstractQueue] = {}  # by consumer tag
        self._unsettled: dict[int, AbstractIncomingMessage] = {}
        self._settling: set[asyncio.Task[None]] = set()
        self._closed = False

    async def open(self, prefetch: int) -> None:
        self._publisher = await self._connection.channel(on_return_raises=True)
        self._receiver = await self._connection.channel(publisher_confirms=False)
        await self._receiver.set_qos(prefetch_count=prefetch)
        self.outgoing = await self._publisher.get_underlay_channel()
        self.incoming = await self._receiver.get_underlay_channel()

    async def publish(self, exchange: str, key: str, message: Outgoing) -> None:
        if self._closed:
            raise Interrupted("the connection was lost")
        with interruptible():
            target = await self._publisher.get_exchange(exchange, ensure=False)
            try:
                await target.publish(_to_aio_pika(message), key, mandatory=True)
            except PublishError:
                raise Unroutable.for_queue(key) from None
            except DeliveryError:
                raise Nacked() from None
            except REFUSALS as error:
                raise MessageDeliveryFailure(f"RabbitMQ refused: {error}") from None

    async def consume(
        self, queue: str, consumer_tag: str, arguments: dict[str, Any] | None, receive: Receive
    ) -> None:
        async def on_message(message: AbstractIncomingMessage) -> None:
            assert message.delivery_tag is not None
            self._unsettled[message.delivery_tag] = message
            if consumer_tag in self._queues:
                expiration = cast("float | None", message.expiration)  # as received, it is seconds
                receive(
                    message.delivery_tag, message.body, lambda: message.headers, lambda: expiration
                )
            else:
                self.requeue(message.delivery_tag)

        source = self._queues[consumer_tag] = await self._receiver.get_queue(queue, ensure=False)
        await source.consume(on_message, arguments=arguments, consumer_tag=consumer_tag)

    async def cancel(self, consumer_tag: str) -> None:
        await self._queues[consumer_tag].cancel(consumer_tag)
        del self._queues[consumer_tag]

    def acknowledge(self, delivery_tag: int) -> None:
        self._settle(delivery_tag, requeue=False)

    def requeue(self, delivery_tag: int) -> None:
        self._settle(delivery_tag, requeue=True)

    async def flush(self) -> None:
        if self._settling:
            await asyncio.wait(self._settling)

    def close(self, error: Callable[[], Exception]) -> None:
        # aio-pika fails the unconfirmed publishes itself, when their channel closes.
        self._closed = True

    def abort(self) -> None:
        for task in self._settling:
            task.cancel()

    def _settle(self, delivery_tag: int, *, requeue: bool) -> None:
        message = self._unsettled.pop(delivery_tag)
        if not self._closed:
            task = asyncio.create_task(_send_settlement(message, requeue=requeue))
            self._settling.add(task)
            task.add_done_callback(self._settling.discard)


async def _send_settlement(message: AbstractIncomingMessage, *, requeue: bool) -> None:
    # If the channel is lost, the broker requeues the message by itself.
    with suppress(Interrupted), interruptible():
        await (message.reject(requeue=True) if requeue else message.ack())


def _to_aio_pika(message: Outgoing) -> Message:
    return Message(
        message.body,
        content_type="application/json",
        content_encoding="utf-8",
        headers=message.headers,
        delivery_mode=DeliveryMode.PERSISTENT,
        priority=0,
        expiration=None if message.expiration is None else int(message.expiration) / 1000,
    )
