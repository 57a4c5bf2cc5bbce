"""``kilonova bridge``: mirror Nova's databases into the store."""

import contextlib
from argparse import Namespace
from collections.abc import AsyncIterator

from ...bridge.nova_db.source import api_database
from ...bridge.service import serve_bridge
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
    await run_until_stopped(_bridge, arguments, settings)


@contextlib.asynccontextmanager
async def _bridge(settings: Settings, levels: Levels, monitor: Monitor) -> AsyncIterator[str]:
    async with open_store(settings) as store, serve_bridge(settings, store) as running:

        async def is_current() -> None:
            if not running.is_current():
                raise TimeoutError("The store is over [bridge] max_lag behind Nova.")

        monitor.lags = running.lags
        async with monitor.probing({"database": store.feed.revision, "nova": is_current}):
            await running.caught_up.wait()
            yield f"bridge, {running.summary}"
