"""Writes into a domain's XML which CPUs and memory of the host its guest may use."""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, SubElement

from ....objects.spec_view import read_spec
from ....providers.numa.cells import SMALL_PAGE_KB, HostCell
from ....providers.numa.flavors import layout_of
from ....providers.numa.pinning import PinnedCell, Pinning
from ...driver import Guest
from .topology import CpuSets

_REALTIME_PRIORITY = "1"


def tune(domain: Element, guest: Guest, cells: Sequence[HostCell], sets: CpuSets) -> None:
    """Add a guest's pinning and pages. One that has no cells is kept to the shared CPUs."""
    if guest.pinning is None or not guest.pinning.cells:
        if sets.shared:
            domain.findall("vcpu")[0].attrib |= {"placement": "static", "cpuset": _set(sets.shared)}
        return
    spec = read_spec(guest.spec.obj_to_primitive())
    layout = layout_of(spec.flavor, spec.image)
    realtime = layout.realtime if layout else frozenset()
    shares_emulator = dict(spec.flavor.extra_specs).get("hw:emulator_threads_policy") == "share"
    cputune = _cputune(guest.pinning, cells, sets.shared if shares_emulator else None)
    if realtime:
        fifo = {"vcpus": _set(realtime), "scheduler": "fifo", "priority": _REALTIME_PRIORITY}
        SubElement(cputune, "vcpusched", fifo)
    domain.extend([cputune, _numatune(guest.pinning.cells)])
    domain.findall("cpu")[0].append(_guest_cells(guest.pinning.cells))
    if len(backing := _memory_backing(guest.pinning.cells, is_locked=bool(realtime))):
        domain.append(backing)


def _cputune(
    pinning: Pinning, cells: Sequence[HostCell], for_emulator: frozenset[int] | None
) -> Element:
    shared = {cell.id: cell.shared_cpus for cell in cells}
    allowed: dict[int, Iterable[int]] = {}
    for cell in pinning.cells:
        allowed |= dict.fromkeys(cell.shared_vcpus, shared[cell.host_cell])
        allowed |= {vcpu: [cpu] for vcpu, cpu in cell.pins}
    cputune = Element("cputune")
    for vcpu in sorted(allowed):
        SubElement(cputune, "vcpupin", vcpu=str(vcpu), cpuset=_set(allowed[vcpu]))
    own = [] if pinning.emulator_cpu is None else [pinning.emulator_cpu]
    beside_guest = {cpu for cpus in allowed.values() for cpu in cpus}
    SubElement(cputune, "emulatorpin", cpuset=_set(own or for_emulator or beside_guest))
    return cputune


def _numatune(cells: Sequence[PinnedCell]) -> Element:
    numatune = Element("numatune")
    SubElement(numatune, "memory", mode="strict", nodeset=_set(c.host_cell for c in cells))
    for number, cell in enumerate(cells):
        SubElement(
            numatune, "memnode", cellid=str(number), mode="strict", nodeset=str(cell.host_cell)
        )
    return numatune


def _guest_cells(cells: Sequence[PinnedCell]) -> Element:
    numa = Element("numa")
    for number, cell in enumerate(cells):
        vcpus = _set([*cell.shared_vcpus, *(vcpu for vcpu, _ in cell.pins)])
        size = {"memory": str(cell.memory_mb), "unit": "MiB"}
        element = SubElement(numa, "cell", size, id=str(number), cpus=vcpus)
        if _has_huge_pages(cell):
            element.set("memAccess", "shared")  # so that a switch in user space can map them
    return numa


def _memory_backing(cells: Sequence[PinnedCell], *, is_locked: bool) -> Element:
    backing = Element("memoryBacking")
    pages = [
        Element("page", size=str(cell.page_size_kb), unit="KiB", nodeset=str(number))
        for number, cell in enumerate(cells)
        if _has_huge_pages(cell)
    ]
    if pages:
        SubElement(backing, "hugepages").extend(pages)
    if is_locked:
        backing.extend([Element("nosharepages"), Element("locked")])
    return backing


def _has_huge_pages(cell: PinnedCell) -> bool:
    return (cell.page_size_kb or 0) > SMALL_PAGE_KB


def _set(numbers: Iterable[int]) -> str:
    return ",".join(map(str, sorted(numbers)))
