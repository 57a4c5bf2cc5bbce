"""Which hosts the scheduler gives, and what it says when there is none."""

import asyncio
import json
from collections import Counter

import pytest
from kilonova.objects import Destination, SchedulerLimits, SchedulerRetries
from kilonova.objects.errors import InvalidRequest, NoValidHost
from kilonova.testing import eventually

from tests.support.clouds import flavor, host, new_uuid, spec

AVX = "HW_CPU_X86_AVX512F"


async def refusal(cloud, size=None, count=1, **fields):
    with pytest.raises(NoValidHost) as refused:
        await cloud.select(spec(size, **fields), count)
    return refused.value.reason


async def test_reply_is_the_claimed_host_and_two_alternates_best_first(start):
    cloud = await start(*(host(f"h{n}", memory_mb=1024 * n) for n in range(1, 6)))
    assert await cloud.select() == [["h5", "h4", "h3"]]
    assert await cloud.used() == {"h5": 1}


async def test_selection_carries_the_allocation_and_the_zone(start):
    node = new_uuid()
    cloud = await start(host("a", uuid=node, zone="east"))
    request = spec(flavor(2, 1024, 10, ephemeral_gb=5, swap=1025))
    [[selection]] = await cloud.scheduler.select_destinations(cloud.context, request, [new_uuid()])
    assert (selection.compute_node_uuid, selection.availability_zone) == (node, "east")
    assert json.loads(selection.allocation_request) == {
        "allocations": {node: {"resources": {"VCPU": 2, "MEMORY_MB": 1024, "DISK_GB": 17}}},
        "mappings": {"": [node]},
    }


async def test_capacity_is_the_total_less_the_reserve_times_the_ratio(start):
    cloud = await start(host("a", vcpus={"total": 5, "reserved": 1, "allocation_ratio": 1.5}))
    await cloud.select(count=6)
    assert "it has 0 VCPU free, 1 short of 1" in await refusal(cloud)


@pytest.mark.parametrize("vcpus", [1, 3, 6])
async def test_unit_sizes_are_honoured(start, vcpus):
    cloud = await start(host("a", vcpus={"total": 8, "min_unit": 2, "max_unit": 4, "step_size": 2}))
    assert f"from 2 to 4 in steps of 2, not {vcpus}" in await refusal(cloud, flavor(vcpus))
    assert await cloud.place(flavor(4)) == "a"


async def test_required_and_forbidden_traits(start):
    cloud = await start(host("plain"), host("vector", traits=[AVX]))
    assert await cloud.select(spec(flavor(specs={f"trait:{AVX}": "required"}))) == [["vector"]]
    assert await cloud.select(spec(flavor(specs={f"trait:{AVX}": "forbidden"}))) == [["plain"]]


async def test_host_in_no_zone_is_in_the_default_one(start):
    cloud = await start(host("a", zone="east"), host("b"))
    assert await cloud.select(spec(availability_zone="east")) == [["a"]]
    assert await cloud.select(spec(availability_zone="nova")) == [["b"]]


async def test_disabling_a_host_counts_from_the_very_next_request(start):
    cloud = await start(host("a"), host("b"))
    await cloud.conductor.set_host_disabled(cloud.context, "a", True, "repairs")
    assert await cloud.select() == [["b"]]
    await cloud.conductor.set_host_disabled(cloud.context, "a", False)
    assert await cloud.select() == [["a", "b"]]


async def test_without_agents_hosts_stay_up_for_the_down_time_only(start):
    cloud = await start(host("a"), only=["scheduler"], default={"service_down_time": 1})

    async def is_down():
        try:
            await cloud.scheduler.select_destinations(cloud.context, spec(), None)
        except NoValidHost as refused:
            return "the host is down" in refused.reason

    assert await eventually(is_down)


async def test_batch_is_all_or_nothing(start):
    cloud = await start(host("a", vcpus=2), host("b", vcpus=2))
    assert "room for only 4 of the 5 instances" in await refusal(cloud, count=5)
    assert await cloud.used() == {}
    assert Counter(hosts[0] for hosts in await cloud.select(count=4)) == {"a": 2, "b": 2}


async def test_batch_gets_alternates_that_no_sibling_was_given(start):
    cloud = await start(*(host(f"h{n}") for n in range(4)))
    first, second = await cloud.select(count=2)
    assert set(first[1:]) == set(second[1:]) == {f"h{n}" for n in range(4)} - {first[0], second[0]}


async def test_batch_on_few_hosts_still_gets_two_alternates(start):
    cloud = await start(host("a"), host("b"), host("c"))
    assert [sorted(hosts) for hosts in await cloud.select(count=3)] == [["a", "b", "c"]] * 3


async def test_negative_multipliers_pack(start):
    packing = {f"{name}_weight_multiplier": -1.0 for name in ("ram", "cpu", "disk")}
    cloud = await start(host("a", vcpus=3), host("b", vcpus=4), filter_scheduler=packing)
    assert [await cloud.place() for _ in range(5)] == ["a", "a", "a", "b", "b"]


async def test_weights_are_scaled_from_zero_to_the_best_acceptable_host(start):
    # Memory gives a 1.0 and b 0.9; CPUs give a 0.5 and b 1.0. Scaled from the worst host, or up to
    # the disabled one, a would win.
    cloud = await start(
        host("a", vcpus=4, memory_mb=10000),
        host("b", vcpus=8, memory_mb=9000),
        host("huge", vcpus=10000, disabled=True),
        filter_scheduler={"ram_weight_multiplier": 2.0},
    )
    assert await cloud.place() == "b"


async def test_refusal_counts_every_host_once_and_names_the_nearest(start):
    wanted = {"zone": "east", "traits": [AVX]}
    cloud = await start(
        host("elsewhere", zone="west"),
        host("off", disabled=True, **wanted),
        host("dead", down=True, **wanted),
        host("plain", zone="east"),
        host("tiny", memory_mb=1024, **wanted),
        host("nearly", memory_mb=4000, **wanted),
    )
    size = flavor(memory_mb=4096, specs={f"trait:{AVX}": "required"})
    assert await refusal(cloud, size, availability_zone="east") == (
        "All 6 hosts were ruled out: 1 because the host is not in the zone 'east'; "
        "1 because the host is disabled; 1 because the host is down; "
        f"1 because the host lacks the trait {AVX}; "
        "2 because the host has less than 4096 MEMORY_MB free. "
        "Nearest miss: nearly, where it has 4000 MEMORY_MB free, 96 short of 4096."
    )


async def test_refusal_for_hundreds_of_rules_stays_readable(start):
    wanted = {f"trait:CUSTOM_T{n}": "required" for n in range(300)}
    reason = await refusal(await start(host("a")), flavor(specs=wanted))
    assert reason.endswith(", and 280 more rules failed.")
    assert len(reason) < 2000


async def test_empty_cloud_says_so(start):
    assert "There are no hosts" in await refusal(await start())


async def test_nearest_miss_of_a_forced_request_is_the_forced_host(start):
    cloud = await start(host("small", vcpus=1, memory_mb=1), host("roomy"))
    assert "Nearest miss: small" in await refusal(cloud, flavor(2), force_hosts=["small"])


@pytest.mark.parametrize(
    "fields",
    [
        {"force_hosts": ["B"]},
        {"force_nodes": ["b"]},
        {"ignore_hosts": ["a", "c"]},
        {"requested_destination": Destination(host="b")},
        {"retry": SchedulerRetries.after(3, [("a", "a"), ("c", "c")])},
    ],
    ids=lambda fields: next(iter(fields)),
)
async def test_request_that_names_hosts_is_obeyed(start, fields):
    cloud = await start(host("a"), host("b", vcpus=1), host("c"))
    assert await cloud.select(spec(**fields)) == [["b"]]


async def test_limits_cap_what_a_host_may_have_in_use(start):
    cloud = await start(host("a"))
    limits = SchedulerLimits(vcpu=2)
    await cloud.select(spec(limits=limits), count=2)
    assert "limit of 2 VCPU" in await refusal(cloud, limits=limits)


async def test_pinned_request_finds_no_host_without_a_numa_topology(start):
    cloud = await start(host("a"))
    pinned = flavor(specs={"hw:cpu_policy": "dedicated"})
    assert "1 because the host reports no NUMA topology" in await refusal(cloud, pinned)
    assert await cloud.place(flavor(specs={"hw:cpu_policy": "shared"})) == "a"


@pytest.mark.parametrize(
    ("specs", "named"),
    [
        ({"trait:HW_CPU_X86_AVX512": "required"}, "Did you mean HW_CPU_X86_AVX512F?"),
        ({f"trait:{AVX}": "yes"}, '"required" or "forbidden"'),
        ({"resources:VCPU": "-1"}, "whole number"),
        ({"resources:VCPUS": "1"}, "Did you mean VCPU?"),
    ],
)
async def test_malformed_extra_spec_is_an_error_and_not_ignored(start, specs, named):
    cloud = await start(host("a"))
    with pytest.raises(InvalidRequest) as error:
        await cloud.place(flavor(specs=specs))
    assert named in str(error.value)


async def test_one_bad_request_leaves_its_batch_mates_standing(start):
    cloud = await start(host("a", vcpus=4))
    twice = new_uuid()
    calls = [
        cloud.select(),
        cloud.select(uuids=[twice, twice]),
        cloud.place(flavor(9)),
        cloud.select(),
    ]
    outcomes = await asyncio.gather(*calls, return_exceptions=True)
    assert list(map(type, outcomes)) == [list, InvalidRequest, NoValidHost, list]
    assert await cloud.used() == {"a": 2}
