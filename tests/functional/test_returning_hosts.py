"""A host that comes back with the old copy of a server that was evacuated from it."""

import asyncio
from dataclasses import replace

import pytest
from kilonova.objects.messages.servers import Stage
from kilonova.testing import eventually

from tests.functional.drivers import Scripted, running
from tests.support.clouds import new_uuid
from tests.support.moving import begin, built_on, force_down, hold, lose, move, reach, rest


@pytest.fixture
async def away(start):
    """A cloud, a server on its host "a" whose agent has stopped, and that agent's identity."""
    cloud, identity = await start(), new_uuid()
    async with running(cloud, "a", identity):
        server = await built_on(cloud, "a")
    async with running(cloud, "b") as other:
        cloud.drivers["b"] = other.driver
        yield cloud, server, identity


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


@pytest.mark.parametrize("step", ["prepare", "receive"])
async def test_old_copy_is_stopped_while_its_evacuation_is_undecided(away, step):
    cloud, server, identity = away
    gate = hold(cloud, step)
    await begin(cloud, "evacuate", server)
    await reach(cloud, step)
    await force_down(cloud, "a", False)
    async with running(cloud, "a", identity, attributes={"guests": {server.uuid}}) as agent:
        kept, left_running = set(agent.driver.guests), agent.driver.running
        gate.set()
        assert (kept, left_running) == ({server.uuid}, set())
        assert ((await rest(cloud, server)).host, agent.driver.guests) == ("b", set())


async def test_failed_evacuation_starts_the_old_copy_again(away):
    cloud, server, identity = away
    gate = hold(cloud, "receive")
    cloud.drivers["b"].failures[Stage.RECEIVE] = 1
    await begin(cloud, "evacuate", server)
    await reach(cloud, "receive")
    async with running(cloud, "a", identity, attributes={"guests": {server.uuid}}) as agent:
        was_running = agent.driver.running
        gate.set()
        assert await rest(cloud, server) == server
        assert (was_running, agent.driver.running) == (set(), {server.uuid})


async def test_driver_that_cannot_stop_its_old_copy_destroys_it(away):
    cloud, server, identity = away
    gate = hold(cloud, "receive")
    await begin(cloud, "evacuate", server)
    await reach(cloud, "receive")
    older = replace(cloud.drivers["b"].hypervisor, tasks=frozenset())
    attributes = {"guests": {server.uuid}, "hypervisor": older}
    async with running(cloud, "a", identity, attributes=attributes) as agent:
        gate.set()
        assert agent.driver.guests == set()


@pytest.mark.parametrize("is_back_first", [True, False], ids=["back before", "back during"])
async def test_unshelve_does_not_adopt_an_old_copy(away, is_back_first):
    cloud, server, identity = away
    server, _ = await move(cloud, "evacuate", server)
    await force_down(cloud, "a", False)
    await cloud.conductor.run_task(cloud.context, server.uuid, "shelve")
    await rest(cloud, server)

    class Counting(Scripted):
        spawns = 0

        async def spawn(self, guest):
            self.spawns += 1
            await super().spawn(guest)

    async def unshelve():
        await cloud.conductor.unshelve_server(cloud.context, server.uuid, host="a")

    if not is_back_first:
        await unshelve()
        await reach(cloud, "drop_copy")
    async with running(cloud, "a", identity, Counting, {"guests": {server.uuid}}) as agent:
        if is_back_first:
            agent.driver.guests.add(server.uuid)  # as on a host that was cut off, not restarted
            await unshelve()
        assert (await rest(cloud, server)).host == "a"
        assert (agent.driver.spawns, agent.driver.running) == (1, {server.uuid})
