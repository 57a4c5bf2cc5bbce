"""Two agents that have one compute_id, and two processes that simulate the same hosts."""

import asyncio

import pytest
from kilonova.compute.registration import locked_holder
from kilonova.objects.errors import HostTaken, InvalidRequest
from kilonova.rpc import Context
from kilonova.rpc.hosts import HostsAPI
from kilonova.rpc.levels import Levels
from kilonova.store import schema
from kilonova.store.process_leases import SIMULATION_LEASE
from kilonova.testing import eventually

from tests.functional.drivers import running
from tests.support.clouds import cloud_of, host, new_uuid
from tests.support.moving import QUICK_LEASES, force_down

IDENTITY, FIRST, SECOND = new_uuid(), new_uuid(), new_uuid()
QUICK = {"report_interval": 0.05, "service_down_time": 0.6}


def agent(cloud, holder, **default):
    return running(cloud, "a", IDENTITY, holder=holder, default=QUICK | default)


def test_state_folder_has_one_agent_whose_holder_outlasts_a_restart(tmp_path):
    with locked_holder(tmp_path) as first, pytest.raises(HostTaken, match="Another agent is run"):
        locked_holder(tmp_path).__enter__()
    with locked_holder(tmp_path) as again, locked_holder(tmp_path / "copy") as copy:
        assert again == first != copy


async def test_second_agent_is_refused_and_the_first_restarts_at_once(start, caplog):
    cloud = await start()
    async with agent(cloud, FIRST):
        with pytest.raises(HostTaken, match=r'holds the host "a".*remove the file compute_id'):
            await agent(cloud, SECOND, service_down_time=0.2).__aenter__()
    assert "asks for the host 'a', which is held" in caplog.text
    async with agent(cloud, FIRST) as restarted:
        [server] = await cloud.build()
        assert restarted.driver.guests == {server.uuid}


@pytest.mark.parametrize("successor", [SECOND, None], ids=["rebooted", "names no holder"])
async def test_successor_waits_until_the_holder_is_silent(start, caplog, successor):
    cloud = await start(default=QUICK)
    async with agent(cloud, FIRST):
        pass
    async with agent(cloud, successor, service_down_time=60):
        assert "for that agent to fall silent" in caplog.text
        assert (await cloud.build())[0].status == "ACTIVE"


async def test_displaced_agent_frees_no_claim_and_stops(start):
    cloud = await start(**QUICK_LEASES)
    async with agent(cloud, FIRST, service_down_time=600):  # so that it is slow to find out
        [server] = await cloud.build()
        await force_down(cloud, "a")
        async with agent(cloud, SECOND):
            await force_down(cloud, "a", False)
        await cloud.conductor.delete_server(cloud.context, server.uuid)
        [waiting] = await cloud.start_build()

        async def were_repeated():
            rows = await cloud.rows(schema.operations.select())
            return [row.epoch > row.step_epoch for row in rows] == [True, True]

        await eventually(were_repeated)
        assert await cloud.used() == {"a": 2}

    with pytest.raises(HostTaken):
        async with agent(cloud, SECOND):
            assert (await cloud.settle([waiting]))[0].status == "ACTIVE"
            await force_down(cloud, "a")
            async with agent(cloud, FIRST, service_down_time=600):
                await asyncio.sleep(60)


def sharing_a_database(tmp_path, folder, **more):
    (tmp_path / folder).mkdir(exist_ok=True)
    database = {"connection": f"sqlite:///{tmp_path / 'first' / 'kilonova.db'}"}
    return cloud_of(tmp_path / folder, host("a"), database=database, **more)


async def test_one_process_at_a_time_runs_the_simulated_hosts(tmp_path):
    async with sharing_a_database(tmp_path, "first") as first:
        with pytest.raises(HostTaken, match=r"Another kilonova up, .* leave compute out"):
            await sharing_a_database(tmp_path, "second").__aenter__()
        async with sharing_a_database(tmp_path, "second", only=["scheduler"]):
            assert (await first.build())[0].status == "ACTIVE"
    async with sharing_a_database(tmp_path, "second") as second:
        assert len(second.drivers["a"].guests) == 1


async def test_process_stops_when_its_simulated_hosts_are_taken(tmp_path):
    with pytest.raises(HostTaken, match="in elsewhere"):
        async with sharing_a_database(tmp_path, "first", default=QUICK) as cloud:
            while True:
                await SIMULATION_LEASE.take(cloud.store, "elsewhere", 3, seconds=0)
                await asyncio.sleep(0.05)


async def test_holder_must_be_a_uuid(start):
    cloud = await start()
    conductor = HostsAPI(cloud.transport, cloud.settings, Levels(cloud.settings))
    with pytest.raises(InvalidRequest, match="holder"):
        await conductor.register_host(Context(holder="x" * 40), IDENTITY, "a", {}, 0.0)
