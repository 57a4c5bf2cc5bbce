"""The machine's NUMA cells as libvirt describes them, and which of their CPUs guests may use."""

from dataclasses import dataclass
from xml.etree.ElementTree import Element, fromstring

from ....objects.errors import InvalidRequest
from ....objects.glance import cpu_set
from ....providers.numa.cells import SMALL_PAGE_KB, HostCell, HugePages
from ....settings import Settings
from ....text import quoted
from .connection import LibvirtConnection
from .refusal import refusal

_SHARED, _DEDICATED = "cpu_shared_set", "cpu_dedicated_set"


@dataclass(frozen=True, slots=True)
class CpuSets:
    """The CPUs that unpinned guests share, and those to pin. None means every CPU."""

    shared: frozenset[int] | None = None
    dedicated: frozenset[int] = frozenset()


def configured_cpu_sets(connection: LibvirtConnection, settings: Settings) -> CpuSets:
    """Read the two options, and check them against the machine. Raises SettingsError."""
    if not (settings.compute.cpu_shared_set or settings.compute.cpu_dedicated_set):
        return CpuSets()
    online = {cpu for cell in read_cells(connection, CpuSets()) for cpu in cell.shared_cpus}
    shared, dedicated = (_cpus_of(settings, name, online) for name in (_SHARED, _DEDICATED))
    if both := shared & dedicated:
        problem = f"has CPU {min(both)}, which {_SHARED} has too"
        raise refusal(settings, _DEDICATED, problem, "compute")
    return CpuSets(shared, dedicated)


def read_cells(connection: LibvirtConnection, sets: CpuSets) -> list[HostCell]:
    """Ask libvirt for the cells. Their CPUs and huge pages can change while the machine runs."""
    with connection.to("describe the NUMA cells") as libvirt:
        capabilities = fromstring(libvirt.getCapabilities())
    return [_cell(each, sets) for each in capabilities.iterfind("host/topology/cells/cell")]


def _cpus_of(settings: Settings, option: str, online: set[int]) -> frozenset[int]:
    if not (text := getattr(settings.compute, option)):
        return frozenset()
    try:
        cpus = cpu_set(text, option)
    except InvalidRequest:
        cpus = set()
    if not cpus:
        problem = f"is {quoted(text)}, which is not a list of CPUs such as 4-12,^8,15"
        raise refusal(settings, option, problem, "compute")
    if missing := cpus - online:
        problem = f"has CPU {min(missing)}, which is not among the {len(online)} that are online"
        raise refusal(settings, option, problem, "compute")
    return frozenset(cpus)


def _cell(cell: Element, sets: CpuSets) -> HostCell:
    cpus = cell.findall("cpus/cpu[@siblings]")  # one that is offline has only an id
    online = frozenset(int(cpu.attrib["id"]) for cpu in cpus)
    cores = {online & cpu_set(cpu.attrib["siblings"], "siblings") for cpu in cpus}
    sockets = {int(cpu.attrib["socket_id"]) for cpu in cpus}
    # libvirt gives every size in KiB.
    pages = {int(each.attrib["size"]): int(each.text or 0) for each in cell.iterfind("pages")}
    smallest = min(pages, default=SMALL_PAGE_KB)
    return HostCell(
        id=int(cell.attrib["id"]),
        memory_mb=int(cell.findtext("memory", "0")) // 1024,
        shared_cpus=online if sets.shared is None else online & sets.shared,
        dedicated_cpus=online & sets.dedicated,
        cores=tuple(sorted(filter(None, cores), key=min)),
        huge_pages=tuple(HugePages(*each) for each in pages.items() if each[0] > smallest),
        socket=sockets.pop() if len(sockets) == 1 else None,
    )
