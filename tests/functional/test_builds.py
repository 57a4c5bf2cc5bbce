"""A server's life, from the request to the delete."""

import asyncio

import pytest
from kilonova.conductor.service import serve_conductor
from kilonova.objects.errors import InvalidRequest, NotFound
from kilonova.rpc.levels import Levels
from kilonova.scheduler.service import serve_scheduler
from kilonova.testing import eventually

from tests.support.clouds import cloud_of, flavor, group, host, new_uuid

FAULTY = {"faults": {"fail_builds": True}}
QUICK_LEASES = {"conductor": {"lease_time": 0.3}}


async def test_server_is_built_on_its_host_and_a_delete_frees_the_claim(start):
    cloud = await start(host("a"))
    [server] = await cloud.build(flavor(2))
    assert (server.status, server.host) == ("ACTIVE", "a")
    assert await cloud.used() == {"a": 2}
    assert list(cloud.drivers["a"].guests) == [server.uuid]

    assert (await cloud.delete(server.uuid)).status == "DELETED"
    assert await cloud.used() == {}
    assert not cloud.drivers["a"].guests


async def test_failed_build_moves_to_an_alternate_with_its_claim(start):
    cloud = await start(host("best", 64, **FAULTY), host("next", 32, **FAULTY), host("sound"))
    [server] = await cloud.build()
    assert (server.status, server.host) == ("ACTIVE", "sound")
    assert await cloud.used() == {"sound": 1}


@pytest.mark.parametrize("count", [1, 4])
async def test_build_that_fails_everywhere_ends_in_error_with_nothing_claimed(start, count):
    cloud = await start(*(host(f"h{n}", **FAULTY) for n in range(count)))
    [server] = await cloud.build()
    assert (server.status, server.host) == ("ERROR", None)
    assert server.fault.count("set to fail every build") == min(count, 3)
    assert await cloud.used() == {}
    assert (await cloud.delete(server.uuid)).status == "DELETED"


async def test_refused_batch_leaves_every_server_in_error_with_the_reason(start):
    cloud = await start(host("a", vcpus=2))
    servers = await cloud.build(count=3)
    assert {(s.status, "room for only 2 of the 3" in s.fault) for s in servers} == {("ERROR", True)}
    assert await cloud.used() == {}


async def test_alternate_that_has_filled_up_sends_the_build_back_to_the_scheduler(start):
    slow = {"faults": {"fail_builds": True, "build_seconds": 0.5}}
    cloud = await start(host("best", 64, **slow), host("x", 4), host("y", 4), host("last", 1))
    uuids = await cloud.start_build()
    await eventually(cloud.used)
    for name in "xy":
        await cloud.place(flavor(4), force_hosts=[name])
    assert [(s.status, s.host) for s in await cloud.settle(uuids)] == [("ACTIVE", "last")]


async def test_alternate_is_checked_against_the_group_when_it_is_used(start):
    cloud = await start(host("p", 64, **FAULTY), host("q", 64, **FAULTY), host("x"), host("y"))
    servers = await cloud.build(count=2, group=group("anti-affinity"))
    assert sorted(server.host for server in servers) == ["x", "y"]


async def test_delete_during_a_build_leaves_no_claim_and_no_guest(start):
    cloud = await start(host("a", faults={"build_seconds": 0.2}))
    [uuid] = await cloud.start_build()
    await eventually(cloud.used)
    assert (await cloud.delete(uuid)).status == "DELETED"
    assert await cloud.used() == {}
    assert not cloud.drivers["a"].guests


async def test_delete_before_scheduling_claims_nothing_and_spares_the_siblings(start):
    cloud = await start(host("a"), only=["conductor", "compute"])
    doomed, spared = await cloud.start_build(count=2)
    await cloud.delete(doomed)
    async with serve_scheduler(cloud.settings, cloud.transport, cloud.store):
        assert [s.status for s in await cloud.settle([doomed, spared])] == ["DELETED", "ACTIVE"]
    assert await cloud.used() == {"a": 1}


async def test_build_that_a_stopped_cloud_left_is_finished_after_a_restart(tmp_path):
    async with cloud_of(
        tmp_path, host("a"), only=["conductor", "scheduler"], **QUICK_LEASES
    ) as cloud:
        uuids = await cloud.start_build(count=2)
        await eventually(cloud.used)
    async with cloud_of(tmp_path, host("a"), **QUICK_LEASES) as cloud:
        assert [server.status for server in await cloud.settle(uuids)] == ["ACTIVE"] * 2
        assert await cloud.used() == {"a": 2}


async def test_build_slower_than_its_lease_is_not_restarted_elsewhere(start):
    cloud = await start(host("slow", 64, faults={"build_seconds": 1}), host("b"), **QUICK_LEASES)
    [server] = await cloud.build()
    assert (server.status, server.host) == ("ACTIVE", "slow")


async def test_build_that_no_agent_answers_times_out_with_nothing_claimed(start):
    patience = {"lease_time": 0.2, "build_timeout": 0.5}
    cloud = await start(host("a"), only=["conductor", "scheduler"], conductor=patience)
    [server] = await cloud.build()
    assert (server.status, "timed out" in server.fault) == ("ERROR", True)
    assert await cloud.used() == {}


async def test_server_on_a_dead_host_can_be_deleted(start):
    instance = {"uuid": new_uuid(), "resources": {"VCPU": 2}}
    cloud = await start(host("a", down=True, instances=[instance]), **QUICK_LEASES)
    assert await cloud.used() == {"a": 2}
    assert (await cloud.delete(instance["uuid"])).status == "DELETED"
    assert await cloud.used() == {}


async def test_two_conductors_fill_the_fleet_exactly(start):
    cloud = await start(*(host(f"h{n}", vcpus=4) for n in range(5)))
    async with serve_conductor(
        cloud.settings, cloud.transport, cloud.store, Levels(cloud.settings)
    ):
        built = await asyncio.gather(*(cloud.build() for _ in range(22)))
    assert sorted(server.status for [server] in built) == ["ACTIVE"] * 20 + ["ERROR"] * 2
    assert await cloud.used() == {f"h{n}": 4 for n in range(5)}


@pytest.mark.parametrize("level", ["kilo", "4.3", "pike"])
async def test_conductor_pinned_to_an_old_scheduler_api_still_claims_and_retries(start, level):
    hosts = host("best", 64, **FAULTY), host("a", vcpus=1), host("b", vcpus=1)
    cloud = await start(*hosts, upgrade_levels={"scheduler": level})
    servers = await cloud.build(count=2)
    assert sorted((s.status, s.host) for s in servers) == [("ACTIVE", "a"), ("ACTIVE", "b")]
    assert await cloud.used() == {"a": 1, "b": 1}


@pytest.mark.parametrize("name", ["", "nul\0", "x" * 256])
async def test_bad_name_is_refused_and_nothing_is_stored(start, name):
    cloud = await start(host("a"))
    with pytest.raises(InvalidRequest, match="is not a name"):
        await cloud.conductor.build_servers(cloud.context, ["fine", name], flavor())
    assert await cloud.used() == {}


async def test_unknown_server_cannot_be_deleted(start):
    cloud = await start()
    with pytest.raises(NotFound):
        await cloud.delete(new_uuid())
