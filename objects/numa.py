"""A guest's NUMA layout."""

from typing import Any, Literal

from .base import NovaObject, Version, field, register
from .fields import Amount, Uuid
from .network import NetworkMetadata


@register
class VirtCPUTopology(NovaObject):
    """How a guest's CPUs are arranged."""

    VERSION = "1.0"

    sockets: Amount | None = field(default=1)
    cores: Amount | None = field(default=1)
    threads: Amount | None = field(default=1)


@register
class InstanceNUMACell(NovaObject):
    """One NUMA node of a guest. A negative ``pagesize`` means small, large or any."""

    VERSION = "1.6"
    NEW_VALUES = (("cpu_policy", "mixed", "1.6"),)

    id: int
    cpuset: set[Amount]
    memory: Amount
    pagesize: int | None = field(since="1.1")
    cpu_topology: VirtCPUTopology | None = field(since="1.2")
    cpu_pinning_raw: dict[str, int] | None = field(since="1.2")
    cpu_policy: Literal["dedicated", "shared", "mixed"] | None = field(since="1.3")
    cpu_thread_policy: Literal["prefer", "isolate", "require"] | None = field(since="1.3")
    cpuset_reserved: set[Amount] | None = field(since="1.4")
    pcpuset: set[Amount] = field(since="1.5")

    @classmethod
    def downgrade(cls, data: dict[str, Any], target: Version) -> None:
        # Before there was a pcpuset, the policy alone said that the cpuset was pinned.
        if target < (1, 5) and data.get("pcpuset"):
            data["cpuset"] = sorted({*data.get("cpuset", ()), *data["pcpuset"]})
        super().downgrade(data, target)


@register
class InstanceNUMATopology(NovaObject):
    """The NUMA nodes that a guest asks for."""

    VERSION = "1.3"

    id: int
    instance_uuid: Uuid
    cells: list[InstanceNUMACell]
    emulator_threads_policy: Literal["share", "isolate"] | None = field(since="1.3")


@register
class NUMATopologyLimits(NovaObject):
    """How far a host's NUMA nodes may be overcommitted."""

    VERSION = "1.1"

    cpu_allocation_ratio: float
    ram_allocation_ratio: float
    network_metadata: NetworkMetadata = field(since="1.1")
