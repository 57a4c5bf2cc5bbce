"""A whole cloud in one process: the control plane, and an agent for each simulated host."""

import contextlib
from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass

from ..compute.drivers.fake.driver import FakeDriver
from ..conductor.service import serve_conductor
from ..fleet import Fleet
from ..fleet.enrolment.enrol import enrol
from ..fleet.enrolment.simulation import simulated_hosts, stored_aliases
from ..fleet.parsing.reading import with_aliases
from ..rpc import Transport
from ..rpc.levels import Levels
from ..scheduler.pipeline import Pipeline
from ..scheduler.service import serve_scheduler
from ..settings import Settings, SettingsError
from ..store import Store, open_store
from . import SERVICES
from .bus_guard import admitted
from .monitoring.bridge_watch import watching_bridge
from .monitoring.monitor import Monitor
from .monitoring.trace import open_bus
from .progress import progress
from .simulation import simulate
from .simulation_lease import holding_simulated_hosts
from .versions import registered


@dataclass(frozen=True)
class Cloud:
    """The parts of a cloud that is running in this process."""

    settings: Settings
    transport: Transport
    store: Store
    drivers: dict[str, FakeDriver]  # of the running agents, by host name


@contextlib.asynccontextmanager
async def run_cloud(
    settings: Settings,
    fleet: Fleet | None = None,
    *,
    if_new: Fleet | None = None,
    only: Collection[str] = SERVICES,
    seed: int | None = None,
    levels: Levels | None = None,
    monitor: Monitor | None = None,
) -> AsyncIterator[Cloud]:
    """Enrol a fleet and run its services. Entering returns once every host can be scheduled to.

    ``if_new`` is enrolled only in a store that nothing has been written to.
    """
    Pipeline(settings)  # a filter that we lack is reported before anything is stored
    levels, monitor = levels or Levels(settings), monitor or Monitor(settings.monitoring)
    alone = settings.default.transport_url.startswith("memory:")
    if alone and "compute" in only and "conductor" not in only:
        raise SettingsError("Agents need a conductor. Add it to --only, or give --transport-url.")

    async with contextlib.AsyncExitStack() as stack:
        enter = stack.enter_async_context
        store = await enter(open_store(settings, migrate=True))
        if "compute" in only:
            await enter(holding_simulated_hosts(settings, store))
        if fleet is None and if_new and not await store.feed.has_had_hosts():
            fleet = if_new
        if fleet:
            with progress("Enrolling hosts", len(fleet.hosts)) as advance:
                await enrol(store, fleet, advance)
        hosts = await simulated_hosts(store)
        settings = with_aliases(settings, fleet.pci_aliases if fleet else stored_aliases(hosts))
        up = [each for each in hosts if not each.simulation.down]
        down = [each.host.uuid for each in hosts if each.simulation.down]
        await store.liveness.record_without_agent(up=[each.host.uuid for each in up], down=down)

        # They stop in reverse, so each can finish its work while those it calls are still there.
        transport = await enter(open_bus(settings))
        await enter(monitor.watching(transport, store))
        # Each agent is recorded with its host, and the process that simulates them as a whole.
        kinds = ["simulation" if kind == "compute" else kind for kind in only]
        records = await enter(registered(settings, store, levels, kinds))
        await enter(admitted(settings, transport, store, records))
        if "scheduler" in only:
            monitor.bridge_watch = await enter(watching_bridge(settings, store))
            monitor.measure(await enter(serve_scheduler(settings, transport, store, seed)))
        if "conductor" in only:
            await enter(serve_conductor(settings, transport, store, levels))
        drivers = await enter(
            simulate(settings, transport, levels, up if "compute" in only else [])
        )
        yield Cloud(settings, transport, store, drivers)
