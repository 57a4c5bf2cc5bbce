"""What the instances on one node hold: their claims, and their part of its cells and devices."""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from ...objects.errors import ClaimRefused
from ...providers.host import PciPool
from ...providers.numa.devices import DevicePool, DeviceRequest, take
from ...providers.numa.flavors import GuestLayout
from ...providers.numa.pinning import HeldPinning, NodePinnings, PinnedCell, Pinning
from ...providers.provider import Allocations, Provider
from .cells import read_cpus, read_page_size
from .claims import Claims
from .specs import Amounts, Needs
from .value import Value

_CELL_KEYS = ("cell", "memory_mb", "cpus", "shared_cpus", "page_size", "emulator_cpu")


class NodeGuests:
    """Gives a node's instances what their flavors ask for, one after another.

    Format 1 allows instances that fit only if their pinning and devices are left out. Such an
    instance gets a warning and holds the rest, unless the node is ``strict``.
    """

    def __init__(
        self,
        claims: Claims,
        usable: Sequence[Provider],
        node: NodePinnings,
        unplaced_pools: Sequence[PciPool],
        *,
        strict: bool,
        packed: bool,
    ) -> None:
        self._claims, self._usable, self._root = claims, usable, usable[0]
        self._unplaced_pools = unplaced_pools  # those of a host that puts none of them in a cell
        self._strict, self._packed = strict, packed
        self._node = node
        self._held: list[HeldPinning] = []
        # The same without UUIDs, so that equal nodes share the work of pinning.
        self._anonymous = replace(node, uuid="")

    def finish(self) -> NodePinnings:
        return self._node.holding(self._held)

    def place(self, entry: Value, uuid: str, needs: Needs) -> Allocations:
        """Choose and return the allocations of an instance that lists none."""
        if needs.problem:
            self._misfit(entry, needs.problem)
        if not (needs.layout or needs.devices):
            allocations = self._claims.place(entry, needs.plain, self._usable)
            return self._record(uuid, Pinning(), allocations)
        wanted, pinning = needs.amounts, Pinning()
        if wanted != needs.plain and (lack := self._claims.lack(wanted, self._usable)):
            self._misfit(entry, f"it needs {lack}.", "It holds VCPU, and is not pinned.")
            wanted = needs.plain
        elif needs.layout:
            pinning = self._pin(entry, needs.layout, needs.devices)
        new = dict(wanted).keys() - dict(needs.plain).keys()
        allocations = dict(self._claims.place(entry, wanted, self._usable, new))
        if devices := pinning.devices or self._devices(entry, needs.devices):
            own = self._claims.place(entry, devices, [self._root], dict(devices))[self._root.uuid]
            held = Counter(allocations.get(self._root.uuid, {})) + Counter(own)
            allocations[self._root.uuid] = dict(held)
        return self._record(uuid, pinning, allocations)

    def adopt(
        self, entry: Value, uuid: str, needs: Needs, allocations: Allocations, given: Value | None
    ) -> None:
        """Pin an instance that lists its allocations, as is ``given`` or else as an agent would."""
        pinning = Pinning()
        if given:
            pinning = self._read(given)
        elif needs.layout and self._node.cells:
            claimed = allocations.get(self._root.uuid, {})
            pinning = self._pin(entry, needs.layout, self._node.narrowed(needs.devices, claimed))
        self._record(uuid, pinning, allocations)

    def _record(self, uuid: str, pinning: Pinning, allocations: Allocations) -> Allocations:
        devices = self._node.devices_in(allocations.get(self._root.uuid, {}))
        if devices or pinning.cells:
            pinning = replace(pinning, devices=devices)
            self._held.append(HeldPinning(uuid, pinning))
            before = self._anonymous
            self._anonymous = before.holding((*before.held, HeldPinning("", pinning)))
        return allocations

    def _pin(self, entry: Value, layout: GuestLayout, devices: Sequence[DeviceRequest]) -> Pinning:
        found = _pinned(self._anonymous, layout, tuple(devices), self._packed)
        if isinstance(found, str):
            self._misfit(entry, found, "It is not pinned.")
            return Pinning()
        return found

    def _devices(self, entry: Value, requests: Sequence[DeviceRequest]) -> Amounts:
        """Return the amounts, by class, of devices that need not be near any cell."""
        if not requests:
            return ()
        kinds = self._node.pools or [
            DevicePool(0, pool.attributes, resource_class=pool.resource_class)
            for pool in self._unplaced_pools
        ]
        names = [str(pool.resource_class) for pool in kinds]
        free = (self._claims.free(self._root, name) for name in names)
        taken = take([replace(pool, free=n) for pool, n in zip(kinds, free, strict=True)], requests)
        if taken is None:
            self._misfit(entry, "the host lacks free PCI devices for it.", "It holds none.")
            return ()
        return tuple((name, count) for name, count in zip(names, taken, strict=True) if count)

    def _misfit(self, entry: Value, problem: str, outcome: str = "") -> None:
        problem = f"does not fit: {problem[0].lower()}{problem[1:]}"
        if self._strict:
            entry.fail(problem)
        entry.warn(f"{problem} {outcome}".strip())

    def _read(self, node: Value) -> Pinning:
        """Read an instance's ``pinning``. Its vCPUs are numbered in the order of its cells."""
        known, first = {cell.id: cell for cell in self._node.cells}, 0
        cells, emulator_cpu = list[PinnedCell](), None
        taken = self._anonymous.taken_cpus()
        for entry in node.items():
            fields = entry.fields(_CELL_KEYS)
            if "cell" not in fields or "memory_mb" not in fields:
                entry.fail("needs a cell and its memory_mb.")
            if (host := known.pop(fields["cell"].whole(), None)) is None:
                fields["cell"].fail("the host has no such NUMA cell, or it is given twice.")
            cpus = sorted(read_cpus(fields["cpus"])) if "cpus" in fields else []
            extra = [fields["emulator_cpu"].whole()] if "emulator_cpu" in fields else []
            for cpu in (*cpus, *extra):
                if not self._claims.overcommit and (cpu in taken or cpu not in host.dedicated_cpus):
                    entry.fail(f"CPU {cpu} is not a free dedicated CPU of the cell {host.id}.")
                taken.add(cpu)
            size = fields.get("page_size")
            size_kb = read_page_size(size.text(), size) if size else None
            if size and size_kb not in host.page_counts():
                size.fail(f"the cell {host.id} has no pages of this size.")
            shared = fields["shared_cpus"].whole(0, 8192) if "shared_cpus" in fields else 0
            floating, pins = range(first, first + shared), enumerate(cpus, first + shared)
            memory_mb = fields["memory_mb"].whole()
            cells.append(PinnedCell(host.id, memory_mb, size_kb, tuple(floating), tuple(pins)))
            first, emulator_cpu = first + shared + len(cpus), next(iter(extra), emulator_cpu)
        pinning = Pinning(tuple(cells), emulator_cpu)
        after = self._anonymous.holding((*self._anonymous.held, HeldPinning("", pinning)))
        topology = after.topology() if cells and not self._claims.overcommit else None
        if topology and any(pages.free < 0 for cell in topology.cells for pages in cell.pages[1:]):
            node.fail("does not fit: a cell has too few huge pages left.")
        return pinning


@functools.lru_cache(maxsize=4096)
def _pinned(
    node: NodePinnings, layout: GuestLayout, devices: tuple[DeviceRequest, ...], packed: bool
) -> Pinning | str:
    """Return a guest's pinning, or else why it has none."""
    try:
        return node.pin(layout, devices, packed=packed)
    except ClaimRefused as refusal:
        return str(refusal)
