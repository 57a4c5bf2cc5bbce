"""A driver with no hypervisor: its guests are entries in a set."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ...providers import Inventory, ProviderTree
from ...providers.host import Hypervisor
from ...settings import Settings
from ..driver import ComputeDriver, Guest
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


class FakeDriver(ComputeDriver):
    def __init__(
        self, settings: Settings, machine: Machine | None = None, guests: Iterable[str] = ()
    ) -> None:
        super().__init__(settings)
        fake = settings.fake
        self.machine = machine or Machine(
            settings.default.host,
            frozenset(fake.traits),
            fail_builds=fake.fail_builds,
            build_seconds=fake.build_seconds,
        )
        self.hypervisor = self.machine.hypervisor
        self.guests = set(guests)

    async def get_available_nodes(self) -> list[str]:
        return [self.machine.name]

    def update_provider_tree(
        self, provider_tree: ProviderTree, nodename: str, allocations: Any = None
    ) -> None:
        fake = self.settings.fake
        inventories = self.machine.inventories or machine_inventories(
            self.settings,
            provider_tree.data(nodename).inventories,
            vcpus=fake.vcpus,
            memory_mb=fake.memory_mb,
            disk_gb=fake.disk_gb,
        )
        provider_tree.update_inventory(nodename, inventories)
        provider_tree.add_traits(nodename, *self.machine.traits)

    async def spawn(self, guest: Guest) -> None:
        await asyncio.sleep(self.machine.build_seconds)
        if self.machine.fail_builds:
            raise RuntimeError("This fake host is set to fail every build.")
        self.guests.add(guest.uuid)

    async def destroy(self, uuid: str) -> None:
        self.guests.discard(uuid)

    async def list_guests(self) -> list[str]:
        return list(self.guests)
