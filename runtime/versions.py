"""Registering this process's service version, and reading those of the other services."""

import contextlib
import uuid
from collections.abc import AsyncIterator, Iterable

from ..objects.errors import Unavailable
from ..rpc import Context, Transport
from ..rpc.hosts import HostsAPI
from ..rpc.levels import SERVICE_VERSION, Levels
from ..rpc.periodic import every, until_answered
from ..settings import Settings
from ..store import Store, services

_WHAT = "The survey of service versions"


@contextlib.asynccontextmanager
async def registered(
    settings: Settings, store: Store, levels: Levels, kinds: Iterable[str]
) -> AsyncIterator[list[services.ServiceRecord]]:
    """Keep this process's services registered in the store, and its version caps up to date."""
    options = settings.default
    ours = [
        services.ServiceRecord(str(uuid.uuid4()), kind, options.host, SERVICE_VERSION)
        for kind in kinds
    ]

    async def refresh() -> None:
        await services.record(store, ours)
        levels.learn(await services.oldest_versions(store, options.service_down_time))

    await refresh()
    try:
        async with every(options.report_interval, _WHAT, refresh):
            yield ours
    finally:
        with contextlib.suppress(Unavailable):
            await services.withdraw(store, [service.uuid for service in ours])


@contextlib.asynccontextmanager
async def following_conductor(
    settings: Settings, transport: Transport, levels: Levels
) -> AsyncIterator[None]:
    """Keep an agent's version caps up to date through a conductor, as it has no database."""
    conductor = HostsAPI(transport, settings, levels)

    async def refresh() -> None:
        levels.learn(await conductor.get_oldest_versions(Context()))

    await until_answered(refresh)
    async with every(settings.default.service_down_time, _WHAT, refresh):
        yield
