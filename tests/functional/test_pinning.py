"""Our own agents pin guests, and keep the record through moves, failures and restarts."""

import logging
from dataclasses import replace

import pytest
from kilonova.compute import HostCell
from kilonova.compute.drivers.fake import FakeDriver
from kilonova.conductor.operations.move_steps import Move
from kilonova.objects import ImageMeta
from kilonova.objects.messages.servers import Stage
from kilonova.providers.numa.pinning import NodePinnings
from kilonova.runtime.cloud import run_cloud
from kilonova.store import schema
from kilonova.store.audit.checks import audit
from kilonova.store.inventory.pinnings import ReportPinnings
from kilonova.testing import eventually

from tests.support import moving
from tests.support.clouds import cloud_of, flavor, host, settings_for
from tests.support.moving import KINDS, begin, built_on, decide, move, rest

PINNED = {"hw:cpu_policy": "dedicated"}
NIC = {"vendor_id": "8086", "product_id": "1889"}
OFTEN = {"update_resources_interval": 0.1}


def numa_host(name, pcpus=16, **more):
    return host(name, memory_mb=16384, inventories={"PCPU": pcpus}, **{"numa_cells": 2} | more)


def pinned(vcpus, **specs):
    return flavor(vcpus, 1024, specs=PINNED | specs)


async def nodes(cloud):
    names = {row.uuid: row.name for row in await cloud.rows(schema.providers.select())}
    rows = await cloud.rows(schema.pinnings.select())
    return {names[row.uuid]: NodePinnings(*row) for row in rows}


async def taken(cloud):
    """Count each node's pinned CPUs, and check that none is pinned twice."""
    counts = {}
    for name, node in (await nodes(cloud)).items():
        assert sum(len(each.pinning.cpus) for each in node.held) == len(node.taken_cpus())
        counts |= {name: len(node.taken_cpus())} if node.held else {}
    return counts


async def test_rebuild_keeps_a_pinning_and_shelving_frees_it(start, spawned):
    cloud = await start(numa_host("a"))
    [server] = await cloud.build(pinned(4))
    await cloud.conductor.rebuild_server(cloud.context, server.uuid, ImageMeta())
    await cloud.settle([server.uuid])
    built, rebuilt = spawned
    assert len(rebuilt.pinning.cpus) == 4
    assert rebuilt.pinning == built.pinning
    await cloud.conductor.run_task(cloud.context, server.uuid, "shelve")
    await cloud.settle([server.uuid])
    assert await taken(cloud) == {}


@pytest.fixture
def spawned(monkeypatch):
    """The guests that drivers are given to run, in order."""
    guests = []

    def recording(method):
        async def record(self, guest, *route):
            guests.append(guest)
            await method(self, guest, *route)

        return record

    for name in ("spawn", "receive_guest", "restore_guest"):
        monkeypatch.setattr(FakeDriver, name, recording(getattr(FakeDriver, name)))
    return guests


async def test_two_cells_of_8_take_two_guests_of_5_and_another_after_a_delete(start, spawned):
    cloud = await start(numa_host("a"))
    first, second, third = [(await cloud.build(pinned(5)))[0] for _ in range(3)]
    assert [each.status for each in (first, second, third)] == ["ACTIVE", "ACTIVE", "ERROR"]
    assert "lack free CPUs" in third.fault
    assert [sorted(guest.pinning.cpus) for guest in spawned] == [
        [4, 5, 6, 7, 8],
        [16, 17, 18, 19, 20],
    ]
    assert await cloud.used("PCPU") == await taken(cloud) == {"a": 10}
    await cloud.delete(first.uuid)
    assert (await cloud.build(pinned(8)))[0].status == "ACTIVE"
    assert not await audit(cloud.store)


async def test_burst_fills_every_cell_without_a_failed_build(start, spawned):
    cloud = await start(*(numa_host(name) for name in "abc"))
    uuids = [uuid for _ in range(12) for uuid in await cloud.start_build(pinned(4))]
    assert {server.status for server in await cloud.settle(uuids)} == {"ACTIVE"}
    assert len(spawned) == 12
    assert await taken(cloud) == {"a": 16, "b": 16, "c": 16}
    assert not any(row.arrivals for row in await cloud.rows(schema.usages.select()))


async def test_guest_gets_whole_cores_huge_pages_and_a_cpu_for_its_emulator(start, spawned):
    cells = [{"count": 2, "threads": 2, "pages": {"2MB": 256, "1GB": 1}}]
    cloud = await start(numa_host("a", numa_cells=cells))
    specs = {
        "hw:numa_nodes": "2",
        "hw:mem_page_size": "large",
        "hw:cpu_thread_policy": "require",
        "hw:emulator_threads_policy": "isolate",
    }
    await built_on(cloud, "a", flavor(4, 2048, specs=PINNED | specs))
    pinning = spawned[0].pinning
    assert [(cell.page_size_kb, cell.pins) for cell in pinning.cells] == [
        (2**20, ((0, 4), (1, 5))),
        (2**20, ((2, 16), (3, 17))),
    ]
    assert pinning.emulator_cpu == 6
    [refused] = await cloud.build(flavor(4, 2048, specs=PINNED | specs))
    assert "lack free pages" in refused.fault


async def test_failed_build_frees_its_cpus(start):
    cloud = await start(numa_host("a", 32, faults={"fail_builds": True}), numa_host("b"))
    for _ in range(2):
        assert (await cloud.build(pinned(8)))[0].host == "b"
    assert await taken(cloud) == {"b": 16}


async def test_forced_guest_that_does_not_fit_is_refused_by_the_agent(start, spawned):
    cloud = await start(numa_host("a"))
    [server] = await cloud.build(pinned(9), force_hosts=["a"])
    assert (server.status, spawned) == ("ERROR", [])
    assert "numa.cpus" in server.fault


@pytest.mark.parametrize("kind", KINDS)
async def test_move_pins_afresh_on_its_destination(start, spawned, kind):
    cloud = await start(numa_host("a"), numa_host("b"), default=OFTEN)
    await built_on(cloud, "b", pinned(8))
    server, _ = await move(cloud, kind, await built_on(cloud, "a", pinned(4)), "b", pinned(4))
    assert (server.status, server.host) == ("ACTIVE", "b")
    assert spawned[-1].pinning.cpus == {16, 17, 18, 19}
    assert await cloud.used("PCPU") == {"b": 12}

    async def source_is_clear():  # which, after an evacuation, its agent finds out by itself
        return await taken(cloud) == {"b": 12}

    await eventually(source_is_clear)


@pytest.mark.parametrize("stage", [Stage.PREPARE, Stage.SEND])
async def test_move_that_fails_keeps_only_the_old_pinning(start, stage):
    cloud = await start(numa_host("a"), numa_host("b"))
    server = await built_on(cloud, "a", pinned(4))
    before = (await nodes(cloud))["a"].held
    for driver in cloud.drivers.values():
        driver.failures[stage] = 1
    server, migration = await move(cloud, "migrate", server, "b")
    assert (server.host, migration.status) == ("a", "error")
    assert [node.held for _, node in sorted((await nodes(cloud)).items())] == [before, ()]


@pytest.mark.parametrize("keep", [True, False])
@pytest.mark.parametrize(("old", "new"), [(2, 6), (0, 6), (2, 0)])
async def test_resize_in_place_holds_both_pinnings_until_it_is_decided(start, old, new, keep):
    cloud = await start(numa_host("a"), default={"allow_resize_to_same_host": True} | OFTEN)
    server = await built_on(cloud, "a", pinned(old) if old else flavor())
    await begin(cloud, "resize", server, "a", pinned(new) if new else flavor())
    assert (await rest(cloud, server)).status == "VERIFY_RESIZE"
    assert await taken(cloud) == {"a": old + new}
    await decide(cloud, server, keep)
    left = new if keep else old
    assert await taken(cloud) == await cloud.used("PCPU") == ({"a": left} if left else {})


async def test_restarted_agent_keeps_its_guests_cpus(tmp_path, spawned):
    async with cloud_of(tmp_path, numa_host("a")) as cloud:
        [first], _ = await cloud.build(pinned(5)), await cloud.build(pinned(5))
    async with cloud_of(tmp_path, numa_host("a")) as cloud:
        assert (await cloud.build(pinned(5)))[0].status == "ERROR"
        await cloud.delete(first.uuid)
        await built_on(cloud, "a", pinned(8))
        assert await taken(cloud) == {"a": 13}


async def test_resize_that_was_confirmed_while_the_agent_was_away_frees_the_old_cpus(tmp_path):
    same_host = {"default": {"allow_resize_to_same_host": True}}
    async with cloud_of(tmp_path, numa_host("a"), **same_host) as cloud:
        server = await built_on(cloud, "a", pinned(2))
        await begin(cloud, "resize", server, "a", pinned(6))
        await rest(cloud, server)
    async with cloud_of(tmp_path, numa_host("a"), **same_host) as cloud:
        assert await taken(cloud) == {"a": 8}  # a restart alone decides nothing
        await moving.force_down(cloud, "a")
        await decide(cloud, server)
        assert await taken(cloud) == {"a": 8}
    async with cloud_of(tmp_path, numa_host("a"), **same_host) as cloud:
        assert await taken(cloud) == {"a": 6}


async def cpus_at_hard_reboot(cloud, server, monkeypatch):
    """Return how many dedicated CPUs a driver is given for a server that a move left in ERROR."""
    told, run_task = [], FakeDriver.run_task
    monkeypatch.setattr(FakeDriver, "run_task", lambda *a: told.append(a[1]) or run_task(*a))
    assert (await rest(cloud, server)).status == "ERROR"
    await cloud.conductor.run_task(cloud.context, server.uuid, "hard_reboot")
    assert (await rest(cloud, server)).status == "ACTIVE"
    return len(told[-1].pinning.cpus) if told[-1].pinning else 0


def time_out(monkeypatch, *stages):
    """Lose the messages of these stages, and have their deadlines pass with their leases."""
    expired = Move.expired

    def past_the_deadline(self):
        if self._operation.step in stages:
            self._operation = replace(self._operation, deadline=0)
        return expired(self)

    monkeypatch.setattr(Move, "expired", past_the_deadline)
    for stage in stages:
        moving.lose(monkeypatch, stage)


async def test_guest_that_a_live_move_never_started_has_its_pinning(start, monkeypatch):
    cloud = await start(numa_host("a"), numa_host("b"), **moving.QUICK_LEASES)
    server = await built_on(cloud, "a", pinned(4))
    time_out(monkeypatch, Stage.RECEIVE)
    await begin(cloud, "live_migrate", server, "b")
    await rest(cloud, server)
    [prepared] = (await nodes(cloud))["b"].held
    assert await cpus_at_hard_reboot(cloud, server, monkeypatch) == 4
    assert (await nodes(cloud))["b"].held == (prepared,)


@pytest.mark.parametrize(("old", "new"), [(2, 6), (0, 6), (2, 0)])
async def test_resize_in_place_that_was_not_undone_leaves_no_wrong_pinning(
    start, monkeypatch, old, new
):
    same_host = {"allow_resize_to_same_host": True}
    cloud = await start(numa_host("a"), default=same_host, **moving.QUICK_LEASES)
    server = await built_on(cloud, "a", pinned(old) if old else flavor())
    await begin(cloud, "resize", server, "a", pinned(new) if new else flavor())
    await rest(cloud, server)
    time_out(monkeypatch, Stage.CLEAR, Stage.RESTORE)
    await decide(cloud, server, keep=False)
    assert await cpus_at_hard_reboot(cloud, server, monkeypatch) == old
    assert await taken(cloud) == ({"a": old} if old else {})


async def test_late_report_changes_nothing(start):
    cloud = await start(numa_host("a"))
    empty = (await nodes(cloud))["a"]
    await built_on(cloud, "a", pinned(4))
    assert not await cloud.store.write(ReportPinnings(await moving.host_uuid(cloud, "a"), empty))
    assert await taken(cloud) == {"a": 4}


async def test_guest_is_pinned_beside_its_device_which_a_delete_frees(start, spawned):
    alias = {"name": "nic", **NIC, "numa_policy": "required"}
    pools = [{**NIC, "count": 2, "numa_node": 1}]
    cloud = await start(numa_host("a", pci_pools=pools), pci={"alias": [alias]})
    size = pinned(2, **{"pci_passthrough:alias": "nic:1"})
    [first], [plain] = (
        await cloud.build(size),
        await cloud.build(flavor(specs={"pci_passthrough:alias": "nic:1"})),
    )
    assert [cell.host_cell for cell in spawned[0].pinning.cells] == [1]
    assert [guest.pinning.devices for guest in spawned] == [(("CUSTOM_PCI_8086_1889", 1),)] * 2
    assert "lacks free PCI devices" in (await cloud.build(size))[0].fault
    await cloud.delete(plain.uuid)
    assert (await cloud.build(size))[0].status == first.status == "ACTIVE"
    assert not await audit(cloud.store)


async def test_impossible_cells_are_logged_and_the_last_good_ones_stay(start, caplog):
    cloud = await start(numa_host("a"), default=OFTEN)
    driver, twice = cloud.drivers["a"], HostCell(0, 1024, {1}, {1})
    driver.machine = replace(driver.machine, cells={"a": [twice]})
    with caplog.at_level(logging.ERROR):
        await eventually(lambda: "CPU 1 is in two NUMA cells" in caplog.text)
    await built_on(cloud, "a", pinned(8))


async def test_cells_that_leave_the_fleet_file_leave_the_host(tmp_path):
    async with cloud_of(tmp_path, numa_host("a")):
        pass
    async with cloud_of(tmp_path, numa_host("a", numa_cells=0)) as cloud:
        assert "no NUMA topology" in (await cloud.build(pinned(2)))[0].fault


async def test_host_serves_plain_guests_while_conductors_are_too_old_for_pinning(start):
    cloud = await start(numa_host("a"), upgrade_levels={"conductor": "1.1"})
    await built_on(cloud, "a")
    assert "conductor RPC 1.2" in (await cloud.build(pinned(2)))[0].fault


async def test_fleets_aliases_outlast_a_restart_without_its_file(tmp_path):
    aliases = {"pci_aliases": [{"name": "nic", **NIC}]}
    async with cloud_of(tmp_path, host("a", pci_pools=[{**NIC, "count": 1}]), fleet=aliases):
        pass
    async with run_cloud(settings_for(tmp_path), only=["conductor"]) as cloud:
        assert [alias.name for alias in cloud.settings.pci.alias] == ["nic"]
