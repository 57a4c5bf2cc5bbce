"""Getting a copy of each message on a topic, without touching the queue that its servers read."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable

from aio_pika.abc import AbstractConnection, AbstractIncomingMessage
from aiormq.exceptions import AMQPError, ChannelInvalidStateError, ChannelNotFoundEntity

from ....objects.errors import InvalidRequest, KilonovaError
from ....settings import Settings
from ...wire.envelope import new_id
from .brokers import Brokers
from .compression import decompress

log = logging.getLogger(__name__)

# The queue is exclusive, so it goes with its connection. These bound it while its reader is stuck.
BOUNDS: dict[str, str | int] = {
    "x-queue-type": "classic",
    "x-max-length": 10_000,
    "x-max-length-bytes": 64 * 2**20,
    "x-overflow": "drop-head",  # reject-publish would fail the sender's own call
    "x-message-ttl": 60_000,
    "x-expires": 60_000,
}
_PREFETCH = 256
_RETRY_SECONDS = 1


class Tap:
    """A private queue that is bound to a topic. It never publishes anything."""

    def __init__(self, settings: Settings, topic: str) -> None:
        plain = {"kilonova_message_path": "aio-pika"}
        options = settings.oslo_messaging_rabbit.model_copy(update=plain)
        self._brokers = Brokers(settings.model_copy(update={"oslo_messaging_rabbit": options}))
        self._exchange, self._topic = settings.default.control_exchange, topic
        self._connection: AbstractConnection | None = None

    @property
    def is_connected(self) -> bool:
        return self._connection is not None

    async def check(self) -> None:
        """Raise unless a server reads the topic on this bus, and the queue can be bound."""
        connection, _ = await self._brokers.connect(keep_trying=False)
        try:
            channel = await connection.channel()
            servers = await channel.declare_queue(self._topic, passive=True)
            if not servers.declaration_result.consumer_count:
                raise self._wrong_bus(f"nothing reads the queue {self._topic!r}")
            await self._bind(connection, lambda body: None)
        except ChannelNotFoundEntity as error:
            raise self._wrong_bus(_words(error)) from None
        except AMQPError as error:
            raise KilonovaError(f"RabbitMQ refused the shadow's queue: {_words(error)}.") from None
        finally:
            await connection.close()

    @contextlib.asynccontextmanager
    async def reading(self, receive: Callable[[bytes], None]) -> AsyncIterator[None]:
        """Hand over each message's body inside the block, and connect again after an outage."""
        bound = asyncio.Event()
        task = asyncio.create_task(self._stay_bound(receive, bound))
        try:
            await bound.wait()
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])

    async def _stay_bound(self, receive: Callable[[bytes], None], bound: asyncio.Event) -> None:
        while True:
            connection, _ = await self._brokers.connect()
            try:
                ended = await self._bind(connection, receive)
                self._connection = connection
                bound.set()
                await ended.wait()
                self._brokers.report_loss("the shadow's queue has gone, so calls are missed")
            except (AMQPError, ChannelInvalidStateError, OSError) as error:
                self._brokers.report_loss(_words(error))
            finally:
                self._connection = None
                await connection.close()
            await asyncio.sleep(_RETRY_SECONDS)

    async def _bind(
        self, connection: AbstractConnection, receive: Callable[[bytes], None]
    ) -> asyncio.Event:
        """Start reading a new queue. Return an event that is set when that ends."""

        async def on_message(message: AbstractIncomingMessage) -> None:
            try:
                method = message.headers.get("compression")
                receive(decompress(message.body, method) if method else message.body)
            except (InvalidRequest, ValueError) as error:
                log.warning("Skipped a message on %s: %s", self._topic, error)
            with contextlib.suppress(AMQPError, ChannelInvalidStateError):
                await message.ack()

        channel, ended = await connection.channel(), asyncio.Event()
        underlay = await channel.get_underlay_channel()
        underlay.closing.add_done_callback(lambda _: ended.set())
        underlay.on_consumer_cancel_callbacks.add(lambda _: ended.set())
        await channel.set_qos(_PREFETCH)
        name = f"kilonova-shadow.{new_id()}"
        queue = await channel.declare_queue(name, exclusive=True, arguments={**BOUNDS})
        await queue.bind(self._exchange, self._topic)
        await queue.consume(on_message)
        return ended

    def _wrong_bus(self, cause: str) -> KilonovaError:
        return KilonovaError(
            f"No nova-scheduler is on this bus: {cause}. [DEFAULT] transport_url and "
            "control_exchange must be those of a nova-scheduler that is running."
        )


def _words(error: Exception) -> str:
    return str(error.args[-1] if error.args else type(error).__name__)
