"""A request's routed networks are looked up in Neutron, and confine it to their segments' hosts."""

from dataclasses import replace

import pytest
from kilonova.objects.errors import InvalidRequest, NoValidHost, Unavailable
from kilonova.objects.network import NetworkRequest, NetworkRequestList
from kilonova.rpc.diagnostics import DiagnosticsAPI
from kilonova.store import schema
from kilonova.store.placement.providers import CreateProvider, EditProvider

from tests.support.clouds import host, new_uuid, spec
from tests.support.neutron import FakeNeutron

ROUTED = {"query_placement_for_routed_network_aggregates": True}


def attached(**fields):
    return {"requested_networks": NetworkRequestList(objects=[NetworkRequest(**fields)])}


async def test_server_goes_to_the_segment_of_its_network_or_is_told_why_not(start):
    neutron, segment, rack = FakeNeutron(), new_uuid(), frozenset([new_uuid()])
    neutron.subnets["first"] = {"network_id": "routed", "segment_id": segment}
    with neutron.serving() as url:
        cloud = await start(
            *map(host, "abc"),
            only=("scheduler",),
            scheduler=ROUTED,
            neutron={"endpoint_override": url},
        )
        with pytest.raises(NoValidHost, match=f"no aggregate for the segment {segment}"):
            await cloud.place(**attached(network_id="routed"))
        [node] = await cloud.rows(schema.providers.select().filter_by(name="b"))
        await cloud.store.write(CreateProvider(segment, "segment", None))
        for uuid in (segment, node.uuid):
            await cloud.store.write(EditProvider(uuid, lambda p: replace(p, aggregates=rack)))
        assert [await cloud.place(**attached(network_id="routed")) for _ in "12"] == ["b", "b"]
        diagnostics = DiagnosticsAPI(cloud.transport, cloud.settings)
        answer = await diagnostics.explain(
            cloud.context, spec(**attached(network_id="routed")), "a"
        )
        assert [miss.code for miss in answer.verdicts[0].misses] == ["network.segment"]
        assert await cloud.place(**attached(network_id="flat")) != "b"
        with pytest.raises(InvalidRequest, match="Neutron has no port"):
            await cloud.place(**attached(port_id=new_uuid()))
    with pytest.raises(Unavailable, match="Neutron cannot be asked"):
        await cloud.place(**attached(network_id="routed"))
    assert await cloud.place()
