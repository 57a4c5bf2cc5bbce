import asyncio
import shlex

import pytest
from kilonova.cli.drain_runner import DrainRunner
from kilonova.cli.remote import RemoteError
from kilonova.objects.errors import InvalidRequest
from kilonova.objects.messages.diagnostics import DrainPlan
from kilonova.objects.messages.servers import Stage

from tests.support import moving
from tests.support.clouds import flavor, group, host, new_uuid

from .commands import client_of, run, servers

GPU = {"vendor_id": "10de", "product_id": "1db4"}


def routes(plan):
    return sorted((move["source"], move["destination"]) for move in plan["moves"])


async def test_consolidation_empties_whole_hosts_within_its_budget(asking):
    counts = {"a": 1, "b": 2, "c": 3, "d": 4}
    ask = await asking(*(host(n, instances=servers(c)) for n, c in counts.items()), host("empty"))
    plan = await ask("/rebalance", {"goal": "consolidate", "max_moves": 2, "maps": True})
    assert (plan["emptied"], len(plan["moves"])) == (["a"], 1)
    assert plan["map_before"] == await ask("/fleet")
    assert (plan["map_after"]["servers"][0], sum(plan["map_after"]["servers"])) == (0, 10)

    code, done = await run(ask, "rebalance", "--consolidate", "--apply", "--json")
    assert (code, done["emptied"], len(done["moves"])) == (0, ["a", "b"], 3)
    assert (done["before"]["hosts_in_use"], done["after"]["hosts_in_use"]) == (4, 2)
    assert (await ask.cloud.used()).keys() == {"c", "d"}
    assert (await ask("/rebalance", {"goal": "consolidate"}))["moves"] == []


async def test_small_server_makes_way_for_one_that_fits_nowhere(asking):
    flavors = {"flavors": {"small": {"VCPU": 1}, "wide": {"VCPU": 4}}}
    hosts = host("a", instances=servers(1, "wide")), host("b{n}", count=2, instances=servers(5))
    ask = await asking(*hosts, fleet=flavors)
    plan = await ask("/rebalance", {"goal": "consolidate", "max_moves": 2})
    first, second = plan["moves"]
    assert (plan["emptied"], second["source"], second["destination"]) == (
        ["a"],
        "a",
        first["source"],
    )
    assert (await ask("/rebalance", {"goal": "consolidate", "max_moves": 1}))["moves"] == []


async def test_spread_evens_out_the_hosts_of_its_zone_only(asking):
    ask = await asking(
        host("full", zone="east", instances=servers(6)),
        host("idle{n}", count=2, zone="east"),
        host("off", zone="east", disabled=True),
        host("far", zone="west"),
    )
    _, text = await run(ask, "rebalance", "--spread", "--zone", "east", "--apply")
    assert text.startswith("4 moves evened out 1 host.")
    assert await ask.cloud.used() == {"full": 2, "idle0": 2, "idle1": 2}


async def test_refusal_gives_the_command_that_makes_room(asking):
    ask = await asking(host("{n}", 16, 12288, count=3, instances=servers(3)))
    _, text = await run(ask, "explain", "--flavor", "large", "--count", 2)
    assert "2 moves would make room" in text
    _, *command = shlex.split(text.splitlines()[-1])
    _, done = await run(ask, *command, "--apply", "--json")
    assert (done["before"]["slots"], done["after"]["slots"], len(done["moves"])) == (0, 2, 2)
    assert (await ask("/explain", flavor="large", count=2))["room_for"] == 2

    assert (await ask("/explain", flavor="large", count=3))["make_room"] is None
    _, text = await run(ask, "explain", "--flavor", "large", "--count", 3, "--host", "0")
    assert text.count("after the other 2 are placed") == 2


async def test_one_slot_is_given_up_to_gain_more(asking):
    flavors = {"flavors": {"medium": {"VCPU": 1, "MEMORY_MB": 6144}}}
    hosts = host("h{n}", 16, 20480, count=3, instances=servers(1, "medium"))
    ask, asked = await asking(hosts, fleet=flavors), {"goal": "make-room", "flavor": "large"}
    plan = await ask("/rebalance", asked)
    assert (plan["before"]["slots"], plan["after"]["slots"], len(plan["moves"])) == (3, 4, 2)
    assert (await ask("/rebalance", asked | {"max_moves": 1}))["moves"] == []  # it gains nothing


async def test_room_is_made_on_one_gpu_and_not_only_in_the_sum_of_two(asking):
    cards = [{"name": "gpu{n}", "count": 2, "inventories": {"VGPU": 2}}]
    ask = await asking(host("a", children=cards), host("b", vcpus=1, children=cards))
    await ask.add_flavor("pair", vcpus=2, specs={"resources:VGPU": "2"})
    size = flavor(specs={"resources:VGPU": "1"})
    built = [await moving.built_on(ask.cloud, "a", size) for _ in range(4)]
    for server in built[::2]:
        await ask.cloud.delete(server.uuid)
    assert sorted((await ask.cloud.used("VGPU")).values()) == [1, 1]
    _, done = await run(ask, "rebalance", "--make-room", "pair", "--apply", "--json")
    assert (done["before"]["slots"], done["after"]["slots"], routes(done)) == (0, 1, [("a", "b")])


async def test_plans_keep_to_moves_that_real_hosts_can_make(asking):
    pools = {"pci_pools": [{**GPU, "count": 1}]}
    ask = await asking(
        host("a", **pools),
        host("b", instances=servers(2), **pools),
        host("old", 64, 65536, hypervisor={"version": 1}, instances=servers(9)),
        host("far", 64, 65536, cell_uuid=new_uuid(), instances=servers(1), **pools),
        pci={"alias": [{"name": "gpu", **GPU}]},
    )
    await moving.built_on(ask.cloud, "a", flavor(specs={"pci_passthrough:alias": "gpu:1"}))
    [move] = (await ask("/drain", {"hosts": ["a"]}))["moves"]
    assert (move["destination"], move["kind"]) == ("b", "migration")
    assert routes(await ask("/drain", {"hosts": ["b"]})) == [("b", "a")] * 2
    assert [s["code"] for s in (await ask("/drain", {"hosts": ["far"]}))["stuck"]] == ["move.cell"]

    plan = await ask("/rebalance", {"goal": "consolidate"})
    assert (plan["emptied"], [s["code"] for s in plan["stuck"]]) == (["b"], ["move.cold_only"])
    assert "a" in (await ask("/rebalance", {"goal": "consolidate", "allow_cold": True}))["emptied"]


async def test_host_is_left_alone_unless_all_of_its_servers_can_go(asking):
    ask = await asking(host("a", instances=servers(1)), host("b", instances=servers(3)))
    apart = group("anti-affinity")
    for name in "ab":
        await moving.built_on(ask.cloud, name, group=apart)
    assert (await ask("/rebalance", {"goal": "consolidate"}))["moves"] == []


async def test_failed_move_is_reported_and_its_server_goes_nowhere_else(asking):
    ask = await asking(host("a", instances=servers(1)), host("b", instances=servers(2)), host("c"))
    ask.cloud.drivers["b"].failures[Stage.PREPARE] = 100
    code, done = await run(ask, "rebalance", "--consolidate", "--apply", "--json")
    assert (code, done["emptied"], [s["code"] for s in done["stuck"]]) == (1, [], ["move.failed"])
    assert await ask.cloud.used() == {"a": 1, "b": 2}


async def test_interrupted_run_keeps_to_its_concurrency_and_is_finished_by_the_next(asking):
    ask = await asking(host("a", instances=servers(3)), host("b", instances=servers(4)))
    gate, words = moving.hold(ask.cloud, "receive"), ("rebalance", "--consolidate", "--apply")
    running = asyncio.create_task(run(ask, *words, "--concurrency", 1))
    await moving.reach(ask.cloud, "receive")
    assert await ask.cloud.used() == {"a": 3, "b": 5}
    running.cancel()
    await asyncio.wait([running])
    again = asyncio.create_task(run(ask, *words))
    gate.set()
    assert ((await again)[0], await ask.cloud.used()) == (0, {"b": 7})


async def test_project_sees_the_hosts_that_are_kept_for_it(asking):
    kept = {"aggregates": [{"name": "kept", "metadata": {"filter_tenant_id": "customer"}}]}
    filters = {"enabled_filters": ["AggregateMultiTenancyIsolation"]}
    ask = await asking(host("a", aggregates=["kept"]), fleet=kept, filter_scheduler=filters)
    for project, fits in ((), 0), (("--project", "customer"), 8):
        asked = "--flavor", "small", "--json", *project
        assert (await run(ask, "capacity", *asked))[1]["fits"] == fits
        assert (await run(ask, "explain", *asked))[1]["room_for"] == bool(fits)


async def test_novas_servers_are_not_moved_through_kilonovas_own_api(asking):
    ask = await asking(host("a", instances=servers(1)), host("b"))
    plan = DrainPlan(["a"], [], [], moved_by="nova")
    with pytest.raises(RemoteError, match="Nothing is applied from a shadow"):
        await DrainRunner(client_of(ask)).carry_out(plan)
    assert (await ask("/fleet"))["states"] == ["up", "up"]


async def test_bad_requests_name_their_cause(asking):
    ask = await asking(host("a", zone="east"))
    for body, cause in [
        ({"goal": "make-room"}, "Name the flavor"),
        ({"goal": "make-room", "flavor": "larg"}, "nearest is 'large'"),
        ({"goal": "spread", "count": 1}, "count goes with make-room"),
        ({"goal": "spread", "zone": "eats"}, "no zone 'eats'"),
        ({"goal": "spread", "max_moves": -1}, "max_moves"),
    ]:
        assert cause in await ask.refusal("/rebalance", body)
    with pytest.raises(InvalidRequest, match="--count goes with --make-room"):
        await run(ask, "rebalance", "--spread", "--count", 1)
