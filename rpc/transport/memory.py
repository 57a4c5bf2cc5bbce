"""The in-process bus: RabbitMQ's queue semantics, on the event loop's clock."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable

from oslo_messaging import MessageDeliveryFailure

from .base import Address, AddressKind, Delivery, Offer, Subscription, Transport

MAX_BACKLOG = 100_000


class MemoryTransport(Transport):
    """A bus for services that share one process.

    Every message passes through ``route``, which a test can override to drop, repeat or delay it.
    """

    def __init__(self) -> None:
        super().__init__()
        self._queues: defaultdict[str, _Queue] = defaultdict(_Queue)
        self._fanouts: defaultdict[str, list[_Queue]] = defaultdict(list)

    async def consume(
        self, address: Address, offer: Offer, *, transient: bool = False
    ) -> Subscription:
        if address.kind is AddressKind.FANOUT:
            queue = _Queue()
            listeners = self._fanouts[address.name]
            listeners.append(queue)
            subscription = _Subscription(queue, lambda: listeners.remove(queue))
        else:
            queue = self._queues[address.name]
            subscription = _Subscription(queue, lambda: queue.consumers.remove(offer))
        queue.consumers.append(offer)
        queue.wake()
        return subscription

    async def publish(self, address: Address, body: bytes, expires: float | None = None) -> None:
        self.route(address, body, expires)

    def route(self, address: Address, body: bytes, expires: float | None) -> None:
        """Put a message in the queues that its address names."""
        if address.kind is AddressKind.FANOUT:
            queues = self._fanouts[address.name]
        else:
            queues = [self._queues[address.name]]
        for queue in queues:
            if not queue.put(body, expires):
                raise MessageDeliveryFailure(
                    f"{MAX_BACKLOG:,} messages are already waiting in {address.name}"
                )


class _Queue:
    __slots__ = ("_awake", "_messages", "consumers")

    def __init__(self) -> None:
        self.consumers: list[Offer] = []
        self._messages: deque[tuple[bytes, Delivery]] = deque()
        self._awake = False

    def put(self, body: bytes, expires: float | None) -> bool:
        if len(self._messages) >= MAX_BACKLOG:
            return False
        now = asyncio.get_running_loop().time()
        self._messages.append((body, Delivery(now, lambda: expires)))
        self.wake()
        return True

    def wake(self) -> None:
        if self._messages and not self._awake:
            self._awake = True
            asyncio.get_running_loop().call_soon(self._deliver)

    def _deliver(self) -> None:
        self._awake = False
        now = asyncio.get_running_loop().time()
        while self._messages:
            body, delivery = self._messages[0]
            expires = delivery.read_expiration()
            is_live = expires is None or delivery.arrived + expires >= now
            if is_live and not self._offer_in_turn(body, delivery):
                return
            self._messages.popleft()

    def _offer_in_turn(self, body: bytes, delivery: Delivery) -> bool:
        for _ in range(len(self.consumers)):
            offer = self.consumers.pop(0)
            self.consumers.append(offer)
            if offer(body, delivery):
                return True
        return False


class _Subscription(Subscription):
    def __init__(self, queue: _Queue, detach: Callable[[], None]) -> None:
        self._queue = queue
        self._detach = detach

    def resume(self) -> None:
        self._queue.wake()

    async def cancel(self) -> None:
        self._detach()
