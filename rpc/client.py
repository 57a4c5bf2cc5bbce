"""The RPC client, which sends calls and casts to a topic."""

import asyncio
from collections.abc import Mapping
from typing import Any

from oslo_messaging import MessagingTimeout, RPCVersionCapError

from ..objects.primitives import Json
from .context import Context
from .transport.base import Address, AddressKind, Transport
from .versions import is_compatible
from .wire.envelope import encode, new_id

# Long enough for a queue's owner to reconnect after a broker restart, and short enough that
# casting to a host that is gone does not hold up the sender.
CAST_TIMEOUT = 3.0


class RpcClient:
    """Sends requests to the servers of one topic. ``version_cap`` may be changed at any time."""

    def __init__(
        self,
        transport: Transport,
        *,
        topic: str,
        version_cap: str | None = None,
        timeout: float = 60,
    ) -> None:
        self._transport = transport
        self.topic = topic
        self.version_cap = version_cap
        self.timeout = timeout

    def can_send_version(self, version: str) -> bool:
        return not self.version_cap or is_compatible(self.version_cap, version)

    async def call(
        self,
        context: Context,
        method: str,
        args: Mapping[str, Any],
        *,
        version: str,
        server: str | None = None,
        namespace: str | None = None,
        timeout: float | None = None,
        monitor_timeout: float | None = None,
    ) -> Any:
        """Return the method's result as plain JSON, or raise its failure.

        ``timeout`` bounds the whole call. With ``monitor_timeout`` the server sends heartbeats,
        and a silence of that many seconds ends the call early.
        """
        timeout = self.timeout if timeout is None else timeout
        address = self._address(server)
        request = self._request(context, method, args, version)
        if namespace is not None:
            request["namespace"] = namespace
        if monitor_timeout is not None:
            request |= {"_timeout": monitor_timeout, "_kilonova_timeout": timeout}
        msg_id = request["_msg_id"] = new_id()

        transport = self._transport
        pending = transport.replies.expect(msg_id)
        allowed = min(timeout, monitor_timeout or timeout)
        started = asyncio.get_running_loop().time()
        try:
            async with asyncio.timeout_at(started + allowed) as clock:
                request["_reply_q"] = await transport.reply_queue()
                # A queued call gets no heartbeats, so its caller waits only for the shorter time.
                await transport.send(
                    address, encode(request), queue_timeout=timeout, expires=allowed
                )
                if allowed < timeout:
                    allowed = timeout
                    clock.reschedule(started + timeout)
                    pending.expect_heartbeats(monitor_timeout)
                return await pending.outcome
        except TimeoutError:
            raise MessagingTimeout(
                f"{address.name} did not answer {method} within {allowed:g} s"
            ) from None
        finally:
            transport.replies.forget(msg_id)

    async def cast(
        self,
        context: Context,
        method: str,
        args: Mapping[str, Any],
        *,
        version: str,
        server: str | None = None,
        fanout: bool = False,
        expires: float | None = None,
    ) -> None:
        """Return once the bus has the request. It is discarded if unread after ``expires`` s."""
        address = Address(AddressKind.FANOUT, self.topic) if fanout else self._address(server)
        body = encode(self._request(context, method, args, version))
        allowed = min(self.timeout, expires or self.timeout)
        try:
            async with asyncio.timeout(allowed):
                await self._transport.send(
                    address, body, queue_timeout=CAST_TIMEOUT, expires=expires
                )
        except TimeoutError:
            raise MessagingTimeout(
                f"{method} could not be sent to {address.name} within {allowed:g} s"
            ) from None

    def _address(self, server: str | None) -> Address:
        return Address(AddressKind.TOPIC, f"{self.topic}.{server}" if server else self.topic)

    def _request(
        self, context: Context, method: str, args: Mapping[str, Any], version: str
    ) -> Json:
        if self.version_cap and not self.can_send_version(version):
            raise RPCVersionCapError(version=version, version_cap=self.version_cap)
        request = {"method": method, "args": args, "version": version, "_unique_id": new_id()}
        return request | context.to_wire()
