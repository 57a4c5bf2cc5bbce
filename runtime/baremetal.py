"""An agent with the ironic driver, for the nodes that are enrolled in our own Bare Metal API."""

import asyncio
import contextlib
import logging
import ssl
from collections.abc import AsyncIterator

import httpx

from ..api.identity.passwords import Credentials
from ..compute.agent import serve_agent, stored_identity
from ..compute.drivers.ironic import IronicDriver
from ..objects.errors import KilonovaError, Unavailable
from ..rpc import Transport
from ..rpc.levels import Levels
from ..settings import Settings
from ..settings.sections.ironic import IronicSettings
from ..store import Store
from ..store.inventory.baremetal import any_nodes

LOG = logging.getLogger(__name__)

HOST = "baremetal"
_POLL_SECONDS = 0.5  # between checks for a first node
_REPORT_SECONDS = 1.0
_START_SECONDS = 30  # how long the rest of the cloud waits for the agent


@contextlib.asynccontextmanager
async def simulate_baremetal(
    settings: Settings,
    transport: Transport,
    levels: Levels,
    store: Store,
    api_url: str,
    credentials: Credentials,
) -> AsyncIterator[None]:
    """Run the bare metal agent inside the block.

    It starts when the first node is enrolled, so a cloud that has none shows no host for it.
    ``api_url`` is where this process already serves the APIs, without a prefix or a proxy.
    ``credentials`` are an admin's.
    """
    own = _agent_settings(settings, api_url.rstrip("/"), credentials)
    state = own.default.state_path
    needed = state.exists() or await any_nodes(store)  # an earlier run has left a host
    serving = asyncio.Event()

    async def run() -> None:
        if not needed:
            await _wait_for_first_node(store)
        try:
            driver = IronicDriver(own, _connection(settings))
            async with serve_agent(own, transport, levels, driver, stored_identity(state), HOST):
                serving.set()
                await asyncio.Event().wait()
        except Exception as error:
            expected = isinstance(error, KilonovaError)
            LOG.error("Bare metal nodes will take no servers. %s", error, exc_info=not expected)
            serving.set()

    agent = asyncio.create_task(run())
    try:
        if needed:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(serving.wait(), _START_SECONDS)
        yield
    finally:
        agent.cancel()
        await asyncio.wait([agent])


async def _wait_for_first_node(store: Store) -> None:
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        with contextlib.suppress(Unavailable):
            if await any_nodes(store):
                return


def _connection(settings: Settings) -> httpx.AsyncHTTPTransport:
    """Return a transport that uses no proxy, and trusts only our certificate, under any name."""
    trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trust.check_hostname = False
    trust.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if certificate := settings.kilonova_api.cert_file:
        trust.load_verify_locations(certificate)
    return httpx.AsyncHTTPTransport(verify=trust)


def _agent_settings(settings: Settings, api_url: str, credentials: Credentials) -> Settings:
    ironic = IronicSettings(
        endpoint_override=f"{api_url}/baremetal",
        auth_type="password",
        auth_url=f"{api_url}/identity",
        username=credentials.username,
        password=credentials.password,
        project_name=credentials.project_name,
    )
    default = settings.default.model_copy(
        update={
            "host": HOST,
            "state_path": settings.default.state_path / HOST,
            "update_resources_interval": _REPORT_SECONDS,
        }
    )
    return settings.model_copy(update={"default": default, "ironic": ironic})
