"""What a comparison with Nova cannot show: kept rankings, the reasons given, and bad input."""

import re
from dataclasses import replace

import pytest
from kilonova.objects import (
    ImageMeta,
    ImageMetaProps,
    InstancePCIRequest,
    InstancePCIRequests,
    RequestGroup,
)
from kilonova.objects.errors import InvalidRequest, NoValidHost
from kilonova.providers.host import Hypervisor, PciPool
from kilonova.providers.index.delta import IndexDelta
from kilonova.providers.server_group import ServerGroup
from kilonova.scheduler.request.query import Neighbours

from tests.support.clouds import flavor, new_uuid

from .fleets import Fleet, query

GPU = {"vendor_id": "10de", "product_id": "2236"}
ALIAS = {"alias": [{"name": "gpu", **GPU}]}


def image(id=None, **properties):
    return ImageMeta(id=id or new_uuid(), properties=ImageMetaProps(**properties))


def with_gpus(**sections):
    fleet = Fleet("plain", **sections)
    pools = tuple(PciPool(name, tuple(sorted(GPU.items()))) for name in ("CUSTOM_A", "CUSTOM_B"))
    fleet.put(
        "gpus", inventories={"CUSTOM_A": 1, "CUSTOM_B": 2}, hypervisor=Hypervisor(pci_pools=pools)
    )
    return fleet


def devices(candidate):
    return {k: n for k, n in candidate.allocations["gpus"].items() if k.startswith("CUSTOM_")}


@pytest.mark.parametrize(
    "sections",
    [
        {"filter_scheduler": {"enabled_filters": "AggregateMultiTenancyIsolation"}},
        {"scheduler": {"limit_tenants_to_placement_aggregate": True}},
    ],
)
async def test_equal_requests_of_two_projects_keep_to_their_own_hosts(sections):
    fleet = Fleet(**sections)
    for name in "ab":
        fleet.put(name, {"filter_tenant_id": name})
    assert [await fleet.pick(project_id=name) for name in "aabba"] == list("aabba")


async def test_equal_images_are_told_apart_by_id_when_one_is_isolated():
    secret = new_uuid()
    options = {
        "enabled_filters": "IsolatedHostsFilter",
        "isolated_hosts": "a",
        "isolated_images": secret,
    }
    fleet = Fleet("a", "b", filter_scheduler=options)
    assert [await fleet.pick(image=image(id)) for id in (secret, None, secret)] == ["a", "b", "a"]


async def test_change_to_an_aggregate_counts_from_the_next_request():
    fleet = Fleet("a", filter_scheduler={"enabled_filters": "AggregateNumInstancesFilter"})
    assert [await fleet.pick(), await fleet.pick()] == ["a", "a"]
    fleet.put("a", {"max_instances_per_host": "1"})
    await fleet.pick()
    assert "it has 1 servers, and max_instances_per_host allows no more" in await fleet.refusal()


async def test_held_pick_is_an_io_operation_until_it_is_released():
    fleet = Fleet(
        "a", filter_scheduler={"enabled_filters": "IoOpsFilter", "max_io_ops_per_host": 2}
    )
    fleet.report("a", io_ops=1)
    await fleet.pick()
    assert "2 builds and moves under way" in await fleet.refusal()
    fleet.index.release()
    assert await fleet.pick() == "a"


async def test_first_failed_build_reaches_a_ranking_that_was_kept():
    fleet = Fleet("small")
    fleet.put("large", inventories={"MEMORY_MB": 65536})
    assert await fleet.pick() == "large"
    fleet.report("large", failed_builds=1)
    assert await fleet.pick() == "small"
    fleet.report("large", failed_builds=0)
    assert await fleet.pick() == "large"


@pytest.mark.parametrize("text", ["heavy", "nan", "-inf", ""])
async def test_multiplier_that_is_no_number_is_reported_and_not_used(caplog, text):
    fleet = Fleet("small")
    fleet.put("large", {"ram_weight_multiplier": text}, {"MEMORY_MB": 65536})
    assert await fleet.pick() == "large"
    assert f"'large' has ram_weight_multiplier={text!r}" in caplog.text


async def test_capability_that_follows_usage_is_tested_again_after_each_pick():
    fleet, size = Fleet("a"), flavor(specs={"capabilities:free_ram_mb": ">= 8000"})
    await fleet.pick(size)
    assert "'capabilities:free_ram_mb' of '>= 8000'" in await fleet.refusal(size)


async def test_capability_that_no_host_can_have_is_named():
    size = flavor(specs={"capabilities:limits": "10.0.0.1"})
    assert "'limits', which kilonova does not know" in await Fleet("a").refusal(size)


async def test_devices_are_drawn_from_several_pools_and_run_out():
    fleet, size = with_gpus(pci=ALIAS), flavor(specs={"pci_passthrough:alias": "gpu:2"})
    assert devices(await fleet.candidate(size)) == {"CUSTOM_A": 1, "CUSTOM_B": 1}
    assert "lacks free PCI devices (2 of 'gpu')" in await fleet.refusal(size)
    assert "PCI" in await fleet.refusal(size, force_hosts=["plain"])


async def test_class_that_is_also_asked_for_outright_is_not_given_twice():
    size = flavor(specs={"pci_passthrough:alias": "gpu:2", "resources:CUSTOM_A": "1"})
    assert devices(await with_gpus(pci=ALIAS).candidate(size)) == {"CUSTOM_A": 1, "CUSTOM_B": 2}


async def test_alias_may_name_a_resource_class():
    fleet = with_gpus(
        pci={"alias": [{"name": "b", "resource_class": "b", **GPU}]},
        filter_scheduler={"pci_in_placement": True},
    )
    size = flavor(specs={"pci_passthrough:alias": "b:1"})
    assert devices(await fleet.candidate(size)) == {"CUSTOM_B": 1}


async def test_device_that_nova_also_sends_as_a_request_group_is_claimed_once():
    request = InstancePCIRequest(count=1, spec=[GPU], alias_name="gpu", request_id=new_uuid())
    pick = await with_gpus().candidate(
        flavor(specs={"pci_passthrough:alias": "gpu:1"}),
        pci_requests=InstancePCIRequests(requests=[request]),
        requested_resources=[
            RequestGroup(requester_id=f"{request.request_id}-0", resources={"CUSTOM_B": 1})
        ],
    )
    assert devices(pick) == {"CUSTOM_B": 1}


@pytest.mark.parametrize(
    ("specs", "properties", "problem"),
    [
        ({"pci_passthrough:alias": "gpu"}, {}, "NAME:COUNT"),
        ({"pci_passthrough:alias": "gpu:1," * 200 + "gpu:1"}, {}, "up to 128"),
        ({"pci_passthrough:alias": "fpga:1"}, {}, "'fpga', which no [pci] alias defines"),
        ({"capabilities:vcpus_total": ">= lots"}, {}, "needs a number after >="),
        ({"capabilities:vcpus_total": "<or>"}, {}, "needs a value after <or>"),
        ({"resources.gpu:VGPU": "1"}, {}, "suffix of the extra spec 'resources.gpu:VGPU'"),
        ({f"trait{'x' * 65}:CUSTOM_A": "required"}, {}, "at most 64 letters"),
        ({"group_policy": "apart"}, {}, '"none" or "isolate"'),
        ({"hw:tpm_version": "3"}, {}, "must be one of 1.2, 2.0"),
        ({"hw:tpm_version": "1.2"}, {"hw_tpm_version": "2.0"}, "Make them agree"),
        ({"hw:mem_encryption": "true"}, {}, "hw_firmware_type=uefi"),
        ({}, {"hw_vm_mode": "hvm", "img_hv_requested_version": "new"}, "img_hv_requested_version"),
    ],
)
async def test_mistake_in_a_flavor_or_an_image_is_named(specs, properties, problem):
    with pytest.raises(InvalidRequest, match=re.escape(problem)):
        await with_gpus(pci=ALIAS).pick(flavor(specs=specs), image=image(**properties))


def test_device_profile_without_its_request_groups_is_refused_by_name():
    with pytest.raises(NoValidHost, match="accel:device_profile"):
        query(flavor(specs={"accel:device_profile": "fpga"}))


async def test_anti_affinity_counts_a_pick_on_every_node_of_its_host():
    fleet = Fleet("a")
    twin = replace(fleet.index.node(0), uuid="twin", name="twin", root_uuid="twin")
    fleet.index.apply(IndexDelta(2, providers={"twin": twin}))
    apart = replace(query(), neighbours=Neighbours(ServerGroup(new_uuid(), "anti-affinity")))
    with pytest.raises(NoValidHost, match="room for only 1 of the 2"):
        await fleet.selector.choose(apart, 2, 0)


async def test_rebuild_meets_the_filters_that_read_the_image():
    fleet = Fleet()
    fleet.put("a", hypervisor=Hypervisor(supported_instances=(("x86_64", "kvm", "hvm"),)))
    rebuild = {"force_hosts": ["a"], "scheduler_hints": {"_nova_check_type": ["rebuild"]}}
    size = flavor(specs={"capabilities:hypervisor_type": "other"})
    assert await fleet.pick(size, image=image(hw_architecture="x86_64"), **rebuild) == "a"
    refusal = await fleet.refusal(size, image=image(hw_architecture="aarch64"), **rebuild)
    assert "cannot run the image (aarch64)" in refusal
