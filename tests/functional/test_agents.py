"""Agents: registering, reporting their trees, and being heard."""

import dataclasses

import pytest
from kilonova.compute.agent import serve_agent
from kilonova.compute.drivers.fake.driver import FakeDriver
from kilonova.conductor.service import serve_conductor
from kilonova.objects.errors import Conflict, InvalidProvider, StaleGeneration
from kilonova.rpc.hosts import HostsAPI
from kilonova.rpc.levels import Levels
from kilonova.store import schema
from kilonova.testing import eventually

from tests.support.clouds import flavor, host, new_uuid, settings_for

QUICK = {"report_interval": 0.05, "service_down_time": 0.6}


def agent(cloud, name, identity=None, guests=(), **fake):
    default = {"host": name, "report_interval": cloud.settings.default.report_interval}
    settings = settings_for(cloud.settings.default.state_path, default=default, fake=fake)
    driver = cloud.drivers[name] = FakeDriver(settings, guests=guests)
    identity = identity or new_uuid()
    return serve_agent(settings, cloud.transport, Levels(settings), driver, identity, name)


async def providers(cloud):
    return list((await cloud.store.feed.changes_since(-1)).providers.values())


async def test_new_agent_pushes_its_tree_and_gets_servers(start):
    cloud = await start()
    async with agent(cloud, "new", vcpus=2, memory_mb=4096):
        [server] = await cloud.build()
    [node] = await providers(cloud)
    assert server.host == node.name == "new"
    assert {name: i.capacity for name, i in node.inventories.items()} == {
        "VCPU": 8,
        "MEMORY_MB": 3584,
        "DISK_GB": 1000,
    }
    assert {"COMPUTE_NODE", "HW_CPU_X86_AVX2"} <= node.traits


async def test_report_that_changes_nothing_writes_nothing(start):
    cloud, identity = await start(), new_uuid()
    feed, written = cloud.store.feed, []
    for vcpus in (2, 2, 4):
        before = await feed.revision()
        async with agent(cloud, "a", identity, vcpus=vcpus):
            delta = await feed.changes_since(before)
            written.append(bool(delta.hosts or delta.providers or delta.usages))
    assert written == [True, False, True]


async def test_agent_takes_over_the_enrolled_host_of_its_name(start):
    cloud = await start(host("a", zone="east"), only=["conductor", "scheduler"])
    async with agent(cloud, "a", vcpus=100):
        [server] = await cloud.build(flavor(100), zone="east")
    assert server.host == "a"
    assert len(await providers(cloud)) == 1


async def test_two_machines_cannot_share_a_name_and_one_cannot_have_two(start):
    cloud, identity = await start(), new_uuid()
    async with agent(cloud, "a", identity):
        pass
    with pytest.raises(Conflict, match=f"write {identity} in the file compute_id"):
        await agent(cloud, "a").__aenter__()
    with pytest.raises(Conflict, match='registered as "a"'):
        await agent(cloud, "b", identity).__aenter__()
    assert len(await cloud.rows(schema.hosts.select())) == 1


@pytest.mark.parametrize(
    ("edit", "error"),
    [
        (lambda node: {"generation": node.generation - 1}, StaleGeneration),
        (lambda node: {"parent_uuid": node.uuid}, InvalidProvider),
        (lambda node: {"traits": frozenset(["AVX"])}, InvalidProvider),
        (lambda node: {"inventories": {}}, Conflict),
        (lambda node: {"name": "b"}, Conflict),
    ],
    ids=["stale", "cycle", "unknown trait", "inventory in use", "name taken"],
)
async def test_bad_report_changes_nothing(start, edit, error):
    cloud = await start(host("a"), host("b"))
    await cloud.place(force_hosts=["a"])
    before = await providers(cloud)
    node = next(provider for provider in before if provider.name == "a")
    api = HostsAPI(cloud.transport, cloud.settings, Levels(cloud.settings))
    with pytest.raises(error, match=r'"[ab]"'):
        changed = [dataclasses.replace(node, **edit(node))]
        await api.update_provider_tree(cloud.context, node.host_uuid, changed, {})
    assert await providers(cloud) == before


async def test_stopped_agent_goes_down_while_a_running_one_stays_up(start):
    cloud, identity = await start(host("alive"), default=QUICK), new_uuid()
    async with agent(cloud, "mortal", identity):
        assert not await cloud.store.liveness.silent()
    assert await eventually(cloud.store.liveness.silent) == {identity}
    async with agent(cloud, "mortal", identity):
        assert not await cloud.store.liveness.silent()


async def test_outage_of_the_conductors_ages_no_host(start):
    cloud = await start(only=[], default=QUICK)
    liveness, now = cloud.store.liveness, cloud.store.clock()
    async with (
        serve_conductor(cloud.settings, cloud.transport, cloud.store, Levels(cloud.settings)),
        agent(cloud, "a"),
    ):
        pass
    liveness._clock = lambda: now + 3600
    await liveness.record([], listening_now=True)
    assert not await liveness.silent()


async def test_returning_agent_destroys_only_the_guests_that_the_store_has_disowned(start):
    cloud, identity, foreign = (
        await start(default=QUICK, conductor={"lease_time": 0.2}),
        new_uuid(),
        new_uuid(),
    )
    async with agent(cloud, "a", identity):
        kept, deleted = [server.uuid for server in await cloud.build(count=2)]
    await cloud.delete(deleted)
    async with agent(cloud, "a", identity, guests=[kept, deleted, foreign]):
        assert set(cloud.drivers["a"].guests) == {kept, foreign}


async def test_unexpected_error_does_not_end_the_recording_of_heartbeats(start, monkeypatch):
    cloud, identity = await start(default=QUICK), new_uuid()
    async with agent(cloud, "mortal", identity):
        pass

    async def fail_once(*args, **options):
        monkeypatch.undo()
        raise RuntimeError("lock timeout")

    monkeypatch.setattr(cloud.store.liveness, "record", fail_once)
    assert await eventually(cloud.store.liveness.silent) == {identity}
