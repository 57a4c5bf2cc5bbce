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
    ConnectionInternalError,
    DeliveryError,
    PublishError,
)
from oslo_messaging import MessageDeliveryFailure

from ....objects.errors import KilonovaError
from ..base import Unroutable
from .channels import Inbox, Interrupted, Outbox
from .frames import Outgoing, Socket
from .topology import DeclareMismatch, Exchange, Queue

log = logging.getLogger(__name__)

CLOSE_TIMEOUT = 3.0
DEFAULT_FRAME_MAX = 131_072
_REFUSALS = (ChannelPreconditionFailed, ChannelAccessRefused)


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


class Connection:
    """The connection's three channels.

    The broker answers a mistake by closing the channel. So declarations and fanouts, which can
    fail in normal use, stay off the channels that carry the consumers and the calls.
    """

    def __init__(
        self, connection: AbstractConnection, socket: Socket, on_change: Callable[[], None]
    ) -> None:
        assert connection.transport
        self._connection = connection
        self._amqp = connection.transport.connection
        self._socket = socket
        self._on_change = on_change
        self._side_channel: AbstractChannel | None = None
        self._side_lock = asyncio.Lock()
        self._declared: set[str] = set()
        self.loss: str | None = None

    async def open(self, prefetch: int) -> None:
        with interruptible():
            outgoing = await self._amqp.channel()
            self.incoming = await self._amqp.channel(publisher_confirms=False)
            await self.incoming.basic_qos(prefetch_count=prefetch)
        frame_max = self._amqp.connection_tune.frame_max or DEFAULT_FRAME_MAX
        self._outbox = Outbox(self._socket, outgoing.number, frame_max)
        self.inbox = Inbox(self._socket, self.incoming.number, prefetch)
        for channel in (outgoing, self.incoming):
            channel.closing.add_done_callback(self._closed)

    async def close(self) -> None:
        self._socket.flush()
        with suppress(Interrupted, TimeoutError):
            async with asyncio.timeout(CLOSE_TIMEOUT):
                with interruptible():
                    await self._connection.close()
        self._socket.abort()

    async def publish(self, exchange: Exchange | None, key: str, message: Outgoing) -> None:
        """Publish and wait for the confirm. With no exchange, ``key`` names the queue."""
        if exchange is None:
            return await self._outbox.publish("", key, message)
        if exchange.name not in self._declared:
            with interruptible():
                async with self._side_lock:
                    await self._declare_exchange(exchange)
                    if exchange.auto_delete:
                        return await self._publish_to_fleeting(exchange, key, message)
        return await self._outbox.publish(exchange.name, key, message)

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
                except ConnectionInternalError as error:
                    if "transient_nonexcl_queues" not in str(error):
                        raise
                    raise DeclareMismatch.durability_required() from None
                await channel.queue_bind(queue.name, queue.exchange.name, routing_key=queue.name)

    async def delete(self, queue: Queue) -> None:
        with interruptible():
            async with self._side_lock:
                await (await self._side()).queue_delete(queue.name)

    async def _publish_to_fleeting(self, exchange: Exchange, key: str, message: Outgoing) -> None:
        # The exchange vanishes with its last queue, and publishing to it then closes the channel.
        try:
            await (await self._side()).basic_publish(
                message.body,
                exchange=exchange.name,
                routing_key=key,
                properties=spec.Basic.Properties(
                    content_type="application/json",
                    content_encoding="utf-8",
                    headers=message.headers,
                    delivery_mode=2,
                    priority=0,
                    expiration=message.expiration,
                ),
                mandatory=exchange.type != "fanout",
            )
        except PublishError:
            raise Unroutable.for_queue(key) from None
        except (DeliveryError, *_REFUSALS) as error:
            raise MessageDeliveryFailure(f"RabbitMQ refused the message: {error}") from None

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
        self.inbox.close()
        if isinstance(error, _REFUSALS):
            # Sending the same message again would only lose the next connection too.
            self._outbox.close(lambda: MessageDeliveryFailure(f"RabbitMQ refused: {error}"))
        else:
            self._outbox.close(lambda: Interrupted(self.loss))
        self._on_change()
