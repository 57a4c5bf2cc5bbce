"""The interface through which a connection publishes, receives and acknowledges messages.

``plain_path`` implements it with aio-pika, and ``frame_path`` at the socket.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from aiormq.abc import AbstractChannel
from aiormq.exceptions import ChannelAccessRefused, ChannelPreconditionFailed
from oslo_messaging import MessageDeliveryFailure

from ....objects.errors import KilonovaError

# RabbitMQ closes a channel with one of these when it will never accept what was sent.
REFUSALS = (ChannelPreconditionFailed, ChannelAccessRefused)

Receive = Callable[[int, bytes, Callable[[], Mapping[str, Any]], Callable[[], float | None]], None]
"""Takes a message's delivery tag, its body, and functions that parse its headers and expiration."""


class Outgoing(NamedTuple):
    """A message to publish. ``expiration`` is in milliseconds, written as AMQP carries it."""

    body: bytes
    headers: dict[str, Any]
    expiration: str | None


class Interrupted(Exception):
    """The channel or the connection was lost, so the step can be tried again."""


class Nacked(Exception):
    """The broker answered a message with a negative confirm."""


class MessagePath(ABC):
    """The two channels of one connection that carry messages: one publishes, and one receives."""

    outgoing: AbstractChannel
    incoming: AbstractChannel

    @abstractmethod
    async def open(self, prefetch: int) -> None:
        """Open both channels, once the connection is made."""

    @abstractmethod
    async def publish(self, exchange: str, key: str, message: Outgoing) -> None:
        """Await the confirm, or raise Unroutable, Nacked, MessageDeliveryFailure or Interrupted."""

    @abstractmethod
    async def consume(
        self, queue: str, consumer_tag: str, arguments: dict[str, Any] | None, receive: Receive
    ) -> None:
        """Pass each message of a queue to ``receive``, which must acknowledge or requeue it."""

    @abstractmethod
    async def cancel(self, consumer_tag: str) -> None:
        """Stop a consumer. A message that still arrives for it is requeued."""

    @abstractmethod
    def acknowledge(self, delivery_tag: int) -> None:
        """Have the broker delete a message. The acknowledgement is sent soon, not at once."""

    @abstractmethod
    def requeue(self, delivery_tag: int) -> None:
        """Have the broker deliver a message again."""

    @abstractmethod
    async def flush(self) -> None:
        """Send the acknowledgements that are still waiting."""

    @abstractmethod
    def close(self, error: Callable[[], Exception]) -> None:
        """Stop using the channels, and fail each unconfirmed publish with ``error()``."""

    @abstractmethod
    def abort(self) -> None:
        """Release what is left after the connection was closed, or failed to close in time."""


@contextmanager
def interruptible() -> Iterator[None]:
    """Turn the many ways in which aiormq reports a dead channel into Interrupted."""
    try:
        yield
    except (KilonovaError, MessageDeliveryFailure, Nacked):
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
