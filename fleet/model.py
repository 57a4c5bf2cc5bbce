"""A fleet as the rest of kilonova sees it: checked, with every default and pattern resolved."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..objects.errors import KilonovaError
from ..providers.host import PciPool
from ..providers.inventory import Inventory, Resources


class FleetError(KilonovaError):
    """A fleet cannot be read. The message names the file, the line and the cause."""


@dataclass(frozen=True, slots=True)
class FleetFlavor:
    """The size of a server. A class that it needs none of is not among its resources."""

    resources: Resources
    extra_specs: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class FleetAggregate:
    """A set of hosts, by name. It is a zone if its metadata has ``availability_zone``."""

    uuid: str
    name: str
    metadata: Mapping[str, str]
    hosts: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class FleetHypervisor:
    """Each of ``supported_instances`` is an architecture, a hypervisor type and a VM mode."""

    type: str = "QEMU"
    version: int = 8002002
    supported_instances: tuple[tuple[str, str, str], ...] = (
        ("x86_64", "kvm", "hvm"),
        ("x86_64", "qemu", "hvm"),
    )
    cpu_info: str = "{}"
    pci_pools: tuple[PciPool, ...] = ()


@dataclass(frozen=True, slots=True)
class FleetFaults:
    """How a simulated host misbehaves."""

    fail_builds: bool = False
    build_seconds: float = 0.0


@dataclass(frozen=True, slots=True)
class FleetInstance:
    """A server that is already on its host, and what it holds there."""

    uuid: str
    name: str
    flavor: str | None
    resources: Resources


@dataclass(frozen=True, slots=True)
class FleetHost:
    """A compute host. ``uuid`` is its root provider's, and ``down`` means no agent runs on it."""

    name: str
    uuid: str
    service_uuid: str
    disabled: bool
    down: bool
    numa_cells: int
    inventories: Mapping[str, Inventory]
    traits: frozenset[str]
    hypervisor: FleetHypervisor
    faults: FleetFaults
    instances: tuple[FleetInstance, ...]


@dataclass(frozen=True, slots=True)
class Fleet:
    """The hosts of one cell. ``project_id`` and ``user_id`` own the instances on them."""

    cell_uuid: str | None
    project_id: str
    user_id: str
    flavors: Mapping[str, FleetFlavor]
    aggregates: tuple[FleetAggregate, ...]
    hosts: tuple[FleetHost, ...]
