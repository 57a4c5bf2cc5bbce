"""The RabbitMQ transport: one connection, replaced whenever it is lost."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Self, TypeVar

from aiormq import spec
from oslo_messaging import MessageDeliveryFailure

from ....objects.errors import KilonovaError
from ....settings import Settings
from ..base import Address, AddressKind, Offer, Subscription, Transport
from .brokers import Brokers
from .compression import HEADERS, compress
from .connection import Connection
from .consumer import QueueConsumer
from .message_path import Interrupted, Outgoing
from .topology import Queue, QueueNames, Topology

T = TypeVar("T")

log = logging.getLogger(__name__)

DEFAULT_PREFETCH = 256
RETRY_PAUSE = 0.1
REDECLARE_INTERVAL = 1.0
MAX_EXPIRATION_MS = 2**32 - 1


class RabbitTransport(Transport):
    """A bus on RabbitMQ. It reconnects, and declares its queues again, after any outage."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._brokers = Brokers(settings)
        self._options = options = self._brokers.options
        self._topology = Topology(settings.default.control_exchange, options)
        self._names = QueueNames(options.hostname, options.processname)
        self._consumers: dict[str, QueueConsumer] = {}
        self._notification_queues: set[str] = set()
        self._connection: Connection | None = None
        self._usable_or_closed = asyncio.Event()
        self._changed = asyncio.Event()

    async def __aenter__(self) -> Self:
        self._reconnector = asyncio.create_task(self._stay_connected(await self._connect()))
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._reconnector.cancel()
        await asyncio.wait([self._reconnector])
        connection, self._connection = self._connection, None
        self._usable_or_closed.set()
        await super().__aexit__(*exc_info)
        if connection:
            await connection.close()
        self._names.release()

    def private_name(self) -> str:
        return self._names.take() if self._options.use_queue_manager else super().private_name()

    async def consume(
        self, address: Address, offer: Offer, *, transient: bool = False
    ) -> Subscription:
        queue = self._queue(address, transient)
        Address(address.kind, queue.name).check()
        disposable = address.kind is AddressKind.FANOUT and not queue.is_stream
        placeholder = self._topology.placeholder(address) if disposable else None
        consumer = QueueConsumer(
            queue, offer, lambda tag: self._consumers.pop(tag, None), placeholder
        )
        await self._retry(consumer.attach)
        self._consumers[consumer.tag] = consumer
        if consumer.connection is not self._connection:
            self._changed.set()
        return consumer

    async def publish(self, address: Address, body: bytes, expires: float | None = None) -> None:
        exchange = None if address.kind is AddressKind.REPLY else self._topology.exchange(address)
        key = "" if address.kind is AddressKind.FANOUT else address.name
        if method := self._options.kombu_compression:
            body = compress(body, method)
        headers = {"compression": HEADERS[method]} if method else {}
        message = Outgoing(body, headers, None if expires is None else _milliseconds(expires))

        async def publish_on(connection: Connection) -> None:
            if address.kind is AddressKind.NOTIFICATION and key not in self._notification_queues:
                await connection.declare(self._topology.topic_queue(address))
                self._notification_queues.add(key)
            await connection.publish(exchange, key, message)

        await self._retry(publish_on)

    async def count_consumers(self, queue: str) -> int:
        return await self._retry(lambda connection: connection.count_consumers(queue))

    def _queue(self, address: Address, transient: bool) -> Queue:
        topology = self._topology
        if address.kind is AddressKind.FANOUT:
            if self._options.rabbit_stream_fanout:
                return topology.stream(address)
            return topology.transient_queue(address, f"{address.name}_fanout_{self.private_name()}")
        if transient or address.kind is AddressKind.REPLY:
            return topology.transient_queue(address, address.name)
        return topology.topic_queue(address)

    async def _retry(self, step: Callable[[Connection], Awaitable[T]]) -> T:
        """Run a step, and run it again on the next connection if this one is lost."""
        while True:
            while self._connection is None:
                if self._usable_or_closed.is_set():
                    raise MessageDeliveryFailure("the transport is closed")
                await self._usable_or_closed.wait()
            try:
                return await step(self._connection)
            except Interrupted as error:
                log.debug("Trying again: %s", error)
                await asyncio.sleep(RETRY_PAUSE)

    async def _connect(self) -> Connection:
        while True:
            connection = Connection(*await self._brokers.connect(), self._changed.set)
            try:
                await connection.open(self._options.rabbit_qos_prefetch_count or DEFAULT_PREFETCH)
            except BaseException as error:
                await connection.close()
                if not isinstance(error, Interrupted):
                    raise
                await asyncio.sleep(RETRY_PAUSE)
                continue
            connection.messages.incoming.on_consumer_cancel_callbacks.add(self._queue_was_deleted)
            self._notification_queues.clear()
            self._connection = connection
            self._usable_or_closed.set()
            return connection

    async def _stay_connected(self, connection: Connection) -> None:
        while True:
            await self._keep_consumers_on(connection)
            self._connection = None
            self._usable_or_closed.clear()
            self._brokers.report_loss(str(connection.loss))
            await connection.close()
            await asyncio.sleep(RETRY_PAUSE)
            connection = await self._connect()

    async def _keep_consumers_on(self, connection: Connection) -> None:
        """Attach every consumer that is not reading, until the connection is lost."""
        reported: set[str] = set()
        while connection.loss is None:
            self._changed.clear()
            retry = None
            # Transient queues first: servers may be holding replies for one of them.
            for consumer in sorted(self._consumers.values(), key=lambda c: not c.queue.transient):
                if consumer.connection is connection or connection.loss is not None:
                    continue
                try:
                    await consumer.attach(connection)
                except Interrupted:
                    retry = REDECLARE_INTERVAL
                except KilonovaError as error:
                    retry = REDECLARE_INTERVAL
                    if str(error) not in reported:
                        reported.add(str(error))
                        log.error("Cannot read %s. %s", consumer.queue.name, error)
            with suppress(TimeoutError):
                async with asyncio.timeout(retry):
                    await self._changed.wait()

    def _queue_was_deleted(self, frame: spec.Basic.Cancel) -> None:
        if consumer := self._consumers.get(frame.consumer_tag or ""):
            consumer.connection = None
            self._changed.set()


def _milliseconds(seconds: float) -> str:
    return str(int(min(max(seconds, 0) * 1000, MAX_EXPIRATION_MS)))
