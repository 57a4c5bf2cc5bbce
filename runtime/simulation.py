"""An agent with a fake driver for each simulated host."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from typing import Any

from ..compute.agent import serve_agent
from ..compute.drivers.fake.driver import FakeDriver
from ..compute.drivers.fake.machine import FakeMachine
from ..compute.tracker.inventories import IgnoredSettings
from ..compute.tracker.provider_config import read_provider_config
from ..concurrency import task_group
from ..fleet.enrolment.simulation import SimulatedHost
from ..providers import Provider, ProviderTree
from ..rpc import Transport
from ..rpc.levels import Levels
from ..settings import Settings
from .progress import progress

_AGENTS_AT_ONCE = 250


class _SimulatedDriver(FakeDriver):
    """Describes its machine in a coroutine, which spares each of thousands of reports a thread."""

    async def update_provider_tree(  # type: ignore[override]
        self, provider_tree: ProviderTree, nodename: str, allocations: Any = None
    ) -> None:
        machine = self.machine
        if machine.report_seconds:
            await asyncio.sleep(machine.report_seconds)
            machine = replace(machine, report_seconds=0)
        machine.describe(self.settings, provider_tree, nodename, allocations)


class SimulatedAgents:
    """A fake driver for each host, which keeps its guests while its agent is stopped."""

    def __init__(
        self,
        settings: Settings,
        transport: Transport,
        levels: Levels,
        hosts: Sequence[SimulatedHost],
    ) -> None:
        self._settings, self._transport, self._levels = settings, transport, levels
        self._ignored = IgnoredSettings(settings)
        # The files of the machine that this runs on describe simulated hosts only if named.
        is_named = "provider_config_location" in settings.compute.model_fields_set
        self.additions = read_provider_config(settings) if is_named and hosts else None
        self.drivers: dict[str, FakeDriver] = {
            each.host.name: _SimulatedDriver(settings, _machine(each), each.guests)
            for each in hosts
        }

    def serve(self, simulated: SimulatedHost) -> contextlib.AbstractAsyncContextManager[object]:
        """Return a context in which one host's agent runs."""
        host = simulated.host
        return serve_agent(
            *(self._settings, self._transport, self._levels, self.drivers[host.name]),
            *(host.uuid, host.name, self._ignored, self.additions),
            is_plain=not simulated.simulation.cells,
        )


@contextlib.asynccontextmanager
async def simulate(
    settings: Settings, transport: Transport, levels: Levels, hosts: Sequence[SimulatedHost]
) -> AsyncIterator[dict[str, FakeDriver]]:
    """Run an agent for each host inside the block, and yield the agents' drivers by host name."""
    agents, waiting = SimulatedAgents(settings, transport, levels, hosts), iter(hosts)
    stacks = [contextlib.AsyncExitStack() for _ in range(min(_AGENTS_AT_ONCE, len(hosts)))]

    async def start_some(stack: contextlib.AsyncExitStack) -> None:
        for each in waiting:
            await stack.enter_async_context(agents.serve(each))
            advance(1)

    try:
        with progress("Starting agents", len(hosts)) as advance:
            async with task_group() as starters:
                for stack in stacks:
                    starters.create_task(start_some(stack))
        if agents.additions:
            agents.additions.warn_of_unused()
        yield agents.drivers
    finally:
        await asyncio.gather(*(stack.aclose() for stack in stacks))


def _machine(simulated: SimulatedHost) -> FakeMachine:
    simulation, faults = simulated.simulation, simulated.simulation.faults
    trees = None if simulation.providers is None else _by_node(simulation.providers)
    nodes = list(trees or [simulated.host.name])
    return FakeMachine(
        simulated.host.name,
        simulation.traits,
        simulation.inventories,
        simulated.host.hypervisor,
        faults.fail_builds,
        faults.build_seconds,
        faults.fail_reports,
        faults.report_seconds,
        trees,
        dict(zip(nodes, simulation.cells, strict=False)),
        dict(zip(nodes, simulation.pools, strict=False)),
    )


def _by_node(providers: Sequence[Provider]) -> dict[str, list[Provider]]:
    """Group providers into trees, by the name of the root, which comes first in each."""
    trees: dict[str, list[Provider]] = {}
    for provider in providers:
        trees.setdefault(provider.root_uuid, []).append(provider)
    return {tree[0].name: tree for tree in trees.values()}
