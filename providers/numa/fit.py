"""Whether a guest fits a node's NUMA cells and device pools, and what it leaves of them.

The cells are tried in nova-compute's order, so that what is left is what it will report.
"""

import enum
import functools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from .devices import Locality, take, without
from .topology import GuestCell, Networks, NumaCell, NumaGuest, NumaTopology, Pages

MAX_STEPS = 2000  # of one search: unequal cells can be matched in very many ways


class Lack(enum.IntFlag):
    """Why a guest does not fit. The causes are checked in this order."""

    NOTHING = 0
    CELLS = enum.auto()
    THREADS = enum.auto()
    PAGES = enum.auto()
    MEMORY = enum.auto()
    CPUS = enum.auto()
    NETWORKS = enum.auto()
    DEVICES = enum.auto()


_STAGES = (Lack.THREADS, Lack.PAGES, Lack.MEMORY, Lack.CPUS, Lack.NETWORKS, Lack.DEVICES)
_THREADS, _PAGES, _MEMORY, _CPUS, _NETWORKS, _DEVICES = map(int, _STAGES)  # quicker than the flags
_EVERYTHING = sum(map(int, _STAGES))


class Assignment(NamedTuple):
    """Where a guest goes on a node."""

    cells: tuple[int, ...]  # for each cell of the guest, a position among the node's cells
    wanted: Sequence[GuestCell]  # the guest's cells, with "large" and "any" pages given a size
    devices: tuple[int, ...]  # how many it takes from each of the node's pools


@functools.lru_cache(maxsize=4096)
def assignment(topology: NumaTopology, guest: NumaGuest) -> Assignment | None:
    """Return the cells and devices that a guest gets, or None if it does not fit.

    On a node that reports no pools, the guest's devices are left to be counted as inventory.
    """
    if guest.floats:
        taken = take(topology.pools, guest.devices) if topology.pools else ()
        return None if taken is None else Assignment((), (), taken)
    search = _Search(topology, guest)
    if (chosen := search.run(_EVERYTHING)) is None:
        return None
    return Assignment(chosen, search.wanted, search.devices(chosen) or ())


def lack_of(topology: NumaTopology, guest: NumaGuest) -> Lack:
    """Return the first need that cannot be met together with those before it."""
    if not guest.floats and len(topology.cells) < len(guest.cells):
        return Lack.CELLS
    if assignment(topology, guest):
        return Lack.NOTHING
    if not guest.floats:
        search, checked = _Search(topology, guest), 0
        for stage in _STAGES[:-1]:
            checked |= stage.value
            if search.run(checked) is None:
                return stage
    return Lack.DEVICES


def left_by(topology: NumaTopology, guests: Iterable[NumaGuest]) -> NumaTopology:
    """Return what these guests leave of a topology. One that does not fit takes no cell."""
    return functools.reduce(_left_by_one, guests, topology)


def page_size_for(cell: NumaCell, wanted: GuestCell) -> int | None:
    """Return the size of the pages that a guest's cell gets, if it asks for any."""
    pages = _pages_for(cell, wanted) if wanted.page_size else None
    return pages.size_kb if pages else None


@functools.lru_cache(maxsize=4096)
def _left_by_one(topology: NumaTopology, guest: NumaGuest) -> NumaTopology:
    found = assignment(topology, guest) or assignment(topology, NumaGuest.floating(guest.devices))
    if found is None:
        return topology
    cells = list(topology.cells)
    for number, (at, wanted) in enumerate(zip(found.cells, found.wanted, strict=True)):
        cells[at] = _holding(cells[at], wanted, guest.isolates_emulator and number == 0)
    return replace(topology, cells=tuple(cells), pools=without(topology.pools, found.devices))


class _Search:
    """A search for a distinct cell of the node for each cell of the guest."""

    def __init__(self, topology: NumaTopology, guest: NumaGuest) -> None:
        self._cells, self._networks = topology.cells, guest.networks
        self._topology, self._requests = topology, guest.devices if topology.pools else ()
        self._order = _preferred(topology, guest)
        self.wanted = _sized(topology, guest, self._order)
        # For each cell of the node, what it lacks for each cell of the guest.
        self._lacks = [
            [
                _lacks(topology, cell, wanted, guest.isolates_emulator and number == 0)
                for number, wanted in enumerate(self.wanted)
            ]
            for cell in topology.cells
        ]
        self._steps = 0

    def run(self, checked: int) -> tuple[int, ...] | None:
        """Return the first choice of cells that has none of the lacks in the bits ``checked``."""
        self._steps = 0
        return self._extend((), checked)

    def devices(self, chosen: Sequence[int]) -> tuple[int, ...] | None:
        """Return what a guest on these cells takes from each pool, if it can be served there."""
        near = _locality(self._topology, chosen) if self._requests else None
        return take(self._topology.pools, self._requests, near)

    def _extend(self, chosen: tuple[int, ...], checked: int) -> tuple[int, ...] | None:
        if (number := len(chosen)) == len(self.wanted):
            if checked & _NETWORKS and self._misses_a_network(chosen):
                return None
            return None if checked & _DEVICES and self.devices(chosen) is None else chosen
        failed: list[object] = []
        for at in self._order:
            if at in chosen or self._lacks[at][number] & checked:
                continue
            # If one cell led to no fit, neither will one that suits the later guest cells alike.
            place = at if self._requests and checked & _DEVICES else None
            kind = (self._lacks[at][number + 1 :], self._cells[at].networks, place)
            if kind in failed or self._steps >= MAX_STEPS:
                continue
            self._steps += 1
            if found := self._extend((*chosen, at), checked):
                return found
            failed.append(kind)
        return None

    def _misses_a_network(self, chosen: Sequence[int]) -> bool:
        """Say whether one of the guest's networks is wired only to cells that were not chosen."""
        if (wanted := self._networks) is None:
            return False
        near = _reached(wanted, [self._cells[at] for at in chosen])
        return near != _reached(wanted, self._cells)


def _locality(topology: NumaTopology, chosen: Sequence[int]) -> Locality:
    ids, sockets = topology.cell_ids, [cell.socket for cell in topology.cells]
    # If the socket of any cell is unknown, nova-compute trusts none of them.
    own = set() if None in sockets else {sockets[at] for at in chosen}
    on_sockets = (id_ for id_, socket in zip(ids, sockets, strict=True) if socket in own)
    return Locality(frozenset(ids[at] for at in chosen), frozenset(on_sockets))


def _reached(wanted: Networks, cells: Sequence[NumaCell]) -> tuple[set[str], bool]:
    physnets = {name for cell in cells for name in cell.networks.physnets & wanted.physnets}
    return physnets, wanted.tunneled and any(cell.networks.tunneled for cell in cells)


def _preferred(topology: NumaTopology, guest: NumaGuest) -> Sequence[int]:
    """Return the numbers of the node's cells, in the order in which nova-compute tries them."""
    if len(cells := topology.cells) <= len(guest.cells):
        return range(len(cells))
    pinned, sign = guest.cells[0].policy != "shared", -1 if guest.packed else 1
    # The cells with the most free devices come first for a guest that wants any, and else last.
    ids, devices = topology.cell_ids, Counter[int | None]()
    for pool in topology.pools:
        devices[pool.numa_node] += -pool.free if guest.devices else pool.free

    def fullness(at: int) -> tuple[int, int, int]:
        cell = cells[at]
        cpus = -sum(cell.free_threads) if pinned else cell.shared_used
        return devices[ids[at]], sign * cpus, sign * (cell.memory_used - cell.memory_mb)

    return sorted(range(len(cells)), key=fullness)


def _sized(topology: NumaTopology, guest: NumaGuest, order: Sequence[int]) -> Sequence[GuestCell]:
    """Resolve the page sizes "large" and "any" by the first cell that has enough such pages.

    nova-compute keeps to that size even if the cell then turns out to lack something else.
    """
    if not any(wanted.page_size in ("large", "any") for wanted in guest.cells):
        return guest.cells
    sized, cells = [], [topology.cells[at] for at in order]
    for number, wanted in enumerate(guest.cells):
        offers = (_pages_for(cell, wanted) for cell in cells if wanted.page_size)
        pages = next(filter(None, offers), None)
        sized.append(replace(wanted, page_size=pages.size_kb) if pages else wanted)
        emulator = guest.isolates_emulator and number == 0
        if taken := next((c for c in cells if not _lacks(topology, c, sized[-1], emulator)), None):
            cells.append(cells.pop(cells.index(taken)))  # the next looks at the other cells first
    return sized


def _lacks(topology: NumaTopology, cell: NumaCell, wanted: GuestCell, emulator: bool) -> int:
    """Return the bits of ``Lack`` for one cell of the guest on one cell of the node."""
    lacks = 0
    if wanted.page_size:
        lacks |= _PAGES if _pages_for(cell, wanted) is None else 0
    elif not _has_memory(cell, wanted):
        lacks |= _MEMORY
    if wanted.policy != "shared":
        if not _allows_policy(cell, wanted):
            lacks |= _THREADS
        elif not _can_pin(cell, wanted, emulator):
            lacks |= _CPUS
    if wanted.policy != "dedicated":
        # A guest is never overcommitted against itself, whatever the ratio.
        spare = min(cell.shared_cpus, cell.shared_cpus * topology.cpu_ratio - cell.shared_used)
        if wanted.shared_cpus > spare:
            lacks |= _CPUS
        if cell.memory_used + wanted.memory_mb > cell.memory_mb * topology.ram_ratio:
            lacks |= _MEMORY
    return lacks


def _has_memory(cell: NumaCell, wanted: GuestCell) -> bool:
    """Say whether a cell has the memory for a guest that names no page size.

    Only a pinned guest needs memory that is really free.
    """
    pinned = wanted.policy != "shared"
    if not cell.pages:
        return wanted.memory_mb <= cell.memory_mb - (cell.memory_used if pinned else 0)
    small = cell.pages[0]
    return _is_within(wanted, small.size_kb, small.free if pinned else small.total)


def _pages_for(cell: NumaCell, wanted: GuestCell) -> Pages | None:
    """Return the largest pages that the guest accepts, and of which enough are free."""
    size = wanted.page_size
    offered = (
        cell.pages[:1] if size == "small" else cell.pages[1:] if size == "large" else cell.pages
    )
    for pages in reversed(offered):
        accepted = isinstance(size, str) or size == pages.size_kb
        if accepted and _is_within(wanted, pages.size_kb, pages.free):
            return pages
    return None


def _is_within(wanted: GuestCell, size_kb: int, pages: int) -> bool:
    needed, rest = divmod(wanted.memory_mb * 1024, size_kb)
    return needed <= pages and not rest


def _allows_policy(cell: NumaCell, wanted: GuestCell) -> bool:
    if wanted.thread_policy == "isolate":
        # Idle siblings would be missing from the PCPU claim, so a node with PCPU must have none.
        return cell.threads == 1 or cell.undivided
    return wanted.thread_policy != "require" or cell.threads > 1


def _can_pin(cell: NumaCell, wanted: GuestCell, emulator: bool) -> bool:
    if wanted.thread_policy == "prefer" and wanted.dedicated_cpus:  # any free thread will do
        return sum(cell.free_threads) >= wanted.dedicated_cpus + emulator
    return after_pinning(cell, wanted, emulator) is not None


def after_pinning(cell: NumaCell, wanted: GuestCell, emulator: bool) -> tuple[int, ...] | None:
    """Return the free threads of each core afterwards, or None if there are too few."""
    free, needed = list(cell.free_threads), wanted.dedicated_cpus
    if sum(free) < needed + emulator:
        return None
    isolated = wanted.thread_policy == "isolate"
    if not needed and (emulator or isolated):
        return None  # nova-compute turns down such a cell of a mixed guest
    # The guest takes the same number of threads from each core: as many as can be had.
    for width in (cell.threads,) if isolated else range(cell.threads, 0, -1):
        if width == 1 and wanted.thread_policy == "require":
            return None
        cores = [core for core, threads in enumerate(free) if threads >= width]
        if len(cores) * (1 if isolated else width) >= max(needed, 1):
            break
    else:
        if isolated:
            return None
        width, cores = cell.threads, list(range(len(free)))  # whatever is free, core by core
    needed *= width if isolated else 1
    for core in cores:
        if not needed:
            break
        taken = min(width, free[core], needed)
        free[core] -= taken
        needed -= taken
    if emulator:
        if not any(free):
            return None
        first = next(core for core, threads in enumerate(free) if threads)
        free[first] -= free[first] if isolated else 1
    return tuple(free)


def _holding(cell: NumaCell, wanted: GuestCell, emulator: bool) -> NumaCell:
    """Return a node's cell as it is once it holds a cell of the guest."""
    source = _pages_for(cell, wanted) if wanted.page_size else next(iter(cell.pages), None)
    pages = (
        replace(p, free=p.free - wanted.memory_mb * 1024 // p.size_kb) if p is source else p
        for p in cell.pages
    )
    unpinned = None if wanted.policy == "shared" else after_pinning(cell, wanted, emulator)
    return replace(
        cell,
        memory_used=cell.memory_used + wanted.memory_mb,
        shared_used=cell.shared_used + wanted.shared_cpus,
        free_threads=cell.free_threads if unpinned is None else tuple(filter(None, unpinned)),
        pages=tuple(pages),
    )
