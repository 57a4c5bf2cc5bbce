"""The ironic driver on kilonova's own Bare Metal API. tests/clients repeats it on a real ironic."""

import asyncio

import httpx
import pytest
from kilonova.compute import Guest
from kilonova.objects import ImageMeta
from kilonova.objects.errors import KilonovaError, NoValidHost, Unavailable
from kilonova.store import schema
from kilonova.testing import eventually

from tests.support.api import URL, api_of
from tests.support.clouds import flavor, new_uuid, spec
from tests.support.racks import SIZES, Rack, Site, whole

GOLD = whole("CUSTOM_GOLD")
LARGE = flavor(vcpus=2, memory_mb=12288, root_gb=10)


@pytest.fixture
async def site(start):
    cloud = await start(kilonova_api={"max_limit": 4})
    async with api_of(cloud) as api:
        admin = api.credentials[0]
        site = Site(
            cloud,
            Rack(api.admin, f"{URL}/baremetal"),
            httpx.ASGITransport(api.app),
            auth_type="password",
            auth_url=f"{URL}/identity/v3",
            username=admin.username,
            password=admin.password,
            project_name=admin.project_name,
        )
        yield site
        await site.stop()


def rewriting(node, old, new):
    """Make one node seem to be in another state. Fake hardware never lingers or fails."""

    def tamper(request, response):
        if request.method != "GET" or not response.is_success:
            return None
        body = response.json()
        for each in body.get("nodes", [body]):
            if (each.get("uuid"), each.get("provision_state")) == (node, old):
                each.update(new)
        return httpx.Response(200, json=body)

    return tamper


class TestDriver:
    async def test_a_server_is_deployed_on_its_node_and_released(self, site):
        node = await site.rack.enrol("bare metal.gold", properties=SIZES)
        await site.start()
        assert await site.offers(node) == {"CUSTOM_BARE_METAL_GOLD": (1, 0)}

        [server] = await site.cloud.build(whole("CUSTOM_BARE_METAL_GOLD"))
        assert (server.status, server.node) == ("ACTIVE", node)
        await site.rack.reach(node, provision_state="active", instance_uuid=server.uuid)
        assert await site.driver.list_guests() == [server.uuid]
        assert await site.offers(node) == {"CUSTOM_BARE_METAL_GOLD": (1, 1)}

        assert (await site.cloud.delete(server.uuid)).status == "DELETED"
        await site.rack.reach(node, provision_state="available", instance_uuid=None)
        await site.report()
        assert await site.offers(node) == {"CUSTOM_BARE_METAL_GOLD": (1, 0)}

    async def test_a_failed_teardown_is_a_failure_even_after_a_restart(self, site):
        node = await site.rack.enrol(properties=SIZES)
        await site.start()
        await site.driver.spawn(guest := Guest(new_uuid(), "stuck", node, spec(), {}))

        # Ironic leaves such a node in "error", with no instance_uuid.
        def tamper(request, response):
            if request.method == "PUT":
                return httpx.Response(202)
            if request.url.path.endswith(node):
                failed = {"provision_state": "error", "last_error": "The BMC is silent."}
                return httpx.Response(200, json=response.json() | failed)
            return None

        site.wire.tamper = tamper
        for _ in range(2):
            with pytest.raises(KilonovaError, match="was not torn down: The BMC is silent"):
                await site.driver.destroy(guest.uuid)
            await site.start()
        site.wire.tamper = None
        await site.rack.reach(node, provision_state="available", instance_uuid=None)
        await site.driver.destroy(guest.uuid)
        assert not list(site.cloud.settings.default.state_path.glob("ironic_teardowns/*"))

    async def test_a_node_that_cannot_be_used_is_wholly_reserved(self, site):
        rack = site.rack
        ready, serviced, managed, foreign = await asyncio.gather(
            *(rack.enrol("gold") for _ in range(4))
        )
        await rack.call("PUT", f"/{serviced}/maintenance", {})
        await rack.move(managed, "manage", "manageable")
        await rack.set(foreign, instance_uuid=(stranger := new_uuid()))
        await rack.move(foreign, "active", "active")
        await site.start()
        for node in (serviced, managed, foreign):
            assert await site.offers(node) == {"CUSTOM_GOLD": (1, 1)}
        assert await site.offers(ready) == {"CUSTOM_GOLD": (1, 0)}

        # What someone else deployed is not ours to destroy.
        await site.driver.destroy(stranger)
        await rack.reach(foreign, provision_state="active", instance_uuid=stranger)

        await rack.call("DELETE", f"/{managed}")
        await site.report()
        assert (await site.providers()).keys() == {ready, serviced, foreign}

    async def test_traits_follow_the_node_and_an_operators_survive(self, site):
        node = await site.rack.enrol("gold", properties={"capabilities": "boot_mode:uefi,bios"})
        await site.rack.call("PUT", f"/{node}/traits", {"traits": ["CUSTOM_A", "CUSTOM_B"]})
        await site.start()
        await site.add_operator_trait(node, "CUSTOM_MINE")
        await site.rack.call("DELETE", f"/{node}/traits/CUSTOM_A")
        await site.report()
        assert {t for t in (await site.providers())[node].traits if t.startswith("CUSTOM")} == {
            "CUSTOM_B",
            "CUSTOM_MINE",
            "CUSTOM_CAPABILITY_BOOT_MODE_UEFI",
            "CUSTOM_CAPABILITY_BOOT_MODE_BIOS",
        }

        await site.stop()
        await site.rack.call("DELETE", f"/{node}/traits/CUSTOM_B")
        await site.rack.set(node, properties={})
        await site.start()
        assert (await site.providers())[node].traits == {"COMPUTE_NODE", "CUSTOM_MINE"}

    async def test_a_node_with_no_class_takes_one_of_many_racing_claims(self, site):
        node = await site.rack.enrol(properties=SIZES)
        await site.start()
        offered = {"VCPU": (4, 0), "MEMORY_MB": (16384, 0), "DISK_GB": (100, 0)}
        assert await site.offers(node) == offered
        sizes = [flavor(memory_mb=size) for size in (512, 8192, 8193, 16384) * 3]
        claims = await asyncio.gather(*map(site.cloud.place, sizes), return_exceptions=True)
        assert [claim for claim in claims if not isinstance(claim, NoValidHost)] == ["rack"]

    async def test_the_nodes_own_claim_is_the_last_guard(self, site):
        node = await site.rack.enrol(properties=SIZES)
        await site.start()
        guests = [Guest(new_uuid(), "racer", node, spec(), {}) for _ in range(3)]
        results = await asyncio.gather(*map(site.driver.spawn, guests), return_exceptions=True)
        [winner] = [g.uuid for g, result in zip(guests, results, strict=True) if result is None]
        assert all("taken by another server" in str(result) for result in results if result)
        for loser in {guest.uuid for guest in guests} - {winner}:
            await site.driver.destroy(loser)
        await site.rack.reach(node, provision_state="active", instance_uuid=winner)

    async def test_a_renamed_agent_keeps_its_nodes_and_finds_new_ones(self, site):
        """Nova's bug 1866380."""
        nodes = await asyncio.gather(*(site.rack.enrol("gold") for _ in range(10)))
        await site.start("Rack1")
        [old] = await site.cloud.build(GOLD)
        await site.start("rack1")
        nodes += await asyncio.gather(*(site.rack.enrol("gold") for _ in range(10)))

        site.wire.requests.clear()
        await site.report()
        assert len(site.wire.requests) == 6  # five pages of four, and an empty one
        assert len(await site.cloud.rows(schema.hosts.select())) == 1
        assert await site.driver.list_guests() == [old.uuid]
        await site.cloud.select(spec(GOLD), count=19)
        assert await site.cloud.used("CUSTOM_GOLD") == dict.fromkeys(nodes, 1)

    async def test_a_node_is_no_candidate_from_the_delete_until_it_is_clean(self, site):
        """Nova's bugs 1974070 and 1771577."""
        await asyncio.gather(site.rack.enrol("gold"), site.rack.enrol("gold"))
        await site.start()
        first, _ = await site.cloud.build(GOLD, count=2)
        site.wire.tamper = rewriting(first.node, "available", {"provision_state": "clean wait"})

        await site.cloud.delete(first.uuid)
        [refused] = await site.cloud.build(GOLD)
        assert refused.fault.startswith("No valid host")
        assert await site.offers(first.node) == {"CUSTOM_GOLD": (1, 1)}

        site.wire.tamper = None
        await site.rack.reach(first.node, provision_state="available")
        await site.report()
        [built] = await site.cloud.build(GOLD)
        assert (built.status, built.node) == ("ACTIVE", first.node)

    async def test_an_old_claim_is_carried_over_to_a_new_class(self, site):
        """Nova's bug 1724589."""
        nodes = await asyncio.gather(*(site.rack.enrol(properties=SIZES) for _ in range(2)))
        await site.start()
        [old] = await site.cloud.build(LARGE)
        for node in nodes:
            await site.rack.set(node, resource_class="gold")
        await site.report()
        assert await site.cloud.used("CUSTOM_GOLD") == {old.node: 1}
        assert await site.cloud.used("VCPU") == {}

        [new], [refused] = await site.cloud.build(GOLD), await site.cloud.build(GOLD)
        assert {old.node, new.node} == set(nodes)
        assert refused.fault.startswith("No valid host")

    async def test_a_failed_deployment_frees_its_node_and_says_why(self, site):
        node = await site.rack.enrol("gold")
        await site.start()
        failure = {"provision_state": "deploy failed", "last_error": "no disk"}
        site.wire.tamper = rewriting(node, "active", failure)
        [server] = await site.cloud.build(GOLD)
        assert server.status == "ERROR"
        assert "no disk" in server.fault
        await site.rack.reach(node, provision_state="available", instance_uuid=None)

    async def test_a_build_that_a_crash_cut_short_is_not_taken_for_done(self, site):
        node = await site.rack.enrol("gold")
        await site.start()
        [guest] = await site.cloud.start_build(whole("CUSTOM_ABSENT"))
        await site.cloud.delete(guest)
        await site.rack.set(node, instance_uuid=guest, instance_info={"kilonova_host": "rack"})
        assert await site.driver.list_guests() == []
        assert await eventually(site.driver.list_guests) == [guest]
        await site.rack.reach(node, provision_state="active")

        await site.start()  # now that it is listed, the agent can find it disowned
        await site.rack.reach(node, provision_state="available", instance_uuid=None)

    async def test_a_lost_answer_does_not_fail_a_build(self, site):
        node = await site.rack.enrol("gold")
        await site.start()

        def lose_writes(request, response):
            if request.method != "GET":
                raise httpx.ReadTimeout("lost")

        site.wire.tamper = lose_writes
        [server] = await site.cloud.build(GOLD)
        assert (server.status, server.node) == ("ACTIVE", node)
        assert (await site.cloud.delete(server.uuid)).status == "DELETED"


def refuse_connection(request, response):
    raise httpx.ConnectError("refused")


@pytest.mark.parametrize(
    ("tamper", "error"),
    [
        (refuse_connection, Unavailable),
        (lambda *_: httpx.Response(503), Unavailable),
        (lambda *_: httpx.Response(200, text="<html>"), Unavailable),
        (lambda *_: httpx.Response(200, json={}), Unavailable),
        (lambda *_: httpx.Response(200, json={"nodes": [], "next": "more"}), Unavailable),
        (lambda request, _: "marker" in request.url.params and httpx.Response(404), Unavailable),
        (lambda *_: httpx.Response(403), KilonovaError),
    ],
)
async def test_a_failed_listing_never_looks_like_no_nodes(site, tamper, error):
    await asyncio.gather(*(site.rack.enrol("gold") for _ in range(5)))
    await site.start()
    before = await site.providers()
    site.wire.tamper = tamper
    with pytest.raises(error):
        await site.report()
    assert len(before) == 5
    assert await site.providers() == before


async def test_malformed_properties_spoil_only_their_own_node(site):
    odd = {"cpus": "many", "memory_mb": 10**20, "local_gb": [], "capabilities": 7}
    bad, good = await site.rack.enrol(properties=odd), await site.rack.enrol(properties=SIZES)
    await site.start()
    assert await site.offers(bad) == {}
    assert (await site.cloud.build(LARGE))[0].node == good


async def test_an_agent_manages_only_its_conductor_group(site):
    await site.rack.enrol("gold")
    ours = await site.rack.enrol("gold", conductor_group="east")
    site.options = site.options.model_copy(update={"conductor_group": "east"})
    await site.start()
    assert (await site.providers()).keys() == {ours}


async def test_each_node_has_its_own_architecture_and_capabilities(site):
    arm = {"cpu_arch": "aarch64", "capabilities": "boot_mode:uefi,bios,gpus:4"}
    nodes = {
        await site.rack.enrol("gold", properties=properties): name
        for name, properties in {"arm": arm, "x86": {"cpu_arch": "AMD64"}, "bare": {}}.items()
    }
    await site.start()

    async def fitting(architecture=None, **specs):
        image = ImageMeta.from_glance({"properties": {"hw_architecture": architecture}})
        request = spec(whole("CUSTOM_GOLD", **specs), image=image).obj_to_primitive()
        cloud = site.cloud
        try:  # with no UUIDs, nothing is claimed
            [found] = await cloud.scheduler.select_destinations(cloud.context, request, [])
        except NoValidHost:
            return set()
        return {nodes[each.nodename] for each in found}

    assert await fitting() == {"arm", "x86", "bare"}
    assert await fitting("x86_64") == {"x86"}
    assert await fitting("aarch64", cpu_arch="aarch64") == {"arm"}
    assert await fitting(**{"capabilities:cpu_arch": "<in> AMD"}) == {"x86"}
    assert await fitting(**{"capabilities:gpus": ">= 2"}) == {"arm"}
    assert await fitting(**{"capabilities:boot_mode": "bios"}) == {"arm"}
    assert await fitting(gpus="2") == {"x86", "bare"}

    arm_node, x86_node, _ = nodes
    await site.rack.set(x86_node, properties=arm)
    await site.rack.call("PUT", f"/{arm_node}/maintenance", {})
    await site.rack.call("DELETE", f"/{arm_node}")
    await site.report()
    assert (await fitting("x86_64"), await fitting("aarch64")) == (set(), {"x86"})
    assert arm_node not in {row.uuid for row in await site.cloud.rows(schema.details.select())}
