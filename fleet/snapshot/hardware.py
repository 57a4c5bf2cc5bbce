"""NUMA cells, PCI devices and pinnings, as the keys of a fleet file."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from uuid import UUID

from pydantic import BaseModel

from ...providers.host import PciPool
from ...providers.numa.cells import HostCell, check_cells
from ...providers.numa.devices import DevicePool
from ...providers.numa.pinning import NodePinnings, Pinning
from ...settings.sections.scheduling import PciAlias
from ..parsing.hardware import DEVICE_TYPES, MAX_PCI_POOLS
from ..parsing.specs import Needs, needs_of
from .changes import Changes
from .reader import CloudReader
from .trees import Entry, TreeEntries, without_blanks

_OWN_KEYS = ("vendor_id", "product_id", "dev_type")


@dataclass(frozen=True)
class Hardware:
    """What a cloud's Placement and Compute APIs do not show."""

    nodes: Sequence[NodePinnings]
    aliases: Sequence[PciAlias]
    unplaced: Mapping[str, Sequence[PciPool]] = field(default_factory=dict)  # by host
    is_claimed: bool = False  # Placement shows the devices as their node's inventory
    unread: Mapping[str, str] = field(default_factory=dict)  # why, for each cell or node


class _Unplaced(BaseModel):
    pools: list[PciPool]
    hosts: list[str]


class _Pci(BaseModel):
    aliases: list[PciAlias]
    unplaced: list[_Unplaced]


async def read_hardware(reader: CloudReader) -> Hardware:
    """Read a kilonova's own routes. Any other cloud raises ``Unread``."""
    pci = await reader.one(_Pci, "kilonova", "", "/pci", None)
    nodes = await reader.pages(list[NodePinnings], "kilonova", "", "/pinnings", "nodes")
    unplaced = {host: each.pools for each in pci.unplaced for host in each.hosts}
    return Hardware(nodes, pci.aliases, unplaced, is_claimed=True)


def needs_hardware(flavor: Entry) -> bool:
    """Say whether a flavor's entry asks for a NUMA topology or for devices."""
    return "pci_passthrough:alias" in flavor.get("extra_specs", ()) or bool(_needs(flavor).layout)


def _needs(flavor: Entry, aliases: Sequence[PciAlias] = ()) -> Needs:
    sizes, specs = (tuple(flavor.get(key, {}).items()) for key in ("resources", "extra_specs"))
    return needs_of(sizes, specs, (), tuple(aliases), False)


class HardwareEntries:
    """Adds cells and pools to the entries of nodes, and pinnings to those of their instances."""

    def __init__(self, hardware: Hardware, flavors: Mapping[str, Entry], changes: Changes) -> None:
        self._hardware, self._flavors, self._changes = hardware, flavors, changes
        self._nodes = {node.uuid: node for node in hardware.nodes}

    def aliases(self) -> list[Entry]:
        dumped = (alias.model_dump(exclude_none=True) for alias in self._hardware.aliases)
        return [
            {key: self._changes.text(str(v)) for key, v in each.items() if v != ""}
            for each in dumped
        ]

    def add_to(self, trees: TreeEntries, host_of: Mapping[UUID, str]) -> None:
        for root, host in host_of.items():
            entry = trees.entries[root]
            node = self._nodes.get(str(root)) or NodePinnings(str(root))
            if not node.pools:
                node = replace(node, pools=_counted(self._hardware.unplaced.get(host, ()), entry))
            if node.cells or node.pools:
                self._describe(entry, self._storable(entry["name"], node))

    def _storable(self, name: str, node: NodePinnings) -> NodePinnings:
        """Leave out what a fleet file could not hold."""
        cells = tuple(c for c in node.cells if c.memory_mb or c.shared_cpus or c.dedicated_cpus)
        try:
            check_cells(cells)
        except ValueError:
            self._changes("NUMA cells that no machine could have were left out, on", name)
            cells = ()
        pools = tuple(filter(_is_storable, node.pools))[:MAX_PCI_POOLS]
        if len(pools) < len(node.pools):
            self._changes("PCI pools that a fleet file cannot hold were left out, on", name)
        return replace(node, cells=cells, pools=pools)

    def _describe(self, entry: Entry, node: NodePinnings) -> None:
        inventories = entry.setdefault("inventories", {})
        names: dict[str, str] = {}  # the class of each pool in the file
        for pool in node.pools:
            name = wanted = str(pool.resource_class)
            if self._hardware.is_claimed:
                inventories.pop(name, None)  # in a file, the pool brings it
            while name in inventories or name in names.values():
                name += "_POOL"
            names[wanted] = name
        ids = {cell.id for cell in node.cells}
        entry |= without_blanks(
            numa_cells=[_cell(cell) for cell in node.cells],
            pci_pools=[self._pool(p, names[str(p.resource_class)], ids) for p in node.pools],
        )
        pinnings = {each.server_uuid: each.pinning for each in node.held}
        instances = entry.get("instances", [])
        for instance in instances:
            self._pin(instance, node, pinnings.get(instance["uuid"], Pinning()), names)
        if len(node.held) > len(pinnings.keys() & {each["uuid"] for each in instances}):
            self._changes(
                "CPUs that only a move or an unlisted server holds are free, on", entry["name"]
            )

    def _pool(self, pool: DevicePool, name: str, cells: Collection[int]) -> Entry:
        tags = dict(pool.attributes)
        entry: Entry = {key: tags.pop(key) for key in _OWN_KEYS if key in tags}
        entry |= {"count": pool.free, "resource_class": name}
        if pool.numa_node in cells:
            entry["numa_node"] = pool.numa_node
        return entry | without_blanks(tags=self._changes.metadata(tags))

    def _pin(
        self, instance: Entry, node: NodePinnings, pinning: Pinning, names: Mapping[str, str]
    ) -> None:
        needs = _needs(self._flavors.get(instance.get("flavor", ""), {}), self._hardware.aliases)
        if node.cells and (pinning.cells or needs.layout):
            instance["pinning"] = _pinning(pinning, node.cells)
        claimed = instance["allocations"].get(node.uuid, {})
        held = dict(node.devices_in(claimed) if self._hardware.is_claimed else pinning.devices)
        if own := {names[name]: count for name, count in held.items() if name in names}:
            instance["allocations"][node.uuid] = claimed | own
            # A device on a physical network that its flavor does not account for is a port's.
            asked = node.narrowed(needs.devices, held)
            for pool in node.pools:
                kind = ("resource_class", str(pool.resource_class).lower())
                count = held.get(str(pool.resource_class), 0)
                count -= sum(request.count for request in asked if kind in request.specs[0])
                if count and (physnet := dict(pool.attributes).get("physical_network")):
                    ports = instance.setdefault("sriov_ports", [])
                    ports += [self._changes.text(physnet)] * count


def _counted(pools: Iterable[PciPool], entry: Entry) -> tuple[DevicePool, ...]:
    """Return a host's pools, with the counts that one of its nodes has as inventory."""
    totals = Counter({name: each["total"] for name, each in entry.get("inventories", {}).items()})
    return tuple(
        DevicePool(count, pool.attributes, resource_class=pool.resource_class)
        for pool in pools
        if (count := totals[pool.resource_class])
    )


def _is_storable(pool: DevicePool) -> bool:
    tags = dict(pool.attributes)
    ids = (re.fullmatch("[0-9a-fA-F]{4}", tags.get(key, "")) for key in _OWN_KEYS[:2])
    return pool.free > 0 and all(ids) and tags.get("dev_type", "type-PCI") in DEVICE_TYPES


def _cell(cell: HostCell) -> Entry:
    entry: Entry = {"id": cell.id, "MEMORY_MB": cell.memory_mb}
    entry |= {} if cell.socket is None else {"socket": cell.socket}
    for kind, key, cpus in (
        ("VCPU", "cpu_shared_set", cell.shared_cpus),
        ("PCPU", "cpu_dedicated_set", cell.dedicated_cpus),
    ):
        entry |= {key: _ranges(cpus)} if cpus else {kind: 0}
    return entry | without_blanks(
        cores=[_ranges(core) for core in cell.usable_cores() if len(core) > 1],
        pages={f"{pages.size_kb}KB": pages.count for pages in cell.huge_pages},
    )


def _pinning(pinning: Pinning, cells: Sequence[HostCell]) -> list[Entry]:
    """Return the entries of a guest's cells, or none if the host lacks a cell or a page size."""
    sizes = {cell.id: {None, *cell.page_counts()} for cell in cells}
    if any(cell.page_size_kb not in sizes.pop(cell.host_cell, ()) for cell in pinning.cells):
        return []
    entries: list[Entry] = [
        {"cell": cell.host_cell, "memory_mb": cell.memory_mb}
        | without_blanks(
            cpus=_ranges(cpu for _, cpu in cell.pins),
            shared_cpus=len(cell.shared_vcpus),
            page_size=cell.page_size_kb and f"{cell.page_size_kb}KB",
        )
        for cell in pinning.cells
    ]
    if entries and pinning.emulator_cpu is not None:
        entries[0]["emulator_cpu"] = pinning.emulator_cpu
    return entries


def _ranges(cpus: Iterable[int]) -> str:
    """Write CPU numbers as in ``0-3,8``."""
    grouped = itertools.groupby(enumerate(sorted(cpus)), key=lambda pair: pair[1] - pair[0])
    runs = ([cpu for _, cpu in run] for _, run in grouped)
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
