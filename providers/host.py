"""The records of a compute host: its hypervisor, its cell and its aggregates."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

DEFAULT_CELL = "6b696c6f-6e6f-4661-8000-000000000001"


@dataclass(frozen=True, slots=True)
class PciPool:
    """A host's interchangeable PCI devices.

    Their number is the node's inventory of ``resource_class``.
    """

    resource_class: str
    attributes: tuple[tuple[str, str], ...]  # sorted: vendor_id, product_id, dev_type, and tags


@dataclass(frozen=True, slots=True)
class Hypervisor:
    """What a host's driver reports about its hypervisor."""

    type: str = "unknown"
    version: int = 0
    supported_instances: tuple[tuple[str, str, str], ...] = ()  # architecture, type, VM mode
    cpu_info: str = "{}"  # JSON, as Nova's hypervisor API shows it
    pci_pools: tuple[PciPool, ...] = ()
    moves: frozenset[str] = frozenset()  # each MoveKind that its driver can do
    tasks: frozenset[str] = frozenset()  # each Task that its driver can do
    is_simulated: bool = False  # its guests do not exist, so they are given made-up addresses


@dataclass(frozen=True, slots=True)
class Host:
    """One compute agent or nova-compute. Each of its nodes is the root of a provider tree."""

    uuid: str
    name: str
    cell_uuid: str = DEFAULT_CELL
    disabled: bool = False
    disabled_reason: str | None = None
    forced_down: bool = False
    aggregates: frozenset[str] = frozenset()
    hypervisor: Hypervisor = Hypervisor()


@dataclass(frozen=True, slots=True)
class Cell:
    """One of Nova's cells. Cells are stored only where a bridge mirrors a Nova deployment."""

    uuid: str
    name: str
    disabled: bool = False
    unreachable: bool = False  # the bridge cannot read its database


@dataclass(frozen=True, slots=True)
class AggregateInfo:
    """An aggregate's name and metadata, without its members."""

    uuid: str
    name: str
    metadata: Mapping[str, str] = field(default_factory=dict)

    @property
    def zone(self) -> str | None:
        return self.metadata.get("availability_zone")


def zone_of(member_of: Iterable[str], aggregates: Mapping[str, AggregateInfo], default: str) -> str:
    """Return the zone that a host's aggregates put it in. Of several, it is the first by name."""
    known = (aggregates[uuid] for uuid in member_of if uuid in aggregates)
    return min((aggregate.zone for aggregate in known if aggregate.zone), default=default)
