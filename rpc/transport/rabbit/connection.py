"""One connection to RabbitMQ, from when it opens until it is lost."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from aio_pika.abc import AbstractConnection
from aiormq import spec
from aiormq.abc import AbstractChannel
from aiormq.exceptions import (
    ChannelNotFoundEntity,
    ChannelPreconditionFailed,
    ConnectionInternalError,
    DeliveryError,
    PublishError,
)
from oslo_messaging import MessageDeliveryFailure

from ..base import Unroutable
from .message_path import REFUSALS, Interrupted, MessagePath, Nacked, Outgoing, interruptible
from .topology import DeclareMismatch, Exchange, Queue

log = logging.getLogger(__name__)

CLOSE_TIMEOUT = 3.0


class Connection:
    """A connection with three channels: the two of its message path, and a side channel.

    The broker answers a mistake by closing the channel. So declarations and fanouts, which can
    fail in normal use, go on the side channel, away from the consumers and the calls.
    """

    def __init__(
        self, connection: AbstractConnection, messages: MessagePath, on_change: Callable[[], None]
    ) -> None:
        assert connection.transport
        self._connection = connection
        self._amqp = connection.transport.connection
        self.messages = messages
        self._on_change = on_change
        self._side_channel: AbstractChannel | None = None
        self._side_lock = asyncio.Lock()
        self._declared: set[str] = set()
        self._opened = False
        self.loss: str | None = None  # why the connection was lost, once it is

    async def open(self, prefetch: int) -> None:
        """Open the channels of the message path, and watch for their loss."""
        with interruptible():
            await self.messages.open(prefetch)
        for channel in (self.messages.outgoing, self.messages.incoming):
            channel.closing.add_done_callback(self._closed)
        self._opened = True

    async def close(self) -> None:
        with suppress(Interrupted, TimeoutError):
            async with asyncio.timeout(CLOSE_TIMEOUT):
                with interruptible():
                    if self._opened:
                        await self.messages.flush()
                    await self._connection.close()
        self.messages.abort()

    async def publish(self, exchange: Exchange | None, key: str, message: Outgoing) -> None:
        """Publish and wait for the confirm. With no exchange, ``key`` names the queue."""
        if exchange and exchange.name not in self._declared:
            with interruptible():
                async with self._side_lock:
                    await self._declare_exchange(exchange)
                    if exchange.auto_delete:
                        # It vanishes with its last queue, and publishing then closes the channel.
                        return await self._publish_on_side_channel(exchange, key, message)
        try:
            await self.messages.publish(exchange.name if exchange else "", key, message)
        except Nacked:
            # A channel that first meets a quorum queue just as its leader dies keeps asking that
            # node, and refuses every message for the queue until the node is back.
            with interruptible():
                async with self._side_lock:
                    await self._publish_on_side_channel(exchange, key, message)

    async def declare(self, queue: Queue) -> None:
        """Declare a queue and its exchange, and bind them."""
        with interruptible():
            async with self._side_lock:
                await self._declare_exchange(queue.exchange)
                channel = await self._open_side_channel()
                try:
                    await channel.queue_declare(
                        queue.name,
                        durable=queue.durable,
                        auto_delete=queue.auto_delete,
                        arguments=queue.arguments,
                    )
                except ChannelPreconditionFailed as error:
                    raise DeclareMismatch.from_broker(
                        str(error), transient=queue.transient
                    ) from None
                except ConnectionInternalError as error:
                    if "transient_nonexcl_queues" not in str(error):
                        raise
                    raise DeclareMismatch.durability_required() from None
                await channel.queue_bind(queue.name, queue.exchange.name, routing_key=queue.name)

    async def count_consumers(self, name: str) -> int:
        with interruptible():
            async with self._side_lock:
                channel = await self._open_side_channel()
                try:
                    return (await channel.queue_declare(name, passive=True)).consumer_count or 0
                except ChannelNotFoundEntity:
                    return 0

    async def delete(self, queue: Queue) -> None:
        with interruptible():
            async with self._side_lock:
                await (await self._open_side_channel()).queue_delete(queue.name)

    async def _publish_on_side_channel(
        self, exchange: Exchange | None, key: str, message: Outgoing
    ) -> None:
        channel = await self._open_side_channel()
        try:
            await channel.basic_publish(
                message.body,
                exchange=exchange.name if exchange else "",
                routing_key=key,
                properties=spec.Basic.Properties(
                    content_type="application/json",
                    content_encoding="utf-8",
                    headers=message.headers,
                    delivery_mode=2,
                    priority=0,
                    expiration=message.expiration,
                ),
                mandatory=exchange is None or exchange.type != "fanout",
            )
        except PublishError:
            raise Unroutable.for_queue(key) from None
        except (DeliveryError, *REFUSALS) as error:
            self._side_channel = None  # it may go on refusing, where a new one would not
            await channel.close()
            raise MessageDeliveryFailure(f"RabbitMQ refused the message: {error}") from None

    async def _declare_exchange(self, exchange: Exchange) -> None:
        if exchange.name in self._declared:
            return
        try:
            await (await self._open_side_channel()).exchange_declare(
                exchange.name,
                exchange_type=exchange.type,
                durable=exchange.durable,
                auto_delete=exchange.auto_delete,
            )
        except ChannelPreconditionFailed as error:
            mismatch = DeclareMismatch.from_broker(str(error), transient=exchange.type != "topic")
            if not exchange.durable or "'durable'" not in str(error):
                raise mismatch from None
            # oslo.messaging also falls back to an exchange that is not durable, so working clouds
            # have such exchanges.
            await self._declare_exchange(replace(exchange, durable=False))
            if not exchange.auto_delete:
                log.warning("Using the exchange as it is. %s", mismatch)
        if not exchange.auto_delete:
            self._declared.add(exchange.name)

    async def _open_side_channel(self) -> AbstractChannel:
        if self._side_channel is None or self._side_channel.is_closed:
            self._side_channel = await self._amqp.channel(on_return_raises=True)
        return self._side_channel

    def _closed(self, closing: "asyncio.Future[object]") -> None:
        error = None if closing.cancelled() else closing.exception()
        self.loss = self.loss or str(error or "") or "the connection was closed"
        if isinstance(error, REFUSALS):
            # Sending the same message again would only lose the next connection too.
            self.messages.close(lambda: MessageDeliveryFailure(f"RabbitMQ refused: {error}"))
        else:
            self.messages.close(lambda: Interrupted(self.loss))
        self._on_change()
