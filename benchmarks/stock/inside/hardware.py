"""A host's NUMA cells and SR-IOV functions, as nova-compute reports them.

The host's instances take its cells in turn, and each has a function of its own cell.
"""

import json

from nova import objects

from ...fleet import FUNCTIONS_PER_CELL, PHYSNET, SHARED_CPUS_PER_CELL, Json


def numa_topology(host: Json, sizes: list[Json]) -> str | None:
    """Return the column ``numa_topology``. ``sizes`` are the flavors of the host's instances."""
    if not (count := host["numa_cells"]):
        return None
    cells = [_cell(host, number, sizes[number::count]) for number in range(count)]
    return json.dumps(objects.NUMATopology(cells=cells).obj_to_primitive())


def pci_stats(host: Json) -> str:
    """Return the column ``pci_stats``."""
    count = host["numa_cells"]
    pools = [
        objects.PciDevicePool(
            vendor_id="8086",
            product_id="154c",
            numa_node=number,
            count=FUNCTIONS_PER_CELL - len(host["instances"][number::count]),
            tags={
                "dev_type": "type-VF",
                "physical_network": PHYSNET,
                "remote_managed": "false",
                "address": f"0000:8{number}:00.0",
                "parent_ifname": f"ens{number}",
            },
        )
        for number in range(count)
    ]
    return json.dumps(objects.PciDevicePoolList(objects=pools).obj_to_primitive())


def _cell(host: Json, number: int, sizes: list[Json]) -> object:
    share = {name: inv["total"] // host["numa_cells"] for name, inv in host["inventories"].items()}
    width = share["VCPU"] + share["PCPU"]
    cpus = list(range(number * width, (number + 1) * width))
    dedicated, used_mb = cpus[SHARED_CPUS_PER_CELL:], sum(size["MEMORY_MB"] for size in sizes)
    pages = objects.NUMAPagesTopology(
        size_kb=4, total=share["MEMORY_MB"] * 256, used=used_mb * 256, reserved=0
    )
    return objects.NUMACell(
        id=number,
        socket=number,
        cpuset=set(cpus[:SHARED_CPUS_PER_CELL]),
        pcpuset=set(dedicated),
        pinned_cpus=set(dedicated[: sum(size["PCPU"] for size in sizes)]),
        siblings=[{cpu, cpu + 1} for cpu in cpus[::2]],
        memory=share["MEMORY_MB"],
        cpu_usage=0,
        memory_usage=used_mb,
        mempages=[pages],
    )
