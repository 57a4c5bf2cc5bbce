"""``kilonova bridge``: mirror Nova's databases into the store."""

import contextlib
import functools
from argparse import Namespace
from collections.abc import AsyncIterator

from ...bridge.discovery import discovering_hosts
from ...bridge.leader import contend
from ...bridge.nova_db.source import api_database
from ...rpc.levels import Levels
from ...runtime.lifetime import run_until_stopped
from ...runtime.monitoring.monitor import Monitor
from ...settings import Settings, SettingsError
from ...store import open_store


async def bridge(arguments: Namespace, settings: Settings) -> None:
    await api_database(settings).close()  # a mistake is reported before anything is waited for
    if settings.kilonova_database.connection is None:
        raise SettingsError(
            "[database] connection is Nova's, so kilonova needs a database of its own. In a "
            "second --config-file, set [kilonova_database] connection."
        )
    await run_until_stopped(functools.partial(_bridge, arguments), arguments, settings)


@contextlib.asynccontextmanager
async def _bridge(
    arguments: Namespace, settings: Settings, levels: Levels, monitor: Monitor
) -> AsyncIterator[str]:
    discovery = functools.partial(discovering_hosts, settings, arguments.config_file)
    async with open_store(settings) as store, contend(settings, store, discovery) as running:

        async def is_current() -> None:
            if running.bridge and not running.bridge.is_current():
                raise TimeoutError("The store is over [bridge] max_lag behind Nova.")

        monitor.lags = running.lags
        async with monitor.probing({"database": store.feed.revision, "nova": is_current}):
            await running.settled.wait()
            yield f"bridge, {running.summary}"
