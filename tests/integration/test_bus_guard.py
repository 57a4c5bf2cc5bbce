"""A service refuses a bus on which other services have another database."""

import asyncio
import contextlib
import shutil
import signal
import sqlite3

import oslo_messaging
import pytest
from kilonova.fleet import FleetError, read_fleet
from kilonova.providers.host import Cell
from kilonova.rpc import SchedulerAPI, open_transport, rpc_method
from kilonova.rpc.diagnostics import DiagnosticsAPI
from kilonova.rpc.levels import Levels
from kilonova.rpc.transport.rabbit.transport import RabbitTransport
from kilonova.runtime import bus_guard
from kilonova.runtime.bus_guard import MEMBERS, ForeignBus
from kilonova.runtime.cloud import run_cloud
from kilonova.runtime.monitoring.monitor import Monitor
from kilonova.runtime.services import compute_service, conductor_service, scheduler_service
from kilonova.settings import Settings
from kilonova.store import open_store, schema
from kilonova.store.inventory.mirror import WriteMirrored
from kilonova.testing.deployment import write_fleet

from tests.support.clouds import host, new_uuid

from .deployments import Deployment
from .rpc.buses import oslo_transport

QUORUM = {"rabbit_quorum_queue": True, "rabbit_transient_quorum_queue": True}


@pytest.fixture
def cloud(transport_url, tmp_path, monkeypatch):
    """Return the settings of the cloud of some name. All share a bus, and none a database."""
    monkeypatch.setattr(bus_guard, "_PAUSE", 0.05)

    async def cloud(name, **rabbit):
        own = {"state_path": tmp_path / name, "compute_driver": "fake.FakeDriver"}
        settings = Settings(
            default={"transport_url": transport_url, **own}, oslo_messaging_rabbit=rabbit
        )
        async with open_store(settings, migrate=True):
            return settings

    return cloud


def running(service, settings):
    return service(settings, Levels(settings), Monitor(settings.monitoring))


async def refusal(service):
    with pytest.raises(ForeignBus) as refused:
        async with service:
            pass
    return str(refused.value)


async def mirror_a_cell(settings):
    async with open_store(settings) as store:
        cell = Cell(new_uuid(), "cell1", False, False)
        await store.write(WriteMirrored("cells", {cell.uuid: cell}))


@contextlib.asynccontextmanager
async def nova_service(transport_url, topic, **rabbit):
    """Listen as Nova's services do: with oslo.messaging, on a topic and a host's name."""
    async with oslo_transport(transport_url, **rabbit) as transport:
        target = oslo_messaging.Target(topic=topic, server="controller")
        server = oslo_messaging.get_rpc_server(transport, target, [])
        await asyncio.to_thread(server.start)
        try:
            yield
        finally:
            await asyncio.to_thread(server.stop)
            await asyncio.to_thread(server.wait)


@pytest.mark.slow
@pytest.mark.parametrize("rabbit", [{}, QUORUM], ids=["classic", "quorum"])
async def test_nothing_starts_beside_a_nova_scheduler(cloud, transport_url, rabbit):
    twin = await cloud("twin", **rabbit)
    async with nova_service(transport_url, "scheduler", **rabbit):
        for service in (scheduler_service, conductor_service, compute_service):
            assert "a nova-scheduler is using it" in await refusal(running(service, twin))
        assert "--scheduling-config" in await refusal(run_cloud(twin, only={"compute"}))
    async with (
        running(scheduler_service, twin),
        running(scheduler_service, twin),
        nova_service(transport_url, "scheduler", **rabbit),
    ):
        assert "a nova-scheduler" in await refusal(running(scheduler_service, twin))


async def test_only_a_scheduler_with_a_bridged_store_serves_a_nova_conductor(cloud, transport_url):
    ours = await cloud("ours")
    async with nova_service(transport_url, "conductor"):
        assert "a nova-conductor is using it" in await refusal(running(scheduler_service, ours))
        await mirror_a_cell(ours)
        async with running(scheduler_service, ours):
            assert "a nova-conductor is using it" in await refusal(run_cloud(ours))


async def test_a_twin_adds_no_host_to_the_store_of_a_real_nova(cloud, tmp_path):
    real = await cloud("real")
    await mirror_a_cell(real)
    twin = read_fleet(write_fleet(tmp_path, [host("simulated")]), real)
    with pytest.raises(FleetError, match="mirrors a real Nova"):
        async with run_cloud(real, twin):
            pass
    async with open_store(real) as store:
        assert not (await store.database.read(lambda c: c.execute(schema.hosts.select()))).all()


@pytest.mark.parametrize(
    ("only", "named"),
    [("scheduler", "scheduler"), ("conductor", "conductor"), ("compute", "service")],
)
async def test_a_kilonova_with_another_database_is_refused(cloud, rabbitmq, only, named):
    real, twin = await cloud("real"), await cloud("twin")
    async with run_cloud(real, only={only}):
        message = await refusal(run_cloud(twin))
        assert f"a kilonova {named} with another database than sqlite:" in message
        assert rabbitmq.password not in message
        async with run_cloud(real):
            pass
    async with run_cloud(twin):  # the bus is free again
        pass


async def test_readers_of_a_dead_broker_node_keep_out_only_another_database(cloud, monkeypatch):
    count = RabbitTransport.count_consumers

    async def with_dead_readers(self, queue):  # as RabbitMQ 3.10 counts a quorum queue's
        is_shared = queue in (MEMBERS, SchedulerAPI.TOPIC, DiagnosticsAPI.TOPIC)
        return await count(self, queue) + is_shared

    monkeypatch.setattr(RabbitTransport, "count_consumers", with_dead_readers)
    real, twin = await cloud("real"), await cloud("twin")
    async with running(scheduler_service, real):
        pass
    async with running(scheduler_service, real), running(conductor_service, real):
        assert "another database" in await refusal(running(scheduler_service, twin))


async def test_silence_on_the_members_queue_admits_nobody(cloud, monkeypatch):
    async def answer_too_late(self, context, uuid):
        await asyncio.sleep(0.2)

    real, twin = await cloud("real"), await cloud("twin")
    async with running(scheduler_service, real):
        monkeypatch.setattr(bus_guard, "_REPLY_SECONDS", 0.05)
        monkeypatch.setattr(bus_guard._Member, "is_registered", rpc_method(answer_too_late))
        assert "does not answer" in await refusal(running(scheduler_service, twin))


async def test_a_copy_of_the_database_is_another_database(cloud):
    real, twin = await cloud("real"), await cloud("twin")
    async with run_cloud(real):
        [file] = real.default.state_path.glob("*.db")
        shutil.rmtree(twin.default.state_path)
        twin.default.state_path.mkdir()
        with (
            contextlib.closing(sqlite3.connect(file)) as original,
            contextlib.closing(sqlite3.connect(twin.default.state_path / file.name)) as copy,
        ):
            original.backup(copy)
        assert "another database" in await refusal(run_cloud(twin))


async def test_clouds_that_start_together_never_both_run_but_services_of_one_do(cloud):
    async def started(*clouds):
        async def start(settings):
            with contextlib.suppress(ForeignBus):
                await stack.enter_async_context(running(scheduler_service, settings))
                return True
            return False

        async with contextlib.AsyncExitStack() as stack:
            return sum(await asyncio.gather(*map(start, clouds)))

    one, other = await cloud("one"), await cloud("other")
    assert await started(one, other) < 2
    assert await started(one, one, one) == 3


@pytest.mark.slow
async def test_a_killed_or_frozen_process_does_not_keep_its_successor_out(
    services, transport_url, postgresql
):
    ours = Deployment(services, transport_url, postgresql.create_database())
    first = await asyncio.to_thread(ours.up, [host("a")], "scheduler,conductor,compute")
    first.signal(signal.SIGSTOP)
    await asyncio.to_thread(ours.start, "scheduler")
    first.kill()
    await asyncio.to_thread(ours.start, "conductor")

    twin = await asyncio.to_thread(
        services.run, "up", "--port", 0, "--transport-url", transport_url
    )
    assert twin.returncode == 1
    assert "kilonova: Not starting on the bus rabbit://" in twin.stderr
    async with open_transport(Settings(default={"transport_url": transport_url})) as bus:
        assert await bus.count_consumers(MEMBERS) == 2


@pytest.mark.slow
async def test_a_twin_with_scheduling_config_leaves_the_real_bus_alone(services, transport_url):
    nova_conf = services.config(
        DEFAULT={"transport_url": transport_url}, filter_scheduler={"ram_weight_multiplier": -1}
    )
    await asyncio.to_thread(services.start, "up", "--port", 0, "--scheduling-config", nova_conf)
    async with open_transport(Settings(default={"transport_url": transport_url})) as bus:
        assert await bus.count_consumers("scheduler") == 0
    nova_conf.write_text("[filter_scheduler]\nenabled_filters = NoSuchFilter")
    assert "names NoSuchFilter" in services.run("up", "--scheduling-config", nova_conf).stderr
