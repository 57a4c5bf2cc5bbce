"""``kilonova up``: run a whole cloud in one process."""

import contextlib
import fcntl
import functools
from argparse import Namespace
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from ...fleet import read_fleet, uniform_fleet
from ...objects.errors import KilonovaError
from ...rpc.levels import Levels
from ...runtime.cloud import Cloud, run_cloud
from ...runtime.lifetime import run_until_stopped
from ...runtime.monitoring.monitor import Monitor
from ...scheduler.pipeline import Pipeline
from ...settings import Settings
from ...store.engine.dialects import DatabaseAddress
from ...store.queries.hosts import list_hosts

HOSTS_OF_A_NEW_CLOUD = 10


async def up(arguments: Namespace, settings: Settings) -> None:
    await run_until_stopped(functools.partial(_cloud, arguments), arguments, settings)


@contextlib.asynccontextmanager
async def _cloud(
    arguments: Namespace, settings: Settings, levels: Levels, monitor: Monitor
) -> AsyncIterator[str]:
    # All input is checked before the state folder is touched.
    Pipeline(settings)
    DatabaseAddress.from_settings(settings)
    fleet = read_fleet(arguments.fleet, settings) if arguments.fleet else None
    if arguments.hosts is not None:
        fleet = uniform_fleet(arguments.hosts)

    state, only = settings.default.state_path, arguments.only
    start = functools.partial(
        run_cloud,
        settings,
        if_new=uniform_fleet(HOSTS_OF_A_NEW_CLOUD),
        only=only,
        levels=levels,
        monitor=monitor,
    )
    if "api" not in only:
        with _sole_use(state):
            async with start(fleet) as cloud:
                yield f"{await _hosts(cloud)}, state in {state}"
        return

    from ...runtime.api import adopted, listen_anywhere, run_api_of

    with _sole_use(state), listen_anywhere(settings) as listener:
        async with (
            start(fleet and adopted(fleet)) as cloud,
            run_api_of(cloud, levels, listener, fleet, with_agent="compute" in only) as url,
        ):
            yield f"{await _hosts(cloud)}, API at {url}, state in {state}"


async def _hosts(cloud: Cloud) -> str:
    """Count every host, and not only those of the fleet: the Bare Metal API has one too."""
    hosts = await list_hosts(cloud.store, cloud.settings.default.default_availability_zone)
    return f"{len(hosts)} hosts"


@contextlib.contextmanager
def _sole_use(folder: Path) -> Iterator[None]:
    """Lock the state folder. Two processes would split the guests of each host between them."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise KilonovaError(f"Another kilonova up is using {folder}.") from None
        yield
