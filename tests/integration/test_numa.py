"""NUMA records come back from each database as they went in."""

from dataclasses import replace

from kilonova.objects import InstanceNUMACell, InstanceNUMATopology
from kilonova.objects.network import NetworkMetadata
from kilonova.providers.numa.topology import GuestCell, Networks, NumaCell, NumaTopology, Pages
from kilonova.store import schema
from kilonova.store.allocations.numa import ReportTopology

from tests.support.clouds import cloud_of, flavor, host


async def test_topology_and_arrivals_reach_a_reader_of_the_feed(tmp_path, any_database_url):
    wired = Networks(frozenset(["größe"]), True)
    pages = Pages(4, 2**18, 2**18), Pages(2048, 512, 512)
    cell = NumaCell(2048, threads=2, free_threads=(2, 1), pages=pages, networks=wired)
    topology = NumaTopology((cell, replace(cell, networks=Networks())), 4.0, 1.5)
    wanted = InstanceNUMACell(pcpuset={0}, memory=512, pagesize=-2, cpu_policy="dedicated")
    async with cloud_of(
        tmp_path,
        host("a", inventories={"PCPU": 6}),
        only=["scheduler"],
        database={"connection": any_database_url},
    ) as cloud:
        [node] = await cloud.rows(schema.providers.select())
        before = await cloud.store.feed.revision()
        await cloud.store.write(ReportTopology(node.uuid, topology))
        await cloud.place(
            flavor(specs={"hw:cpu_policy": "dedicated"}),
            numa_topology=InstanceNUMATopology(cells=[wanted]),
            network_metadata=NetworkMetadata(physnets={"größe"}, tunneled=True),
        )
        for after in (before, -1):
            delta = await cloud.store.feed.changes_since(after)
            assert delta.topologies[node.uuid].topology == topology
            [arrival] = delta.usages[-1].arrivals
            assert arrival.guest.cells == (GuestCell(512, 0, 1, "large", "dedicated"),)
            assert arrival.guest.networks == wired
