"""The exchanges and queues behind an address, declared exactly as oslo.messaging declares them."""

import fcntl
import itertools
import os
import re
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ....objects.errors import KilonovaError
from ....settings.sections.rabbit import RabbitSettings
from ...wire.envelope import new_id
from ..base import Address, AddressKind

_PLACEHOLDER_SECONDS = 1800
_TOPIC_OPTIONS = {
    "durable": "amqp_durable_queues or rabbit_quorum_queue",
    "auto_delete": "amqp_auto_delete",
    "x-queue-type": "rabbit_quorum_queue",
    "x-ha-policy": "rabbit_ha_queues",
    "x-expires": "rabbit_transient_queues_ttl",
    "x-max-age": "rabbit_transient_queues_ttl",
    "x-delivery-limit": "rabbit_quorum_delivery_limit",
    "x-max-in-memory-length": "rabbit_quorum_max_memory_length",
    "x-max-in-memory-bytes": "rabbit_quorum_max_memory_bytes",
}
_TRANSIENT_OPTIONS = _TOPIC_OPTIONS | {
    "durable": "rabbit_transient_quorum_queue or rabbit_stream_fanout",
    "x-queue-type": "rabbit_transient_quorum_queue or rabbit_stream_fanout",
}


class DeclareMismatch(KilonovaError):
    """An exchange or queue exists with other properties than the settings ask for."""

    @classmethod
    def from_broker(cls, complaint: str, *, transient: bool) -> "DeclareMismatch":
        found = re.search(r"inequivalent arg '([\w-]+)'", complaint)
        options = _TRANSIENT_OPTIONS if transient else _TOPIC_OPTIONS
        option = options.get(found[1] if found else "", "the queue options")
        return cls(
            f"RabbitMQ refused a declaration ({complaint.removeprefix('PRECONDITION_FAILED - ')})."
            f" Change {option} in [oslo_messaging_rabbit] to match the other users of this bus."
        )

    @classmethod
    def durability_required(cls) -> "DeclareMismatch":
        return cls(
            "This RabbitMQ refuses queues that are not durable. Set rabbit_quorum_queue and"
            " rabbit_transient_quorum_queue to true in [oslo_messaging_rabbit]."
        )


@dataclass(frozen=True, slots=True)
class Exchange:
    """The name and properties with which an exchange is declared."""

    name: str
    type: str
    durable: bool
    auto_delete: bool


@dataclass(frozen=True, slots=True)
class Queue:
    """The name and properties with which a queue is declared, and the exchange it is bound to."""

    name: str
    exchange: Exchange
    durable: bool
    auto_delete: bool
    arguments: dict[str, Any]
    transient: bool

    @property
    def is_stream(self) -> bool:
        return self.arguments.get("x-queue-type") == "stream"


class Topology:
    """Gives the exchange and the queue of each address, as the settings require them."""

    def __init__(self, exchange: str, options: RabbitSettings) -> None:
        self._options = options
        durable = options.amqp_durable_queues or options.rabbit_quorum_queue
        self._topics = Exchange(exchange, "topic", durable, options.amqp_auto_delete)

    def exchange(self, address: Address) -> Exchange:
        options = self._options
        if address.kind is AddressKind.FANOUT:
            durable = options.rabbit_transient_quorum_queue or options.rabbit_stream_fanout
            return Exchange(f"{address.name}_fanout", "fanout", durable, auto_delete=True)
        if address.kind is AddressKind.REPLY:
            # Old servers reply through an exchange named like the queue; newer ones through "".
            return Exchange(address.name, "direct", durable=False, auto_delete=True)
        return self._topics

    def topic_queue(self, address: Address) -> Queue:
        topics = self._topics
        arguments = self._arguments(quorum=self._options.rabbit_quorum_queue)
        return Queue(address.name, topics, topics.durable, topics.auto_delete, arguments, False)

    def transient_queue(self, address: Address, name: str) -> Queue:
        """Return a reply or fanout queue, which expires when it has long been unused."""
        quorum = self._options.rabbit_transient_quorum_queue
        arguments = self._arguments(quorum=quorum)
        if ttl := self._options.rabbit_transient_queues_ttl:
            arguments["x-expires"] = ttl * 1000
        return Queue(name, self.exchange(address), quorum, False, arguments, True)

    def placeholder(self, address: Address) -> Queue:
        """Return an unread queue that keeps a fanout's exchange after its last server has left.

        oslo.messaging declares an exchange once, and fails to publish if it has gone since.
        """
        queue = self.transient_queue(address, f"{address.name}_fanout_left_{new_id()}")
        bounds = {"x-expires": _PLACEHOLDER_SECONDS * 1000, "x-max-length": 1}
        return replace(queue, arguments=queue.arguments | bounds)

    def stream(self, address: Address) -> Queue:
        """Return the one stream from which all servers read a fanout."""
        exchange = self.exchange(address)
        arguments = {"x-queue-type": "stream"}
        if ttl := self._options.rabbit_transient_queues_ttl:
            arguments["x-max-age"] = f"{ttl}s"
        return Queue(exchange.name, exchange, True, False, arguments, True)

    def _arguments(self, *, quorum: bool) -> dict[str, Any]:
        options = self._options
        if not quorum:
            return {"x-ha-policy": "all"} if options.rabbit_ha_queues else {}
        arguments = {
            "x-queue-type": "quorum",
            "x-delivery-limit": options.rabbit_quorum_delivery_limit,
            "x-max-in-memory-length": options.rabbit_quorum_max_memory_length,
            "x-max-in-memory-bytes": options.rabbit_quorum_max_memory_bytes,
        }
        return {name: value for name, value in arguments.items() if value}


class QueueNames:
    """Hands out ``host:process:number``, with the lowest number that no live process holds."""

    def __init__(self, host: str, process: str) -> None:
        self._prefix = f"{host}:{process}"
        self._locks: list[int] = []

    def take(self) -> str:
        # A service manager may give each service a /tmp of its own, but /dev/shm is shared.
        shared = Path("/dev/shm")
        folder = shared if os.access(shared, os.W_OK) else Path(tempfile.gettempdir())
        names = (f"{self._prefix}:{number}" for number in itertools.count(1))
        return next(n for n in names if self._lock(folder / f"kilonova-{quote(n, safe='')}"))

    def release(self) -> None:
        while self._locks:
            os.close(self._locks.pop())

    def _lock(self, path: Path) -> bool:
        try:
            descriptor = os.open(path, os.O_CREAT | os.O_RDONLY | os.O_NOFOLLOW, 0o600)
        except OSError:
            if os.path.lexists(path):  # another user holds this name
                return False
            raise
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return False
        self._locks.append(descriptor)
        return True
