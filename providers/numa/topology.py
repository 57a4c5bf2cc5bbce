"""A node's NUMA cells as nova-compute reports them, and the cells that a guest asks for.

CPUs are counted, not named. nova-compute does the pinning, and nodes that differ only in which
CPUs are taken can then share one fit.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import pydantic

from ...objects.errors import InvalidProvider
from ...objects.primitives import fields_of, is_primitive
from .devices import DevicePool, DeviceRequest

MAX_CELLS = 128
MAX_POOLS = 1024
MAX_CHARACTERS = 1_000_000

_Model = TypeVar("_Model", bound=pydantic.BaseModel)

PageSize: TypeAlias = int | Literal["small", "large", "any"]  # a number is in KiB


@dataclass(frozen=True, slots=True)
class Pages:
    """A cell's memory pages of one size."""

    size_kb: int
    total: int
    free: int  # neither used nor reserved


@dataclass(frozen=True, slots=True)
class Networks:
    """The networks that a cell is wired to, or that a guest is attached to."""

    physnets: frozenset[str] = frozenset()
    tunneled: bool = False


@dataclass(frozen=True, slots=True)
class NumaCell:
    """One NUMA cell of a node, with its usage."""

    memory_mb: int
    memory_used: int = 0
    shared_cpus: int = 0
    shared_used: int = 0
    threads: int = 1  # of its largest core
    free_threads: tuple[int, ...] = ()  # the unpinned dedicated CPUs of each core that has any
    undivided: bool = False  # the same CPUs are shared and dedicated, as with vcpu_pin_set
    pages: tuple[Pages, ...] = ()  # smallest first
    networks: Networks = Networks()
    id: int | None = None  # as device pools name it. None means its position among the cells
    socket: int | None = None


@dataclass(frozen=True, slots=True)
class NumaTopology:
    """A node's NUMA cells and device pools, and the allocation ratios that apply within the cells.

    A node may have pools but no cells.

    The ratios are the compute node's own. Those in Placement may have been set to other values.
    """

    cells: tuple[NumaCell, ...]
    cpu_ratio: float
    ram_ratio: float
    pools: tuple[DevicePool, ...] = ()

    @property
    def cell_ids(self) -> list[int]:
        return [at if cell.id is None else cell.id for at, cell in enumerate(self.cells)]

    @property
    def memory_used(self) -> int:
        return sum(cell.memory_used for cell in self.cells)


@dataclass(frozen=True, slots=True)
class NodeTopology:
    """A node's topology with the node's UUID, as the store keeps it."""

    uuid: str  # the node's
    topology: NumaTopology


@dataclass(frozen=True, slots=True)
class GuestCell:
    """What one NUMA cell of a guest needs."""

    memory_mb: int
    shared_cpus: int = 0
    dedicated_cpus: int = 0
    page_size: PageSize | None = None
    policy: Literal["shared", "dedicated", "mixed"] = "shared"
    thread_policy: Literal["prefer", "isolate", "require"] = "prefer"


@dataclass(frozen=True, slots=True)
class NumaGuest:
    """A guest's NUMA topology, and its PCI devices.

    Each of its cells needs a different cell of the node, which other guests may also use.
    """

    cells: tuple[GuestCell, ...]
    isolates_emulator: bool = False  # which takes one more dedicated CPU, beside the first cell
    networks: Networks | None = None
    packed: bool = False  # nova-compute tries its fullest cells first, not its emptiest
    devices: tuple[DeviceRequest, ...] = ()
    floats: bool = False  # it has devices alone, and is tied to no cell

    @classmethod
    def floating(cls, devices: tuple[DeviceRequest, ...]) -> "NumaGuest":
        """Return a guest that has devices but no NUMA topology."""
        # Service version 2 reads stored guests too, and needs a cell. An empty one takes nothing.
        return cls((GuestCell(0),), devices=devices, floats=True)

    @property
    def memory_mb(self) -> int:
        return sum(cell.memory_mb for cell in self.cells)


@dataclass(frozen=True, slots=True)
class PendingNumaClaim:
    """A guest that has been sent to a node, and that the node's topology does not show yet."""

    guest: NumaGuest
    must_fit: bool = False  # it does not have to on a forced host, or without NUMATopologyFilter
    consumer_uuid: str = ""
    until: float = math.inf
    # For each of the guest's device requests that is in Placement, how its groups' names begin.
    request_ids: tuple[str, ...] = ()

    @property
    def checked(self) -> NumaGuest:
        """What there must be room for. Devices must be there even if the cells need not fit."""
        return self.guest if self.must_fit else NumaGuest.floating(self.guest.devices)

    def served_by(self, mappings: Mapping[str, Sequence[str]]) -> "PendingNumaClaim":
        """Return the claim with the providers that a candidate chose for its devices."""
        if not self.request_ids:
            return self
        chosen = (
            tuple(uuids[0] for group, uuids in mappings.items() if group.startswith(request_id))
            for request_id in self.request_ids
        )
        devices = tuple(
            replace(request, providers=next(chosen)) if request.in_placement else request
            for request in self.guest.devices
        )
        return replace(self, guest=replace(self.guest, devices=devices), request_ids=())


def parse_topology(text: str | None, cpu_ratio: float, ram_ratio: float) -> NumaTopology | None:
    """Read the column ``compute_nodes.numa_topology``. A node with no cells has no topology."""
    if not text:
        return None
    if not (0 <= cpu_ratio < math.inf and 0 <= ram_ratio < math.inf):
        raise InvalidProvider(f"The allocation ratios {cpu_ratio} and {ram_ratio} are not usable.")
    cells = read_record(NovaTopology, text, "NUMA topology").cells
    return (
        NumaTopology(tuple(map(_cell, cells)), float(cpu_ratio), float(ram_ratio))
        if cells
        else None
    )


def parse_pools(text: str | None) -> tuple[DevicePool, ...]:
    """Read the column ``compute_nodes.pci_stats``, which lists the devices that are free."""
    if not text or text in ("{}", "[]", "null"):
        return ()
    return tuple(map(_pool, read_record(_NovaPools, text, "list of PCI pools").objects))


def read_record(model: type[_Model], text: str, what: str) -> _Model:
    """Read one of Nova's versioned objects from a column, or raise InvalidProvider."""
    if len(text) > MAX_CHARACTERS:
        raise InvalidProvider(f"The {what} has over {MAX_CHARACTERS:,} characters.")
    try:
        return model.model_validate_json(text)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "its top"
        raise InvalidProvider(
            f"The {what} is not as Nova writes it, at {where}: {first['msg']}."
        ) from None


_Count: TypeAlias = Annotated[int, pydantic.Field(ge=0, lt=2**53)]


class NovaFields(pydantic.BaseModel, defer_build=True):
    """The base of the models that read the fields of one of Nova's primitives."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _unwrap(cls, primitive: Any) -> Any:
        if not is_primitive(primitive):
            raise ValueError("expected a versioned object")
        return fields_of(primitive)


class _NovaPages(NovaFields):
    size_kb: Annotated[_Count, pydantic.Field(gt=0)]
    total: _Count
    used: _Count = 0
    reserved: _Count = 0


class _NovaNetworks(NovaFields):
    physnets: frozenset[str] = frozenset()
    tunneled: bool = False


class NovaCell(NovaFields):
    """Nova's NUMACell."""

    id: _Count | None = None
    socket: _Count | None = None
    memory: _Count
    memory_usage: _Count = 0
    cpuset: frozenset[int]
    cpu_usage: _Count = 0
    pcpuset: frozenset[int] = frozenset()
    pinned_cpus: frozenset[int] = frozenset()
    siblings: tuple[frozenset[int], ...] = ()
    mempages: tuple[_NovaPages, ...] = ()
    network_metadata: _NovaNetworks | None = None


class NovaTopology(NovaFields):
    """Nova's NUMATopology."""

    cells: Annotated[list[NovaCell], pydantic.Field(max_length=MAX_CELLS)]


class _NovaPool(NovaFields):
    count: _Count
    vendor_id: str
    product_id: str
    numa_node: int | None = None
    tags: dict[str, str | None] = pydantic.Field(default_factory=dict)


class _NovaPools(NovaFields):
    objects: Annotated[list[_NovaPool], pydantic.Field(max_length=MAX_POOLS)]


def _pool(pool: _NovaPool) -> DevicePool:
    tags = {key: value for key, value in pool.tags.items() if value is not None}
    provider_uuid = tags.pop("rp_uuid", None)
    tags |= {"vendor_id": pool.vendor_id, "product_id": pool.product_id}
    return DevicePool(pool.count, tuple(sorted(tags.items())), pool.numa_node, provider_uuid)


def _cell(cell: NovaCell) -> NumaCell:
    unpinned, wired = cell.pcpuset - cell.pinned_cpus, cell.network_metadata
    pages = (Pages(p.size_kb, p.total, p.total - p.used - p.reserved) for p in cell.mempages)
    return NumaCell(
        memory_mb=cell.memory,
        memory_used=cell.memory_usage,
        shared_cpus=len(cell.cpuset),
        shared_used=cell.cpu_usage,
        threads=max(map(len, cell.siblings), default=1) or 1,
        free_threads=tuple(filter(None, (len(core & unpinned) for core in cell.siblings))),
        undivided=cell.cpuset == cell.pcpuset,
        pages=tuple(sorted(pages, key=lambda each: each.size_kb)),
        networks=Networks(wired.physnets, wired.tunneled) if wired else Networks(),
        id=cell.id,
        socket=cell.socket,
    )
