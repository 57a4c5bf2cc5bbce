"""NUMA cells and pinning on libvirt's test driver, whose machine has two cells of 8 CPUs."""

import os
from dataclasses import replace

import pytest
from kilonova.compute import HugePages
from kilonova.compute.drivers.libvirt import LibvirtDriver
from kilonova.objects import read_spec
from kilonova.providers.numa.flavors import layout_of
from kilonova.providers.numa.pinning import NodePinnings
from kilonova.settings import SettingsError

from tests.support.clouds import flavor, settings_for

from .machines import described, guest, report

SETS = {"cpu_shared_set": "0-1,8-9", "cpu_dedicated_set": "2-15,^8,^9"}


@pytest.fixture
def start(mock_host, tmp_path):
    libvirt = {"connection_uri": "test:///default", "cpu_mode": "none"}
    return lambda **sets: LibvirtDriver(settings_for(tmp_path, libvirt=libvirt, compute=sets))


def spawn_pinned(driver, vcpus, **specs):
    plain = guest(flavor(vcpus, 64, specs={f"hw:{key}": value for key, value in specs.items()}))
    cells = [replace(c, huge_pages=(HugePages(2048, 64),)) for c in driver.get_numa_cells("node")]
    layout = layout_of(read_spec(plain.spec.obj_to_primitive()).flavor, None)
    driver.spawn(replace(plain, pinning=NodePinnings("", tuple(cells)).pin(layout)))
    return plain.uuid


def attributes(domain, path, *names):
    return [tuple(map(each.get, names)) for each in domain.iterfind(path)]


def test_cells_and_inventories_follow_the_cpu_sets(start):
    driver = start(**SETS)
    node, (first, second) = report(driver), driver.get_numa_cells("node")
    assert (node.inventories["VCPU"].total, node.inventories["PCPU"].total) == (4, 12)
    assert (first.shared_cpus, first.dedicated_cpus) == ({0, 1}, set(range(2, 8)))
    assert (second.id, second.socket, second.memory_mb) == (1, 1, 4096)
    assert "VCPU" not in report(start(cpu_dedicated_set="0-3")).inventories


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        ({"cpu_shared_set": "0-16"}, r"\[compute\] cpu_shared_set has CPU 16, which is not among"),
        ({"cpu_dedicated_set": "all"}, "not a list of CPUs"),
        ({"cpu_shared_set": "0-4", "cpu_dedicated_set": "4-8"}, "CPU 4, which cpu_shared_set has"),
    ],
)
def test_impossible_cpu_set_stops_the_agent(start, sets, message):
    with pytest.raises(SettingsError, match=message):
        start(**sets)


def test_unpinned_guest_keeps_to_the_shared_cpus(start, mock_host):
    start(**SETS).spawn(plain := guest())
    assert described(mock_host, plain.uuid).find("vcpu").get("cpuset") == "0-1,8-9"


def test_domain_has_the_pinning_and_the_pages(start, mock_host):
    specs = {"cpu_policy": "dedicated", "emulator_threads_policy": "isolate", "numa_nodes": "2"}
    domain = described(mock_host, spawn_pinned(start(**SETS), 4, mem_page_size="2MB", **specs))
    pins = attributes(domain, "cputune/vcpupin", "vcpu", "cpuset")
    assert pins == [("0", "2"), ("1", "3"), ("2", "10"), ("3", "11")]
    assert attributes(domain, "cputune/emulatorpin", "cpuset") == [("4",)]
    assert attributes(domain, "numatune/memnode", "cellid", "nodeset") == [("0", "0"), ("1", "1")]
    assert attributes(domain, "cpu/numa/cell", "cpus", "memory") == [
        ("0-1", "32768"),
        ("2-3", "32768"),
    ]
    pages = attributes(domain, "memoryBacking/hugepages/page", "size", "nodeset")
    assert pages == [("2048", "0"), ("2048", "1")]


def test_mixed_guest_has_real_time_cpus_and_shared_ones(start, mock_host):
    specs = {"cpu_policy": "mixed", "cpu_realtime": "yes", "cpu_realtime_mask": "^0"}
    domain = described(mock_host, spawn_pinned(start(**SETS), 2, **specs))
    assert attributes(domain, "cputune/vcpupin", "cpuset") == [("8-9",), ("10",)]
    assert attributes(domain, "cputune/vcpusched", "vcpus", "scheduler") == [("1", "fifo")]
    assert domain.find("memoryBacking/locked") is not None


@pytest.mark.slow
def test_qemu_runs_a_guest_on_its_pinned_cpu(libvirt, libvirtd, tmp_path):
    cpu = max(os.sched_getaffinity(0))
    options = {"connection_uri": libvirtd.uri, "cpu_mode": "none"}
    sets = {"cpu_dedicated_set": str(cpu)}
    driver = LibvirtDriver(settings_for(tmp_path, libvirt=options, compute=sets))
    assert report(driver).inventories["PCPU"].total == 1
    domain = libvirt.open(libvirtd.uri).lookupByUUIDString(
        spawn_pinned(driver, 1, cpu_policy="dedicated")
    )
    _, [allowed] = domain.vcpus()
    assert [number for number, is_allowed in enumerate(allowed) if is_allowed] == [cpu]
