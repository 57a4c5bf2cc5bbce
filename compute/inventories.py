"""A machine's CPUs, memory and disk as inventories, with the configured ratios and reserves."""

import math
from collections.abc import Mapping

from ..providers import Inventory
from ..settings import Settings


def machine_inventories(
    settings: Settings, stored: Mapping[str, Inventory], *, vcpus: int, memory_mb: int, disk_gb: int
) -> dict[str, dict[str, float]]:
    """A ratio comes from the configuration, else from what is stored, else the initial value."""
    options = settings.default

    def inventory(
        name: str, total: int, reserved: int, forced: float | None, initial: float
    ) -> dict[str, float]:
        ratio = forced or (stored[name].allocation_ratio if name in stored else initial)
        return {"total": total, "reserved": reserved, "allocation_ratio": ratio, "max_unit": total}

    return {
        "VCPU": inventory(
            "VCPU",
            vcpus,
            options.reserved_host_cpus,
            options.cpu_allocation_ratio,
            options.initial_cpu_allocation_ratio,
        ),
        "MEMORY_MB": inventory(
            "MEMORY_MB",
            memory_mb,
            options.reserved_host_memory_mb,
            options.ram_allocation_ratio,
            options.initial_ram_allocation_ratio,
        ),
        "DISK_GB": inventory(
            "DISK_GB",
            disk_gb,
            math.ceil(options.reserved_host_disk_mb / 1024),
            options.disk_allocation_ratio,
            options.initial_disk_allocation_ratio,
        ),
    }
