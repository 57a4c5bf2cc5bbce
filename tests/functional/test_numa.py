"""NUMA room between a claim and the report that shows it, and what a refusal says."""

import asyncio
import json
from dataclasses import replace

import pytest
from kilonova.objects import InstanceNUMACell, InstanceNUMATopology, read_spec
from kilonova.objects.errors import ClaimRefused, InvalidProvider, InvalidRequest, NoValidHost
from kilonova.providers.numa.fit import Lack, lack_of
from kilonova.providers.numa.topology import (
    GuestCell,
    NumaCell,
    NumaGuest,
    NumaTopology,
    PendingNumaClaim,
    parse_topology,
)
from kilonova.providers.request.model import Candidate
from kilonova.scheduler.request.from_spec import query_for
from kilonova.scheduler.service import serve_scheduler
from kilonova.store import open_store, schema
from kilonova.store.allocations import ledger
from kilonova.store.allocations.claims import Claim, Claimant
from kilonova.store.allocations.numa import PENDING_SECONDS, ReportTopology

from tests.support.api import api_of
from tests.support.clouds import flavor, host, new_uuid, spec

from .diagnostics.conftest import Asker

FILTERS = {"enabled_filters": "ComputeFilter, NUMATopologyFilter"}
PINNED = {"hw:cpu_policy": "dedicated"}
THREE = flavor(3, specs=PINNED)  # a cell has room for one, though a host's PCPU would allow five


def topology(guests=0):
    """Two cells of four dedicated CPUs. The first ``guests`` of them each hold one THREE."""
    empty = NumaCell(4096, free_threads=(1,) * 4)
    taken = replace(empty, memory_used=512, free_threads=(1,))
    return NumaTopology((*[taken] * guests, *[empty] * (2 - guests)), 4.0, 1.5)


@pytest.fixture
def pinning(start):
    async def pinning(*names, only=("scheduler",), filter_scheduler=FILTERS):
        hosts = (host(name, inventories={"PCPU": 16}) for name in names)
        cloud = await start(*hosts, only=only, filter_scheduler=filter_scheduler)
        cloud.nodes = {row.name: row.uuid for row in await cloud.rows(schema.providers.select())}
        for node in cloud.nodes.values():
            await cloud.store.write(ReportTopology(node, topology()))
        return cloud

    return pinning


async def burst(cloud, count):
    outcomes = await asyncio.gather(
        *(cloud.place(THREE) for _ in range(count)), return_exceptions=True
    )
    refusals = [each for each in outcomes if not isinstance(each, str)]
    assert all(isinstance(e, NoValidHost) and "lack free CPUs" in e.reason for e in refusals)
    return sorted(each for each in outcomes if isinstance(each, str))


async def test_burst_on_two_schedulers_takes_each_cell_once(pinning):
    cloud = await pinning("a", "b", "c")
    async with (
        open_store(cloud.settings) as store,
        serve_scheduler(cloud.settings, cloud.transport, store, seed=1),
    ):
        assert await burst(cloud, 12) == [*"aabbcc"]
    assert await cloud.used("PCPU") == {"a": 6, "b": 6, "c": 6}


async def test_claim_that_lost_the_last_cell_is_refused_by_the_store(pinning):
    cloud = await pinning("a")
    await cloud.select(spec(THREE), count=2)
    node, guest = (
        cloud.nodes["a"],
        PendingNumaClaim(NumaGuest((GuestCell(512, 0, 3, None, "dedicated"),)), True),
    )
    pick = Candidate(node, {node: {"PCPU": 3}}, {})
    with pytest.raises(ClaimRefused, match="NUMA cells"):
        await cloud.store.write(
            Claim(Claimant("k", (new_uuid(),), "p", "u"), [(pick,)], guest=guest)
        )
    assert await cloud.used("PCPU") == {"a": 6}


async def test_batch_that_does_not_fit_says_why_and_keeps_no_room(pinning):
    cloud = await pinning("a")
    with pytest.raises(NoValidHost) as refused:
        await cloud.select(spec(THREE), count=3)
    assert "room for only 2 of the 3" in refused.value.reason
    assert "[3 dedicated CPUs, 512 MB]" in refused.value.reason
    assert refused.value.reason.count("[1 dedicated CPUs, 3584 MB]") == 2
    assert await burst(cloud, 3) == ["a", "a"]


async def test_report_settles_only_the_guests_that_it_shows(pinning):
    cloud = await pinning("a")

    async def report(guests):
        await cloud.store.write(ReportTopology(cloud.nodes["a"], topology(guests)))

    await cloud.place(THREE)
    await report(1)
    assert await burst(cloud, 2) == ["a"], "a reported guest is counted once"
    await report(0)  # the first has gone, and the second has still not come
    assert await burst(cloud, 2) == ["a"]
    await report(1)
    assert await burst(cloud, 1) == []


class Release:
    def __init__(self, uuid):
        self.uuid = uuid

    def declare(self, needs):
        needs.consumers.add(self.uuid)

    def apply(self, unit):
        ledger.release(unit, self.uuid)


async def test_room_comes_back_with_the_claim_or_when_no_report_shows_the_guest(pinning):
    cloud, uuids = await pinning("a"), [new_uuid(), new_uuid()]
    await cloud.select(spec(THREE), uuids=uuids)
    await cloud.store.write(Release(uuids[0]))
    assert await burst(cloud, 2) == ["a"]
    later = cloud.store.clock() + PENDING_SECONDS
    cloud.store.clock = lambda: later
    assert await burst(cloud, 3) == ["a", "a"]


async def test_new_report_keeps_the_rankings_and_a_lost_topology_rules_the_host_out(pinning):
    cloud = await pinning("a", only=())
    async with serve_scheduler(cloud.settings, cloud.transport, cloud.store) as loop:
        structure = loop.index.structure
        await cloud.store.write(ReportTopology(cloud.nodes["a"], topology(2)))
        assert await burst(cloud, 1) == []
        assert loop.index.structure == structure
        await cloud.store.write(ReportTopology(cloud.nodes["a"], None))
        with pytest.raises(NoValidHost, match="reports no NUMA topology"):
            await cloud.place(THREE)


@pytest.mark.parametrize("filters", [FILTERS, {}])
async def test_host_without_a_topology_is_refused_even_when_forced(pinning, filters):
    cloud = await pinning("a", "b", filter_scheduler=filters)
    await cloud.store.write(ReportTopology(cloud.nodes["b"], None))
    assert await cloud.select(spec(THREE)) == [["a"]]
    with pytest.raises(NoValidHost, match="1 because the host reports no NUMA topology"):
        await cloud.place(THREE, force_hosts=["b"])


async def test_capacity_counts_cells_and_names_what_ran_out(pinning):
    cloud = await pinning("a", "b", "c", only=("scheduler", "conductor"))
    await cloud.place(THREE)
    async with api_of(cloud) as api:
        ask = Asker(api)
        await ask.add_flavor("three", 3, 512, 1, PINNED)
        rooms = (await ask("/capacity"))["fleet"]["flavors"]
    [room] = [each for each in rooms if each["flavor"] == "three"]
    assert room["fits"] == 5
    assert "numa.cpus" in room.values()


def query(size, **fields):
    return query_for(read_spec(spec(size, **fields).obj_to_primitive()))


def test_cell_from_before_pcpuset_is_pinned_all_the_same():
    cell = InstanceNUMACell(id=0, cpuset={0, 1, 2}, memory=512, cpu_policy="dedicated")
    assert query(THREE, numa_topology=InstanceNUMATopology(cells=[cell])) == query(THREE)


@pytest.mark.parametrize(
    ("specs", "named"),
    [
        ({"hw:cpu_policy": "pinned"}, "hw:cpu_policy must be one of"),
        ({"hw:numa_nodes": "9" * 5000}, "hw:numa_nodes must be a number"),
        ({"hw:numa_nodes": "3"}, "must divide evenly"),
        ({"hw:mem_page_size": "huge"}, "hw:mem_page_size must be"),
        ({"hw:cpu_policy": "mixed", "hw:cpu_dedicated_mask": "0-x"}, "not a list of CPUs"),
        ({"hw:cpu_policy": "mixed", "hw:cpu_dedicated_mask": "4"}, "CPUs 0 to 3"),
        ({"resources:PCPU": "2"}, "resources:PCPU must be 4"),
    ],
)
def test_mistake_in_a_flavor_is_named(specs, named):
    with pytest.raises(InvalidRequest, match=named):
        query(flavor(4, specs=specs))


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("{", "Invalid JSON"),
        ('{"cells": []}', "expected a versioned object"),
        (json.dumps({"nova_object.data": {"cells": [{"nova_object.data": {}}]}}), "cells.0.memory"),
    ],
)
def test_topology_that_is_not_novas_is_named(text, named):
    with pytest.raises(InvalidProvider, match=named):
        parse_topology(text, 1.0, 1.0)


def test_search_ends_on_many_cells_of_which_one_too_few_fit():
    cells = tuple(NumaCell(1024 + n, shared_cpus=4) for n in range(32))
    wanted = (*(GuestCell(1000 + n, 1) for n in range(31)), GuestCell(4096, 1))
    assert lack_of(NumaTopology(cells, 1.0, 1.0), NumaGuest(wanted)) is Lack.MEMORY
    assert lack_of(NumaTopology(cells, 1.0, 1.0), NumaGuest(wanted[:-1])) is Lack.NOTHING
