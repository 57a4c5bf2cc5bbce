"""A server's details, lock, address and key pairs. Tempest covers the rest of these routes."""

from ipaddress import ip_address, ip_network

from kilonova.api.default_catalog import IMAGE_ID
from kilonova.store.servers import addresses

from tests.functional.api.compute import build, call, get, refusal, server_body
from tests.support.clouds import host

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f me"


async def act(api, client, server, name, arguments=None, version="2.96"):
    await call(client, "POST", f"/servers/{server['id']}/action", {name: arguments}, version)
    await api.cloud.settle([server["id"]])
    return await get(client, f"/servers/{server['id']}", version)


async def names(client, query, version="2.96"):
    return sorted(each["name"] for each in await get(client, f"/servers?{query}", version))


async def test_details_are_stored_and_survive_a_rename_and_a_rebuild(serve):
    api = await serve(host("a", zone="east"))
    await call(api.admin, "POST", "/os-keypairs", {"keypair": {"name": "k", "public_key": KEY}})
    details = {"metadata": {"a": "☁"}, "tags": ["x", "ü"], "description": "d", "key_name": "k"}
    server = await build(api, name="My Web", user_data="aGk=", availability_zone="east", **details)
    await call(api.admin, "PUT", f"/servers/{server['id']}", {"server": {"name": "db"}})
    shown = await act(api, api.admin, server, "rebuild", {"imageRef": IMAGE_ID, "key_name": None})
    assert shown.items() >= (details | {"key_name": None, "name": "db"}).items()
    assert shown["OS-EXT-SRV-ATTR:hostname"] == "my-web"
    assert shown["OS-EXT-SRV-ATTR:user_data"] == "aGk="
    assert shown["pinned_availability_zone"] == "east"

    for fields, message in [
        ({"user_data": "not base64!"}, "user_data"),
        ({"tags": ["a,b"]}, "tags"),
        ({"hostname": "web"}, "2.90"),
        ({"key_name": "missing"}, "no key pair"),
        ({"accessIPv4": "::1"}, "IPv4"),
    ]:
        assert message in await refusal(api.admin, "POST", "/servers", server_body(**fields))


async def test_lists_filter_on_shown_status_tags_reservation_and_name(serve):
    api = await serve(host("a"))
    await act(api, api.admin, await build(api, name="off", tags=["a", "b"]), "os-stop")
    await build(api, name="on", tags=["a"], metadata={"b": "b"})
    body = server_body(min_count=2, return_reservation_id=True)
    reservation = (await call(api.admin, "POST", "/servers", body))["reservation_id"]
    for query, expected in {
        "status=SHUTOFF": ["off"],
        "status=ACTIVE&name=^o": ["on"],
        "tags=a,b": ["off"],
        "tags-any=a,b": ["off", "on"],
        "not-tags=a,b": ["on", "web-1", "web-2"],
        "not-tags-any=a,b": ["web-1", "web-2"],
        f"reservation_id={reservation}": ["web-1", "web-2"],
        "name=^WEB-[0-9]%2B$": ["web-1", "web-2"],
        "limit=0": [],
    }.items():
        assert await names(api.admin, query) == expected, query


async def test_unknown_parameter_is_ignored_only_where_nova_would_ignore_it(serve):
    api = await serve(host("a"))
    assert await names(api.admin, "colour=red", "2.74") == []
    assert "colour" in await refusal(api.admin, "GET", "/servers?colour=red", version="2.75")


async def test_lock_holds_against_members_and_an_admins_lock_against_the_owner(serve):
    api = await serve(host("a"))
    server = await build(api, api.member)
    path = f"/servers/{server['id']}"
    await act(api, api.admin, server, "lock", {"locked_reason": "audit"})
    assert (await act(api, api.member, server, "lock"))["locked_reason"] == "audit"
    await refusal(api.member, "POST", f"{path}/action", {"unlock": None}, 403)
    for method, tail, body in [
        ("DELETE", "", None),
        ("POST", "/action", {"forceDelete": None}),
        ("POST", "/action", {"resize": {"flavorRef": "2"}}),
        ("POST", "/metadata", {"metadata": {"a": "b"}}),
    ]:
        assert "locked" in await refusal(api.member, method, path + tail, body, 409)
    assert (await act(api, api.admin, server, "pause"))["status"] == "PAUSED"
    assert not (await act(api, api.admin, server, "unlock"))["locked"]
    history = await get(api.member, f"{path}/os-instance-actions")
    assert [each["action"] for each in history] == ["unlock", "pause", "lock", "create"]


async def test_member_reaches_nothing_of_another_project(serve):
    api = await serve(host("a"))
    server = await build(api, api.member, metadata={"k": "v"}, tags=["t"])
    path, project = f"/servers/{server['id']}", api.member.project_id
    await call(api.member, "POST", "/os-keypairs", {"keypair": {"name": "k", "public_key": KEY}})
    await act(api, api.member, server, "shelve")
    [image] = await get(api.member, "/images?name=web-shelved", "2.1")
    await refusal(api.stranger, "GET", f"/images/{image['id']}", status=404, version="2.1")
    for method, url, body, status in [
        ("PUT", path, {"server": {"name": "mine"}}, 404),
        ("POST", f"{path}/action", {"unshelve": None}, 404),
        *(("GET", f"{path}/{tail}", None, 404) for tail in ("metadata", "tags", "tags/t", "ips")),
        *(("DELETE", f"{path}/{tail}", None, 404) for tail in ("metadata/k", "tags")),
        ("DELETE", "/os-keypairs/k", None, 404),
        ("GET", f"/os-keypairs?user_id={server['user_id']}", None, 403),
        ("GET", f"/os-quota-sets/{project}/detail", None, 403),
        ("GET", f"/limits?tenant_id={project}", None, 403),
        ("GET", f"/os-simple-tenant-usage/{project}", None, 403),
    ]:
        await refusal(api.stranger, method, url, body, status)
    for method, url, body in [
        ("POST", f"{path}/action", {"os-resetState": {"state": "error"}}),
        ("POST", f"{path}/action", {"unshelve": {"host": "a"}}),
        ("PUT", f"/os-quota-sets/{project}", {"quota_set": {"cores": -1}}),
        ("DELETE", f"/os-quota-sets/{project}", None),
        ("PUT", "/os-quota-class-sets/default", {"quota_class_set": {"cores": -1}}),
    ]:
        await refusal(api.member, method, url, body, 403, "2.96")


async def test_simulated_guests_have_distinct_documentation_addresses(serve, monkeypatch):
    monkeypatch.setattr(addresses, "_choices", lambda _: ["192.0.2.1", "192.0.2.2"])
    api = await serve(host("a"))

    async def build_more(count):
        await api.cloud.build(count=count)
        servers = await get(api.admin, "/servers/detail?all_tenants=1")
        return {each["addresses"]["public"][0]["addr"]: each["id"] for each in servers}

    await build_more(3)
    found = await build_more(1)
    ipv6 = found.keys() - {"192.0.2.1", "192.0.2.2"}
    assert (len(found), len(ipv6)) == (4, 2)
    assert all(ip_address(each) in ip_network("2001:db8::/32") for each in ipv6)
    await api.cloud.delete(found["192.0.2.1"])
    assert "192.0.2.1" in await build_more(1)


async def test_usage_counts_a_deleted_server_until_its_deletion(serve):
    api = await serve(host("a"))
    server = await build(api, flavorRef="3")
    await api.cloud.delete(server["id"])
    path = f"/os-simple-tenant-usage/{api.admin.project_id}"
    usage = await get(api.admin, f"{path}?start=2000-01-01T00:00:00")
    assert [each["state"] for each in usage["server_usages"]] == ["terminated"]
    assert usage["total_vcpus_usage"] == 2 * usage["total_hours"] > 0
    later = await get(api.admin, f"{path}?start=2000-01-01T00:00:00")
    assert later["total_hours"] == usage["total_hours"]
    assert await get(api.admin, path) == {}
