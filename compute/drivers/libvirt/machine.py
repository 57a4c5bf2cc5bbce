"""What libvirt says of the machine: its CPU, and the guests that it can run."""

import json
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ....objects.errors import KilonovaError
from ....providers.host import Hypervisor
from ....settings import Settings
from ....text import quoted
from .connection import LibvirtConnection
from .cpus import CpuCatalogue
from .refusal import refusal

_ARCHITECTURES = ("x86_64", "i686")
_VIRT_TYPES = ("kvm", "qemu", "test")  # best first


@dataclass(frozen=True, slots=True)
class LibvirtMachine:
    """The facts about a machine that are read once, when the driver starts."""

    arch: str
    virt_type: str
    hypervisor: Hypervisor
    cpus: CpuCatalogue


def read_machine(connection: LibvirtConnection, settings: Settings) -> LibvirtMachine:
    """Ask libvirt about the machine. Raises if it cannot run x86 guests."""
    with connection.to("describe the machine") as libvirt:
        capabilities = ElementTree.fromstring(libvirt.getCapabilities())
        arch = capabilities.findtext("host/cpu/arch", "unknown")
        if arch not in _ARCHITECTURES:
            raise KilonovaError(f"The libvirt driver runs x86 machines, and this one is {arch}.")
        virt_type = _virt_type(capabilities, arch, settings)
        host_cpu = capabilities.findall("host/cpu")[0]
        own_flags = _expand(connection, arch, host_cpu)

        # What guests can have is not what the host has: an emulator offers both more and less.
        offered, passthrough = own_flags, True
        with connection.ignoring("NO_SUPPORT"):
            modes = ElementTree.fromstring(
                libvirt.getDomainCapabilities(None, arch, None, virt_type)
            ).iterfind("cpu/mode[@supported='yes']")
            supported = {mode.get("name"): mode for mode in modes}
            passthrough = "host-passthrough" in supported
            if "host-model" in supported:
                offered = _expand(connection, arch, supported["host-model"]) or own_flags

        # Images call a KVM host "qemu" as often as "kvm".
        kinds = (virt_type, "qemu") if virt_type == "kvm" else (virt_type,)
        hypervisor = Hypervisor(
            libvirt.getType(),
            libvirt.getVersion(),
            tuple((arch, kind, "hvm") for kind in kinds),
            _cpu_info(host_cpu, own_flags, libvirt.getInfo()),
        )
        cpus = CpuCatalogue(
            models=tuple(libvirt.getCPUModelNames(arch)),
            offered=offered,
            passthrough=passthrough,
            expand=lambda model, flags: _baseline(connection, arch, model, flags),
        )
    return LibvirtMachine(arch, virt_type, hypervisor, cpus)


def _virt_type(capabilities: Element, arch: str, settings: Settings) -> str:
    domains = capabilities.iterfind(f"guest[os_type='hvm']/arch[@name='{arch}']/domain")
    types = {domain.get("type") for domain in domains}
    usable = [name for name in _VIRT_TYPES if name in types]
    if not usable:
        raise KilonovaError(f"libvirt has nothing that runs {arch} guests. Install QEMU.")
    wanted = settings.libvirt.virt_type or usable[0]
    if wanted not in usable:
        problem = f"is {quoted(wanted)}, but this libvirt offers only {', '.join(usable)}"
        raise refusal(settings, "virt_type", problem)
    return wanted


def _expand(connection: LibvirtConnection, arch: str, cpu: Element) -> frozenset[str] | None:
    """Return every flag of a CPU that is given as a model and its differences from that."""
    if not (model := cpu.findtext("model")):
        return None
    policies = {flag.attrib["name"]: flag.get("policy") for flag in cpu.iterfind("feature")}
    disabled = {name for name, policy in policies.items() if policy == "disable"}
    return _baseline(connection, arch, model, frozenset()).union(policies) - disabled


def _baseline(
    connection: LibvirtConnection, arch: str, model: str, flags: frozenset[str]
) -> frozenset[str]:
    """Return every flag of a CPU model with some flags added, as libvirt expands it."""
    cpu = Element("cpu")
    ElementTree.SubElement(cpu, "arch").text = arch
    ElementTree.SubElement(cpu, "model").text = model
    cpu.extend(Element("feature", name=flag) for flag in sorted(flags))
    with connection.to(f"expand the CPU model {model}") as libvirt:
        expanded = libvirt.baselineCPU(
            [ElementTree.tostring(cpu, encoding="unicode")],
            connection.api.VIR_CONNECT_BASELINE_CPU_EXPAND_FEATURES,
        )
    features = ElementTree.fromstring(expanded).iterfind("feature[@policy='require']")
    return frozenset(feature.attrib["name"] for feature in features)


def _cpu_info(cpu: Element, flags: frozenset[str] | None, node_info: list[Any]) -> str:
    """Return the host's own CPU, not its guests', as the JSON of the hypervisor API."""
    cells, sockets, cores, threads = node_info[4:8]
    info: dict[str, object] = {
        "arch": cpu.findtext("arch"),
        "model": cpu.findtext("model"),
        "vendor": cpu.findtext("vendor"),
        "topology": {"cells": cells, "sockets": sockets, "cores": cores, "threads": threads},
        "features": sorted(flags or ()),
    }
    if (width := cpu.find("maxphysaddr[@bits]")) is not None:
        info["maxphysaddr"] = {"mode": width.get("mode"), "bits": int(width.attrib["bits"])}
    return json.dumps(info)
