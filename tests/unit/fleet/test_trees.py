import json

import pytest
from kilonova.providers.host import PciPool

UUID = "0a1b2c3d-0000-4000-8000-00000000000f"
HOST = "hosts:\n- name: a\n  inventories: {VCPU: 2}\n"


def test_children_are_named_after_their_parents_and_filled_in_order(read):
    (host,) = read(f"""{HOST}
  children:
  - name: numa{{n}}
    count: 2
    children: [{{name: gpu, inventories: {{VGPU: 1}}, aggregates: {UUID}}}]
  - {{full_name: exact, inventories: {{MEMORY_MB: 1}}}}
  instances: [{{resources: {{VCPU: 1, VGPU: 1}}, count: 2}}]
""").hosts
    names = {provider.uuid: provider.name for provider in host.providers}
    assert {p.name: names.get(p.parent_uuid) for p in host.providers} == {
        "a": None,
        **dict.fromkeys(["a_numa0", "a_numa1", "exact"], "a"),
        "a_numa0_gpu": "a_numa0",
        "a_numa1_gpu": "a_numa1",
    }
    assert host.providers[2].aggregates == {UUID}
    assert [[names[uuid] for uuid in one.allocations] for one in host.instances] == [
        ["a", "a_numa0_gpu"],
        ["a", "a_numa1_gpu"],
    ]


def test_nodes_take_their_hosts_name_and_traits(read):
    fleet = read("""
hosts:
- name: r{n}
  count: 2
  traits: CUSTOM_A
  nodes: [{name: "{host}-{n}", count: 2, resource_class: baremetal.gold, traits: CUSTOM_B}]
""")
    assert [(p.name, list(p.inventories), p.traits) for p in fleet.hosts[1].providers] == [
        (name, ["CUSTOM_BAREMETAL_GOLD"], {"CUSTOM_A", "CUSTOM_B"}) for name in ("r1-0", "r1-1")
    ]


def test_pci_pools_become_pools_and_inventory(read):
    (host,) = read(f"""{HOST}
  cpu_info: {{arch: x86_64, features: "avx, vmx", topology: {{cores: 2}}}}
  pci_pools:
  - {{vendor_id: 0x10DE, product_id: 1db4, count: 2}}
  - {{vendor_id: 10de, product_id: 1db4, count: 3, dev_type: type-vf, tags: {{rack: a}}}}
""").hosts
    ids = ("product_id", "1db4"), ("rack", "a"), ("vendor_id", "10de")
    second = PciPool("CUSTOM_PCI_10DE_1DB4_2", (("dev_type", "type-VF"), *ids))
    assert host.hypervisor.pci_pools[1] == second
    assert [host.inventories[p.resource_class].total for p in host.hypervisor.pci_pools] == [2, 3]
    assert json.loads(host.hypervisor.cpu_info) == {
        "arch": "x86_64",
        "features": ["avx", "vmx"],
        "topology": {"cores": 2},
    }


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("  children: [{}]", "needs either a name"),
        ("  children: [{name: x}, {name: X}]", 'the provider "a_x" already has this name'),
        ("  children: [{name: x, aggregates: ssd}]", "not among the file's aggregates, nor a UUID"),
        ("  children: [{name: 'x{n}', count: 2000, children: [{name: y, count: 2000}]}]", "limit"),
        ("  children: " + "[{name: x, children: " * 11 + "[]" + "}]" * 11, "10 levels"),
        ("  nodes: []", "this belongs to each node"),
        ("  instances: [{allocations: {aa1: {VCPU: 1}}}]", "not among the file's providers"),
        ("  instances: [{allocations: {a: {VGPU: 1}}}]", 'needs VGPU, and "a" has none'),
        ("  instances: [{resources: {VCPU: 1}, group: g}]", "not among the file's server_groups"),
        ("  pci_pools: [{vendor_id: nv, product_id: 1db4, count: 1}]", "four hexadecimal digits"),
        ("  pci_pools: [{vendor_id: 10de, product_id: 1db4}]", "needs a count"),
        ("  cpu_info: fast", "expected a mapping, or a JSON object"),
        ("  faults: {fail_reports: yes}", "expected one of raise, cycle"),
        ("pools: [{name: A}]", 'the provider "A" already has this name'),
        ("server_groups: [{name: g, policy: apart}]", "expected one of affinity"),
        (f"consumers: [{{uuid: {UUID}, allocations: {{a: {{VCPU: 3}}}}}}]", "from 1 to 2"),
    ],
)
def test_a_mistake_in_a_tree_names_its_cause(refusal, more, cause):
    assert cause in refusal(HOST + more)
