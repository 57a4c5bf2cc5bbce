"""A whole cloud in one process: the control plane, and an agent for each simulated host."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Collection, Sequence
from dataclasses import dataclass

from ..compute.agent import serve_agent
from ..compute.drivers.fake import FakeDriver, Machine
from ..conductor.service import serve_conductor
from ..fleet import Fleet
from ..fleet.enrol import SimulatedHost, enrol, simulated_hosts
from ..rpc import Transport, open_transport
from ..scheduler.pipeline import Pipeline
from ..scheduler.service import serve_scheduler
from ..settings import Settings, SettingsError
from ..store import Store, open_store
from .arguments import SERVICES
from .progress import progress

_AGENTS_AT_ONCE = 250


@dataclass(frozen=True)
class Cloud:
    settings: Settings
    transport: Transport
    store: Store
    hosts: int  # how many are simulated
    drivers: dict[str, FakeDriver]  # of the running agents, by host name


@contextlib.asynccontextmanager
async def run_cloud(
    settings: Settings,
    fleet: Fleet | None = None,
    *,
    if_new: Fleet | None = None,
    only: Collection[str] = SERVICES,
    seed: int | None = None,
) -> AsyncIterator[Cloud]:
    """Enrol a fleet, and enter once every host can be scheduled to.

    ``if_new`` is enrolled only in a store that nothing has been written to.
    """
    Pipeline(settings)  # a filter that we lack is reported before anything is stored
    alone = settings.default.transport_url.startswith("memory:")
    if alone and "compute" in only and "conductor" not in only:
        raise SettingsError("Agents need a conductor. Add it to --only, or give --transport-url.")

    async with contextlib.AsyncExitStack() as stack:
        enter = stack.enter_async_context
        store = await enter(open_store(settings, migrate=True))
        if fleet is None and await store.feed.revision() == 0:
            fleet = if_new
        if fleet:
            with progress("Enrolling hosts", len(fleet.hosts)) as advance:
                await enrol(store, fleet, advance)
        hosts = await simulated_hosts(store)
        up = [each for each in hosts if not each.simulation.down]
        down = [each.host.uuid for each in hosts if each.simulation.down]
        await store.liveness.vouch(up=[each.host.uuid for each in up], down=down)

        # They stop in reverse, so each can finish its work while those it calls are still there.
        transport = await enter(open_transport(settings))
        if "scheduler" in only:
            await enter(serve_scheduler(settings, transport, store, seed))
        if "conductor" in only:
            await enter(serve_conductor(settings, transport, store))
        drivers = await enter(_agents(settings, transport, up if "compute" in only else []))
        yield Cloud(settings, transport, store, len(hosts), drivers)


@contextlib.asynccontextmanager
async def _agents(
    settings: Settings, transport: Transport, hosts: Sequence[SimulatedHost]
) -> AsyncIterator[dict[str, FakeDriver]]:
    drivers: dict[str, FakeDriver] = {}
    stacks = [contextlib.AsyncExitStack() for _ in range(min(_AGENTS_AT_ONCE, len(hosts)))]
    waiting = iter(hosts)

    async def start_some(stack: contextlib.AsyncExitStack) -> None:
        for each in waiting:
            host = each.host
            driver = drivers[host.name] = FakeDriver(settings, _machine(each), each.guests)
            await stack.enter_async_context(
                serve_agent(settings, transport, driver, host.uuid, host.name)
            )
            advance(1)

    try:
        with progress("Starting agents", len(hosts)) as advance:
            try:
                async with asyncio.TaskGroup() as starters:
                    for stack in stacks:
                        starters.create_task(start_some(stack))
            except ExceptionGroup as failures:
                raise failures.exceptions[0] from None
        yield drivers
    finally:
        await asyncio.gather(*(stack.aclose() for stack in stacks))


def _machine(simulated: SimulatedHost) -> Machine:
    simulation, faults = simulated.simulation, simulated.simulation.faults
    return Machine(
        simulated.host.name,
        simulation.traits,
        simulation.inventories,
        simulated.host.hypervisor,
        faults.fail_builds,
        faults.build_seconds,
    )
