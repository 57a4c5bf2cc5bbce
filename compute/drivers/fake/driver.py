"""A driver with no hypervisor: its guests are entries in a set."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from ....objects.messages.servers import MoveKind, Route, Stage, Task
from ....providers import ProviderTree
from ....providers.numa.cells import HostCell
from ....providers.numa.devices import DevicePool
from ....settings import Settings
from ...driver import ComputeDriver, Guest
from .machine import FakeMachine
from .state_file import State, StateFile


class FakeDriver(ComputeDriver):
    """Pretends to run and move guests on a ``FakeMachine``, and fails when it is told to."""

    def __init__(
        self, settings: Settings, machine: FakeMachine | None = None, guests: Iterable[str] = ()
    ) -> None:
        super().__init__(settings)
        self.machine = machine or FakeMachine.from_settings(settings)
        self.hypervisor = replace(
            self.machine.hypervisor,
            moves=frozenset(MoveKind),
            tasks=frozenset(Task),
            is_simulated=True,
        )
        self.guests = set(guests)
        self.stopped: set[str] = set()  # the guests that a move or a task has left not running
        # An agent with a process to itself finds its guests again, as it would on a real machine.
        self._state_file = None
        if machine is None and settings.default.compute_driver:
            self._state_file = StateFile(settings.default.state_path / "fake_guests.log")
            self.guests, self.stopped = self._state_file.replay()
        # Faults: how many more times each stage or task is to fail, and what it is to wait for.
        self.failures: Counter[Stage | Task] = Counter()
        self.gates: dict[Stage | Task, asyncio.Event] = {}

    @property
    def running(self) -> set[str]:
        return self.guests - self.stopped

    async def get_available_nodes(self) -> list[str]:
        return self.machine.nodes()

    def update_provider_tree(
        self, provider_tree: ProviderTree, nodename: str, allocations: Any = None
    ) -> None:
        self.machine.describe(self.settings, provider_tree, nodename, allocations)

    async def get_numa_cells(self, nodename: str) -> Sequence[HostCell]:
        return self.machine.cells_of(self.settings, nodename)

    async def get_device_pools(self, nodename: str) -> Sequence[DevicePool]:
        return self.machine.pools_of(nodename)

    async def spawn(self, guest: Guest) -> None:
        await asyncio.sleep(self.machine.build_seconds)
        if self.machine.fail_builds:
            raise RuntimeError("This fake host is set to fail every build.")
        self._run(guest.uuid)

    async def destroy(self, uuid: str) -> None:
        self.guests.discard(uuid)
        self.stopped.discard(uuid)
        self._record(uuid, "gone")

    async def list_guests(self) -> list[str]:
        return list(self.guests)

    async def run_task(self, guest: Guest, task: Task) -> None:
        await self._begin_stage(task)
        if task is Task.REBUILD:
            await self.spawn(guest)
        elif task is Task.SHELVE:
            await self.destroy(guest.uuid)
        elif task in (Task.STOP, Task.PAUSE, Task.SUSPEND):
            self._stop(guest.uuid)
        else:
            self._run(guest.uuid)

    async def prepare_move(self, guest: Guest, route: Route) -> None:
        await self._begin_stage(Stage.PREPARE)
        if self.machine.fail_builds:
            raise RuntimeError("This fake host is set to fail every build.")
        if not route.in_place:
            self._stop(guest.uuid)

    async def send_guest(self, guest: Guest, route: Route) -> None:
        if guest.uuid in self.guests:
            self._stop(guest.uuid)  # first, so that a failure leaves it to be restored
        await self._begin_stage(Stage.SEND)

    async def receive_guest(self, guest: Guest, route: Route) -> None:
        await self._begin_stage(Stage.RECEIVE)
        await asyncio.sleep(self.machine.build_seconds)
        self._run(guest.uuid)

    async def release_source(self, guest: Guest, route: Route) -> None:
        await self._begin_stage(Stage.RELEASE)
        if not route.in_place:
            await self.destroy(guest.uuid)

    async def clear_destination(self, guest: Guest, route: Route) -> None:
        await self._begin_stage(Stage.CLEAR)
        if not route.in_place:
            await self.destroy(guest.uuid)

    async def restore_guest(self, guest: Guest, route: Route) -> None:
        await self._begin_stage(Stage.RESTORE)
        self._run(guest.uuid)

    def _run(self, uuid: str) -> None:
        self.guests.add(uuid)  # a fake host that is restarted has forgotten what it was sent
        self.stopped.discard(uuid)
        self._record(uuid, "running")

    def _stop(self, uuid: str) -> None:
        self.guests.add(uuid)
        self.stopped.add(uuid)
        self._record(uuid, "stopped")

    def _record(self, uuid: str, state: State) -> None:
        if self._state_file:
            self._state_file.record(uuid, state)

    async def _begin_stage(self, stage: Stage | Task) -> None:
        """Wait for the stage's gate, if it has one, and raise if the stage is set to fail."""
        if gate := self.gates.get(stage):
            await gate.wait()
        if self.failures[stage] > 0:
            self.failures[stage] -= 1
            raise RuntimeError(f"This fake host is set to fail its {stage} stage.")
