"""Ratios and reserves: the configuration, then the API, then the initial values."""

import pytest
from kilonova.providers import Inventory

from tests.functional.drivers import operator_adds, operator_sets, running, stored
from tests.support.clouds import cloud_of, host, new_uuid


async def capacity(cloud):
    return (await stored(cloud))["a"].inventories["VCPU"].capacity


@pytest.mark.parametrize(
    ("through_api", "option", "capacities"),
    [
        ({"allocation_ratio": 2.0}, {"cpu_allocation_ratio": 8.0}, [32, 16, 64]),
        ({"reserved": 2}, {"reserved_host_cpus": 0}, [32, 24, 32]),
    ],
)
async def test_configuration_beats_the_api_which_beats_the_initial_value(
    start, caplog, through_api, option, capacities
):
    cloud, identity, seen = await start(), new_uuid(), []
    for default in ({}, {}, option):
        async with running(cloud, "a", identity, fake={"vcpus": 8}, default=default) as agent:
            seen.append(await capacity(cloud))
            await operator_sets(cloud, "a", "VCPU", **through_api)
            await agent.report()
    assert seen == capacities
    assert await capacity(cloud) == capacities[-1]
    assert caplog.text.count("overrides the") == 1


async def test_simulated_host_follows_the_same_order(tmp_path):
    seen, machine = [], host("a", vcpus={"total": 8})
    for default in ({}, {}, {"cpu_allocation_ratio": 8.0}):
        async with cloud_of(tmp_path, machine, default=default) as cloud:
            seen.append(
                (await capacity(cloud), "CUSTOM_X" in (await stored(cloud))["a"].inventories)
            )
            await operator_sets(cloud, "a", "VCPU", allocation_ratio=2.0)
            await operator_adds(cloud, "a", inventories={"CUSTOM_X": Inventory(1)})
    assert seen == [(32, False), (16, True), (64, True)]


async def test_edited_fleet_file_changes_what_was_edited_and_no_more(tmp_path):
    before = host("a", traits=["CUSTOM_OLD"], children=[{"name": "x"}], inventories={"VGPU": 1})
    async with cloud_of(tmp_path, before) as cloud:
        await operator_sets(cloud, "a", "VCPU", reserved=1)
        await operator_adds(cloud, "a", traits={"CUSTOM_GOLD"})
    after = host("a", vcpus={"total": 8, "allocation_ratio": 3}, traits=["CUSTOM_NEW"])
    async with cloud_of(tmp_path, after) as cloud:
        [node] = (await stored(cloud)).values()
    assert node.inventories["VCPU"].capacity == 21 and "VGPU" not in node.inventories
    assert node.traits == {"COMPUTE_NODE", "CUSTOM_GOLD", "CUSTOM_NEW"}


@pytest.mark.parametrize(
    ("default", "warning"),
    [
        ({"initial_cpu_allocation_ratio": 3}, "it applies only to new inventory"),
        ({"initial_cpu_allocation_ratio": 3, "cpu_allocation_ratio": 2}, "_ratio is set"),
        ({"disk_allocation_ratio": 2}, "its driver does not apply it"),
    ],
)
async def test_ignored_setting_is_reported_once_for_the_fleet(start, caplog, default, warning):
    await start({"name": "h{n}", "count": 3, "inventories": {"VCPU": 8}}, default=default)
    assert caplog.text.count(warning) == 1


async def test_ratio_on_an_aggregate_is_reported_as_ignored(start, caplog):
    await start(fleet={"aggregates": [{"name": "g", "metadata": {"cpu_allocation_ratio": 2}}]})
    assert "The cpu_allocation_ratio of the aggregate 'g' is ignored" in caplog.text
