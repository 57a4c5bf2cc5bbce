"""NUMA cells and devices in fleet files, and what instances hold of them."""

import re
from collections import Counter

import pytest
from kilonova.fleet import FleetError, read_fleet
from kilonova.settings import Settings

FLAVORS = """\
flavors:
  pinned:
    resources: {VCPU: 5, MEMORY_MB: 1024}
    extra_specs: {"hw:cpu_policy": dedicated}
  gpu:
    resources: {VCPU: 1, MEMORY_MB: 1024}
    extra_specs: {"pci_passthrough:alias": "a10:1"}
hosts:
  - name: a
"""
A10 = {"name": "a10", "vendor_id": "10de", "product_id": "2236"}
ALIASED = Settings(pci={"alias": [A10]})
SIZE = "inventories: {VCPU: 8, PCPU: 16, MEMORY_MB: 16384}"
GPUS = "pci_pools: [{vendor_id: 10de, product_id: 2236, count: 24}]"


@pytest.fixture
def read(tmp_path):
    """Read a fleet of one host, whose further keys start at line 10."""

    def read(*lines, top="", settings=ALIASED):
        path = tmp_path / "fleet.yaml"
        path.write_text(FLAVORS + "".join(f"    {line}\n" for line in lines) + top)
        return read_fleet(path, settings)

    return read


def held(fleet):
    claims = (r for each in fleet.hosts[0].instances for r in each.allocations.values())
    return {k: n for k, n in sum(map(Counter, claims), Counter()).items() if k != "MEMORY_MB"}


def cells(fleet):
    return fleet.hosts[0].pinnings[0].cells


def test_number_splits_cpus_and_memory_and_the_first_cells_get_the_rest(read):
    sizes = [
        (len(cell.shared_cpus), len(cell.dedicated_cpus), cell.memory_mb)
        for cell in cells(read(SIZE, "numa_cells: 3"))
    ]
    assert sizes == [(3, 6, 5462), (3, 5, 5461), (2, 5, 5461)]


def test_list_gives_the_host_its_inventories_and_traits(read):
    fleet = read(
        "numa_cells: [{count: 2, PCPU: 4, threads: 2, MEMORY_MB: 4096, pages: {1 GiB: 2}}]"
    )
    host = fleet.hosts[0]
    assert {k: each.total for k, each in host.inventories.items()} == {"PCPU": 8, "MEMORY_MB": 8192}
    assert "HW_CPU_HYPERTHREADING" in host.traits
    assert cells(fleet)[1].cores == ({4, 5}, {6, 7})
    assert cells(fleet)[1].page_counts() == {4: 2**19, 2**20: 2}


def test_cells_that_give_no_amount_share_what_the_others_leave(read):
    fleet = read(SIZE, "numa_cells: [{cpu_dedicated_set: 0-9}, {count: 2}]")
    assert [len(cell.dedicated_cpus) for cell in cells(fleet)] == [10, 3, 3]


def test_instances_hold_pcpu_cells_and_devices(read):
    instances = "instances: [{flavor: pinned, count: 2}, {flavor: gpu, count: 12}]"
    fleet = read(SIZE, "numa_cells: 2", GPUS, instances)
    assert held(fleet) == {"PCPU": 10, "VCPU": 12, "CUSTOM_PCI_10DE_2236": 12}
    assert [h.pinning.cells[0].host_cell for h in fleet.hosts[0].pinnings[0].held] == [0, 1]
    assert not fleet.warnings


@pytest.mark.parametrize(
    ("lines", "holds", "warning"),
    [
        (
            [SIZE, "numa_cells: 2", "instances: [{flavor: pinned, count: 3}]"],
            {"PCPU": 15},
            "line 12: .*no room for the guest .* It is not pinned",
        ),
        (
            ["inventories: {VCPU: 8, MEMORY_MB: 8192}", "instances: [{flavor: pinned}]"],
            {"VCPU": 5},
            "line 11: .*it needs 5 PCPU, and the host has 0 left. It holds VCPU",
        ),
        ([SIZE, "instances: [{flavor: gpu}]"], {"VCPU": 1}, "line 11: .*lacks free PCI devices"),
        (
            [
                SIZE,
                "numa_cells: 1",
                "instances: [{flavor: pinned}, {allocations: {a: {PCPU: 16}}}]",
            ],
            {"PCPU": 21},
            "line 12: .*It is overcommitted",
        ),
        ([SIZE, "numa_cells: 1024"], {}, "line 11: .*limits are 128 NUMA cells"),
        ([SIZE, "numa_cells: 17"], {}, "line 11: .*do not make 17 NUMA cells"),
    ],
)
def test_file_of_format_1_loads_and_says_what_does_not_fit(read, lines, holds, warning):
    fleet = read(*lines)
    assert held(fleet) == holds
    assert re.search(warning, "".join(fleet.warnings)), fleet.warnings


def test_unknown_alias_is_a_warning_unless_the_file_defines_aliases(read):
    message = "line 5: flavor \"gpu\": pci_passthrough:alias names 'a10'"
    assert message in read(SIZE, settings=Settings()).warnings[0]
    other = "pci_aliases: [{name: a100, vendor_id: 10de, product_id: 20b5}]"
    with pytest.raises(FleetError, match=message):
        read(SIZE, top=other, settings=Settings())


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["numa_cells: [{PCPU: 17}]"], "the cells have 17 PCPU, but the host has 16"),
        (["numa_cells: [{threads: 3}]"], "8 VCPU do not make cores of 3 threads"),
        (["numa_cells: [{pages: {1GB: 17}}]"], "17408 MB of huge pages, but only 16384"),
        (["numa_cells: [{pages: {3MB: 1}}]"], "each a power of two"),
        (["numa_cells: [{pages: {huge: 1}}]"], "expected a page size"),
        (["numa_cells: [{count: 2, id: 0}]"], "two NUMA cells have the id 0"),
        (["numa_cells: [{count: 2, cpu_shared_set: 0-1}]"], "CPU 0 is in two NUMA cells"),
        (["numa_cells: [{cpu_shared_set: 3-1}]"], "expected CPU numbers"),
        (["numa_cells: [{cores: ['0,99']}]"], "CPU 99 is not one of this cell's"),
        (["numa_cells: [{PCPU: 2000000000}]"], "limit of 8,192 CPUs"),
        (["numa_cells: [{count: 128}, {}]"], "limit of 128 NUMA cells"),
        (["numa_cells: [{thread: 2}]"], "Did you mean threads"),
        (["numa_cells: {count: 2}"], "expected a number, or a list of cells"),
        (["numa_cells: 2", GPUS.replace("}", ", numa_node: 2}")], "has no NUMA cell 2"),
        (["numa_cells: [{count: 2}]", "instances: [{flavor: pinned, count: 3}]"], "no room"),
        (
            [
                "numa_cells: 1",
                "instances: [{allocations: {a: {PCPU: 1}}, "
                "pinning: [{cell: 0, memory_mb: 1, cpus: 0}]}]",
            ],
            "CPU 0 is not a free dedicated CPU",
        ),
    ],
)
def test_impossible_topology_is_named_with_its_line(read, lines, message):
    with pytest.raises(FleetError, match=rf"fleet\.yaml, line {10 + len(lines)}: .*{message}"):
        read(SIZE, *lines)


def test_instance_loads_without_the_persistent_memory_that_its_host_lacks(tmp_path):
    path = tmp_path / "fleet.yaml"
    text = FLAVORS.replace('"hw:cpu_policy": dedicated', '"hw:pmem": 4GB')
    path.write_text(f"{text}    {SIZE}\n    instances: [{{flavor: pinned}}]")
    fleet = read_fleet(path, ALIASED)
    assert held(fleet) == {"VCPU": 5}
    assert "it needs 1 CUSTOM_PMEM_NAMESPACE_4GB" in fleet.warnings[0]
