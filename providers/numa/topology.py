"""A node's NUMA cells as nova-compute reports them, and the cells that a guest asks for.

CPUs are counted, not named. nova-compute does the pinning, and nodes that differ only in which
CPUs are taken can then share one fit.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeAlias

import pydantic

from ...objects.errors import InvalidProvider
from ...objects.primitives import fields_of, is_primitive

MAX_CELLS = 128
MAX_CHARACTERS = 1_000_000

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


@dataclass(frozen=True, slots=True)
class NumaTopology:
    """A node's NUMA cells, and the allocation ratios that apply within them.

    The ratios are the compute node's own. Those in Placement may have been set to other values.
    """

    cells: tuple[NumaCell, ...]
    cpu_ratio: float
    ram_ratio: float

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
    """A guest's NUMA topology.

    Each of its cells needs a different cell of the node, which other guests may also use.
    """

    cells: tuple[GuestCell, ...]
    isolates_emulator: bool = False  # which takes one more dedicated CPU, beside the first cell
    networks: Networks | None = None
    packed: bool = False  # nova-compute tries its fullest cells first, not its emptiest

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


def parse_topology(text: str | None, cpu_ratio: float, ram_ratio: float) -> NumaTopology | None:
    """Read the column ``compute_nodes.numa_topology``. A node with no cells has no topology."""
    if not text:
        return None
    if len(text) > MAX_CHARACTERS:
        raise InvalidProvider(f"The NUMA topology has over {MAX_CHARACTERS:,} characters.")
    if not (0 <= cpu_ratio < math.inf and 0 <= ram_ratio < math.inf):
        raise InvalidProvider(f"The allocation ratios {cpu_ratio} and {ram_ratio} are not usable.")
    try:
        cells = _NovaTopology.model_validate_json(text).cells
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "its top"
        raise InvalidProvider(
            f"The NUMA topology is not as Nova writes it, at {where}: {first['msg']}."
        ) from None
    return (
        NumaTopology(tuple(map(_cell, cells)), float(cpu_ratio), float(ram_ratio))
        if cells
        else None
    )


_Count: TypeAlias = Annotated[int, pydantic.Field(ge=0, lt=2**53)]


class _NovaObject(pydantic.BaseModel, defer_build=True):
    @pydantic.model_validator(mode="before")
    @classmethod
    def _unwrap(cls, primitive: Any) -> Any:
        if not is_primitive(primitive):
            raise ValueError("expected a versioned object")
        return fields_of(primitive)


class _NovaPages(_NovaObject):
    size_kb: Annotated[_Count, pydantic.Field(gt=0)]
    total: _Count
    used: _Count = 0
    reserved: _Count = 0


class _NovaNetworks(_NovaObject):
    physnets: frozenset[str] = frozenset()
    tunneled: bool = False


class _NovaCell(_NovaObject):
    memory: _Count
    memory_usage: _Count = 0
    cpuset: frozenset[int]
    cpu_usage: _Count = 0
    pcpuset: frozenset[int] = frozenset()
    pinned_cpus: frozenset[int] = frozenset()
    siblings: tuple[frozenset[int], ...] = ()
    mempages: tuple[_NovaPages, ...] = ()
    network_metadata: _NovaNetworks | None = None


class _NovaTopology(_NovaObject):
    cells: Annotated[list[_NovaCell], pydantic.Field(max_length=MAX_CELLS)]


def _cell(cell: _NovaCell) -> NumaCell:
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
    )
