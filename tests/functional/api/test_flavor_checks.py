"""What can never work is refused at once: an extra spec, and a flavor with an image."""

from tests.functional.api.compute import build, call, get, refusal, server_body
from tests.support.clouds import host, new_uuid


async def add_flavor(api, specs=None, **sizes):
    """Add a flavor at the last microversion that takes any extra spec, and return its id."""
    id_ = new_uuid()
    flavor = {"id": id_, "name": id_, "vcpus": 2, "ram": 512, "disk": 1, **sizes}
    await call(api.admin, "POST", "/flavors", {"flavor": flavor})
    body = {"extra_specs": specs or {}}
    await call(api.admin, "POST", f"/flavors/{id_}/os-extra_specs", body, "2.85")
    return id_


async def add_image(api, **properties):
    reply = await api.admin.post("/image/v2/images", json={"visibility": "public", **properties})
    return reply.json()["id"]


async def test_extra_specs_are_checked_from_2_86(serve):
    api, path = await serve(only=[]), "/flavors/1/os-extra_specs"
    typo = {"hw:cpu_pollicy": "dedicated"}
    for method, url, body in [
        ("POST", path, {"extra_specs": {"fine": "1", **typo}}),
        ("PUT", f"{path}/hw:cpu_pollicy", typo),
    ]:
        message = await refusal(api.admin, method, url, body, version="2.86")
        assert "Did you mean hw:cpu_policy?" in message
    assert await get(api.admin, path) == {}
    await call(api.admin, "POST", path, {"extra_specs": typo}, "2.85")
    await call(api.admin, "POST", path, {"extra_specs": {"quota:cpu_quota": -1, "weight": 0.5}})
    assert await get(api.admin, path) == {**typo, "quota:cpu_quota": "-1", "weight": "0.5"}


async def test_boot_resize_and_rebuild_refuse_what_no_host_could_run(serve):
    api = await serve(host("a"), host("b"))
    cases = [
        ({"hw:numa_nodes": "0"}, {}, "numa_nodes"),
        ({"pci_passthrough:alias": "nothing:1"}, {}, "no [pci] alias"),
        ({}, {"min_disk": 2}, "2 GB"),
        ({"hw:pmu": "false"}, {"hw_pmu": "true"}, "Make them agree"),
    ]
    for specs, properties, cause in cases:
        flavor, image = await add_flavor(api, specs), await add_image(api, **properties)
        body = server_body(flavorRef=flavor, imageRef=image)
        assert cause in await refusal(api.admin, "POST", "/servers", body)
        alone = await build(api, flavorRef="2", imageRef=image)
        path, body = f"/servers/{alone['id']}/action", {"resize": {"flavorRef": flavor}}
        assert cause in await refusal(api.admin, "POST", path, body)
        await api.cloud.delete(alone["id"])
        if properties:
            alone = await build(api, flavorRef=flavor)
            path, body = f"/servers/{alone['id']}/action", {"rebuild": {"imageRef": image}}
            assert cause in await refusal(api.admin, "POST", path, body)
    assert [each["status"] for each in await get(api.admin, "/servers/detail")] == ["ACTIVE"] * 2


async def test_image_that_cannot_be_booted_is_refused(serve):
    api = await serve(host("a"))
    for properties, fields, cause in [
        ({"cinder_encryption_key_id": new_uuid()}, {}, "encrypted volume"),
        ({"kernel_id": new_uuid()}, {}, "kernel_id"),
        ({"ramdisk_id": new_uuid()}, {}, "ramdisk_id"),
        ({"auto_disk_config": "Disabled"}, {"OS-DCF:diskConfig": "AUTO"}, "must be MANUAL"),
    ]:
        body = server_body(imageRef=await add_image(api, **properties), **fields)
        assert cause in await refusal(api.admin, "POST", "/servers", body)
    image = await add_image(api, kernel_id=await add_image(api), auto_disk_config="disabled")
    assert (await build(api, imageRef=image))["status"] == "ACTIVE"


async def test_member_may_boot_a_flavor_without_disk(serve):
    api = await serve(host("a"))
    flavor = await add_flavor(api, disk=0)
    created = await call(api.member, "POST", "/servers", server_body(flavorRef=flavor), expect=202)
    [server] = await api.cloud.settle([created["server"]["id"]])
    assert server.host == "a"


async def test_rebuild_may_restate_the_numa_layout_but_not_change_it(serve):
    api = await serve(host("a", numa_cells=2))
    flavor = await add_flavor(api, {"hw:mem_page_size": "any"})
    path = f"/servers/{(await build(api, flavorRef=flavor))['id']}/action"
    two, one = [{"rebuild": {"imageRef": await add_image(api, hw_numa_nodes=n)}} for n in "21"]
    assert "NUMA layout" in await refusal(api.admin, "POST", path, two)
    await call(api.admin, "POST", path, one, expect=202)
