"""The ironic driver on a real ironic."""

import asyncio

import httpx
import pytest
from kilonova.objects import ImageMeta
from kilonova.store import schema
from kilonova.testing import all_ready, eventually
from kilonova.testing.server import USER

from tests.clients.ironic import Ironic
from tests.functional import test_ironic as scenarios
from tests.integration.deployments import Deployment
from tests.support.clouds import cloud_of, new_uuid
from tests.support.racks import Rack, Site, whole


@pytest.fixture
def ironic(running_server):
    return running_server(Ironic)


@pytest.fixture
async def rack(ironic):
    async with httpx.AsyncClient(auth=(USER, ironic.password), timeout=60, trust_env=False) as http:
        rack = Rack(http, ironic.url)
        await rack.empty()
        yield rack


@pytest.fixture
async def site(ironic, rack, tmp_path):
    async with cloud_of(tmp_path) as cloud:
        site = Site(cloud, rack, httpx.AsyncHTTPTransport(), **ironic.options)
        yield site
        await site.stop()


class TestDriver(scenarios.TestDriver):
    pass


async def test_the_specifications_example_through_a_compute_process(
    ironic, rack, services, transport_url, postgresql
):
    gold = {"cpus": 4, "memory_mb": 16384, "capabilities": "boot_mode:uefi,bios"}
    node_1, node_2 = await asyncio.gather(
        rack.enrol("ironic-gold", name="node-1", properties=gold),
        rack.enrol("ironic-silver", name="node-2", properties={"cpus": 2, "memory_mb": 8192}),
    )
    deployment = Deployment(services, transport_url, postgresql.create_database())
    own = {
        "host": "rack",
        "compute_driver": "ironic.IronicDriver",
        "state_path": services.folder / "rack",
        "update_resources_interval": 1,
    }
    config = services.config(DEFAULT=deployment.sections["DEFAULT"] | own, ironic=ironic.options)
    _, agent = all_ready(
        deployment.up([], "conductor,scheduler", wait=False),
        services.start("compute", "--config-file", config, wait=False),
    )

    def booting(mode):
        return {"capabilities:boot_mode": mode.lower()}

    async with deployment.tenant() as tenant:

        async def all_free():
            providers = await tenant.rows(schema.providers.select())
            return not any(each.reserved for p in providers for each in p.inventories.values())

        image = ImageMeta(id=new_uuid())
        for size, node in [
            (whole("CUSTOM_IRONIC_GOLD", **booting("BIOS")), node_1),
            (whole("CUSTOM_IRONIC_GOLD", **booting("UEFI")), node_1),
            (whole("CUSTOM_IRONIC_SILVER"), node_2),
        ]:
            await eventually(all_free)
            [server] = await tenant.build(size, image=image)
            assert (server.status, server.node) == ("ACTIVE", node), server.fault
            shown = await rack.reach(node, provision_state="active", instance_uuid=server.uuid)
            assert shown["instance_info"]["image_source"] == image.id
            await tenant.delete(server.uuid)

        await eventually(all_free)
        [refused] = await tenant.build(whole("CUSTOM_IRONIC_SILVER", **booting("UEFI")))
        assert refused.fault.startswith("No valid host")
    assert agent.stop() == 0
    assert ironic.password not in agent.output()
