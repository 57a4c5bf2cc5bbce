"""Moves that work, moves that are refused, and the field cases that they could meet."""

import asyncio
from dataclasses import dataclass, replace

import pytest
from kilonova.objects.errors import Conflict, InvalidRequest
from kilonova.objects.messages.servers import Stage
from kilonova.providers import Inventory, Provider
from kilonova.providers.host import Hypervisor
from kilonova.store import schema
from kilonova.store.inventory import trees
from kilonova.store.inventory.hosts import RegisterHost, delete_host

from tests.support import moving
from tests.support.clouds import flavor, group, host, new_uuid
from tests.support.moving import KINDS, begin, built_on, decide, hold, kept_on, move, reach, rest

every_kind = pytest.mark.parametrize("kind", KINDS)


async def register(cloud, name, version):
    """Make a host's agent one that declares no moves."""
    uuid = await moving.host_uuid(cloud, name)
    await cloud.store.write(RegisterHost(uuid, name, Hypervisor(), version, "192.0.2.1", 0.0))


@dataclass
class AddPool:
    aggregate: str

    def declare(self, needs):
        pass

    def apply(self, unit):
        pool = Provider(uuid := new_uuid(), "pool", uuid, inventories={"DISK_GB": Inventory(1000)})
        sharing = frozenset({"MISC_SHARES_VIA_AGGREGATE", "STORAGE_DISK_SSD"})
        trees.put_provider(
            unit, replace(pool, traits=sharing, aggregates=frozenset({self.aggregate}))
        )


async def pooled_cloud(start, *others):
    aggregate = {"uuid": new_uuid(), "name": "pooled", "hosts": list("abc")}
    hosts = [host(name, disk_gb=1) for name in "abc"]
    cloud = await start(*hosts, *others, fleet={"aggregates": [aggregate]})
    await cloud.store.write(AddPool(aggregate["uuid"]))
    return cloud


@every_kind
async def test_move_goes_to_the_named_host_and_takes_its_claim_along(start, kind):
    cloud = await start(host("a"), host("b"), host("best", 64))
    server, migration = await move(cloud, kind, await built_on(cloud, "a"), "b")
    assert (server.status, server.host) == ("ACTIVE", "b")
    assert migration.status == {"live_migrate": "completed", "evacuate": "done"}.get(
        kind, "confirmed"
    )
    assert await cloud.used() == {"b": 1}
    assert server.uuid in cloud.drivers["b"].running
    assert kind == "evacuate" or kept_on(cloud, server) == ["b"]
    assert await moving.load(cloud, "io_ops") == {}


async def test_resize_holds_both_claims_until_it_is_reverted(start):
    cloud = await start(host("a"), host("b"))
    server = await built_on(cloud, "a")
    uuid = await begin(cloud, "resize", server, size=flavor(2))
    assert (await rest(cloud, server)).status == "VERIFY_RESIZE"
    claims = await cloud.rows(schema.allocations.select())
    held = {row.consumer_uuid: row.amount for row in claims if row.resource_class == "VCPU"}
    assert held == {uuid: 1, server.uuid: 2}
    source = await moving.host_uuid(cloud, "a")
    assert await cloud.conductor.find_disowned(cloud.context, source, [server.uuid]) == []

    server = await decide(cloud, server, keep=False)
    assert (server.status, server.host, await cloud.used()) == ("ACTIVE", "a", {"a": 1})
    assert moving.running_on(cloud, server) == kept_on(cloud, server) == ["a"]


@pytest.mark.parametrize(("keep", "vcpus"), [(True, 2), (False, 1)])
async def test_resize_may_stay_on_its_host_where_that_is_allowed(start, keep, vcpus):
    cloud = await start(host("a"), default={"allow_resize_to_same_host": True})
    server = await built_on(cloud, "a", group=group("anti-affinity"))
    await begin(cloud, "resize", server, size=flavor(2))
    await rest(cloud, server)
    assert await cloud.used() == {"a": 3}
    await decide(cloud, server, keep)
    assert (await cloud.used(), moving.running_on(cloud, server)) == ({"a": vcpus}, ["a"])


@every_kind
async def test_move_with_no_host_leaves_only_the_source_charged(start, kind):
    cloud = await start(host("a"), host("small", memory_mb=1))
    for named in (None, "small"):
        await moving.force_down(cloud, "a", False)
        server, migration = await move(cloud, kind, await built_on(cloud, "a"), named)
        assert (server.status, server.host, migration.status) == ("ACTIVE", "a", "error")
        assert "MEMORY_MB" in migration.fault
    assert await cloud.used() == {"a": 2}


@pytest.mark.parametrize("kind", KINDS[:3])
async def test_failure_of_the_last_step_leaves_the_claim_where_the_server_is(start, kind):
    cloud = await start(host("a"), host("b"))
    cloud.drivers["b"].failures[Stage.RECEIVE] = 1
    server, migration = await move(cloud, kind, await built_on(cloud, "a"), size=flavor(2))
    assert (server.status, server.host, migration.status) == ("ERROR", "b", "error")
    assert await cloud.used() == {"b": 2 if kind == "resize" else 1}


@every_kind
async def test_failed_destination_gives_way_to_an_alternate_and_is_not_remembered(start, kind):
    cloud = await start(host("a"), host("best", 64), host("c"))
    [server, _] = await cloud.build(count=2, force_hosts=["a"])
    cloud.drivers["best"].failures[Stage.RECEIVE if kind == "evacuate" else Stage.PREPARE] = 1
    server, _ = await move(cloud, kind, server)
    assert (server.host, await cloud.used()) == ("c", {"a": 1, "c": 1})
    assert "best" not in kept_on(cloud, server)
    assert await moving.load(cloud, "failed_builds") == {}
    for name in ("best", "a"):
        await moving.force_down(cloud, name, False)
        server, _ = await move(cloud, kind, server, name)
        assert (server.status, server.host) == ("ACTIVE", name)
    assert await cloud.used() == {"a": 2}


@every_kind
async def test_members_of_an_anti_affinity_group_never_move_to_one_host(start, kind):
    cloud = await start(host("a"), host("b"), host("c", 64))
    apart = group("anti-affinity")
    servers = [await built_on(cloud, name, group=apart) for name in "ab"]
    gate = hold(cloud, "prepare")
    await asyncio.gather(*(begin(cloud, kind, server) for server in servers))
    await reach(cloud, "prepare")
    [third] = await cloud.build(group=apart)
    assert third.status == "ERROR"
    gate.set()
    hosts = [(await moving.finish(cloud, server)).host for server in servers]
    assert hosts in (["c", "b"], ["a", "c"], ["c", "a"], ["b", "c"])
    assert await moving.load(cloud, "failed_builds") == {}


async def test_affinity_group_is_never_split(start):
    cloud = await start(host("a"), host("b"))
    together = group("affinity")
    server = await built_on(cloud, "a", group=together)
    await begin(cloud, "migrate", server)
    await rest(cloud, server)
    [joiner] = await cloud.build(group=together)
    assert "is moving between two hosts" in joiner.fault
    await decide(cloud, server)
    await built_on(cloud, "b", group=together)
    server, migration = await move(cloud, "live_migrate", server)
    assert (server.host, migration.status) == ("b", "error")


@every_kind
async def test_shared_pool_is_charged_once_even_with_no_room_for_a_copy(start, kind):
    cloud = await pooled_cloud(start)
    size = flavor(root_gb=400, specs={"trait:STORAGE_DISK_SSD": "required"})
    server, _ = await built_on(cloud, "a", size), await built_on(cloud, "a", size)
    assert (await cloud.build(size))[0].status == "ERROR"
    gate = hold(cloud, "receive")
    await begin(cloud, kind, server, size=size)
    await reach(cloud, "receive")
    assert await cloud.used("DISK_GB") == {"pool": 800}
    gate.set()
    assert (await moving.finish(cloud, server)).host in "bc"
    assert await cloud.used("DISK_GB") == {"pool": 800}


@pytest.mark.parametrize(
    ("disk", "during", "after"),
    [
        (1000, {"pool": 1000}, {"pool": 1000}),
        (100, {"pool": 600}, {"pool": 100}),
        (2000, {"pool": 600, "roomy": 2000}, {"roomy": 2000}),
    ],
)
async def test_resize_on_a_pool_holds_the_larger_size_or_leaves_it(start, disk, during, after):
    cloud = await pooled_cloud(start, host("roomy", disk_gb=5000))
    server = await built_on(cloud, "a", flavor(root_gb=100, swap=500 * 1024))  # swap may shrink
    await begin(cloud, "resize", server, size=flavor(root_gb=disk))
    await rest(cloud, server)
    assert await cloud.used("DISK_GB") == during
    await decide(cloud, server)
    assert await cloud.used("DISK_GB") == after


async def test_evacuated_host_can_be_deleted_without_touching_other_claims(start):
    listed = [{"uuid": new_uuid(), "resources": {"VCPU": 2}} for _ in range(2)]
    cloud = await start(host("a", down=True, instances=listed), host("b"))
    for server in await cloud.settle([each["uuid"] for each in listed]):
        await cloud.conductor.evacuate_server(cloud.context, server.uuid)
        assert (await rest(cloud, server)).host == "b"
    await delete_host(cloud.store, await moving.host_uuid(cloud, "a"))
    assert await cloud.used() == {"b": 4}
    await cloud.store.write(RegisterHost(new_uuid(), "a", Hypervisor(), 2, "192.0.2.1", 0.0))


@every_kind
@pytest.mark.parametrize(("version", "words"), [(1, "too old"), (2, "does not support")])
async def test_unable_host_is_refused_by_name_and_otherwise_avoided(start, kind, version, words):
    unable = [f"unable{n}" for n in range(4)]
    cloud = await start(host("a"), host("b"), *(host(name, 64) for name in unable))
    server = await built_on(cloud, "a")
    for name in unable:
        await register(cloud, name, version)
    with pytest.raises((Conflict, InvalidRequest), match=words):
        await begin(cloud, kind, server, "unable0")
    assert await cloud.rows(schema.migrations.select()) == []
    assert (await move(cloud, kind, server))[0].host == "b"


@every_kind
async def test_move_that_the_source_cannot_do_changes_nothing(start, kind):
    cloud = await start(host("a"), host("b"))
    server = await built_on(cloud, "a")
    await register(cloud, "a", 2)
    with pytest.raises(InvalidRequest, match="driver of its host does not support"):
        await begin(cloud, kind, server)
    assert await rest(cloud, server) == server


@pytest.mark.parametrize("service", ["conductor", "compute"])
async def test_nothing_moves_while_rpc_is_capped_below_moves(start, service):
    cloud = await start(host("a"), host("b"), upgrade_levels={service: "1.0"})
    with pytest.raises(Conflict, match=f"{service} RPC is capped at 1.0"):
        await begin(cloud, "migrate", await built_on(cloud, "a"))


async def test_requests_that_do_not_suit_the_servers_state_are_refused(start):
    cloud = await start(host("a"), host("b"))
    server, conductor = await built_on(cloud, "a"), cloud.conductor
    with pytest.raises(InvalidRequest, match="still up"):
        await conductor.evacuate_server(cloud.context, server.uuid)
    with pytest.raises(Conflict, match="no resize waiting"):
        await decide(cloud, server)
    with pytest.raises(InvalidRequest, match="already"):
        await begin(cloud, "migrate", server, "a")
    await begin(cloud, "migrate", server)
    await rest(cloud, server)
    with pytest.raises(Conflict, match="VERIFY_RESIZE"):
        await begin(cloud, "live_migrate", server)
    await moving.force_down(cloud, "a")
    with pytest.raises(Conflict, match="old host is down"):
        await decide(cloud, server, keep=False)
    assert (await decide(cloud, server)).status == "ACTIVE"
