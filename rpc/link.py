"""One connection to RabbitMQ, from when it opens until it is lost."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from aio_pika.abc import AbstractConnection
from aiormq import spec
from aiormq.abc import AbstractChannel
from aiormq.exceptions import (
    ChannelAccessRefused,
    ChannelPreconditionFailed,
    DeliveryError,
    PublishError,
)
from oslo_messaging import MessageDeliveryFailure

from ..objects.errors import KilonovaError
from .layout import DeclareMismatch, Exchange, Queue
from .transport import Unroutable

log = logging.getLogger(__name__)

ACK_DELAY = 0.002
CLOSE_TIMEOUT = 3.0


class Interrupted(Exception):
    """The channel or the connection went away. The step can be taken again."""


@contextmanager
def interruptible() -> Iterator[None]:
    """Turn the many ways in which aiormq reports a dead channel into Interrupted."""
    try:
        yield
    except (KilonovaError, MessageDeliveryFailure):
        raise
    except ChannelAccessRefused as error:
        raise KilonovaError(f"RabbitMQ denies this user: {error}") from None
    except asyncio.CancelledError:
        # aiormq cancels the futures of a closing channel, though nobody cancelled this task.
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise Interrupted("the channel was closed") from None
    except Exception as error:
        raise Interrupted(str(error) or type(error).__name__) from error


class Link:
    """The connection's three channels.

    The broker answers a mistake by closing the channel. So declarations and fanouts, which can
    fail in normal use, stay off the channels that carry the consumers and the calls.
    """

    def __init__(self, connection: AbstractConnection, on_change: Callable[[], None]) -> None:
        assert connection.transport
        self._connection = connection
        self._amqp = connection.transport.connection
        self._on_change = on_change
        self._side_channel: AbstractChannel | None = None
        self._side_lock = asyncio.Lock()
        self._declared: set[str] = set()
        self.loss: str | None = None

    async def open(self, prefetch: int) -> None:
        with interruptible():
            self._outgoing = await self._amqp.channel(on_return_raises=True)
            self.incoming = await self._amqp.channel(publisher_confirms=False, frame_buffer_size=0)
            await self.incoming.basic_qos(prefetch_count=prefetch)
        self.acks = Acks(self.incoming, batched=prefetch >= 32)
        for channel in (self._outgoing, self.incoming):
            channel.closing.add_done_callback(self._closed)

    async def close(self) -> None:
        with suppress(Interrupted, TimeoutError):
            async with asyncio.timeout(CLOSE_TIMEOUT):
                with interruptible():
                    await self._connection.close()

    async def publish(
        self, exchange: Exchange | None, key: str, body: bytes, properties: spec.Basic.Properties
    ) -> None:
        """Publish and wait for the confirm. Many tasks may be waiting at once."""
        with interruptible():
            try:
                if exchange and exchange.auto_delete:
                    await self._publish_to_fleeting(exchange, key, body, properties)
                    return
                if exchange and exchange.name not in self._declared:
                    async with self._side_lock:
                        await self._declare_exchange(exchange)
                await self._outgoing.basic_publish(
                    body,
                    exchange=exchange.name if exchange else "",
                    routing_key=key,
                    properties=properties,
                    mandatory=True,
                    wait=False,
                )
            except PublishError:
                raise Unroutable(f"RabbitMQ has no queue {key}: is its service running?") from None
            except (DeliveryError, ChannelPreconditionFailed, ChannelAccessRefused) as error:
                raise MessageDeliveryFailure(f"RabbitMQ refused the message: {error}") from None

    async def declare(self, queue: Queue) -> None:
        """Declare a queue and its exchange, and bind them."""
        with interruptible():
            async with self._side_lock:
                await self._declare_exchange(queue.exchange)
                channel = await self._side()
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
                await channel.queue_bind(queue.name, queue.exchange.name, routing_key=queue.name)

    async def delete(self, queue: Queue) -> None:
        with interruptible():
            async with self._side_lock:
                await (await self._side()).queue_delete(queue.name)

    async def _publish_to_fleeting(
        self, exchange: Exchange, key: str, body: bytes, properties: spec.Basic.Properties
    ) -> None:
        # The exchange vanishes with its last queue, so it is declared for every message.
        async with self._side_lock:
            await self._declare_exchange(exchange)
            await (await self._side()).basic_publish(
                body,
                exchange=exchange.name,
                routing_key=key,
                properties=properties,
                mandatory=exchange.type != "fanout",
            )

    async def _declare_exchange(self, exchange: Exchange) -> None:
        if exchange.name in self._declared:
            return
        try:
            await (await self._side()).exchange_declare(
                exchange.name,
                exchange_type=exchange.type,
                durable=exchange.durable,
                auto_delete=exchange.auto_delete,
            )
        except ChannelPreconditionFailed as error:
            mismatch = DeclareMismatch.from_broker(str(error), transient=exchange.type != "topic")
            if not exchange.durable or "'durable'" not in str(error):
                raise mismatch from None
            # oslo.messaging does the same, so working clouds have such exchanges.
            await self._declare_exchange(replace(exchange, durable=False))
            if not exchange.auto_delete:
                log.warning("Using the exchange as it is. %s", mismatch)
        if not exchange.auto_delete:
            self._declared.add(exchange.name)

    async def _side(self) -> AbstractChannel:
        if self._side_channel is None or self._side_channel.is_closed:
            self._side_channel = await self._amqp.channel(on_return_raises=True)
        return self._side_channel

    def _closed(self, closing: "asyncio.Future[object]") -> None:
        error = None if closing.cancelled() else closing.exception()
        self.loss = self.loss or str(error or "") or "the connection was closed"
        self._on_change()


class Acks:
    """Acknowledges many deliveries of a channel with one frame."""

    def __init__(self, channel: AbstractChannel, *, batched: bool) -> None:
        self._channel = channel
        self._delay = ACK_DELAY if batched else 0
        self._due: list[int] = []
        self._settled = 0
        self._highest = 0
        self._sender: asyncio.Task[None] | None = None
        self._lock = asyncio.Lock()

    def accept(self, tag: int) -> None:
        self._due.append(tag)
        if self._sender is None:
            self._sender = asyncio.create_task(self._send_soon())

    async def give_back(self, tag: int) -> None:
        async with self._lock:
            await self._channel.basic_reject(tag, requeue=True)
            self._count([tag])

    async def flush(self) -> None:
        async with self._lock:
            tags, self._due = self._due, []
            if not tags:
                return
            self._count(tags)
            # Tags count up from 1. A gap is a message that a full server has yet to take.
            if self._settled == self._highest:
                await self._channel.basic_ack(max(tags), multiple=True, wait=False)
            else:
                for tag in tags:
                    await self._channel.basic_ack(tag, wait=False)

    def _count(self, tags: list[int]) -> None:
        self._settled += len(tags)
        self._highest = max(self._highest, *tags)

    async def _send_soon(self) -> None:
        with suppress(Interrupted), interruptible():
            while self._due:
                await asyncio.sleep(self._delay)
                await self.flush()
        self._sender = None
