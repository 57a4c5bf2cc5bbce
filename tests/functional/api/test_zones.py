"""Nova's rules for a request that names a zone, and for a change of a host's zone."""

from tests.functional.api.compute import aggregate, build, call, get, refusal, server_body
from tests.support.clouds import host


def zone_is(name):
    return {"availability_zone": name}


async def test_host_with_servers_keeps_its_zone(serve):
    api = await serve(*map(host, ("plain", "zoned", "empty")))
    east = await aggregate(api, "east", "zoned", **zone_is("east"))
    east_too = await aggregate(api, "east too", **zone_is("east"))
    nova = await aggregate(api, "nova", **zone_is("nova"))
    west = await aggregate(api, "west", **zone_is("west"))
    rack = await aggregate(api, "rack")
    servers = [await build(api, host=name) for name in ("plain", "zoned")]
    for path, action, name, status in [
        (east, "add_host", "plain", 409),
        (nova, "add_host", "plain", 409),
        (east, "remove_host", "zoned", 409),
        (west, "add_host", "zoned", 409),
        (rack, "add_host", "plain", 200),
        (east_too, "add_host", "zoned", 200),
        (east, "remove_host", "zoned", 200),
        (east_too, "remove_host", "zoned", 409),
        (west, "add_host", "empty", 200),
        (east, "add_host", "empty", 409),
    ]:
        await call(api.admin, "POST", f"{path}/action", {action: {"host": name}}, expect=status)

    spare = await aggregate(api, "spare", "empty")
    for path, zone, status in [
        (east_too, "north", 400),
        (east_too, "east", 200),
        (rack, "north", 400),
        (spare, "north", 400),
        (west, "north", 200),
        (west, None, 400),
        (west, "", 400),
        (west, "a:b", 400),
    ]:
        await call(api.admin, "PUT", path, {"aggregate": zone_is(zone)}, expect=status)
        body = {"set_metadata": {"metadata": zone_is(zone)}}
        await call(api.admin, "POST", f"{path}/action", body, expect=status)

    await api.cloud.delete(servers[0]["id"])
    await call(api.admin, "POST", f"/servers/{servers[1]['id']}/action", {"shelve": None})
    await api.cloud.settle([servers[1]["id"]])
    await call(api.admin, "POST", f"{east}/action", {"add_host": {"host": "plain"}})
    await call(api.admin, "POST", f"{east_too}/action", {"remove_host": {"host": "zoned"}})


async def test_zone_without_an_enabled_host_is_refused_at_once(serve):
    api = await serve(host("a", zone="east"), host("b", zone="off", disabled=True))
    await aggregate(api, "empty", **zone_is("empty"))
    uuid = (await build(api))["id"]
    await call(api.admin, "POST", f"/servers/{uuid}/action", {"shelve": None})
    await api.cloud.settle([uuid])
    for zone in ("off", "empty", "nova", "unknown", "East"):
        for path, body in [
            ("/servers", server_body(**zone_is(zone))),
            (f"/servers/{uuid}/action", {"unshelve": zone_is(zone)}),
        ]:
            assert f'"{zone}" is not available' in await refusal(api.admin, "POST", path, body)
    assert len(await get(api.admin, "/servers")) == 1


async def test_forced_server_asks_for_a_zone_only_if_its_host_is_in_it(serve):
    hosts = host("a", zone="east"), host("b", zone="west")
    api = await serve(*hosts, default={"default_schedule_zone": "east"})
    for asked, pinned in [
        ("west:b", "west"),
        ("west::b", "west"),
        ("east:b", None),
        ("unknown:b", None),
        (":b", None),
        (":a", "east"),
    ]:
        path = f"/servers/{(await build(api, **zone_is(asked)))['id']}"
        server = await get(api.admin, path, "2.96")
        assert (server["status"], server["pinned_availability_zone"]) == ("ACTIVE", pinned), asked
    for asked in ("west:b:b:b", "west:a:b", "west:nowhere"):
        await refusal(api.admin, "POST", "/servers", server_body(**zone_is(asked)))

    off = {"host": "a", "binary": "nova-compute"}
    await call(api.admin, "PUT", "/os-services/disable", off, "2.52")
    assert '"east" is not available' in await refusal(api.admin, "POST", "/servers", server_body())
