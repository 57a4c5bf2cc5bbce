"""Assembling a conductor from its endpoints and its operation runner."""

import contextlib
from collections.abc import AsyncIterator

from ..rpc import RpcServer, Transport
from ..rpc.compute import ComputeAPI
from ..rpc.conductor import ConductorAPI
from ..rpc.hosts import HostsAPI
from ..rpc.levels import Levels
from ..settings import Settings
from ..store import Store
from .endpoints.heartbeats import HeartbeatsEndpoint
from .endpoints.hosts import HostsEndpoint
from .endpoints.moves import MovesEndpoint
from .endpoints.servers import ServersEndpoint
from .endpoints.tasks import TasksEndpoint
from .operations.steps import OperationLimits
from .retention import purging
from .runner import OperationRunner
from .scheduler_client import FairSchedulerClient


@contextlib.asynccontextmanager
async def serve_conductor(
    settings: Settings, transport: Transport, store: Store, levels: Levels
) -> AsyncIterator[None]:
    """Run a conductor for as long as the context is open."""
    scheduler = levels.govern("scheduler", FairSchedulerClient(transport, settings))
    compute = ComputeAPI(transport, settings, levels)
    heartbeats = HeartbeatsEndpoint(store.liveness, HostsAPI(transport, settings, levels))
    async with (
        OperationRunner(store, OperationLimits.of(settings), scheduler, compute) as runner,
        RpcServer(transport, [heartbeats], topic=HostsAPI.HEARTBEAT_TOPIC, durable_backlog=False),
        heartbeats.running(),
        purging(store, settings.conductor.retention_time),
        RpcServer(
            transport,
            [
                ServersEndpoint(settings, store, runner),
                MovesEndpoint(settings, store, runner, levels),
                TasksEndpoint(settings, store, runner, levels, scheduler),
                HostsEndpoint(settings, store, heartbeats, levels),
            ],
            topic=ConductorAPI.TOPIC,
        ),
    ):
        yield
