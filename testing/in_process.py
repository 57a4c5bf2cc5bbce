"""The parts of a test's cloud that run in the test's own process, on one event loop."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AbstractAsyncContextManager

from ..api.common.backend import Backend
from ..api.identity.passwords import Credentials
from ..api.server import listen
from ..concurrency import task_group
from ..conductor.service import serve_conductor
from ..fleet import Fleet
from ..fleet.enrolment.simulation import SimulatedHost, simulated_hosts
from ..rpc.levels import Levels
from ..runtime.api import serve_with_logins, store_catalog
from ..runtime.baremetal import simulate_baremetal
from ..runtime.cloud import Cloud, run_cloud
from ..runtime.simulation import SimulatedAgents
from ..runtime.versions import registered
from ..scheduler.service import serve_scheduler
from ..settings import Settings

# Work in hand may be waiting for a service that the test has stopped.
STOP_SECONDS = 2.0


class Group:
    """Parts that are started and stopped by name. Each runs inside an async context."""

    def __init__(self) -> None:
        self.running: dict[str, contextlib.AsyncExitStack] = {}

    async def start(self, name: str, part: AbstractAsyncContextManager[object]) -> None:
        stack = contextlib.AsyncExitStack()
        await stack.enter_async_context(part)
        self.running[name] = stack

    async def stop(self, name: str) -> None:
        """Let a part finish its work for a moment, and then cancel whatever it waits for."""
        closing = asyncio.create_task(self.running.pop(name).aclose())
        patience = STOP_SECONDS
        while not (await asyncio.wait([closing], timeout=patience))[0]:
            closing.cancel()
            patience = STOP_SECONDS / 10
        if not closing.cancelled():
            closing.result()


class InProcess:
    """The simulated hosts of a cloud, and its services if they have no processes of their own."""

    def __init__(self, cloud: Cloud, levels: Levels, hosts: Sequence[SimulatedHost]) -> None:
        self.cloud, self.levels, self.loop = cloud, levels, asyncio.get_running_loop()
        self.hosts = {each.host.name: each for each in hosts}
        self.simulated = SimulatedAgents(cloud.settings, cloud.transport, levels, hosts)
        self.services, self.agents = Group(), Group()

    async def start_service(self, name: str) -> None:
        await self.services.start(name, self._service(name))

    async def start_hosts(self, names: Iterable[str]) -> None:
        async with task_group() as tasks:
            for name in names:
                tasks.create_task(self.agents.start(name, self.simulated.serve(self.hosts[name])))

    async def stop_host(self, name: str) -> None:
        """Stop an agent, and record its host as down without waiting for ``service_down_time``."""
        await self.agents.stop(name)
        liveness, uuid = self.cloud.store.liveness, self.hosts[name].host.uuid
        while uuid not in await liveness.silent():  # a last heartbeat may be on its way
            await liveness.record_without_agent(up=[], down=[uuid])
            await self.let_liveness_spread()

    async def let_liveness_spread(self) -> None:
        """Wait until every service has written and read the heartbeats again."""
        await asyncio.sleep(2 * self.cloud.store.liveness.interval)

    def baremetal(self, url: str, admin: Credentials) -> AbstractAsyncContextManager[None]:
        """Return a context in which the nodes of the cloud's Bare Metal API take servers."""
        cloud = self.cloud
        return simulate_baremetal(
            cloud.settings, cloud.transport, self.levels, cloud.store, url, admin
        )

    async def aclose(self) -> None:
        await asyncio.gather(*map(self.agents.stop, list(self.agents.running)))
        for name in reversed(list(self.services.running)):
            await self.services.stop(name)

    @contextlib.asynccontextmanager
    async def _service(self, name: str) -> AsyncIterator[None]:
        settings, bus, store = self.cloud.settings, self.cloud.transport, self.cloud.store
        async with contextlib.AsyncExitStack() as stack:
            enter = stack.enter_async_context
            await enter(registered(settings, store, self.levels, [name]))
            if name == "scheduler":
                await enter(serve_scheduler(settings, bus, store))
            elif name == "conductor":
                await enter(serve_conductor(settings, bus, store, self.levels))
            else:
                listener = stack.enter_context(listen(settings.kilonova_api))
                backend = Backend.of(settings, store, bus, self.levels)
                await enter(serve_with_logins(backend, listener))
            yield


@contextlib.asynccontextmanager
async def open_in_process(settings: Settings, fleet: Fleet) -> AsyncIterator[InProcess]:
    """Store a fleet and its flavors, and open the bus. No service or agent is started."""
    levels = Levels(settings)
    async with run_cloud(settings, fleet, only=(), levels=levels) as cloud:
        await store_catalog(cloud.store, fleet)
        parts = InProcess(cloud, levels, await simulated_hosts(cloud.store))
        async with contextlib.aclosing(parts):
            yield parts
