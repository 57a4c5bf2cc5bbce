"""The health of a process: its phase, and whether its broker and database respond."""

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
from .bridge_watch import BridgeWatch

LOG = logging.getLogger(__name__)

Phase = Literal["starting", "running", "stopping"]


class Monitor:
    """Holds a process's phase, and probes its dependencies when ``check`` is called.

    A service names its dependencies with ``watching`` or ``probing``.
    """

    def __init__(self, options: MonitoringSettings) -> None:
        self.phase: Phase = "starting"
        self.bridge_watch: BridgeWatch | None = None  # a scheduler sets it before ``measure``
        self.on_scheduler: Callable[[SchedulingLoop], None] | None = None
        self.lags: Callable[[], Mapping[str, float]] = dict  # the bridge's lag for each database
        self.shadow_calls: Mapping[str, int] = {}  # a shadow's counts, by outcome
        self._timeout = options.check_timeout
        self._probes: dict[str, Callable[[], Awaitable[object]]] = {}
        self._running: dict[str, asyncio.Task[bool]] = {}

    def watching(
        self, transport: Transport, store: Store | None = None
    ) -> contextlib.AbstractAsyncContextManager[None]:
        """Check the broker, and the database if one is given, until the block ends."""
        database = {"database": store.feed.revision} if store else {}
        return self.probing({"broker": _BrokerProbe(transport), **database})

    @contextlib.asynccontextmanager
    async def probing(
        self, probes: Mapping[str, Callable[[], Awaitable[object]]]
    ) -> AsyncIterator[None]:
        """Include these probes in the checks until the block ends. A probe fails by raising."""
        self._probes = dict(probes)
        try:
            yield
        finally:
            self._probes = {}
            for probe in self._running.values():
                probe.cancel()

    def measure(self, loop: SchedulingLoop) -> None:
        """Include a scheduler's metrics, if metrics are being served."""
        if self.on_scheduler:
            self.on_scheduler(loop)

    def is_ready(self, checks: Mapping[str, bool]) -> bool:
        return self.phase == "running" and all(checks.values())

    async def check(self) -> dict[str, bool]:
        """Return whether each dependency responds now. Concurrent callers share its probe."""
        for name, probe in self._probes.items():
            if name not in self._running or self._running[name].done():
                self._running[name] = asyncio.create_task(_succeeds(name, probe))
        probes = {name: self._running[name] for name in self._probes}
        if probes:
            await asyncio.wait(probes.values(), timeout=self._timeout)
        return {name: p.done() and not p.cancelled() and p.result() for name, p in probes.items()}


class _BrokerProbe:
    """Sends this process a message, which also fails on a broker that is connected but blocked."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._address: Address | None = None
        self._received = asyncio.Event()

    async def __call__(self) -> None:
        if self._address is None:
            address = Address(AddressKind.REPLY, f"reply_health_{self._transport.private_name()}")
            await self._transport.consume(address, self._receive)
            self._address = address
        self._received.clear()
        while not self._received.is_set():  # a broker that restarts loses the message
            await self._transport.publish(self._address, b"{}")
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._received.wait(), 1)

    def _receive(self, _body: bytes, _delivery: object) -> bool:
        self._received.set()
        return True


async def _succeeds(name: str, probe: Callable[[], Awaitable[object]]) -> bool:
    try:
        await probe()
    except Exception as error:
        LOG.debug("The check of the %s failed: %s", name, error)
        return False
    return True
