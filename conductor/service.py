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
from .endpoints.heartbeats import Heartbeats
from .endpoints.hosts import Hosts
from .endpoints.moves import Moves
from .endpoints.servers import Servers
from .operations.leases import Rules
from .runner import Steps


@contextlib.asynccontextmanager
async def serve_conductor(
    settings: Settings, transport: Transport, store: Store, levels: Levels
) -> AsyncIterator[None]:
    scheduler = levels.govern("scheduler", SchedulerAPI(transport, settings))
    compute = ComputeAPI(transport, settings, levels)
    heartbeats = Heartbeats(store.liveness, HostsAPI(transport, settings, levels))
    async with (
        Steps(store, Rules.of(settings), scheduler, compute) as steps,
        RpcServer(transport, [heartbeats], topic=HostsAPI.HEARTBEAT_TOPIC, durable_backlog=False),
        heartbeats.running(),
        RpcServer(
            transport,
            [
                Servers(settings, store, steps),
                Moves(settings, store, steps, levels),
                Hosts(store, heartbeats, levels),
            ],
            topic=ConductorAPI.TOPIC,
        ),
    ):
        yield
