import asyncio
from dataclasses import replace

from kilonova.cli.drain_runner import DrainRunner
from kilonova.objects.messages.diagnostics import DrainPlan
from kilonova.objects.messages.servers import MoveKind, Stage
from kilonova.store import schema

from tests.support import moving
from tests.support.clouds import flavor, group, host

from .commands import client_of, servers
from .test_capacity import POOLED, diskless


async def apply(ask, *hosts):
    cloud = client_of(ask)
    return await DrainRunner(cloud).carry_out(
        await cloud.ask(DrainPlan, "/drain", {"hosts": hosts})
    )


async def test_plan_respects_room_and_groups_and_says_why_the_rest_stay(asking):
    ask = await asking(host("a", zone="old"), host("b", zone="old"), host("c", vcpus=3))
    cloud, apart, together = ask.cloud, group("anti-affinity"), group("affinity")
    for name in "ab":
        await cloud.build(group=apart, force_hosts=[name])
    await cloud.build(count=2, group=together, force_hosts=["a"])
    await cloud.build(flavor(vcpus=4), force_hosts=["b"])
    await cloud.build(zone="old")
    await cloud.place(force_hosts=["b"])
    before = await cloud.used()

    plan = await ask("/drain", {"zones": ["old"]})
    assert plan["hosts"] == ["a", "b"]
    assert [(m["destination"], m["kind"]) for m in plan["moves"]] == [("c", "live-migration")]
    assert sorted(stuck["code"] for stuck in plan["stuck"]) == [
        *("group.affinity", "group.affinity", "group.anti_affinity"),
        *("resource.VCPU", "server.foreign", "zone.other"),
    ]
    assert await cloud.used() == before


async def test_apply_disables_moves_and_evacuates_and_a_second_run_does_nothing(asking):
    ask = await asking(
        host("a", instances=servers(3)),
        host("dead", down=True, instances=servers(1)),
        host("spare{n}", count=2, vcpus=2),
    )
    done = await apply(ask, "a", "dead")
    assert sorted(move.kind for move in done.moves) == [MoveKind.EVACUATION, *[MoveKind.LIVE] * 3]
    assert (done.stuck, await ask.cloud.used()) == ([], {"spare0": 2, "spare1": 2})
    disabled = schema.hosts.select().where(schema.hosts.c.disabled)
    assert {row.name for row in await ask.cloud.rows(disabled)} == {"a", "dead"}
    assert await apply(ask, "a", "dead") == replace(done, moves=[])


async def test_disk_on_a_full_pool_moves_with_no_second_copy(asking):
    full = diskless("a", aggregates=["on-ceph"])
    ask = await asking(
        full, diskless("b", aggregates=["on-ceph"]), host("c", vcpus=64), fleet=POOLED
    )
    await ask.cloud.build(flavor(root_gb=100), force_hosts=["a"])
    assert [move.destination for move in (await apply(ask, "a")).moves] == ["b"]
    assert await ask.cloud.used("DISK_GB") == {"ceph": 100}


async def test_cold_move_that_an_interrupted_run_left_is_confirmed_but_a_resize_is_not(asking):
    ask = await asking(host("a"), host("b"))
    cloud, conductor = ask.cloud, ask.cloud.conductor
    moved, resized = await cloud.build(count=2, force_hosts=["a"])
    await conductor.resize_server(cloud.context, resized.uuid, flavor(vcpus=2))
    await cloud.settle([resized.uuid])
    await conductor.migrate_server(cloud.context, moved.uuid, "b")
    done = await apply(ask, "a")
    assert [(s.server.uuid, s.code) for s in done.stuck] == [(resized.uuid, "resize.unconfirmed")]
    after = await cloud.settle([moved.uuid, resized.uuid])
    assert [server.status for server in after] == ["ACTIVE", "VERIFY_RESIZE"]


async def test_drain_that_is_cancelled_finishes_when_run_again(asking):
    slow = host("b", vcpus=16, memory_mb=16384, disk_gb=200)
    ask = await asking(
        host("a", vcpus=16, memory_mb=16384, disk_gb=200, instances=servers(12)), slow
    )
    running = asyncio.create_task(apply(ask, "a"))
    while "b" not in await ask.cloud.used():
        assert not running.done()
    running.cancel()
    await asyncio.wait([running])
    assert (await apply(ask, "a")).stuck == []
    assert await ask.cloud.used() == {"b": 12}


async def test_cold_migration_stands_in_where_a_driver_has_no_live_one(asking, monkeypatch):
    monkeypatch.setattr("kilonova.compute.drivers.fake.driver.MoveKind", OnlyCold())
    ask = await asking(host("a", instances=servers(2)), host("b"))
    done = await apply(ask, "a")
    assert [move.kind for move in done.moves] == [MoveKind.COLD] * 2
    assert await ask.cloud.used() == {"b": 2}


class OnlyCold:
    """The fake driver declares every kind of move that it finds here."""

    def __iter__(self):
        return iter([MoveKind.COLD])

    def __getattr__(self, name):
        return getattr(MoveKind, name)


async def test_move_that_keeps_failing_is_reported_with_its_cause(asking):
    ask = await asking(host("a", instances=servers(1)), host("b"))

    async def broken(*args, **kwargs):
        raise RuntimeError("no route to the host")

    ask.cloud.drivers["b"].prepare_move = broken
    [stuck] = (await apply(ask, "a")).stuck
    assert (stuck.code, "no route to the host" in stuck.reason) == ("move.failed", True)
    assert await ask.cloud.used() == {"a": 1}


async def test_faulty_destination_gives_way_to_another(asking):
    ask = await asking(host("a", instances=servers(1)), host("best", 64), host("c"))
    ask.cloud.drivers["best"].failures[Stage.PREPARE] = 100
    done = await apply(ask, "a")
    assert ([move.destination for move in done.moves], done.stuck) == (["c"], [])


async def test_server_that_a_move_broke_is_not_counted_as_moved(asking):
    ask = await asking(host("a", instances=servers(1)), host("b"))
    ask.cloud.drivers["b"].failures[Stage.RECEIVE] = 1
    done = await apply(ask, "a")
    assert (done.moves, [(s.source, s.code) for s in done.stuck]) == ([], [("b", "move.error")])
    assert "did not start" in done.stuck[0].reason


async def test_cold_move_to_a_host_that_has_died_is_not_confirmed(asking):
    ask = await asking(host("a"), host("b"))
    server = await moving.built_on(ask.cloud, "a")
    await moving.begin(ask.cloud, "migrate", server)
    await moving.rest(ask.cloud, server)
    await moving.force_down(ask.cloud, "b")
    [stuck] = (await apply(ask, "a")).stuck
    assert "b, which is down" in stuck.reason
    assert (await moving.decide(ask.cloud, server, keep=False)).host == "a"


async def test_server_follows_the_one_that_it_must_be_with(asking):
    filters = {"enabled_filters": ["ComputeFilter", "SameHostFilter"]}
    ask = await asking(host("a"), host("b"), host("c"), filter_scheduler=filters)
    server = await moving.built_on(ask.cloud, "a")
    for size in (1, 2):  # the larger is planned first
        [server] = await ask.cloud.build(flavor(size), hints={"same_host": [server.uuid]})
    plan = await ask("/drain", {"hosts": ["a"]})
    assert (len({move["destination"] for move in plan["moves"]}), plan["stuck"]) == (1, [])


async def test_fleet_files_server_keeps_to_the_zone_that_it_asked_for(asking):
    listed = [*servers(1, name="pinned", zone="east"), *servers(1, name="free")]
    ask = await asking(host("a", zone="east", instances=listed), host("b", zone="west"))
    [stuck] = (await ask("/drain", {"hosts": ["a"]}))["stuck"]
    assert (stuck["server"]["name"], stuck["code"]) == ("pinned", "zone.other")


async def test_paused_server_of_a_lost_host_is_evacuated(asking):
    ask = await asking(host("a"), host("b"))
    server = await moving.built_on(ask.cloud, "a")
    path = f"/compute/v2.1/servers/{server.uuid}"
    (await ask.api.admin.post(f"{path}/action", json={"pause": None})).raise_for_status()
    async with asyncio.timeout(30):
        while (status := (await ask.api.admin.get(path)).json()["server"]["status"]) != "PAUSED":
            assert status == "ACTIVE"
    await moving.force_down(ask.cloud, "a")
    done = await apply(ask, "a")
    assert ([move.kind for move in done.moves], done.stuck) == ([MoveKind.EVACUATION], [])
