"""Snapshots of NUMA cells and PCI devices: from a kilonova, and from Nova's databases."""

import json

import pytest
import yaml
from kilonova.bridge.nova_db.hardware import read_nova_hardware
from kilonova.fleet.snapshot import Hardware, replacing, take_snapshot
from kilonova.objects.primitives import make_primitive
from kilonova.settings import Settings
from kilonova.store.queries.hardware import list_pinnings

from tests.support.api import api_of
from tests.support.clouds import cloud_of, flavor, host, new_uuid
from tests.support.source import ROOT

from . import nova_databases
from .test_snapshot import fleet_from, getter, quietly

NFV = yaml.load((ROOT / "examples/fleets/nfv.yaml").read_text(), yaml.BaseLoader)
GPUS = host("plain", pci_pools=[{"vendor_id": "10de", "product_id": "2236", "count": 3}])


def not_a_kilonova(kind, path):
    return kind == "kilonova" and 404


@pytest.fixture(autouse=True)
def with_pci_devices(monkeypatch):
    monkeypatch.setattr(nova_databases, "CELL_TABLES", f"{nova_databases.CELL_TABLES} pci_devices")


@pytest.fixture
async def api(tmp_path):
    rest = {key: NFV[key] for key in ("flavors", "pci_aliases")}
    async with (
        cloud_of(tmp_path, *NFV["hosts"], GPUS, fleet=rest) as cloud,
        api_of(cloud) as api,
    ):
        yield api


async def test_twin_of_a_kilonova_has_the_same_cells_pinnings_and_devices(api, tmp_path):
    size = flavor(16, 32768, specs=NFV["flavors"]["packet-core"]["extra_specs"])
    first, _ = await api.cloud.build(size, 2, force_hosts=["edge-0"])
    await api.cloud.delete(first.uuid)  # which leaves a gap that pinning afresh would close
    taken, twin = await fleet_from(getter(api.admin), tmp_path / "twin.yaml")
    assert (taken.unread, taken.changed, twin.warnings) == ([], [], ())

    def facts(nodes):
        return {n.uuid: (n.topology(), {h.server_uuid: h.pinning for h in n.held}) for n in nodes}

    stored = await list_pinnings(api.cloud.store, None, 100)
    assert facts(node for each in twin.hosts for node in each.pinnings) == facts(stored)
    assert twin.pci_aliases == api.cloud.settings.pci.alias
    hosts = {each.name: each for each in twin.hosts}
    assert sorted(each.ports for each in hosts["edge-1"].instances) == [(), ("fronthaul",)]
    [pool] = hosts["plain"].hypervisor.pci_pools
    assert hosts["plain"].inventories[pool.resource_class].total == 3


async def test_snapshot_says_what_is_missing_without_novas_databases(api, tmp_path):
    taken, twin = await fleet_from(getter(api.admin, not_a_kilonova), tmp_path / "twin.yaml")
    [gap] = taken.unread
    assert gap.startswith("The hosts' NUMA cells and PCI devices: no API lists them.")
    assert "--config-file nova.conf" in gap
    assert not any(each.pinnings for each in twin.hosts)


def nova_object(name, **fields):
    return make_primitive(name, "1.0", fields)


@pytest.mark.slow
async def test_cells_pinnings_and_devices_are_read_from_novas_databases(nova, tmp_path):
    node, cell = new_uuid(), nova.add_cell("only")
    pages = [
        nova_object("NUMAPagesTopology", size_kb=4, total=2**20, used=0, reserved=0),
        nova_object("NUMAPagesTopology", size_kb=2048, total=2048, used=256, reserved=48),
    ]
    cpus = {"cpuset": [0, 4], "pcpuset": [1, 2, 5, 6], "siblings": [[0, 4], [1, 5], [2, 6]]}
    its_cell = nova_object(
        "NUMACell", id=1, memory=8192, mempages=pages, pinned_cpus=[2, 6], **cpus
    )
    kind = {"vendor_id": "8086", "product_id": "1889", "numa_node": 1}
    tags = {"dev_type": "type-VF", "physical_network": "a"}
    pool = nova_object("PciDevicePool", count=3, tags=tags, **kind)
    cell.add_host(
        "a",
        uuid=node,
        id=7,
        numa_topology=json.dumps(nova_object("NUMATopology", cells=[its_cell])),
        pci_stats=json.dumps(nova_object("PciDevicePoolList", objects=[pool])),
    )
    cell.add_host("broken", numa_topology="[]")
    server = cell.add_instance("a", node="a")
    pins = {"0": 2, "1": 6}
    guest = nova_object("InstanceNUMACell", id=1, memory=512, pagesize=2048, cpu_pinning_raw=pins)
    ports = [{"request_id": name, "spec": [{"physical_network": name}]} for name in "ab"]
    cell.insert(
        "instance_extra",
        instance_uuid=server,
        numa_topology=json.dumps(nova_object("InstanceNUMATopology", cells=[guest])),
        pci_requests=json.dumps(ports),
    )
    for name in "ab":  # the pool on b is used up, so Nova lists it no more
        held = {"status": "allocated", "instance_uuid": server, "request_id": name, "deleted": 0}
        device = {"address": name, "label": "vf", "dev_type": "type-VF", **kind}
        cell.insert("pci_devices", compute_node_id=7, **device, **held)

    nodes, unread = await read_nova_hardware(Settings(**nova.sections))
    # A kilonova stands in for the APIs, which show the same claim and no hardware.
    instance = {"uuid": server, "resources": {"PCPU": 2, "MEMORY_MB": 512}}
    shown = host("a", 2, uuid=node, inventories={"PCPU": 4}, instances=[instance])
    async with cloud_of(tmp_path, shown) as cloud, api_of(cloud) as api:
        hardware = Hardware(nodes, (), unread=unread)
        taken = await take_snapshot(getter(api.admin, not_a_kilonova), 4, quietly, hardware)
    with replacing(tmp_path / "twin.yaml") as write:
        [twin] = write(taken).hosts

    topology = twin.pinnings[0].topology()
    [copied] = topology.cells
    assert (copied.id, copied.shared_cpus, copied.free_threads) == (1, 2, (2,))
    assert (copied.pages[1].total, copied.pages[1].free) == (2000, 1744)
    assert [(pool.free, pool.numa_node) for pool in topology.pools] == [(3, 1), (0, 1)]
    assert (twin.pinnings[0].taken_cpus(), twin.instances[0].ports) == ({2, 6}, ("a", "b"))
    [gap] = taken.unread
    assert "is not as Nova writes it" in gap
