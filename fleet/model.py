"""A fleet as the rest of kilonova sees it: checked, with every default and pattern resolved."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..objects.errors import KilonovaError
from ..providers.host import PciPool
from ..providers.numa.pinning import NodePinnings
from ..providers.provider import Allocations, Inventory, Provider, Resources
from ..settings.sections.fake import ReportFault
from ..settings.sections.scheduling import PciAlias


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
    """A host's hypervisor, CPU and PCI devices.

    Each of ``supported_instances`` is an architecture, a hypervisor type and a VM mode.
    """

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
    fail_reports: ReportFault | None = None
    report_seconds: float = 0.0


@dataclass(frozen=True, slots=True)
class FleetGroup:
    """A server group. As for instances and consumers, an owner of None means the fleet's."""

    uuid: str
    name: str
    policy: str
    max_server_per_host: int
    project_id: str | None
    user_id: str | None


@dataclass(frozen=True, slots=True)
class FleetInstance:
    """A server that is already on its node: what it asks for, and what it holds."""

    uuid: str
    name: str
    flavor: str | None
    resources: Resources
    node_uuid: str
    allocations: Allocations
    group: FleetGroup | None
    project_id: str | None
    user_id: str | None
    zone: str | None = None  # the zone that it asked for, and so may not leave
    ports: tuple[str, ...] = ()  # the physical network of each of its SR-IOV ports


@dataclass(frozen=True, slots=True)
class FleetConsumer:
    """A holder of allocations that is no server here, such as another cloud's migration."""

    uuid: str
    allocations: Allocations
    type: str | None
    project_id: str | None
    user_id: str | None


@dataclass(frozen=True, slots=True)
class FleetHost:
    """A compute host. ``down`` means that no agent runs on it."""

    name: str
    service_uuid: str
    cell_uuid: str | None
    disabled: bool
    disabled_reason: str | None
    down: bool
    forced_down: bool
    numa_cells: int
    hypervisor: FleetHypervisor
    faults: FleetFaults
    providers: tuple[Provider, ...]  # each node's tree in turn, parents first
    instances: tuple[FleetInstance, ...] = ()
    pinnings: tuple[NodePinnings, ...] = ()  # of each node that has NUMA cells, or devices in them

    # These describe its first node's root, which on most hosts is the only provider.

    @property
    def uuid(self) -> str | None:
        return self.providers[0].uuid if self.providers else None

    @property
    def inventories(self) -> Mapping[str, Inventory]:
        return self.providers[0].inventories if self.providers else {}

    @property
    def traits(self) -> frozenset[str]:
        return self.providers[0].traits if self.providers else frozenset()


@dataclass(frozen=True, slots=True)
class Fleet:
    """A whole cloud. ``cell_uuid``, ``project_id`` and ``user_id`` are defaults for its parts."""

    cell_uuid: str | None
    project_id: str
    user_id: str
    flavors: Mapping[str, FleetFlavor]
    aggregates: tuple[FleetAggregate, ...]
    hosts: tuple[FleetHost, ...]
    pools: tuple[Provider, ...] = ()  # the providers of no host, parents first
    groups: tuple[FleetGroup, ...] = ()
    consumers: tuple[FleetConsumer, ...] = ()
    allow_overcommit: bool = False
    pci_aliases: tuple[PciAlias, ...] = ()
    warnings: tuple[str, ...] = ()  # each names the file and the line
