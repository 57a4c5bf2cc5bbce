"""Servers placed through separate processes, over RabbitMQ."""

import asyncio
import subprocess
import sys

import pytest
from kilonova.objects.errors import NoValidHost
from kilonova.testing import all_ready, eventually

from tests.integration.deployments import Deployment
from tests.support.clouds import flavor, host
from tests.support.source import ROOT


async def test_servers_are_built_retried_refused_and_deleted(services, transport_url, database_url):
    deployment = Deployment(services, transport_url, database_url)
    deployment.sync()
    processes = all_ready(
        deployment.agent("faulty", wait=False, vcpus=64, fail_builds=True),
        deployment.agent("sound", wait=False, vcpus=2),
        deployment.start("conductor", wait=False),
        deployment.start("scheduler", wait=False),
    )
    async with deployment.tenant() as cloud:
        servers = await cloud.build(flavor(2), count=2)
        assert [(server.status, server.host) for server in servers] == [("ACTIVE", "sound")] * 2
        [refused] = await cloud.build(flavor(memory_mb=200_000))
        assert "2 because the host has less than 200000 MEMORY_MB" in refused.fault
        assert await cloud.used() == {"sound": 4}
        await cloud.delete(servers[0].uuid)
        assert await cloud.used() == {"sound": 2}
    assert [process.stop() for process in processes] == [0] * 4
    assert not any("Traceback" in process.output() for process in processes)


@pytest.mark.parametrize("multiplier", [1, -1], ids=["spreading", "packing"])
async def test_two_schedulers_racing_for_the_last_slots_fill_the_fleet_exactly(
    services, transport_url, database_url, multiplier
):
    weights = {f"{name}_weight_multiplier": multiplier for name in ("ram", "cpu", "disk")}
    deployment = Deployment(
        services,
        transport_url,
        database_url,
        DEFAULT={"service_down_time": 3600},
        filter_scheduler=weights,
    )
    deployment.up([host(f"h{n}", vcpus=4) for n in range(50)], only="scheduler")
    deployment.start("scheduler")
    async with deployment.tenant() as cloud:
        # Exactly as many requests as slots: any refusal would be false.
        await asyncio.gather(*(cloud.place() for _ in range(180)))
        last = await asyncio.gather(*(cloud.place() for _ in range(60)), return_exceptions=True)
        assert sum(isinstance(outcome, str) for outcome in last) == 20
        assert sum(isinstance(outcome, NoValidHost) for outcome in last) == 40
        assert await cloud.used() == {f"h{n}": 4 for n in range(50)}


async def test_build_of_a_killed_conductor_is_finished_by_another(
    services, transport_url, postgresql
):
    deployment = Deployment(
        services, transport_url, postgresql.create_database(), conductor={"lease_time": 1}
    )
    deployment.sync()
    conductor, _ = all_ready(
        deployment.start("conductor", wait=False), deployment.agent("a", wait=False)
    )
    async with deployment.tenant() as cloud:
        uuids = await cloud.start_build(count=2)
        conductor.kill()
        all_ready(
            deployment.start("scheduler", wait=False), deployment.start("conductor", wait=False)
        )
        assert [server.status for server in await cloud.settle(uuids)] == ["ACTIVE"] * 2
        assert await cloud.used() == {"a": 2}


@pytest.mark.parametrize("server", ["postgresql", "mariadb"])
async def test_scheduler_waits_for_its_database_and_outlives_a_restart(
    services, transport_url, request, server
):
    server = request.getfixturevalue(server)
    deployment = Deployment(services, transport_url, server.create_database())
    deployment.up([host("a")], only="scheduler").stop()
    server.stop()
    scheduler = deployment.start("scheduler", wait=False)
    scheduler.wait_for("Cannot use the database")
    server.start()
    all_ready(scheduler)
    assert scheduler.output().count("Cannot use the database") == 1
    async with deployment.tenant() as cloud:
        await cloud.place()
        server.restart()
        await cloud.place()
        assert await cloud.used() == {"a": 2}
    assert "Traceback" not in scheduler.output()


async def test_sigterm_finishes_the_build_in_hand(services, transport_url, postgresql):
    deployment = Deployment(services, transport_url, postgresql.create_database())
    deployment.up([], only="conductor,scheduler")
    agent = deployment.agent("a", build_seconds=2)
    async with deployment.tenant() as cloud:
        uuids = await cloud.start_build()

        async def has_a_host():
            return (await cloud.conductor.get_servers(cloud.context, uuids))[0].host

        await eventually(has_a_host)
        await cloud.build(flavor(memory_mb=10**6))  # a round trip, by which the cast has arrived
        assert agent.stop() == 0
        assert (await cloud.conductor.get_servers(cloud.context, uuids))[0].status == "ACTIVE"


@pytest.mark.parametrize("example", ["async_client.py", "oslo_client.py"])
def test_example_client_places_a_server(services, transport_url, example):
    services.start(
        "up",
        "--hosts",
        3,
        "--transport-url",
        transport_url,
        "--only",
        "scheduler",
        "--state-dir",
        services.folder / "state",
    )
    command = [sys.executable, "-P", ROOT / "examples" / example, transport_url]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    assert "host0000" in done.stdout
