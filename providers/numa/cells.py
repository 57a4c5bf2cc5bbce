"""A machine's NUMA cells as its driver describes them, with each CPU named by its number."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from .flavors import HYPERTHREADING
from .topology import MAX_CELLS

MAX_HOST_CPUS = 8192
SMALL_PAGE_KB = 4
SOCKET_AFFINITY = "COMPUTE_SOCKET_PCI_NUMA_AFFINITY"


@dataclass(frozen=True, slots=True)
class HugePages:
    """How many huge pages of one size a cell has for guests."""

    size_kb: int
    count: int


@dataclass(frozen=True, slots=True)
class HostCell:
    """One NUMA cell of a machine. Its memory includes its huge pages."""

    id: int
    memory_mb: int
    shared_cpus: frozenset[int] = frozenset()  # those that are counted as VCPU
    dedicated_cpus: frozenset[int] = frozenset()  # those that are counted as PCPU
    cores: tuple[frozenset[int], ...] = ()  # each core's threads; an unlisted CPU is a whole core
    huge_pages: tuple[HugePages, ...] = ()
    socket: int | None = None

    @property
    def small_kb(self) -> int:
        """The memory that is not in huge pages."""
        return self.memory_mb * 1024 - sum(each.size_kb * each.count for each in self.huge_pages)

    def page_counts(self) -> dict[int, int]:
        """Return the number of pages of each size in KiB, smallest first."""
        huge = sorted((pages.size_kb, pages.count) for pages in self.huge_pages)
        return {SMALL_PAGE_KB: self.small_kb // SMALL_PAGE_KB, **dict(huge)}

    def usable_cores(self) -> list[frozenset[int]]:
        """Return the threads of each core that guests may use, lowest numbers first."""
        usable = self.shared_cpus | self.dedicated_cpus
        alone = (frozenset([cpu]) for cpu in usable.difference(*self.cores))
        return sorted(filter(None, (*(core & usable for core in self.cores), *alone)), key=min)


def even_cells(count: int, shared: int, dedicated: int, memory_mb: int) -> tuple[HostCell, ...]:
    """Split CPUs and memory evenly, with a socket for each cell, or raise ValueError."""
    if count > MAX_CELLS or shared + dedicated > MAX_HOST_CPUS:
        raise ValueError(f"the limits are {MAX_CELLS} NUMA cells and {MAX_HOST_CPUS:,} CPUs.")
    if count > min(max(shared, dedicated), memory_mb):
        raise ValueError(
            f"{shared} VCPU, {dedicated} PCPU and {memory_mb} MB do not make {count} NUMA cells."
        )
    numbers = itertools.count()

    def cpus(amount: int) -> frozenset[int]:
        return frozenset(itertools.islice(numbers, amount))

    sizes = zip(*(shares_of(total, count) for total in (memory_mb, shared, dedicated)), strict=True)
    return tuple(
        HostCell(at, memory, cpus(vcpus), cpus(pcpus), socket=at)
        for at, (memory, vcpus, pcpus) in enumerate(sizes)
    )


def traits_of(cells: Sequence[HostCell]) -> frozenset[str]:
    """Return the traits that follow from a node's cells."""
    facts = {
        HYPERTHREADING: any(len(core) > 1 for cell in cells for core in cell.cores),
        SOCKET_AFFINITY: bool(cells) and all(cell.socket is not None for cell in cells),
    }
    return frozenset(trait for trait, holds in facts.items() if holds)


def shares_of(total: int, parts: int) -> list[int]:
    """Divide an amount evenly. The first parts get what is left over."""
    return [total // parts + (at < total % parts) for at in range(parts)]


def check_cells(cells: Sequence[HostCell]) -> None:
    """Raise ValueError unless a machine could have these cells."""
    if len(cells) > MAX_CELLS:
        raise ValueError(f"there are {len(cells)} NUMA cells, and the limit is {MAX_CELLS}.")
    if (number := _repeated(cell.id for cell in cells)) is not None:
        raise ValueError(f"two NUMA cells have the id {number}.")
    cpus = [cpu for cell in cells for cpu in (*cell.shared_cpus, *cell.dedicated_cpus)]
    if not all(0 <= cpu < MAX_HOST_CPUS for cpu in cpus):
        raise ValueError(f"CPUs are numbered from 0 to {MAX_HOST_CPUS - 1}.")
    if (cpu := _repeated(cpus)) is not None:
        raise ValueError(f"CPU {cpu} is in two NUMA cells, or is both shared and dedicated.")
    if (cpu := _repeated(cpu for cell in cells for core in cell.cores for cpu in core)) is not None:
        raise ValueError(f"CPU {cpu} is a thread of two cores.")
    for cell in cells:
        _check_memory(cell)


def _check_memory(cell: HostCell) -> None:
    if min(cell.id, cell.memory_mb, *(pages.count for pages in cell.huge_pages)) < 0:
        raise ValueError(f"the NUMA cell {cell.id} has a negative number.")
    sizes = [pages.size_kb for pages in cell.huge_pages]
    if _repeated(sizes) or any(size <= SMALL_PAGE_KB or size.bit_count() != 1 for size in sizes):
        raise ValueError(
            f"the huge pages of the NUMA cell {cell.id} must have different sizes, each a power "
            f"of two above {SMALL_PAGE_KB} KiB."
        )
    if cell.small_kb < 0:
        raise ValueError(
            f"the NUMA cell {cell.id} has {cell.memory_mb - cell.small_kb // 1024} MB of huge "
            f"pages, but only {cell.memory_mb} MB of memory."
        )


def _repeated(numbers: Iterable[int]) -> int | None:
    return min((number for number, times in Counter(numbers).items() if times > 1), default=None)
