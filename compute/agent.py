"""A compute agent's life: register, report, then serve until stopped."""

import asyncio
import contextlib
import logging
import random
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

from ..objects.errors import KilonovaError, Unavailable
from ..rpc import RPC_FAILURES, Context, RpcServer, Transport
from ..rpc.compute import ComputeAPI
from ..rpc.conductor import ConductorAPI
from ..settings import Settings
from .driver import ComputeDriver
from .guests import Guests
from .tracker import ResourceTracker

T = TypeVar("T")

LOG = logging.getLogger(__name__)
_SLOW_START_SECONDS = 30


@contextlib.asynccontextmanager
async def serve_agent(
    settings: Settings, transport: Transport, driver: ComputeDriver, identity: str, name: str
) -> AsyncIterator[None]:
    """Enter once the host can be scheduled to."""
    conductor = ConductorAPI(transport, settings)
    options = settings.default
    host_uuid, name = await _until_answered(
        lambda: conductor.register_host(Context(), identity, name, driver.hypervisor)
    )
    guests = Guests(driver, conductor, host_uuid)
    tracker = ResourceTracker(driver, conductor, host_uuid)

    async def reconcile() -> None:
        context = Context()
        await guests.remove_disowned(context)
        await tracker.report(context)

    # Heartbeats start first, as a driver's first report can be slow. The queue comes before the
    # report, so that no build is sent to a host that cannot hear it.
    async with (
        _every(
            options.report_interval,
            "A heartbeat",
            lambda: conductor.heartbeat(Context(), host_uuid),
        ),
        RpcServer(transport, [guests], topic=ComputeAPI.TOPIC, server=name, shared=False),
    ):
        await _until_answered(reconcile)
        async with _every(options.update_resources_interval, f"The report of {name}", reconcile):
            yield


async def _until_answered(request: Callable[[], Awaitable[T]]) -> T:
    waiting = "Waiting for a conductor to answer."
    slow = asyncio.get_running_loop().call_later(_SLOW_START_SECONDS, LOG.warning, waiting)
    try:
        while True:
            with contextlib.suppress(Unavailable, *RPC_FAILURES):
                return await request()
            await asyncio.sleep(1)
    finally:
        slow.cancel()


@contextlib.asynccontextmanager
async def _every(
    seconds: float, what: str, work: Callable[[], Awaitable[None]]
) -> AsyncIterator[None]:
    """Repeat work while entered. A negative interval means never."""

    async def repeat() -> None:
        pause, failing = seconds * random.random(), False  # so that agents do not beat as one
        while seconds > 0:
            await asyncio.sleep(pause)
            pause = seconds * random.uniform(0.9, 1.0)
            try:
                await work()
                failing = False
            except Exception as error:
                expected = isinstance(error, (KilonovaError, *RPC_FAILURES))
                if not failing:
                    LOG.warning("%s failed: %s", what, error, exc_info=not expected)
                failing = True

    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])
