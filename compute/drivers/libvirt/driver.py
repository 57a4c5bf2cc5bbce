"""The libvirt driver: reports the machine, and starts and destroys this agent's domains."""

import logging
import time
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

from ....objects import RequestSpec
from ....objects.errors import Conflict, NotFound
from ....objects.messages.servers import Task
from ....objects.spec_view import read_spec
from ....providers import ProviderTree
from ....providers.numa.cells import HostCell, traits_of
from ....providers.numa.flavors import HYPERTHREADING
from ....providers.request.from_spec import resource_request
from ....settings import Settings
from ....text import printable
from ...agent import stored_identity
from ...driver import ComputeDriver, Guest
from ...tracker.inventories import machine_inventories
from .connection import LibvirtConnection
from .cpus import configured_cpus
from .disks import GuestFolders, UnusableImage, inspect_image
from .domains import NAMESPACE, agent_of, domain_xml
from .flags import FLAG_OF_TRAIT
from .machine import read_machine
from .power import POWER_TASKS, change_power
from .refusal import refusal
from .topology import configured_cpu_sets, read_cells

LOG = logging.getLogger(__name__)


class LibvirtDriver(ComputeDriver):
    """Runs each guest as a libvirt domain, and leaves alone the domains that others made."""

    capabilities = MappingProxyType(
        {"supports_image_type_qcow2": True, "supports_image_type_raw": True}
    )

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._connection = LibvirtConnection(settings.libvirt.connection_uri)
        self._machine = read_machine(self._connection, settings)
        self._cpus = configured_cpus(settings, self._machine.cpus)
        self._sets = configured_cpu_sets(self._connection, settings)
        state_path = settings.default.state_path.resolve()
        self._folders = GuestFolders(state_path / "instances", _checked_image(settings))
        self._agent = stored_identity(state_path)
        self.hypervisor = replace(self._machine.hypervisor, tasks=POWER_TASKS | {Task.REBUILD})
        self.booted_at = time.time() - _uptime()
        for uuid in self._folders.unfinished():
            LOG.info("Removing the guest %s, whose build was cut short.", uuid)
            self.destroy(uuid)

    def update_provider_tree(
        self, provider_tree: ProviderTree, nodename: str, allocations: Any = None
    ) -> None:
        with self._connection.to("measure the machine") as libvirt:
            _, memory_mb, vcpus, *_ = libvirt.getInfo()
        cells = self.get_numa_cells(nodename)
        if self._sets.shared is not None:
            vcpus = sum(len(cell.shared_cpus) for cell in cells)
        stored = provider_tree.data(nodename).inventories
        measured = machine_inventories(
            self.settings,
            stored,
            vcpus=vcpus,
            memory_mb=memory_mb,
            disk_gb=self._folders.capacity_gb(),
        )
        if pcpus := sum(len(cell.dedicated_cpus) for cell in cells):
            measured["PCPU"] = {"total": pcpus, "max_unit": pcpus}
        others = {name: each for name, each in stored.items() if name not in ("VCPU", "PCPU")}
        provider_tree.update_inventory(nodename, {**others, **measured})
        provider_tree.remove_traits(nodename, HYPERTHREADING, *FLAG_OF_TRAIT)
        arch = f"HW_ARCH_{self._machine.arch.upper()}"
        provider_tree.add_traits(nodename, arch, *self._cpus.traits())
        provider_tree.add_traits(nodename, *traits_of(cells) & {HYPERTHREADING})

    def get_numa_cells(self, nodename: str) -> list[HostCell]:
        return read_cells(self._connection, self._sets)

    def spawn(self, guest: Guest) -> None:
        cpu = self._cpus.choose(_required_traits(guest.spec))
        self.destroy(guest.uuid)  # whatever a failed attempt left
        with self._connection.to("look for the guest") as libvirt:
            # Defining it again would take the domain over.
            if self._find(libvirt, guest.uuid) is not None:
                raise Conflict(f"libvirt has a domain {guest.uuid} that this agent did not make.")
        disks = self._folders.begin(guest.uuid, guest.spec.flavor)
        xml = domain_xml(
            guest,
            agent=self._agent,
            arch=self._machine.arch,
            virt_type=self._machine.virt_type,
            cpu=cpu,
            disks=disks,
            cells=self.get_numa_cells(guest.node) if guest.pinning else (),
            sets=self._sets,
        )
        api = self._connection.api
        growing = [disk for disk in disks if disk.grow_to]
        with self._connection.to("start the guest") as libvirt:
            domain = libvirt.defineXML(xml)
            domain.createWithFlags(api.VIR_DOMAIN_START_PAUSED if growing else 0)
            for disk in growing:
                domain.blockResize(str(disk.path), disk.grow_to, api.VIR_DOMAIN_BLOCK_RESIZE_BYTES)
            if growing:
                domain.resume()
            domain.setAutostart(True)  # its claim outlasts a reboot of the host
        self._folders.finish(guest.uuid)

    def destroy(self, uuid: str) -> None:
        with self._connection.to("destroy the guest") as libvirt:
            domain = self._find(libvirt, uuid)
            if domain is None or not self._is_ours(domain):
                self._folders.remove(uuid)
                return
            with self._connection.ignoring("OPERATION_INVALID", "NO_DOMAIN"):  # it is not running
                domain.destroy()
            # The definition goes last: while it is listed, a failure here is tried again.
            self._folders.remove(uuid)
            api = self._connection.api
            with self._connection.ignoring("NO_DOMAIN"):
                domain.undefineFlags(
                    api.VIR_DOMAIN_UNDEFINE_MANAGED_SAVE
                    | api.VIR_DOMAIN_UNDEFINE_SNAPSHOTS_METADATA
                )

    def run_task(self, guest: Guest, task: Task) -> None:
        if task is Task.REBUILD:
            self.spawn(guest)
            return
        with self._connection.to(f"{task.verb} the guest") as libvirt:
            domain = self._find(libvirt, guest.uuid)
            if domain is None or not self._is_ours(domain):
                raise NotFound(f"libvirt has no domain {guest.uuid} that this agent made.")
            change_power(self._connection, domain, task)

    def list_guests(self) -> list[str]:
        with self._connection.to("list the guests") as libvirt:
            ours = {each.UUIDString() for each in libvirt.listAllDomains() if self._is_ours(each)}
        return sorted(ours - self._folders.unfinished())

    def _find(self, libvirt: Any, uuid: str) -> Any:
        with self._connection.ignoring("NO_DOMAIN"):
            return libvirt.lookupByUUIDString(uuid)
        return None

    def _is_ours(self, domain: Any) -> bool:
        with self._connection.ignoring("NO_DOMAIN", "NO_DOMAIN_METADATA"):
            mark = domain.metadata(self._connection.api.VIR_DOMAIN_METADATA_ELEMENT, NAMESPACE)
            return agent_of(mark) == self._agent
        return False


def _required_traits(spec: RequestSpec) -> frozenset[str]:
    """Return the traits that a request needs, read as the scheduler reads them.

    They come from the flavor, the image and the request's groups.
    """
    request = resource_request(read_spec(spec.obj_to_primitive()))
    constraints = (request.root_traits, *(demand.traits for demand in request.groups))
    return frozenset(trait for each in constraints for any_of in each.required for trait in any_of)


def _checked_image(settings: Settings) -> Path | None:
    if (image := settings.libvirt.image_file) is not None:
        try:
            inspect_image(image)
        except UnusableImage as error:
            raise refusal(settings, "image_file", printable(str(error))) from None
    return image


def _uptime() -> float:
    # Only Linux has the clock that counts time spent suspended.
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))
