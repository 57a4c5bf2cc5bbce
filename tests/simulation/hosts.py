"""Machines whose guests outlive their agents, and whose drivers are slow and fail."""

import asyncio
import math

from kilonova.compute.drivers.fake.driver import FakeDriver

from tests.support.clouds import new_uuid


class Host(FakeDriver):
    def __init__(self, world, name, on_start, **fake):
        base = world.settings
        default = base.default.model_copy(update={"host": name})
        super().__init__(base.model_copy(update={"default": default}))
        self.refit(**fake)
        self.world, self.name, self.identity, self.booted_at = world, name, new_uuid(), 0.0
        self.on_start = on_start
        self.started_at = {}
        self.last_down = -math.inf  # when a conductor last took it for dead
        self.powered = True

    def refit(self, **fake):
        changed = self.settings.fake.model_copy(update=fake)
        self.settings = self.settings.model_copy(update={"fake": changed})

    async def update_provider_tree(self, provider_tree, nodename, allocations=None):
        """A coroutine, as any other method would be given a thread."""
        self.world.faults["reshape"] += allocations is not None
        super().update_provider_tree(provider_tree, nodename, allocations)

    async def spawn(self, guest):
        await self._enter("spawn")
        self._run(guest.uuid)

    async def destroy(self, uuid):
        await asyncio.sleep(self.world.lag())
        self.world.note(f"{self.name} destroys {uuid}")
        await super().destroy(uuid)

    async def _enter(self, stage):
        await asyncio.sleep(self.world.chance.random() + self.world.lag())
        if self.world.strikes("driver_failure"):
            raise RuntimeError(f"The {stage} failed.")

    def _run(self, uuid):
        self.world.note(f"{self.name} runs {uuid}")
        if uuid not in self.running:
            self.started_at[uuid] = self.world.loop.time()
        super()._run(uuid)
        self.on_start(uuid)
