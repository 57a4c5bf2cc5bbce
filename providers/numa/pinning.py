"""Pinning guests to a machine's named CPUs, and counting what they leave for the scheduler.

``fit`` chooses the cells, and how many threads of each core to take. The scheduler calls the same
code, so it expects just what the agent does.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ...objects.errors import ClaimRefused
from ..names import check_resource_class
from ..provider import Provider, Resources
from .cells import SMALL_PAGE_KB, HostCell, check_cells
from .devices import DevicePool, DeviceRequest, serves
from .fit import after_pinning, assignment, lack_of, page_size_for
from .flavors import GuestLayout
from .topology import MAX_POOLS, GuestCell, NumaCell, NumaTopology, Pages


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
    """Where a guest's CPUs, memory and devices are on its host."""

    cells: tuple[PinnedCell, ...] = ()
    emulator_cpu: int | None = None  # the dedicated CPU of isolated emulator threads
    devices: tuple[tuple[str, int], ...] = ()  # how many from each pool, by its resource class

    @property
    def cpus(self) -> set[int]:
        """The dedicated CPUs that it takes."""
        emulator = [] if self.emulator_cpu is None else [self.emulator_cpu]
        return {cpu for cell in self.cells for _, cpu in cell.pins}.union(emulator)

    def suits(self, layout: GuestLayout | None) -> bool:
        """Say whether it was made for a guest with these cells, memory and vCPUs."""
        if layout is None:
            return not self.cells
        own = [
            (cell.memory_mb, frozenset(cell.shared_vcpus), frozenset(dict(cell.pins)))
            for cell in self.cells
        ]
        wanted = [
            (cell.memory_mb, vcpus - layout.pinned, vcpus & layout.pinned)
            for cell, vcpus in zip(layout.guest.cells, layout.vcpus, strict=True)
        ]
        return own == wanted and layout.guest.isolates_emulator == (self.emulator_cpu is not None)


@dataclass(frozen=True, slots=True)
class HeldPinning:
    """A server's pinning on a node. While it is resized in place, a server has two."""

    server_uuid: str
    pinning: Pinning
    move: str | None = None  # the UUID of the move that brought it
    awaited: bool = False  # that move has not started the guest here yet


@dataclass(frozen=True, slots=True)
class NodePinnings:
    """A node's NUMA cells and device pools, and what guests hold of them."""

    uuid: str  # the node's
    cells: tuple[HostCell, ...] = ()
    pools: tuple[DevicePool, ...] = ()  # as they are with no guests
    cpu_ratio: float = 1.0
    ram_ratio: float = 1.0
    held: tuple[HeldPinning, ...] = ()
    generation: int = 0  # rises with each report, so that a late one changes nothing

    def on(self, tree: Sequence[Provider]) -> "NodePinnings":
        """Return this for the root of a tree, with the allocation ratios of its inventories."""

        def ratio(name: str) -> float:
            holders = (provider for provider in tree if name in provider.inventories)
            return next((each.inventories[name].allocation_ratio for each in holders), 1.0)

        uuid = tree[0].root_uuid
        return replace(self, uuid=uuid, cpu_ratio=ratio("VCPU"), ram_ratio=ratio("MEMORY_MB"))

    def topology(self) -> NumaTopology | None:
        """Return the cells and pools with their usage, in the form that guests are fitted to."""
        if not (self.cells or self.pools):
            return None
        taken, guests = self.taken_cpus(), [cell for h in self.held for cell in h.pinning.cells]
        cells = (_counted(cell, taken, guests) for cell in self.cells)
        used: Counter[str | None] = Counter()
        for each in self.held:
            used.update(dict(each.pinning.devices))
        pools = (replace(p, free=max(p.free - used[p.resource_class], 0)) for p in self.pools)
        return NumaTopology(tuple(cells), self.cpu_ratio, self.ram_ratio, tuple(pools))

    def pin(
        self, layout: GuestLayout, devices: tuple[DeviceRequest, ...] = (), *, packed: bool = False
    ) -> Pinning:
        """Choose a new guest's cells, pages, CPUs and devices, or raise ClaimRefused."""
        guest = replace(layout.guest, devices=devices, packed=packed)
        topology, taken = self.topology(), self.taken_cpus()
        if topology is None or not self.cells:
            raise ClaimRefused("The guest needs NUMA cells, and the host has none.")
        if (found := assignment(topology, guest)) is None:
            lack = str(lack_of(topology, guest).name).lower()
            raise ClaimRefused(f"The host's NUMA cells have no room for the guest (numa.{lack}).")
        cells, emulator_cpu = [], None
        for number, (at, wanted) in enumerate(zip(found.cells, found.wanted, strict=True)):
            vcpus, size_kb = layout.vcpus[number], page_size_for(topology.cells[at], wanted)
            free = _free_cores(self.cells[at], taken)
            cpus = _threads(topology.cells[at], free, wanted, emulator=False)
            if guest.isolates_emulator and number == 0:
                with_emulator = _threads(topology.cells[at], free, wanted, emulator=True)
                emulator_cpu = min(set(with_emulator).difference(cpus))
            pins = tuple(zip(sorted(vcpus & layout.pinned), cpus, strict=True))
            shared = tuple(sorted(vcpus - layout.pinned))
            cells.append(PinnedCell(self.cells[at].id, wanted.memory_mb, size_kb, shared, pins))
        counts = zip(self.pools, found.devices, strict=False)
        by_class = tuple((str(pool.resource_class), count) for pool, count in counts if count)
        return Pinning(tuple(cells), emulator_cpu, by_class)

    def pin_claimed(
        self,
        layout: GuestLayout,
        requests: Iterable[DeviceRequest],
        claimed: Resources,
        *,
        packed: bool,
    ) -> Pinning:
        """Pin a guest near the devices of its claim on the node, or raise ClaimRefused."""
        pinning = self.pin(layout, self.narrowed(requests, claimed), packed=packed)
        return replace(pinning, devices=self.devices_in(claimed))

    def devices_in(self, claimed: Resources) -> tuple[tuple[str, int], ...]:
        """Return the part of a claim on the node that is devices of its pools."""
        names = (str(pool.resource_class) for pool in self.pools)
        return tuple((name, claimed[name]) for name in names if name in claimed)

    def narrowed(
        self, requests: Iterable[DeviceRequest], claimed: Resources
    ) -> tuple[DeviceRequest, ...]:
        """Return requests for just the devices that were claimed, to choose cells near those."""
        left, exact = Counter[str | None](dict(self.devices_in(claimed))), []
        for request in requests:
            short = request.count
            for pool in self.pools:
                if (count := min(short, left[pool.resource_class])) and serves(pool, request):
                    named = (*pool.attributes, ("resource_class", str(pool.resource_class)))
                    spec = tuple((key, value.lower()) for key, value in named)
                    exact.append(replace(request, count=count, specs=(spec,)))
                    left[pool.resource_class] -= count
                    short -= count
        return tuple(exact)

    def holding(self, held: Iterable[HeldPinning]) -> "NodePinnings":
        return replace(self, held=tuple(held))

    def taken_cpus(self) -> set[int]:
        return {cpu for each in self.held for cpu in each.pinning.cpus}


def check_hardware(cells: Sequence[HostCell], pools: Sequence[DevicePool]) -> None:
    """Raise ValueError unless a node could have these cells and pools."""
    check_cells(cells)
    classes = {check_resource_class(pool.resource_class or "") for pool in pools}
    if len(classes) < len(pools) or len(pools) > MAX_POOLS:
        raise ValueError(f"there may be {MAX_POOLS} device pools, each of its own resource class.")
    places = {None, *(cell.id for cell in cells)}
    for pool in pools:
        if pool.free < 1 or (cells and pool.numa_node not in places):
            raise ValueError(
                f"the pool {pool.resource_class} needs devices, in one of the node's NUMA cells."
            )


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
        pages=tuple(pages(*each) for each in cell.page_counts().items()),
        id=cell.id,
        socket=cell.socket,
    )
