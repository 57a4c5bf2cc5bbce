"""A driver with no hypervisor: its guests are entries in a set."""

import asyncio
from collections.abc import Iterable
from typing import Any

from ...providers import ProviderTree
from ...settings import Settings
from ..driver import ComputeDriver, Guest
from .fake_machine import Machine


class FakeDriver(ComputeDriver):
    def __init__(
        self, settings: Settings, machine: Machine | None = None, guests: Iterable[str] = ()
    ) -> None:
        super().__init__(settings)
        self.machine = machine or Machine.from_settings(settings)
        self.hypervisor = self.machine.hypervisor
        self.guests = set(guests)

    async def get_available_nodes(self) -> list[str]:
        return self.machine.nodes()

    def update_provider_tree(
        self, provider_tree: ProviderTree, nodename: str, allocations: Any = None
    ) -> None:
        self.machine.describe(self.settings, provider_tree, nodename, allocations)

    async def spawn(self, guest: Guest) -> None:
        await asyncio.sleep(self.machine.build_seconds)
        if self.machine.fail_builds:
            raise RuntimeError("This fake host is set to fail every build.")
        self.guests.add(guest.uuid)

    async def destroy(self, uuid: str) -> None:
        self.guests.discard(uuid)

    async def list_guests(self) -> list[str]:
        return list(self.guests)
