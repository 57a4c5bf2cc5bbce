"""The RabbitMQ transport: one connection, replaced whenever it is lost."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Self

from aiormq import spec
from oslo_messaging import MessageDeliveryFailure

from ....objects.errors import KilonovaError
from ....settings import Settings
from ..base import Address, AddressKind, Offer, Subscription, Transport
from .brokers import Brokers
from .channels import Interrupted
from .compression import HEADERS, compress
from .connection import Connection
from .consumer import QueueConsumer
from .frames import Outgoing
from .topology import Queue, QueueNames, Topology

log = logging.getLogger(__name__)

DEFAULT_PREFETCH = 256
RETRY_PAUSE = 0.1
REDECLARE_INTERVAL = 1.0
MAX_EXPIRATION_MS = 2**32 - 1


class RabbitTransport(Transport):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._brokers = Brokers(settings)
        self._options = options = self._brokers.options
        self._layout = Topology(settings.default.control_exchange, options)
        self._names = QueueNames(options.hostname, options.processname)
        self._consumers: dict[str, QueueConsumer] = {}
        self._notification_queues: set[str] = set()
        self._link: Connection | None = None
        self._settled = asyncio.Event()  # connected, or closed for good
        self._changed = asyncio.Event()

    async def __aenter__(self) -> Self:
        self._keeper = asyncio.create_task(self._stay_connected(await self._connect()))
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._keeper.cancel()
        await asyncio.wait([self._keeper])
        link, self._link = self._link, None
        self._settled.set()
        await super().__aexit__(*exc_info)
        if link:
            link.inbox.flush()
            await link.close()
        self._names.release()

    def private_name(self) -> str:
        return self._names.take() if self._options.use_queue_manager else super().private_name()

    async def consume(
        self, address: Address, offer: Offer, *, transient: bool = False
    ) -> Subscription:
        queue = self._queue(address, transient)
        Address(address.kind, queue.name).check()
        disposable = address.kind is AddressKind.FANOUT and not queue.is_stream
        stand_in = self._layout.stand_in(address) if disposable else None
        consumer = QueueConsumer(queue, offer, lambda tag: self._consumers.pop(tag, None), stand_in)
        await self._persist(consumer.attach)
        self._consumers[consumer.tag] = consumer
        if consumer.link is not self._link:
            self._changed.set()
        return consumer

    async def publish(self, address: Address, body: bytes, expires: float | None = None) -> None:
        exchange = None if address.kind is AddressKind.REPLY else self._layout.exchange(address)
        key = "" if address.kind is AddressKind.FANOUT else address.name
        if method := self._options.kombu_compression:
            body = compress(body, method)
        headers = {"compression": HEADERS[method]} if method else {}
        message = Outgoing(body, headers, None if expires is None else _milliseconds(expires))

        async def publish_on(link: Connection) -> None:
            if address.kind is AddressKind.NOTIFICATION and key not in self._notification_queues:
                await link.declare(self._layout.topic_queue(address))
                self._notification_queues.add(key)
            await link.publish(exchange, key, message)

        await self._persist(publish_on)

    def _queue(self, address: Address, transient: bool) -> Queue:
        layout = self._layout
        if address.kind is AddressKind.FANOUT:
            if self._options.rabbit_stream_fanout:
                return layout.stream(address)
            return layout.transient_queue(address, f"{address.name}_fanout_{self.private_name()}")
        if transient or address.kind is AddressKind.REPLY:
            return layout.transient_queue(address, address.name)
        return layout.topic_queue(address)

    async def _persist(self, step: Callable[[Connection], Awaitable[None]]) -> None:
        """Take a step, on one connection after another, until it gets through."""
        while True:
            while self._link is None:
                if self._settled.is_set():
                    raise MessageDeliveryFailure("the transport is closed")
                await self._settled.wait()
            try:
                return await step(self._link)
            except Interrupted as error:
                log.debug("Trying again: %s", error)
                await asyncio.sleep(RETRY_PAUSE)

    async def _connect(self) -> Connection:
        while True:
            link = Connection(*await self._brokers.connect(), self._changed.set)
            try:
                await link.open(self._options.rabbit_qos_prefetch_count or DEFAULT_PREFETCH)
            except BaseException as error:
                await link.close()
                if not isinstance(error, Interrupted):
                    raise
                await asyncio.sleep(RETRY_PAUSE)
                continue
            link.incoming.on_consumer_cancel_callbacks.add(self._queue_was_deleted)
            self._notification_queues.clear()
            self._link = link
            self._settled.set()
            return link

    async def _stay_connected(self, link: Connection) -> None:
        while True:
            await self._keep_consumers_on(link)
            self._link = None
            self._settled.clear()
            self._brokers.report_loss(str(link.loss))
            await link.close()
            await asyncio.sleep(RETRY_PAUSE)
            link = await self._connect()

    async def _keep_consumers_on(self, link: Connection) -> None:
        reported: set[str] = set()
        while link.loss is None:
            self._changed.clear()
            retry = None
            # Transient queues first: servers may be holding replies for one of them.
            for consumer in sorted(self._consumers.values(), key=lambda c: not c.queue.transient):
                if consumer.link is link or link.loss is not None:
                    continue
                try:
                    await consumer.attach(link)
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
            consumer.link = None
            self._changed.set()


def _milliseconds(seconds: float) -> str:
    return str(int(min(max(seconds, 0) * 1000, MAX_EXPIRATION_MS)))
