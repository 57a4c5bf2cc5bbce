"""Late messages, failed reports and old RPC versions, each met at the worst moment."""

import asyncio

import pytest
from kilonova.compute.driver import Guest
from kilonova.compute.drivers.fake.driver import FakeDriver
from kilonova.conductor.operations.build import AssignBuild
from kilonova.conductor.service import serve_conductor
from kilonova.objects.messages.servers import MoveKind, Route, Stage
from kilonova.rpc.compute import ComputeAPI
from kilonova.rpc.conductor import ConductorAPI
from kilonova.rpc.levels import Levels
from kilonova.testing import eventually
from oslo_messaging import MessagingTimeout

from tests.functional.drivers import running
from tests.support.clouds import cloud_of, flavor, host, new_uuid, settings_for, spec
from tests.support.moving import QUICK_LEASES, built_on, move, rest


@pytest.fixture
async def cloud(tmp_path):
    async with cloud_of(tmp_path, host("a"), host("b"), host("c"), **QUICK_LEASES) as cloud:
        yield cloud


def record_spawns(driver):
    spawned, spawn = [], driver.spawn

    async def recording(guest):
        spawned.append(guest.uuid)
        await spawn(guest)

    driver.spawn = recording
    return spawned


@pytest.mark.parametrize("level", ["1.0", "1.1"])
async def test_build_that_comes_again_late_starts_no_second_copy(tmp_path, monkeypatch, level):
    send, sent = ComputeAPI.build_server, []

    async def remember(*args, **more):
        sent.append((args, more))
        await send(*args, **more)

    monkeypatch.setattr(ComputeAPI, "build_server", remember)
    async with cloud_of(
        tmp_path, host("a"), host("b"), upgrade_levels={"conductor": level}
    ) as cloud:
        server, spawned = await built_on(cloud, "a"), record_spawns(cloud.drivers["a"])
        await (cloud.delete(server.uuid) if level == "1.0" else move(cloud, "live_migrate", server))
        args, more = sent[0]
        await send(*args, **more)
        later = await built_on(cloud, "a")  # an agent takes its messages in order
        assert spawned == [later.uuid]


async def test_unanswered_question_about_a_guest_costs_one_line(cloud, monkeypatch, caplog):
    async def unanswered(*args):
        raise MessagingTimeout("no answer")

    monkeypatch.setattr(ConductorAPI, "find_disowned", unanswered)
    await move(cloud, "live_migrate", await built_on(cloud, "a"))
    await eventually(lambda: "no answer" in caplog.text)
    assert "Traceback" not in caplog.text


@pytest.mark.parametrize("broken", ["own", "other"])
async def test_claim_is_kept_until_the_destroyed_servers_own_node_is_reported(tmp_path, broken):
    attributes, failed = {"reports_after_changes": True, "nodes": ["one", "two"]}, []
    async with (
        cloud_of(tmp_path, **QUICK_LEASES) as cloud,
        running(cloud, "a", attributes=attributes) as agent,
    ):
        [server] = await cloud.build()

        def fail(tree, node, _):
            if (node == server.node) == (broken == "own"):
                failed.append(node)
                raise RuntimeError("The node cannot be read.")

        agent.driver.script = fail
        await cloud.conductor.delete_server(cloud.context, server.uuid)
        if broken == "own":
            await eventually(lambda: len(failed) > 1, 20)  # the destroy has been repeated
            assert await cloud.used() == {server.node: 1}
            agent.driver.script = None
        assert ((await rest(cloud, server)).status, await cloud.used()) == ("DELETED", {})


@pytest.mark.parametrize(("level", "claimed"), [("kilo", False), ("4.3", False), ("4.4", True)])
async def test_devices_are_claimed_or_refused_under_an_old_scheduler_api(tmp_path, level, claimed):
    gpu = {"vendor_id": "10de", "product_id": "2236"}
    sections = {"pci": {"alias": [{"name": "gpu", **gpu}]}, "upgrade_levels": {"scheduler": level}}
    async with cloud_of(tmp_path, host("a", pci_pools=[{**gpu, "count": 1}]), **sections) as cloud:
        [server] = await cloud.build(flavor(specs={"pci_passthrough:alias": "gpu:1"}))
        assert await cloud.used("CUSTOM_PCI_10DE_2236") == await cloud.used()
        assert server.status == ("ACTIVE" if claimed else "ERROR")
        assert claimed or "needs PCI devices" in server.fault


async def test_delete_frees_a_claim_that_a_dead_conductor_never_heard_of(tmp_path, monkeypatch):
    monkeypatch.setattr(AssignBuild, "apply", lambda self, unit: [])
    async with cloud_of(tmp_path, host("a"), only=["scheduler"]) as cloud:
        parts = cloud.settings, cloud.transport, cloud.store, Levels(cloud.settings)
        async with serve_conductor(*parts):
            [uuid] = await cloud.start_build()
            assert await eventually(cloud.used) == {"a": 1}
        async with serve_conductor(*parts):
            assert ((await cloud.delete(uuid)).status, await cloud.used()) == ("DELETED", {})


async def test_host_that_a_resize_left_takes_the_server_back_in_an_evacuation(tmp_path):
    async with cloud_of(tmp_path, host("a"), host("b")) as cloud:
        server, _ = await move(cloud, "resize", await built_on(cloud, "a"), size=flavor(2))
        server, _ = await move(cloud, "evacuate", server)
        assert (server.status, server.host, await cloud.used()) == ("ACTIVE", "a", {"a": 2})


async def test_resize_under_an_old_scheduler_api_goes_on_to_another_host(tmp_path):
    hosts = host("a"), host("best", 64), host("c")
    async with cloud_of(tmp_path, *hosts, upgrade_levels={"scheduler": "4.3"}) as cloud:
        cloud.drivers["best"].failures[Stage.PREPARE] = 1
        server, _ = await move(cloud, "resize", await built_on(cloud, "a"), size=flavor(2))
        assert (server.host, await cloud.used()) == ("c", {"c": 2})


async def test_fake_agent_finds_its_guests_again(tmp_path):
    settings = settings_for(tmp_path, default={"compute_driver": "fake.FakeDriver"})
    before = FakeDriver(settings)
    kept, sent, gone = (Guest(new_uuid(), "name", "a", spec(), {}) for _ in range(3))
    await asyncio.gather(*map(before.spawn, (kept, sent, gone)))
    await before.send_guest(sent, Route(new_uuid(), MoveKind.LIVE, "a", "b"))
    await before.destroy(gone.uuid)
    after = FakeDriver(settings)
    assert (after.running, after.stopped) == ({kept.uuid}, {sent.uuid})
