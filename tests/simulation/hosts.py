"""Machines whose guests outlive their agents, and whose drivers are slow, fail and hang."""

import asyncio
import math

from kilonova.compute import Task
from kilonova.compute.drivers.fake.driver import FakeDriver

from tests.support.clouds import new_uuid


class PlannedFailure(RuntimeError):
    pass


class Host(FakeDriver):
    def __init__(self, world, name, on_start, **fake):
        base = world.settings
        default = base.default.model_copy(update={"host": name})
        super().__init__(base.model_copy(update={"default": default}))
        self.refit(**fake)
        self.world, self.name, self.identity, self.booted_at = world, name, new_uuid(), 0.0
        self.holder = new_uuid()  # which changes when the machine is booted
        self.on_start = on_start
        self.told = {}  # by UUID: the guest as it was last described for a start
        self.cpus = {}  # those that it was last started on
        self.made_at, self.started_at, self.shelved_at = {}, {}, {}
        self.last_down = -math.inf  # when a conductor last took it for dead
        self.powered, self.is_ready, self.hung_calls = True, False, 0
        self._received = set()  # the UUIDs of moves

    def refit(self, **fake):
        changed = self.settings.fake.model_copy(update=fake)
        self.settings = self.settings.model_copy(update={"fake": changed})

    async def update_provider_tree(self, provider_tree, nodename, allocations=None):
        """A coroutine, as any other method would be given a thread."""
        self.world.faults["reshape"] += allocations is not None
        super().update_provider_tree(provider_tree, nodename, allocations)

    async def spawn(self, guest):
        self.told[guest.uuid] = guest
        await self._begin_stage("spawn")
        self._run(guest.uuid)

    async def destroy(self, uuid):
        await self._take_time(0)
        self.world.note(f"{self.name} destroys {uuid}")
        await super().destroy(uuid)
        self.made_at.pop(uuid, None)

    async def run_task(self, guest, task):
        self.told[guest.uuid], began = guest, self.world.loop.time()
        await super().run_task(guest, task)
        if task is Task.SHELVE:
            self.shelved_at[guest.uuid] = began

    async def receive_guest(self, guest, route):
        self.told[guest.uuid] = guest
        await super().receive_guest(guest, route)
        self._received.add(route.uuid)

    async def clear_destination(self, guest, route):
        await super().clear_destination(guest, route)
        if route.in_place and route.uuid in self._received:
            self._stop(guest.uuid)

    async def restore_guest(self, guest, route):
        self.told[guest.uuid] = guest
        await super().restore_guest(guest, route)

    async def _begin_stage(self, stage):
        await self._take_time(self.world.chance.random())
        if self.world.strikes("driver_failure"):
            raise PlannedFailure(f"The {stage} failed.")

    async def _take_time(self, seconds):
        await asyncio.sleep(seconds + self.world.lag())
        if self.world.strikes("hung_driver"):
            self.hung_calls += 1
            try:
                await asyncio.Event().wait()
            finally:
                self.hung_calls -= 1

    def _run(self, uuid):
        self.world.note(f"{self.name} runs {uuid}")
        if uuid not in self.running:
            self.started_at[uuid] = self.world.loop.time()
        self.made_at.setdefault(uuid, self.world.loop.time())
        pinning = self.told[uuid].pinning
        self.cpus[uuid] = pinning.cpus if pinning else frozenset()
        super()._run(uuid)
        self.on_start(self, uuid)

    def _stop(self, uuid):
        self.world.note(f"{self.name} stops {uuid}")
        self.made_at.setdefault(uuid, self.world.loop.time())
        super()._stop(uuid)


class Clone(Host):
    """A copy of a machine, with its ``compute_id``. It is switched off once it is let in."""

    def __init__(self, original, on_admission):
        super().__init__(original.world, original.name, None)
        self.identity, self._on_admission = original.identity, on_admission

    async def list_guests(self):
        """This is the first that an agent asks of its driver after it has registered."""
        self._on_admission()
        await asyncio.Event().wait()
