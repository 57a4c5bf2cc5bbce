"""Runs stock nova-compute on its fake driver, with two NUMA cells and one PCI card in the second.

Nova loads a driver only from its own package, so this one is put there first.
"""

import json
import sys

from nova.cmd import compute  # first, as it chooses how Nova runs its threads

# isort: split
from nova import objects

objects.register_all()

from nova.virt import fake  # noqa: E402

DEDICATED_PER_CELL = 4
CARD = {
    "address": "0000:81:00.0",
    "vendor_id": "10de",
    "product_id": "2236",
    "dev_type": "type-PCI",
    "numa_node": 1,
    "status": "available",
    "parent_addr": None,
    "label": "card",
}


def cell(number):
    shared, *dedicated = cpus = range(10 * number, 10 * number + 1 + DEDICATED_PER_CELL)
    return objects.NUMACell(
        id=number,
        socket=number,
        cpuset={shared},
        pcpuset=set(dedicated),
        pinned_cpus=set(),
        siblings=[{cpu} for cpu in cpus],
        memory=8192,
        cpu_usage=0,
        memory_usage=0,
        mempages=[objects.NUMAPagesTopology(size_kb=4, total=8192 * 256, used=0, reserved=0)],
    )


class EquippedDriver(fake.FakeDriverWithoutFakeNodes):
    def get_available_resource(self, nodename):
        return super().get_available_resource(nodename) | {
            "numa_topology": objects.NUMATopology(cells=[cell(0), cell(1)])._to_json(),
            "pci_passthrough_devices": json.dumps([CARD]),
        }

    def update_provider_tree(self, provider_tree, nodename, allocations=None):
        super().update_provider_tree(provider_tree, nodename, allocations)
        dedicated = {"PCPU": {"total": 2 * DEDICATED_PER_CELL}}
        provider_tree.update_inventory(nodename, provider_tree.data(nodename).inventory | dedicated)


if __name__ == "__main__":
    fake.EquippedDriver = EquippedDriver
    sys.exit(compute.main())
