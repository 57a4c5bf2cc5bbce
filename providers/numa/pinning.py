"""Pinning guests to a machine's named CPUs, and counting what they leave for the scheduler.

``fit`` chooses the cells, and how many threads of each core to take. The scheduler calls the same
code, so it expects just what the agent does.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ...objects.errors import ClaimRefused
from .cells import SMALL_PAGE_KB, HostCell
from .fit import after_pinning, lack_of, matched
from .flavors import GuestLayout
from .topology import GuestCell, NumaCell, NumaTopology, Pages


@dataclass(frozen=True, slots=True)
class PinnedCell:
    """One NUMA cell of a guest, and what it has of one cell of its host."""

    host_cell: int  # its id
    memory_mb: int
    page_size_kb: int | None = None  # None if the guest asked for no size
    shared_vcpus: tuple[int, ...] = ()  # these run on any shared CPU of the host's cell
    pins: tuple[tuple[int, int], ...] = ()  # each pinned vCPU, with its CPU of the host


@dataclass(frozen=True, slots=True)
class Pinning:
    """Where a guest's CPUs and memory are on its host."""

    cells: tuple[PinnedCell, ...] = ()
    emulator_cpu: int | None = None  # the dedicated CPU of isolated emulator threads

    @property
    def cpus(self) -> set[int]:
        """The dedicated CPUs that it takes."""
        emulator = [] if self.emulator_cpu is None else [self.emulator_cpu]
        return {cpu for cell in self.cells for _, cpu in cell.pins}.union(emulator)


@dataclass(frozen=True, slots=True)
class HeldPinning:
    """A server's pinning on a node. While it is resized in place, a server has two."""

    server_uuid: str
    pinning: Pinning
    move: str | None = None  # the UUID of the move that brought it
    awaited: bool = False  # that move has not started the guest here yet


@dataclass(frozen=True, slots=True)
class NodePinnings:
    """A node's NUMA cells and all that is pinned to them, as its agent reports it."""

    uuid: str  # the node's
    cells: tuple[HostCell, ...] = ()
    cpu_ratio: float = 1.0
    ram_ratio: float = 1.0
    held: tuple[HeldPinning, ...] = ()
    generation: int = 0  # rises with each report, so that a late one changes nothing

    def topology(self) -> NumaTopology | None:
        """Return the cells with their usage, in the form that the scheduler fits guests to."""
        if not self.cells:
            return None
        taken, guests = self._taken(), [cell for h in self.held for cell in h.pinning.cells]
        cells = (_counted(cell, taken, guests) for cell in self.cells)
        return NumaTopology(tuple(cells), self.cpu_ratio, self.ram_ratio)

    def pin(self, layout: GuestLayout) -> Pinning:
        """Choose a new guest's cells, pages and CPUs. Raise ClaimRefused if it does not fit."""
        guest, topology, taken = layout.guest, self.topology(), self._taken()
        if topology is None:
            raise ClaimRefused("The guest needs NUMA cells, and this host reports none.")
        if (matches := matched(topology, guest)) is None:
            lack = str(lack_of(topology, guest).name).lower()
            raise ClaimRefused(f"The host's NUMA cells have no room for the guest (numa.{lack}).")
        cells, emulator_cpu = [], None
        for number, (at, size_kb) in enumerate(matches):
            wanted, vcpus = guest.cells[number], layout.vcpus[number]
            free = _free_cores(self.cells[at], taken)
            cpus = _threads(topology.cells[at], free, wanted, emulator=False)
            if guest.isolates_emulator and number == 0:
                with_emulator = _threads(topology.cells[at], free, wanted, emulator=True)
                emulator_cpu = min(set(with_emulator).difference(cpus))
            pins = tuple(zip(sorted(vcpus & layout.pinned), cpus, strict=True))
            shared = tuple(sorted(vcpus - layout.pinned))
            cells.append(PinnedCell(self.cells[at].id, wanted.memory_mb, size_kb, shared, pins))
        return Pinning(tuple(cells), emulator_cpu)

    def holding(self, held: Iterable[HeldPinning]) -> "NodePinnings":
        return replace(self, held=tuple(held))

    def _taken(self) -> set[int]:
        return {cpu for each in self.held for cpu in each.pinning.cpus}


def _free_cores(cell: HostCell, taken: set[int]) -> list[list[int]]:
    """Return the free dedicated CPUs of each core that has any."""
    cores = (sorted(core & cell.dedicated_cpus - taken) for core in cell.usable_cores())
    return list(filter(None, cores))


def _threads(
    cell: NumaCell, free: Sequence[Sequence[int]], wanted: GuestCell, emulator: bool
) -> list[int]:
    """Name the CPUs that a cell of the guest takes, with each core's threads together."""
    if wanted.policy == "shared":
        return []
    left = after_pinning(cell, wanted, emulator)
    assert left is not None
    return [cpu for core, n in zip(free, left, strict=True) for cpu in core[: len(core) - n]]


def _counted(cell: HostCell, taken: set[int], guests: Iterable[PinnedCell]) -> NumaCell:
    here = [guest for guest in guests if guest.host_cell == cell.id]
    totals = {SMALL_PAGE_KB: cell.small_kb // SMALL_PAGE_KB}
    totals |= sorted((pages.size_kb, pages.count) for pages in cell.huge_pages)

    def pages(size_kb: int, total: int) -> Pages:
        used_mb = sum(g.memory_mb for g in here if (g.page_size_kb or SMALL_PAGE_KB) == size_kb)
        return Pages(size_kb, total, total - used_mb * 1024 // size_kb)

    return NumaCell(
        memory_mb=cell.memory_mb,
        memory_used=sum(guest.memory_mb for guest in here),
        shared_cpus=len(cell.shared_cpus),
        shared_used=sum(len(guest.shared_vcpus) for guest in here),
        threads=max(map(len, cell.usable_cores()), default=1),
        free_threads=tuple(map(len, _free_cores(cell, taken))),
        pages=tuple(pages(*each) for each in totals.items()),
    )
