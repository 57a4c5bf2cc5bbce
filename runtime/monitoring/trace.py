"""With ``debug``, a line in the log for each request that arrives on the bus."""

import logging
from typing import Self

from ...objects.errors import InvalidRequest
from ...rpc import Context, Transport, current_request_id, open_transport
from ...rpc.transport.base import Address, AddressKind, Delivery, Offer, Subscription
from ...rpc.wire.envelope import decode
from ...settings import Settings

LOG = logging.getLogger(__name__)


def open_bus(settings: Settings) -> Transport:
    """Return the configured transport, which logs each request if ``debug`` is set."""
    transport = open_transport(settings)
    return _TracedTransport(transport) if settings.default.debug else transport


class _TracedTransport(Transport):
    def __init__(self, bus: Transport) -> None:
        super().__init__()
        self._bus = bus

    async def __aenter__(self) -> Self:
        await self._bus.__aenter__()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await super().__aexit__(*exc_info)
        await self._bus.__aexit__(*exc_info)

    async def count_consumers(self, queue: str) -> int:
        return await self._bus.count_consumers(queue)

    def private_name(self) -> str:
        return self._bus.private_name()

    async def publish(self, address: Address, body: bytes, expires: float | None = None) -> None:
        await self._bus.publish(address, body, expires)

    async def consume(
        self, address: Address, offer: Offer, *, transient: bool = False
    ) -> Subscription:
        def traced(body: bytes, delivery: Delivery) -> bool:
            if (accepted := offer(body, delivery)) and address.kind is not AddressKind.REPLY:
                _log(address, body)
            return accepted

        return await self._bus.consume(address, traced, transient=transient)


def _log(address: Address, body: bytes) -> None:
    """Log a request's method and id. The rest stays out, as it may hold a token."""
    try:
        request = decode(body)
    except InvalidRequest:
        return  # its server says what is wrong with it
    before = current_request_id.set(Context.from_wire(request).request_id)
    LOG.debug("Received %.80r on %s.", request.get("method"), address.name)
    current_request_id.reset(before)
