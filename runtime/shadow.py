"""Assembling ``kilonova shadow run``: a bridge, a follower, a judge and the diagnostics."""

import contextlib
import functools
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from ..api.common.backend import Backend
from ..api.server import listen
from ..bridge.leader import BridgeProcess, contend
from ..bridge.nova_db.servers import nova_servers
from ..bridge.nova_db.source import read_only
from ..bridge.placement_copy import OurSide, StockSide, tables
from ..bridge.placement_copy.following import PlacementFollower
from ..bridge.shadow import checks
from ..bridge.shadow.nova_records import NovaRecords
from ..bridge.shadow.service import Shadow
from ..rpc import RpcServer, Transport
from ..rpc.diagnostics import DiagnosticsAPI
from ..rpc.levels import Levels
from ..rpc.scheduler import SchedulerAPI
from ..rpc.transport.memory import MemoryTransport
from ..rpc.transport.rabbit.tap import Tap
from ..scheduler.decisions.log import DecisionLog
from ..scheduler.diagnostics.service import MAX_CONCURRENT_CALLS, DiagnosticsEndpoint
from ..scheduler.loop import SchedulingLoop
from ..scheduler.pipeline import Pipeline
from ..scheduler.shadow import Judge
from ..settings import Settings, SettingsError
from ..settings.sections.placement import placement_database
from ..store import Store, open_store
from ..store.engine.database import Database
from ..store.placement.contents import no_progress
from .api import serve_with_logins
from .monitoring.monitor import Monitor


@dataclass(frozen=True)
class ShadowFlags:
    """What a shadow takes from its command line, and not from its configuration."""

    placement_config: Path
    port: int
    folder: Path  # for clouds.yaml


@contextlib.asynccontextmanager
async def shadow_service(
    flags: ShadowFlags, settings: Settings, levels: Levels, monitor: Monitor
) -> AsyncIterator[str]:
    """Run a shadow, and yield the text of its ``ready`` line. All checks come before any write."""
    if settings.default.transport_url.startswith("memory:"):
        raise SettingsError(
            "[DEFAULT] transport_url is not set to a broker. Give --config-file the nova.conf "
            "that nova-scheduler runs with."
        )
    pipeline, tap = Pipeline(settings), Tap(settings, SchedulerAPI.TOPIC)
    for_api = _for_diagnostics(settings, flags)
    async with contextlib.AsyncExitStack() as stack:
        enter = stack.enter_async_context
        listener = stack.enter_context(listen(for_api.kilonova_api))
        nova = NovaRecords(settings)
        stack.push_async_callback(nova.close)
        stock = await enter(_stock_placement(settings, flags.placement_config))
        await nova.check()
        await tap.check()
        store = await enter(_own_store(settings))

        is_idle = functools.partial(checks.check_is_idle, store)
        follower = PlacementFollower(stock, OurSide(store, no_progress), is_idle)
        counts = await follower.start()
        bridge = await enter(contend(settings, store))  # with no discovery, which writes to Nova
        await bridge.settled.wait()

        # The diagnostics have a bus inside the process, so that Nova's sees nothing of them.
        bus = await enter(MemoryTransport())
        judge = await enter(_judging(settings, store, pipeline, bus))
        backend = Backend.of(for_api, store, bus, levels)
        url = (await enter(serve_with_logins(backend, listener, read_only=True))).url

        shadow = Shadow(settings.bridge, store, follower, nova, judge, bridge.worst_lag)
        await enter(shadow.running())
        await enter(tap.reading(shadow.receive))
        await enter(_monitored(monitor, settings, store, bridge, shadow, tap))
        yield (
            f"shadow, {bridge.summary}, {counts['consumers']} consumers. Diagnostics are at {url}, "
            f"and their login is in {flags.folder / 'clouds.yaml'}"
        )


def _for_diagnostics(settings: Settings, flags: ShadowFlags) -> Settings:
    """Return settings that keep the API off Placement's port, Nova's folder and Keystone."""
    api = settings.kilonova_api.model_copy(update={"port": flags.port, "public_url": None})
    return settings.model_copy(
        update={
            "default": settings.default.model_copy(update={"state_path": flags.folder}),
            "kilonova_api": api,
            "keystone_authtoken": Settings().keystone_authtoken,
        }
    )


@contextlib.asynccontextmanager
async def _stock_placement(settings: Settings, config: Path) -> AsyncIterator[StockSide]:
    stock = StockSide(read_only(settings, *placement_database(config)), no_progress)
    try:
        await checks.check_rights(stock.database, [table.name for table in tables.ALL])
        await stock.check()
        yield stock
    finally:
        await stock.database.close()


@contextlib.asynccontextmanager
async def _own_store(settings: Settings) -> AsyncIterator[Store]:
    """Open the store, making its tables if the database is empty."""
    database = Database(settings)
    try:
        is_new = await checks.is_empty(database)
    finally:
        await database.close()
    async with open_store(settings, migrate=is_new, keep_trying=False) as store:
        await checks.check_store(store, settings.bridge.lease_time)
        yield store


@contextlib.asynccontextmanager
async def _judging(
    settings: Settings, store: Store, pipeline: Pipeline, bus: Transport
) -> AsyncIterator[Judge]:
    """Keep an index for a judge and for the diagnostics. Nothing is ever claimed through it."""
    decision_log = DecisionLog(store, f"{settings.default.host} (shadow)")
    async with (
        SchedulingLoop(store, pipeline) as loop,
        decision_log.writing(),
        nova_servers(settings) as find_in_nova,
    ):
        diagnostics = DiagnosticsEndpoint(store, pipeline, loop, decision_log, None, find_in_nova)
        async with RpcServer(
            bus, [diagnostics], topic=DiagnosticsAPI.TOPIC, pool_size=MAX_CONCURRENT_CALLS
        ):
            yield Judge(store, pipeline, loop, decision_log)


def _monitored(
    monitor: Monitor,
    settings: Settings,
    store: Store,
    bridge: BridgeProcess,
    shadow: Shadow,
    tap: Tap,
) -> contextlib.AbstractAsyncContextManager[None]:
    def lags() -> dict[str, float]:
        return bridge.lags() | {"placement": time.monotonic() - shadow.polled_at}

    async def is_current() -> None:
        if max(bridge.worst_lag(), *lags().values()) > settings.bridge.max_lag:
            raise TimeoutError("The store is over [bridge] max_lag behind Nova or Placement.")

    async def is_connected() -> None:
        if not tap.is_connected:
            raise ConnectionError("The shadow's queue is not being read.")

    monitor.lags, monitor.shadow_calls = lags, shadow.counts
    return monitor.probing(
        {"broker": is_connected, "database": store.feed.revision, "nova": is_current}
    )
