"""Power actions, rebuilds and shelving, and how they meet moves, failures and old services."""

import asyncio
from dataclasses import replace

import pytest
from kilonova.compute import Task
from kilonova.objects import ImageMeta
from kilonova.objects.errors import Conflict, InvalidRequest, NoValidHost, Unavailable
from kilonova.objects.messages.servers import Stage
from kilonova.rpc.scheduler import SchedulerAPI
from kilonova.store import schema
from kilonova.store.audit.checks import audit
from kilonova.store.inventory.hosts import SetForcedDown
from kilonova.testing import eventually
from oslo_messaging import MessagingTimeout

from tests.support.clouds import flavor, host, new_uuid


async def do(cloud, server, method, *args, **options):
    """Call a method of the conductor on a server, and return the server once it is idle."""
    await getattr(cloud.conductor, method)(cloud.context, server.uuid, *args, **options)
    return (await cloud.settle([server.uuid]))[0]


def running(cloud):
    return {name for name, driver in cloud.drivers.items() if driver.running}


def image(**properties):
    return ImageMeta.from_glance({"id": new_uuid(), "properties": properties})


async def force_down(cloud, name):
    [row] = await cloud.rows(schema.hosts.select().where(schema.hosts.c.name == name))
    await cloud.store.write(SetForcedDown(row.uuid, True))


async def drop_tasks(cloud, name):
    """Make a host look as it does when its driver was written for the last release."""
    hypervisor = replace(cloud.drivers[name].hypervisor, tasks=frozenset())
    update = schema.hosts.update().where(schema.hosts.c.name == name).values(hypervisor=hypervisor)
    await cloud.store.database.write(lambda connection: connection.execute(update))


async def test_each_power_action_reaches_the_guest_and_keeps_the_claim(start):
    cloud = await start(host("a"))
    [server] = await cloud.build()
    for task, state, undo in [
        ("stop", "stopped", "start"),
        ("pause", "paused", "unpause"),
        ("suspend", "suspended", "resume"),
        ("stop", "stopped", "hard_reboot"),
    ]:
        assert (await do(cloud, server, "run_task", task)).state == state
        assert (running(cloud), await cloud.used()) == (set(), {"a": 1})
        with pytest.raises(Conflict, match=f"vm_state {state}"):
            await do(cloud, server, "run_task", "reboot")
        assert await do(cloud, server, "run_task", undo) == server
        assert running(cloud) == {"a"}


async def test_failed_stop_changes_nothing_and_failed_rebuild_is_an_error_that_keeps_its_host(
    start,
):
    cloud = await start(host("a"), host("b"))
    [server] = await cloud.build(force_hosts=["a"])
    cloud.drivers["a"].failures.update([Task.STOP, Task.REBUILD])
    assert await do(cloud, server, "run_task", "stop") == server
    broken = await do(cloud, server, "rebuild_server", image())
    assert (broken.status, broken.host) == ("ERROR", "a")
    assert "set to fail its rebuild" in broken.fault
    assert await do(cloud, server, "rebuild_server", image()) == server
    assert await audit(cloud.store) == []


async def test_slow_task_is_repeated_excludes_others_and_gives_way_to_a_delete(start):
    cloud = await start(host("a"), conductor={"lease_time": 0.2})
    [server] = await cloud.build()
    gate = cloud.drivers["a"].gates[Task.STOP] = asyncio.Event()
    await cloud.conductor.run_task(cloud.context, server.uuid, "stop")
    with pytest.raises(Conflict, match="until its stop step has ended"):
        await do(cloud, server, "migrate_server")

    async def is_repeated():
        return (await cloud.rows(schema.operations.select()))[0].epoch > 1

    await eventually(is_repeated)
    await cloud.conductor.delete_server(cloud.context, server.uuid)
    gate.set()
    assert (await cloud.settle([server.uuid]))[0].status == "DELETED"
    await eventually(lambda: not cloud.drivers["a"].guests)
    assert await audit(cloud.store) == []


async def test_task_whose_host_goes_down_ends_in_error_and_can_be_evacuated(start):
    cloud = await start(host("a"), host("b"), conductor={"lease_time": 0.2})
    [server] = await cloud.build(force_hosts=["a"])
    gate = cloud.drivers["a"].gates[Task.SHELVE] = asyncio.Event()
    await cloud.conductor.run_task(cloud.context, server.uuid, "shelve")
    await force_down(cloud, "a")
    assert "The host went down" in (await cloud.settle([server.uuid]))[0].fault
    gate.set()
    moved = await do(cloud, server, "evacuate_server", stopped=True)
    assert (moved.status, moved.host, moved.state) == ("ACTIVE", "b", "stopped")
    assert cloud.drivers["b"].stopped == {server.uuid}


async def test_driver_without_tasks_refuses_them_and_is_given_no_stopped_guest(start):
    cloud = await start(host("a"), host("old", vcpus=64, memory_mb=65536), host("b"))
    [stopped], [other] = [await cloud.build(force_hosts=[name]) for name in ("a", "old")]
    await drop_tasks(cloud, "old")
    before = await cloud.rows(schema.servers.select())
    with pytest.raises(InvalidRequest, match="driver of its host does not support"):
        await do(cloud, other, "rebuild_server", image(), "renamed")
    assert await cloud.rows(schema.servers.select()) == before

    await do(cloud, stopped, "run_task", "stop")
    with pytest.raises(InvalidRequest, match="cannot leave a guest stopped"):
        await do(cloud, stopped, "migrate_server", "old")
    assert (await do(cloud, stopped, "migrate_server")).host == "b"


@pytest.mark.parametrize("kind", ["conductor", "compute"])
async def test_pin_to_the_last_release_refuses_tasks(start, kind):
    cloud = await start(host("a"), upgrade_levels={kind: "betelgeuse"})
    [server] = await cloud.build()
    with pytest.raises(Conflict, match=f"{kind} RPC is capped at 1.1"):
        await do(cloud, server, "run_task", "stop")


async def test_guest_keeps_its_state_through_moves_and_rebuilds(start):
    cloud = await start(host("a"), host("b"))
    [server] = await cloud.build(force_hosts=["a"])
    await do(cloud, server, "run_task", "stop")
    with pytest.raises(Conflict, match="vm_state stopped"):
        await do(cloud, server, "live_migrate_server")
    for method, args in [
        ("rebuild_server", [image()]),
        ("resize_server", [flavor(2)]),
        ("revert_resize", []),
    ]:
        assert (await do(cloud, server, method, *args)).state == "stopped"
        assert running(cloud) == set()

    await do(cloud, server, "run_task", "start")
    await do(cloud, server, "run_task", "pause")
    cloud.drivers["a"].failures[Stage.SEND] = 1
    for expected in ("a", "b"):
        moved = await do(cloud, server, "live_migrate_server")
        assert (moved.host, moved.state, running(cloud)) == (expected, "paused", set())


async def test_rebuild_is_refused_if_the_host_or_the_claim_cannot_take_the_image(start):
    cloud = await start(host("full", vcpus=1, traits=["HW_CPU_X86_AVX"]), host("other"))
    [server] = await cloud.build(force_hosts=["full"])
    before = await cloud.rows(schema.servers.select())
    for properties, error, message in [
        ({"hw_architecture": "aarch64"}, NoValidHost, "image"),
        ({"trait:CUSTOM_GOLD": "required"}, InvalidRequest, "lacks CUSTOM_GOLD"),
        ({"hw_numa_nodes": "1"}, InvalidRequest, "NUMA"),
    ]:
        with pytest.raises(error, match=message):
            await do(cloud, server, "rebuild_server", image(**properties))
    assert await cloud.rows(schema.servers.select()) == before
    fitting = image(**{"trait:HW_CPU_X86_AVX": "required"})
    assert await do(cloud, server, "rebuild_server", fitting) == server


async def test_shelved_server_frees_its_host_and_stays_shelved_until_there_is_room(start):
    cloud = await start(host("a", vcpus=1, zone="east"), host("b", vcpus=1, zone="west"))
    [server] = await cloud.build(zone="east")
    shelved = await do(cloud, server, "run_task", "shelve")
    assert (shelved.host, shelved.state, await cloud.used()) == (None, "shelved_offloaded", {})
    assert [row.name for row in await cloud.rows(schema.images.select())] == ["server-0-shelved"]
    assert await audit(cloud.store) == []

    await cloud.build(zone="east")
    assert await do(cloud, server, "unshelve_server") == shelved
    back = await do(cloud, server, "unshelve_server", any_zone=True)
    assert (back.host, back.state, await cloud.used()) == ("b", None, {"a": 1, "b": 1})
    assert await cloud.rows(schema.images.select()) == []

    await do(cloud, server, "run_task", "shelve")
    await cloud.delete(server.uuid)
    assert await cloud.rows(schema.images.select()) == []
    assert await audit(cloud.store) == []


async def test_stop_that_fails_after_it_was_repeated_leaves_the_state_unknown(start):
    cloud = await start(host("a"), conductor={"lease_time": 0.1})
    [server], driver = await cloud.build(), cloud.drivers["a"]
    driver.gates[Task.STOP], driver.failures[Task.STOP] = asyncio.Event(), 1
    await cloud.conductor.run_task(cloud.context, server.uuid, "stop")

    async def is_repeated():
        return any(
            row.epoch > row.step_epoch for row in await cloud.rows(schema.operations.select())
        )

    await eventually(is_repeated)
    driver.gates[Task.STOP].set()
    assert (await cloud.settle([server.uuid]))[0].status == "ERROR"


async def test_rebuild_that_no_scheduler_checks_is_unavailable(start, monkeypatch):
    async def time_out(*args):
        raise MessagingTimeout("no answer")

    cloud = await start(host("a"))
    [server] = await cloud.build()
    monkeypatch.setattr(SchedulerAPI, "select_destinations", time_out)
    with pytest.raises(Unavailable, match="could not check the image"):
        await do(cloud, server, "rebuild_server", image())
