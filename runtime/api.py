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
from ..rpc.levels import Levels
from ..settings import Settings
from ..store import open_store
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
            _run_api(Backend.of(settings, store, bus, levels), listener) as running,
        ):
            yield f"api at {running.url}"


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
    async with contextlib.AsyncExitStack() as stack:
        backend = Backend.of(settings, store, transport, levels)
        running = await stack.enter_async_context(_run_api(backend, listener, fleet))
        if with_agent and running.admin:
            await stack.enter_async_context(
                simulate_baremetal(
                    settings, transport, levels, store, running.local_url, running.admin
                )
            )
        yield running.url


@contextlib.asynccontextmanager
async def _run_api(
    backend: Backend, listener: socket.socket, fleet: Fleet | None = None
) -> AsyncIterator[RunningApi]:
    flavors = fleet.flavors if fleet else {}
    await default_catalog(backend.store, [_flavor(name, size) for name, size in flavors.items()])
    async with serve_with_logins(backend, listener) as running:
        yield running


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


def _flavor(name: str, size: FleetFlavor) -> FlavorRecord:
    """Return the catalog's record of a fleet file's flavor."""
    others = dict(size.resources)
    others.setdefault("VCPU", others.get("PCPU", 0))  # a flavor of pinned CPUs has that many
    sizes = [others.pop(standard, 0) for standard in ("VCPU", "MEMORY_MB", "DISK_GB")]
    specs = {f"resources:{kind}": str(amount) for kind, amount in others.items()}
    key = str(uuid.uuid5(uuid.NAMESPACE_URL, f"kilonova:flavor:{name}"))
    return FlavorRecord(
        key, name, sizes[0], sizes[1], sizes[2], extra_specs={**specs, **size.extra_specs}
    )
