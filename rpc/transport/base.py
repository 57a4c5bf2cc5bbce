"""The interface of a message bus, as servers and clients use it."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple, Self

from oslo_messaging import MessageDeliveryFailure

from ...objects.errors import InvalidRequest
from ..wire.envelope import new_id
from .pending_calls import PendingCalls

MAX_NAME_BYTES = 255
RESEND_INTERVAL = 0.25


class Delivery(NamedTuple):
    """What the bus knows of a message's age."""

    arrived: float  # when it reached this process, on the event loop's clock
    read_expiration: Callable[[], float | None]  # the seconds for which it could have been queued


Offer = Callable[[bytes, Delivery], bool]
"""Hands a message to a consumer. False means "full": the message stays on the bus."""


class AddressKind(Enum):
    """How the messages sent to an address are queued."""

    TOPIC = auto()  # one queue, whose consumers compete
    FANOUT = auto()  # a copy for each consumer that is listening now
    REPLY = auto()  # one process's own queue
    NOTIFICATION = auto()  # a topic queue that its sender declares


class Address(NamedTuple):
    """Where a message is sent: a kind of queue, and a name."""

    kind: AddressKind
    name: str

    def check(self) -> None:
        """Raise InvalidRequest if AMQP cannot carry the name."""
        if not self.name.isprintable() or len(self.name.encode()) > MAX_NAME_BYTES:
            raise InvalidRequest(
                f"the queue name {self.name[:60]!r} must be printable,"
                f" and at most {MAX_NAME_BYTES} bytes long"
            )


class Unroutable(MessageDeliveryFailure):  # type: ignore[misc]
    """The bus has no queue at the address."""

    @classmethod
    def for_queue(cls, name: str) -> Self:
        return cls(f"the bus has no queue {name}: is its service running?")


class Subscription(ABC):
    """One consumer's subscription to one queue."""

    @abstractmethod
    def resume(self) -> None:
        """Offer messages again, after the consumer refused one."""

    @abstractmethod
    async def cancel(self) -> None:
        """Stop offering. Messages that were not accepted go back to the queue."""


class Transport(ABC):
    """A bus that carries serialised messages. Use it as an async context manager."""

    def __init__(self) -> None:
        self.replies = PendingCalls()
        self._reply_queue: str | None = None
        self._reply_queue_lock = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self.replies.abandon()

    @abstractmethod
    async def consume(
        self, address: Address, offer: Offer, *, transient: bool = False
    ) -> Subscription:
        """Declare a queue and read it. A transient one is removed when it has long been unused."""

    @abstractmethod
    async def publish(self, address: Address, body: bytes, expires: float | None = None) -> None:
        """Return when the bus has the message, however long that takes, or raise Unroutable."""

    async def count_consumers(self, queue: str) -> int:
        """Return how many read a broker's queue, without declaring it. With no broker, none do."""
        return 0

    def private_name(self) -> str:
        """Return a suffix for the name of a queue that only this process reads."""
        return new_id()

    async def send(
        self, address: Address, body: bytes, *, queue_timeout: float, expires: float | None = None
    ) -> None:
        """Publish, giving a missing queue ``queue_timeout`` seconds to appear.

        After a broker restart, a sender may be back before the queue's owner is.
        """
        address.check()
        while True:
            try:
                return await self.publish(address, body, expires)
            except Unroutable:
                if queue_timeout <= 0:
                    raise
            await asyncio.sleep(RESEND_INTERVAL)
            queue_timeout -= RESEND_INTERVAL
            if expires is not None:
                expires = max(expires - RESEND_INTERVAL, 0)

    async def reply_queue(self) -> str:
        """Return the name of the queue that feeds ``replies``, declaring it on first use."""
        if self._reply_queue is None:
            async with self._reply_queue_lock:
                if self._reply_queue is None:
                    name = f"reply_{self.private_name()}"
                    await self.consume(Address(AddressKind.REPLY, name), self.replies.offer)
                    self._reply_queue = name
        return self._reply_queue
