"""Device pools between a claim and the report that shows it, and how near a device must be."""

import asyncio
from dataclasses import replace

import pytest
from kilonova.objects.errors import InvalidProvider, InvalidRequest, NoValidHost
from kilonova.objects.pci import InstancePCIRequest, InstancePCIRequests
from kilonova.providers.numa.devices import DevicePool
from kilonova.providers.numa.topology import NumaCell, NumaTopology, parse_pools
from kilonova.scheduler.service import serve_scheduler
from kilonova.store import open_store, schema
from kilonova.store.allocations.numa import ReportTopology

from tests.support.clouds import flavor, host, new_uuid

PINNED = {"hw:cpu_policy": "dedicated"}
FUNCTION = (("dev_type", "type-VF"), ("physical_network", "fast"))
GPU = {"vendor_id": "10de", "product_id": "2236"}
ROOMY = NumaCell(4096, free_threads=(1,) * 8, socket=0)
FULL = replace(ROOMY, free_threads=())


def node(*pools, cells=()):
    return NumaTopology(cells, 4.0, 1.5, pools)


def port(policy=None):
    """The fields of a RequestSpec with one SR-IOV port."""
    request = InstancePCIRequest(
        count=1,
        spec=[{"physical_network": "fast", "remote_managed": "False"}],
        numa_policy=policy,
        request_id=new_uuid(),
        requester_id=new_uuid(),
    )
    return {"pci_requests": InstancePCIRequests(requests=[request])}


@pytest.fixture
def reporting(start):
    async def reporting(pci=None, **topologies):
        cloud = await start(
            *(host(name, inventories={"PCPU": 16, "CUSTOM_GPU": 4}) for name in topologies),
            only=("scheduler",),
            filter_scheduler={"enabled_filters": "NUMATopologyFilter", "pci_in_placement": True},
            pci=pci or {},
        )
        cloud.nodes = {row.name: row.uuid for row in await cloud.rows(schema.providers.select())}
        for name, topology in topologies.items():
            await cloud.store.write(ReportTopology(cloud.nodes[name], topology))
        return cloud

    return reporting


async def burst(cloud, size, count):
    outcomes = await asyncio.gather(
        *(cloud.place(size, **port()) for _ in range(count)), return_exceptions=True
    )
    refusals = [each for each in outcomes if not isinstance(each, str)]
    assert all(isinstance(e, NoValidHost) and "PCI devices" in e.reason for e in refusals)
    return sorted(each for each in outcomes if isinstance(each, str))


@pytest.mark.parametrize("specs", [{}, PINNED])
async def test_burst_on_two_schedulers_takes_each_function_once(reporting, specs):
    two = node(DevicePool(2, FUNCTION, 0), cells=(ROOMY,))
    cloud = await reporting(a=two, b=two, none=node(cells=(ROOMY,)))
    async with (
        open_store(cloud.settings) as store,
        serve_scheduler(cloud.settings, cloud.transport, store, seed=1),
    ):
        assert await burst(cloud, flavor(specs=specs), 9) == [*"aabb"]


async def test_device_is_held_until_a_report_shows_it_and_no_longer(reporting):
    cloud = await reporting(a=node(DevicePool(4, FUNCTION)))

    async def report(free):
        await cloud.store.write(ReportTopology(cloud.nodes["a"], node(DevicePool(free, FUNCTION))))

    assert await burst(cloud, flavor(), 2) == [*"aa"]
    await report(4)  # it shows neither guest
    await report(3)  # it shows one of them
    assert await burst(cloud, flavor(), 4) == [*"aa"]
    await report(0)
    await report(1)  # one was deleted
    assert await burst(cloud, flavor(), 4) == ["a"]


@pytest.mark.parametrize(
    ("policy", "suitable"),
    [
        ("required", {"near"}),
        (None, {"near", "unknown"}),
        ("socket", {"near", "socket"}),
        ("preferred", {"near", "unknown", "socket", "far"}),
    ],
)
async def test_policy_says_how_far_from_the_guest_a_device_may_be(reporting, policy, suitable):
    cells = ROOMY, FULL, replace(FULL, socket=1)
    places = {"near": 0, "socket": 1, "far": 2, "unknown": None}
    cloud = await reporting(
        **{name: node(DevicePool(1, FUNCTION, at), cells=cells) for name, at in places.items()}
    )
    size = flavor(specs=PINNED)
    assert {await cloud.place(size, **port(policy)) for _ in suitable} == suitable
    with pytest.raises(NoValidHost, match="lack free PCI devices near enough"):
        await cloud.place(size, **port(policy))


async def test_alias_has_its_traits_and_claims_the_class_of_its_pool(reporting):
    def gpus(**tags):
        return node(DevicePool(4, tuple(sorted((GPU | tags).items())), None, None, "CUSTOM_GPU"))

    alias = {"name": "gpu", "resource_class": "gpu", "traits": "quiet"}
    cloud = await reporting({"alias": [alias]}, loud=gpus(), quiet=gpus(traits="CUSTOM_QUIET,fast"))
    size = flavor(specs={"pci_passthrough:alias": "gpu:3"})
    assert await cloud.place(size) == "quiet"
    assert (await cloud.used("CUSTOM_GPU"))["quiet"] == 3
    with pytest.raises(NoValidHost, match=r"lacks free PCI devices \(3 of 'gpu'\)"):
        await cloud.place(size)
    with pytest.raises(InvalidRequest, match="must be one of required, legacy"):
        await cloud.place(flavor(specs=size.extra_specs | {"hw:pci_numa_affinity_policy": "near"}))


@pytest.mark.parametrize("text", ["{", '{"objects": []}', " " * 1_000_001], ids=len)
def test_pools_that_are_not_as_nova_writes_them_are_refused(text):
    with pytest.raises(InvalidProvider, match="list of PCI pools"):
        parse_pools(text)
