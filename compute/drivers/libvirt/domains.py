"""A guest as libvirt's domain XML, and the mark that says which agent made it."""

from collections.abc import Sequence
from string import ascii_lowercase
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

from ....providers.numa.cells import HostCell
from ....text import printable
from ...driver import Guest
from .cpus import GuestCpu
from .disks import Disk
from .topology import CpuSets
from .tuning import tune

NAMESPACE = "urn:kilonova:guest:1"


def domain_xml(
    guest: Guest,
    *,
    agent: str,
    arch: str,
    virt_type: str,
    cpu: GuestCpu,
    disks: Sequence[Disk],
    cells: Sequence[HostCell] = (),
    sets: CpuSets | None = None,
) -> str:
    """Return the definition of a guest's domain, marked with the UUID of its agent."""
    flavor = guest.spec.flavor
    domain = Element("domain", type=virt_type)
    SubElement(domain, "name").text = f"kilonova-{guest.uuid}"
    SubElement(domain, "uuid").text = guest.uuid
    # XML cannot hold control characters, even escaped, and libvirt refuses a title of two lines.
    SubElement(domain, "title").text = printable(guest.name)
    metadata = SubElement(domain, "metadata")
    SubElement(metadata, "kilonova:guest", {"xmlns:kilonova": NAMESPACE, "agent": agent})
    SubElement(domain, "memory", unit="MiB").text = str(flavor.memory_mb)
    SubElement(domain, "vcpu").text = str(flavor.vcpus)
    SubElement(SubElement(domain, "os"), "type", arch=arch).text = "hvm"
    SubElement(domain, "features").extend([Element("acpi"), Element("apic")])
    domain.append(_cpu(cpu))
    tune(domain, guest, cells, sets or CpuSets())
    devices = SubElement(domain, "devices")
    devices.extend(_disk(disk, f"vd{ascii_lowercase[n]}") for n, disk in enumerate(disks))
    SubElement(devices, "serial", type="pty")  # for virsh console
    return tostring(domain, encoding="unicode")


def agent_of(metadata: str) -> str | None:
    """Return the agent's UUID from a domain's metadata for ``NAMESPACE``."""
    return fromstring(metadata).get("agent")


def _cpu(cpu: GuestCpu) -> Element:
    element = Element("cpu", mode=cpu.mode)
    if cpu.model:
        element.set("match", "exact")
        SubElement(element, "model", fallback="forbid").text = cpu.model
    for policy, flags in (("require", cpu.required), ("disable", cpu.disabled)):
        element.extend(Element("feature", policy=policy, name=flag) for flag in sorted(flags))
    return element


def _disk(disk: Disk, device: str) -> Element:
    element = Element("disk", type="file", device="disk")
    SubElement(element, "driver", name="qemu", type=disk.format)
    SubElement(element, "source", file=str(disk.path))
    SubElement(element, "target", dev=device, bus="virtio")
    return element
