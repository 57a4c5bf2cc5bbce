"""A compute agent's life: register, report, then serve until stopped."""

import contextlib
from collections.abc import AsyncIterator

from ..rpc import Context, RpcServer, Transport
from ..rpc.compute import ComputeAPI
from ..rpc.conductor import ConductorAPI
from ..rpc.hosts import HostsAPI
from ..rpc.levels import Levels
from ..rpc.repeating import every, until_answered
from ..settings import Settings
from .driver import ComputeDriver
from .guests import Guests
from .tracker import ResourceTracker


@contextlib.asynccontextmanager
async def serve_agent(
    settings: Settings,
    transport: Transport,
    levels: Levels,
    driver: ComputeDriver,
    identity: str,
    name: str,
) -> AsyncIterator[None]:
    """Enter once the host can be scheduled to."""
    conductor = HostsAPI(transport, settings, levels)
    options = settings.default
    host_uuid, name = await until_answered(
        lambda: conductor.register_host(
            Context(), identity, name, driver.hypervisor, driver.booted_at
        )
    )
    guests = Guests(driver, ConductorAPI(transport, settings, levels), host_uuid)
    tracker = ResourceTracker(driver, conductor, host_uuid)

    async def reconcile() -> None:
        context = Context()
        await guests.remove_disowned(context)
        await tracker.report(context)

    # Heartbeats start first, as a driver's first report can be slow. The queue comes before the
    # report, so that no build is sent to a host that cannot hear it.
    async with (
        every(
            options.report_interval,
            "A heartbeat",
            lambda: conductor.heartbeat(Context(), host_uuid),
        ),
        RpcServer(transport, [guests], topic=ComputeAPI.TOPIC, server=name, shared=False),
    ):
        await until_answered(reconcile)
        async with every(options.update_resources_interval, f"The report of {name}", reconcile):
            yield
