"""Running the bridge in only one process at a time. The others wait to take over."""

import asyncio
import contextlib
import logging
import math
import secrets
import time
from collections.abc import AsyncIterator, Callable
from typing import TypeAlias

from ..concurrency import task_group
from ..objects.errors import Unavailable
from ..rpc.levels import SERVICE_VERSION
from ..settings import Settings
from ..store import Store
from ..store.process_leases import BRIDGE_LEASE, Lease
from .service import Bridge, serve_bridge

LOG = logging.getLogger(__name__)
_LOOKS_PER_LEASE = 5

Duties: TypeAlias = Callable[[], contextlib.AbstractAsyncContextManager[None]]
"""Further work that only the process with the lease may do, inside the block that this opens."""


class BridgeProcess:
    """One process's turn at the bridge, which it runs while it has the store's lease."""

    def __init__(self, settings: Settings, store: Store, duties: Duties) -> None:
        self._settings, self._store, self._duties = settings, store, duties
        self._name = f"{settings.default.host[:200]} ({secrets.token_hex(4)})"
        self._seconds = settings.bridge.lease_time
        self._holder = ""
        self._ours_until = -math.inf  # on the monotonic clock
        self.bridge: Bridge | None = None
        self.settled = asyncio.Event()
        """Set once this process's bridge has caught up, or another is seen to be running."""

    @property
    def summary(self) -> str:
        return self.bridge.summary if self.bridge else f"waiting to take over from {self._holder}"

    def lags(self) -> dict[str, float]:
        return self.bridge.lags() if self.bridge else {}

    def worst_lag(self) -> float:
        """Return the age of the oldest copy in the store, which is unknown without the lease."""
        return self.bridge.worst_lag() if self.bridge else math.inf

    async def run(self) -> None:
        """Wait for the lease, run the bridge until it is lost, and so on until cancelled."""
        try:
            while True:
                await self._wait_for_lease()
                await self._lead()
                LOG.warning("The bridge %s has taken over.", self._holder)
        finally:
            with contextlib.suppress(Unavailable):
                await BRIDGE_LEASE.release(self._store, self._name)

    async def _wait_for_lease(self) -> None:
        first = None
        while (lease := await self._take()).holder != self._name:
            if first is None:
                first = lease
                LOG.info("Waiting to take over from the bridge %s.", lease.holder)
            elif lease != first:
                self.settled.set()
            await asyncio.sleep(self._seconds / _LOOKS_PER_LEASE)
        LOG.info("This is now the running bridge, %s.", self._name)

    async def _lead(self) -> None:
        async with (
            serve_bridge(self._settings, self._store, self._has_lease) as bridge,
            self._duties(),
        ):
            self.bridge = bridge
            announcing = asyncio.create_task(self._settle_when(bridge.caught_up))
            try:
                while self._holder == self._name:
                    await asyncio.sleep(self._seconds / _LOOKS_PER_LEASE)
                    await self._take()
            finally:
                announcing.cancel()
                self.bridge = None

    async def _settle_when(self, caught_up: asyncio.Event) -> None:
        await caught_up.wait()
        self.settled.set()

    def _has_lease(self) -> bool:
        return self._holder == self._name and time.monotonic() < self._ours_until

    async def _take(self) -> Lease:
        """Ask for the lease, and wait for the store if it is away."""
        while True:
            asked_at = time.monotonic()
            with contextlib.suppress(Unavailable):  # the store has logged why
                lease = await BRIDGE_LEASE.take(
                    self._store, self._name, SERVICE_VERSION, self._seconds
                )
                self._holder, self._ours_until = lease.holder, asked_at + self._seconds
                return lease
            await asyncio.sleep(self._seconds / _LOOKS_PER_LEASE)


@contextlib.asynccontextmanager
async def contend(
    settings: Settings, store: Store, duties: Duties = contextlib.nullcontext
) -> AsyncIterator[BridgeProcess]:
    """Run a ``BridgeProcess`` in the background. A fault that stops it is raised from the block."""
    process = BridgeProcess(settings, store, duties)
    async with task_group() as tasks:
        running = tasks.create_task(process.run())
        yield process
        running.cancel()
