"""What hosts share, which is storage pools and the segments of routed networks, is as in Nova."""

import logging
from collections import Counter
from dataclasses import replace

import pytest
from kilonova.providers import Inventory, Provider
from kilonova.scheduler.request.neutron import Neutron
from kilonova.settings.sections.neutron import NeutronSettings

from tests.support.neutron import FakeNeutron

from .cases import Case
from .comparison import Ours, compare_pick

CASES = 120


class PlainCase(Case):
    """A case without the rules on aggregates, which Nova also applies to sharing providers."""

    def _options(self):
        options = super()._options() | {"scheduler": {}}
        options["filter_scheduler"]["enabled_filters"] = ["ComputeFilter"]
        return options

    def _request(self):
        request = replace(super()._request(), extra_specs={}, properties={}, hints={})
        return replace(
            request,
            destination=None,
            group=None,
            fields={"is_bfv": False, "availability_zone": None},
        )

    def _add_hostless(self, stock, *traits):
        uuid, aggregates = self._uuid(), frozenset([self._one(*self.aggregates)])
        self._add(Provider(uuid, uuid, uuid, None, None, 0, stock, frozenset(traits), aggregates))
        return uuid


class PoolCase(PlainCase):
    def __init__(self, seed):
        super().__init__(seed)
        one, request = self._one, self.request
        for _ in range(one(1, 2, 3)):
            stock = {"DISK_GB": Inventory(one(100, 2000, 5000), max_unit=one(400, 5000))}
            stock |= {"CUSTOM_GOLD": Inventory(8)} if self._maybe(0.4) else {}
            self._add_hostless(
                stock, "MISC_SHARES_VIA_AGGREGATE", *self._some(["CUSTOM_FAST"], 0.5)
            )
        request.flavor["root_gb"] = one(10, 300, 900)
        request.extra_specs = one(
            {},
            {},
            {"resources:CUSTOM_GOLD": "3"},
            {"trait:CUSTOM_FAST": one("required", "forbidden")},
            {"resources1:DISK_GB": "300", "trait1:CUSTOM_FAST": "required"},
        )


class RoutedCase(PlainCase):
    def __init__(self, seed):
        super().__init__(seed)
        self.options["scheduler"] = {"query_placement_for_routed_network_aggregates": True}
        for _ in range(self._one(1, 1, 2)):
            self.request.networks.append(self._network())

    def _network(self):
        network, port, is_routed = self._uuid(), self._uuid(), self._maybe(0.8)
        for subnet in [self._uuid() for _ in range(self._one(1, 2, 3))]:
            segment = self._add_hostless({"IPV4_ADDRESS": Inventory(200)}) if is_routed else None
            self.neutron.subnets[subnet] = {"network_id": network, "segment_id": segment}
        addresses = self._some([{"subnet_id": subnet}], 0.5)
        self.neutron.ports[port] = {"network_id": network, "fixed_ips": addresses}
        return self._one({"port_id": port}, {"port_id": None, "network_id": network})


@pytest.mark.timeout(200)
async def test_sharing_providers_serve_the_hosts_that_they_serve_in_placement(nova, caplog):
    caplog.set_level(logging.CRITICAL)
    seen = Counter()
    for case in map(PoolCase, range(CASES)):
        nova.load(case)
        ours = Ours(case, nova.spec().obj_to_primitive())
        more, pick = await compare_pick(case, ours, nova.judge(nova.spec(), blame=False))
        seen.update(more)
        if pick:
            seen[any(not case.providers[uuid].host_uuid for uuid in pick.allocations)] += 1
    assert min(seen[each] for each in (True, False, "resource.DISK_GB", "trait.missing")) >= 5


@pytest.mark.timeout(200)
async def test_routed_networks_leave_the_hosts_that_they_leave_in_nova(nova, caplog):
    caplog.set_level(logging.CRITICAL)
    seen, served = Counter(), FakeNeutron()
    with served.serving() as url:
        neutron = Neutron(NeutronSettings(endpoint_override=url))
        for case in map(RoutedCase, range(CASES // 2)):
            nova.load(case)
            served.ports, served.subnets = case.neutron.ports, case.neutron.subnets
            ours = Ours(case, nova.spec().obj_to_primitive())
            segments = await neutron.segments(ours.order.spec.networks)
            ours.query = ours.order.on_segments(segments).query
            more, _ = await compare_pick(case, ours, nova.judge(nova.spec(), blame=False))
            seen.update([*more, len(segments)])
    assert min(seen[each] for each in (0, 1, 2, "network.segment", "a choice")) >= 3
