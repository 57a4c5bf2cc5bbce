"""The hardware that a fake host pretends to have."""

from collections.abc import Mapping
from dataclasses import dataclass

from ...providers import Inventory, ProviderTree
from ...providers.host import Hypervisor
from ...settings import Settings
from ..inventories import machine_inventories

_HYPERVISOR = Hypervisor("fake", 1000, (("x86_64", "kvm", "hvm"), ("x86_64", "qemu", "hvm")))


@dataclass(frozen=True, slots=True)
class Machine:
    """What a fake host pretends to be."""

    name: str
    traits: frozenset[str]
    inventories: Mapping[str, Inventory] | None = None  # None takes the sizes in [fake]
    hypervisor: Hypervisor = _HYPERVISOR
    fail_builds: bool = False
    build_seconds: float = 0.0

    @classmethod
    def from_settings(cls, settings: Settings) -> "Machine":
        fake = settings.fake
        return cls(
            settings.default.host,
            frozenset(fake.traits),
            fail_builds=fake.fail_builds,
            build_seconds=fake.build_seconds,
        )

    def nodes(self) -> list[str]:
        return [self.name]

    def describe(
        self, settings: Settings, tree: ProviderTree, node: str, allocations: object
    ) -> None:
        fake = settings.fake
        inventories = self.inventories or machine_inventories(
            settings,
            tree.data(node).inventories,
            vcpus=fake.vcpus,
            memory_mb=fake.memory_mb,
            disk_gb=fake.disk_gb,
        )
        tree.update_inventory(node, inventories)
        tree.add_traits(node, *self.traits)
