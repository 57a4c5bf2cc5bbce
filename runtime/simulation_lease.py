"""Letting only one process at a time run the agents of a database's simulated hosts.

Two would split each host's guests between them. One lease stands for all of those hosts, as a
holder for each would cost thousands of calls a minute.
"""

import contextlib
import socket
from collections.abc import AsyncIterator

from ..objects.errors import HostTaken, Unavailable
from ..providers.names import MAX_NAME_LENGTH
from ..rpc.levels import SERVICE_VERSION
from ..rpc.periodic import every_until
from ..settings import Settings
from ..store import Store
from ..store.process_leases import SIMULATION_LEASE


@contextlib.asynccontextmanager
async def holding_simulated_hosts(settings: Settings, store: Store) -> AsyncIterator[None]:
    """Hold the lease. Raise ``HostTaken`` if another process has it, or takes it meanwhile."""
    name, seconds = _holder(settings, store), settings.default.service_down_time

    async def take() -> None:
        lease = await SIMULATION_LEASE.take(store, name, SERVICE_VERSION, seconds)
        if lease.holder != name:
            raise HostTaken(
                f"Another kilonova up, in {lease.holder}, runs the simulated hosts of "
                f"{store.database.address.shown}, and only one may. Stop it, or leave compute out "
                f"of --only. One that was killed counts for {seconds:g} seconds."
            )

    await take()
    try:
        async with every_until(HostTaken, seconds / 4, "Renewing the simulation's lease", take):
            yield
    finally:
        with contextlib.suppress(Unavailable):
            await SIMULATION_LEASE.release(store, name)


def _holder(settings: Settings, store: Store) -> str:
    """Name the state folder, which has one process at a time, so that a restart need not wait."""
    folder, file = settings.default.state_path.resolve(), store.database.address.file
    if file and file.resolve().parent == folder:
        return "the folder that has the database"  # which holds when both are moved or copied
    return f"{socket.gethostname()}:{folder}"[-MAX_NAME_LENGTH:]
