"""The named CPUs, pinnings and devices in Nova's records, read for a copy of its cloud."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from .cells import SMALL_PAGE_KB, HostCell, HugePages
from .devices import DevicePool
from .pinning import HeldPinning, NodePinnings, PinnedCell, Pinning
from .topology import NovaCell, NovaFields, NovaTopology, parse_pools, read_record


class NovaDevice(NamedTuple):
    """A row of ``pci_devices`` that an instance holds, with the physical network of its port."""

    instance_uuid: str
    vendor_id: str
    product_id: str
    dev_type: str
    numa_node: int | None
    physical_network: str | None


class _GuestCell(NovaFields):
    id: int
    memory: int
    pagesize: int | None = None
    cpuset: frozenset[int] = frozenset()
    cpu_pinning_raw: dict[int, int] | None = None
    cpuset_reserved: frozenset[int] | None = None


class _GuestTopology(NovaFields):
    cells: list[_GuestCell]


def node_from_nova(
    uuid: str,
    topology: str | None,
    pci_stats: str | None,
    guests: Mapping[str, str],
    devices: Iterable[NovaDevice],
) -> NodePinnings:
    """Read a compute node's columns, with the topologies of its ``guests`` and their devices.

    Raises InvalidProvider if one of them is not as Nova writes it.
    """
    cells = read_record(NovaTopology, topology, "NUMA topology").cells if topology else []
    pools, taken = _pools(list(parse_pools(pci_stats)), devices)
    held = (
        HeldPinning(each, replace(_pinning(guests.get(each)), devices=tuple(taken[each].items())))
        for each in sorted({*guests, *taken})
    )
    return NodePinnings(uuid, tuple(map(_cell, range(len(cells)), cells)), pools, held=tuple(held))


def _cell(position: int, cell: NovaCell) -> HostCell:
    huge = [pages for pages in cell.mempages if pages.size_kb > SMALL_PAGE_KB]
    reserved_kb = sum(pages.size_kb * min(pages.reserved, pages.total) for pages in huge)
    # With vcpu_pin_set every CPU is both shared and dedicated, so its use has to decide.
    dedicated = cell.pcpuset if cell.pinned_cpus else cell.pcpuset - cell.cpuset
    return HostCell(
        id=position if cell.id is None else cell.id,
        memory_mb=cell.memory - reserved_kb // 1024,
        shared_cpus=cell.cpuset - dedicated,
        dedicated_cpus=dedicated,
        cores=cell.siblings,
        huge_pages=tuple(HugePages(p.size_kb, max(p.total - p.reserved, 0)) for p in huge),
        socket=cell.socket,
    )


def _pinning(text: str | None) -> Pinning:
    cells, reserved = [], set[int]()
    for cell in read_record(_GuestTopology, text, "guest's topology").cells if text else ():
        pins = cell.cpu_pinning_raw or {}
        shared = tuple(sorted(cell.cpuset.difference(pins)))
        size_kb = cell.pagesize if (cell.pagesize or 0) > 0 else None
        cells.append(PinnedCell(cell.id, cell.memory, size_kb, shared, tuple(sorted(pins.items()))))
        reserved |= cell.cpuset_reserved or set()
    return Pinning(tuple(cells), min(reserved, default=None))


def _pools(
    pools: list[DevicePool], devices: Iterable[NovaDevice]
) -> tuple[tuple[DevicePool, ...], defaultdict[str, Counter[str]]]:
    """Put held devices back in the pools. Return those, and what each instance has of them.

    Nova lists only free devices, and drops a pool that has none.
    """
    homes = []
    for device in devices:
        facts = {
            key: getattr(device, key)
            for key in ("dev_type", "physical_network", "product_id", "vendor_id")
            if getattr(device, key)
        }
        suitable = (
            at
            for at, pool in enumerate(pools)
            if pool.numa_node == device.numa_node and set(facts.items()) <= set(pool.attributes)
        )
        if (at := next(suitable, len(pools))) == len(pools):
            pools.append(DevicePool(0, tuple(facts.items()), device.numa_node))
        pools[at] = replace(pools[at], free=pools[at].free + 1)
        homes.append((device.instance_uuid, at))
    names: list[str] = []
    for at, pool in enumerate(pools):
        tags = dict(pool.attributes)
        name = f"CUSTOM_PCI_{tags.get('vendor_id')}_{tags.get('product_id')}".upper()
        names.append(f"{name}_{at + 1}" if name in names else name)
    taken: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for uuid, at in homes:
        taken[uuid][names[at]] += 1
    named = zip(pools, names, strict=True)
    return tuple(replace(pool, resource_class=name) for pool, name in named if pool.free), taken
