"""The diagnostics are exact for guests with NUMA cells and devices, and bad ones get 400."""

import itertools

import pytest
import yaml
from kilonova.concurrency import Throttle
from kilonova.providers.numa import capacity
from kilonova.store.audit.checks import audit

from tests.support.clouds import flavor, host
from tests.support.moving import move
from tests.support.source import ROOT

from .commands import run

NFV = yaml.load((ROOT / "examples/fleets/nfv.yaml").read_text(), yaml.BaseLoader)
PINNED = {"hw:cpu_policy": "dedicated"}
NO_ROOM = "No valid host was found"


@pytest.fixture
async def ask(asking):
    """The example fleet, with two hosts of each kind."""
    hosts = [each | {"count": 2} for each in NFV["hosts"]]
    rest = {key: NFV[key] for key in ("flavors", "pci_aliases")}
    return await asking(*hosts, fleet=rest)


def size_of(name):
    entry = NFV["flavors"][name]
    return *map(int, entry["resources"].values()), entry["extra_specs"]


@pytest.mark.parametrize(("name", "fits"), [("router", 4), ("packet-core", 4), ("inference", 6)])
async def test_capacity_is_what_booting_until_refusal_reaches(ask, name, fits):
    await ask.add_flavor(name, *size_of(name))
    [headroom] = (await ask("/capacity", flavor=name))["fleet"]["flavors"]
    assert (headroom["fits"], headroom["exact"]) == (fits, True)
    servers = [(await ask.cloud.build(flavor(*size_of(name))))[0] for _ in range(fits + 1)]
    assert [server.status for server in servers] == ["ACTIVE"] * fits + ["ERROR"]
    assert (await ask("/explain", flavor=name))["refusal"] in servers[-1].fault
    assert not await audit(ask.cloud.store)


async def test_tree_shows_what_cells_and_pools_have_left(ask):
    [tree] = (await ask("/tree", host="edge-0"))["trees"]
    assert [(c["id"], c["dedicated_free"], c["pages"][1]["free"]) for c in tree["cells"]] == [
        (0, 20, 48),
        (1, 28, 64),
    ]
    [pool] = tree["devices"]
    assert (pool["cell"], pool["free"], pool["total"]) == (0, 13, 16)
    assert pool["attributes"]["physical_network"] == "fronthaul"


async def test_drain_plans_only_the_moves_that_the_cells_have_room_for(ask):
    await ask.cloud.build(flavor(*size_of("router")), 2, force_hosts=["edge-0"])
    plan = await ask("/drain", {"hosts": ["edge-0"]})
    assert [each["code"] for each in plan["stuck"]] == ["numa.devices"]
    for planned in plan["moves"]:
        [server] = await ask.cloud.settle([planned["server"]["uuid"]])
        server, _ = await move(ask.cloud, "migrate", server, planned["destination"])
        assert server.host == "edge-1"
    [left] = await ask.cloud.settle([plan["stuck"][0]["server"]["uuid"]])
    assert NO_ROOM in (await move(ask.cloud, "migrate", left))[1].fault


def pinned(cpus):
    return {"resources": {"VCPU": cpus, "MEMORY_MB": 64}, "extra_specs": PINNED}


async def cloud_of_cells(asking, *guests):
    """Each host has two cells of 4 PCPU, over which its guests of these sizes are spread."""
    hardware = {"inventories": {"PCPU": 8}, "numa_cells": 2}
    hosts = [
        host(f"h{n}", instances=[{"flavor": f"p{size}"} for size in sizes], **hardware)
        for n, sizes in enumerate(guests)
    ]
    return await asking(*hosts, fleet={"flavors": {f"p{n}": pinned(n) for n in (1, 2, 3, 4)}})


async def test_room_is_made_in_one_cell_where_the_sum_of_two_would_do(asking):
    ask = await cloud_of_cells(asking, [1, 1, 1, 1], [1, 1, 1, 1])
    await ask.add_flavor("p4", 4, 64, specs=PINNED)
    assert (await ask("/explain", flavor="p4"))["make_room"] == {"slots": 1, "moves": 2}
    code, done = await run(ask, "rebalance", "--make-room", "p4", "--apply", "--json")
    assert (code, done["before"]["slots"], done["after"]["slots"]) == (0, 0, 2)
    assert not await audit(ask.cloud.store)


async def test_later_wave_uses_the_cells_that_an_earlier_one_emptied(asking):
    ask = await cloud_of_cells(asking, [4], [4], [4, 4], [4, 4])
    plan = await ask("/waves", {"hosts": ["h0", "h1", "h2", "h3"]})
    assert ([len(wave["moves"]) for wave in plan["waves"]], plan["blocked"]) == ([1, 2, 2, 2], [])


@pytest.mark.parametrize(
    ("path", "body"), [("/drain", {"hosts": ["h0"]}), ("/rebalance", {"goal": "consolidate"})]
)
async def test_plan_may_pause_after_each_numa_fit(asking, monkeypatch, path, body):
    ask = await cloud_of_cells(asking, [1], [2], [3], [4], [1, 1], [2, 2], [3, 3])
    events, fit, pause = [], capacity.lack_of, Throttle.__call__
    monkeypatch.setattr(capacity, "lack_of", lambda *args: events.append("fit") or fit(*args))
    monkeypatch.setattr(Throttle, "__call__", lambda self: events.append("pause") or pause(self))
    assert (await ask(path, body))["moves"]
    assert events.count("fit") >= 7
    assert ("fit", "fit") not in itertools.pairwise(events)


@pytest.mark.parametrize(
    ("specs", "message"),
    [
        ({"hw:numa_nodes": "3"}, "must divide evenly among 3 NUMA nodes"),
        ({"pci_passthrough:alias": "a100:1"}, "names 'a100', which no [pci] alias defines"),
    ],
)
async def test_impossible_flavor_gets_400_for_a_build_and_a_resize(ask, specs, message):
    await ask.add_flavor("bad", 4, specs=specs)
    [server], client = await ask.cloud.build(), ask.api.admin
    image = (await client.get("/image/v2/images")).json()["images"][0]["id"]
    before = await ask.cloud.used()
    for path, body in (
        ("", {"server": {"name": "x", "flavorRef": "bad", "imageRef": image}}),
        (f"/{server.uuid}/action", {"resize": {"flavorRef": "bad"}}),
    ):
        reply = await client.post(f"/compute/v2.1/servers{path}", json=body)
        assert (reply.status_code, message in reply.text) == (400, True), reply.text
    assert await ask.cloud.used() == before


async def test_servers_with_a_port_or_bare_pcpu_move_as_their_fleet_placed_them(asking):
    specs = {"hw:cpu_policy": "dedicated", "hw:pci_numa_affinity_policy": "preferred"}
    flavors = {"far": {"resources": {"VCPU": 2, "MEMORY_MB": 64}, "extra_specs": specs}}
    pool = NFV["hosts"][0]["pci_pools"][0]  # in the first cell, which has no dedicated CPUs
    cells = [{"VCPU": 8, "PCPU": 0}, {"VCPU": 0, "PCPU": 8}]
    instances = [
        {"flavor": "far", "sriov_ports": "fronthaul"},
        {"resources": {"PCPU": 2, "MEMORY_MB": 64}},
    ]
    hardware = {"numa_cells": cells, "pci_pools": [pool]}
    odd = host("odd", inventories={"PCPU": 8}, instances=[{"resources": {"VCPU": 1, "PCPU": 2}}])
    hosts = host("a", instances=instances, **hardware), host("b", **hardware), odd
    ask = await asking(*hosts, fleet={"flavors": flavors})
    plan = await ask("/drain", {"hosts": ["a"]})
    assert ([each["destination"] for each in plan["moves"]], plan["stuck"]) == (["b", "b"], [])
    assert len(await audit(ask.cloud.store)) == 1  # the odd server's flavor cannot be built
