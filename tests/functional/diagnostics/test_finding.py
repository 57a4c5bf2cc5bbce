"""What the dashboard asks for: searches, a host's servers, older decisions and a drain's maps."""

import pytest
from kilonova.objects.errors import NoValidHost

from tests.support.clouds import flavor, host, new_uuid, spec

from .commands import servers


async def test_servers_are_found_by_tree_by_part_of_a_name_and_by_uuid(asking):
    ask = await asking(host("a", instances=servers(3)), host("b", instances=servers(1)))
    [tree] = (await ask("/tree", host="a"))["trees"]
    root = tree["providers"][0]["uuid"]
    found = await ask("/servers", root=root)
    assert (len(found["servers"]), found["more"]) == (3, False)
    assert (await ask("/servers", root=root, limit=2))["more"]

    server = found["servers"][0]
    assert server in (await ask("/servers", search=server["name"][1:].upper()))["servers"]
    assert (await ask("/servers", search=server["uuid"][:13]))["servers"] == [server]
    assert (await ask("/servers", search="%"))["servers"] == []
    assert "either search or root" in await ask.refusal("/servers")


async def test_decisions_are_paged_and_narrowed_to_refusals(asking):
    ask, refused = await asking(host("a")), new_uuid()
    with pytest.raises(NoValidHost):
        await ask.cloud.select(spec(flavor(1, 2**20)), uuids=[refused])
    for _ in range(4):
        await ask.cloud.place(flavor(1, 512))

    whole = (await ask("/decisions"))["decisions"]
    assert len(whole) == 5
    assert (await ask("/decisions", limit=2, before=whole[1]["at"]))["decisions"] == whole[2:4]
    [refusal] = (await ask("/decisions", refused=True, limit=1))["decisions"]
    assert refusal["servers"][0]["uuid"] == refused
    assert (await ask("/decisions", refused=True, before=refusal["at"]))["decisions"] == []


async def test_drain_has_maps_if_they_are_asked_for(asking):
    ask = await asking(host("a", instances=servers(3)), host("b"))
    plan = await ask("/drain", {"hosts": ["a"], "maps": True})
    assert (plan["map_before"]["servers"], plan["map_after"]["servers"]) == ([3, 0], [0, 3])
    assert plan["map_after"]["used"]["VCPU"] == [0, 3]
    assert plan["map_before"] == await ask("/fleet")
    assert "map_before" not in await ask("/drain", {"hosts": ["a"]})
