import asyncio

from kilonova.objects.messages.servers import Stage

from tests.functional.api.compute import build, call, get, refusal, server_body
from tests.support.api import at
from tests.support.clouds import host


async def limit(api, **limits):
    path = f"/os-quota-sets/{api.member.project_id}"
    await call(api.admin, "PUT", path, {"quota_set": limits})


async def in_use(api):
    shown = await get(api.member, f"/os-quota-sets/{api.member.project_id}/detail")
    return [shown[name]["in_use"] for name in ("instances", "cores", "ram")]


async def test_quota_lowers_max_count_as_far_as_min_count(serve):
    api = await serve(host("a"))
    assert (await get(api.member, "/limits"))["absolute"]["maxTotalInstances"] == -1
    await call(api.admin, "PUT", "/os-quota-class-sets/default", {"quota_class_set": {"cores": 3}})
    body = server_body(min_count=4, max_count=5)
    assert "cores: 4 more" in await refusal(api.member, "POST", "/servers", body, 403)
    first = await build(api, api.member, min_count=2, max_count=5)
    assert await in_use(api) == [3, 3, 1536]

    await api.cloud.delete(first["id"])
    await build(api, api.member)
    await refusal(api.member, "POST", "/servers", server_body(), 403)
    await limit(api, cores=-1)  # a project's own limit wins over the default
    await build(api, api.member)
    path = f"/os-quota-sets/{api.member.project_id}"
    assert "force" in await refusal(api.admin, "PUT", path, {"quota_set": {"instances": 1}})
    assert "vcpus" in await refusal(api.admin, "PUT", path, {"quota_set": {"vcpus": 1}})


async def test_resize_counts_at_its_larger_size_until_it_has_ended(serve):
    api = await serve(host("a", memory_mb=65536), host("b", memory_mb=65536))
    first, second = [await build(api, api.member) for _ in range(2)]
    await limit(api, cores=3)
    gate = asyncio.Event()
    for driver in api.cloud.drivers.values():
        driver.gates[Stage.PREPARE] = gate
    replies = await asyncio.gather(
        *(
            api.member.post(
                f"/compute/v2.1/servers/{each['id']}/action",
                json={"resize": {"flavorRef": "3"}},
                headers=at("compute 2.96"),
            )
            for each in (first, second)
        )
    )
    assert sorted(reply.status_code for reply in replies) == [202, 403]
    assert await in_use(api) == [2, 3, 4608]
    gate.set()
    await api.cloud.settle([first["id"], second["id"]])
    assert await in_use(api) == [2, 3, 4608]


async def test_groups_members_key_pairs_and_metadata_are_limited(serve):
    api = await serve(host("a"))
    await limit(api, server_groups=1, server_group_members=1, key_pairs=0, metadata_items=1)
    new_group = {"server_group": {"name": "g", "policy": "affinity"}}
    group = (await call(api.member, "POST", "/os-server-groups", new_group))["server_group"]
    hints = {"group": group["id"]}
    await build(api, api.member, hints=hints)
    for path, body, resource in [
        ("/os-server-groups", new_group, "server_groups"),
        ("/servers", server_body(hints), "server_group_members"),
        ("/servers", server_body(metadata={"a": "", "b": ""}), "metadata_items"),
        ("/os-keypairs", {"keypair": {"name": "k"}}, "key_pairs"),
    ]:
        assert resource in await refusal(api.member, "POST", path, body, 403)
    assert (await build(api, api.member))["status"] == "ACTIVE"


async def test_configured_quota_holds_until_the_api_sets_another(serve):
    api = await serve(host("a"), quota={"instances": 1})
    await build(api, api.member)
    assert (await get(api.member, "/limits"))["absolute"]["maxTotalInstances"] == 1
    await refusal(api.member, "POST", "/servers", server_body(), 403)
    unlimited = {"quota_class_set": {"instances": -1}}
    await call(api.admin, "PUT", "/os-quota-class-sets/default", unlimited)
    assert (await build(api, api.member))["status"] == "ACTIVE"
