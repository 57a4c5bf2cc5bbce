"""A conductor, assembled."""

import contextlib
from collections.abc import AsyncIterator

from ..rpc import RpcServer, Transport
from ..rpc.compute import ComputeAPI
from ..rpc.conductor import ConductorAPI
from ..rpc.hosts import HostsAPI
from ..rpc.levels import Levels
from ..rpc.scheduler import SchedulerAPI
from ..settings import Settings
from ..store import Store
from .endpoints.heartbeats import HeartbeatsEndpoint
from .endpoints.hosts import HostsEndpoint
from .endpoints.moves import MovesEndpoint
from .endpoints.servers import ServersEndpoint
from .operations.leases import OperationLimits
from .runner import OperationRunner


@contextlib.asynccontextmanager
async def serve_conductor(
    settings: Settings, transport: Transport, store: Store, levels: Levels
) -> AsyncIterator[None]:
    scheduler = levels.govern("scheduler", SchedulerAPI(transport, settings))
    compute = ComputeAPI(transport, settings, levels)
    heartbeats = HeartbeatsEndpoint(store.liveness, HostsAPI(transport, settings, levels))
    async with (
        OperationRunner(store, OperationLimits.of(settings), scheduler, compute) as steps,
        RpcServer(transport, [heartbeats], topic=HostsAPI.HEARTBEAT_TOPIC, durable_backlog=False),
        heartbeats.running(),
        RpcServer(
            transport,
            [
                ServersEndpoint(settings, store, steps),
                MovesEndpoint(settings, store, steps, levels),
                HostsEndpoint(store, heartbeats, levels),
            ],
            topic=ConductorAPI.TOPIC,
        ),
    ):
        yield
