"""Flavors and images."""

from kilonova.api.default_catalog import IMAGE_ID, default_catalog

from tests.functional.api.compute import build, call, get, pages, refusal, server_body
from tests.support.clouds import host

IMAGES = "/image/v2/images"


def flavor_body(**fields):
    return {"flavor": {"id": "f", "name": "mine", "vcpus": 1, "ram": "256", "disk": 1, **fields}}


async def test_extra_specs_steer_a_build(serve):
    api = await serve(host("a", vcpus=64), host("b", traits=["HW_CPU_X86_AVX2"]))
    await call(api.admin, "POST", "/flavors", flavor_body())
    path, key = "/flavors/f/os-extra_specs", "trait:HW_CPU_X86_AVX2"
    await call(api.admin, "PUT", f"{path}/{key}", {key: "required"})
    assert (await build(api, flavorRef="f"))["OS-EXT-SRV-ATTR:host"] == "b"
    assert (await get(api.member, "/flavors/f", "2.61"))["extra_specs"] == {key: "required"}
    assert "extra_specs" not in await get(api.member, "/flavors/f", "2.60")

    typo = {"extra_specs": {"fine": "1", "trait:HW_CPU_X86_AVX22": "required"}}
    assert "Did you mean HW_CPU_X86_AVX2?" in await refusal(api.admin, "POST", path, typo)
    await call(api.admin, "DELETE", f"{path}/{key}")
    assert await get(api.admin, path) == {}


async def test_flavors_are_unique_filtered_and_paged(serve):
    api = await serve(only=[])
    await refusal(api.admin, "POST", "/flavors", flavor_body(id="1"), 409)
    await refusal(api.admin, "POST", "/flavors", flavor_body(name="m1.tiny"), 409)
    for bad in ({"ram": 0}, {"ram": True}, {"vcpus": 2**31}, {"disk": 1.5}, {"id": "a/b"}):
        await refusal(api.admin, "POST", "/flavors", flavor_body(**bad))
    found = await pages(api.member, "/flavors?minRam=4096&limit=2", "flavors")
    assert [[flavor["id"] for flavor in page] for page in found] == [["3", "4"], ["5"]]


async def test_private_flavor_is_for_the_projects_that_it_lists(serve):
    api = await serve(only=[])
    await call(api.admin, "POST", "/flavors", flavor_body(**{"os-flavor-access:is_public": False}))
    share = {"addTenantAccess": {"tenant": api.member.project_id}}
    await call(api.admin, "POST", "/flavors/f/action", share)
    for client, count in ((api.member, 6), (api.stranger, 5), (api.admin, 6)):
        assert len(await get(client, "/flavors/detail?is_public=None")) == count
    await refusal(api.stranger, "GET", "/flavors/f/os-extra_specs", status=404)
    await refusal(api.stranger, "POST", "/servers", server_body(flavorRef="f"))


async def test_what_an_operator_deleted_is_not_stocked_again(serve):
    api = await serve(only=[])
    await call(api.admin, "DELETE", "/flavors/1", expect=202)
    await api.admin.delete(f"{IMAGES}/{IMAGE_ID}")
    await default_catalog(api.cloud.store)
    assert len(await get(api.admin, "/flavors")) == 4
    assert (await api.admin.get(IMAGES)).json() == {"images": []}


async def test_image_properties_steer_a_build(serve):
    api = await serve(host("a", vcpus=64), host("b", traits=["HW_CPU_X86_AVX"]))
    image = (await api.admin.post(IMAGES, json={"name": "i", "min_ram": 1024})).json()["id"]
    patch = [{"op": "add", "path": "/trait:HW_CPU_X86_AVX", "value": "required"}]
    assert (await api.admin.patch(f"{IMAGES}/{image}", json=patch)).status_code == 200
    assert "1024 MB" in await refusal(api.admin, "POST", "/servers", server_body(imageRef=image))
    server = await build(api, imageRef=image, flavorRef="2")
    assert (server["OS-EXT-SRV-ATTR:host"], server["image"]["id"]) == ("b", image)


async def test_bad_change_to_an_image_changes_nothing(serve):
    api, path = await serve(only=[]), f"{IMAGES}/{IMAGE_ID}"
    before = (await api.admin.get(path)).json()
    for op, key, value, status in [
        ("add", "hw_architecture", "abacus", 400),
        ("add", "min_ram", "lots", 400),
        ("add", "colour", 7, 400),
        ("replace", "owner", "me", 403),
        ("remove", "colour", None, 409),
    ]:
        patch = [{"op": "add", "path": "/a", "value": "b"}]
        patch.append({"op": op, "path": f"/{key}", "value": value})
        assert (await api.admin.patch(path, json=patch)).status_code == status, key
    assert "no image data" in (await api.admin.put(f"{path}/file", content=b"disk")).text
    assert (await api.admin.get(path)).json() == before


async def test_member_touches_only_its_own_images(serve):
    api = await serve(only=[])
    own = (await api.member.post(IMAGES, json={"name": "own"})).json()["id"]
    assert [i["name"] for i in (await api.stranger.get(IMAGES)).json()["images"]] == ["cirros"]
    assert (await api.stranger.delete(f"{IMAGES}/{own}")).status_code == 404
    assert (await api.member.delete(f"{IMAGES}/{IMAGE_ID}")).status_code == 403
    assert (await api.member.post(IMAGES, json={"visibility": "public"})).status_code == 403
    assert (await api.member.delete(f"{IMAGES}/{own}")).status_code == 204


async def test_community_image_does_not_shadow_a_name_in_other_projects(serve):
    api = await serve(only=[])
    await api.member.post("/image/v2/images", json={"name": "cirros", "visibility": "community"})
    for client, query, count in [
        (api.member, "", 2),
        (api.stranger, "", 1),
        (api.stranger, "&visibility=all", 2),
    ]:
        reply = await client.get(f"/image/v2/images?name=cirros{query}")
        assert len(reply.json()["images"]) == count


async def test_images_are_sorted_in_both_of_glances_spellings(serve):
    admin = (await serve()).admin
    for name in ("debian", None, "alma"):
        await admin.post("/image/v2/images", json={"name": name})

    async def names(query):
        reply = await admin.get(f"/image/v2/images?{query}")
        return [each["name"] for each in reply.json()["images"]] if reply.is_success else reply

    assert await names("sort_key=name&sort_dir=asc") == [None, "alma", "cirros", "debian"]
    assert await names("sort=status:asc,name&limit=2") == ["debian", "cirros"]
    for wrong in ("sort=colour", "sort=name:up", "sort=name&sort_dir=asc"):
        assert (await names(wrong)).status_code == 400
