"""What a process knows of its own health."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Literal

from ...rpc import Transport
from ...rpc.transport.base import Address, AddressKind
from ...scheduler.loop import SchedulingLoop
from ...settings.sections.monitoring import MonitoringSettings
from ...store import Store

LOG = logging.getLogger(__name__)

Phase = Literal["starting", "running", "stopping"]


class Monitor:
    """A service names its parts with ``watching``. Nothing is checked until someone asks."""

    def __init__(self, options: MonitoringSettings) -> None:
        self.phase: Phase = "starting"
        self.on_placer: Callable[[SchedulingLoop], None] | None = None
        self.lags: Callable[[], Mapping[str, float]] = dict  # a bridge's, by database
        self._timeout = options.check_timeout
        self._probes: dict[str, Callable[[], Awaitable[object]]] = {}
        self._under_way: dict[str, asyncio.Task[bool]] = {}

    def watching(
        self, transport: Transport, store: Store | None = None
    ) -> contextlib.AbstractAsyncContextManager[None]:
        database = {"database": store.feed.revision} if store else {}
        return self.probing({"broker": _Echo(transport), **database})

    @contextlib.asynccontextmanager
    async def probing(
        self, probes: Mapping[str, Callable[[], Awaitable[object]]]
    ) -> AsyncIterator[None]:
        """A probe fails by raising."""
        self._probes = dict(probes)
        try:
            yield
        finally:
            self._probes = {}
            for probe in self._under_way.values():
                probe.cancel()

    def measure(self, loop: SchedulingLoop) -> None:
        if self.on_placer:
            self.on_placer(loop)

    def is_ready(self, checks: Mapping[str, bool]) -> bool:
        return self.phase == "running" and all(checks.values())

    async def check(self) -> dict[str, bool]:
        """Say whether each server answers now. Those who ask at once share one probe of it."""
        for name, probe in self._probes.items():
            if name not in self._under_way or self._under_way[name].done():
                self._under_way[name] = asyncio.create_task(_succeeds(name, probe))
        probes = {name: self._under_way[name] for name in self._probes}
        if probes:
            await asyncio.wait(probes.values(), timeout=self._timeout)
        return {name: p.done() and not p.cancelled() and p.result() for name, p in probes.items()}


class _Echo:
    """Sends this process a message. A broker that is connected but blocked fails that too."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._address: Address | None = None
        self._heard = asyncio.Event()

    async def __call__(self) -> None:
        if self._address is None:
            address = Address(AddressKind.REPLY, f"reply_health_{self._transport.private_name()}")
            await self._transport.consume(address, self._hear)
            self._address = address
        self._heard.clear()
        while not self._heard.is_set():  # a broker that restarts loses the message
            await self._transport.publish(self._address, b"{}")
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._heard.wait(), 1)

    def _hear(self, _body: bytes) -> bool:
        self._heard.set()
        return True


async def _succeeds(name: str, probe: Callable[[], Awaitable[object]]) -> bool:
    try:
        await probe()
    except Exception as error:
        LOG.debug("The check of the %s failed: %s", name, error)
        return False
    return True
