"""The agent that `kilonova up` runs for the nodes of its own Bare Metal API."""

import contextlib

import httpx
from kilonova.api.common.backend import Backend
from kilonova.api.identity.passwords import enrol_users
from kilonova.api.server import listen, local_url, serve_api
from kilonova.runtime.baremetal import simulate_baremetal
from kilonova.store import schema
from kilonova.testing import eventually

from tests.support.api import log_in
from tests.support.racks import Rack, whole


async def test_the_agent_starts_with_the_first_node_and_carries_on_after_a_restart(start):
    cloud = await start(kilonova_api={"port": 0})
    backend = Backend.of(cloud.settings, cloud.store, cloud.transport)
    async with contextlib.AsyncExitStack() as stack:
        listener = stack.enter_context(listen(cloud.settings.kilonova_api))
        url = local_url(cloud.settings.kilonova_api, listener)
        [admin] = await enrol_users(backend, "tests", {})
        await stack.enter_async_context(serve_api(backend, listener))
        http = await stack.enter_async_context(httpx.AsyncClient(base_url=url, trust_env=False))
        rack = Rack(await log_in(http, admin.username, admin.password), "/baremetal")
        arguments = cloud.settings, cloud.transport, backend.levels, cloud.store, url, admin

        async def offered():
            providers = await cloud.rows(schema.providers.select())
            return any(each.capacity for p in providers for each in p.inventories.values())

        async with simulate_baremetal(*arguments):
            assert await cloud.rows(schema.hosts.select()) == []
            node = await rack.enrol("gold")
            await eventually(offered)
            [server] = await cloud.build(whole("CUSTOM_GOLD"))
            assert (server.status, server.host, server.node) == ("ACTIVE", "baremetal", node)

        async with simulate_baremetal(*arguments):
            await cloud.delete(server.uuid)
            await rack.reach(node, provision_state="available", instance_uuid=None)
