"""Receiving the agents' heartbeats, and storing them in batches."""

import asyncio
import contextlib
from contextlib import AbstractAsyncContextManager

from oslo_messaging import Target

from ...rpc import RPC_FAILURES, Context, rpc_method
from ...rpc.hosts import HostsAPI
from ...rpc.periodic import every
from ...store.liveness import Liveness
from .arguments import Uuid


class HeartbeatsEndpoint:
    """Collects heartbeats in memory, and stores them once in each interval."""

    target = Target(version="1.0")

    def __init__(self, liveness: Liveness, conductor: HostsAPI) -> None:
        self._liveness = liveness
        self._conductor = conductor
        self._heard: set[str] = set()
        self._echoed = False
        self._writing = asyncio.Lock()

    def running(self) -> AbstractAsyncContextManager[None]:
        """Return a context in which heartbeats are stored periodically."""
        return every(self._liveness.interval, "Recording heartbeats", self._flush_and_echo)

    @rpc_method
    async def heartbeat(self, context: Context, host_uuid: Uuid | None) -> None:
        """Note a host's heartbeat. One without a host is a conductor's test of the queue."""
        if host_uuid is None:
            self._echoed = True
        else:
            self._heard.add(host_uuid)

    async def record_now(self, host_uuid: str) -> None:
        """Return once a heartbeat of this host is stored. Callers that overlap share a write."""
        self._heard.add(host_uuid)
        async with self._writing:
            if host_uuid in self._heard:
                await self._write()

    async def _flush_and_echo(self) -> None:
        async with self._writing:
            await self._write()
        # We send a heartbeat through the agents' queue too. A host's silence counts only while
        # ours arrives, so that an outage of the broker does not mark every host as down.
        with contextlib.suppress(*RPC_FAILURES):  # the transport reports an outage itself
            await self._conductor.heartbeat(Context(), None)

    async def _write(self) -> None:
        heard, self._heard = self._heard, set()
        echoed, self._echoed = self._echoed, False
        try:
            if heard or echoed:
                await self._liveness.record(heard, listening_now=echoed)
        except Exception:
            self._heard |= heard
            raise
