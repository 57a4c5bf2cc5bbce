"""Guests with PCI devices, ports or persistent memory get Nova's hosts, and take alike."""

import json
import logging
import uuid
from collections import Counter
from dataclasses import replace

import pytest
from kilonova.providers import Inventory, Provider
from kilonova.providers.numa.topology import parse_pools, parse_topology

from .cases import ALWAYS
from .comparison import Ours, compare_pick
from .numa_cases import PHYSNETS, NumaCase
from .stock_nova import objects

CASES = 150
POLICIES = ("required", "legacy", "preferred", "socket")
PMEM = "CUSTOM_PMEM_NAMESPACE_4GB"
CARD = {"vendor_id": "10de", "product_id": "2236"}
NIC = {"vendor_id": "8086", "product_id": "154c"}
EXPECTED = (
    *("pci.devices", "numa.devices", f"resource.{PMEM}", "providers.no_fit"),
    *("PCIWeigher", "alias", "port", "in Placement", "floats", "drained", *POLICIES),
)


class DeviceCase(NumaCase):
    def __init__(self, seed):
        self._in_placement = seed % 3 == 0
        super().__init__(seed)

    def _add_host(self, name):
        known = set(self.providers)
        super()._add_host(name)
        for uuid_ in self.providers.keys() - known:
            self._equip(self.providers[uuid_])

    def _equip(self, node):
        one, maybe = self._one, self._maybe
        topology = parse_topology(self.topologies.get(node.uuid), 1, 1)
        places = [None, *(topology.cell_ids * 2 if topology else ())]
        pools = []
        for number in range(one(0, 2, 4, 5, 6)):
            pool = {"count": one(0, 1, 1, 2, 3), "numa_node": one(*places), "address": str(number)}
            if maybe(0.45):
                pool |= CARD | {"dev_type": "type-PCI"}
                pool |= self._provider_of(node, pool) if self._in_placement else {}
            else:
                pool |= NIC | {"physical_network": one(*PHYSNETS, "left")}
                pool |= {"dev_type": one(*["type-VF"] * 5, "type-PF", "vdpa")}
                pool |= {"remote_managed": "true" if maybe(0.15) else "false"}
                pool |= {"trusted": "true"} if maybe(0.2) else {}
            pools.append(pool)
        listed = objects.pci_device_pool.from_pci_stats(pools)
        self.pci_stats[node.uuid] = json.dumps(listed.obj_to_primitive())
        traits = ("COMPUTE_SOCKET_PCI_NUMA_AFFINITY", "COMPUTE_REMOTE_MANAGED_PORTS")
        self.providers[node.uuid] = replace(
            node,
            inventories=node.inventories | ({PMEM: Inventory(one(1, 4))} if maybe(0.7) else {}),
            traits=node.traits.union(self._some(traits, 0.8)),
        )

    def _provider_of(self, node, pool):
        pool["count"], uuid_ = self._one(1, 2), self._uuid()
        traits = frozenset(["OWNER_NOVA", *self._some(["CUSTOM_FAST"], 0.6)])
        stock = {"CUSTOM_CARD": Inventory(pool["count"])}
        self.providers[uuid_] = Provider(
            uuid_, uuid_, node.uuid, node.uuid, node.host_uuid, 0, stock, traits
        )
        return {"rp_uuid": uuid_}

    def _cell(self, number, threads, undivided):
        cell = super()._cell(number, threads, undivided)
        cell.socket = number // 2
        cell.mempages = cell.mempages or [
            objects.NUMAPagesTopology(size_kb=4, total=0, used=0, reserved=0)
        ]
        return cell

    def _options(self):
        card = {"name": "card", **CARD, "resource_class": "card"}
        card |= {"numa_policy": self._one(*POLICIES)} if self._maybe(0.6) else {}
        card |= {"traits": "fast"} if self._maybe(0.4) else {}
        options = super()._options() | {"pci": {"alias": [card]}}
        options["filter_scheduler"] |= {
            "enabled_filters": [*ALWAYS, "NUMATopologyFilter"],
            "pci_in_placement": self._in_placement,
        }
        return options

    def _request(self):
        one, maybe = self._one, self._maybe
        request, nodes = super()._request(), one(1, 1, 1, 2)
        request.flavor |= {"vcpus": nodes, "memory_mb": 512 * nodes}
        request.properties, request.fields["force_hosts"] = {}, None
        specs = request.extra_specs = {}
        if maybe(0.75):
            specs |= {"hw:numa_nodes": str(nodes), "hw:cpu_policy": one("shared", "dedicated")}
        specs |= {"hw:pmem": one("4GB", "4GB, 4GB")} if maybe(0.15) else {}
        if maybe(0.6):
            specs["pci_passthrough:alias"] = f"card:{1 if self._in_placement else one(1, 2, 3)}"
            specs |= {"hw:pci_numa_affinity_policy": one(*POLICIES)} if maybe(0.3) else {}
        for _ in range(one(0, 0, 1) if "pci_passthrough:alias" in specs else one(1, 1, 2)):
            self._add_port(request)
        request.as_nova = bool(request.ports) or self._in_placement or request.as_nova
        return request

    def _add_port(self, request):
        kind = self._one(*["direct"] * 6, "direct-physical", "vdpa", "remote-managed")
        spec = {"physical_network": self._one(*PHYSNETS, "left")}
        spec |= {"remote_managed": str(kind == "remote-managed")}
        spec |= {"direct-physical": {"dev_type": "type-PF"}, "vdpa": {"dev_type": "vdpa"}}.get(
            kind, {}
        )
        spec |= {"trusted": "True"} if self._maybe(0.08) else {}
        self.neutron.ports[port := self._uuid()] = {"binding:vnic_type": kind}
        policy = self._one(None, *POLICIES)
        request.networks.append({"port_id": port})
        request.ports.append(
            {
                "count": 1,
                "spec": [spec],
                "numa_policy": policy,
                "requester_id": port,
                "alias_name": None,
            }
        )


@pytest.mark.timeout(400)
async def test_device_decisions_are_novas(nova, caplog):
    caplog.set_level(logging.CRITICAL)
    seen = Counter()
    for seed in range(CASES):
        case = DeviceCase(seed)
        try:
            seen.update(await compare(nova, case))
        except Exception as error:
            error.add_note(f"DeviceCase({seed}): {case.request}\n{case.options}")
            raise
    assert [each for each in EXPECTED if not seen[each]] == []
    print(f"Cases in which each made a difference: {dict(seen)}")


async def compare(nova, case):
    nova.load(case)
    ours, seen = Ours(case, nova.spec(case.request.as_nova).obj_to_primitive()), set()
    guest = ours.pipeline.pending_claim(ours.query).guest
    for number in range(1 + case.siblings):
        more, pick = await compare_pick(case, ours, nova.judge(nova.spec(), blame=False))
        seen |= more
        if pick is None:
            return seen | ({"drained"} if number else set())
        nova.consume(pick, str(uuid.UUID(int=number, version=4)))
        state = nova.state(pick.root_uuid)
        left = ours.index.numa.left(ours.index.rows[pick.root_uuid])
        theirs = parse_pools(json.dumps(state.pci_stats.to_device_pools_obj().obj_to_primitive()))
        assert {pool for pool in left.pools if pool.free} == {pool for pool in theirs if pool.free}
        if state.numa_topology:
            assert left.cells == parse_topology(state.numa_topology._to_json(), 1, 1).cells
        for request in guest.devices:
            seen.add(
                "in Placement" if request.in_placement else "alias" if request.name else "port"
            )
            seen.add("floats" if guest.floats else request.policy)
    return seen
