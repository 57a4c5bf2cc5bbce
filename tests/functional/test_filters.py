"""Rules that need the store: the whereabouts of servers, and devices that are claimed."""

import asyncio

import pytest
from kilonova.objects.errors import NoValidHost

from tests.support.clouds import flavor, host, new_uuid, spec

GPU = {"vendor_id": "10de", "product_id": "2236"}
GPU_CLASS = "CUSTOM_PCI_10DE_2236"
ALIAS = {"alias": [{"name": "gpu", **GPU}]}


async def test_hints_name_servers_to_be_near_or_far_from(start):
    options = {"enabled_filters": "SameHostFilter,DifferentHostFilter"}
    cloud = await start(host("a"), host("b"), filter_scheduler=options)
    server = new_uuid()
    await cloud.select(spec(force_hosts=["a"]), uuids=[server])
    assert await cloud.select(spec(scheduler_hints={"same_host": [server]})) == [["a"]]
    assert await cloud.select(spec(scheduler_hints={"different_host": [server]})) == [["b"]]
    with pytest.raises(NoValidHost, match="none of the servers that same_host names"):
        await cloud.place(scheduler_hints={"same_host": [new_uuid()]})


async def test_devices_are_claimed_once_each_and_freed_with_their_server(start):
    cloud = await start(host("plain"), host("gpus", pci_pools=[{**GPU, "count": 3}]), pci=ALIAS)
    size = flavor(specs={"pci_passthrough:alias": "gpu:1"})
    first = await cloud.start_build(size)
    await cloud.settle(first)
    await asyncio.gather(*(cloud.build(size) for _ in range(4)))
    assert await cloud.used(GPU_CLASS) == await cloud.used() == {"gpus": 3}
    await cloud.delete(first[0])
    assert await cloud.used(GPU_CLASS) == {"gpus": 2}


async def test_alternate_carries_its_own_devices(start):
    pools = {"pci_pools": [{**GPU, "count": 2}]}
    broken = host("broken", memory_mb=65536, faults={"fail_builds": True}, **pools)
    cloud = await start(broken, host("sound", **pools), pci=ALIAS)
    await cloud.build(flavor(specs={"pci_passthrough:alias": "gpu:2"}))
    assert await cloud.used(GPU_CLASS) == {"sound": 2}


async def test_server_that_boots_from_a_volume_claims_no_root_disk(start):
    cloud = await start(host("a", disk_gb=10))
    await cloud.place(flavor(root_gb=500, ephemeral_gb=3), is_bfv=True)
    assert await cloud.used("DISK_GB") == {"a": 3}
