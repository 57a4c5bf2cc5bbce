"""Moves that meet a failure, a delete, a dead host, or a message that is lost or comes again."""

import asyncio

import pytest
from kilonova.objects.messages.servers import Stage, Status
from kilonova.rpc.compute import ComputeAPI
from kilonova.store import schema
from kilonova.testing import eventually

from tests.support import moving
from tests.support.clouds import cloud_of, host
from tests.support.moving import (
    QUICK_LEASES,
    begin,
    built_on,
    hold,
    kept_on,
    move,
    reach,
    rest,
    running_on,
)


async def expire(cloud):
    late = schema.operations.update().values(lease_until=0, deadline=0)
    await cloud.store.database.write(lambda connection: connection.execute(late))


@pytest.mark.parametrize(
    ("kind", "step"),
    [
        *(("resize", step) for step in ("schedule", "prepare", "send", "receive", "wait")),
        *(("live_migrate", step) for step in ("send", "release")),
        ("evacuate", "receive"),
        ("revert", "clear"),
        ("revert", "restore"),
    ],
)
async def test_delete_at_any_step_frees_both_claims_and_both_hosts(start, kind, step):
    cloud = await start(host("a"), host("b"))
    server = await built_on(cloud, "a")
    gate = hold(cloud, step) if step in list(Stage) else asyncio.Event()
    uuid = await begin(cloud, "resize" if kind == "revert" else kind, server)
    if kind == "revert":
        await rest(cloud, server)
        await cloud.conductor.revert_resize(cloud.context, server.uuid)
    if step != "schedule":
        await reach(cloud, step)
    await cloud.conductor.delete_server(cloud.context, server.uuid)
    gate.set()
    assert (await rest(cloud, server)).status == "DELETED"
    assert (await cloud.used(), await moving.load(cloud, "io_ops")) == ({}, {})
    assert kept_on(cloud, server) == (["a"] if kind == "evacuate" else [])
    assert (await cloud.conductor.get_migrations(cloud.context, [uuid]))[0].status == "cancelled"


@pytest.mark.parametrize("kind", ["migrate", "live_migrate"])
@pytest.mark.parametrize(
    ("stages", "status", "where"),
    [(["send"], "ACTIVE", "a"), (["send", "restore"], "ERROR", "a"), (["release"], "ACTIVE", "b")],
)
async def test_failure_on_the_source_leaves_one_host_charged(start, kind, stages, status, where):
    cloud = await start(host("a"), host("b"), **QUICK_LEASES)
    cloud.drivers["a"].failures.update(map(Stage, stages))
    server, _ = await move(cloud, kind, await built_on(cloud, "a"))
    assert (server.status, server.host, await cloud.used()) == (status, where, {where: 1})
    assert kept_on(cloud, server) == [where]
    assert running_on(cloud, server) == ([where] if status == "ACTIVE" else [])


@pytest.mark.parametrize("step", ["prepare", "send", "receive"])
async def test_cold_move_whose_destination_dies_is_undone(start, step):
    cloud = await start(host("a"), host("b"), **QUICK_LEASES)
    server, gate = await built_on(cloud, "a"), hold(cloud, step)
    await begin(cloud, "migrate", server)
    await reach(cloud, step)
    assert await moving.load(cloud, "io_ops") == {"a": 1, "b": 1}
    await moving.force_down(cloud, "b")
    if step == "send":
        gate.set()
    server = await rest(cloud, server)
    gate.set()
    assert (server.status, server.host, await cloud.used()) == ("ACTIVE", "a", {"a": 1})
    assert "a" in running_on(cloud, server)


async def test_resize_that_nobody_decides_is_confirmed_at_its_deadline(start):
    cloud = await start(host("a"), host("b"), **QUICK_LEASES)
    server = await built_on(cloud, "a")
    await begin(cloud, "resize", server)
    await rest(cloud, server)
    await expire(cloud)
    await eventually(lambda: kept_on(cloud, server) == ["b"])
    assert ((await rest(cloud, server)).status, await cloud.used()) == ("ACTIVE", {"b": 1})


async def test_every_stage_survives_being_lost_and_coming_again_late(start, monkeypatch):
    cloud = await start(host("a"), host("b"), **QUICK_LEASES)
    send, seen = ComputeAPI.move_server, {}

    async def lose_the_first(*args, **more):
        if seen.setdefault(more["stage"], (args, more))[1] is not more:
            await send(*args, **more)

    monkeypatch.setattr(ComputeAPI, "move_server", lose_the_first)
    server = await built_on(cloud, "a")
    await begin(cloud, "migrate", server)
    await rest(cloud, server)
    await moving.decide(cloud, server, keep=False)
    for args, more in reversed(seen.values()):
        await send(*args, **more)
    for name in "ab":  # an agent takes its messages in order, so the late ones have been seen
        await built_on(cloud, name)
    assert len(seen) == 5
    assert running_on(cloud, server) == kept_on(cloud, server) == ["a"]


async def test_move_that_a_stopped_cloud_left_is_finished_after_a_restart(tmp_path):
    hosts = host("a"), host("b")
    async with cloud_of(tmp_path, *hosts, **QUICK_LEASES) as cloud:
        server = await built_on(cloud, "a")
    async with cloud_of(tmp_path, *hosts, only=["conductor", "scheduler"], **QUICK_LEASES) as cloud:
        await begin(cloud, "live_migrate", server)
        await reach(cloud, "prepare")
    async with cloud_of(tmp_path, *hosts, **QUICK_LEASES) as cloud:
        assert ((await rest(cloud, server)).host, await cloud.used()) == ("b", {"b": 1})


async def test_host_that_comes_back_removes_evacuated_guests_but_keeps_a_copy_to_revert_to(start):
    cloud = await start(host("a"), host("b"), default={"update_resources_interval": 0.1})
    resized, evacuated = await built_on(cloud, "a"), await built_on(cloud, "a")
    await begin(cloud, "resize", resized)
    await rest(cloud, resized)
    await move(cloud, "evacuate", evacuated)
    await moving.force_down(cloud, "a", False)
    await eventually(lambda: kept_on(cloud, evacuated) == ["b"])
    assert kept_on(cloud, resized) == ["a", "b"]


async def test_failed_builds_count_against_a_host_until_one_succeeds(start):
    cloud = await start(host("a"))
    spawn, cloud.drivers["a"].spawn = cloud.drivers["a"].spawn, None
    await cloud.build()
    assert await moving.load(cloud, "failed_builds") == {"a": 1}
    cloud.drivers["a"].spawn = spawn
    await cloud.build()
    assert await moving.load(cloud, "failed_builds") == await moving.load(cloud, "io_ops") == {}


async def test_io_ops_returns_to_zero_when_an_old_conductor_ends_the_build(start):
    cloud = await start(host("a"), only=["conductor", "scheduler"], **QUICK_LEASES)
    await cloud.start_build()
    await reach(cloud, "spawn")
    assert await moving.load(cloud, "io_ops") == {"a": 1}

    async def end_as_version_1_does(connection):
        await connection.execute(schema.operations.delete())
        await connection.execute(schema.servers.update().values(status=Status.ACTIVE))

    async def is_idle():
        return await moving.load(cloud, "io_ops") == {}

    await cloud.store.database.write(end_as_version_1_does)
    await eventually(is_idle)


@pytest.mark.parametrize("kind", ["revert", "evacuate"])
async def test_copy_that_its_host_fails_to_clear_is_not_joined_by_another(start, kind):
    cloud = await start(host("a"), host("b"), host("c"), **QUICK_LEASES)
    server, failures = await built_on(cloud, "a"), cloud.drivers["b"].failures
    failures[Stage.CLEAR] = 1000
    if kind == "revert":
        await begin(cloud, "migrate", server, "b")
        await rest(cloud, server)
        await cloud.conductor.revert_resize(cloud.context, server.uuid)
    else:
        failures[Stage.RECEIVE] = 1
        await begin(cloud, "evacuate", server, "b")
    await eventually(lambda: failures[Stage.CLEAR] < 999)
    await expire(cloud)
    server = await rest(cloud, server)
    assert (server.status, server.host, await cloud.used()) == ("ERROR", "a", {"a": 1})
    assert "may still run" in server.fault
    assert running_on(cloud, server) == (["b"] if kind == "revert" else ["a"])
