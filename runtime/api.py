"""Assembling the API service, for ``kilonova api`` and ``kilonova up``.

No other module of this package imports FastAPI, which is slow to load.
"""

import contextlib
import logging
import socket
import uuid
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

from ..api.common.backend import Backend
from ..api.default_catalog import default_catalog
from ..api.identity.passwords import Credentials, enrol_users
from ..api.identity.tokens import project_id, user_id
from ..api.server import PortTaken, listen, local_url, serve_api
from ..fleet import Fleet
from ..fleet.model import FleetFlavor
from ..fleet.parsing.naming import derived_uuid
from ..objects.flavor import flavor_for
from ..rpc.levels import Levels
from ..settings import Settings
from ..store import Store, open_store
from ..store.catalog.items import FlavorRecord
from .baremetal import simulate_baremetal
from .cloud import Cloud
from .clouds_file import read_passwords, write_clouds
from .monitoring.monitor import Monitor
from .services import shared_bus
from .versions import registered

LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunningApi:
    """The URLs of an API that is being served, and its admin's credentials."""

    url: str
    local_url: str
    admin: Credentials | None  # None when users are Keystone's


@contextlib.asynccontextmanager
async def api_service(settings: Settings, levels: Levels, monitor: Monitor) -> AsyncIterator[str]:
    """Run the API in a process of its own, and yield the text of its ``ready`` line."""
    bus = shared_bus(settings)
    with listen(settings.kilonova_api) as listener:
        async with (
            open_store(settings) as store,
            bus,
            monitor.watching(bus, store),
            registered(settings, store, levels, ["api"]),
        ):
            if settings.api_database.connection is None:  # or the bridge copies Nova's flavors
                await default_catalog(store)
            async with serve_with_logins(Backend.of(settings, store, bus, levels), listener) as api:
                yield f"api at {api.url}"


def listen_anywhere(settings: Settings) -> socket.socket:
    """Listen on the API's port, or on a free one if the default port is taken.

    So several clouds can run side by side, as long as no port or public URL was asked for.
    """
    options = settings.kilonova_api
    try:
        return listen(options)
    except PortTaken:
        if "port" in options.model_fields_set or options.public_url:
            raise
        LOG.warning("The usual port, %s, is taken. Using a free one.", options.port)
        return listen(options.model_copy(update={"port": 0}))


def adopted(fleet: Fleet) -> Fleet:
    """Give the admin the servers of a fleet that names no owner, so `server list` shows them."""
    if fleet.project_id != derived_uuid("project_id", "fleet"):
        return fleet
    return replace(fleet, project_id=project_id("admin"), user_id=user_id("admin"))


@contextlib.asynccontextmanager
async def run_api_of(
    cloud: Cloud, levels: Levels, listener: socket.socket, fleet: Fleet | None, *, with_agent: bool
) -> AsyncIterator[str]:
    """Serve a cloud's APIs, with or without an agent for its bare metal, and yield their URL."""
    settings, store, transport = cloud.settings, cloud.store, cloud.transport
    await store_catalog(store, fleet)
    async with contextlib.AsyncExitStack() as stack:
        backend = Backend.of(settings, store, transport, levels)
        running = await stack.enter_async_context(serve_with_logins(backend, listener))
        if with_agent and running.admin:
            await stack.enter_async_context(
                simulate_baremetal(
                    settings, transport, levels, store, running.local_url, running.admin
                )
            )
        yield running.url


@contextlib.asynccontextmanager
async def serve_with_logins(
    backend: Backend, listener: socket.socket, read_only: bool = False
) -> AsyncIterator[RunningApi]:
    """Serve the APIs. Unless users are Keystone's, first write their logins to clouds.yaml."""
    options, default = backend.settings.kilonova_api, backend.settings.default
    path, local = default.state_path / "clouds.yaml", local_url(options, listener)
    url = (options.public_url or local).rstrip("/")
    users: list[Credentials] = []
    if backend.settings.keystone_authtoken.in_use:
        LOG.info("[keystone_authtoken] is set, so the built-in users and clouds.yaml are not used.")
    else:
        users = await enrol_users(backend, f"{default.host}:{path.resolve()}", read_passwords(path))
        write_clouds(path, url, users, options.ca_file)
    async with serve_api(backend, listener, read_only):
        yield RunningApi(url, local, users[0] if users else None)


async def store_catalog(store: Store, fleet: Fleet | None) -> None:
    """Store a fleet's flavors, and the flavors and the image that every cloud has."""
    flavors = fleet.flavors if fleet else {}
    await default_catalog(store, [_flavor(name, size) for name, size in flavors.items()])


def _flavor(name: str, size: FleetFlavor) -> FlavorRecord:
    """Return the catalog's record of a fleet file's flavor."""
    flavor = flavor_for(name, size.resources, size.extra_specs)
    key = str(uuid.uuid5(uuid.NAMESPACE_URL, f"kilonova:flavor:{name}"))
    sizes = flavor.vcpus, flavor.memory_mb, flavor.root_gb
    return FlavorRecord(key, name, *sizes, extra_specs=flavor.extra_specs)
