"""A driver whose calls do not return."""

import asyncio
import threading

from kilonova.compute import guests
from kilonova.testing import eventually

from tests.functional.drivers import Scripted, running
from tests.support.clouds import flavor

HASTY = {"lease_time": 0.1, "build_timeout": 0.5}


class Blocking(Scripted):
    """Its spawn blocks for a guest with two CPUs."""

    def __init__(self, settings):
        super().__init__(settings)
        self.entered, self.release = [], threading.Event()

    def spawn(self, guest):
        if guest.spec.flavor.vcpus == 2:
            self.entered.append(guest.uuid)
            self.release.wait(60)
        self.guests.add(guest.uuid)


async def test_blocked_calls_hold_up_no_other_server(start):
    cloud = await start()
    async with running(cloud, "a", kind=Blocking) as agent:
        try:
            await cloud.start_build(flavor(2), count=33)  # asyncio's executor has 32 at most
            await eventually(lambda: len(agent.driver.entered) == 33)
            [server] = await cloud.build()
            assert (server.status, agent.driver.guests) == ("ACTIVE", {server.uuid})
        finally:
            agent.driver.release.set()


async def test_stuck_build_is_not_tried_elsewhere_and_its_late_guest_is_removed(start, caplog):
    caplog.set_level("INFO", "kilonova.compute")
    cloud = await start(conductor=HASTY)
    async with running(cloud, "a", kind=Blocking, conductor=HASTY) as agent:
        try:
            [uuid] = await cloud.start_build(flavor(2))
            await eventually(lambda: agent.driver.entered)
            async with running(cloud, "b") as other:
                await eventually(lambda: f"handle the server {uuid} within 0.5 s" in caplog.text)
                [server] = await cloud.settle([uuid])
                assert "timed out while it waited for its host" in server.fault
                assert (agent.driver.entered, other.driver.guests) == ([uuid], set())
        finally:
            agent.driver.release.set()
        await eventually(lambda: f"Destroying the guest {uuid}" in caplog.text)
        await eventually(lambda: not agent.driver.guests)


async def test_hung_coroutine_is_cancelled_so_that_its_step_can_be_done_again(start):
    class HangsOnce(Scripted):
        hung = False

        async def destroy(self, uuid):
            if not self.hung:
                self.hung = True
                await asyncio.Event().wait()
            await super().destroy(uuid)

    cloud = await start(conductor={"lease_time": 0.1})
    async with running(cloud, "a", kind=HangsOnce, conductor=HASTY) as agent:
        [server] = await cloud.build()
        assert (await cloud.delete(server.uuid)).status == "DELETED"
        assert not agent.driver.guests


async def test_stuck_threads_are_bounded(start, monkeypatch, caplog):
    monkeypatch.setattr(guests, "MAX_STUCK_SERVERS", 1)
    cloud = await start(conductor=HASTY)
    async with running(cloud, "a", kind=Blocking, conductor=HASTY) as agent:
        try:
            await cloud.start_build(flavor(2))
            await eventually(lambda: "within 0.5 s" in caplog.text)
            await cloud.build(flavor(2))
            assert len(agent.driver.entered) == 1
            assert "stuck in 1 calls" in caplog.text
        finally:
            agent.driver.release.set()
