"""Receiving heartbeats, and writing them down in batches."""

import asyncio
import contextlib
from typing import Self

from oslo_messaging import Target

from ..objects.errors import Unavailable
from ..rpc import RPC_FAILURES, Context, rpc_method
from ..rpc.hosts import HostsAPI
from ..store.liveness import Liveness
from .arguments import Uuid


class Heartbeats:
    """Runs while entered."""

    target = Target(version="1.0")

    def __init__(self, liveness: Liveness, conductor: HostsAPI) -> None:
        self._liveness = liveness
        self._conductor = conductor
        self._heard: set[str] = set()
        self._echoed = False
        self._writing = asyncio.Lock()

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._run())
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])

    @rpc_method
    async def heartbeat(self, context: Context, host_uuid: Uuid | None) -> None:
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

    async def _run(self) -> None:
        while True:
            # Time counts against silent hosts only while our own beat gets through their queue.
            with contextlib.suppress(*RPC_FAILURES):
                await self._conductor.heartbeat(Context(), None)
            await asyncio.sleep(self._liveness.interval)
            async with self._writing:
                with contextlib.suppress(Unavailable):
                    await self._write()

    async def _write(self) -> None:
        heard, self._heard = self._heard, set()
        echoed, self._echoed = self._echoed, False
        try:
            if heard or echoed:
                await self._liveness.record(heard, listening_now=echoed)
        except Unavailable:
            self._heard |= heard
            raise
