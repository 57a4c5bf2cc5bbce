"""Moves, migrations and instance actions over the Compute API."""

import pytest
from kilonova.rpc import Context

from tests.functional.api.compute import build, call
from tests.support import moving
from tests.support.api import at
from tests.support.clouds import host, new_uuid

ROOT = "/compute/v2.1"
LIVE = {"host": None, "block_migration": "auto"}


async def cloud_with_a_server(serve, *others):
    api = await serve(host("first-host"), *others)
    api.cloud.context = Context(project_id=api.member.project_id, user_id="alice")
    return api, await moving.built_on(api.cloud, "first-host")


async def act(client, server, body, minor=88):
    url = f"{ROOT}/servers/{server.uuid}/action"
    return await client.post(url, json=body, headers=at(f"compute 2.{minor}"))


async def get(client, path, minor=88):
    reply = await client.get(ROOT + path, headers=at(f"compute 2.{minor}"))
    assert reply.status_code == 200, reply.text
    return reply.json()


async def test_every_move_is_served_and_recorded(serve):
    api, server = await cloud_with_a_server(serve, host("b"), host("c"))
    size = {"flavor": {"id": "big", "name": "big", "vcpus": 2, "ram": 512, "disk": 1}}
    await api.admin.post(f"{ROOT}/flavors", json=size)
    gate = moving.hold(api.cloud, "prepare")
    assert (await act(api.member, server, {"resize": {"flavorRef": "big"}})).status_code == 202
    assert (await get(api.member, f"/servers/{server.uuid}"))["server"]["status"] == "RESIZE"
    gate.set()
    for body, code in [
        ({"confirmResize": None}, 204),
        ({"migrate": {"host": "first-host"}}, 202),
        ({"revertResize": None}, 202),
        ({"os-migrateLive": LIVE | {"host": "first-host"}}, 202),
        ({"evacuate": {"host": "c"}}, 200),
    ]:
        await moving.rest(api.cloud, server)
        await moving.force_down(api.cloud, "first-host", "evacuate" in body)
        assert (await act(api.admin, server, body)).status_code == code
    await moving.rest(api.cloud, server)
    assert await api.cloud.used() == {"c": 2}

    listed = (await get(api.admin, "/os-migrations?host=first-host"))["migrations"]
    assert [each["status"] for each in listed] == ["done", "completed", "reverted", "confirmed"]
    page = await get(api.admin, f"/os-migrations?limit=1&marker={listed[0]['uuid']}")
    assert (page["migrations"], len(page["migrations_links"])) == ([listed[1]], 1)
    assert "uuid" not in (await get(api.admin, "/os-migrations", 58))["migrations"][0]
    assert (await api.member.get(f"{ROOT}/os-migrations")).status_code == 403

    await api.cloud.delete(server.uuid)
    actions = await get(api.member, f"/servers/{server.uuid}/os-instance-actions")
    assert " ".join(each["action"] for each in reversed(actions["instanceActions"])) == (
        "create resize confirmResize migrate revertResize live-migration evacuate delete"
    )
    assert {each["message"] for each in actions["instanceActions"]} == {None}


async def test_failure_is_explained_in_the_events_with_hosts_for_admins_only(serve):
    api, server = await cloud_with_a_server(serve)
    reply = await act(api.admin, server, {"os-migrateLive": LIVE}, 30)
    assert (reply.status_code, "No valid host" in reply.text) == (400, True)
    path = f"/servers/{server.uuid}/os-instance-actions"
    listed = (await get(api.member, path))["instanceActions"]
    assert [each["message"] for each in listed] == ["Error", None]
    for action in listed:
        assert "first-host" in str(await get(api.admin, f"{path}/{action['request_id']}"))
        assert "first-host" not in str(await get(api.member, f"{path}/{action['request_id']}"))
    shown = await get(api.member, f"{path}/{listed[0]['request_id']}")
    assert "No valid host" in shown["instanceAction"]["events"][0]["details"]
    assert (await api.stranger.get(ROOT + path)).status_code == 404


async def test_bad_action_is_refused_with_its_cause(serve):
    api, server = await cloud_with_a_server(serve, host("b"))
    for body, minor, code, words in [
        ({}, 88, 400, "one action"),
        ({"rescue": {}}, 88, 400, "not supported"),
        ({"resize": None}, 88, 400, "Invalid"),
        ({"resize": {"flavorRef": "absent"}}, 88, 400, "absent"),
        ({"confirmResize": None}, 88, 409, "no resize waiting"),
        ({"migrate": {"host": "b"}}, 55, 400, "2.56"),
        ({"migrate": {"host": "absent"}}, 88, 400, "no host"),
        ({"os-migrateLive": LIVE}, 24, 400, "disk_over_commit is required"),
        ({"os-migrateLive": LIVE | {"host": "b", "force": True}}, 68, 400, "2.67"),
        ({"evacuate": {}}, 13, 400, "onSharedStorage is required"),
        ({"evacuate": {}}, 88, 400, "still up"),
    ]:
        reply = await act(api.admin, server, body, minor)
        assert (reply.status_code, words in reply.text) == (code, True), reply.text
    for body in ({"migrate": None}, {"os-migrateLive": LIVE}, {"evacuate": {}}):
        assert (await act(api.member, server, body)).status_code == 403
    assert (await get(api.admin, "/os-migrations"))["migrations"] == []


@pytest.mark.parametrize("named", [{"host": "a"}, {"availability_zone": "west:a"}])
async def test_host_named_at_creation_has_no_say_in_a_later_move(serve, named):
    api = await serve(host("a", zone="east"), host("b", zone="east"), host("c", zone="west"))
    uuid = (await build(api, **named))["id"]
    await moving.force_down(api.cloud, "c")
    await call(api.admin, "POST", f"/servers/{uuid}/action", {"os-migrateLive": LIVE})
    [server] = await api.cloud.settle([uuid])
    assert (server.status, server.host) == ("ACTIVE", "b")


async def test_resize_leaves_room_for_the_image(serve):
    api = await serve(host("a"), host("b"))
    image = (await api.admin.post("/image/v2/images", json={"min_ram": 1024})).json()["id"]
    uuid = (await build(api, imageRef=image, flavorRef="2"))["id"]
    resize = {"resize": {"flavorRef": "1"}}
    refused = await call(api.admin, "POST", f"/servers/{uuid}/action", resize, expect=400)
    assert "1024 MB" in refused["badRequest"]["message"]


async def test_fleet_files_server_is_not_resized_to_its_own_flavor(serve):
    listed = {"uuid": new_uuid(), "flavor": "m1.tiny"}
    fleet = {"flavors": {"m1.tiny": {"VCPU": 1}}}
    api = await serve(host("a", instances=[listed]), host("b"), fleet=fleet)
    path = f"/servers/{listed['uuid']}/action"
    refused = await call(api.admin, "POST", path, {"resize": {"flavorRef": "1"}}, expect=400)
    assert "that flavor already" in refused["badRequest"]["message"]
    await call(api.admin, "POST", path, {"resize": {"flavorRef": "2"}}, expect=202)


async def test_deleted_group_no_longer_binds_its_servers(serve):
    api = await serve(host("a"), host("b"))
    new = {"server_group": {"name": "g", "policy": "affinity"}}
    group = (await call(api.admin, "POST", "/os-server-groups", new))["server_group"]["id"]
    uuids = [(await build(api, host="a", hints={"group": group}))["id"] for _ in range(2)]
    [server] = await api.cloud.settle(uuids[:1])
    assert (await moving.move(api.cloud, "evacuate", server))[0].host == "a"
    await call(api.admin, "DELETE", f"/os-server-groups/{group}", expect=204)
    assert (await moving.move(api.cloud, "evacuate", server))[0].host == "b"
    assert (await get(api.admin, f"/servers/{uuids[1]}"))["server"]["server_groups"] == []
