"""A host that comes back with the old copy of a server that was evacuated from it."""

import asyncio

import pytest
from kilonova.objects.messages.servers import Stage
from kilonova.rpc.compute import ComputeAPI
from kilonova.testing import eventually

from tests.functional.drivers import Scripted, running
from tests.support.clouds import new_uuid
from tests.support.moving import begin, built_on, force_down, hold, move, reach, rest


@pytest.fixture
async def away(start):
    """A cloud, a server on its host "a" whose agent has stopped, and that agent's identity."""
    cloud, identity = await start(), new_uuid()
    async with running(cloud, "a", identity):
        server = await built_on(cloud, "a")
    async with running(cloud, "b") as other:
        cloud.drivers["b"] = other.driver
        yield cloud, server, identity


def lose(monkeypatch, stage):
    send = ComputeAPI.move_server

    async def send_the_others(*args, **more):
        if more["stage"] is not stage:
            await send(*args, **more)

    monkeypatch.setattr(ComputeAPI, "move_server", send_the_others)


async def test_old_copy_is_removed_although_a_move_back_is_open(away, monkeypatch):
    cloud, server, identity = away
    server, _ = await move(cloud, "evacuate", server)
    await force_down(cloud, "a", False)
    lose(monkeypatch, Stage.PREPARE)
    await begin(cloud, "migrate", server, "a")
    await reach(cloud, "prepare")
    async with running(cloud, "a", identity, attributes={"guests": {server.uuid}}) as agent:
        assert (agent.driver.guests, cloud.drivers["b"].running) == (set(), {server.uuid})


async def test_old_copy_is_kept_only_until_the_evacuated_guest_runs(away, monkeypatch):
    cloud, server, identity = away
    gate, attributes = hold(cloud, "receive"), {"guests": {server.uuid}}
    lose(monkeypatch, Stage.RELEASE)
    await begin(cloud, "evacuate", server)
    await reach(cloud, "receive")
    await force_down(cloud, "a", False)
    async with running(cloud, "a", identity, attributes=attributes) as agent:
        gate.set()
        assert agent.driver.guests == {server.uuid}
    await reach(cloud, "release")
    async with running(cloud, "a", identity, attributes=attributes) as agent:
        assert (agent.driver.guests, cloud.drivers["b"].running) == (set(), {server.uuid})


async def test_work_that_waited_is_taken_only_after_the_old_copy_is_gone(away):
    cloud, server, identity = away
    server, _ = await move(cloud, "evacuate", server)
    await force_down(cloud, "a", False)
    [waiting] = await cloud.start_build(force_hosts=["a"])
    await reach(cloud, "spawn")

    class SlowToDestroy(Scripted):
        async def destroy(self, uuid):
            await asyncio.sleep(0.5)
            await super().destroy(uuid)

        async def spawn(self, guest):
            self.found = set(self.guests)
            await super().spawn(guest)

    async with running(cloud, "a", identity, SlowToDestroy, {"guests": {server.uuid}}) as agent:
        await eventually(lambda: waiting in agent.driver.guests)
        assert agent.driver.found == set()
        assert (await rest(cloud, server)).host == "b"
