"""The RPC methods of the diagnostics, which are served on the topic ``kilonova-answers``."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Annotated

import numpy as np
from oslo_messaging import Target
from pydantic import Field

from ...objects import read_spec
from ...objects.errors import InvalidRequest
from ...objects.messages.diagnostics import (
    Capacity,
    Decisions,
    DrainPlan,
    Explanation,
    FleetMap,
    Trees,
)
from ...objects.messages.plans import (
    MAX_MOVES,
    DomainKind,
    Goal,
    MappedDrainPlan,
    RebalanceOptions,
    RebalancePlan,
    RollingPlan,
    Survival,
)
from ...objects.primitives import Json
from ...providers.names import check_uuids
from ...rpc import Context, rpc_method
from ...rpc.diagnostics import DiagnosticsAPI
from ...store import Store
from ...store.queries.consumers import FindServers
from ..decisions.log import DecisionLog
from ..loop import SchedulingLoop
from ..pipeline import Pipeline
from .capacity import capacity
from .explain import explain
from .lookups import Lookups
from .planning.drain import drain, rows_to_drain
from .planning.planner import Planner
from .planning.rebalance import rebalance
from .planning.survival import survival
from .planning.waves import waves
from .sandbox import Sandbox
from .trees import fleet_map, trees

MAX_CONCURRENT_CALLS = 4  # further calls wait on the bus
MAX_SECONDS = 240

Name = Annotated[str, Field(max_length=255)]
Names = Annotated[list[Name], Field(max_length=10_000)]
Count = Annotated[int, Field(ge=1)]
Limit = Annotated[int, Field(ge=1, le=500)]


class DiagnosticsEndpoint:
    """The RPC endpoint behind the diagnostic commands and the dashboard."""

    target = Target(version=max(DiagnosticsAPI.VERSIONS))

    def __init__(
        self,
        store: Store,
        pipeline: Pipeline,
        loop: SchedulingLoop,
        decision_log: DecisionLog,
        seed: int | None,
        find_in_nova: FindServers | None = None,
    ) -> None:
        self._pipeline, self._loop, self._decision_log = pipeline, loop, decision_log
        self._random = np.random.default_rng(seed)
        self._lookups = Lookups(store, find_in_nova, loop.with_segments)

    @rpc_method
    async def explain(self, context: Context, spec: Json, host: Name | None) -> Explanation:
        async with self._sandbox() as sandbox:
            return await explain(sandbox, self._lookups, read_spec(spec), host)

    @rpc_method
    async def decisions(self, context: Context, server_uuid: str | None, limit: Limit) -> Decisions:
        return await self.find_decisions(context, server_uuid, limit, None, False)

    @rpc_method
    async def find_decisions(
        self,
        context: Context,
        server_uuid: str | None,
        limit: Limit,
        before: float | None,
        refused: bool,
    ) -> Decisions:
        server_uuid = server_uuid and check_uuids([server_uuid], "server_uuid")[0]
        return Decisions(await self._decision_log.read(server_uuid or None, limit, before, refused))

    @rpc_method
    async def capacity(
        self, context: Context, specs: Annotated[list[Json], Field(max_length=500)]
    ) -> Capacity:
        async with self._sandbox() as sandbox:
            return await capacity(sandbox, [read_spec(spec) for spec in specs])

    @rpc_method
    async def drain(
        self, context: Context, hosts: Names, zones: Names, aggregates: Names
    ) -> DrainPlan:
        async with self._sandbox() as sandbox:
            planner = Planner(sandbox, self._lookups)
            return await drain(planner, await rows_to_drain(planner, hosts, zones, aggregates))

    @rpc_method
    async def mapped_drain(
        self, context: Context, hosts: Names, zones: Names, aggregates: Names
    ) -> MappedDrainPlan:
        async with self._sandbox() as sandbox:
            before = await fleet_map(sandbox)
            planner = Planner(sandbox, self._lookups)
            plan = await drain(planner, await rows_to_drain(planner, hosts, zones, aggregates))
            after = await fleet_map(planner.sandbox)
            return MappedDrainPlan(**vars(plan), map_before=before, map_after=after)

    @rpc_method
    async def waves(
        self,
        context: Context,
        hosts: Names,
        zones: Names,
        aggregates: Names,
        done: Names,
        max_hosts: Count | None,
        max_waves: Count | None,
    ) -> RollingPlan:
        async with self._sandbox() as sandbox:
            planner = Planner(sandbox, self._lookups)
            rows = await rows_to_drain(planner, hosts, zones, aggregates)
            return await waves(planner, rows, done, max_hosts, max_waves)

    @rpc_method
    async def rebalance(
        self,
        context: Context,
        goal: Goal,
        spec: Json | None,
        count: Count | None,
        zone: Name | None,
        aggregate: Name | None,
        max_moves: Annotated[int, Field(ge=0, le=MAX_MOVES)],
        allow_cold: bool,
        maps: bool,
    ) -> RebalancePlan:
        options = RebalanceOptions(goal, count, zone, aggregate, max_moves, allow_cold, maps)
        async with self._sandbox() as sandbox:
            planner = Planner(sandbox, self._lookups, allow_cold=allow_cold)
            return await rebalance(planner, options, read_spec(spec) if spec else None)

    @rpc_method
    async def survival(
        self, context: Context, kinds: list[DomainKind], pattern: Name | None
    ) -> Survival:
        async with self._sandbox() as sandbox:
            planner = Planner(sandbox, self._lookups, after_loss=True)
            return await survival(planner, kinds, pattern)

    @rpc_method
    async def trees(
        self, context: Context, host: Name | None, marker: Name | None, limit: Limit
    ) -> Trees:
        async with self._sandbox() as sandbox:
            return await trees(sandbox, host, marker, limit)

    @rpc_method
    async def fleet(self, context: Context) -> FleetMap:
        async with self._sandbox() as sandbox:
            return await fleet_map(sandbox)

    @contextlib.asynccontextmanager
    async def _sandbox(self) -> AsyncIterator[Sandbox]:
        """Yield a private copy of the index, with all that was committed before the call."""
        try:
            async with asyncio.timeout(MAX_SECONDS):
                index = await self._loop.copy_index()
                yield Sandbox(index, self._pipeline, self._random, self._loop.throttle)
        except TimeoutError:
            raise InvalidRequest(
                f"The answer took more than {MAX_SECONDS} s to work out. Ask about less."
            ) from None
