import contextlib

from kilonova.objects.errors import NoValidHost

from tests.support.clouds import flavor, host

POOLED = {
    "aggregates": [{"name": "on-ceph"}],
    "pools": [{"name": "ceph", "inventories": {"DISK_GB": 100}, "aggregates": ["on-ceph"]}],
}


def diskless(name, **more):
    return {"name": name, "inventories": {"VCPU": 2, "MEMORY_MB": 8704}, **more}


async def test_pool_counts_once_in_each_scope_and_fits_is_what_can_be_booted(asking):
    ask = await asking(
        diskless("e{n}", count=2, zone="east", aggregates=["on-ceph"]),
        diskless("w", zone="west", aggregates=["on-ceph"]),
        host("off", zone="west", disabled=True),
        fleet=POOLED,
    )
    await ask.cloud.place(flavor(1, 1024, 10), availability_zone="west")
    answer = await ask("/capacity", flavor="small")
    assert answer["fleet"]["resources"]["DISK_GB"] == {
        "total": 200,
        "reserved": 0,
        "capacity": 200,
        "used": 10,
        "free": 90,
        "stranded": 100,
    }
    assert answer["fleet"]["resources"]["VCPU"]["capacity"] == 3 * 2 * 4 + 8
    assert answer["fleet"]["resources"]["MEMORY_MB"]["reserved"] == 3 * 512
    zones = {
        z["name"]: (z["resources"]["DISK_GB"]["free"], z["flavors"][0]["fits"])
        for z in answer["zones"]
    }
    assert zones == {"east": (90, 9), "west": (90, 7)}
    assert (answer["fits"], answer["runs_out"]) == (9, "DISK_GB")

    booted = 0
    with contextlib.suppress(NoValidHost):
        while await ask.cloud.place(flavor(1, 1024, 10)):
            booted += 1
    assert booted == 9


async def test_bare_metal_host_counts_once_however_many_nodes_it_has(asking):
    nodes = [{"name": "gold{n}", "count": 5, "resource_class": "gold"}]
    ask = await asking({"name": "ironic", "nodes": nodes}, host("a"), host("b", disabled=True))
    fleet = (await ask("/capacity"))["fleet"]
    assert (fleet["hosts"], fleet["available"]) == (3, 2)


async def test_tree_and_map_show_providers_use_and_state(asking):
    gpus = [{"name": "gpu{n}", "count": 2, "inventories": {"VGPU": 4}, "traits": ["CUSTOM_A"]}]
    ask = await asking(
        diskless("a", children=gpus, aggregates=["on-ceph"], instances=[{"flavor": "small"}]),
        host("b", zone="east", disabled=True),
        host("c", down=True),
        fleet=POOLED,
    )
    own, pool = (await ask("/tree", host="a"))["trees"]
    assert [each["name"] for each in own["providers"]] == ["a", "a_gpu0", "a_gpu1"]
    assert own["providers"][1]["traits"] == ["CUSTOM_A"]
    assert (own["pools"], pool["providers"][0]["inventories"]["DISK_GB"]["used"]) == (["ceph"], 10)
    first = await ask("/tree", limit=3)
    rest = await ask("/tree", marker=first["marker"])
    assert [tree["host"] for tree in first["trees"] + rest["trees"]] == ["a", "b", "c", None]
    assert rest["marker"] is None

    fleet = await ask("/fleet")
    assert (fleet["hosts"], fleet["zones"]) == (["a", "b", "c"], ["nova", "east", "nova"])
    assert (fleet["states"], fleet["used"]["VCPU"]) == (["up", "disabled", "down"], [1, 0, 0])
    await ask.cloud.conductor.set_host_disabled(ask.cloud.context, "b", False)
    assert (await ask("/fleet"))["states"] == ["up", "up", "down"]


async def test_empty_cloud_has_answers(asking):
    ask = await asking()
    assert (await ask("/capacity", flavor="small"))["fits"] == 0
    assert "There are no hosts" in (await ask("/explain", flavor="small"))["refusal"]
    assert (await ask("/fleet"))["hosts"] == (await ask("/tree"))["trees"] == []
