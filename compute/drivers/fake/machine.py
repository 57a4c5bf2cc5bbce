"""The hardware that a fake host pretends to have."""

import re
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ....providers import Inventory, Provider, ProviderTree
from ....providers.host import Hypervisor
from ....providers.numa.cells import HostCell, even_cells
from ....providers.numa.devices import DevicePool
from ....providers.provider import SHARING_TRAIT
from ....settings import Settings
from ....settings.sections.fake import ReportFault
from ...tracker.inventories import configured_overrides, machine_inventories, with_stored_overrides
from .parts import Part, install

_HYPERVISOR = Hypervisor("fake", 1000, (("x86_64", "kvm", "hvm"), ("x86_64", "qemu", "hvm")))
_SIZED_CLASSES = frozenset({"VCPU", "MEMORY_MB", "DISK_GB", "VGPU"})


@dataclass(frozen=True, slots=True)
class FakeMachine:
    """The providers, hypervisor and faults of a fake host.

    It has one provider if ``inventories`` is given, and any trees if ``trees`` is. With neither, it
    is the machine that ``[fake]`` describes.
    """

    name: str
    traits: frozenset[str]
    inventories: Mapping[str, Inventory] | None = None
    hypervisor: Hypervisor = _HYPERVISOR
    fail_builds: bool = False
    build_seconds: float = 0.0
    fail_reports: ReportFault | None = None
    report_seconds: float = 0.0
    trees: Mapping[str, Sequence[Provider]] | None = None  # by node, parents first
    cells: Mapping[str, Sequence[HostCell]] = field(default_factory=dict)  # by node
    pools: Mapping[str, Sequence[DevicePool]] = field(default_factory=dict)

    @classmethod
    def from_settings(cls, settings: Settings) -> "FakeMachine":
        fake = settings.fake
        return cls(
            settings.default.host,
            frozenset(fake.traits),
            fail_builds=fake.fail_builds,
            build_seconds=fake.build_seconds,
            fail_reports=fake.fail_reports,
            report_seconds=fake.report_seconds,
        )

    def cells_of(self, settings: Settings, node: str) -> Sequence[HostCell]:
        fake = settings.fake
        if self.trees is None and self.inventories is None and fake.numa_cells:
            return even_cells(fake.numa_cells, fake.vcpus, fake.pcpus, fake.memory_mb)
        return self.cells.get(self.name if self.trees is None else node, ())

    def pools_of(self, node: str) -> Sequence[DevicePool]:
        return self.pools.get(self.name if self.trees is None else node, ())

    def nodes(self) -> list[str]:
        return [self.name] if self.trees is None else list(self.trees)

    def describe(self, settings: Settings, tree: ProviderTree, node: str, allocations: Any) -> None:
        """Edit a node's tree to match this machine, as ``update_provider_tree`` must."""
        if self.report_seconds:
            time.sleep(self.report_seconds)
        if self.trees is None and self.inventories is None:
            parts = self._parts_from_settings(settings, tree, node)
            gpus = {p.name for p in tree if re.fullmatch(rf"{re.escape(node)}_gpu\d+", p.name)}
            install(tree, parts, _SIZED_CLASSES, allocations, gpus - {part.name for part in parts})
        else:
            parts = self._parts_from_fleet(settings, tree, node)
            install(tree, parts, {name for p in parts for name in p.inventories}, allocations)
        if self.fail_reports:
            _inject_fault(self.fail_reports, tree, node)

    def _parts_from_settings(self, settings: Settings, tree: ProviderTree, node: str) -> list[Part]:
        fake, root = settings.fake, tree.data(node)
        sizes = {"vcpus": fake.vcpus, "memory_mb": fake.memory_mb, "disk_gb": fake.disk_gb}
        own: dict[str, Any] = machine_inventories(settings, root.inventories, **sizes)
        parts = [Part(node, None, own, self.traits)]
        if fake.pcpus:
            own["PCPU"] = _inventory(tree, node, "PCPU", fake.pcpus)
        if fake.vgpus and not fake.gpus:
            own["VGPU"] = _inventory(tree, node, "VGPU", fake.vgpus)
        for n in range(fake.gpus):
            name, share = f"{node}_gpu{n}", len(range(n, fake.vgpus, fake.gpus))
            parts.append(Part(name, node, {"VGPU": _inventory(tree, name, "VGPU", share)}))
        if pool := fake.disk_pool:
            del own["DISK_GB"]
            aggregate = str(uuid.uuid5(uuid.NAMESPACE_URL, f"kilonova:disk-pool:{pool}"))
            disk = {"DISK_GB": _inventory(tree, pool, "DISK_GB", fake.disk_gb)}
            parts.append(Part(pool, None, disk, frozenset([SHARING_TRAIT]), frozenset([aggregate])))
            tree.add_aggregates(node, aggregate)
        return parts

    def _parts_from_fleet(self, settings: Settings, tree: ProviderTree, node: str) -> list[Part]:
        """Return the providers that were given. Their ratios and reserves are initial values."""
        plain = Provider("", node, "", inventories=self.inventories or {}, traits=self.traits)
        providers = [plain] if self.trees is None else self.trees[node]
        names = {provider.uuid: provider.name for provider in providers}
        configured, parts = configured_overrides(settings), []
        for provider in providers:
            stored = tree.data(provider.name).inventories if tree.exists(provider.name) else {}
            inventories: dict[str, Any] = {}
            for name, initial in provider.inventories.items():
                inventories[name] = inventory = with_stored_overrides(initial, stored.get(name))
                forced: dict[str, Any] = dict(configured.get(name, {}))
                if provider.parent_uuid:
                    forced.pop("reserved", None)  # the host keeps it once, not once for each child
                if forced:
                    inventories[name] = replace(inventory, **forced)
            parent = names[provider.parent_uuid] if provider.parent_uuid else None
            traits, aggregates = provider.traits, provider.aggregates
            parts.append(
                Part(provider.name, parent, inventories, traits, aggregates, provider.uuid)
            )
        return parts


def _inventory(tree: ProviderTree, provider: str, name: str, total: int) -> Inventory:
    stored = tree.data(provider).inventories.get(name) if tree.exists(provider) else None
    return with_stored_overrides(Inventory(total, max_unit=total), stored)


def _inject_fault(fault: ReportFault, tree: ProviderTree, node: str) -> None:
    match fault:
        case "raise":
            raise RuntimeError("This fake host is set to fail every report.")
        case "cycle":
            tree.new_child(f"{node}_loop", f"{node}_loop")
        case "duplicate_name":
            tree.new_child(node, tree.data(node).uuid)
        case "unknown_trait":
            tree.add_traits(node, "HW_CPU_X86_AVX3")
        case "negative_inventory":
            tree.update_inventory(node, {"VCPU": {"total": -1}})
