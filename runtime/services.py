"""Assembling ``kilonova conductor``, ``scheduler`` or ``compute`` in a process of its own.

Each ``*_service`` runs its service inside the block, and yields the text of its ``ready`` line.
"""

import contextlib
from collections.abc import AsyncIterator

from ..bridge.nova_db.servers import nova_servers
from ..compute.agent import serve_agent, stored_identity
from ..compute.driver import load_driver
from ..compute.drivers.fake.driver import FakeDriver
from ..compute.registration import locked_holder
from ..compute.tracker.provider_config import read_provider_config
from ..conductor.service import serve_conductor
from ..rpc import Transport
from ..rpc.levels import Levels
from ..scheduler.pipeline import Pipeline
from ..scheduler.service import serve_scheduler
from ..settings import Settings, SettingsError
from ..store import open_store
from .bus_guard import admitted, keep_off_nova
from .monitoring.bridge_watch import watching_bridge
from .monitoring.monitor import Monitor
from .monitoring.trace import open_bus
from .versions import following_conductor, registered


@contextlib.asynccontextmanager
async def conductor_service(
    settings: Settings, levels: Levels, monitor: Monitor
) -> AsyncIterator[str]:
    bus = shared_bus(settings)
    async with (
        open_store(settings) as store,
        bus,
        monitor.watching(bus, store),
        registered(settings, store, levels, ["conductor"]) as records,
        admitted(settings, bus, store, records),
        serve_conductor(settings, bus, store, levels),
    ):
        yield "conductor"


@contextlib.asynccontextmanager
async def scheduler_service(
    settings: Settings, levels: Levels, monitor: Monitor
) -> AsyncIterator[str]:
    Pipeline(settings)  # a filter that we lack is reported before anything is waited for
    bus = shared_bus(settings)
    async with (
        open_store(settings) as store,
        bus,
        monitor.watching(bus, store),
        registered(settings, store, levels, ["scheduler"]) as records,
        admitted(settings, bus, store, records),
        nova_servers(settings) as find_in_nova,
        serve_scheduler(settings, bus, store, find_in_nova=find_in_nova) as loop,
        watching_bridge(settings, store) as monitor.bridge_watch,
    ):
        monitor.measure(loop)
        yield f"scheduler, {len(loop.index.hosts)} hosts"


@contextlib.asynccontextmanager
async def compute_service(
    settings: Settings, levels: Levels, monitor: Monitor
) -> AsyncIterator[str]:
    bus, name = shared_bus(settings), settings.default.host
    additions, make_driver = read_provider_config(settings), load_driver(settings)
    # The lock comes before the driver, which may clear away what it takes for a crash's remains.
    with locked_holder(settings.default.state_path) as holder:
        driver = make_driver(settings)
        agent = settings, bus, levels, driver, stored_identity(settings.default.state_path), name
        async with bus, monitor.watching(bus):
            if isinstance(driver, FakeDriver):
                await keep_off_nova(settings, bus)
            async with (
                following_conductor(settings, bus, levels),
                serve_agent(*agent, additions=additions, holder=holder),
            ):
                additions.warn_of_unused()
                yield f"compute, host {name}"


def shared_bus(settings: Settings) -> Transport:
    """Return the configured bus, or raise SettingsError if other processes cannot reach it."""
    if settings.default.transport_url.startswith("memory:"):
        raise SettingsError(
            "A service on its own needs a broker to meet the others on. In --config-file, set "
            "[DEFAULT] transport_url = rabbit://USER:PASSWORD@HOST/. Or run them all: kilonova up"
        )
    return open_bus(settings)
