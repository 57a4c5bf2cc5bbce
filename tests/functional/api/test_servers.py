import contextvars
import hashlib

import pytest
import sqlalchemy as sa
from kilonova.api.default_catalog import IMAGE_ID
from kilonova.store import schema

from tests.functional.api.compute import build, call, get, pages, refusal, server_body
from tests.support.clouds import host, new_uuid

HOST = "OS-EXT-SRV-ATTR:host"


async def test_server_is_built_shown_and_deleted(serve):
    api = await serve(host("a"))
    server = await build(api, name="сервер ☁")
    assert (server["name"], server["status"], server[HOST]) == ("сервер ☁", "ACTIVE", "a")
    assert server["flavor"]["original_name"] == "m1.tiny"
    assert (await get(api.admin, f"/servers/{server['id']}", "2.46"))["flavor"]["id"] == "1"

    await call(api.admin, "DELETE", f"/servers/{server['id']}", expect=204)
    await api.cloud.settle([server["id"]])
    await refusal(api.admin, "GET", f"/servers/{server['id']}", status=404)
    assert await get(api.admin, "/servers") == []
    assert len(await get(api.admin, "/servers?deleted=True")) == 1
    assert await api.cloud.used() == {}


async def test_member_sees_only_its_own_servers_and_no_host(serve):
    api = await serve(host("secret-host"))
    server = await build(api, api.member)
    assert "secret-host" not in str(await get(api.member, "/servers/detail"))
    assert await get(api.stranger, "/servers") == await get(api.admin, "/servers") == []
    assert len(await get(api.admin, "/servers?all_tenants=True")) == 1
    for method in ("GET", "DELETE"):
        await refusal(api.stranger, method, f"/servers/{server['id']}", status=404)
    for query in ("all_tenants=1", "host=a", "node=a"):
        await refusal(api.stranger, "GET", f"/servers?{query}", status=403)
    assert await get(api.stranger, f"/servers?project_id={api.member.project_id}") == []
    for fields in ({"host": "secret-host"}, {"availability_zone": "nova:nowhere"}):
        await refusal(api.member, "POST", "/servers", server_body(**fields), status=403)


@pytest.mark.parametrize(
    "broken", [{"memory_mb": 256}, {"faults": {"fail_builds": True}}], ids=["small", "failing"]
)
async def test_fault_names_hosts_to_admins_only(serve, broken):
    api = await serve(host("secret-host", **broken))
    server = await build(api, api.member)
    assert server["status"] == "ERROR"
    assert "No valid host" in server["fault"]["message"]
    assert "secret-host" not in str(server)
    assert "secret-host" in (await get(api.admin, f"/servers/{server['id']}"))["fault"]["message"]


async def test_named_host_is_filtered_and_forced_host_is_not(serve):
    api = await serve(host("a", zone="east"), host("b"), host("c"))
    assert (await build(api, availability_zone="east"))["OS-EXT-AZ:availability_zone"] == "east"
    assert (await build(api, host="c"))[HOST] == "c"
    assert (await build(api, hypervisor_hostname="b"))[HOST] == "b"
    specs = {"extra_specs": {"capabilities:hypervisor_type": "other"}}
    await call(api.admin, "POST", "/flavors/1/os-extra_specs", specs)
    assert (await build(api, host="c"))["status"] == "ERROR"
    assert (await build(api, availability_zone="nova:c"))[HOST] == "c"


async def test_group_spreads_its_members_and_lists_them(serve):
    api = await serve(host("a"), host("b"))
    new = {"name": "g", "policy": "anti-affinity", "rules": {"max_server_per_host": "2"}}
    created = await call(api.member, "POST", "/os-server-groups", {"server_group": new})
    group = created["server_group"]["id"]
    servers = [await build(api, api.member, hints={"group": group}) for _ in range(5)]
    assert [s["status"] for s in servers] == ["ACTIVE"] * 4 + ["ERROR"]
    assert servers[0]["server_groups"] == [group]
    shown = await get(api.member, f"/os-server-groups/{group}", "2.63")
    assert shown["members"] == sorted(s["id"] for s in servers[:4])
    assert shown["policies"] == ["anti-affinity"]

    assert await get(api.stranger, "/os-server-groups") == []
    await refusal(api.stranger, "DELETE", f"/os-server-groups/{group}", status=404)
    await refusal(api.stranger, "POST", "/servers", server_body({"group": group}))
    await call(api.member, "DELETE", f"/os-server-groups/{group}", expect=204)


async def test_what_would_be_ignored_is_refused_and_nothing_is_stored(serve):
    api = await serve(host("a"))
    volume = {"uuid": new_uuid(), "source_type": "volume", "destination_type": "volume"}
    for fields, cause in [
        ({"key_name": "mine"}, "key_name"),
        ({"security_groups": [{"name": "a"}]}, "security_groups"),
        ({"networks": [{"uuid": new_uuid()}]}, "networks"),
        ({"block_device_mapping_v2": [volume]}, "source_type"),
        ({"colour": "red"}, "colour"),
        ({"flavorRef": "99"}, "no flavor 99"),
        ({"imageRef": "cirros"}, "UUID"),
        ({"availability_zone": "moon"}, "moon"),
        ({"host": "z"}, 'host "z"'),
        ({"min_count": 3, "max_count": 2}, "min_count"),
        ({"max_count": 10**30}, "max_count"),
        ({"name": "n" * 255, "max_count": 2}, "255"),
        ({"name": "\x1b[2J"}, "control character"),
        ({"hints": {"_nova_check_type": "rebuild"}}, "not supported"),
        ({"hints": {"colour": "red"}}, '"colour" is not supported'),
        ({"hints": {"same_host": new_uuid()}}, "SameHostFilter"),
    ]:
        assert cause in await refusal(api.admin, "POST", "/servers", server_body(**fields))
    old = await refusal(api.admin, "POST", "/servers", server_body(host="a"), version="2.73")
    assert "2.74" in old
    assert await api.cloud.rows(schema.servers.select()) == []


async def test_list_is_filtered_and_paged(serve):
    api = await serve(host("a"), host("b"))
    await build(api, name="web", max_count=5, host="a")
    await build(api, name="100%", host="b")
    await api.cloud.settle([s["id"] for s in await get(api.admin, "/servers")])
    found = await pages(api.admin, "/servers/detail?host=a&limit=2", "servers")
    assert [len(page) for page in found] == [2, 2, 1]
    assert {s["name"] for page in found for s in page} == {f"web-{n}" for n in range(1, 6)}
    for query, count in [
        ("name=eb-", 5),
        ("name=^w.*3$", 1),
        ("name=%25", 1),
        ("name=^eb", 0),
        ("status=active", 6),
        ("status=SHUTOFF", 0),
        ("changes-since=2999-01-01T00:00:00Z", 0),
    ]:
        assert len(await get(api.admin, f"/servers?{query}")) == count, query
    found = await pages(api.admin, "/servers?status=ACTIVE&status=ERROR&limit=4", "servers")
    assert [len(page) for page in found] == [4, 2]
    assert "marker" in await refusal(api.admin, "GET", "/servers?marker=x")


async def test_marker_does_not_reveal_another_projects_server(serve):
    api = await serve(host("a"))
    theirs, unknown = (await build(api, api.member))["id"], new_uuid()
    for path in ("/servers", f"/os-simple-tenant-usage/{api.stranger.project_id}"):
        hidden = await refusal(api.stranger, "GET", f"{path}?marker={theirs}")
        missing = await refusal(api.stranger, "GET", f"{path}?marker={unknown}")
        assert hidden.replace(theirs, unknown) == missing
    assert await get(api.admin, f"/servers?all_tenants=1&marker={theirs}") == []
    await api.cloud.delete(theirs)
    assert await get(api.member, f"/servers?marker={theirs}") == []


async def test_lists_cost_no_query_for_each_row(serve):
    hosts = [host(f"h{n}", instances=[{"resources": {"VCPU": 1}, "count": 3}]) for n in range(9)]
    api, statements = await serve(*hosts, only=[]), []
    engine = api.cloud.store.database._engine.sync_engine
    noted = contextvars.ContextVar("noted")  # which the cloud's periodic work does not inherit
    noted.set(statements)
    sa.event.listen(engine, "before_cursor_execute", lambda *call: noted.get([]).append(call[2]))
    for path in ("/servers/detail?all_tenants=1", "/os-hypervisors/detail?with_servers=1"):
        costs = set()
        for limit in (1, 9):
            statements.clear()
            assert len(await get(api.admin, f"{path}&limit={limit}")) == limit
            costs.add(len(statements))
        assert len(costs) == 1 and 0 not in costs


async def test_server_has_no_security_groups_and_only_its_project_may_ask(serve):
    api = await serve(host("a"))
    path = f"/servers/{(await build(api))['id']}/os-security-groups"
    assert await call(api.admin, "GET", path) == {"security_groups": []}
    await refusal(api.stranger, "GET", path, status=404)


async def test_list_is_filtered_by_flavor_and_image(serve):
    fleet = {"flavors": {"m1.small": {"resources": {"VCPU": 1}}}}
    api = await serve(host("a", instances=[{"name": "old", "flavor": "m1.small"}]), fleet=fleet)
    await build(api, name="tiny")
    await build(api, name="small", flavorRef="2")
    for query, names in [
        ("flavor=1", {"tiny"}),
        ("flavor=2", {"small", "old"}),
        ("flavor=%25", set()),
        (f"image={IMAGE_ID}", {"tiny", "small", "old"}),
        (f"image={new_uuid()}", set()),
    ]:
        assert {s["name"] for s in await get(api.admin, f"/servers?all_tenants&{query}")} == names


async def test_host_id_matches_the_events_and_gives_no_name_away(serve):
    api = await serve(host("a"))
    server, others = await build(api, api.member), await build(api, api.stranger)
    path = f"/servers/{server['id']}/os-instance-actions"
    [action] = await get(api.member, path)
    events = (await get(api.member, f"{path}/{action['request_id']}"))["events"]
    assert {event["hostId"] for event in events} - {""} == {server["hostId"]}
    guess = hashlib.sha224(f"{api.member.project_id}a".encode()).hexdigest()
    assert server["hostId"] not in (guess, others["hostId"])


async def test_hint_names_only_servers_that_the_caller_can_see(serve):
    filters = {"enabled_filters": "ComputeFilter,SameHostFilter"}
    api = await serve(host("a"), host("b"), filter_scheduler=filters)
    first = await build(api, api.member)
    beside = {"same_host": first["id"].upper()}
    assert (await build(api, api.member, hints=beside))["hostId"] == first["hostId"]
    for client, hints in ((api.stranger, beside), (api.member, {"same_host": "web"})):
        assert "no server" in await refusal(client, "POST", "/servers", server_body(hints))


async def test_groups_of_a_fleet_file_are_listed_and_can_be_joined(serve):
    fleet = {"server_groups": [{"name": "apart", "policy": "anti-affinity"}]}
    old = {"resources": {"VCPU": 1}, "group": "apart"}
    api = await serve(host("a", instances=[old]), fleet=fleet)
    [group] = await get(api.admin, "/os-server-groups?all_projects=True")
    assert (group["name"], len(group["members"])) == ("apart", 1)
    assert (await build(api, hints={"group": group["id"]}))["status"] == "ERROR"
