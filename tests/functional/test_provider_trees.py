"""Servers on nested providers, shared pools and bare metal, from a fleet file to the claim."""

import asyncio
import contextlib

import pytest
from kilonova.fleet import read_fleet
from kilonova.objects import RequestLevelParams
from kilonova.objects.errors import NoValidHost
from kilonova.runtime.cloud import run_cloud
from kilonova.store import schema

from tests.functional.drivers import running, stored
from tests.support.clouds import cloud_of, flavor, group, host, new_uuid, settings_for, spec
from tests.support.source import ROOT


def groups_of_one(count, policy="isolate"):
    specs = {f"resources{n + 1}:VGPU": "1" for n in range(count)}
    return flavor(specs=specs | {"group_policy": policy})


async def test_same_subtree_keeps_a_gpu_and_a_nic_under_one_numa_node(start):
    gpu = {"name": "gpu", "inventories": {"VGPU": 2}}
    nic = {"name": "nic", "inventories": {"SRIOV_NET_VF": 1}}
    numas = [{"name": f"n{n}", "children": c} for n, c in enumerate(([gpu], [gpu, nic], [nic]))]
    cloud = await start(host("a", children=[n | {"traits": "HW_NUMA_ROOT"} for n in numas]))
    specs = {
        "resources_G:VGPU": "1",
        "resources_N:SRIOV_NET_VF": "1",
        "trait_P:HW_NUMA_ROOT": "required",
        "group_policy": "none",
    }
    together = RequestLevelParams(same_subtree=[["_P", "_G", "_N"]])
    await cloud.place(flavor(specs=specs), request_level_params=together)
    with pytest.raises(NoValidHost):
        await cloud.place(flavor(specs=specs), request_level_params=together)
    assert await cloud.used("VGPU") == {"a_n1_gpu": 1}
    assert await cloud.used("SRIOV_NET_VF") == {"a_n1_nic": 1}


async def test_eight_groups_fit_eight_children_on_both_hosts_and_nine_do_not(start):
    devices = [{"name": "d{n}", "count": 8, "inventories": {"VGPU": 1}}]
    cloud = await start(host("h{n}", count=2, children=devices))
    with pytest.raises(NoValidHost):
        await cloud.place(groups_of_one(9, "none"))
    [six] = await cloud.build(groups_of_one(6))
    assert len(await cloud.used("VGPU")) == 6
    await cloud.delete(six.uuid)
    servers = await cloud.build(groups_of_one(8, "none"), count=2)
    assert {server.host for server in servers} == {"h0", "h1"}
    assert list((await cloud.used("VGPU")).values()) == [1] * 16


async def test_pool_that_three_drivers_report_is_counted_once(start):
    cloud = await start()
    async with contextlib.AsyncExitStack() as stack:
        agents = (running(cloud, name, fake={"disk_pool": "nfs"}) for name in "abc")
        for agent in await asyncio.gather(*map(stack.enter_async_context, agents)):
            assert not await agent.report()
        disks = [p for p in (await stored(cloud)).values() if "DISK_GB" in p.inventories]
        assert [(p.name, p.host_uuid, p.inventories["DISK_GB"].capacity) for p in disks] == [
            ("nfs", None, 1000)
        ]
        servers = [(await cloud.build(flavor(root_gb=400)))[0] for _ in range(3)]
        assert [server.status for server in servers] == ["ACTIVE", "ACTIVE", "ERROR"]

        await cloud.conductor.migrate_server(cloud.context, servers[0].uuid)
        [moved] = await cloud.settle([servers[0].uuid])
        assert moved.status == "VERIFY_RESIZE" and moved.host != servers[0].host
        assert await cloud.used("DISK_GB") == {"nfs": 800}
        await cloud.conductor.confirm_resize(cloud.context, moved.uuid)
        await cloud.settle([moved.uuid])
    assert await cloud.used("DISK_GB") == {"nfs": 800}


async def test_pool_serves_only_the_hosts_in_its_aggregate(start):
    diskless = {"inventories": {"VCPU": 8, "MEMORY_MB": 8192}}
    pool = {"name": "nfs", "inventories": {"DISK_GB": 100}, "aggregates": "g"}
    old = [{"resources": {"VCPU": 1, "DISK_GB": 70}}]
    cloud = await start(
        {"name": "in", "aggregates": "g", "instances": old, **diskless},
        {"name": "out", **diskless},
        fleet={"aggregates": [{"name": "g"}], "pools": [pool]},
    )
    servers = await cloud.build(flavor(root_gb=10), count=3)
    assert [server.host for server in servers] == ["in"] * 3
    await cloud.delete(servers[0].uuid)
    assert await cloud.used("DISK_GB") == {"nfs": 90}


async def test_bare_metal_nodes_take_one_server_each_by_class(start):
    nodes = [
        {"name": "gold{n}", "count": 2, "resource_class": "baremetal.gold"},
        {"name": "silver", "resource_class": "silver"},
    ]
    cloud = await start({"name": "rack", "nodes": nodes})
    gold = flavor(0, 0, 0, {"resources:CUSTOM_BAREMETAL_GOLD": "1"})
    assert [(await cloud.build(gold))[0].host for _ in range(3)] == ["rack", "rack", None]
    assert await cloud.used("CUSTOM_BAREMETAL_GOLD") == {"gold0": 1, "gold1": 1}


async def test_copy_of_a_cloud_keeps_its_overcommit_groups_and_migrations(tmp_path):
    apart, migration = group("anti-affinity"), new_uuid()
    member = {"allocations": {"a": {"VCPU": 9}, "b": {"VCPU": 1}}, "group": "g", "project_id": "p"}
    hosts = host("a", instances=[member]), host("b", 64), host("c"), {"name": "d", "nodes": []}
    copy = {
        "allow_overcommit": True,
        "server_groups": [{"name": "g", "uuid": apart.uuid, "policy": "anti-affinity"}],
        "consumers": [{"uuid": migration, "type": "migration", "allocations": {"b": {"VCPU": 2}}}],
    }
    for _ in range(2):
        async with cloud_of(tmp_path, *hosts, fleet=copy) as cloud:
            assert await cloud.used() == {"a": 9, "b": 3}
    async with cloud_of(tmp_path) as cloud:
        [server] = await cloud.rows(schema.servers.select())
        assert server.project_id == "p"
        assert await cloud.select(spec(instance_group=apart)) == [["c"]]


@pytest.mark.parametrize("name", ["gpus", "shared-storage", "bare-metal"])
async def test_agents_of_an_example_fleet_find_nothing_to_change(tmp_path, caplog, name):
    fleet = read_fleet(ROOT / f"examples/fleets/{name}.yaml")
    async with run_cloud(settings_for(tmp_path), fleet) as cloud:
        providers = (await stored(cloud)).values()
    assert len(providers) == len(fleet.pools) + sum(len(each.providers) for each in fleet.hosts)
    assert {provider.generation for provider in providers} == {1}
    assert "Nothing was stored" not in caplog.text
